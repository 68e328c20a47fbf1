//! `#[specialise]` and `#[tuned]`, which fit a kernel to the launches that it meets.

use super::Callable;
use super::ast::{Attribute, Declaration, Expr, ExprKind, Kernel, Name};
use super::parser::Parser;
use crate::diagnostics::{Diagnostic, Lint, Result};
use crate::script::Directive;
use crate::tuning_file::{self, Entry};
use kernel_ir::Span;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Fitting {
    /// The sizes that become constants at a launch.
    pub specialised: Vec<Name>,
    /// Those that have become constants.
    pub fixed: Vec<(String, i64)>,
    /// Changes when the kernel's text does.
    pub fingerprint: String,
    pub tuned: Option<TunedFile>,
}

/// An entry, with its script's directives if they can be read. Their spans mean nothing.
type Stored = (Entry, Option<Vec<Directive>>);

/// What `#[tuned("name")]` found.
#[derive(Clone, Debug)]
pub struct TunedFile {
    pub name: String,
    pub span: Span,
    /// This kernel's entries, or why the file is of no use.
    pub entries: std::result::Result<Vec<Stored>, String>,
}

impl TunedFile {
    pub fn warning(&self, problem: &str) -> Diagnostic {
        Diagnostic::warning(self.span, format!("`{}` {problem}", self.name))
            .help("the default schedule runs instead: tune the kernel again, and save the result")
            .named(Lint::StaleTuning)
    }
}

impl Parser {
    pub(super) fn specialise(&mut self, attribute: &Attribute, kernel: &mut Kernel) -> Result<()> {
        let sizes = |parser: &mut Self| parser.list('(', |parser| parser.name("a size"));
        let names = self.attribute_rest(attribute, sizes)?;
        if names.is_empty() {
            return Err(Diagnostic::error(attribute.span, "this names no size")
                .help("write it like `#[specialise(p)]`"));
        }
        for name in names {
            if kernel.fitting.specialised.iter().any(|other| other.text == name.text) {
                let message = format!("`{}` is named twice", name.text);
                return Err(Diagnostic::error(name.span, message));
            }
            kernel.fitting.specialised.push(name);
        }
        Ok(())
    }

    pub(super) fn tuned(&mut self, attribute: &Attribute, kernel: &mut Kernel) -> Result<()> {
        let span = attribute.span;
        if kernel.fitting.tuned.is_some() {
            return Err(Diagnostic::error(span, "a kernel has one tuning file")
                .help("one file holds the entries of any number of devices"));
        }
        let name = |parser: &mut Self| parser.inside('(', |parser| parser.string("a file's name"));
        let name = self.attribute_rest(attribute, name)?;
        let text =
            self.files.kernel_text(&name, self.tokens.table.ends(span).0).map_err(|why| {
                Diagnostic::error(span, why)
                    .help("`Tuning::save` writes it, and an empty file will do")
            })?;
        let entries = tuning_file::entries(&text).map(|entries| {
            let own = entries.into_iter().filter(|entry| entry.kernel == kernel.name.text);
            let with_directives = |entry: Entry| {
                let directives =
                    (!entry.is_edited()).then(|| super::parse_directives(&entry.script));
                (entry, directives.and_then(|parsed| parsed.ok()))
            };
            own.map(with_directives).collect()
        });
        kernel.fitting.tuned = Some(TunedFile { name, span, entries });
        Ok(())
    }
}

impl Kernel {
    /// The kernel with a constant for each specialised size. It is an `i64`, as the size was.
    pub fn with_constants(&self, values: &[i64]) -> Kernel {
        self.with_named_constants(&self.fitting.specialised, values, &self.callable)
    }

    /// A derived kernel's sizes are those of the kernel that it comes from, if that has a text here.
    fn with_named_constants(&self, names: &[Name], values: &[i64], callable: &Callable) -> Kernel {
        let mut kernel = self.clone();
        let root =
            self.derivation.as_ref().and_then(|derivation| callable.origin(&derivation.source));
        if let Some(root) = root.and_then(|name| callable.kernels(&name.text).next()) {
            let fixed = root.with_named_constants(names, values, callable);
            let each = |other: &Kernel| {
                if other.name.text == root.name.text { &fixed } else { other }.clone()
            };
            let (kernels, imports) =
                (callable.kernels.iter().map(each).collect(), callable.imports.clone());
            kernel.callable = Arc::new(Callable { kernels, imports });
        }
        for (name, value) in names.iter().zip(values) {
            let is_other = |other: &Name| other.text != name.text;
            kernel.inputs.retain(|input| is_other(&input.name));
            kernel.domains.iter_mut().for_each(|domain| domain.sizes.retain(is_other));
            kernel.fitting.specialised.retain(is_other);
            kernel.fitting.fixed.push((name.text.clone(), *value));
            let kind = ExprKind::Int(value.unsigned_abs(), "i64".to_owned());
            let constant = Declaration::Const(name.clone(), Expr { kind, span: name.span });
            kernel.declarations.push(Arc::new(constant));
        }
        kernel
    }
}
