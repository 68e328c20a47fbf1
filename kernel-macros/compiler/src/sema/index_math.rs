//! Keeping arithmetic on indices affine, so that the solver can reason about it.

use super::context::Context;
use super::values::Value;
use crate::syntax::ast::Comparison;
use kernel_ir::{Aff, Atom, Cond, Limit, Op};

/// Arithmetic with larger numbers is more likely a hash than a subscript, and is left to wrap.
const LARGEST_COEFFICIENT: u64 = 1 << 32;
const LARGEST_CONSTANT: u64 = 1 << 56;
/// Past this many atoms, a value is computed on the device like any other.
const HEAVIEST_VALUE: usize = 48;
const HEAVIEST: usize = 1024;

/// The number of atoms, nested ones included.
fn weight(aff: &Aff) -> usize {
    let inner = |atom: &Atom| match atom {
        Atom::Var(_) => 0,
        Atom::Floor(inner, _) => weight(inner),
        Atom::Product { small, by, .. } => weight(small) + weight(by),
    };
    aff.terms().iter().map(|(atom, _)| 1 + inner(atom)).sum()
}

pub fn within_limit(aff: Aff) -> Aff {
    if weight(&aff) > HEAVIEST {
        Limit::exceeded(format!("this index arithmetic passes the limit of {HEAVIEST} terms"));
    }
    aff
}

fn largest_coefficient(aff: &Aff) -> u64 {
    aff.terms().iter().map(|term| term.1.unsigned_abs()).max().unwrap_or(0)
}

pub fn is_modest(aff: &Aff) -> bool {
    aff.constant.unsigned_abs() <= LARGEST_CONSTANT
        && largest_coefficient(aff) <= LARGEST_COEFFICIENT
        && weight(aff) <= HEAVIEST_VALUE
}

fn scaled(aff: &Aff, factor: i64) -> Option<Aff> {
    let size = largest_coefficient(aff).max(aff.constant.unsigned_abs());
    (size.checked_mul(factor.unsigned_abs())? <= LARGEST_CONSTANT).then(|| aff.clone() * factor)
}

/// `value` where `test` is positive, and 0 elsewhere.
fn where_positive(test: Aff, value: Aff) -> Aff {
    Aff::product(test, 2, value)
}

pub fn max(a: &Aff, b: &Aff) -> Aff {
    let excess = b.add_scaled(a, -1);
    where_positive(excess.clone(), excess) + a
}

pub fn min(a: &Aff, b: &Aff) -> Aff {
    a.clone() + b - max(a, b)
}

pub fn compare(comparison: Comparison, a: &Aff, b: &Aff) -> Cond {
    match comparison {
        Comparison::Eq => Cond::equal(a, b),
        Comparison::Ne => !Cond::equal(a, b),
        Comparison::Lt => Cond::less(a, b),
        Comparison::Le => Cond::at_most(a, b),
        Comparison::Gt => Cond::less(b, a),
        Comparison::Ge => Cond::at_most(b, a),
    }
}

impl Context<'_> {
    /// Whether `aff` is at least 0 just because sizes are.
    pub fn is_plainly_non_negative(&self, aff: &Aff) -> bool {
        aff.constant >= 0
            && aff.terms().iter().all(|(atom, coefficient)| {
                *coefficient > 0
                    && match atom {
                        Atom::Var(var) => self.declared.sizes.contains(var),
                        Atom::Floor(inner, _) => self.is_plainly_non_negative(inner),
                        Atom::Product { by, .. } => self.is_plainly_non_negative(by),
                    }
            })
    }

    /// An operation on two `i64`s as index arithmetic, if it is that.
    pub fn index_operation(&mut self, op: Op, left: &Value, right: &Value) -> Option<Aff> {
        let (a, b) = (left.as_aff().filter(is_modest)?, right.as_aff().filter(is_modest)?);
        let result = match op {
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Min => min(&a, &b),
            Op::Max => max(&a, &b),
            Op::Mul if a.as_constant().is_some() => scaled(&b, a.constant)?,
            Op::Mul => match self.constant_of(&b) {
                Some(factor) => scaled(&a, factor)?,
                None => scaled(&b, self.constant_of(&a)?)?,
            },
            Op::Shl => scaled(&a, 1 << self.constant_of(&b).filter(|by| (0..32).contains(by))?)?,
            Op::Shr => a.div_floor(1 << self.constant_of(&b).filter(|by| (0..32).contains(by))?),
            Op::And => a.mod_floor(
                b.as_constant().filter(|mask| *mask >= 0 && mask & (mask + 1) == 0)? + 1,
            ),
            Op::Div | Op::Rem | Op::DivFloor | Op::ModFloor => {
                let divisor = self
                    .constant_of(&b)
                    .filter(|d| (1..=LARGEST_COEFFICIENT).contains(&d.unsigned_abs()))?;
                let (sign, size) = (divisor.signum(), divisor.abs());
                let quotient = match op {
                    Op::DivFloor | Op::ModFloor => (a.clone() * sign).div_floor(size),
                    _ if self.is_plainly_non_negative(&a) => a.div_floor(size) * sign,
                    // Truncation rounds negative numbers up. The second walk drops the correction
                    // wherever the domain rules them out.
                    _ => {
                        (where_positive(-a.clone(), Aff::from(size - 1)) + &a).div_floor(size)
                            * sign
                    }
                };
                if matches!(op, Op::Div | Op::DivFloor) {
                    quotient
                } else {
                    a - scaled(&quotient, divisor)?
                }
            }
            _ => return None,
        };
        is_modest(&result).then_some(result)
    }

    /// The value of `aff` if it is constant, perhaps only in this use of a rule.
    fn constant_of(&mut self, aff: &Aff) -> Option<i64> {
        aff.as_constant().or_else(|| {
            let constant = self.with_constant_params(aff).as_constant()?;
            self.expression.specialised = true;
            Some(constant)
        })
    }

    pub fn with_constant_params(&self, aff: &Aff) -> Aff {
        aff.substitute(&|var| self.expression.constant_params.get(&var).cloned())
    }
}
