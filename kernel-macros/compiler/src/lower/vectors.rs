//! Vector loops: strips of short vectors, with single lanes wherever a vector would not do.
//!
//! The verifier has shown that no two iterations conflict, so they may run in any order.

use super::instance::Instance;
use super::state::Lowering;
use super::terms::{Mode, Term, can_run_both_arms, domain_mentions, has_lanes};
use super::values::{operation, zero};
use crate::code::{Expr, Stmt};
use crate::tree::{Leaf, Node, Role};
use kernel_ir::{Aff, Atom, Cond, ExprKind, Loop, Op, Scalar, Subscript, Type, Var};

/// The widest vector type.
const MOST_LANES: usize = 16;
/// The most strips that are written out one by one, where no two are alike.
const UNEVEN_STRIPS: i64 = 16;

/// A run of more strips than this stays a loop.
pub const UNROLLED_STRIPS: i64 = 64;

/// `count` vectors of `lanes` iterations each, from `start`.
#[derive(Clone, Copy)]
pub struct Strips {
    start: i64,
    count: i64,
    pub lanes: u8,
}

pub fn works_on_vectors(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Neg | Add
            | Sub
            | Mul
            | Div
            | Rem
            | DivFloor
            | ModFloor
            | Not
            | And
            | Or
            | Xor
            | Shl
            | Shr
            | Min
            | Max
            | Abs
            | Cast
            | Math(_)
    )
}

/// Whether it only loads a scalar of this type, or pads such a load.
fn is_copy(term: &Term, ty: Type) -> bool {
    match (&term.expr.kind, &term.children[..]) {
        (ExprKind::Load(_), []) => term.expr.ty == ty && ty.lanes() == 1 && term.varies.get(),
        (ExprKind::If(parts), [_, then, otherwise]) => {
            matches!(parts[0].kind, ExprKind::Holds(_))
                && is_copy(then, ty)
                && !otherwise.varies.get()
        }
        _ => false,
    }
}

/// Whether it rounds a wider float, so that only its store has to be a vector of halves.
fn is_narrowed(term: &Term) -> bool {
    matches!((&term.expr.kind, &term.children[..]), (ExprKind::Op(Op::Cast, _), [wide])
        if term.varies.get() && term.expr.ty.scalar().is_float() && wide.expr.ty == Type::Scalar(Scalar::F32))
}

fn compares_lanes(test: &Term) -> bool {
    matches!(test.expr.kind, ExprKind::Op(Op::Eq | Op::Ne | Op::Lt | Op::Le, _))
        && has_lanes(test.children[0].expr.ty)
}

/// Whether it is a ranked reduction with the same terms and positions in every lane.
fn ranks_vectors(term: &Term, var: Var) -> bool {
    let (ExprKind::Reduce(reduction), [body]) = (&term.expr.kind, &term.children[..]) else {
        return false;
    };
    matches!((&body.expr.kind, &body.children[..]), (ExprKind::Op(Op::Rank, _), [value, position])
        if has_lanes(value.expr.ty) && !position.varies.get())
        && !domain_mentions(&reduction.domain, var)
}

/// The guards of a vector loop's leaf, and the leaf.
fn only_leaf(mut body: &[Node]) -> Option<(Cond, &Leaf)> {
    let mut guards = Cond::TRUE;
    loop {
        match body {
            [Node::Guard(cond, inner)] => (guards, body) = (guards & cond.clone(), inner),
            [Node::Leaf(leaf)] => return Some((guards, leaf)),
            _ => return None,
        }
    }
}

/// Whether a subscript divides the variable so that strips of these lanes differ in pattern.
fn is_uneven(instance: &Instance, var: Var, lanes: u8) -> bool {
    let is_uneven = |(atom, _): &(Atom, i64)| matches!(atom, Atom::Floor(inner, by) if inner.mentions(var) && i64::from(lanes) % by != 0);
    let mut found = false;
    for store in &instance.stores {
        store.value.expr.walk(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind {
                let mut sums = access.subscripts.iter().filter_map(Subscript::known);
                found = found || sums.any(|sum| sum.terms().iter().any(is_uneven));
            }
        });
    }
    found
}

/// Replaces several narrow strips at the end by one that reaches back into the first run.
fn overlap_tail(runs: &mut Vec<Strips>) {
    let [_, second, .., last] = runs[..] else { return };
    let (end, lanes) = (last.start + i64::from(last.lanes), 2 * second.lanes);
    runs.truncate(1);
    runs.push(Strips { start: end - i64::from(lanes), count: 1, lanes });
}

impl Lowering<'_> {
    /// Says whether the loop has the form that a vector loop should.
    pub(super) fn vector_loop(&mut self, each: &Loop, body: &[Node]) -> bool {
        let (Some((guards, leaf)), Some(_), Some(_)) =
            (only_leaf(body), each.start.as_constant(), each.end.as_constant())
        else {
            return false;
        };
        let instance = Instance::new(leaf);
        instance.mark(each.var);
        let is_inner = |cond: &Cond| cond.any_var(|var| var == each.var);
        let (inner, outer): (Vec<_>, Vec<_>) =
            guards.conjuncts().iter().cloned().partition(is_inner);
        let inner = Cond::all(inner);
        let mut runs = self.strips(each, self.lanes_for(&instance));
        if self.module.for_cpu && instance.is_repeatable(self.tree) {
            overlap_tail(&mut runs);
        }
        self.guarded(Cond::all(outer), |this| {
            let mut strips = Vec::new();
            for run @ Strips { start, count, lanes } in runs {
                let apart = this.module.for_cpu
                    && count <= UNEVEN_STRIPS
                    && is_uneven(&instance, each.var, lanes);
                let one = |at| Strips { start: start + at * i64::from(lanes), count: 1, lanes };
                if apart { strips.extend((0..count).map(one)) } else { strips.push(run) }
            }
            this.each_strip(each, &strips, &mut |this, first, lanes| {
                this.guarded_strip(each.var, first, lanes, &inner, &instance);
            });
        });
        true
    }

    /// The most lanes of an instance to compute at once.
    fn lanes_for(&self, instance: &Instance) -> usize {
        let mut lanes = if instance.guards.iter().any(|g| g.varies.get()) { 1 } else { MOST_LANES };
        for store in &instance.stores {
            let ty = self.tree.arrays[store.assignment.target.array.0].ty;
            let moves_halves = ty.bytes() == 2
                && !self.module.for_cpu
                && (matches!(instance.leaf.role, Role::Fill) && is_copy(&store.value, ty)
                    || is_narrowed(&store.value));
            let plain = (has_lanes(ty) || moves_halves)
                && store.assignment.atomic.is_none()
                && store.subscripts.is_empty();
            lanes = lanes.min(if plain { self.widest(&store.value, ty.bytes()) } else { 1 });
        }
        lanes
    }

    /// The lanes that fit when the result's elements have this many bytes.
    pub(super) fn widest(&self, term: &Term, bytes: usize) -> usize {
        let own = match term.expr.kind {
            ExprKind::Load(_) if term.varies.get() && has_lanes(term.expr.ty) => {
                term.expr.ty.bytes()
            }
            _ => 1,
        };
        let room = self.module.machine().vector_bytes as usize;
        let lanes = (room / own.max(bytes)).min(MOST_LANES);
        term.children.iter().fold(lanes, |lanes, child| lanes.min(self.widest(child, bytes)))
    }

    /// Covers a loop with constant limits by vectors of falling widths.
    pub(super) fn strips(&self, each: &Loop, mut lanes: usize) -> Vec<Strips> {
        let (mut start, end) =
            each.start.as_constant().zip(each.end.as_constant()).unwrap_or((0, 0));
        if end.checked_sub(start) == Some(3) && lanes >= 2 {
            lanes = 3;
        }
        let mut strips = Vec::new();
        while start < end {
            let count = end.saturating_sub(start) / lanes as i64;
            if count > 0 {
                strips.push(Strips { start, count, lanes: lanes as u8 });
            }
            (start, lanes) = (start + count * lanes as i64, (lanes / 2).max(1));
        }
        strips
    }

    /// Runs `write` for each strip's first iteration and lanes.
    pub(super) fn each_strip(
        &mut self,
        each: &Loop,
        strips: &[Strips],
        write: &mut dyn FnMut(&mut Self, Aff, u8),
    ) {
        let name = self.tree.vars.name(each.var);
        for &Strips { start, count, lanes } in strips {
            let name = if lanes > 1 { format!("{name}_strip") } else { name.into() };
            self.counted(&name, count, count <= UNROLLED_STRIPS, &mut |this, strip| {
                write(this, strip * lanes.into() + start, lanes);
            });
        }
    }

    /// Computes `lanes` iterations at once, or just one as a scalar.
    pub(super) fn in_lanes<T>(
        &mut self,
        var: Var,
        first: Aff,
        lanes: u8,
        write: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.indices.alias(var, first.clone());
        self.mode = if lanes > 1 { Mode::Vector { var, first, lanes } } else { Mode::Lane(0) };
        let known = self.known.len();
        let result = write(self);
        self.known.truncate(known);
        self.mode = Mode::Scalar;
        result
    }

    /// A whole vector if every lane passes the guard, and otherwise the lanes that do, in turn.
    fn guarded_strip(
        &mut self,
        var: Var,
        first: Aff,
        lanes: u8,
        guard: &Cond,
        instance: &Instance,
    ) {
        let single = |this: &mut Self, at: Aff| {
            this.in_lanes(var, at, 1, |this| {
                this.guarded(guard.clone(), |this| this.instance(instance))
            });
        };
        if lanes == 1 {
            return single(self, first);
        }
        let passes = self.for_lanes(guard, var, &first, lanes);
        let mut all = Cond::all(passes.iter().cloned());
        let (mut ragged, mut some) = (false, Cond::TRUE);
        if !all.is_true() {
            let context = self.context();
            let (head, any) = (passes[0].clone(), context.clone() & Cond::any(passes));
            ragged = !self.solver.implies(&any, &all);
            // A strip past the end then costs one test.
            if ragged && self.module.for_cpu && self.solver.implies(&any, &head) {
                some = self.solver.simplify(&head, &context);
            }
            all = self.solver.simplify(&all, &context);
        }
        let (mut whole, ()) = self.scope(|this| {
            if !all.is_false() {
                this.context.push(all.clone());
                this.in_lanes(var, first.clone(), lanes, |this| this.instance(instance));
            }
        });
        let (mut singles, ()) = self.scope(|this| {
            if ragged {
                // On a GPU, only constant subscripts leave a private array in registers.
                this.guarded(some, |this| {
                    this.counted("lane", lanes.into(), !this.module.for_cpu, &mut |this, lane| {
                        single(this, lane + &first)
                    });
                });
            }
        });
        if all.is_true() || all.is_false() {
            self.out.append(&mut whole);
            self.out.append(&mut singles);
        } else {
            let test = self.test(&all);
            self.out.push(Stmt::If(test, whole, singles));
        }
    }

    /// The resolved condition of each lane.
    fn for_lanes(&mut self, cond: &Cond, var: Var, first: &Aff, lanes: u8) -> Vec<Cond> {
        let resolve = |lane: u8| {
            self.indices.alias(var, first.clone() + i64::from(lane));
            self.indices.resolve_cond(cond)
        };
        let conds = (0..lanes).map(resolve).collect();
        self.indices.alias(var, first.clone());
        conds
    }

    /// An `If` on the indices: a whole vector of the first arm where every lane takes it.
    fn first_arm_or_lanes(&mut self, term: &Term, test: &Cond, ty: Type) -> Expr {
        let Mode::Vector { var, first, lanes } = self.mode.clone() else {
            unreachable!("lanes are being computed")
        };
        let all = Cond::all(self.for_lanes(test, var, &first, lanes));
        let all = self.solver.simplify(&all, &self.context());
        let whole = |this: &mut Self| this.value(&term.children[1]).cast(ty);
        let singles = |this: &mut Self| Expr::op(Op::Vector, this.each_lane(|t| t.value(term)), ty);
        if all.is_true() || all.is_false() {
            return if all.is_true() { whole(self) } else { singles(self) };
        }
        let test = self.test(&all);
        let arms = [self.scope(whole), self.scope(singles)];
        self.either(test, arms)
    }

    /// Runs `write` for each lane of the current vector.
    pub(super) fn each_lane<T>(&mut self, mut write: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let lanes = if let Mode::Vector { lanes, .. } = self.mode { lanes } else { 1 };
        (0..lanes).map(|lane| self.in_lane(lane, &mut write)).collect()
    }

    /// The lanes of a varying term whose type has vectors.
    pub(super) fn vector_value(&mut self, term: &Term, lanes: u8) -> Expr {
        let ty = Type::Vector(term.expr.ty.scalar(), lanes);
        let spread = |this: &mut Self, term: &Term| {
            this.value(term).cast(Type::Vector(term.expr.ty.scalar(), lanes))
        };
        let operands = |this: &mut Self, terms: &[Term]| -> Vec<Expr> {
            terms.iter().map(|operand| spread(this, operand)).collect()
        };
        let Mode::Vector { var, .. } = self.mode else { unreachable!("lanes are being computed") };
        match (&term.expr.kind, &term.children[..]) {
            (ExprKind::Load(access), []) => self.vector_load(access, ty),
            // Data picks one row for all the lanes, so they share its checks.
            (ExprKind::Load(access), checked)
                if self.module.for_cpu && checked.iter().all(|each| !each.varies.get()) =>
            {
                let addresses = self.addresses(access, checked);
                let value = self.gather(&addresses, ty);
                match addresses[0].valid.clone() {
                    Some(valid) => Expr::select(valid, value, zero(ty)),
                    None => value,
                }
            }
            (ExprKind::Load(access), _)
                if self.module.for_cpu && self.is_shifted_run(access, var) =>
            {
                self.shifted_run(access, term, ty)
            }
            (ExprKind::Op(op @ (Op::RankedValue | Op::RankedPosition), _), [ranked])
                if self.module.for_cpu && ranks_vectors(ranked, var) =>
            {
                let part = |winner| Expr::op(*op, [winner], term.expr.ty);
                Expr::op(
                    Op::Vector,
                    Vec::from_iter(self.winners(ranked, lanes).into_iter().map(part)),
                    ty,
                )
            }
            (ExprKind::Op(..), _) if let Some(power) = self.small_power(term) => power,
            (ExprKind::Op(op, _), children)
                if works_on_vectors(*op)
                    && !term.expr.is_checked_division()
                    && children.iter().all(|operand| has_lanes(operand.expr.ty)) =>
            {
                operation(*op, operands(self, children), ty)
            }
            (ExprKind::If(_), [test, ..]) if !test.varies.get() => self.choice(term, &spread),
            (ExprKind::If(parts), _) if let ExprKind::Holds(test) = &parts[0].kind => {
                self.first_arm_or_lanes(term, test, ty)
            }
            (ExprKind::Op(op, _), children) if compares_lanes(term) => {
                Expr::op(*op, operands(self, children), ty)
            }
            (ExprKind::Op(op @ (Op::Not | Op::And | Op::Or), _), children)
                if term.expr.ty == Type::BOOL =>
            {
                Expr::op(*op, operands(self, children), ty)
            }
            (ExprKind::If(_), [test, ..])
                if (self.module.for_cpu || compares_lanes(test)) && can_run_both_arms(term) =>
            {
                let mut parts = operands(self, &term.children);
                if term.expr.ty != Type::BOOL {
                    return Expr::op(Op::Blend, parts, ty);
                }
                let test = self.named("mask", parts.remove(0));
                let otherwise =
                    Expr::op(Op::Not, [test.clone()], ty).binary(Op::And, parts.remove(1));
                test.binary(Op::And, parts.remove(0)).binary(Op::Or, otherwise)
            }
            (ExprKind::Reduce(reduction), [reads @ .., _])
                if !domain_mentions(&reduction.domain, var)
                    && !reads.iter().any(|read| read.varies.get()) =>
            {
                self.reduce(reduction, term, ty)
            }
            _ => {
                self.share_with_lanes(term);
                Expr::op(Op::Vector, self.each_lane(|this| this.value(term)), ty)
            }
        }
    }
}
