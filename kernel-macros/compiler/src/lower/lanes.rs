//! Vectors of what has no vector form of its own: a run that starts where data says, and the winner of
//! an `argmin` or an `argmax`.

use super::address::Stride;
use super::state::Lowering;
use super::terms::{KnownValue, Mode, Term, has_lanes};
use super::vectors::works_on_vectors;
use crate::analysis::free_vars;
use crate::code::Expr;
use kernel_ir::{Access, Atom, ExprKind, Op, Subscript, Type, Var};

impl Lowering<'_> {
    /// Runs `write` for one lane of the current vector.
    pub(super) fn in_lane<T>(&mut self, lane: u8, write: impl FnOnce(&mut Self) -> T) -> T {
        let Mode::Vector { var, first, lanes } = self.mode.clone() else { return write(self) };
        self.indices.alias(var, first.clone() + i64::from(lane));
        self.mode = Mode::Lane(lane);
        let result = write(self);
        self.indices.alias(var, first.clone());
        self.mode = Mode::Vector { var, first, lanes };
        result
    }

    /// Before a term is computed lane by lane, a CPU computes the floats under it as vectors.
    pub(super) fn share_with_lanes(&mut self, term: &Term) {
        let is_eager = matches!(term.expr.kind, ExprKind::Op(..) | ExprKind::Load(_));
        let is_on_floats = |term: &Term| {
            matches!(term.expr.kind, ExprKind::Op(op, _) if works_on_vectors(op))
                && term
                    .children
                    .iter()
                    .all(|each| has_lanes(each.expr.ty) && each.expr.ty.scalar().is_float())
        };
        for child in term.children.iter().filter(|child| child.varies.get()) {
            if !is_eager
                || !self.module.for_cpu
                || self.in_lane(0, |this| this.recall(child).count()) > 0
            {
                continue;
            }
            if !has_lanes(child.expr.ty) || !is_on_floats(child) {
                self.share_with_lanes(child);
                continue;
            }
            let all = self.value(child);
            let all = self.named("lanes", all);
            for lane in 0..all.ty.value().lanes() as u8 {
                let own = Expr::op(Op::Lane(lane), [all.clone()], child.expr.ty);
                self.in_lane(lane, |this| this.remember(child, KnownValue::Value(own)));
            }
        }
    }

    /// Whether each step of `var` takes the access to the next element of an argument, as in
    /// `a[f, t + delay[f]]`.
    pub(super) fn is_shifted_run(&mut self, access: &Access, var: Var) -> bool {
        let moves = |expr: &kernel_ir::Expr| free_vars(expr, &[]).contains(&var);
        let layout = self.layout(access.array);
        let is_contiguous =
            |at: usize| {
                layout.axes.iter().filter(|axis| axis.logical == at).all(|axis| {
                    axis.split_parts.is_empty() && axis.stride == Stride::Count(1.into())
                })
            };
        let mut moving = access.subscripts.iter().enumerate().filter(|(_, place)| match place {
            Subscript::Proved(index) => index.mentions(var),
            Subscript::Checked(value) => moves(value),
        });
        let (Some((at, Subscript::Checked(value))), None) = (moving.next(), moving.next()) else {
            return false;
        };
        let (index, offsets) = value.index_and_offsets();
        let rest = index.filter(|atom| *atom != Atom::Var(var));
        !self.tree.storage.contains_key(&access.array)
            && is_contiguous(at)
            && !offsets.is_empty()
            && index.coefficient(var) == 1
            && !rest.mentions(var)
            && !offsets.into_iter().any(moves)
    }

    /// One load, if both ends of the run are in bounds. If not, each lane records its own fault.
    pub(super) fn shifted_run(&mut self, access: &Access, term: &Term, ty: Type) -> Expr {
        let lanes = ty.lanes() as u8;
        let [first, last] = [0, lanes - 1]
            .map(|lane| self.in_lane(lane, |this| this.tentative_address(access, &term.children)));
        let ends = first.valid.clone().into_iter().chain(last.valid);
        let test = ends.reduce(Expr::and).unwrap_or(Expr::bool(true));
        let whole = self.scope(|this| Expr::load(this.place(&first, lanes), ty));
        let singles =
            self.scope(|this| Expr::op(Op::Vector, this.each_lane(|t| t.value(term)), ty));
        self.either(test, [whole, singles])
    }

    /// The value of a ranked reduction in each lane, with its terms made as vectors.
    pub(super) fn winners(&mut self, term: &Term, lanes: u8) -> Vec<Expr> {
        let known = self.each_lane(|this| {
            this.recall(term).find_map(|known| match known {
                KnownValue::Value(value) => Some(value.clone()),
                KnownValue::Subscript(..) => None,
            })
        });
        known.into_iter().collect::<Option<_>>().unwrap_or_else(|| {
            let winners = self.rank_lanes(term, lanes);
            for (lane, winner) in (0..).zip(&winners) {
                self.in_lane(lane, |this| this.remember(term, KnownValue::Value(winner.clone())));
            }
            winners
        })
    }
}
