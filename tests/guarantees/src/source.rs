//! The text of a trial: a kernel, its script, and perhaps the kernel again in plainer words.
//!
//! A first line of `// accepted` says that a refusal is a failure.

use crate::text::{Text, text};
use crate::{kernels, scripts};
use fastrand::Rng;
use kernel_compiler::diagnostics::Severity;
use kernel_compiler::sema;
use std::panic::catch_unwind;

pub const ACCEPTED: &str = "// accepted\n";
const PLAIN: &str = "// means the same as\n";

/// The kernel with its script, and the plain kernel.
pub fn split(source: &str) -> (&str, Option<&str>) {
    source.split_once(PLAIN).map_or((source, None), |(kernel, plain)| (kernel, Some(plain)))
}

pub fn show(text: &Text) -> String {
    let (written, plain) = (text.to_string(), format!("{text:#}"));
    if written == plain {
        return written;
    }
    let kernel = plain.trim_start_matches(ACCEPTED).split("transforms {").next();
    format!("{written}{PLAIN}{}", kernel.unwrap_or_default())
}

/// The source that a seed gives.
pub fn draw(seed: u64) -> String {
    show(&draw_text(seed))
}

/// A kernel that has errors of its own is drawn again.
pub fn draw_text(seed: u64) -> Text {
    let mut rng = Rng::with_seed(seed);
    loop {
        let kernels::Drawn { kernel, script } = kernels::draw(&mut rng);
        if let Some(script) = script {
            return text![ACCEPTED, kernel, script];
        }
        match catch_unwind(|| sema::programs(&kernel.to_string())) {
            Ok(Ok(programs)) => return text![kernel, scripts::block(&mut rng, &programs[0].0)],
            Ok(Err(errors)) if errors.iter().all(|each| each.severity != Severity::Bug) => {}
            _ => return kernel,
        }
    }
}
