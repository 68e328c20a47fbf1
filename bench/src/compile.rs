//! Kernel text to a launchable kernel, through the same pipeline as the macro.

use crate::workloads::Workload;
use anyhow::{Result, anyhow, bail};
use kernel_compiler::diagnostics::{Diagnostic, Severity};
use kernel_compiler::{pipeline, syntax};
use kernel_runtime::__private::Kernel;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The workload's mathematics under these blocks.
pub fn with_transforms(workload: &Workload, transforms: &str) -> String {
    format!("{}\n{transforms}", workload.mathematics)
}

/// Narrows each `NAME in [choices]` of a generic kernel's heading to the workload's choice.
pub fn one_instance(workload: &Workload, text: &str) -> Result<String> {
    let tokens: TokenStream = text.parse().map_err(|_| anyhow!("the text is not Rust tokens"))?;
    let mut tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut choices = workload.instance.iter();
    for at in 1..tokens.len() {
        if let [TokenTree::Ident(word), TokenTree::Group(list)] = &mut tokens[at - 1..=at]
            && word == "in"
            && let Some(choice) = choices.next()
        {
            let choice = choice.parse().expect("a choice is a type or a number");
            *list = proc_macro2::Group::new(Delimiter::Bracket, choice);
        }
    }
    Ok(TokenStream::from_iter(tokens).to_string())
}

pub fn kernel(workload: &Workload, text: &str) -> Result<Kernel> {
    let parsed = syntax::parse_text(&one_instance(workload, text)?);
    let describe = |diagnostics: &[Diagnostic]| {
        let errors = diagnostics.iter().filter(|each| each.severity != Severity::Warning);
        let errors =
            errors.map(|e| format!("{} (at `{}`)", e.message, parsed.spans.tokens(e.span)));
        anyhow!(errors.collect::<Vec<_>>().join("; "))
    };
    if !parsed.errors.is_empty() {
        return Err(describe(&parsed.errors));
    }
    let mut instances = Vec::new();
    // Those before the last are there to be called.
    let last = &parsed.kernels[parsed.kernels.len().saturating_sub(1)..];
    for kernel in pipeline::compile(last).kernels {
        instances.extend(kernel.map_err(|errors| describe(&errors))?);
    }
    match <[_; 1]>::try_from(instances) {
        Ok([only]) => Ok(Kernel::from_spec(only.spec)),
        Err(all) => bail!("expected one kernel with one instance, and found {}", all.len()),
    }
}
