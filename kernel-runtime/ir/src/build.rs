//! Plain expressions, as the passes that write a program make them.

use crate::{Cond, Expr, ExprKind, Literal, Op, Scalar, Span, Type};

pub fn literal(value: Literal, scalar: Scalar, span: Span) -> Expr {
    Expr { kind: ExprKind::Literal(value), ty: Type::Scalar(scalar), span }
}

pub fn op(op: Op, operands: Vec<Expr>, ty: Type, span: Span) -> Expr {
    Expr { kind: ExprKind::Op(op, operands), ty, span }
}

pub fn holds(cond: Cond, span: Span) -> Expr {
    if cond.is_true() || cond.is_false() {
        return literal(Literal::Bool(cond.is_true()), Scalar::Bool, span);
    }
    Expr { kind: ExprKind::Holds(cond), ty: Type::BOOL, span }
}

pub fn cast(expr: Expr, ty: Type) -> Expr {
    let span = expr.span;
    if expr.ty == ty { expr } else { op(Op::Cast, vec![expr], ty, span) }
}

pub fn conditional(test: Expr, then: Expr, otherwise: Expr, span: Span) -> Expr {
    Expr { ty: then.ty, kind: ExprKind::If([test, then, otherwise].into()), span }
}
