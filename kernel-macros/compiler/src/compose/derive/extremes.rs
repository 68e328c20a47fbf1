//! A minimum or a maximum as the sum of one term, which has a derivative.

use super::simplify::Lifter;
use crate::compose::blocks::Nest;
use crate::compose::editor::{Editor, exprs_mut};
use crate::compose::values::{compare, constant, loaded, operation, or_zero, reduce, select};
use kernel_ir::{
    Aff, ArrayId, Cond, DataRead, Domain, Expr, ExprKind, Literal, Loop, Op, ReduceOp, Reduction,
    Scalar, Type,
};

/// Added to an index that may be negative, so that no position is the -1 of an empty search.
const POSITION_OFFSET: i64 = DataRead::LIMIT + 1;

/// Extremes that are stored as plain values, which have no derivative.
#[derive(Default)]
pub struct Peaks {
    pub arrays: Vec<ArrayId>,
    /// Each sum that stands for one, and the load that has the same value.
    sums: Vec<(Expr, Expr)>,
}

impl Editor<'_> {
    /// For after the derivatives are taken.
    pub(super) fn load_peaks(&mut self, peaks: &Peaks) {
        for expr in self.program.statements.iter_mut().flat_map(exprs_mut) {
            expr.rewrite(&mut |expr| {
                if let Some((_, peak)) = peaks.sums.iter().find(|each| each.0 == *expr) {
                    *expr = peak.clone();
                }
                !matches!(expr.kind, ExprKind::Rule(_))
            });
        }
    }
}

impl Lifter<'_, '_> {
    /// An extreme of elements has exactly the value of one, so a later pass can find its position. That
    /// pass can then be shared with other reductions.
    fn extreme_of_elements(
        &mut self,
        whole: &Expr,
        reduction: &Reduction,
        identity: f64,
        nest: &Nest,
    ) -> Expr {
        let span = whole.span;
        let peak = self.stored("peak", whole.clone(), nest);
        self.peaks.arrays.extend(loaded([&peak]));
        let [searched, summed] = [(); 2].map(|()| self.editor.rebound(reduction));
        let place = |own: &Reduction| Expr::index(own.domain.loops[0].var.into(), span);
        let nowhere = kernel_ir::build::literal(Literal::Int(i64::MAX.into()), Scalar::I64, span);
        let is_peak = compare(Op::Eq, searched.body.clone(), peak.clone());
        let candidate = select(is_peak, place(&searched), nowhere.clone());
        let position =
            self.stored("position", reduce(ReduceOp::Min, searched.domain, candidate), nest);
        let chosen = or_zero(compare(Op::Eq, place(&summed), position.clone()), summed.body);
        let sum = reduce(ReduceOp::Sum, summed.domain, chosen);
        let value = select(
            compare(Op::Lt, position, nowhere),
            sum.clone(),
            constant(identity, whole.ty, span),
        );
        self.peaks.sums.extend([(value.clone(), peak.clone()), (sum, peak)]);
        value
    }

    /// An extreme is the sum of the one term at its position. To find that term by its value instead
    /// could miss it, as two copies of a formula may round differently.
    pub(super) fn extreme_as_sum(&mut self, expr: &Expr, nest: Option<&Nest>) -> Option<Expr> {
        let (whole, span) = match &expr.kind {
            ExprKind::Op(Op::RankedValue, operands) => (&operands[0], expr.span),
            _ => (expr, expr.span),
        };
        let ExprKind::Reduce(reduction) = &whole.kind else { return None };
        let (op, search, identity) = match reduction.op {
            ReduceOp::Min | ReduceOp::ArgMin => (ReduceOp::Min, ReduceOp::ArgMin, f64::INFINITY),
            ReduceOp::Max | ReduceOp::ArgMax => {
                (ReduceOp::Max, ReduceOp::ArgMax, f64::NEG_INFINITY)
            }
            _ => return None,
        };
        if let Type::Vector(lane, lanes) = expr.ty {
            let each = |at| {
                let Reduction { domain, body, .. } = self.editor.rebound(reduction);
                reduce(op, domain, operation(Op::Lane(at), vec![body], Type::Scalar(lane)))
            };
            return Some(operation(Op::Vector, (0..lanes).map(each).collect(), expr.ty));
        }
        let is_of_elements = matches!(reduction.body.kind, ExprKind::Load(_))
            && reduction.domain.loops.len() == 1
            && matches!(whole.ty, Type::Scalar(Scalar::F32 | Scalar::F64));
        if let Some(nest) = nest.filter(|_| is_of_elements) {
            return Some(self.extreme_of_elements(whole, reduction, identity, nest));
        }
        let mut first_loop = || {
            let Reduction { domain, body, .. } = self.editor.rebound(reduction);
            let body = match body.kind {
                ExprKind::Op(Op::Rank, mut operands) => operands.swap_remove(0),
                ExprKind::Reduce(_) if op != reduction.op => {
                    operation(Op::RankedValue, vec![body], expr.ty)
                }
                _ => body,
            };
            let [outer, inner] = split(domain);
            (outer, reduce(op, inner, body))
        };
        let ((searched, term), (summed, value)) = (first_loop(), first_loop());
        let is_natural =
            self.editor.solver.implies(&summed.cond, &Cond::at_most(0, summed.loops[0].var));
        let offset = if is_natural { 0 } else { POSITION_OFFSET };
        let place = |domain: &Domain| Expr::index(Aff::from(domain.loops[0].var) + offset, span);
        let ranked =
            operation(Op::Rank, vec![term, place(&searched)], Type::Ranked(expr.ty.scalar()));
        let position =
            operation(Op::RankedPosition, vec![reduce(search, searched, ranked)], Type::INDEX);
        let position = match nest {
            Some(nest) => self.stored("position", position, nest),
            None => self.editor.named(&format!("{}_position", self.stem), position),
        };
        let is_found = compare(Op::Le, Expr::index(Aff::ZERO, span), position.clone());
        let chosen = or_zero(compare(Op::Eq, place(&summed), position), value);
        Some(select(
            is_found,
            reduce(ReduceOp::Sum, summed, chosen),
            constant(identity, expr.ty, span),
        ))
    }
}

/// A domain's first loop, and the others.
fn split(mut domain: Domain) -> [Domain; 2] {
    let loops = domain.loops.split_off(1);
    if loops.is_empty() {
        return [domain, Nest::TOP.domain];
    }
    let cond = std::mem::replace(&mut domain.cond, Cond::all(domain.loops.iter().map(Loop::set)));
    [domain, Domain { loops, cond, reads: Vec::new() }]
}
