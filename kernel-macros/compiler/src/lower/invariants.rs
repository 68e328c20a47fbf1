//! Computes a costly vector ahead of a loop that would compute it again in each iteration.
//!
//! A C compiler does this for scalars, but gives up on a vector's function. Only what the first
//! iteration is sure to evaluate moves, so nothing is loaded that was not loaded before.

use crate::code::{Expr, ExprKind, For, Id, Module, Stmt, SymbolKind, Unroll};
use kernel_ir::{Math, Op, Type};
use std::collections::{BTreeMap, BTreeSet};

/// An unrolled loop of at most this many iterations is written out, if they have values to move.
const MOST_COPIES: i128 = 8;

/// Inner loops go first, so that a value can leave a whole nest.
pub fn hoist(module: &mut Module, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            Stmt::For(For { body, .. }) | Stmt::Block(body) | Stmt::Items { body, .. } => {
                hoist(module, body)
            }
            Stmt::If(_, then, otherwise) => {
                hoist(module, then);
                hoist(module, otherwise);
            }
            _ => {}
        }
        match &stmt {
            Stmt::For(each) if let Some(split) = split(module, each) => body.extend(split),
            _ => body.push(stmt),
        }
    }
}

/// The values that the loop does not change, and then the loop without them.
fn split(module: &mut Module, each: &For) -> Option<Vec<Stmt>> {
    let mut has_costly = false;
    for stmt in &each.body {
        stmt.walk_exprs(&mut |expr| has_costly |= is_costly(expr));
    }
    if !has_costly || each.until.is_some() {
        return None;
    }
    let (changing, moved) = (changed_by(each)?, BTreeMap::new());
    let mut hoisting = Hoisting { module, changing, moved, ahead: Vec::new(), saved: 0 };
    let body = hoisting.attempt(|this| this.statements(&each.body))?;
    let mut both = hoisting.ahead;
    both.push(Stmt::For(For { body, ..each.clone() }));
    Some(match limits(each) {
        Some((start, end)) if start < end => both,
        _ => vec![Stmt::If(each.start.clone().compare(Op::Lt, each.end.clone()), both, Vec::new())],
    })
}

fn limits(each: &For) -> Option<(i128, i128)> {
    each.start.as_integer().zip(each.end.as_integer())
}

fn is_costly(expr: &Expr) -> bool {
    use Math::{Ceil, Copysign, Floor, Fma, Round, Trunc};
    matches!(expr.ty.value(), Type::Vector(..))
        && match expr.kind {
            ExprKind::Op(Op::Math(Floor | Ceil | Round | Trunc | Copysign | Fma), _) => false,
            ExprKind::Op(Op::Math(_) | Op::Div, _) => true,
            _ => false,
        }
}

/// The symbols that the loop binds or writes. `None` if work items work together in it.
fn changed_by(each: &For) -> Option<BTreeSet<Id>> {
    let (mut changing, mut is_alone) = (BTreeSet::from([each.var]), true);
    for stmt in &each.body {
        stmt.walk(&mut |stmt| match stmt {
            Stmt::Let(id, _) | Stmt::Declare(id, _) | Stmt::Assign(id, _) => {
                _ = changing.insert(*id)
            }
            Stmt::For(inner) => _ = changing.insert(inner.var),
            Stmt::Store { place, .. } => _ = changing.insert(place.array),
            Stmt::Atomic { place, old, .. } => changing.extend(old.iter().chain([&place.array])),
            Stmt::Comment(_) | Stmt::Prefetch { .. } | Stmt::Fault(_) => {}
            Stmt::If(..) | Stmt::Block(_) => {}
            _ => is_alone = false,
        });
    }
    is_alone.then_some(changing)
}

struct Hoisting<'a> {
    module: &'a mut Module,
    changing: BTreeSet<Id>,
    /// What now stands for a name that has moved, or for the variable of a loop that is written out.
    moved: BTreeMap<Id, Expr>,
    ahead: Vec<Stmt>,
    /// The costly operations in `ahead`.
    saved: usize,
}

impl Hoisting<'_> {
    /// Keeps what `rewrite` did only if it moved something costly.
    fn attempt<T>(&mut self, rewrite: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let (symbols, ahead, saved) = (self.module.symbols.len(), self.ahead.len(), self.saved);
        let moved = self.moved.clone();
        let rewritten = rewrite(self);
        self.moved = moved;
        if self.saved == saved {
            self.module.symbols.truncate(symbols);
            self.ahead.truncate(ahead);
        }
        (self.saved > saved).then_some(rewritten)
    }

    /// Rewrites a scope that runs in every iteration.
    fn statements(&mut self, body: &[Stmt]) -> Vec<Stmt> {
        let (outer, mut kept) = (self.moved.clone(), Vec::new());
        for stmt in body {
            match stmt {
                Stmt::Block(body) => kept.push(Stmt::Block(self.statements(body))),
                Stmt::For(inner) if let Some(copies) = self.written_out(inner) => {
                    kept.extend(copies)
                }
                _ => kept.extend(self.statement(stmt.clone())),
            }
        }
        self.moved = outer;
        kept
    }

    /// What is left of the statement in the loop.
    fn statement(&mut self, mut stmt: Stmt) -> Option<Stmt> {
        self.rename_in(&mut stmt);
        match &mut stmt {
            Stmt::Let(id, value) if self.is_invariant(value) => {
                let value = self.put_ahead(self.module.symbol(*id).name.clone(), value.clone());
                self.moved.insert(*id, value);
                return None;
            }
            _ => stmt.exprs_mut().into_iter().flatten().for_each(|expr| self.take_from(expr)),
        }
        Some(stmt)
    }

    fn written_out(&mut self, each: &For) -> Option<Vec<Stmt>> {
        let (start, end) = limits(each).filter(|(start, end)| end - start <= MOST_COPIES)?;
        if each.unroll != Unroll::Fully || each.until.is_some() || each.descending {
            return None;
        }
        self.attempt(|this| {
            Vec::from_iter((start..end).map(|at| {
                this.moved.insert(each.var, Expr::index(at as i64));
                Stmt::Block(this.statements(&each.body))
            }))
        })
    }

    /// Moves the greatest invariant parts of the expression that are costly.
    fn take_from(&mut self, expr: &mut Expr) {
        let mut has_costly = false;
        expr.walk(&mut |part| has_costly |= is_costly(part));
        if !has_costly {
            return;
        }
        if self.is_invariant(expr) {
            *expr = self.put_ahead("invariant".into(), expr.clone());
        } else if let ExprKind::If(parts) = &mut expr.kind {
            // An arm may never run.
            self.take_from(&mut parts[0]);
        } else {
            expr.children_mut().iter_mut().for_each(|part| self.take_from(part));
        }
    }

    fn put_ahead(&mut self, name: String, value: Expr) -> Expr {
        value.walk(&mut |part| self.saved += usize::from(is_costly(part)));
        let id = self.module.add(name, value.ty, SymbolKind::Value);
        self.ahead.push(Stmt::Let(id, value));
        self.module.read(id)
    }

    fn is_invariant(&self, expr: &Expr) -> bool {
        use SymbolKind::{ByValue, Constant, Global, Private, Table};
        let is_fixed = match &expr.kind {
            ExprKind::Read(id) => !self.changing.contains(id),
            ExprKind::InBounds(_, Some(end)) => self.is_invariant(end),
            ExprKind::Load(place) => match self.module.symbol(place.array).kind {
                Global { written: false } | Constant | ByValue(_) | Table => true,
                Private(_) => !self.changing.contains(&place.array),
                _ => false,
            },
            _ => true,
        };
        is_fixed && expr.children().iter().all(|part| self.is_invariant(part))
    }

    fn rename_in(&self, stmt: &mut Stmt) {
        stmt.exprs_mut().into_iter().flatten().for_each(|expr| self.rename(expr));
        stmt.bodies_mut().into_iter().flatten().for_each(|inner| self.rename_in(inner));
    }

    fn rename(&self, expr: &mut Expr) {
        match &mut expr.kind {
            ExprKind::Read(id) if let Some(value) = self.moved.get(id) => *expr = value.clone(),
            ExprKind::InBounds(value, Some(end)) => {
                self.rename(value);
                self.rename(end);
            }
            _ => expr.children_mut().iter_mut().for_each(|part| self.rename(part)),
        }
    }
}
