//! Shifted literals, which take the integer type that they meet.
//!
//! Unlike other arithmetic on literals, `1 << b` cannot be folded, and its width shows in its value.

use super::values::{cast, integer_range, with_scalar, wrap};
use kernel_ir::{Expr, ExprKind, Literal, Op, Scalar};
use std::ops::Range;

/// Which children of a weak integer are weak integers too.
fn weak_children(expr: &Expr) -> Range<usize> {
    match &expr.kind {
        ExprKind::Op(Op::Shl | Op::Shr, _) | ExprKind::Rule(_) => 0..1,
        // A weak scalar that fills the lanes of a weak vector.
        ExprKind::Op(Op::Cast, operands) if operands[0].ty.scalar() == Scalar::I64 => 0..1,
        ExprKind::Op(Op::Cast, _) => 0..0,
        ExprKind::Op(_, operands) => 0..operands.len(),
        ExprKind::If(_) => 1..3,
        ExprKind::Reduce(reduction) => {
            reduction.domain.reads.len()..reduction.domain.reads.len() + 1
        }
        _ => 0..0,
    }
}

pub fn has_shift(weak: &Expr) -> bool {
    matches!(weak.kind, ExprKind::Op(Op::Shl | Op::Shr, _))
        || weak.children()[weak_children(weak)].iter().copied().any(has_shift)
}

/// Whether all that it computes with are literals that fit `scalar`. A count, such as a sum of
/// comparisons, is no literal: it keeps its 64 bits.
fn is_of_literals(weak: &Expr, scalar: Scalar) -> bool {
    match (&weak.kind, &weak.children()[weak_children(weak)]) {
        (ExprKind::Literal(Literal::Int(number)), _) => integer_range(scalar).contains(number),
        (ExprKind::Reduce(_), _) | (_, []) => false,
        (_, parts) => parts.iter().all(|part| is_of_literals(part, scalar)),
    }
}

/// A weak integer with its shifted literals computed in `scalar`. Its own type may become that.
pub fn shifts_in(mut weak: Expr, scalar: Scalar) -> Expr {
    if scalar == Scalar::I64 || !has_shift(&weak) {
        return weak;
    }
    if is_of_literals(&weak, scalar) {
        retype(&mut weak, scalar);
    } else if !matches!(weak.kind, ExprKind::Rule(_)) {
        // Uses of a rule that have one type are one function, so a rule changes whole or not at all.
        let parts = weak_children(&weak);
        for part in weak.children_mut().drain(parts) {
            *part = cast(shifts_in(part.clone(), scalar), part.ty);
        }
    }
    weak
}

fn retype(weak: &mut Expr, scalar: Scalar) {
    let parts = weak_children(weak);
    weak.children_mut().drain(parts).for_each(|part| retype(part, scalar));
    weak.ty = with_scalar(weak.ty, scalar);
    if let ExprKind::Op(Op::Shl | Op::Shr, operands) = &mut weak.kind {
        operands[1] = count_in(&operands[1], scalar);
    }
}

/// Only a count's low bits matter, and every integer type keeps those.
fn count_in(count: &Expr, scalar: Scalar) -> Expr {
    let ty = with_scalar(count.ty, scalar);
    match &count.kind {
        ExprKind::Literal(Literal::Int(number)) => {
            Expr { kind: ExprKind::Literal(Literal::Int(wrap(*number, scalar))), ty, ..*count }
        }
        ExprKind::Op(Op::Cast, written) if written[0].ty.lanes() == ty.lanes() => {
            cast(written[0].clone(), ty)
        }
        _ => cast(count.clone(), ty),
    }
}
