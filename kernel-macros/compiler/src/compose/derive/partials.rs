//! The derivative of each operation for each operand, as a linear map that can be run either way.

use super::special::digamma;
use crate::compose::editor::{Editor, is_long};
use crate::compose::values::{
    add, apply, as_constant, cast, choose, compare, constant, div, like, math, mul, neg, operation,
    or_zero, reduce, select, sub, wide,
};
use kernel_ir::{Cond, Expr, ExprKind, Math, Op, ReduceOp, Reduction, Type};
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

/// Scales the operand's tangent, and then takes it to the result's type.
#[derive(Default)]
pub struct Partial {
    /// It is zero unless this test comes out so.
    pub only: Option<(Expr, bool)>,
    times: Option<Expr>,
    over: Option<Expr>,
    is_negated: bool,
    change: Change,
}

#[derive(Clone, Copy, Default)]
enum Change {
    #[default]
    Cast,
    Re,
    Im,
    ToIm,
    Conj,
    Lane(u8),
    ToLane(u8),
}

fn times(factor: Expr) -> Partial {
    Partial { times: Some(factor), ..Partial::default() }
}

fn over(divisor: Expr) -> Partial {
    Partial { over: Some(divisor), ..Partial::default() }
}

fn negated(partial: Partial) -> Partial {
    Partial { is_negated: true, ..partial }
}

fn changed(change: Change) -> Partial {
    Partial { change, ..Partial::default() }
}

fn only(test: Expr, outcome: bool) -> Partial {
    Partial { only: Some((test, outcome)), ..Partial::default() }
}

fn part_type(ty: Type) -> Type {
    Type::Scalar(ty.scalar().real())
}

impl Change {
    fn apply(self, value: Expr, ty: Type) -> Expr {
        let (zero, part) = (like(0.0, &value), part_type(value.ty));
        match self {
            Change::Cast => cast(value, ty),
            Change::Re => operation(Op::Re, vec![value], part),
            Change::Im => operation(Op::Im, vec![value], part),
            Change::ToIm => operation(Op::Complex, vec![zero, value], ty),
            Change::Conj => apply(Op::Conj, vec![value]),
            Change::Lane(lane) => operation(Op::Lane(lane), vec![value], part),
            Change::ToLane(lane) => {
                let mut lanes = vec![zero; ty.lanes()];
                lanes[usize::from(lane)] = value;
                operation(Op::Vector, lanes, ty)
            }
        }
    }

    /// Under the inner product that adds up the products of real parts, imaginary parts and lanes.
    fn transposed(self, value: Expr, ty: Type) -> Expr {
        match self {
            Change::Cast if value.ty.lanes() > ty.lanes() => {
                let each = |lane| Change::Lane(lane as u8).apply(value.clone(), ty);
                cast((1..value.ty.lanes()).map(each).fold(each(0), add), ty)
            }
            Change::Cast if value.ty.scalar().is_complex() && !ty.scalar().is_complex() => {
                cast(Change::Re.apply(value, ty), ty)
            }
            Change::Cast | Change::Re => cast(value, ty),
            Change::Im => Change::ToIm.apply(value, ty),
            Change::ToIm => Change::Im.apply(value, ty),
            Change::Conj => self.apply(value, ty),
            Change::Lane(lane) => Change::ToLane(lane).apply(value, ty),
            Change::ToLane(lane) => Change::Lane(lane).apply(value, ty),
        }
    }
}

impl Partial {
    /// From the operand's tangent to that of a result of type `ty`.
    pub fn forward(self, tangent: Expr, ty: Type) -> Expr {
        let value = self.change.apply(self.scale(tangent, |factor| factor), wide(ty));
        self.masked(value)
    }

    /// From the result's cotangent to that of an operand of type `ty`.
    pub fn backward(self, seed: Expr, ty: Type) -> Expr {
        let conjugate = |factor: Expr| match factor.ty.scalar().is_complex() {
            true => apply(Op::Conj, vec![factor]),
            false => factor,
        };
        self.masked(self.scale(self.change.transposed(seed, wide(ty)), conjugate))
    }

    fn scale(&self, value: Expr, with: impl Fn(Expr) -> Expr) -> Expr {
        let value = self.times.clone().into_iter().map(&with).fold(value, mul);
        let value = self.over.clone().into_iter().map(&with).fold(value, div);
        if self.is_negated { neg(value) } else { value }
    }

    fn masked(&self, value: Expr) -> Expr {
        match self.only.clone() {
            None => value,
            Some((test, true)) => or_zero(test, value),
            Some((test, false)) => select(test, like(0.0, &value), value),
        }
    }
}

fn square(value: &Expr) -> Expr {
    mul(value.clone(), value.clone())
}

fn is_equal(value: &Expr, number: f64) -> Expr {
    compare(Op::Eq, value.clone(), like(number, value))
}

/// Zero where `value` is zero, and otherwise `formula`, which would divide by it.
fn unless_zero(value: &Expr, formula: Expr) -> Expr {
    select(is_equal(value, 0.0), like(0.0, &formula), formula)
}

/// For the child of `whole` at this position. `result` has the same value. `None` where it is zero.
pub fn partial(whole: &Expr, result: &Expr, at: usize) -> Option<Partial> {
    let (op, operands) = match &whole.kind {
        ExprKind::Op(op, operands) => (*op, operands),
        ExprKind::If(parts) => return Some(only(parts[0].clone(), at == 1)),
        _ => return None,
    };
    let (r, x) = (|| result.clone(), || operands[at].clone());
    let (other, number) = (|| operands[1 - at].clone(), |value| like(value, result));
    Some(match (op, at) {
        (Op::Add | Op::Cast, _) | (Op::Sub | Op::Rem | Op::ModFloor | Op::Complex, 0) => {
            Partial::default()
        }
        (Op::Neg | Op::Sub, _) => negated(Partial::default()),
        (Op::Mul, 0) if operands[0] == operands[1] => times(mul(number(2.0), x())),
        (Op::Mul, _) if operands[0] == operands[1] => return None,
        (Op::Mul, _) => times(other()),
        (Op::Div, 0) => over(other()),
        (Op::Div, _) => negated(Partial { over: Some(x()), ..times(r()) }),
        (Op::Rem, _) => negated(times(math(Math::Round, div(sub(other(), r()), x())))),
        (Op::ModFloor, _) => negated(times(apply(Op::DivFloor, operands.clone()))),
        (Op::Min | Op::Max, _) => {
            let [small, large] =
                if op == Op::Min { [0, 1] } else { [1, 0] }.map(|at| operands[at].clone());
            let in_order = compare(Op::Le, small, large);
            let is_nan = operation(Op::IsNan, vec![operands[1].clone()], in_order.ty);
            only(apply(Op::Or, vec![in_order, is_nan]), at == 0)
        }
        (Op::Abs, _) if operands[0].ty.scalar().is_complex() => {
            let direction = div(apply(Op::Conj, vec![x()]), cast(r(), operands[0].ty));
            Partial { change: Change::Re, ..times(unless_zero(result, direction)) }
        }
        (Op::Abs, _) => times(unless_zero(result, sign(x()))),
        (Op::Complex, _) => changed(Change::ToIm),
        (Op::Re, _) => changed(Change::Re),
        (Op::Im, _) => changed(Change::Im),
        (Op::Conj, _) => changed(Change::Conj),
        (Op::Vector, _) => changed(Change::ToLane(at as u8)),
        (Op::Lane(lane), _) => changed(Change::Lane(lane)),
        (Op::Blend, _) => only(operands[0].clone(), at == 1),
        (Op::BesselJ | Op::BesselY, _) => {
            let neighbour = |step| {
                let order = apply(step, vec![other(), like(1.0, &other())]);
                operation(op, vec![order, x()], result.ty)
            };
            times(mul(number(0.5), sub(neighbour(Op::Sub), neighbour(Op::Add))))
        }
        (Op::Math(function), _) => return of_function(function, result, operands, at),
        _ => unreachable!("{op:?} has no float operand and result, or was refused"),
    })
}

fn sign(value: Expr) -> Expr {
    apply(Op::Math(Math::Copysign), vec![like(1.0, &value), value])
}

fn of_function(function: Math, result: &Expr, operands: &[Expr], at: usize) -> Option<Partial> {
    let (r, x) = (|| result.clone(), || operands[at].clone());
    let (other, number) = (|| operands[1 - at].clone(), |value| like(value, result));
    let between = |a: Expr, b: Expr| mul(sub(a.clone(), b.clone()), add(a, b));
    let bell = || mul(number(FRAC_2_SQRT_PI), math(Math::Exp, neg(square(&x()))));
    Some(match (function, at) {
        (Math::Sqrt, _) => over(mul(number(2.0), r())),
        (Math::Rsqrt, _) => times(mul(mul(number(-0.5), r()), square(result))),
        (Math::Cbrt, _) => over(mul(number(3.0), square(result))),
        (Math::Exp, _) => times(r()),
        (Math::Exp2, _) => times(mul(number(LN_2), r())),
        (Math::Expm1, _) => times(math(Math::Exp, x())),
        (Math::Log, _) => over(x()),
        (Math::Log2, _) => over(mul(number(LN_2), x())),
        (Math::Log10, _) => over(mul(number(LN_10), x())),
        (Math::Log1p, _) => over(add(number(1.0), x())),
        (Math::Sin, _) => times(math(Math::Cos, x())),
        (Math::Cos, _) => negated(times(math(Math::Sin, x()))),
        (Math::Tan, _) => times(add(number(1.0), square(result))),
        (Math::Sinh, _) => times(math(Math::Cosh, x())),
        (Math::Cosh, _) => times(math(Math::Sinh, x())),
        (Math::Tanh, _) => times(between(number(1.0), r())),
        (Math::Asin, _) => over(math(Math::Sqrt, between(number(1.0), x()))),
        (Math::Acos, _) => negated(over(math(Math::Sqrt, between(number(1.0), x())))),
        (Math::Atan, _) => over(add(number(1.0), square(&x()))),
        (Math::Asinh, _) => over(apply(Op::Math(Math::Hypot), vec![x(), number(1.0)])),
        (Math::Acosh, _) => over(math(Math::Sqrt, between(x(), number(1.0)))),
        (Math::Atanh, _) => over(between(number(1.0), x())),
        (Math::Erf, _) => times(bell()),
        (Math::Erfc, _) => negated(times(bell())),
        (Math::Tgamma, _) => times(mul(r(), digamma(x()))),
        (Math::Lgamma, _) => times(digamma(x())),
        (Math::Atan2, _) => {
            let radius = apply(Op::Math(Math::Hypot), operands.to_vec());
            let slope = unless_zero(&radius, div(div(other(), radius.clone()), radius.clone()));
            Partial { is_negated: at == 1, ..times(slope) }
        }
        (Math::Hypot, _) => times(unless_zero(result, div(x(), r()))),
        (Math::Pow, 0) => {
            let lowered = |exponent| apply(Op::Math(Math::Pow), vec![x(), exponent]);
            times(match as_constant(&other()) {
                Some(0.0) => return None,
                Some(1.0) => number(1.0),
                Some(exponent) => mul(other(), lowered(number(exponent - 1.0))),
                None => {
                    // The exponent -1 would make a NaN of the zero that this is then.
                    let is_flat = compare(Op::Eq, other(), x());
                    let is_flat = apply(Op::And, vec![is_flat, is_equal(&x(), 0.0)]);
                    select(is_flat, number(0.0), mul(other(), lowered(sub(other(), number(1.0)))))
                }
            })
        }
        (Math::Pow, _) => times(unless_zero(&other(), mul(r(), math(Math::Log, other())))),
        (Math::Copysign, 0) => times(mul(sign(x()), sign(other()))),
        (Math::Fma, 2) => Partial::default(),
        (Math::Fma, _) => times(other()),
        (Math::Copysign | Math::Floor | Math::Ceil | Math::Round | Math::Trunc, _) => return None,
    })
}

impl Editor<'_> {
    /// A sum or a product with fresh variables, and the derivative for its term. `stored` is its value,
    /// if that is at hand.
    pub(super) fn term_partial(
        &mut self,
        whole: &Expr,
        stored: Option<Expr>,
    ) -> (Reduction, Partial) {
        let ExprKind::Reduce(reduction) = &whole.kind else { unreachable!("it is a reduction") };
        let own = self.rebound(reduction);
        if own.op == ReduceOp::Sum {
            return (own, Partial::default());
        }
        assert_eq!(own.op, ReduceOp::Product, "the other reductions have been rewritten");
        let Reduction { domain, body, .. } = self.rebound(reduction);
        let is_own = Cond::all_equal(&domain.point(), &own.domain.point());
        let one = constant(1.0, whole.ty, whole.span);
        let others = reduce(ReduceOp::Product, domain, choose(is_own, one, body));
        if !is_long(reduction) {
            return (own, times(others));
        }
        let total = stored.unwrap_or_else(|| self.named("product", whole.clone()));
        let factor = select(is_equal(&own.body, 0.0), others, div(total, own.body.clone()));
        (own, times(factor))
    }

    /// A use of a new rule with this value, which a schedule can then compute once.
    pub(super) fn named(&mut self, stem: &str, mut value: Expr) -> Expr {
        let indices = self.free_vars(&value);
        let params = Vec::from_iter(indices.iter().map(|var| self.fresh_like(*var)));
        let as_points = |vars: &[kernel_ir::Var]| Vec::from_iter(vars.iter().map(|v| (*v).into()));
        value.bind(&indices, &as_points(&params));
        let mut used = self.rule(stem, &params, params.len(), value);
        used.bind(&params, &as_points(&indices));
        used
    }
}
