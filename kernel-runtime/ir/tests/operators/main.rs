//! The reference's operations against Rust's own, on the values at the edges of each type.

#![allow(clippy::unnecessary_cast, reason = "the same text serves every type")]

use half::{bf16, f16};
use kernel_ir::reference::{Value, apply, combine, identity, update};
use kernel_ir::{Math, Op, ReduceOp, Scalar, Type};
use num_complex::{Complex32, Complex64};

/// A Rust type that is an element type.
trait Element: Copy + std::fmt::Debug {
    const TYPE: Type;
    fn value(self) -> Value;
    fn edges() -> Vec<Self>;
}

macro_rules! elements {
    ($($rust:ty: $scalar:ident, $value:expr, $edges:expr;)*) => {$(
        impl Element for $rust {
            const TYPE: Type = Type::Scalar(Scalar::$scalar);
            fn value(self) -> Value {
                ($value as fn(Self) -> Value)(self)
            }
            fn edges() -> Vec<Self> {
                $edges.into_iter().collect()
            }
        }
    )*};
}

/// Either side of each power of two that limits a type, a shift or a float's digits.
fn whole_numbers() -> Vec<i128> {
    let near = |bits: u32| [-1, 0, 1].map(|by: i128| (1 << bits) + by);
    let sizes = [0, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63].into_iter().flat_map(near);
    // The last rounds differently to `f32` by way of `f64`.
    sizes.chain([(1 << 60) + (1 << 36) + 1]).flat_map(|size| [size, -size]).collect()
}

fn reals() -> Vec<f64> {
    let plain =
        [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 7.0, 127.5, 255.5, 32768.5, 65536.0, 1e10, 1e-30];
    let limits = [24, 31, 32, 63, 64, -126, -149].map(|bits| 2f64.powi(bits));
    let ends = [5e-324, f64::MIN_POSITIVE, f32::MAX.into(), f64::MAX, f64::INFINITY];
    let sizes = plain.into_iter().chain(limits).chain(ends).chain([0.5f64.next_down()]);
    sizes.flat_map(|size| [size, -size]).chain([f64::NAN]).collect()
}

fn complex_numbers() -> Vec<Complex64> {
    let parts = [0.0, -0.0, 0.1, 1.0, -3.0, 1e10, f64::INFINITY, f64::NAN];
    parts.iter().flat_map(|re| parts.map(|im| Complex64::new(*re, im))).collect()
}

fn in_range<T: TryFrom<i128>>() -> Vec<T> {
    whole_numbers().into_iter().chain([u64::MAX.into()]).flat_map(T::try_from).collect()
}

elements! {
    bool: Bool, Value::Bool, [false, true];
    i8: I8, |x| Value::Signed(x.into()), in_range::<i8>();
    i16: I16, |x| Value::Signed(x.into()), in_range::<i16>();
    i32: I32, |x| Value::Signed(x.into()), in_range::<i32>();
    i64: I64, Value::Signed, in_range::<i64>();
    u8: U8, |x| Value::Unsigned(x.into()), in_range::<u8>();
    u16: U16, |x| Value::Unsigned(x.into()), in_range::<u16>();
    u32: U32, |x| Value::Unsigned(x.into()), in_range::<u32>();
    u64: U64, Value::Unsigned, in_range::<u64>();
    f16: F16, |x| Value::Float(x.into()), f32::edges().into_iter().map(f16::from_f32);
    bf16: BF16, |x| Value::Float(x.into()), f32::edges().into_iter().map(bf16::from_f32);
    f32: F32, |x| Value::Float(x.into()), reals().into_iter().map(|x| x as f32);
    f64: F64, Value::Float, reals();
    Complex32: C32, |z| Value::Complex(Complex64::new(z.re.into(), z.im.into())),
        complex_numbers().into_iter().map(|z| Complex32::new(z.re as f32, z.im as f32));
    Complex64: C64, Value::Complex, complex_numbers();
}

/// All NaNs are alike, and the two zeros are not.
fn identical(a: &Value, b: &Value) -> bool {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => same(*a, *b),
        (Value::Complex(a), Value::Complex(b)) => same(a.re, b.re) && same(a.im, b.im),
        _ => a == b,
    }
}

fn run<T: Element>(op: Op, operands: &[T], result: Type) -> Value {
    apply(op, &operands.iter().map(|each| each.value()).collect::<Vec<_>>(), result, &mut false)
}

#[track_caller]
fn check<T: Element, R: Element>(op: Op, operands: &[T], expected: R) {
    let got = run(op, operands, R::TYPE);
    let (from, to) = (T::TYPE, R::TYPE);
    assert!(
        identical(&got, &expected.value()),
        "{op:?} of {from} {operands:?} is {got:?}, not {to} {expected:?}"
    );
}

#[track_caller]
fn unary<T: Element, R: Element>(op: Op, rust: impl Fn(T) -> R) {
    for a in T::edges() {
        check(op, &[a], rust(a));
    }
}

fn pairs<T: Element>() -> Vec<(T, T)> {
    let edges = T::edges();
    edges.iter().flat_map(|a| edges.iter().map(|b| (*a, *b))).collect()
}

#[track_caller]
fn binary<T: Element, R: Element>(op: Op, rust: impl Fn(T, T) -> R) {
    for (a, b) in pairs() {
        check(op, &[a, b], rust(a, b));
    }
}

fn comparisons<T: Element + PartialOrd>() {
    binary(Op::Eq, |a: T, b| a == b);
    binary(Op::Ne, |a: T, b| a != b);
    binary(Op::Lt, |a: T, b| a < b);
    binary(Op::Le, |a: T, b| a <= b);
}

/// Runs the body with `T` as each of the types.
macro_rules! for_types {
    ($name:ident in [$($ty:ty),*] $body:block) => {$({ type $name = $ty; $body })*};
}

mod functions;

#[test]
fn booleans() {
    comparisons::<bool>();
    unary(Op::Not, |a: bool| !a);
    binary(Op::And, |a: bool, b| a & b);
    binary(Op::Or, |a: bool, b| a | b);
    binary(Op::Xor, |a: bool, b| a ^ b);
}

#[test]
fn integers() {
    for_types!(T in [i8, i16, i32, i64, u8, u16, u32, u64] {
        comparisons::<T>();
        unary(Op::Neg, T::wrapping_neg);
        unary(Op::Not, |a: T| !a);
        unary(Op::Abs, |a: T| a.abs_diff(0) as T);
        binary(Op::Add, T::wrapping_add);
        binary(Op::Sub, T::wrapping_sub);
        binary(Op::Mul, T::wrapping_mul);
        binary(Op::And, |a: T, b| a & b);
        binary(Op::Or, |a: T, b| a | b);
        binary(Op::Xor, |a: T, b| a ^ b);
        binary(Op::Min, T::min);
        binary(Op::Max, T::max);
        binary(Op::Shl, |a: T, b| a.wrapping_shl(b as u32));
        binary(Op::Shr, |a: T, b| a.wrapping_shr(b as u32));
        for (a, b) in pairs::<T>().into_iter().filter(|pair| pair.1 != 0) {
            check(Op::Div, &[a, b], a.wrapping_div(b));
            check(Op::Rem, &[a, b], a.wrapping_rem(b));
            let floor = (i128::from(a) * i128::from(b).signum()).div_euclid(i128::from(b).abs());
            check(Op::DivFloor, &[a, b], floor as T);
            check(Op::ModFloor, &[a, b], (i128::from(a) - floor * i128::from(b)) as T);
        }
        for op in [Op::Div, Op::Rem, Op::DivFloor, Op::ModFloor] {
            for (divisor, faults) in [(0, true), (T::MAX, false)] {
                let mut faulted = false;
                let got = apply(op, &[T::MAX.value(), divisor.value()], T::TYPE, &mut faulted);
                assert_eq!(faulted, faults);
                assert!(!faults || got == divisor.value());
            }
        }
    });
}

#[test]
fn floats() {
    for_types!(T in [f32, f64] {
        comparisons::<T>();
        unary(Op::Neg, |a: T| -a);
        unary(Op::Abs, T::abs);
        unary(Op::IsNan, T::is_nan);
        unary(Op::IsInfinite, T::is_infinite);
        unary(Op::Math(Math::Sqrt), T::sqrt);
        unary(Op::Math(Math::Floor), T::floor);
        unary(Op::Math(Math::Ceil), T::ceil);
        unary(Op::Math(Math::Round), T::round);
        unary(Op::Math(Math::Trunc), T::trunc);
        binary(Op::Add, |a: T, b| a + b);
        binary(Op::Sub, |a: T, b| a - b);
        binary(Op::Mul, |a: T, b| a * b);
        binary(Op::Div, |a: T, b| a / b);
        binary(Op::Rem, |a: T, b| a % b);
        binary(Op::Math(Math::Copysign), T::copysign);
        binary(Op::Complex, num_complex::Complex::<T>::new);
        // Adding zero takes the sign off a zero.
        binary(Op::ModFloor, |a: T, b| b.signum() * (a * b.signum()).rem_euclid(b) + 0.0);
        for (a, b) in pairs::<T>() {
            // Rust does not say which zero is the lesser.
            if a != 0.0 || b != 0.0 {
                check(Op::Min, &[a, b], a.min(b));
                check(Op::Max, &[a, b], a.max(b));
            }
            for c in [-(a * b), 1.0, T::MIN_POSITIVE, T::NEG_INFINITY] {
                check(Op::Math(Math::Fma), &[a, b, c], a.mul_add(b, c));
            }
        }
    });
    // An atomic update can compute in the types that are otherwise only stored.
    for_types!(T in [f16, bf16] {
        binary(Op::Add, |a: T, b| T::from_f32(a.to_f32() + b.to_f32()));
        binary(Op::Mul, |a: T, b| T::from_f32(a.to_f32() * b.to_f32()));
    });
}

#[test]
fn a_float_quotient_is_rounded_down_exactly() {
    for_types!(T in [f32, f64] {
        // Each is a whole number of 2^-60, which makes the quotient one of integers.
        let sizes: [T; 11] = [0.1, 0.3, 0.5, 0.7, 1.0, 3.0, 6.0, 7.0, 360.0, 123456.7, 1e6];
        let whole = |x: T| (x * (1u64 << 60) as T) as i128;
        for (a, b) in sizes.into_iter().flat_map(|a| sizes.map(|b| (a, b))) {
            for a in [a, -a] {
                let floor = whole(a).div_euclid(whole(b)) as T;
                check(Op::DivFloor, &[a, b], floor);
                check(Op::DivFloor, &[-a, -b], floor);
            }
        }
        let (tiny, huge, infinite) = (T::MIN_POSITIVE, T::MAX, T::INFINITY);
        for (a, b, floor) in [
            (-tiny, huge, -1.0), (tiny, huge, 0.0), (-1.0, infinite, -1.0), (1.0, infinite, 0.0),
            (huge, tiny, infinite), (1.0, 0.0, infinite), (-infinite, 2.0, -infinite), (0.0, 0.0, T::NAN),
        ] {
            check::<T, T>(Op::DivFloor, &[a, b], floor);
        }
    });
}

#[test]
fn casts() {
    for_types!(To in [i8, i16, i32, i64, u8, u16, u32, u64, f32, f64] {
        for_types!(From in [i8, i16, i32, i64, u8, u16, u32, u64, f32, f64] {
            unary(Op::Cast, |x: From| x as To);
        });
        for_types!(From in [f16, bf16] { unary(Op::Cast, |x: From| x.to_f32() as To); });
        unary(Op::Cast, |x: bool| u8::from(x) as To);
    });
    for_types!(From in [i8, i16, i32, i64, u8, u16, u32, u64, f32, f64] {
        unary(Op::Cast, |x: From| x != From::default());
        unary(Op::Cast, |x: From| Complex32::new(x as f32, 0.0));
        unary(Op::Cast, |x: From| Complex64::new(x as f64, 0.0));
    });
    for_types!(Half in [f16, bf16] {
        unary(Op::Cast, |x: Half| x.to_f32() != 0.0);
        unary(Op::Cast, |x: Half| Complex32::new(x.to_f32(), 0.0));
        unary(Op::Cast, |x: Half| Complex64::new(x.to_f64(), 0.0));
        unary(Op::Cast, |x: bool| if x { Half::ONE } else { Half::ZERO });
        unary(Op::Cast, Half::from_f32);
        for_types!(From in [i8, i16, u8, u16, f16, bf16] {
            unary(Op::Cast, |x: From| Half::from_f32(x.into()));
        });
    });
    for_types!(T in [Complex32, Complex64] {
        unary(Op::Cast, |z: T| z.re != 0.0 || z.im != 0.0);
        unary(Op::Cast, |z: T| Complex32::new(z.re as f32, z.im as f32));
        unary(Op::Cast, |z: T| Complex64::new(z.re as f64, z.im as f64));
        unary(Op::Cast, |x: bool| T::new(x.into(), 0.0));
    });
}

#[test]
fn a_cast_to_16_bits_rounds_once() {
    for_types!(T in [f16, bf16] {
        for bits in (0..T::MAX.to_bits()).step_by(37) {
            let (below, above) = (T::from_bits(bits), T::from_bits(bits + 1));
            let (tie, even) = (below.to_f64().midpoint(above.to_f64()), T::from_bits((bits + 1) & !1));
            for (x, nearest) in [(tie.next_down(), below), (tie, even), (tie.next_up(), above)] {
                check(Op::Cast, &[x], nearest);
                check(Op::Cast, &[-x], -nearest);
            }
            for (by, nearest) in [(-1, below), (0, even), (1, above)] {
                if tie.fract() == 0.0 && tie < 9e18 {
                    let whole = tie as i64 + by;
                    check(Op::Cast, &[whole as u64], nearest);
                    check(Op::Cast, &[-whole], -nearest);
                    i32::try_from(whole).into_iter().for_each(|x| check(Op::Cast, &[x], nearest));
                    u32::try_from(whole).into_iter().for_each(|x| check(Op::Cast, &[x], nearest));
                }
            }
        }
        check(Op::Cast, &[f64::MAX], T::INFINITY);
        check(Op::Cast, &[f64::NEG_INFINITY], T::NEG_INFINITY);
        check(Op::Cast, &[-5e-324], T::NEG_ZERO);
        check(Op::Cast, &[f64::NAN], T::NAN);
    });
}

#[test]
fn values_are_stored_as_rust_stores_them() {
    for_types!(T in [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex32, Complex64] {
        for x in T::edges() {
            assert!(identical(&Value::read(bytemuck::bytes_of(&x), T::TYPE), &x.value()), "{x:?}");
            let mut stored = T::default();
            x.value().write(bytemuck::bytes_of_mut(&mut stored), T::TYPE);
            assert!(identical(&stored.value(), &x.value()), "{x:?}");
        }
    });
}

#[test]
fn vectors_work_lane_by_lane() {
    fn vector<T: Element>(lanes: [T; 3]) -> Value {
        Value::Vector(lanes.map(T::value).into())
    }
    let of = |scalar| Type::Vector(scalar, 3);
    let (a, b, mask) =
        (vector([i8::MIN, 7, -1]), vector([-1i8, 0, 9]), vector([true, false, true]));
    let lanes = [1.5f32, -3e9, f32::NAN];
    for (op, operands, ty, expected) in [
        (Op::Div, vec![a.clone(), b.clone()], of(Scalar::I8), vector([i8::MIN, 0, 0])),
        (Op::Shl, vec![a.clone(), b.clone()], of(Scalar::I8), vector([0i8, 7, -2])),
        (Op::Lt, vec![a.clone(), b.clone()], of(Scalar::Bool), mask.clone()),
        (Op::Blend, vec![mask, a.clone(), b], of(Scalar::I8), vector([i8::MIN, 0, -1])),
        (Op::Cast, vec![vector(lanes)], of(Scalar::I32), vector(lanes.map(|x| x as i32))),
        (Op::Cast, vec![(-1i8).value()], of(Scalar::U16), vector([u16::MAX; 3])),
        (Op::Vector, [i8::MIN, 7, -1].map(i8::value).into(), of(Scalar::I8), a.clone()),
        (Op::Lane(1), vec![a], i8::TYPE, 7i8.value()),
    ] {
        assert_eq!(apply(op, &operands, ty, &mut false), expected, "{op:?}");
    }
}

#[test]
fn a_reductions_identity_changes_no_term() {
    for_types!(T in [i8, i16, i32, i64, u8, u16, u32, u64, f32, f64] {
        for op in [ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min, ReduceOp::Max] {
            for x in T::edges().into_iter().filter(|x| x.partial_cmp(x).is_some()) {
                assert_eq!(combine(op, identity(op, T::TYPE), x.value(), T::TYPE), x.value(), "{op:?}");
            }
        }
    });
    for (op, x) in
        [ReduceOp::Any, ReduceOp::All].into_iter().flat_map(|op| [(op, false), (op, true)])
    {
        assert_eq!(combine(op, identity(op, Type::BOOL), x.value(), Type::BOOL), x.value());
    }
}

#[test]
fn the_first_extreme_wins_in_either_order() {
    for_types!(T in [i8, u64, f32] {
        let ty = Type::Ranked(T::TYPE.scalar());
        let is_number = |term: &&(T, i64)| term.0.partial_cmp(&term.0).is_some();
        for ((a, b), at) in pairs::<T>().into_iter().zip([-2, -1, 0].into_iter().cycle()) {
            let terms = [(a, at), (b, at + 1)];
            let ranked = terms.map(|(x, at)| apply(Op::Rank, &[x.value(), at.value()], ty, &mut false));
            for (op, second_is_better) in [(ReduceOp::ArgMin, b < a), (ReduceOp::ArgMax, b > a)] {
                let first = terms.iter().skip(second_is_better.into()).find(is_number);
                for order in [[0, 1], [1, 0]] {
                    let both = [order.iter().fold(identity(op, ty), |so_far, at| combine(op, so_far, ranked[*at].clone(), ty))];
                    let part = |op, ty| apply(op, &both, ty, &mut false);
                    assert_eq!(part(Op::RankedPosition, Type::INDEX), first.map_or(-1, |term| term.1).value());
                    assert!(first.is_none_or(|term| part(Op::RankedValue, T::TYPE) == term.0.value()));
                }
            }
        }
    });
}

#[test]
fn an_atomic_update_computes_in_its_values_type() {
    for (old, x) in
        u8::edges().into_iter().flat_map(|old| i32::edges().into_iter().map(move |x| (old, x)))
    {
        let got = update(Op::Max, &old.value(), x.value(), i32::TYPE, u8::TYPE);
        assert_eq!(got, (i32::from(old).max(x) as u8).value());
    }
}
