//! What each operation computes. Narrow floats are computed in `f64` and rounded once.

use super::random;
use super::value::{Value, integer_range};
use crate::{Math, NO_POSITION, Op, ReduceOp, Scalar, Type};
use num_complex::Complex64;
use num_integer::Integer;

/// The result of type `ty`. An integer divisor of zero sets `divided_by_zero` and gives 0.
///
/// Panics on [`Op::Foreign`], which only a device can run, and on operands of the wrong type.
pub fn apply(op: Op, operands: &[Value], ty: Type, divided_by_zero: &mut bool) -> Value {
    match (op, operands, ty) {
        (Op::Cast, [value], _) => value.cast(ty),
        (Op::Vector, _, _) => Value::Vector(operands.into()),
        (Op::Lane(lane), [vector], _) => vector.lane(lane.into()).clone(),
        (Op::Rank, [value, position], _) => {
            Value::Ranked(Box::new(value.clone()), position.to_i128() as i64)
        }
        (Op::RankedValue, [Value::Ranked(value, _)], _) => (**value).clone(),
        (Op::RankedPosition, [Value::Ranked(_, NO_POSITION)], _) => Value::Signed(-1),
        (Op::RankedPosition, [Value::Ranked(_, position)], _) => Value::Signed(*position),
        (Op::Min, [a, b], Type::Ranked(_)) => combine(ReduceOp::ArgMin, a.clone(), b.clone(), ty),
        (Op::Max, [a, b], Type::Ranked(_)) => combine(ReduceOp::ArgMax, a.clone(), b.clone(), ty),
        (Op::Philox, [counter, key], _) => vector(random::philox(words(counter), words(key))),
        (Op::Threefry, [counter, key], _) => vector(random::threefry(words(counter), words(key))),
        (_, _, Type::Vector(scalar, _)) => {
            let lanes = (0..ty.lanes()).map(|lane| {
                let parts: Vec<Value> = operands.iter().map(|v| v.lane(lane).clone()).collect();
                apply(op, &parts, Type::Scalar(scalar), divided_by_zero)
            });
            Value::Vector(lanes.collect())
        }
        (Op::Blend, [mask, a, b], _) => if mask.is_true() { a } else { b }.clone(),
        (_, [Value::Float(a), Value::Float(b)], _) => float_pair(op, *a, *b, ty.scalar()),
        (_, [Value::Float(a)], _) => float(op, *a, ty.scalar()),
        (Op::Math(Math::Fma), [Value::Float(a), Value::Float(b), Value::Float(c)], _) => {
            match ty.scalar() {
                Scalar::F32 => Value::Float(libm::fmaf(*a as f32, *b as f32, *c as f32).into()),
                _ => Value::Float(libm::fma(*a, *b, *c)),
            }
        }
        (Op::BesselJ, [order, Value::Float(x)], _) => {
            Value::real(libm::jn(order.to_i128() as i32, *x), ty.scalar())
        }
        (Op::BesselY, [order, Value::Float(x)], _) => {
            Value::real(libm::yn(order.to_i128() as i32, *x), ty.scalar())
        }
        (_, [Value::Complex(a)], _) => complex(op, *a, ty.scalar()),
        (_, [Value::Complex(a), b], _) => complex_pair(op, *a, b.to_complex(), ty.scalar()),
        (Op::Not, [Value::Bool(a)], _) => Value::Bool(!a),
        (_, [a], _) => Value::integer(integer(op, a.to_i128()), ty.scalar()),
        (Op::Div | Op::Rem | Op::DivFloor | Op::ModFloor, [_, b], _) if b.to_i128() == 0 => {
            *divided_by_zero = true;
            Value::zero(ty)
        }
        (_, [a, b], _) => {
            let bits = 8 * ty.scalar().bytes() as i128;
            Value::integer(integer_pair(op, a.to_i128(), b.to_i128(), bits), ty.scalar())
        }
        _ => panic!("{op:?} does not take {operands:?}"),
    }
}

/// What an atomic update leaves in an `element`, where `value` is a `ty`.
pub fn update(op: Op, old: &Value, value: Value, ty: Type, element: Type) -> Value {
    apply(op, &[old.cast(ty), value], ty, &mut false).cast(element)
}

/// What an empty reduction gives.
pub fn identity(op: ReduceOp, ty: Type) -> Value {
    let scalar = ty.scalar();
    let extreme = |greatest: bool| match (scalar.is_float(), greatest) {
        (true, true) => Value::Float(f64::INFINITY),
        (true, false) => Value::Float(f64::NEG_INFINITY),
        (false, true) => Value::integer(integer_range(scalar).1, scalar),
        (false, false) => Value::integer(integer_range(scalar).0, scalar),
    };
    match op {
        ReduceOp::Sum | ReduceOp::Any => Value::zero(ty),
        ReduceOp::Product | ReduceOp::All => Value::Signed(1).cast(ty),
        ReduceOp::Min => extreme(true).cast(ty),
        ReduceOp::Max => extreme(false).cast(ty),
        ReduceOp::ArgMin => Value::Ranked(Box::new(extreme(true)), NO_POSITION),
        ReduceOp::ArgMax => Value::Ranked(Box::new(extreme(false)), NO_POSITION),
        ReduceOp::Custom(_) => panic!("the user's operator has its own identity"),
    }
}

/// Combines two terms or partial results of a reduction.
pub fn combine(op: ReduceOp, a: Value, b: Value, ty: Type) -> Value {
    let op = match op {
        ReduceOp::Sum => Op::Add,
        ReduceOp::Product => Op::Mul,
        ReduceOp::Min => Op::Min,
        ReduceOp::Max => Op::Max,
        ReduceOp::Any => Op::Or,
        ReduceOp::All => Op::And,
        ReduceOp::ArgMin | ReduceOp::ArgMax => return if outranks(op, &b, &a) { b } else { a },
        ReduceOp::Custom(_) => panic!("the user's operator is an expression"),
    };
    apply(op, &[a, b], ty, &mut false)
}

fn outranks(op: ReduceOp, challenger: &Value, holder: &Value) -> bool {
    let (Value::Ranked(new, new_at), Value::Ranked(old, old_at)) = (challenger, holder) else {
        panic!("{op:?} does not take {challenger:?}")
    };
    let test = |op, a: &Value, b: &Value| {
        apply(op, &[a.clone(), b.clone()], Type::BOOL, &mut false).is_true()
    };
    if test(Op::Eq, new, old) {
        return new_at < old_at;
    }
    let better =
        if op == ReduceOp::ArgMin { test(Op::Lt, new, old) } else { test(Op::Lt, old, new) };
    better || test(Op::Ne, old, old)
}

fn words<const N: usize>(vector: &Value) -> [u32; N] {
    std::array::from_fn(|lane| vector.lane(lane).to_i128() as u32)
}

fn vector(words: [u32; 4]) -> Value {
    Value::Vector(words.map(|word| Value::Unsigned(word.into())).into())
}

fn integer(op: Op, a: i128) -> i128 {
    match op {
        Op::Neg => -a,
        Op::Not => !a,
        Op::Abs => a.abs(),
        _ => panic!("{op:?} does not take an integer"),
    }
}

fn integer_pair(op: Op, a: i128, b: i128, bits: i128) -> i128 {
    match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::DivFloor => Integer::div_floor(&a, &b),
        Op::ModFloor => a.mod_floor(&b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << b.rem_euclid(bits),
        Op::Shr => a >> b.rem_euclid(bits),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        _ => panic!("{op:?} does not take two integers"),
    }
}

fn float(op: Op, a: f64, result: Scalar) -> Value {
    let value = match op {
        Op::IsNan => return Value::Bool(a.is_nan()),
        Op::IsInfinite => return Value::Bool(a.is_infinite()),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Math(function) => real_function(function, a),
        _ => panic!("{op:?} does not take a float"),
    };
    Value::real(value, result)
}

fn real_function(function: Math, a: f64) -> f64 {
    match function {
        Math::Sqrt => libm::sqrt(a),
        Math::Exp => libm::exp(a),
        Math::Log => libm::log(a),
        Math::Sin => libm::sin(a),
        Math::Cos => libm::cos(a),
        Math::Tan => libm::tan(a),
        Math::Sinh => libm::sinh(a),
        Math::Cosh => libm::cosh(a),
        Math::Tanh => libm::tanh(a),
        Math::Rsqrt => 1.0 / libm::sqrt(a),
        Math::Cbrt => libm::cbrt(a),
        Math::Exp2 => libm::exp2(a),
        Math::Expm1 => libm::expm1(a),
        Math::Log2 => libm::log2(a),
        Math::Log10 => libm::log10(a),
        Math::Log1p => libm::log1p(a),
        Math::Asin => libm::asin(a),
        Math::Acos => libm::acos(a),
        Math::Atan => libm::atan(a),
        Math::Asinh => libm::asinh(a),
        // `libm` gives a number for some large negative operands.
        Math::Acosh if a < 1.0 => f64::NAN,
        Math::Acosh => libm::acosh(a),
        Math::Atanh => libm::atanh(a),
        Math::Erf => libm::erf(a),
        Math::Erfc => libm::erfc(a),
        Math::Tgamma => libm::tgamma(a),
        Math::Lgamma => libm::lgamma(a),
        Math::Floor => libm::floor(a),
        Math::Ceil => libm::ceil(a),
        Math::Round => libm::round(a),
        Math::Trunc => libm::trunc(a),
        Math::Pow | Math::Atan2 | Math::Hypot | Math::Copysign | Math::Fma => {
            panic!("{function:?} takes more than one operand")
        }
    }
}

fn float_pair(op: Op, a: f64, b: f64, result: Scalar) -> Value {
    let value = match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Rem => a % b,
        // Every `f32` this large is whole, and flooring first would round twice.
        Op::DivFloor if result == Scalar::F32 && (a / b).abs() >= f64::from(1 << 25) => a / b,
        Op::DivFloor => floor_of_quotient(a, b),
        Op::ModFloor => match a % b {
            0.0 => 0.0,
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
        Op::Eq => return Value::Bool(a == b),
        Op::Ne => return Value::Bool(a != b),
        Op::Lt => return Value::Bool(a < b),
        Op::Le => return Value::Bool(a <= b),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Complex => return Value::complex(Complex64::new(a, b), result),
        Op::Math(Math::Pow) => libm::pow(a, b),
        Op::Math(Math::Atan2) => libm::atan2(a, b),
        Op::Math(Math::Hypot) => libm::hypot(a, b),
        Op::Math(Math::Copysign) => a.copysign(b),
        _ => panic!("{op:?} does not take two floats"),
    };
    Value::real(value, result)
}

/// Rounding can lift a quotient to a whole number, which then leaves a rest of the wrong sign.
fn floor_of_quotient(a: f64, b: f64) -> f64 {
    let guess = (a / b).floor();
    let rest = if guess == 0.0 { a } else { libm::fma(-guess, b, a) };
    if rest * b.signum() < 0.0 { guess - 1.0 } else { guess }
}

fn complex(op: Op, a: Complex64, result: Scalar) -> Value {
    let value = match op {
        Op::IsNan => return Value::Bool(a.is_nan()),
        Op::IsInfinite => return Value::Bool(a.re.is_infinite() || a.im.is_infinite()),
        Op::Neg => -a,
        Op::Conj => a.conj(),
        Op::Abs => a.norm().into(),
        Op::Re => a.re.into(),
        Op::Im => a.im.into(),
        Op::Math(Math::Sqrt) => a.sqrt(),
        Op::Math(Math::Exp) if a.im == 0.0 => Complex64::new(libm::exp(a.re), a.im),
        Op::Math(Math::Exp) => a.exp(),
        Op::Math(Math::Log) => a.ln(),
        Op::Math(Math::Sin) => a.sin(),
        Op::Math(Math::Cos) => a.cos(),
        Op::Math(Math::Tan) => {
            let turned = complex_tanh(Complex64::new(-a.im, a.re));
            Complex64::new(turned.im, -turned.re)
        }
        Op::Math(Math::Sinh) => a.sinh(),
        Op::Math(Math::Cosh) => a.cosh(),
        Op::Math(Math::Tanh) => complex_tanh(a),
        _ => panic!("{op:?} does not take a complex number"),
    };
    Value::complex(value, result)
}

fn complex_pair(op: Op, a: Complex64, b: Complex64, result: Scalar) -> Value {
    let value = match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => complex_quotient(a, b),
        Op::Eq => return Value::Bool(a == b),
        Op::Ne => return Value::Bool(a != b),
        Op::Math(Math::Pow) => a.powc(b),
        _ => panic!("{op:?} does not take two complex numbers"),
    };
    Value::complex(value, result)
}

/// By the addition formula. `num_complex` gives NaN far from zero, and loses digits near a pole.
fn complex_tanh(a: Complex64) -> Complex64 {
    let (real, turned) = (libm::tanh(a.re), libm::tan(a.im));
    complex_quotient(Complex64::new(real, turned), Complex64::new(1.0, real * turned))
}

/// Scaled, so that the divisor's square neither overflows nor vanishes.
fn complex_quotient(a: Complex64, b: Complex64) -> Complex64 {
    match b.re.abs().max(b.im.abs()) {
        f64::INFINITY if !b.is_nan() => a.unscale(f64::INFINITY),
        size => {
            let scale = libm::scalbn(1.0, libm::ilogb(size));
            a.unscale(scale) / b.unscale(scale)
        }
    }
}
