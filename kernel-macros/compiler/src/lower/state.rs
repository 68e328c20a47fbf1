//! What lowering knows at a point of the tree, and how it adds statements there.

use super::address::Layout;
use super::indices::Indices;
use super::privates::Privates;
use super::tables::Tables;
use super::terms::{Known, Mode};
use crate::code::{self, Copies, Id, Module, Stmt, SymbolKind, Ty};
use crate::diagnostics::Diagnostic;
use crate::solver::Solver;
use crate::tree::Tree;
use kernel_ir::spec::{Launches, Param};
use kernel_ir::{Aff, ArrayId, Cond, Program, Span, Var};
use std::collections::BTreeMap;
use std::rc::Rc;

pub struct Lowering<'a> {
    pub program: &'a Program,
    pub tree: &'a Tree,
    pub solver: &'a Solver,
    pub module: Module,
    pub launches: Launches,
    /// The storage slot of each of `launches.scratch`.
    pub scratch_slots: Vec<usize>,
    pub indices: Indices,
    pub frame: Frame,
    /// The statements of the body being written.
    pub out: Vec<Stmt>,
    /// What holds there, with aliases resolved.
    pub context: Vec<Cond>,
    /// Whether that is in the second copy of a `Version`.
    pub pruning: bool,
    pub mode: Mode,
    /// The values in scope there that the current leaf has already computed.
    pub known: Vec<Known>,
    pub error: Option<Diagnostic>,
}

/// What is gathered while one entry point is written.
#[derive(Default)]
pub struct Frame {
    pub params: Vec<(Param, Id)>,
    /// Each slot's symbol.
    pub locals: Vec<(usize, Id)>,
    /// The local memory through which a device with no shuffles hands round each buffer in subgroups.
    pub relays: BTreeMap<ArrayId, Id>,
    /// Where the instance in use starts, of each array that a pipeline keeps several of.
    pub rings: BTreeMap<ArrayId, Aff>,
    /// The width of the panels of each swizzled array.
    pub swizzles: BTreeMap<Id, i64>,
    pub has_teams: bool,
    pub registers: Option<i64>,
    /// The variables of the axes of groups.
    pub groups: Vec<Var>,
    /// Inside a pipeline whose teams lag: their sums, once the tile has been reached.
    pub lagging: Option<Option<Id>>,
    /// The symbol of each array in scope.
    pub arrays: BTreeMap<ArrayId, Id>,
    pub layouts: BTreeMap<ArrayId, Rc<Layout>>,
    pub privates: Privates,
    pub private_bytes: usize,
    pub per_item: BTreeMap<Id, Copies>,
    /// The group's size, if that is a constant.
    pub items: Option<i64>,
    /// Whether the launch has one work item in all.
    pub is_alone: bool,
    pub in_items: bool,
    /// The least divisor of that size by which the current `Items` divides the work item's number.
    pub row: Option<i64>,
    /// Inside `Items`, each fault has a flag, so that a check costs no branch.
    pub flags: Option<Vec<(u32, Id)>>,
    /// The flags that end the loops round this point when a subscript overruns its array.
    pub overran: Vec<Id>,
    /// The flags that the exits of the loops round this point set.
    pub exits: Vec<Id>,
    /// The byte of scratch memory that an exit from a loop of the host's sets.
    pub host_exit: Option<usize>,
    /// The product of the lengths of the unrolled loops round this point, and the innermost's
    /// directive.
    pub unrolled: Option<(i64, Option<Span>)>,
    pub copies: i64,
    /// The variables of the loops round this point.
    pub loops: Vec<Var>,
    /// Whether it is in the copy of a `Version` that keeps its guards, for a ragged tile.
    pub is_at_edge: bool,
    pub tables: Tables,
}

impl Lowering<'_> {
    /// The statements that `write` emits, as a scope of their own.
    pub fn scope<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (Vec<Stmt>, T) {
        let outer = std::mem::take(&mut self.out);
        let (known, context) = (self.known.len(), self.context.len());
        let result = write(self);
        self.known.truncate(known);
        self.context.truncate(context);
        (std::mem::replace(&mut self.out, outer), result)
    }

    pub fn emit_if(&mut self, test: code::Expr, write: impl FnOnce(&mut Self)) {
        let (body, ()) = self.scope(write);
        if !body.is_empty() {
            self.out.push(Stmt::If(test, body, Vec::new()));
        }
    }

    pub fn emit_let(&mut self, name: &str, value: code::Expr) -> Id {
        let id = self.module.add(name, value.ty, SymbolKind::Value);
        self.out.push(Stmt::Let(id, value));
        id
    }

    pub fn emit_variable(&mut self, name: &str, ty: Ty, value: Option<code::Expr>) -> Id {
        let id = self.module.add(name, ty, SymbolKind::Variable);
        self.out.push(Stmt::Declare(id, value));
        id
    }

    /// The value as it is now, in a form that is cheap to repeat.
    pub fn named(&mut self, name: &str, value: code::Expr) -> code::Expr {
        match value.kind {
            code::ExprKind::Literal(_) => value,
            code::ExprKind::Read(id) if self.module.symbol(id).kind == SymbolKind::Value => value,
            _ => {
                let id = self.emit_let(name, value);
                self.module.read(id)
            }
        }
    }

    pub fn context(&self) -> Cond {
        Cond::all(self.context.iter().cloned())
    }
}
