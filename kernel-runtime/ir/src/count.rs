//! Counts that are known at launch and need not be affine: strides and lengths of storage.

use crate::{Aff, Bound, Var, Vars};
use serde::{Deserialize, Serialize};

/// The arithmetic that laying out an array takes, on numbers or on formulas.
pub trait Quantity: Clone {
    fn constant(value: i64) -> Self;
    fn times(&self, other: &Self) -> Self;
    /// Division by a positive constant, rounded up.
    fn div_ceil(&self, divisor: i64) -> Self;
}

/// `None` is a number that does not fit in 64 bits.
impl Quantity for Option<i64> {
    fn constant(value: i64) -> Self {
        Some(value)
    }

    fn times(&self, other: &Self) -> Self {
        (*self)?.checked_mul((*other)?)
    }

    fn div_ceil(&self, divisor: i64) -> Self {
        Some(num_integer::div_ceil((*self)?, divisor))
    }
}

/// A formula in the sizes. The [`Quantity`] methods keep it a `Bound` for as long as it is affine.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Count {
    Bound(Bound),
    /// A negative factor is an empty range, and counts as zero.
    Product(Box<[Count; 2]>),
    DivCeil(Box<Count>, i64),
    Sum(Vec<Count>),
    /// Zero if there is none.
    Max(Vec<Count>),
}

impl Count {
    pub fn as_aff(&self) -> Option<&Aff> {
        match self {
            Count::Bound(bound) => bound.as_aff(),
            _ => None,
        }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.as_aff()?.as_constant()
    }

    /// The value, or `None` where it does not fit in 64 bits.
    pub fn eval(&self, value: &dyn Fn(Var) -> i64) -> Option<i64> {
        match self {
            Count::Bound(bound) => bound.eval(value),
            Count::Product(pair) => {
                pair[0].eval(value)?.max(0).checked_mul(pair[1].eval(value)?.max(0))
            }
            Count::DivCeil(count, divisor) => Quantity::div_ceil(&count.eval(value), *divisor),
            Count::Sum(parts) => {
                parts.iter().try_fold(0, |s: i64, p| s.checked_add(p.eval(value)?))
            }
            Count::Max(parts) => parts.iter().try_fold(0, |m, p| Some(p.eval(value)?.max(m))),
        }
    }

    pub fn show(&self, vars: &Vars) -> String {
        let list = |parts: &[Count]| parts.iter().map(|p| p.show(vars)).collect::<Vec<_>>();
        let factor = |count: &Count| match count.show(vars) {
            text if text.contains(' ') => format!("({text})"),
            text => text,
        };
        match self {
            Count::Bound(bound) => bound.show(vars),
            Count::Product(pair) => format!("{}*{}", factor(&pair[0]), factor(&pair[1])),
            Count::DivCeil(count, divisor) => format!("ceil({}/{divisor})", factor(count)),
            Count::Sum(parts) => list(parts).join(" + "),
            Count::Max(parts) => format!("max({})", list(parts).join(", ")),
        }
    }
}

impl Quantity for Count {
    fn constant(value: i64) -> Count {
        Count::Bound(value.into())
    }

    fn times(&self, other: &Count) -> Count {
        match (self, self.as_constant(), other, other.as_constant()) {
            (count, _, _, Some(1)) | (_, Some(1), count, _) => count.clone(),
            (Count::Bound(bound), _, _, Some(by)) | (_, Some(by), Count::Bound(bound), _)
                if by >= 0 =>
            {
                Count::Bound(bound.map(&|aff| aff.clone() * by))
            }
            _ => Count::Product(Box::new([self.clone(), other.clone()])),
        }
    }

    fn div_ceil(&self, divisor: i64) -> Count {
        match self {
            _ if divisor == 1 => self.clone(),
            Count::Bound(bound) => Count::Bound(bound.map(&|aff| aff.div_ceil(divisor))),
            _ => Count::DivCeil(Box::new(self.clone()), divisor),
        }
    }
}

impl<T: Into<Bound>> From<T> for Count {
    fn from(value: T) -> Count {
        Count::Bound(value.into())
    }
}
