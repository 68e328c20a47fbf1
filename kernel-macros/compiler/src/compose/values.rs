//! Builds expressions, leaving out what adds zero or multiplies by one.

pub use crate::analysis::{has_reduction, loaded, size};
use kernel_ir::build::{self, holds};
use kernel_ir::{
    Cond, Domain, Expr, ExprKind, Literal, Math, Op, ReduceOp, Reduction, Scalar, Span, Type,
};

pub fn operation(op: Op, operands: Vec<Expr>, ty: Type) -> Expr {
    Expr { span: operands[0].span, kind: ExprKind::Op(op, operands), ty }
}

/// An operation whose result has the type of its operands.
pub fn apply(op: Op, operands: Vec<Expr>) -> Expr {
    let ty = operands[0].ty;
    operation(op, operands, ty)
}

pub fn math(function: Math, operand: Expr) -> Expr {
    apply(Op::Math(function), vec![operand])
}

pub fn cast(value: Expr, ty: Type) -> Expr {
    match &value.kind {
        _ if value.ty == ty => value,
        _ if is_zero(&value) => constant(0.0, ty, value.span),
        _ => operation(Op::Cast, vec![value], ty),
    }
}

/// The type that arithmetic on `ty` happens in.
pub fn wide(ty: Type) -> Type {
    match ty {
        Type::Scalar(scalar) => Type::Scalar(scalar.widened()),
        _ => ty,
    }
}

pub fn constant(value: f64, ty: Type, span: Span) -> Expr {
    let scalar = wide(ty).scalar().real();
    let literal = match scalar {
        Scalar::Bool => Literal::Bool(value != 0.0),
        Scalar::F32 => Literal::Float((value as f32).into()),
        Scalar::F64 => Literal::Float(value),
        _ => Literal::Int(value as i128),
    };
    let plain = build::literal(literal, scalar, span);
    if plain.ty == ty { plain } else { operation(Op::Cast, vec![plain], ty) }
}

pub fn like(value: f64, other: &Expr) -> Expr {
    constant(value, other.ty, other.span)
}

pub fn as_constant(expr: &Expr) -> Option<f64> {
    match &expr.kind {
        ExprKind::Literal(Literal::Float(value)) => Some(*value),
        ExprKind::Literal(Literal::Int(0) | Literal::Bool(false)) => Some(0.0),
        ExprKind::Op(Op::Cast, operands) => {
            let is_exact = operands[0].ty.scalar() == expr.ty.scalar().real();
            as_constant(&operands[0]).filter(|value| is_exact || *value == 0.0)
        }
        _ => None,
    }
}

pub fn is_zero(expr: &Expr) -> bool {
    as_constant(expr).is_some_and(|value| value.to_bits() == 0)
}

fn negated(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Op(Op::Neg, operands) => Some(&operands[0]),
        _ => None,
    }
}

pub fn neg(value: Expr) -> Expr {
    match negated(&value) {
        Some(inner) => inner.clone(),
        None if is_zero(&value) => value,
        None => apply(Op::Neg, vec![value]),
    }
}

pub fn add(a: Expr, b: Expr) -> Expr {
    match (negated(&a), negated(&b)) {
        _ if is_zero(&a) => b,
        _ if is_zero(&b) => a,
        (Some(a), Some(b)) => neg(add(a.clone(), b.clone())),
        (None, Some(b)) => apply(Op::Sub, vec![a, b.clone()]),
        (Some(a), None) => apply(Op::Sub, vec![b, a.clone()]),
        (None, None) => apply(Op::Add, vec![a, b]),
    }
}

pub fn sub(a: Expr, b: Expr) -> Expr {
    add(a, neg(b))
}

pub fn mul(a: Expr, b: Expr) -> Expr {
    match (negated(&a), negated(&b)) {
        _ if as_constant(&a) == Some(1.0) => b,
        _ if as_constant(&b) == Some(1.0) => a,
        (Some(a), _) => neg(mul(a.clone(), b)),
        (_, Some(b)) => neg(mul(a, b.clone())),
        _ => apply(Op::Mul, vec![a, b]),
    }
}

pub fn div(a: Expr, b: Expr) -> Expr {
    match negated(&a) {
        Some(a) => neg(div(a.clone(), b)),
        None => apply(Op::Div, vec![a, b]),
    }
}

pub fn compare(op: Op, a: Expr, b: Expr) -> Expr {
    let ty = match a.ty {
        Type::Vector(_, lanes) => Type::Vector(Scalar::Bool, lanes),
        _ => Type::BOOL,
    };
    operation(op, vec![a, b], ty)
}

/// Only the arm that is taken is evaluated, unless the test has lanes.
pub fn select(test: Expr, then: Expr, otherwise: Expr) -> Expr {
    let (ty, span) = (then.ty, then.span);
    let kind = match test.ty {
        _ if is_zero(&then) && is_zero(&otherwise) => return then,
        Type::Vector(..) => ExprKind::Op(Op::Blend, vec![test, then, otherwise]),
        _ => ExprKind::If([test, then, otherwise].into()),
    };
    Expr { kind, ty, span }
}

pub fn or_zero(test: Expr, value: Expr) -> Expr {
    let zero = like(0.0, &value);
    select(test, value, zero)
}

pub fn choose(cond: Cond, then: Expr, otherwise: Expr) -> Expr {
    match cond {
        _ if cond.is_true() => then,
        _ if cond.is_false() => otherwise,
        _ => select(holds(cond, then.span), then, otherwise),
    }
}

pub fn where_holds(cond: Cond, value: Expr) -> Expr {
    let zero = like(0.0, &value);
    choose(cond, value, zero)
}

pub fn reduce(op: ReduceOp, domain: Domain, body: Expr) -> Expr {
    if domain.loops.is_empty() {
        return body;
    }
    let (ty, span, origin) = (body.ty, body.span, domain.point());
    Expr { kind: ExprKind::Reduce(Reduction { op, domain, origin, body }.into()), ty, span }
}
