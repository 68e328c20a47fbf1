//! What the analysis remembers, grouped by how long it lasts.

use super::constraints::Domains;
use super::context::Res;
use super::places::Compound;
use super::reductions::Binder;
use super::rules::{Readings, Shortcut};
use super::tables::Table;
use super::temporaries::Temporary;
use super::values::{Item, Kind, Value};
use crate::diagnostics::Diagnostic;
use crate::solver::Solver;
use crate::syntax::ast;
use kernel_ir::{Aff, ArrayId, Scalar, Span, Structure, Type, Var};
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

/// What a later part of the kernel shows about an earlier. It outlasts a reading, for the next.
#[derive(Default)]
pub struct Inferred {
    /// What later assignments showed about the literal-initialised `let` of each span and name.
    pub kinds: HashMap<(Span, String), Kind>,
    /// The shortcuts in each rule's body, in order; `None` where its uses disagree.
    pub shortcuts: HashMap<String, Vec<Option<Shortcut>>>,
    /// Whether this reading showed more.
    pub grew: bool,
}

/// What holds throughout the kernel, and is known before its first statement.
pub struct Declared<'k> {
    pub globals: BTreeMap<String, (Global<'k>, Span)>,
    pub functions: BTreeMap<&'k str, &'k ast::Function>,
    /// By their definitions' spans, from their first use on.
    pub const_values: HashMap<Span, Res<Rc<Item>>>,
    pub structs: BTreeMap<&'k str, &'k ast::Struct>,
    /// Those that are imported, and the others from their first use on.
    pub struct_types: HashMap<String, Res<Arc<Structure>>>,
    pub compounds: Vec<Rc<Compound>>,
    pub struct_values: Vec<Item>,
    pub sizes: HashSet<Var>,
    pub domains: Domains,
    /// The float type of literals that nothing else gives one.
    pub precision: Scalar,
    /// The names that some statement assigns to.
    pub assigned: HashSet<&'k str>,
    /// The names that some `let` declares.
    pub temporaries: HashSet<&'k str>,
    pub solver: OnceCell<Solver>,
    /// Whether an error may have lost a fact that proofs would need.
    pub facts_lost: bool,
}

/// What the statements so far have left. The loops and conditions of the blocks round a statement
/// are in its [`Frame`](super::blocks::Frame).
#[derive(Default)]
pub struct Body<'k> {
    /// The `let`s in scope under each name, latest last. Each leaves at the end of its block.
    pub locals: BTreeMap<String, Vec<Local>>,
    pub temporaries: BTreeMap<ArrayId, Temporary>,
    pub tables: BTreeMap<ArrayId, Table>,
    pub binders: HashMap<Var, Binder>,
    pub used_rules: HashSet<&'k str>,
    /// The variable of each rule's parameter, by position and name.
    pub rule_params: HashMap<(String, usize, String), Var>,
    /// The decimals, by their `f64`'s bits, that would change if rounded through `f64` to `f32`.
    pub singles: HashMap<u64, f32>,
    /// Where each call of a kernel stands.
    pub calls: Vec<Span>,
    pub block_count: u32,
    /// The index that counts the rounds of each `while`, and what its test stores to.
    pub rounds: Vec<Var>,
    pub while_tests: Vec<ArrayId>,
    /// In operations.
    pub size: usize,
}

/// The statement or declaration that is being read. Each starts with a new one.
#[derive(Default)]
pub struct CurrentStatement {
    /// What a limit would be blamed on.
    pub span: Span,
    /// The declared indices that it has used unbound.
    pub free: BTreeSet<Var>,
    pub rules: Readings,
    /// The atomic update whose old value it takes.
    pub update: Option<kernel_ir::Assignment>,
    /// In operations.
    pub size: usize,
}

/// What stands round the part of an expression that is being read.
#[derive(Default)]
pub struct CurrentExpression {
    pub lexical: Lexical,
    /// The reductions, as (declared index, variable), innermost last.
    pub bound: Vec<(Var, Var)>,
    /// The rules, functions and constants being expanded.
    pub expanding: Vec<(Span, String)>,
    /// Rule parameters whose arguments are constant.
    pub constant_params: HashMap<Var, Aff>,
    /// Whether the current rule's body relied on one of those.
    pub specialised: bool,
    /// The rules that the second walk is in, each with how many shortcuts it has passed.
    pub finishing: Vec<(String, usize)>,
    pub depth: usize,
}

#[derive(Default)]
pub struct Messages {
    pub diagnostics: Vec<Diagnostic>,
    pub failed: bool,
    /// The places that have a message, and whether it is an error.
    pub reported: HashSet<(Span, bool)>,
    pub reporting: Reporting,
}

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
    /// An array of structs: a position in [`Declared::compounds`].
    Structs(usize),
    /// A struct that is passed by value: a position in [`Declared::struct_values`].
    StructValue(usize),
    Index(Var),
    Rule(&'k ast::Rule),
}

/// What a `let` statement declared.
#[derive(Clone)]
pub enum Local {
    Stored(ArrayId),
    Compound(Rc<Compound>),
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

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reporting {
    #[default]
    All,
    /// Only what is wrong whatever a rule's arguments are.
    Names,
    Nothing,
}

impl<'k> Declared<'k> {
    /// The kernel's constants and functions, which even its instance lists can use.
    pub fn new(kernel: &'k ast::Kernel) -> Declared<'k> {
        let (mut globals, mut functions) = (BTreeMap::new(), BTreeMap::new());
        let mut structs = BTreeMap::new();
        for declaration in &kernel.declarations {
            match &**declaration {
                ast::Declaration::Const(name, value) => {
                    globals.insert(name.text.clone(), (Global::Const(value), name.span));
                }
                ast::Declaration::Function(function) => {
                    functions.insert(function.name.text.as_str(), function);
                }
                ast::Declaration::Struct(declared) => {
                    structs.insert(declared.name.text.as_str(), declared);
                }
                ast::Declaration::Preamble(_) => {}
            }
        }
        Declared {
            globals,
            functions,
            const_values: HashMap::new(),
            structs,
            struct_types: kernel
                .callable
                .structs()
                .map(|(import, of)| (import.name.text.clone(), Ok(of.clone())))
                .collect(),
            compounds: Vec::new(),
            struct_values: Vec::new(),
            sizes: HashSet::new(),
            domains: Domains::default(),
            precision: Scalar::F64,
            assigned: HashSet::new(),
            temporaries: HashSet::new(),
            solver: OnceCell::new(),
            facts_lost: ["assume", "domain"].iter().any(|word| kernel.damage.names.contains(*word)),
        }
    }
}

impl Global<'_> {
    pub fn noun(self) -> &'static str {
        match self {
            Global::Type(_) => "a type",
            Global::Integer(_) | Global::Const(_) => "a constant",
            Global::Size(_) => "a size",
            Global::Scalar(_) | Global::StructValue(_) => "a value argument",
            Global::Structs(_) => "an array of structs",
            Global::Array(_) => "an array",
            Global::Index(_) => "an index",
            Global::Rule(_) => "a rule",
        }
    }
}
