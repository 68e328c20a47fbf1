//! Arithmetic, comparisons and conditions.

use super::context::{Context, Res};
use super::index_math::{compare, is_modest};
use super::values::{Kind, Value, as_cond, cast, holds, literal, op, with_scalar, wrap};
use crate::syntax::ast::{BinaryOp, Comparison};
use kernel_ir::build::conditional;
use kernel_ir::{Cond, Expr, ExprKind, Literal, Op, Scalar, Span, Type};

/// The operation that both operands of `operator` are read for.
pub fn operation(operator: BinaryOp) -> Op {
    match operator {
        BinaryOp::Add => Op::Add,
        BinaryOp::Sub => Op::Sub,
        BinaryOp::Mul => Op::Mul,
        BinaryOp::Div => Op::Div,
        BinaryOp::Rem => Op::Rem,
        BinaryOp::BitAnd | BinaryOp::And => Op::And,
        BinaryOp::BitOr | BinaryOp::Or => Op::Or,
        BinaryOp::BitXor => Op::Xor,
        BinaryOp::Shl => Op::Shl,
        BinaryOp::Shr => Op::Shr,
    }
}

/// `None` where the exact result is far outside 64 bits.
fn fold(operation: Op, a: i128, b: i128) -> Option<i128> {
    let floored = || (a * b.signum()).div_euclid(b.abs());
    match operation {
        Op::Add => Some(a + b),
        Op::Sub => Some(a - b),
        Op::Mul => a.checked_mul(b),
        Op::Div => Some(a / b),
        Op::Rem => Some(a % b),
        Op::DivFloor => Some(floored()),
        Op::ModFloor => Some(a - b * floored()),
        Op::And => Some(a & b),
        Op::Or => Some(a | b),
        Op::Xor => Some(a ^ b),
        Op::Min => Some(a.min(b)),
        Op::Max => Some(a.max(b)),
        Op::Shl if (0..64).contains(&b) => a.checked_mul(1 << b),
        Op::Shr if (0..64).contains(&b) => Some(a >> b),
        _ => None,
    }
}

/// `left && right`, or `left || right`, whose outcome is `decisive` as soon as one operand's is.
///
/// Chains nest to the right, so that each test is a plain condition of the next.
fn short_circuit(decisive: bool, left: Expr, right: Expr, span: Span) -> Expr {
    let is_decisive =
        |expr: &Expr| matches!(expr.kind, ExprKind::Literal(Literal::Bool(v)) if v == decisive);
    match (as_cond(&left), as_cond(&right)) {
        (Some(a), Some(b)) => return holds(if decisive { a | b } else { a & b }, span),
        _ if is_decisive(&left) => return left,
        (Some(a), _) if a == Cond::constant(!decisive) => return right,
        _ => {}
    }
    let (exit, rest) = if decisive { (1, 2) } else { (2, 1) };
    let (test, rest) = match left.kind {
        ExprKind::If(parts) if is_decisive(&parts[exit]) => {
            let mut parts = Vec::from(*parts);
            let rest = parts.swap_remove(rest);
            (parts.swap_remove(0), short_circuit(decisive, rest, right, span))
        }
        _ => (left, right),
    };
    let exit = holds(Cond::constant(decisive), span);
    if decisive { conditional(test, exit, rest, span) } else { conditional(test, rest, exit, span) }
}

pub fn negation(test: Expr) -> Expr {
    let (ty, span) = (test.ty, test.span);
    match as_cond(&test) {
        Some(cond) => holds(!cond, span),
        None => op(Op::Not, vec![test], ty, span),
    }
}

impl Context<'_> {
    pub fn binary(
        &mut self,
        operator: BinaryOp,
        left: Value,
        right: Value,
        span: Span,
    ) -> Res<Value> {
        if !matches!(operator, BinaryOp::And | BinaryOp::Or) {
            return self.arithmetic(operation(operator), operator.symbol(), left, right, span);
        }
        let (left, right) = (self.test(left)?, self.test(right)?);
        if left.ty != Type::BOOL || right.ty != Type::BOOL {
            let (left, right) = (Value::strong(left), Value::strong(right));
            return self.arithmetic(operation(operator), operator.symbol(), left, right, span);
        }
        Ok(Value::strong(short_circuit(operator == BinaryOp::Or, left, right, span)))
    }

    /// Non-zero is true, lane by lane.
    pub fn test(&mut self, value: Value) -> Res<Expr> {
        let span = value.expr.span;
        if value.expr.ty.scalar() == Scalar::Bool {
            return Ok(value.expr);
        }
        Ok(self.compare(Comparison::Ne, value, Value::integer(0, span), span)?.expr)
    }

    /// An operation on two numbers, which the user wrote as `name`.
    pub fn arithmetic(
        &mut self,
        operation: Op,
        name: &str,
        left: Value,
        right: Value,
        span: Span,
    ) -> Res<Value> {
        let constants = left.as_integer().zip(right.as_integer());
        let is_whole = !left.expr.ty.scalar().is_inexact();
        let truncated = match (operation, constants) {
            (Op::Div, Some((a, b))) if b != 0 && a % b != 0 => Some(span),
            // A ratio of data, as in `sick[i] / all[i]`.
            (Op::Div, None) if is_whole && right.as_integer().is_none() && left.expr.loads() => {
                Some(span)
            }
            // An offset, as in `i - N / 2`, is meant to be whole.
            (Op::Add | Op::Sub | Op::Div, Some(_)) | (Op::Mul, _) => {
                left.truncated.or(right.truncated)
            }
            _ => None,
        };
        let result = self.combine_numbers(operation, name, left, right, span)?;
        Ok(Value {
            truncated: truncated.filter(|_| result.expr.ty.scalar().is_integer()),
            ..result
        })
    }

    fn combine_numbers(
        &mut self,
        operation: Op,
        name: &str,
        left: Value,
        right: Value,
        span: Span,
    ) -> Res<Value> {
        let bitwise = matches!(operation, Op::And | Op::Or | Op::Xor);
        let shift = matches!(operation, Op::Shl | Op::Shr);
        let values = [left, right];
        for value in &values {
            let scalar = value.expr.ty.scalar();
            let fits = match operation {
                _ if bitwise || shift => !scalar.is_inexact(),
                Op::Add | Op::Sub | Op::Mul | Op::Div => true,
                _ => !scalar.is_complex(),
            };
            if !fits {
                let message = format!("`{name}` does not apply to {}", value.describe());
                return match operation {
                    Op::Xor => self.fail_with(span, message, "for a power, write `pow(x, y)`"),
                    _ => self.fail(span, message),
                };
            }
        }
        let mut kind = self.common(&values, span)?;
        let [mut left, mut right] = values;
        if shift {
            // Only a `u64` holds such a literal.
            if right.as_integer().is_none() && left.as_integer() > Some(i64::MAX.into()) {
                left = Value::strong(self.settle(left)?);
            }
            let own = left.kind().arithmetic();
            let is_literal = left.weak || kind.ty.lanes() == 1;
            kind = Kind { ty: with_scalar(kind.ty, own.ty.scalar()), weak: own.weak && is_literal };
            right = Value::new(self.convert(right.on_its_own(), kind.ty)?, kind.weak);
        } else if !bitwise {
            kind = kind.arithmetic();
        }
        let scalar = kind.ty.scalar();
        let divides = matches!(operation, Op::Div | Op::Rem | Op::DivFloor | Op::ModFloor);
        if divides && scalar.is_integer() && right.as_integer() == Some(0) {
            return self.fail(span, "this divides an integer by zero");
        }
        if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer()) {
            match fold(operation, a, b) {
                Some(exact)
                    if kind.weak && (i64::MIN.into()..=u64::MAX.into()).contains(&exact) =>
                {
                    return Ok(Value::integer(exact, span));
                }
                _ if kind.weak => return self.fail(span, "this constant does not fit in 64 bits"),
                Some(_) if shift && b >= 8 * scalar.bytes() as i128 => {}
                Some(_) => {
                    let operands =
                        self.each([&left, &right], |c, value| c.operand(value.clone(), kind.ty))?;
                    let number = |at: usize| Value::strong(operands[at].clone()).as_integer();
                    if let Some(exact) =
                        number(0).zip(number(1)).and_then(|(a, b)| fold(operation, a, b))
                    {
                        return Ok(Value::strong(literal(
                            Literal::Int(wrap(exact, scalar)),
                            scalar,
                            span,
                        )));
                    }
                }
                None => {}
            }
        }
        if kind.ty == Type::INDEX
            && let Some(aff) = self.index_operation(operation, &left, &right)
        {
            return Ok(Value::new(Expr::index(aff, span), kind.weak));
        }
        if let (Op::And | Op::Or, Some(a), Some(b)) =
            (operation, as_cond(&left.expr), as_cond(&right.expr))
        {
            return Ok(Value::strong(holds(
                if operation == Op::And { a & b } else { a | b },
                span,
            )));
        }
        self.apply(operation, vec![left, right], kind, span)
    }

    pub fn negate(&mut self, mut value: Value, span: Span) -> Res<Value> {
        if let ExprKind::Literal(Literal::Float(number)) = &mut value.expr.kind {
            *number = -*number;
            value.expr.span = span;
            return Ok(value);
        }
        if value.as_aff().is_some() || value.as_integer().is_some() {
            return self.arithmetic(Op::Sub, "-", Value::integer(0, span), value, span);
        }
        let kind = value.kind().arithmetic();
        self.apply(Op::Neg, vec![value], kind, span)
    }

    pub fn not(&mut self, value: Value, span: Span) -> Res<Value> {
        let kind = value.kind();
        match (kind.ty.scalar(), value.as_integer()) {
            (Scalar::Bool, _) => Ok(Value::strong(Expr { span, ..negation(value.expr) })),
            (_, Some(number)) if kind.weak && number <= i64::MAX.into() => {
                Ok(Value::integer(!number, span))
            }
            (scalar, _) if scalar.is_integer() => self.apply(Op::Not, vec![value], kind, span),
            _ => self.fail(span, format!("`!` does not apply to {}", value.describe())),
        }
    }

    pub fn compare(
        &mut self,
        comparison: Comparison,
        left: Value,
        right: Value,
        span: Span,
    ) -> Res<Value> {
        if let (Some(a), Some(b)) =
            (left.as_aff().filter(is_modest), right.as_aff().filter(is_modest))
        {
            return Ok(Value::strong(holds(compare(comparison, &a, &b), span)));
        }
        let (operation, values) = match comparison {
            Comparison::Eq => (Op::Eq, [left, right]),
            Comparison::Ne => (Op::Ne, [left, right]),
            Comparison::Lt => (Op::Lt, [left, right]),
            Comparison::Le => (Op::Le, [left, right]),
            Comparison::Gt => (Op::Lt, [right, left]),
            Comparison::Ge => (Op::Le, [right, left]),
        };
        let ordered = matches!(operation, Op::Lt | Op::Le);
        let mut kind = self.common(&values, span)?;
        if ordered || kind.ty != Type::BOOL {
            kind = kind.arithmetic();
        }
        if ordered && kind.ty.scalar().is_complex() {
            let message = format!("complex numbers have no order for `{}`", comparison.symbol());
            return self.fail_with(span, message, "compare `abs(…)`, `.re` or `.im`");
        }
        let ty = with_scalar(kind.ty, Scalar::Bool);
        let signed = values.iter().position(|value| {
            kind.ty.scalar() == Scalar::U64 && !value.weak && value.expr.ty.scalar().is_signed()
        });
        let signed = signed.map(|side| (side, self.copy(&values[side])));
        let operands = self.each(values, |context, value| context.operand(value, kind.ty))?;
        let result = Value::strong(op(operation, operands, ty, span));
        // No type holds both a negative number and every `u64`, so the sign is tested apart.
        let Some((side, signed)) = signed else { return Ok(result) };
        let (sign, join) = match operation == Op::Ne || ordered && side == 0 {
            true => (Comparison::Lt, BinaryOp::BitOr),
            false => (Comparison::Ge, BinaryOp::BitAnd),
        };
        let sign = self.compare(sign, signed, Value::integer(0, span), span)?;
        self.binary(join, sign, result, span)
    }

    /// `if test { then } else { otherwise }`.
    pub fn choose(&mut self, test: Expr, then: Value, otherwise: Value, span: Span) -> Res<Value> {
        let arms = [then, otherwise];
        let mut kind = self.common(&arms, span)?;
        let [then, otherwise] = arms;
        if let Type::Vector(_, lanes) = test.ty {
            let Some(joined) = kind.join(Kind { ty: test.ty, weak: false }) else {
                let message =
                    format!("the condition has {lanes} lanes, which `{}` does not match", kind.ty);
                return self.fail(span, message);
            };
            kind = joined;
        }
        let (then, otherwise) = (self.promote(then, kind)?, self.promote(otherwise, kind)?);
        let expr = match test.kind {
            _ if test.ty != Type::BOOL => op(Op::Blend, vec![test, then, otherwise], kind.ty, span),
            ExprKind::Literal(Literal::Bool(taken)) => {
                if taken {
                    then
                } else {
                    otherwise
                }
            }
            _ => conditional(test, then, otherwise, span),
        };
        Ok(Value::new(expr, kind.weak))
    }

    pub fn complex(&mut self, re: Value, im: Value, span: Span) -> Res<Value> {
        let parts = vec![re, im];
        let kind = self.float_kind(&parts, span)?;
        let scalar = match kind.ty {
            Type::Scalar(Scalar::F32) => Scalar::C32,
            Type::Scalar(Scalar::F64) => Scalar::C64,
            ty => {
                return self.fail(span, format!("the parts of a complex number cannot be `{ty}`"));
            }
        };
        let mut value = self.apply(Op::Complex, parts, kind, span)?;
        value.expr.ty = Type::Scalar(scalar);
        Ok(value)
    }

    /// The float or complex type that a function of these values is computed in.
    pub fn float_kind(&mut self, values: &[Value], span: Span) -> Res<Kind> {
        let kind = self.common(values, span)?.arithmetic();
        Ok(kind.join(self.float(0.0, span).kind()).unwrap_or(kind))
    }

    /// One lane of a vector.
    pub fn lane(&mut self, vector: &Value, lane: usize, span: Span) -> Value {
        let ty = Type::Scalar(vector.expr.ty.scalar());
        match &vector.expr.kind {
            ExprKind::Op(Op::Vector, lanes) if !vector.expr.may_fault() => {
                self.copy(&Value::strong(cast(lanes[lane].clone(), ty)))
            }
            _ => Value::strong(op(Op::Lane(lane as u8), vec![self.copy(vector).expr], ty, span)),
        }
    }
}
