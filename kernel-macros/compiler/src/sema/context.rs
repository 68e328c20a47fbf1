//! The analysis of one instance, and what all its parts share: names, errors and limits.

use super::library::Library;
use super::state::{
    Body, CurrentExpression, CurrentStatement, Declared, Global, Inferred, Local, Messages,
    Reporting,
};
use super::values::Value;
pub use crate::analysis::size;
use crate::diagnostics::{Diagnostic, Severity};
use crate::limits;
use crate::solver::Solver;
use crate::syntax::ast::{self, Name};
use kernel_ir::{Limit, Program, Scalar, Span, Type, Var};
use std::rc::Rc;

/// An error that is already in the diagnostics, or that follows from one that is.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Res<T> = Result<T, Reported>;

pub struct Context<'k> {
    pub kernel: &'k ast::Kernel,
    pub library: Rc<Library>,
    pub program: Program,
    pub messages: Messages,
    pub inferred: Inferred,
    pub declared: Declared<'k>,
    pub body: Body<'k>,
    pub statement: CurrentStatement,
    pub expression: CurrentExpression,
}

impl<'k> Context<'k> {
    pub fn new(kernel: &'k ast::Kernel) -> Context<'k> {
        let preambles = kernel.declarations.iter().filter_map(|declaration| match &**declaration {
            ast::Declaration::Preamble(preamble) => Some(preamble.clone()),
            _ => None,
        });
        let program = Program {
            name: kernel.name.text.clone(),
            span: kernel.name.span,
            allows_tf32: kernel.tf32,
            is_algebraic: kernel.algebraic,
            preambles: preambles.collect(),
            ..Program::default()
        };
        Context {
            kernel,
            library: Rc::default(),
            program,
            messages: Messages::default(),
            inferred: Inferred::default(),
            declared: Declared::new(kernel),
            body: Body::default(),
            statement: CurrentStatement { span: kernel.name.span, ..Default::default() },
            expression: CurrentExpression::default(),
        }
    }

    /// Knows the facts as they stand when it is first asked for, which is after the assumptions.
    pub fn solver(&self) -> &Solver {
        self.declared.solver.get_or_init(|| Solver::new(self.program.facts()))
    }

    pub fn report(&mut self, diagnostic: Diagnostic) -> Reported {
        if self.messages.reporting == Reporting::All {
            self.report_name(diagnostic)
        } else {
            Reported
        }
    }

    pub fn report_name(&mut self, diagnostic: Diagnostic) -> Reported {
        if self.messages.reporting == Reporting::Nothing || self.kernel.allows(&diagnostic) {
            return Reported;
        }
        let is_error = diagnostic.severity != Severity::Warning;
        self.messages.failed |= is_error;
        // A rule is expanded at each use, but its mistakes are reported once.
        if self.messages.reported.insert((diagnostic.span, is_error)) {
            self.messages.diagnostics.push(diagnostic);
        }
        Reported
    }

    pub fn fail<T>(&mut self, span: Span, message: impl Into<String>) -> Res<T> {
        Err(self.report(Diagnostic::error(span, message)))
    }

    pub fn fail_with<T>(
        &mut self,
        span: Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Res<T> {
        Err(self.report(Diagnostic::error(span, message).help(help)))
    }

    /// Runs `work` on every item, so that each reports its errors, and succeeds if all do.
    pub fn each<A, T>(
        &mut self,
        items: impl IntoIterator<Item = A>,
        mut work: impl FnMut(&mut Self, A) -> Res<T>,
    ) -> Res<Vec<T>> {
        let results: Vec<Res<T>> = items.into_iter().map(|item| work(self, item)).collect();
        results.into_iter().collect()
    }

    pub fn global(&self, name: &str) -> Option<Global<'k>> {
        self.declared.globals.get(name).map(|entry| entry.0)
    }

    pub fn local(&self, name: &str) -> Option<&Local> {
        self.body.locals.get(name)?.last()
    }

    pub fn declare(&mut self, name: &Name, global: Global<'k>) -> Res<()> {
        self.check_unclaimed(name)?;
        self.declared.globals.insert(name.text.clone(), (global, name.span));
        Ok(())
    }

    pub fn check_unclaimed(&mut self, name: &Name) -> Res<()> {
        let Some((other, span)) = self.declared.globals.get(&name.text) else { return Ok(()) };
        let message = format!("`{}` is already the name of {}", name.text, other.noun());
        Err(self.report(Diagnostic::error(name.span, message).note(*span, "it is declared here")))
    }

    /// Reports a name that stands for nothing, offering the nearest of those that `fits` accepts.
    pub fn unknown(
        &mut self,
        name: &Name,
        what: &str,
        fits: fn(Global) -> bool,
        help: &str,
    ) -> Reported {
        let text = name.text.as_str();
        if self.kernel.damage.may_declare(text)
            || self.messages.reporting != Reporting::All && self.body.locals.contains_key(text)
        {
            return Reported;
        }
        let error = Diagnostic::error(name.span, format!("there is no {what} named `{text}`"));
        if self.messages.reported.contains(&(name.span, true)) {
            return Reported;
        }
        if self.body.locals.contains_key(text) {
            let error = Diagnostic::error(
                name.span,
                format!("the temporary `{text}` is not in scope here"),
            );
            let help = format!(
                "a `let` lasts until the end of its block: declare `{text}` above the block"
            );
            return self.report_name(error.help(help));
        }
        let globals =
            self.declared.globals.iter().filter(|(_, entry)| fits(entry.0)).map(|(name, _)| name);
        let locals =
            self.body.locals.iter().filter(|(_, live)| !live.is_empty()).map(|(name, _)| name);
        let lexical = self.expression.lexical.values.iter().map(|(name, _)| name);
        let mut known: Vec<&str> =
            lexical.chain(locals).chain(globals).map(String::as_str).collect();
        self.body.size += known.len();
        // Any two short names are close, so among equals prefer one that shares a start or a case.
        known.sort_by_key(|other| {
            let other = other.to_lowercase();
            !(other.starts_with(&text.to_lowercase()) || text.to_lowercase().starts_with(&other))
        });
        known.retain(|other| {
            text.chars().count() > 1 || other.to_lowercase().contains(&text.to_lowercase())
        });
        let error = if help.is_empty() { error } else { error.help(help) };
        let error = error.nearest(text, known);
        self.report_name(error)
    }

    pub fn element_type(&mut self, name: &Name) -> Res<Type> {
        if let Some(ty) = self.type_named(&name.text) {
            return Ok(ty);
        }
        if self.kernel.damage.may_declare(&name.text) {
            return Err(Reported);
        }
        if self.is_struct(&name.text) {
            return self.fail(
                name.span,
                format!("`{}` is a struct, and only a number's type fits here", name.text),
            );
        }
        let message = format!("`{}` is not an element type", name.text);
        let help = match name.text.as_str() {
            "float" => "write `f32`",
            "double" => "write `f64`",
            "int" => "write `i32`",
            text if text.len() > 1 && text.starts_with(char::is_uppercase) => {
                "declare a `struct` inside the macro, or name that of another macro call with `use`"
            }
            _ => {
                "the types are `bool`, `i8` to `u64`, `f16`, `bf16`, `f32`, `f64`, `c32`, `c64`, and \
                 vectors of 2, 3, 4, 8 or 16 integers, `f32` or `f64`, such as `f32x4`"
            }
        };
        self.fail_with(name.span, message, help)
    }

    /// Inside a kernel `usize` is the type of indices.
    pub fn type_named(&self, name: &str) -> Option<Type> {
        let scalar = |name: &str| Scalar::ALL.into_iter().find(|scalar| scalar.name() == name);
        match (self.global(name), name.split_once('x')) {
            (Some(Global::Type(ty)), _) => Some(ty),
            _ if name == "usize" || name == "isize" => Some(Type::INDEX),
            (_, Some((element, lanes @ ("2" | "3" | "4" | "8" | "16")))) => {
                let element =
                    scalar(element).filter(|element| super::values::has_vectors(*element))?;
                Some(Type::Vector(element, lanes.parse().ok()?))
            }
            _ => scalar(name).map(Type::Scalar),
        }
    }

    /// Starts on a statement or a declaration.
    pub fn begin(&mut self, span: Span) {
        self.statement = CurrentStatement { span, ..Default::default() };
        Limit::set_place(span);
    }

    pub fn spend(&mut self, operations: usize) {
        self.statement.size += operations;
        self.body.size += operations;
        let (whole, limit) = if self.statement.size > limits::STATEMENT_SIZE {
            ("this", limits::STATEMENT_SIZE)
        } else if self.body.size > limits::KERNEL_SIZE {
            ("the kernel", limits::KERNEL_SIZE)
        } else {
            return;
        };
        Limit::exceeded(format!(
            "{whole} passes the limit of {limit} operations once its functions are expanded: \
             store a repeated part with a `let` statement"
        ))
    }

    /// A second use of a value, which counts towards the limits.
    pub fn copy(&mut self, value: &Value) -> Value {
        self.spend(size(&value.expr));
        value.clone()
    }

    pub fn name_of(&self, var: Var) -> &str {
        self.program.vars.name(var)
    }

    pub fn fresh_like(&mut self, var: Var) -> Var {
        let name = self.name_of(var).to_owned();
        self.program.vars.fresh(name)
    }
}

/// "1 subscript", "2 subscripts".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
