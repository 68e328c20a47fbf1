//! Typed values: promotion, and the types that literals take.

use super::context::{Context, Res};
use super::rules::as_index;
use super::shifts::{has_shift, shifts_in};
use crate::diagnostics::{Diagnostic, Lint};
pub use kernel_ir::build::{cast, holds, literal, op};
use kernel_ir::{Aff, Cond, Expr, ExprKind, Literal, Op, Scalar, Span, Structure, Type};
use std::ops::RangeInclusive;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Value {
    pub expr: Expr,
    /// Whether only literals decided the type, so that it gives way to any other. A weak integer is
    /// an `i64` for now; a weak float has the kernel's precision, and its literals are not rounded.
    pub weak: bool,
    /// A division of integer constants in this integer that dropped a remainder.
    pub truncated: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum Item {
    One(Value),
    Tuple(Vec<Item>),
    Struct(Arc<Structure>, Vec<Item>),
    /// An array: at least one element, all of one shape and of the same types.
    List(Vec<Item>),
}

/// A value's type and whether it is weak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub ty: Type,
    pub weak: bool,
}

pub fn as_cond(test: &Expr) -> Option<Cond> {
    match &test.kind {
        ExprKind::Holds(cond) => Some(cond.clone()),
        ExprKind::Literal(Literal::Bool(value)) => Some(Cond::constant(*value)),
        _ => None,
    }
}

pub fn has_vectors(scalar: Scalar) -> bool {
    scalar.is_integer() || matches!(scalar, Scalar::F32 | Scalar::F64)
}

/// `ty` with other lanes' type.
pub fn with_scalar(ty: Type, scalar: Scalar) -> Type {
    match ty {
        Type::Scalar(_) => Type::Scalar(scalar),
        Type::Vector(_, lanes) => Type::Vector(scalar, lanes),
        Type::Ranked(_) => Type::Ranked(scalar),
    }
}

pub fn integer_range(scalar: Scalar) -> RangeInclusive<i128> {
    let (least, greatest) = scalar.limits();
    least..=greatest
}

pub fn wrap(value: i128, scalar: Scalar) -> i128 {
    let least = *integer_range(scalar).start();
    value.wrapping_sub(least).rem_euclid(1 << (8 * scalar.bytes())) + least
}

/// The type that arithmetic on a float or complex `scalar` has at `precision`.
fn at_precision(scalar: Scalar, precision: Scalar) -> Scalar {
    match (scalar.is_complex(), precision.real() == Scalar::F64) {
        (false, false) => Scalar::F32,
        (false, true) => Scalar::F64,
        (true, false) => Scalar::C32,
        (true, true) => Scalar::C64,
    }
}

fn promote_integers(a: Scalar, b: Scalar) -> Scalar {
    let (signed, unsigned) = if a.is_signed() { (a, b) } else { (b, a) };
    match unsigned {
        _ if a.is_signed() == b.is_signed() => a.max(b),
        Scalar::U8 => signed.max(Scalar::I16),
        Scalar::U16 => signed.max(Scalar::I32),
        Scalar::U32 => Scalar::I64,
        _ => Scalar::U64,
    }
}

impl Kind {
    /// The type that two values meet in, if there is one.
    pub fn join(self, other: Kind) -> Option<Kind> {
        let (a, b) = (self.ty.scalar(), other.ty.scalar());
        let (scalar, weak) = if a == Scalar::Bool || b.is_inexact() && !a.is_inexact() {
            (b, other.weak)
        } else if b == Scalar::Bool || a.is_inexact() && !b.is_inexact() {
            (a, self.weak)
        } else {
            let decides = match (self.weak, other.weak) {
                (true, false) => b,
                (false, true) => a,
                _ if a.is_integer() => promote_integers(a, b),
                _ => a.real().max(b.real()),
            };
            let scalar = match a.is_integer() || a == b && self.weak == other.weak {
                true if a == b => a,
                true => decides,
                false => at_precision(a.max(b), decides),
            };
            (scalar, self.weak && other.weak)
        };
        match (self.ty, other.ty) {
            (Type::Scalar(_), Type::Scalar(_)) => Some(Kind { ty: Type::Scalar(scalar), weak }),
            (Type::Vector(_, m), Type::Vector(_, n)) if m != n => None,
            _ if scalar.is_complex() => None,
            _ => {
                let lanes = self.ty.lanes().max(other.ty.lanes()) as u8;
                // Only a literal that a vector shifts is still weak with lanes.
                let weak = weak && a.is_integer() && b.is_integer();
                Some(Kind { ty: Type::Vector(scalar, lanes), weak }.stored_widened())
            }
        }
    }

    fn stored_widened(self) -> Kind {
        Kind { ty: with_scalar(self.ty, self.ty.scalar().widened()), ..self }
    }

    /// The type that arithmetic on this one happens in.
    pub fn arithmetic(self) -> Kind {
        match self.ty {
            Type::Scalar(Scalar::Bool) => Kind { ty: Type::INDEX, weak: true },
            Type::Vector(Scalar::Bool, lanes) => {
                Kind { ty: Type::Vector(Scalar::I32, lanes), weak: false }
            }
            _ => self.stored_widened(),
        }
    }
}

impl Value {
    pub fn new(expr: Expr, weak: bool) -> Value {
        Value { expr, weak, truncated: None }
    }

    pub fn strong(expr: Expr) -> Value {
        Value::new(expr, false)
    }

    pub fn weak(expr: Expr) -> Value {
        Value::new(expr, true)
    }

    pub fn integer(value: i128, span: Span) -> Value {
        Value::weak(literal(Literal::Int(value), Scalar::I64, span))
    }

    pub fn index(value: impl Into<Aff>, span: Span) -> Value {
        Value::strong(Expr::index(value.into(), span))
    }

    pub fn kind(&self) -> Kind {
        Kind { ty: self.expr.ty, weak: self.weak }
    }

    pub fn as_integer(&self) -> Option<i128> {
        match &self.expr.kind {
            ExprKind::Literal(Literal::Int(value)) => Some(*value),
            _ => as_index(&self.expr)?.as_constant().map(i128::from),
        }
    }

    /// Its type where nothing else decides.
    pub fn settled_type(&self) -> Type {
        let huge = self.as_integer().is_some_and(|number| number > i64::MAX.into());
        if huge { Type::Scalar(Scalar::U64) } else { self.expr.ty }
    }

    pub fn as_aff(&self) -> Option<Aff> {
        match &self.expr.kind {
            ExprKind::Literal(Literal::Int(value)) => i64::try_from(*value).ok().map(Aff::from),
            _ => as_index(&self.expr),
        }
    }

    /// For a place that says nothing of the value's own type or of how it was meant to divide: the
    /// operand of `as`, or the count of a shift.
    pub fn on_its_own(self) -> Value {
        let weak = self.weak && !(self.expr.ty.scalar().is_integer() && has_shift(&self.expr));
        Value::new(self.expr, weak)
    }

    /// "a float" for a literal, "`f32`" for a value of a settled type.
    pub fn describe(&self) -> String {
        match self.expr.ty.scalar() {
            scalar if self.weak && scalar.is_integer() => "an integer".to_owned(),
            scalar if self.weak && scalar.is_float() => "a float".to_owned(),
            _ if self.weak => "a complex number".to_owned(),
            Scalar::Bool if self.expr.ty.lanes() > 1 => "a comparison of vectors".to_owned(),
            _ => format!("`{}`", self.expr.ty),
        }
    }
}

impl Context<'_> {
    /// The type that all the values meet in.
    pub fn common(&mut self, values: &[Value], span: Span) -> Res<Kind> {
        let mut kind = values[0].kind();
        for value in &values[1..] {
            let Some(joined) = kind.join(value.kind()) else {
                let message = format!("`{}` and {} have no common type", kind.ty, value.describe());
                return self.fail(span, message);
            };
            kind = joined;
        }
        Ok(kind)
    }

    /// An operation on values that all become `kind`, which is also its result's.
    pub fn apply(
        &mut self,
        operation: Op,
        values: Vec<Value>,
        kind: Kind,
        span: Span,
    ) -> Res<Value> {
        let operands = self.each(values, |context, value| context.promote(value, kind))?;
        Ok(Value::new(op(operation, operands, kind.ty, span), kind.weak))
    }

    /// Widens a value to the kind that it was joined into.
    pub fn promote(&mut self, value: Value, kind: Kind) -> Res<Expr> {
        if !kind.weak {
            return self.operand(value, kind.ty);
        }
        self.warn_of_truncation(&value, kind.ty);
        Ok(match value.expr.kind {
            ExprKind::Literal(Literal::Int(number)) if kind.ty.scalar().is_inexact() => {
                cast(self.float(number as f64, value.expr.span).expr, kind.ty)
            }
            ExprKind::Literal(Literal::Int(_)) => self.operand(value, kind.ty)?,
            _ => cast(value.expr, kind.ty),
        })
    }

    /// Whoever writes `1/2 * v` for a float `v` hardly means zero.
    pub fn warn_of_truncation(&mut self, value: &Value, meets: Type) {
        if let Some(division) = value.truncated.filter(|_| meets.scalar().is_inexact()) {
            let message = "this division of integers drops its remainder before it meets a float";
            let help = "for the fraction make an operand a float, as in `1.0 / 2` or `a as f64 / b`; for the whole number, convert the quotient with `as`";
            self.report(
                Diagnostic::warning(division, message).help(help).named(Lint::TruncatedDivision),
            );
        }
    }

    /// Converts to `ty`, where an integer literal must fit.
    pub fn operand(&mut self, value: Value, ty: Type) -> Res<Expr> {
        if let Some(number) = value.as_integer().filter(|_| value.weak && ty.scalar().is_integer())
            && !integer_range(ty.scalar()).contains(&number)
        {
            let message = format!(
                "{number} does not fit in `{}`, the type that it takes here",
                ty.scalar().name()
            );
            return self.fail_with(
                value.expr.span,
                message,
                "convert the literal or the other operand with `as`",
            );
        }
        self.convert(value, ty)
    }

    /// The value with its own type made final.
    pub fn settle(&mut self, value: Value) -> Res<Expr> {
        let ty = value.settled_type();
        self.convert(value, ty)
    }

    /// Converts as `as` does.
    pub fn convert(&mut self, value: Value, ty: Type) -> Res<Expr> {
        let (from, span) = (value.expr.ty, value.expr.span);
        let scalar = ty.scalar();
        if from.lanes() > 1 && from.lanes() != ty.lanes() {
            let message = format!("{} cannot be converted to `{ty}`", value.describe());
            return match ty {
                Type::Vector(..) => {
                    self.fail_with(span, message, "the numbers of lanes must agree")
                }
                _ if from.scalar() == Scalar::Bool => {
                    self.fail_with(span, message, "use `any(…)` or `all(…)`")
                }
                _ => self.fail_with(
                    span,
                    message,
                    "take one lane, as in `.s0`, or convert to a vector type",
                ),
            };
        }
        if from.scalar().is_complex() && !scalar.is_complex() && ty != Type::BOOL {
            let message = format!("{} cannot be converted to `{ty}`", value.describe());
            return self.fail_with(span, message, "take `.re`, `.im` or `abs(…)`");
        }
        if from.lanes() == 1 && ty.lanes() > 1 {
            return Ok(cast(self.convert(value, Type::Scalar(scalar))?, ty));
        }
        self.warn_of_truncation(&value, ty);
        let (number, Value { mut expr, weak, .. }) = (value.as_integer(), value);
        if let Some(number) = number {
            let float = at_precision(Scalar::F64, scalar);
            return Ok(match scalar {
                Scalar::Bool => literal(Literal::Bool(number != 0), scalar, span),
                _ if scalar.is_integer() => {
                    literal(Literal::Int(wrap(number, scalar)), scalar, span)
                }
                _ if float == Scalar::F32 => {
                    cast(literal(Literal::Float((number as f32).into()), float, span), ty)
                }
                _ => cast(literal(Literal::Float(number as f64), float, span), ty),
            });
        }
        if weak && from.scalar().is_inexact() {
            let precision = match scalar {
                Scalar::Bool => self.declared.precision,
                _ if scalar.is_integer() => Scalar::F64,
                _ => scalar,
            };
            self.set_precision(&mut expr, precision)?;
            if let ExprKind::Literal(Literal::Float(number)) = expr.kind
                && scalar.is_integer()
            {
                let range = integer_range(scalar);
                return Ok(literal(
                    Literal::Int((number as i128).clamp(*range.start(), *range.end())),
                    scalar,
                    span,
                ));
            }
        } else if weak && let ExprKind::If(parts) = expr.kind {
            let [test, then, otherwise] = *parts;
            let arms =
                [self.convert(Value::weak(then), ty)?, self.convert(Value::weak(otherwise), ty)?];
            let [then, otherwise] = arms;
            return Ok(Expr { kind: ExprKind::If([test, then, otherwise].into()), ty, span });
        } else if weak && scalar.is_integer() {
            expr = shifts_in(expr, scalar);
        }
        Ok(cast(expr, ty))
    }

    /// Retypes a weak float. Its float operands are all weak too, or it would not be.
    fn set_precision(&mut self, expr: &mut Expr, precision: Scalar) -> Res<()> {
        let scalar = at_precision(expr.ty.scalar(), precision);
        let ty = with_scalar(expr.ty, scalar);
        match &mut expr.kind {
            ExprKind::Literal(Literal::Float(number)) if scalar == Scalar::F32 => {
                let exact = self.body.singles.get(&number.abs().to_bits());
                let single = exact.map_or(*number as f32, |single| single.copysign(*number as f32));
                if single.is_infinite() && number.is_finite() {
                    let message = "this number is too large for `f32`, the type that it takes here";
                    return self.fail_with(expr.span, message, "convert an operand with `as f64`");
                }
                *number = single.into();
            }
            ExprKind::Load(access) => {
                if !self.retype_table(access, ty)? {
                    *expr = cast(expr.clone(), ty);
                }
            }
            _ => {
                for child in expr.children_mut() {
                    if child.ty.scalar().is_inexact() {
                        self.set_precision(child, precision)?;
                    }
                }
            }
        }
        expr.ty = ty;
        Ok(())
    }
}
