//! How two values of a reduction combine, as expressions.

pub use kernel_ir::build::{cast, op as operation};
use kernel_ir::build::{conditional, holds, literal};
use kernel_ir::{
    Cond, Expr, ExprKind, Literal, NO_POSITION, Op, ReduceOp, Reduction, Scalar, Span, Type,
};

#[derive(Clone, Default)]
pub struct Operator {
    /// One for each part of a value, like `combined`.
    pub identity: Vec<Expr>,
    /// In terms of [`Op::Operand`].
    combined: Vec<Expr>,
}

pub fn choose(test: Expr, then: Expr, otherwise: Expr) -> Expr {
    let span = then.span;
    conditional(test, then, otherwise, span)
}

/// `then` where the condition holds.
pub fn either(cond: &Cond, then: Vec<Expr>, otherwise: &[Expr]) -> Vec<Expr> {
    let part = |(then, otherwise): (Expr, &Expr)| match cond {
        _ if cond.is_true() => then,
        _ if cond.is_false() => otherwise.clone(),
        _ => choose(holds(cond.clone(), then.span), then, otherwise.clone()),
    };
    then.into_iter().zip(otherwise).map(part).collect()
}

fn identity(op: ReduceOp, ty: Type, span: Span) -> Expr {
    let real = ty.scalar().real();
    let value = literal(op.identity(real), real, span);
    match ty {
        Type::Ranked(_) => operation(
            Op::Rank,
            vec![value, literal(Literal::Int(NO_POSITION.into()), Scalar::I64, span)],
            ty,
            span,
        ),
        _ => cast(value, ty),
    }
}

/// What stands for two values with parts like these.
fn operands(parts: &[Expr]) -> [Vec<Expr>; 2] {
    [0, parts.len()].map(|first| {
        let operand = |(at, part): (usize, &Expr)| {
            operation(Op::Operand((first + at) as u16), Vec::new(), part.ty, part.span)
        };
        parts.iter().enumerate().map(operand).collect()
    })
}

impl Operator {
    pub fn of(reduction: &Reduction) -> Operator {
        let ([given, _, combined], Expr { ty, span, .. }) = (reduction.parts(), &reduction.body);
        if let ReduceOp::Custom(_) = reduction.op {
            return Operator { identity: given.to_vec(), combined: combined.to_vec() };
        }
        let identity = vec![identity(reduction.op, *ty, *span)];
        let combined =
            vec![operation(reduction.op.combiner(), operands(&identity).concat(), *ty, *span)];
        Operator { identity, combined }
    }

    pub fn types(&self) -> Vec<Type> {
        self.identity.iter().map(|part| part.ty).collect()
    }

    pub fn combine(&self, earlier: &[Expr], later: &[Expr]) -> Vec<Expr> {
        let (operands, mut combined) = ([earlier, later].concat(), self.combined.clone());
        for part in &mut combined {
            part.rewrite(&mut |expr| match expr.kind {
                ExprKind::Op(Op::Operand(at), _) => {
                    *expr = operands[usize::from(at)].clone();
                    false
                }
                _ => true,
            });
        }
        combined
    }

    /// For a suffix, whose `sign` is negative, each new term comes before those so far.
    pub fn along(self, sign: i64) -> Operator {
        let [earlier, later] = operands(&self.identity);
        if sign < 0 { Operator { combined: self.combine(&later, &earlier), ..self } } else { self }
    }

    /// The operator on the values of both, side by side.
    pub fn beside(&self, other: &Operator) -> Operator {
        let identity = [&self.identity[..], &other.identity].concat();
        let ([earlier, later], count) = (operands(&identity), self.identity.len());
        let combined = [
            self.combine(&earlier[..count], &later[..count]),
            other.combine(&earlier[count..], &later[count..]),
        ];
        Operator { combined: combined.concat(), identity }
    }

    /// The same operator with each `f32` sum in `f64`.
    pub fn widened(&self) -> Operator {
        let (mut wide, ty) = (self.clone(), Type::Scalar(Scalar::F64));
        let is_operand = |part: &Expr| matches!(part.kind, ExprKind::Op(Op::Operand(_), _));
        let is_sum = |part: &Expr| matches!(&part.kind, ExprKind::Op(Op::Add, parts) if parts.iter().all(is_operand));
        if self.combined.iter().all(is_sum) {
            for (sum, zero) in wide.combined.iter_mut().zip(&mut wide.identity) {
                if sum.ty == Type::Scalar(Scalar::F32) {
                    sum.walk_mut(&mut |expr| expr.ty = ty);
                    *zero = cast(zero.clone(), ty);
                }
            }
        }
        wide
    }

    /// The values in this operator's types.
    pub fn take(&self, values: Vec<Expr>) -> Vec<Expr> {
        values.into_iter().zip(&self.identity).map(|(value, part)| cast(value, part.ty)).collect()
    }
}
