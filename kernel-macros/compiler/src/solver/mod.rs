//! Questions about sets of integer points, answered exactly by isl.

use kernel_ir::{Aff, Bound, Cond, Var};
use std::collections::BTreeMap;

/// A value for each variable of a question.
pub type Point = BTreeMap<Var, i64>;

/// Answers under fixed facts about the sizes. A question that costs too much raises a `Limit`.
///
/// Variables need not be in any table: a caller may make copies by adding an offset.
pub struct Solver {
    _facts: Cond,
}

impl Solver {
    pub fn new(facts: Cond) -> Solver {
        Solver { _facts: facts }
    }

    pub fn is_empty(&self, _set: &Cond) -> bool {
        todo!()
    }

    /// A point of the set, with values as near zero as is cheap to find.
    pub fn sample(&self, _set: &Cond) -> Option<Point> {
        todo!()
    }

    pub fn implies(&self, _context: &Cond, _claim: &Cond) -> bool {
        todo!()
    }

    /// The points for which some values of the `hidden` variables satisfy `set`.
    pub fn project(&self, _set: &Cond, _hidden: &dyn Fn(Var) -> bool) -> Cond {
        todo!()
    }

    /// A condition that agrees with `set` wherever `context` holds, and is simpler if it can be.
    pub fn simplify(&self, _set: &Cond, _context: &Cond) -> Cond {
        todo!()
    }

    /// The least and greatest value over the set and all sizes; `None` on a side with no limit,
    /// and `(Some(0), Some(-1))` for an empty set.
    pub fn range(&self, _set: &Cond, _value: &Aff) -> (Option<i64>, Option<i64>) {
        todo!()
    }

    /// Limits `start..end` that hold `var` wherever `set` and `context` hold, free of `hidden`
    /// variables and without parts that `context` makes redundant. They are tight for a convex
    /// set and `0..0` for an empty one. `None` if `var` is unbounded.
    pub fn limits(
        &self,
        _set: &Cond,
        _var: Var,
        _hidden: &dyn Fn(Var) -> bool,
        _context: &Cond,
    ) -> Option<(Bound, Bound)> {
        todo!()
    }
}
