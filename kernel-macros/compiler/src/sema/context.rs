//! What is known while one instance is analysed: names, the growing program and the errors.

use super::constraints::Domains;
use super::reductions::Binder;
use super::temporaries::Temporary;
use super::values::{Item, Kind, Value};
use crate::diagnostics::{Diagnostic, Severity};
use crate::limits;
use crate::solver::Solver;
use crate::syntax::ast::{self, Name};
use kernel_ir::{Aff, ArrayId, Expr, Limit, Program, Scalar, Span, Type, Var};
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// An error that is already in the diagnostics, or that follows from one that is.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Res<T> = Result<T, Reported>;

/// What a name of the whole kernel stands for.
#[derive(Clone, Copy)]
pub enum Global<'k> {
    Type(Type),
    /// A generic's size.
    Integer(i64),
    Const(&'k ast::Expr),
    Size(Var),
    Scalar(usize),
    Array(ArrayId),
    Index(Var),
    Rule(&'k ast::Rule),
}

/// What a `let` statement declared.
#[derive(Clone)]
pub enum Local {
    Stored(ArrayId),
    /// A constant or index arithmetic, in terms of these free indices.
    Alias(Value, Vec<Var>),
    Broken,
}

/// The names that an expression sees besides the kernel's.
#[derive(Default)]
pub struct Lexical {
    /// Parameters, the `let`s of value blocks and reductions' indices, innermost last.
    pub values: Vec<(String, Item)>,
    /// What the expression belongs to, if that may not use the kernel's arguments and indices.
    pub closed: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reporting {
    All,
    /// Only what is wrong whatever a rule's arguments are.
    Names,
    Nothing,
}

pub struct Context<'k> {
    pub kernel: &'k ast::Kernel,
    pub program: Program,
    pub diagnostics: Vec<Diagnostic>,
    pub failed: bool,
    reported: HashSet<(Span, bool)>,
    /// What a limit would be blamed on.
    pub reading: Span,
    solver: OnceCell<Solver>,
    /// Whether an error may have lost a fact that proofs would need.
    pub facts_lost: bool,

    pub globals: BTreeMap<String, (Global<'k>, Span)>,
    pub functions: BTreeMap<&'k str, &'k ast::Function>,
    pub const_values: HashMap<Span, Res<Value>>,
    pub sizes: HashSet<Var>,
    pub domains: Domains,
    /// The float type of literals that nothing else gives one.
    pub precision: Scalar,
    /// The decimals, by their `f64`'s bits, that would change if rounded through `f64` to `f32`.
    pub singles: HashMap<u64, f32>,

    /// The `let`s in scope under each name, latest last. The list is empty once all have ended.
    pub locals: BTreeMap<String, Vec<Local>>,
    pub temporaries: BTreeMap<ArrayId, Temporary>,
    /// The names that some statement assigns to.
    pub assigned: HashSet<&'k str>,
    /// What later assignments showed about the literal-initialised `let` at each span.
    pub inferred: HashMap<Span, Kind>,
    pub inferred_more: bool,
    pub block_count: u32,

    pub lexical: Lexical,
    /// The reductions round the expression, as (declared index, variable), innermost last.
    pub bound: Vec<(Var, Var)>,
    pub binders: HashMap<Var, Binder>,
    /// The declared indices that the statement has used unbound.
    pub free: BTreeSet<Var>,
    /// The rules, functions and constants being expanded.
    pub expanding: Vec<(Span, String)>,
    pub used_rules: HashSet<&'k str>,
    /// Rule parameters whose arguments are constant.
    pub constant_params: HashMap<Var, Aff>,
    /// Whether the current rule's body relied on one of those.
    pub specialised: bool,
    pub reporting: Reporting,
    pub depth: usize,
    statement_size: usize,
    kernel_size: usize,
}

impl<'k> Context<'k> {
    pub fn new(kernel: &'k ast::Kernel) -> Context<'k> {
        let program = Program {
            name: kernel.name.text.clone(),
            span: kernel.name.span,
            vars: Default::default(),
            sizes: Vec::new(),
            constants: Vec::new(),
            arguments: Vec::new(),
            arrays: Vec::new(),
            scalars: Vec::new(),
            assumptions: Vec::new(),
            statements: Vec::new(),
            foreign: Vec::new(),
            preambles: Vec::new(),
        };
        let mut context = Context {
            kernel,
            program,
            diagnostics: Vec::new(),
            failed: false,
            reported: HashSet::new(),
            reading: kernel.name.span,
            solver: OnceCell::new(),
            facts_lost: ["assume", "domain"].iter().any(|word| kernel.damage.names.contains(*word)),
            globals: BTreeMap::new(),
            functions: BTreeMap::new(),
            const_values: HashMap::new(),
            sizes: HashSet::new(),
            domains: Domains::default(),
            precision: Scalar::F64,
            singles: HashMap::new(),
            locals: BTreeMap::new(),
            temporaries: BTreeMap::new(),
            assigned: HashSet::new(),
            inferred: HashMap::new(),
            inferred_more: false,
            block_count: 0,
            lexical: Lexical::default(),
            bound: Vec::new(),
            binders: HashMap::new(),
            free: BTreeSet::new(),
            expanding: Vec::new(),
            used_rules: HashSet::new(),
            constant_params: HashMap::new(),
            specialised: false,
            reporting: Reporting::All,
            depth: 0,
            statement_size: 0,
            kernel_size: 0,
        };
        for declaration in &kernel.declarations {
            match &**declaration {
                ast::Declaration::Const(name, value) => {
                    context.globals.insert(name.text.clone(), (Global::Const(value), name.span));
                }
                ast::Declaration::Function(function) => {
                    context.functions.insert(&function.name.text, function);
                }
                ast::Declaration::Preamble(preamble) => {
                    context.program.preambles.push(preamble.clone())
                }
            }
        }
        context
    }

    /// Knows the facts as they stand when it is first asked for, which is after the assumptions.
    pub fn solver(&self) -> &Solver {
        self.solver.get_or_init(|| Solver::new(self.program.facts()))
    }

    pub fn report(&mut self, diagnostic: Diagnostic) -> Reported {
        if self.reporting == Reporting::All { self.report_name(diagnostic) } else { Reported }
    }

    pub fn report_name(&mut self, diagnostic: Diagnostic) -> Reported {
        if self.reporting == Reporting::Nothing || self.kernel.allows(&diagnostic) {
            return Reported;
        }
        let is_error = diagnostic.severity != Severity::Warning;
        self.failed |= is_error;
        // A rule is expanded at each use, but its mistakes are reported once.
        if self.reported.insert((diagnostic.span, is_error)) {
            self.diagnostics.push(diagnostic);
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
        self.globals.get(name).map(|entry| entry.0)
    }

    pub fn local(&self, name: &str) -> Option<&Local> {
        self.locals.get(name)?.last()
    }

    pub fn declare(&mut self, name: &Name, global: Global<'k>) -> Res<()> {
        self.check_unclaimed(name)?;
        self.globals.insert(name.text.clone(), (global, name.span));
        Ok(())
    }

    pub fn check_unclaimed(&mut self, name: &Name) -> Res<()> {
        let Some((other, span)) = self.globals.get(&name.text) else { return Ok(()) };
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
            || self.reporting != Reporting::All && self.locals.contains_key(text)
        {
            return Reported;
        }
        let error = Diagnostic::error(name.span, format!("there is no {what} named `{text}`"));
        if self.reported.contains(&(name.span, true)) {
            return Reported;
        }
        if self.locals.contains_key(text) {
            let error = Diagnostic::error(
                name.span,
                format!("the temporary `{text}` is not in scope here"),
            );
            let help = format!(
                "a `let` lasts until the end of its block: declare `{text}` above the block"
            );
            return self.report_name(error.help(help));
        }
        let globals = self.globals.iter().filter(|(_, entry)| fits(entry.0)).map(|(name, _)| name);
        let locals = self.locals.iter().filter(|(_, live)| !live.is_empty()).map(|(name, _)| name);
        let lexical = self.lexical.values.iter().map(|(name, _)| name);
        let mut known: Vec<&str> =
            lexical.chain(locals).chain(globals).map(String::as_str).collect();
        self.kernel_size += known.len();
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
        let message = format!("`{}` is not an element type", name.text);
        let help = match name.text.as_str() {
            "float" => "write `f32`",
            "double" => "write `f64`",
            "int" => "write `i32`",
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
        self.reading = span;
        self.statement_size = 0;
        self.free.clear();
    }

    pub fn spend(&mut self, operations: usize) {
        self.statement_size += operations;
        self.kernel_size += operations;
        let (whole, limit) = if self.statement_size > limits::STATEMENT_SIZE {
            ("this", limits::STATEMENT_SIZE)
        } else if self.kernel_size > limits::KERNEL_SIZE {
            ("the kernel", limits::KERNEL_SIZE)
        } else {
            return;
        };
        Limit::exceeded(format!(
            "{whole} passes the limit of {limit} operations once rules and functions are expanded: \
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

impl Global<'_> {
    pub fn noun(self) -> &'static str {
        match self {
            Global::Type(_) => "a type",
            Global::Integer(_) | Global::Const(_) => "a constant",
            Global::Size(_) => "a size",
            Global::Scalar(_) => "a value argument",
            Global::Array(_) => "an array",
            Global::Index(_) => "an index",
            Global::Rule(_) => "a rule",
        }
    }
}

pub fn size(expr: &Expr) -> usize {
    let mut count = 0;
    expr.walk(&mut |_| count += 1);
    count
}

/// "1 subscript", "2 subscripts".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
