//! Finds the loops that work on one block of an array after another, and those blocks.

use super::offsets::{OffsetSum, reads};
use crate::code::{Entry, Expr, ExprKind, Id, MemoryLocation, Module, Stmt, SymbolKind, Ty};
use kernel_ir::Limits;
use kernel_ir::Op;
use std::collections::{BTreeMap, BTreeSet};

/// The elements from `corner + least` up to `corner + end`, which one iteration accesses.
pub struct Block<'c> {
    pub array: Id,
    /// It has no constant.
    pub corner: OffsetSum<'c>,
    pub least: i64,
    pub end: i64,
}

/// By the loop's variable. A thread takes a run of groups along the first axis, so that is a loop.
pub type Blocks<'c> = BTreeMap<Id, Vec<Block<'c>>>;

/// A loop round the code in hand.
struct Open {
    var: Id,
    /// Whether it may go on for long, and upwards.
    streams: bool,
    limits: Limits,
}

struct Search<'c> {
    module: &'c Module,
    params: &'c [Id],
    /// Their stores bypass the cache.
    streamed: BTreeSet<Id>,
    open: Vec<Open>,
    found: Blocks<'c>,
}

pub fn of_each_loop<'c>(module: &'c Module, entry: &'c Entry) -> Blocks<'c> {
    let (mut streamed, mut open) = (BTreeSet::new(), Vec::new());
    for stmt in &entry.body {
        stmt.walk(&mut |stmt| match stmt {
            Stmt::Store { place, streaming: true, .. } => _ = streamed.insert(place.array),
            Stmt::Let(var, Expr { kind: ExprKind::Group(axis), .. }) => {
                open.insert(0, Open { var: *var, streams: *axis == 0, limits: (Some(0), None) });
            }
            _ => {}
        });
    }
    let mut search = Search { module, params: &entry.params, streamed, open, found: Blocks::new() };
    search.body(&entry.body);
    search.found
}

impl<'c> Search<'c> {
    fn body(&mut self, body: &'c [Stmt]) {
        for stmt in body {
            for expr in stmt.exprs().into_iter().flatten() {
                expr.walk(&mut |expr| {
                    if let ExprKind::Load(place) = &expr.kind {
                        self.access(place, expr.ty);
                    }
                });
            }
            let depth = self.open.len();
            match stmt {
                Stmt::Store { place, value, .. } | Stmt::Atomic { place, value, .. } => {
                    self.access(place, value.ty);
                }
                Stmt::For(each) => {
                    let last = self.limits(&each.end).1.and_then(|end| end.checked_sub(1));
                    let limits = (self.limits(&each.start).0, last);
                    let streams = each.origin.has_variable_end && !each.descending;
                    self.open.push(Open { var: each.var, streams, limits });
                }
                _ => {}
            }
            stmt.bodies().into_iter().for_each(|body| self.body(body));
            self.open.truncate(depth);
        }
    }

    /// Gives an access to the innermost loop for which it is part of a block.
    fn access(&mut self, place: &'c MemoryLocation, ty: Ty) {
        let kind = self.module.symbol(place.array).kind;
        if !matches!(kind, SymbolKind::Global { .. } | SymbolKind::Scratch)
            || self.streamed.contains(&place.array)
        {
            return;
        }
        let Some(offset) = OffsetSum::of(&place.offset) else { return };
        let lanes = (ty.value().lanes() / self.module.element(place.array).lanes()) as i64;
        for depth in (0..self.open.len()).rev().filter(|depth| self.open[*depth].streams) {
            if let Some(block) = self.block(place.array, &offset, lanes, depth) {
                return block.join(self.found.entry(self.open[depth].var).or_default());
            }
        }
    }

    fn block(
        &self,
        array: Id,
        offset: &OffsetSum<'c>,
        lanes: i64,
        depth: usize,
    ) -> Option<Block<'c>> {
        let (outside, inside) = self.open.split_at(depth + 1);
        let among = |loops: &[Open], id: Id| loops.iter().any(|open| open.var == id);
        let is_outer = |term: &(&Expr, i64)| reads(term.0, &|id| !among(inside, id));
        let (terms, within): (Vec<_>, Vec<_>) = offset.terms.iter().copied().partition(is_outer);
        let corner = OffsetSum { constant: 0, terms, strided: offset.strided.clone() };

        let is_unknown = |id| !among(outside, id) && !self.params.contains(&id);
        let mut parts = corner.terms.iter().map(|t| t.0).chain(corner.strided.iter().map(|t| t.1));
        if parts.any(|part| reads(part, &is_unknown))
            || corner.steps(outside[depth].var)?.iter().all(|step| *step == 0)
        {
            return None;
        }
        let (least, greatest) = self.sum_limits(&within, offset.constant);
        let (least, end) = (least?, greatest?.checked_add(lanes)?);

        let (machine, size) = (self.module.machine(), self.module.element(array).bytes() as i64);
        let bytes = end.checked_sub(least)?.checked_mul(size)?;
        let mut reach = machine.cache_line_bytes.max(size * lanes);
        for Open { var, limits: (first, last), .. } in inside {
            if within.iter().any(|(term, _)| reads(term, &|id| id == *var)) {
                reach = reach.saturating_mul((*last)?.saturating_sub((*first)?).saturating_add(1));
            }
        }
        // The hardware follows smaller blocks by itself, and larger ones would crowd the cache.
        let suitable = 2 * machine.cache_line_bytes..=machine.nearest_cache_bytes / 2;
        (suitable.contains(&bytes) && reach >= bytes).then_some(Block { array, corner, least, end })
    }

    fn limits(&self, expr: &Expr) -> Limits {
        OffsetSum::of(expr).map_or((None, None), |sum| self.sum_limits(&sum.terms, sum.constant))
    }

    fn sum_limits(&self, terms: &[(&Expr, i64)], constant: i64) -> Limits {
        kernel_ir::sum_limits(
            constant,
            terms.iter().map(|(term, by)| (self.term_limits(term), *by)),
        )
    }

    fn term_limits(&self, term: &Expr) -> Limits {
        let (op, pair) = match &term.kind {
            ExprKind::Read(id) if self.params.contains(id) => return (Some(0), None),
            ExprKind::Read(id) => {
                let open = self.open.iter().find(|open| open.var == *id);
                return open.map_or((None, None), |open| open.limits);
            }
            ExprKind::Op(op, pair) if pair.len() == 2 => (*op, pair),
            _ => return (None, None),
        };
        let ((a, b), (c, d)) = (self.limits(&pair[0]), self.limits(&pair[1]));
        let both = |x: Option<i64>, y: Option<i64>, join: fn(i64, i64) -> i64| Some(join(x?, y?));
        match op {
            Op::Min => (both(a, c, i64::min), both(b, d, i64::min).or(b).or(d)),
            Op::Max => (both(a, c, i64::max).or(a).or(c), both(b, d, i64::max)),
            Op::Div | Op::DivFloor => (both(a, c, i64::div_euclid), both(b, c, i64::div_euclid)),
            Op::Rem | Op::ModFloor => (Some(0), c.map(|divisor| divisor - 1)),
            // A factor from 0 up, times any other.
            Op::Mul => (
                both(b, c, |b, c| b.saturating_mul(c.min(0))),
                both(b, d, |b, d| b.saturating_mul(d.max(0))),
            ),
            _ => (None, None),
        }
    }
}

impl<'c> Block<'c> {
    /// Lengthens the block that it meets, if there is one.
    fn join(self, blocks: &mut Vec<Block<'c>>) {
        let meets = |other: &&mut Block| {
            (other.array, &other.corner) == (self.array, &self.corner)
                && other.least <= self.end
                && self.least <= other.end
        };
        match blocks.iter_mut().find(meets) {
            Some(other) => {
                other.least = other.least.min(self.least);
                other.end = other.end.max(self.end);
            }
            None => blocks.push(self),
        }
    }
}
