//! The one function that derivatives need and kernels lack.

use crate::compose::values::{add, compare, div, like, math, mul, or_zero, select, sub};
use kernel_ir::{Expr, Math, Op};
use std::f64::consts::PI;

/// From here on, the series is exact to the last digit of an `f64`.
const SHIFT: usize = 10;
/// The Bernoulli numbers `B(2k)`, each over `2k`.
const SERIES: [f64; 7] = [
    1.0 / 12.0,
    -1.0 / 120.0,
    1.0 / 252.0,
    -1.0 / 240.0,
    1.0 / 132.0,
    -691.0 / 32760.0,
    1.0 / 12.0,
];

/// The derivative of `lgamma`. It is made of plain operations, so it has derivatives too.
pub fn digamma(x: Expr) -> Expr {
    let number = |value: f64| like(value, &x);
    let is_negative = || compare(Op::Lt, x.clone(), number(0.0));
    let reflected = select(is_negative(), sub(number(1.0), x.clone()), x.clone());
    let shifted = |by: usize| add(reflected.clone(), number(by as f64));
    let step = div(number(1.0), mul(shifted(SHIFT), shifted(SHIFT)));
    let series =
        SERIES.iter().rfold(number(0.0), |rest, term| mul(step.clone(), add(number(*term), rest)));
    let far = sub(sub(math(Math::Log, shifted(SHIFT)), div(number(0.5), shifted(SHIFT))), series);
    let near = (0..SHIFT).rfold(far, |value, by| sub(value, div(number(1.0), shifted(by))));
    // The tangent has period 1 in `x`, and is more exact near 0.
    let angle = mul(number(PI), sub(x.clone(), math(Math::Round, x.clone())));
    sub(near, or_zero(is_negative(), div(number(PI), math(Math::Tan, angle))))
}
