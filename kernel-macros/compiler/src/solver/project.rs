//! Removing variables from a set: exactly, or to find a loop's limits.

use super::Solver;
use super::budget::Budget;
use super::eliminate::Shadow;
use super::formula::{Columns, Formula};
use super::integer::Piece;
use super::row::{Int, Row, narrow};
use super::search::Search;
use super::simplify::always;
use super::system::System;
use kernel_ir::{Aff, Bound, Cond, Limit, Var};

impl Solver {
    /// The points for which some values of the `hidden` variables satisfy `set`.
    pub fn project(&self, set: &Cond, hidden: &dyn Fn(Var) -> bool) -> Cond {
        let (bound, free): (Vec<&Cond>, Vec<&Cond>) =
            set.conjuncts().iter().partition(|part| part.any_var(hidden));
        if bound.is_empty() {
            return set.clone();
        }
        let mut columns = self.question();
        let bound: Vec<Formula> = bound.into_iter().map(|part| columns.formula(part)).collect();
        let is_hidden = |column| columns.depends(column, hidden);
        let mut search = Search::under(&columns, Some(&|column| !is_hidden(column)));
        if !columns.known.iter().any(|fact| fact.any_column(&is_hidden)) {
            search.relax(&is_hidden);
        }
        search.assume_all(&bound, true);
        let cases = Cond::any(search.cases().iter().map(|case| exact_shadow(case, &columns)));
        let free = Cond::all(free.into_iter().cloned());
        let cases = self.simplify(&cases, &free);
        free & cases
    }

    /// Limits `start..end` that hold `var` wherever `set` and `context` hold, free of `hidden`
    /// variables and without parts that `context` makes redundant. They are tight for a convex
    /// set and `0..0` for an empty one. `None` if `var` is unbounded.
    pub fn limits(
        &self,
        set: &Cond,
        var: Var,
        hidden: &dyn Fn(Var) -> bool,
        context: &Cond,
    ) -> Option<(Bound, Bound)> {
        let own = Aff::from(var);
        let mut columns = self.question();
        let column = columns.row(&own).terms[0].column;
        let context: Vec<Formula> =
            context.conjuncts().iter().map(|c| columns.formula(c)).collect();
        let set = columns.formula(set);
        let inner: Vec<bool> = (0..columns.atoms.len())
            .map(|at| columns.depends(at, &|other| other == var || hidden(other)))
            .collect();

        let mut whole = Search::under(&columns, Some(&|at| at == column || !inner[at]));
        whole.assume_all(&context, true);
        whole.assume(&set, true);
        if self.contradictory || whole.clone().refuted() {
            return Some((0.into(), 0.into()));
        }
        let mut relaxed = whole.clone();
        relaxed.relax(&|at| inner[at]);
        let cases: Vec<Vec<Row>> =
            relaxed.cases().iter().map(|c| rows_on(c, column, &self.budget)).collect();

        let mut outside = Search::new(&columns);
        for part in columns.known.iter().chain(&columns.definitions).chain(&context) {
            if !part.any_column(&|at| inner[at]) {
                outside.assume(part, true);
            }
        }
        let side = |sign| Side { columns: &columns, outside: &outside, column, sign };
        Some((side(1).bound(&cases, &whole)?, side(-1).bound(&cases, &whole)?))
    }
}

fn exact_shadow(case: &System, columns: &Columns) -> Cond {
    match Shadow::of(case.clone(), columns.budget) {
        Some(Shadow { system, exact: true, .. }) => {
            let rows = system.constraints(|column| system.columns[column].kept);
            Cond::all(rows.iter().map(|row| Cond::non_negative(columns.aff(row))))
        }
        _ => {
            let (kept, pieces) = case.hard_projection(columns.budget);
            let kept: Vec<Aff> =
                kept.into_iter().map(|column| columns.column_aff(column)).collect();
            Cond::any(pieces.iter().map(|piece| piece_cond(piece, kept.clone())))
        }
    }
}

fn piece_cond(piece: &Piece, mut columns: Vec<Aff>) -> Cond {
    let aff = |row: &[i64], columns: &[Aff]| {
        let terms = columns.iter().zip(&row[1..]);
        terms.fold(Aff::from(row[0]), |sum, (column, factor)| sum.add_scaled(column, *factor))
    };
    for (row, divisor) in &piece.quotients {
        columns.push(aff(row, &columns).div_floor(*divisor));
    }
    Cond::all(piece.rows.iter().map(|row| Cond::non_negative(aff(row, &columns))))
}

/// The rows that limit a column once those that are not kept are gone.
fn rows_on(case: &System, column: usize, budget: &Budget) -> Vec<Row> {
    let Some(Shadow { mut system, exact, .. }) = Shadow::of(case.clone(), budget) else {
        Limit::exceeded("the limits of a loop have too many parts to work out");
    };
    for sign in [1, -1] {
        if !exact && let Some(greatest) = case.maximum(column, sign, budget) {
            system.require(&Row::single(column, -sign, greatest));
        }
    }
    let mut rows = system.constraints(|other| other == column);
    rows.retain(|row| row.coefficient(column) != 0);
    rows
}

/// The start of a loop, whose rows have the `sign` 1 in its column, or its end.
struct Side<'a> {
    columns: &'a Columns<'a>,
    /// What holds outside the loop.
    outside: &'a Search<'a>,
    column: usize,
    sign: Int,
}

impl Side<'_> {
    fn bound(&self, cases: &[Vec<Row>], whole: &Search) -> Option<Bound> {
        let own = |rows: &[Row]| -> Vec<Formula> {
            let own = rows.iter().filter(|row| row.coefficient(self.column) * self.sign > 0);
            own.cloned().map(Formula::NonNegative).collect()
        };
        if let [only] = cases {
            return self.tightest(own(only));
        }
        let mut common: Vec<Formula> = cases.iter().flat_map(|case| own(case)).collect();
        common.retain(|limit| always(whole, limit, true));
        let common = self.tightest(common);
        let each: Option<Vec<Bound>> = cases.iter().map(|case| self.tightest(own(case))).collect();
        match each {
            // What is common to all may be far looser than any, unless it is one's own limit.
            Some(each) if common.as_ref().is_none_or(|common| !each.contains(common)) => {
                Some(if self.sign > 0 { Bound::min(each) } else { Bound::max(each) })
            }
            _ => common,
        }
    }

    /// All the limits at once, without those that the simpler ones imply.
    fn tightest(&self, mut limits: Vec<Formula>) -> Option<Bound> {
        fn row(limit: &Formula) -> &Row {
            let Formula::NonNegative(row) = limit else { unreachable!("limits are inequalities") };
            row
        }
        limits.sort_by_key(|limit| {
            (row(limit).terms.len(), row(limit).coefficient(self.column).abs())
        });
        for at in (0..limits.len()).rev() {
            if limits.len() > 1 {
                let mut others = self.outside.clone();
                others.assume_all(&limits[..at], true);
                others.assume_all(&limits[at + 1..], true);
                if always(&others, &limits[at], true) {
                    limits.remove(at);
                }
            }
        }
        let parts = limits.iter().map(|limit| Bound::Exactly(self.value(row(limit))));
        match self.sign {
            _ if limits.is_empty() => None,
            1 => Some(Bound::max(parts)),
            _ => Some(Bound::min(parts)),
        }
    }

    fn value(&self, row: &Row) -> Aff {
        let coefficient = row.coefficient(self.column);
        let rest = self.columns.aff(&row.combine(1, &Row::single(self.column, 1, 0), -coefficient));
        match self.sign {
            1 => (-rest).div_ceil(narrow(coefficient)),
            _ => rest.div_floor(narrow(-coefficient)) + 1,
        }
    }
}
