//! The values that a variant's index arithmetic can take, as formulas that a launch evaluates.

use crate::Var;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// Interval arithmetic that follows the code's own, with the sizes left open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexRanges {
    /// Each is in terms of those before it.
    pub formulas: Vec<Formula>,
    /// The results of all index arithmetic, each after a formula that is empty if it never runs.
    pub results: Vec<(FormulaId, IndexRange)>,
}

/// A position in [`IndexRanges::formulas`].
pub type FormulaId = u32;

/// A value of a formula plus one of `low..=high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IndexRange {
    pub formula: FormulaId,
    pub low: i128,
    pub high: i128,
}

/// An interval, which is empty if any operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Formula {
    Zero,
    /// A size, or the variable of a loop on the host.
    Parameter(Var),
    Sum(FormulaId, FormulaId),
    Multiple(FormulaId, i128),
    Product(IndexRange, IndexRange),
    /// By a positive divisor, rounded down.
    Quotient(IndexRange, i128),
    Min(IndexRange, IndexRange),
    Max(IndexRange, IndexRange),
    /// From the least of the first to the greatest of the second.
    Between(IndexRange, IndexRange),
    /// Zero, unless either is empty.
    Both(FormulaId, FormulaId),
}

/// The least and the greatest value.
type Interval = (i128, i128);

/// The limits of `a * b`. They saturate, which is far outside 64 bits.
pub fn interval_product(a: Interval, b: Interval) -> Interval {
    let corners =
        [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(x, y)| x.saturating_mul(y));
    corners.into_iter().fold((i128::MAX, i128::MIN), |(low, high), x| (low.min(x), high.max(x)))
}

impl IndexRanges {
    /// The least and greatest index that is computed, or `None` if one may not fit in 64 bits.
    pub fn extremes(
        &self,
        parameter: &dyn Fn(Var) -> RangeInclusive<i64>,
    ) -> Option<RangeInclusive<i64>> {
        let mut known: Vec<Option<Interval>> = Vec::with_capacity(self.formulas.len());
        for formula in &self.formulas {
            known.push(formula.interval(&known, parameter));
        }
        let reached = self.results.iter().filter(|(place, _)| known[*place as usize].is_some());
        let results = reached.filter_map(|(_, result)| result.interval(&known));
        let (least, greatest) = results.fold((0, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        Some(least.try_into().ok()?..=greatest.try_into().ok()?)
    }
}

/// Once an end has saturated, nothing is known.
fn sum(a: Interval, b: Interval) -> Interval {
    let ends = [a.0, a.1, b.0, b.1];
    match ends.contains(&i128::MIN) || ends.contains(&i128::MAX) {
        true => (i128::MIN, i128::MAX),
        false => (a.0.saturating_add(b.0), a.1.saturating_add(b.1)),
    }
}

impl IndexRange {
    fn interval(&self, known: &[Option<Interval>]) -> Option<Interval> {
        Some(sum(known[self.formula as usize]?, (self.low, self.high)))
    }
}

impl Formula {
    fn interval(
        &self,
        known: &[Option<Interval>],
        parameter: &dyn Fn(Var) -> RangeInclusive<i64>,
    ) -> Option<Interval> {
        let of = |id: FormulaId| known[id as usize];
        let pair = |a: IndexRange, b: IndexRange| a.interval(known).zip(b.interval(known));
        let interval = match *self {
            Formula::Zero => (0, 0),
            Formula::Parameter(var) => {
                let (least, greatest) = parameter(var).into_inner();
                (least.into(), greatest.into())
            }
            Formula::Sum(a, b) => sum(of(a)?, of(b)?),
            Formula::Multiple(a, factor) => interval_product(of(a)?, (factor, factor)),
            Formula::Product(a, b) => pair(a, b).map(|(a, b)| interval_product(a, b))?,
            Formula::Quotient(a, by) => {
                a.interval(known).map(|a| (a.0.div_euclid(by), a.1.div_euclid(by)))?
            }
            Formula::Min(a, b) => pair(a, b).map(|(a, b)| (a.0.min(b.0), a.1.min(b.1)))?,
            Formula::Max(a, b) => pair(a, b).map(|(a, b)| (a.0.max(b.0), a.1.max(b.1)))?,
            Formula::Between(a, b) => pair(a, b).map(|(a, b)| (a.0, b.1))?,
            Formula::Both(a, b) => of(a).and(of(b)).map(|_| (0, 0))?,
        };
        (interval.0 <= interval.1).then_some(interval)
    }
}
