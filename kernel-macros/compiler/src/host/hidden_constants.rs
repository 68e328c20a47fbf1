//! Warns where a size is named like a Rust constant, whose value the kernel cannot see.

use super::Item;
use crate::diagnostics::{Diagnostic, Lint};
use crate::syntax::has_rust_constant;
use kernel_ir::{Argument, Program, Var};

impl Item<'_> {
    pub fn hidden_constants(&self, program: &Program) -> Vec<Diagnostic> {
        let inferred =
            program.sizes.iter().filter(|n| !program.arguments.contains(&Argument::Size(**n)));
        let warnings = inferred.filter_map(|size| self.hidden_constant(program, *size));
        warnings.filter(|warning| !self.kernel.allows(warning)).collect()
    }

    fn hidden_constant(&self, program: &Program, size: Var) -> Option<Diagnostic> {
        let (name, kernel) = (program.vars.name(size), &self.kernel.name);
        if name.contains(char::is_lowercase)
            || !has_rust_constant(self.spans.ends(kernel.span).0, &kernel.text, name)
        {
            return None;
        }
        let array = program.arrays.iter().find(|array| {
            array.shape.iter().any(|extent| extent.as_aff().is_some_and(|aff| aff.mentions(size)))
        })?;
        let message =
            format!("`{name}` is a size read off `{}` at launch, not Rust's `{name}`", array.name);
        let help =
            format!("a macro cannot see Rust's constants: write `const {name} = …;` inside it");
        Some(Diagnostic::warning(array.span, message).help(help).named(Lint::SizeHidesConst))
    }
}
