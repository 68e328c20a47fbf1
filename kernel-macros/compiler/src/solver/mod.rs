//! Questions about sets of integer points, answered exactly.
//!
//! Nearly all are settled here, by intervals, substitution and elimination on sparse rows.
//! [`integer`] decides the conjunctions that those leave open.

#![allow(
    clippy::redundant_pattern_matching,
    reason = "unoptimised, a pattern is cheaper than the call that clippy prefers"
)]

mod budget;
mod eliminate;
mod facts;
mod formula;
mod hard;
pub mod integer;
mod project;
mod row;
mod search;
mod shortcuts;
mod simplify;
mod system;
#[cfg(test)]
mod tests;

pub use shortcuts::clash;

use budget::Budget;
use facts::Facts;
use formula::{Columns, Formula};
use kernel_ir::{Aff, Atom, Cond, Var};
use row::{Row, narrow};
use search::Search;
use shortcuts::plainly_follows;
use std::collections::BTreeMap;

/// A value for each variable of a question.
pub type Point = BTreeMap<Var, i64>;

/// Answers under fixed facts about the sizes. It raises a `Limit` if one question costs too much,
/// or all of them together do.
///
/// Variables need not be in any table: a caller may make copies by adding an offset.
pub struct Solver {
    facts: Facts,
    budget: Budget,
    /// Whether no sizes meet the facts, so that every set is empty.
    contradictory: bool,
}

impl Solver {
    pub fn new(facts: Cond) -> Solver {
        let (facts, budget) = (Facts::new(&facts), Budget::starting_at(budget::STEPS));
        let contradictory = (0..facts.groups.len()).any(|group| {
            let mut columns = Columns::new(&facts, &budget);
            columns.include(group);
            Search::under(&columns, None).refuted()
        });
        Solver { facts, budget, contradictory }
    }

    fn question(&self) -> Columns<'_> {
        Columns::new(&self.facts, &self.budget)
    }

    pub fn is_empty(&self, set: &Cond) -> bool {
        self.implies(set, &Cond::FALSE)
    }

    /// A point of the set, with values as near zero as is cheap to find. It has a value for each
    /// variable of the facts too.
    pub fn sample(&self, set: &Cond) -> Option<Point> {
        if self.is_empty(set) {
            return None;
        }
        let mut columns = self.question();
        let set = columns.formula(set);
        (0..self.facts.groups.len()).for_each(|group| columns.include(group));
        let values = Search::under(&columns, None).with(&set, true).point()?;
        let vars = columns.atoms.iter().zip(values).filter_map(|(atom, value)| match atom {
            Some(Atom::Var(var)) => Some((*var, narrow(value))),
            _ => None,
        });
        Some(vars.collect())
    }

    pub fn implies(&self, context: &Cond, claim: &Cond) -> bool {
        if self.contradictory || context.is_false() || claim.is_true() {
            return true;
        }
        let known = context.conjuncts();
        let open: Vec<&Cond> =
            claim.conjuncts().iter().filter(|part| !plainly_follows(known, part)).collect();
        if open.is_empty() {
            return true;
        }
        let mut columns = self.question();
        let context = columns.formula(context);
        let negated = match open[..] {
            [only] => columns.formula(only),
            _ => Formula::And(open.iter().map(|part| columns.formula(part)).collect()),
        };
        let mut search = Search::under(&columns, None);
        search.assume(&context, true);
        if !claim.is_false() {
            search.assume(&negated, false);
        }
        search.refuted()
    }

    /// A condition that agrees with `set` wherever `context` holds, and is simpler if it can be.
    pub fn simplify(&self, set: &Cond, context: &Cond) -> Cond {
        if set.is_true() || set.is_false() {
            return set.clone();
        }
        let mut columns = self.question();
        let (context, set) = (columns.formula(context), columns.formula(set));
        let mut search = Search::under(&columns, None);
        search.assume(&context, true);
        search.settle();
        if self.contradictory || search.clone().easily_refuted() {
            return Cond::FALSE;
        }
        columns.cond(&simplify::simplify(&set, &search))
    }

    /// The least and greatest value over the set and all sizes; `None` on a side with no limit,
    /// and `(Some(0), Some(-1))` for an empty set.
    pub fn range(&self, set: &Cond, value: &Aff) -> (Option<i64>, Option<i64>) {
        let mut columns = self.question();
        let (set, value) = (columns.formula(set), columns.row(value));
        let column = columns.add(None);
        let mut search = Search::under(&columns, Some(&|other| other == column));
        search.assume(&set, true);
        search.system.require_zero(&value.combine(1, &Row::single(column, 1, 0), -1));
        search.settle();
        match (search.clone().maximum(column, -1), search.maximum(column, 1)) {
            (Some(least), Some(greatest)) if !self.contradictory => {
                (least.map(|least| narrow(-least)), greatest.map(narrow))
            }
            _ => (Some(0), Some(-1)),
        }
    }
}
