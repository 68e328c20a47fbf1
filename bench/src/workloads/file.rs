//! A workload from a user's `.kernel` file. Its comments say what the text does not:
//!
//! ```text
//! // sizes: n = 4096, m = 2 * n
//! // cpu sizes: n = 512
//! // fill: ix = h % n
//! // flops: 2 * n * m
//! ```

use super::{Suite, Workload};
use crate::arithmetic;
use anyhow::{Context, Result};
use kernel_examples::Text;
use std::path::Path;

/// `sizes` goes ahead of the file's own.
pub fn read(path: &Path, sizes: &str) -> Result<Workload> {
    let context = || format!("could not read {}", path.display());
    let mathematics = std::fs::read_to_string(path).with_context(context)?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    parse(&name, Suite::Files, &mathematics, sizes).with_context(context)
}

pub fn parse(name: &str, suite: Suite, mathematics: &str, sizes: &str) -> Result<Workload> {
    let empty = Text { mathematics: "", transforms: "" };
    let mut workload = Workload::new(name, suite, empty, None).sizes(sizes);
    workload.cpu_sizes = sizes.into();
    let comments = mathematics.lines().filter_map(|line| line.trim().strip_prefix("//"));
    for (key, value) in comments.filter_map(|comment| comment.trim().split_once(':')) {
        match key {
            "sizes" => workload.sizes += &format!(",{value}"),
            "cpu sizes" => workload.cpu_sizes += &format!(",{value}"),
            "flops" => workload = workload.flops(value),
            "fill" => {
                let (input, formula) = arithmetic::split(value)?;
                workload = workload.fill(input, formula);
            }
            _ => {}
        }
    }
    Ok(Workload { mathematics: mathematics.into(), ..workload })
}
