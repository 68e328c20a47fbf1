//! The operations that are only right to within rounding.

use super::*;
use std::f64::consts::{FRAC_PI_2, LN_2, PI};

/// Within a few units in the last place of `ty`.
#[track_caller]
fn check_near(op: Op, operands: &[Value], ty: Type, expected: Complex64) {
    let got = apply(op, operands, ty, &mut false).to_complex();
    let (expected, epsilon) = match ty.scalar().real() {
        Scalar::F32 => (
            Complex64::new((expected.re as f32).into(), (expected.im as f32).into()),
            f32::EPSILON.into(),
        ),
        _ => (expected, f64::EPSILON),
    };
    let near = expected.is_finite() && (got - expected).norm() <= 8.0 * epsilon * expected.norm();
    let same = got == expected || got.is_nan() && expected.is_nan();
    assert!(near || same, "{op:?} of {operands:?} is {got}, not {ty} {expected}");
}

#[test]
fn real_functions() {
    type Function = fn(f64) -> f64;
    // Rust's own overflow on the way for the largest numbers.
    let asinh = |x: f64| if x.abs() > 1e9 { (x.abs().ln() + LN_2).copysign(x) } else { x.asinh() };
    let acosh = |x: f64| if x > 1e9 { x.ln() + LN_2 } else { x.acosh() };
    #[rustfmt::skip]
    let functions: [(Math, Function); 20] = [
        (Math::Exp, f64::exp), (Math::Exp2, f64::exp2), (Math::Expm1, f64::exp_m1),
        (Math::Log, f64::ln), (Math::Log2, f64::log2), (Math::Log10, f64::log10),
        (Math::Log1p, f64::ln_1p), (Math::Cbrt, f64::cbrt), (Math::Rsqrt, |x| x.sqrt().recip()),
        (Math::Sin, f64::sin), (Math::Cos, f64::cos), (Math::Tan, f64::tan),
        (Math::Asin, f64::asin), (Math::Acos, f64::acos), (Math::Atan, f64::atan),
        (Math::Sinh, f64::sinh), (Math::Cosh, f64::cosh), (Math::Tanh, f64::tanh),
        (Math::Asinh, asinh), (Math::Acosh, acosh),
    ];
    for_types!(T in [f32, f64] {
        let wide = |x: T| x.value().to_complex().re;
        let real = |op, operands: &[T], expected: f64| {
            let operands: Vec<Value> = operands.iter().map(|each| each.value()).collect();
            check_near(op, &operands, T::TYPE, expected.into());
        };
        for (function, rust) in functions.into_iter().chain([(Math::Atanh, f64::atanh as Function)]) {
            T::edges().into_iter().for_each(|x| real(Op::Math(function), &[x], rust(wide(x))));
        }
        for (a, b) in pairs::<T>() {
            real(Op::Math(Math::Pow), &[a, b], wide(a).powf(wide(b)));
            real(Op::Math(Math::Atan2), &[a, b], wide(a).atan2(wide(b)));
            real(Op::Math(Math::Hypot), &[a, b], wide(a).hypot(wide(b)));
        }
        // Rust has none of the rest, so these are from their definitions and power series.
        let factorial = |n: i32| (1..=n).map(f64::from).product::<f64>();
        let series = |term: &dyn Fn(i32) -> f64| (0..20).map(|k| (-1f64).powi(k) * term(k)).sum::<f64>();
        let erf = series(&|k| 0.5f64.powi(2 * k + 1) / factorial(k) / f64::from(2 * k + 1)) * 2.0 / PI.sqrt();
        for (function, x, expected) in [
            (Math::Erf, 0.5, erf), (Math::Erf, T::NEG_INFINITY, -1.0), (Math::Erf, 0.0, 0.0),
            (Math::Erfc, 0.5, 1.0 - erf), (Math::Erfc, T::NEG_INFINITY, 2.0), (Math::Erfc, T::MAX, 0.0),
            (Math::Tgamma, 11.0, factorial(10)), (Math::Tgamma, -0.5, -2.0 * PI.sqrt()),
            (Math::Tgamma, -0.0, f64::NEG_INFINITY), (Math::Tgamma, -1.0, f64::NAN),
            (Math::Lgamma, 11.0, factorial(10).ln()), (Math::Lgamma, 1.0, 0.0),
            (Math::Lgamma, -0.5, (2.0 * PI.sqrt()).ln()), (Math::Lgamma, 0.0, f64::INFINITY),
        ] {
            real(Op::Math(function), &[x], expected);
        }
        let j = |n: i32| series(&|k| 0.5f64.powi(2 * k + n) / factorial(k) / factorial(k + n));
        let harmonic = |k: i32| (1..=k).map(|m| 1.0 / f64::from(m)).sum::<f64>();
        let tail = series(&|k| harmonic(k) * 0.25f64.powi(k) / factorial(k).powi(2));
        let y0 = 2.0 / PI * ((0.577_215_664_901_532_9 - LN_2) * j(0) - tail);
        for (op, order, x, expected) in [
            (Op::BesselJ, 0, 0.0, 1.0), (Op::BesselJ, 2, 1.0, j(2)), (Op::BesselJ, -3, 1.0, -j(3)),
            (Op::BesselJ, 1, -1.0, -j(1)), (Op::BesselY, 0, 1.0, y0), (Op::BesselY, 0, -1.0, f64::NAN),
            (Op::BesselY, 1, 1.0, (j(1) * y0 - 2.0 / PI) / j(0)), (Op::BesselY, 1, 0.0, f64::NEG_INFINITY),
        ] {
            check_near(op, &[Value::Signed(order), Value::Float(x)], T::TYPE, expected.into());
        }
    });
}

#[test]
fn complex_arithmetic() {
    for_types!(T in [Complex32, Complex64] {
        unary(Op::Neg, |z: T| T::new(-z.re, -z.im));
        unary(Op::Conj, |z: T| T::new(z.re, -z.im));
        unary(Op::Re, |z: T| z.re);
        unary(Op::Im, |z: T| z.im);
        unary(Op::IsNan, |z: T| z.re.is_nan() || z.im.is_nan());
        unary(Op::IsInfinite, |z: T| z.re.is_infinite() || z.im.is_infinite());
        binary(Op::Eq, |a: T, b| a.re == b.re && a.im == b.im);
        binary(Op::Ne, |a: T, b| a.re != b.re || a.im != b.im);
        binary(Op::Add, |a: T, b| T::new(a.re + b.re, a.im + b.im));
        binary(Op::Sub, |a: T, b| T::new(a.re - b.re, a.im - b.im));
        for (a, b) in pairs::<T>().into_iter().filter(|(a, b)| a.is_finite() && b.is_finite()) {
            let operands = [a.value(), b.value()];
            let [a, b] = operands.each_ref().map(Value::to_complex);
            let product = Complex64::new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
            check_near(Op::Mul, &operands, T::TYPE, product);
            check_near(Op::Div, &operands, T::TYPE, a * b.conj() / b.norm_sqr());
            check_near(Op::Abs, &operands[..1], T::TYPE, a.re.hypot(a.im).into());
        }
    });
}

#[test]
fn complex_functions() {
    let (z, i, infinite) = (Complex64::new, Complex64::I, f64::INFINITY);
    let exp = |w: Complex64| z(w.im.cos(), w.im.sin()) * w.re.exp();
    let (sinh, cosh) =
        (|w: Complex64| (exp(w) - exp(-w)) / 2.0, |w: Complex64| (exp(w) + exp(-w)) / 2.0);
    let mut cases = vec![
        (Math::Sqrt, z(-4.0, 0.0), z(0.0, 2.0)),
        (Math::Sqrt, z(-4.0, -0.0), z(0.0, -2.0)),
        (Math::Sqrt, z(0.0, 0.0), z(0.0, 0.0)),
        (Math::Sqrt, z(-1.0, infinite), z(infinite, infinite)),
        (Math::Log, z(-1.0, -0.0), z(0.0, -PI)),
        (Math::Log, z(0.0, 0.0), z(-infinite, 0.0)),
        (Math::Exp, z(-infinite, 1.0), z(0.0, 0.0)),
        (Math::Exp, z(1000.0, 0.0), z(infinite, 0.0)),
        (Math::Tanh, z(1000.0, 1.0), z(1.0, 0.0)),
        (Math::Tanh, z(-400.0, 0.0), z(-1.0, 0.0)),
        (Math::Tan, z(1.0, -1000.0), z(0.0, -1.0)),
        (Math::Tan, z(FRAC_PI_2, 0.0), z(FRAC_PI_2.tan(), 0.0)),
    ];
    for w in [z(0.5, 1.5), z(-2.0, 0.25), z(3.0, -1.0)] {
        let (sin, cos) = (sinh(i * w) / i, cosh(i * w));
        cases.extend([
            (Math::Exp, w, exp(w)),
            (Math::Log, exp(w), w),
            (Math::Sqrt, w * w, w * w.re.signum()),
        ]);
        cases.extend([(Math::Sin, w, sin), (Math::Cos, w, cos), (Math::Tan, w, sin / cos)]);
        cases.extend([
            (Math::Sinh, w, sinh(w)),
            (Math::Cosh, w, cosh(w)),
            (Math::Tanh, w, sinh(w) / cosh(w)),
        ]);
    }
    for ty in [Complex32::TYPE, Complex64::TYPE] {
        for (function, operand, expected) in &cases {
            check_near(Op::Math(*function), &[operand.value()], ty, *expected);
        }
        let (zero, one, pow) = (z(0.0, 0.0), z(1.0, 0.0), Op::Math(Math::Pow));
        for (op, a, b, expected) in [
            (pow, zero, zero, one),
            (pow, zero, z(2.0, 0.0), zero),
            (pow, z(1.0, 1.0), z(2.0, 0.0), z(0.0, 2.0)),
            (pow, i, i, (-FRAC_PI_2).exp().into()),
            (Op::Div, z(1e300, 1e300), z(1e300, -1e300), i),
            (Op::Div, z(0.0, 1e-310), z(1e-310, 0.0), i),
            (Op::Div, z(1.0, 2.0), z(infinite, 0.0), zero),
        ] {
            check_near(op, &[a.value(), b.value()], ty, expected);
        }
    }
}
