//! Integers of any size, and rows of them. Nearly all fit in 128 bits, and those allocate nothing.

use Number::{Large, Small};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{FromPrimitive, Signed, ToPrimitive};
use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};

/// How many steps an operation on a large number counts as, for each 128 bits of it.
const LARGE_STEPS: usize = 12;

/// A value has one form: it is `Small` if both it and its negative fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Number {
    Small(i128),
    Large(Box<BigInt>),
}

pub const ZERO: Number = Small(0);
pub const ONE: Number = Small(1);

impl From<BigInt> for Number {
    fn from(value: BigInt) -> Number {
        match value.to_i128() {
            Some(small) if small != i128::MIN => Small(small),
            _ => Large(Box::new(value)),
        }
    }
}

impl From<i128> for Number {
    fn from(value: i128) -> Number {
        if value == i128::MIN { BigInt::from(value).into() } else { Small(value) }
    }
}

impl Number {
    fn big(&self) -> BigInt {
        match self {
            Small(value) => BigInt::from(*value),
            Large(value) => (**value).clone(),
        }
    }

    pub fn to_i64(&self) -> Option<i64> {
        match self {
            Small(value) => i64::try_from(*value).ok().filter(|value| *value != i64::MIN),
            Large(_) => None,
        }
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Small(value) => *value as f64,
            Large(value) => value.to_f64().unwrap_or(f64::NAN),
        }
    }

    /// The nearest integer to a finite float.
    pub fn from_f64(value: f64) -> Option<Number> {
        match value.round() {
            whole @ -1e30..1e30 => Some(Small(whole as i128)),
            whole => BigInt::from_f64(whole).map(Number::from),
        }
    }

    pub fn sign(&self) -> i8 {
        match self {
            Small(0) => 0,
            Small(1..) => 1,
            Large(value) if value.is_positive() => 1,
            _ => -1,
        }
    }

    pub fn abs(&self) -> Number {
        if self.sign() < 0 { -self } else { self.clone() }
    }

    /// Rounds down; the divisor is positive.
    pub fn div_floor(&self, divisor: &Number) -> Number {
        match (self, divisor) {
            (Small(value), Small(divisor)) => Small(value.div_euclid(*divisor)),
            _ => self.big().div_floor(&divisor.big()).into(),
        }
    }

    /// The remainder, which is not negative; the divisor is positive.
    pub fn modulo(&self, divisor: &Number) -> Number {
        self - &(&self.div_floor(divisor) * divisor)
    }

    /// Rounds to the nearest, and down from a half; the divisor is positive.
    pub fn div_nearest(&self, divisor: &Number) -> Number {
        (self + &(divisor - &ONE).div_floor(&Small(2))).div_floor(divisor)
    }

    pub fn gcd(&self, other: &Number) -> Number {
        match (self, other) {
            (Small(left), Small(right)) => Small(small_gcd(*left, *right)),
            (Small(0), large) | (large, Small(0)) => large.abs(),
            // The library's binary method is slow on numbers of unlike sizes.
            _ => other.gcd(&(self.big() % other.big()).into()),
        }
    }

    /// Sets it to `self * own + other * factor`, and says how many steps that took.
    pub fn combine(&mut self, own: &Number, other: &Number, factor: &Number) -> usize {
        if let (Small(value), Small(own), Small(other), Small(factor)) =
            (&mut *self, own, other, factor)
            && let (Some(left), Some(right)) = (value.checked_mul(*own), other.checked_mul(*factor))
            && let Some(sum) = left.checked_add(right)
            && sum != i128::MIN
        {
            *value = sum;
            return 1;
        }
        let sum = self.big() * own.big() + other.big() * factor.big();
        let steps = LARGE_STEPS * (1 + sum.bits() as usize / 128);
        *self = sum.into();
        steps
    }
}

fn small_gcd(mut left: i128, mut right: i128) -> i128 {
    while right != 0 {
        (left, right) = (right, left % right);
    }
    if left < 0 { -left } else { left }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $checked:ident) => {
        impl $trait for &Number {
            type Output = Number;
            fn $method(self, other: &Number) -> Number {
                match (self, other) {
                    (Small(left), Small(right)) if let Some(exact) = left.$checked(*right) => {
                        exact.into()
                    }
                    _ => $trait::$method(self.big(), other.big()).into(),
                }
            }
        }
    };
}

operator!(Add, add, checked_add);
operator!(Sub, sub, checked_sub);
operator!(Mul, mul, checked_mul);

impl Neg for &Number {
    type Output = Number;
    fn neg(self) -> Number {
        match self {
            Small(value) => Small(-*value),
            Large(_) => (-self.big()).into(),
        }
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Number) -> Ordering {
        match (self, other) {
            (Small(left), Small(right)) => left.cmp(right),
            _ => self.big().cmp(&other.big()),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Number) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Sets `row` to `row * own + other * factor`, and says how many steps that took.
pub fn combine(row: &mut [Number], own: &Number, other: &[Number], factor: &Number) -> usize {
    let (mut steps, mut at) = (row.len() / 4, 0);
    while at < row.len() {
        if !matches!((&row[at], &other[at]), (Small(0), Small(0))) {
            steps += row[at].combine(own, &other[at], factor);
        }
        at += 1;
    }
    steps
}

/// The greatest common divisor; zero if all are.
pub fn content(mut numbers: &[Number]) -> Number {
    let mut divisor = ZERO;
    while let [rest @ .., number] = numbers {
        match (&mut divisor, number) {
            (Small(1), _) => break,
            (_, Small(0)) => {}
            (Small(divisor), Small(number)) => *divisor = small_gcd(*number, *divisor),
            _ => divisor = number.gcd(&divisor),
        }
        numbers = rest;
    }
    divisor
}

/// Divides each by a positive number, rounding down.
pub fn divide(mut numbers: &mut [Number], divisor: &Number) {
    while let [number, rest @ ..] = numbers
        && !matches!(divisor, Small(1))
    {
        if !matches!(number, Small(0)) {
            *number = number.div_floor(divisor);
        }
        numbers = rest;
    }
}

pub fn negated(row: &[Number]) -> Vec<Number> {
    row.iter().map(Neg::neg).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_is_the_same_on_both_sides_of_128_bits() {
        let near = |bits: u32| (-1..=1).map(move |step: i32| (BigInt::from(1) << bits) + step);
        let sizes = [0, 2, 63, 64, 126, 127, 128, 200].into_iter().flat_map(near);
        let values: Vec<BigInt> = sizes.flat_map(|size: BigInt| [-size.clone(), size]).collect();
        for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
            let (x, y) = (&Number::from(a.clone()), &Number::from(b.clone()));
            assert_eq!([x + y, x - y, x * y, -x], [a + b, a - b, a * b, -a].map(Number::from));
            assert_eq!((x.gcd(y), x.cmp(y)), (a.gcd(b).into(), a.cmp(b)));
            let mut combined = x.clone();
            combined.combine(y, y, &ONE);
            assert_eq!(combined, Number::from(a * b + b));
            if b.is_positive() {
                assert_eq!(x.div_floor(y), a.div_floor(b).into());
                assert!((a - x.div_nearest(y).big() * b).abs() * 2 <= *b);
            }
        }
    }
}
