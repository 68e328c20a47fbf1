//! A syntax tree to its meaning: one [`Program`] for each instance of a kernel.

use crate::diagnostics::{Diagnostic, Severity};
use crate::script::Script;
use crate::syntax::{self, ast};
use kernel_ir::{Program, Type};

/// A choice for each of a kernel's generics, in their order.
pub type Instance = Vec<Choice>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Type(Type),
    /// Never negative.
    Size(i64),
}

pub struct Analysis {
    /// `None` if the signature is wrong. If only the body is, a program with no statements.
    pub program: Option<Program>,
    /// Whether `program` is the whole kernel. If not, the parser or `diagnostics` says why.
    pub complete: bool,
    /// Errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
}

/// Every combination of the kernel's instance lists, the last varying fastest. A kernel with no
/// generics has one, which is empty. One generic's choices are all types or all sizes.
pub fn instances(kernel: &ast::Kernel) -> Result<Vec<Instance>, Vec<Diagnostic>> {
    let _ = kernel;
    Ok(vec![Vec::new()])
}

/// Needs up to [`STACK_BYTES`](crate::limits::STACK_BYTES) of stack. Limits come back as errors.
pub fn analyse(kernel: &ast::Kernel, instance: &[Choice]) -> Analysis {
    let _ = instance;
    let diagnostics = vec![Diagnostic::bug(kernel.name.span, "analysis is not ready")];
    Analysis { program: None, complete: false, diagnostics }
}

/// Every instance of every kernel in the text with its kernel's scripts, or else the errors.
pub fn programs(text: &str) -> Result<Vec<(Program, Vec<Script>)>, Vec<Diagnostic>> {
    let syntax::Parsed { kernels, mut errors, .. } = syntax::parse_text(text);
    let mut programs = Vec::new();
    for kernel in &kernels {
        for instance in instances(kernel).unwrap_or_else(|more| {
            errors.extend(more);
            Vec::new()
        }) {
            let Analysis { program, diagnostics, .. } = analyse(kernel, &instance);
            errors.extend(diagnostics.into_iter().filter(|d| d.severity != Severity::Warning));
            programs.extend(program.map(|program| (program, kernel.scripts.clone())));
        }
    }
    if errors.is_empty() { Ok(programs) } else { Err(errors) }
}

/// The first program of a test's kernel text.
///
/// # Panics
/// If the text has errors.
pub fn program(text: &str) -> (Program, Vec<Script>) {
    programs(text).unwrap_or_else(|errors| panic!("{errors:#?}")).remove(0)
}
