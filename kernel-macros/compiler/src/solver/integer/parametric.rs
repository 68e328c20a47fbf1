//! Projection by parametric integer programming, after Feautrier: seek the lexicographically least
//! hidden point by the dual simplex method with Gomory's cuts, treating the known columns as
//! symbols. Its cases follow the signs of rows, so their number does not grow with the coefficients
//! as a count of levels does.

use super::case::Case;
use super::constraints::{Row, lowered};
use super::number::{Number, ONE, ZERO, combine, negated};
use super::simplex::pivot;
use super::{Outcome, Work, point};
use std::cmp::Ordering;

/// The case's rows hold only known columns. Its tracked rows are a tableau, each with a denominator
/// last, whose hidden columns are quantities that are not negative and are now zero.
#[derive(Clone)]
struct Program {
    case: Case,
    /// The first rows of the tableau are the hidden variables; no other may be negative.
    variables: usize,
    /// For each row of the tableau, whether it is known not to be negative now.
    met: Vec<bool>,
}

/// Adds cases with no hidden variables, whose union is the projection. No row of the case may be
/// one that the hidden variables can raise without limit, or the cuts might never end.
pub fn project(case: Case, found: &mut Vec<Case>, work: &mut Work) -> Outcome<()> {
    let mut open = vec![Program::new(case, work)?];
    while let Some(mut program) = open.pop() {
        if program.run(&mut open, work)? {
            program.case.set.tracked.clear();
            // With no hidden variable left, this only tidies.
            if program.case.remove_exactly(work)? {
                found.push(program.case);
            }
        }
    }
    Ok(())
}

impl Program {
    /// Changes the hidden variables until each has a row that limits it from below, given those
    /// before it. Where those rows are zero, the point can only move lexicographically up.
    fn new(mut case: Case, work: &mut Work) -> Outcome<Program> {
        let mut limits = Vec::new();
        loop {
            let (set, column) = (&mut case.set, case.hidden + limits.len());
            let size = |at: &usize| set.rows[*at][column..].iter().map(Number::abs).max();
            let used = (0..set.rows.len()).filter(|at| size(at) > Some(ZERO));
            let Some(at) = used.min_by_key(size) else { break };
            let mut row = set.rows[at].clone();
            let alone = set.lessen(&mut row, column, &ZERO, work)?;
            set.each_row(|each| {
                each.swap(column, alone);
                if row[alone].sign() < 0 {
                    each[column] = -&each[column];
                }
            });
            limits.push(at);
        }
        let (set, hidden, variables) = (&mut case.set, case.hidden, limits.len());
        let mut tableau: Vec<Row> =
            (0..variables).map(|at| set.single(hidden + at, ONE, ZERO)).collect();
        tableau.extend_from_slice(&set.rows);
        tableau.iter_mut().for_each(|row| row.push(ONE));
        for (column, at) in limits.into_iter().enumerate() {
            pivot(&mut tableau, variables + at, hidden + column, work)?;
        }
        set.rows.retain(|row| row[hidden..].iter().all(|factor| factor.sign() == 0));
        let met = vec![false; tableau.len()];
        set.tracked = tableau;
        Ok(Program { case, variables, met })
    }

    /// Narrows the case to points that have a hidden point, and says whether any are left. Parts
    /// that it splits off go in `open`.
    fn run(&mut self, open: &mut Vec<Program>, work: &mut Work) -> Outcome<bool> {
        'pivots: loop {
            let mut mixed = None;
            for at in self.variables..self.met.len() {
                if self.met[at] {
                    continue;
                }
                let now = self.now(at);
                if !self.can_be_positive(&negated(&now), work)? {
                    self.met[at] = true;
                } else if self.entering(at).is_none() {
                    if !self.reaches(&now, work)? {
                        return Ok(false);
                    }
                    self.case.set.rows.push(now);
                    self.met[at] = true;
                    continue 'pivots;
                } else if self.can_be_positive(&now, work)? {
                    mixed.get_or_insert(at);
                } else {
                    self.raise(at, work)?;
                    continue 'pivots;
                }
            }
            if let Some(at) = mixed {
                let (now, mut negative) = (self.now(at), self.clone());
                negative.case.set.rows.push(lowered(&negated(&now), &ONE));
                negative.raise(at, work)?;
                open.push(negative);
                self.case.set.rows.push(now);
                self.met[at] = true;
            } else if let Some(at) = (0..self.variables).find(|at| self.is_fractional(*at)) {
                self.cut(at, work)?;
            } else {
                return Ok(true);
            }
        }
    }

    /// Whether the case has a point at which a row is not negative.
    fn reaches(&self, row: &Row, work: &mut Work) -> Outcome<bool> {
        let mut set = self.case.defined();
        set.rows.push(row.clone());
        Ok(point::any(set, work)?.is_some())
    }

    fn can_be_positive(&self, row: &Row, work: &mut Work) -> Outcome<bool> {
        self.reaches(&lowered(row, &ONE), work)
    }

    /// A row's value at the current point, times its denominator.
    fn now(&self, at: usize) -> Row {
        let mut row = self.case.set.tracked[at][..self.case.hidden].to_vec();
        row.resize(self.case.set.columns, ZERO);
        row
    }

    fn denominator(&self, at: usize) -> &Number {
        &self.case.set.tracked[at][self.case.set.columns]
    }

    fn is_fractional(&self, at: usize) -> bool {
        self.now(at).iter().any(|factor| factor.modulo(self.denominator(at)).sign() != 0)
    }

    /// The column that raises a row with the lexicographically least move.
    fn entering(&self, at: usize) -> Option<usize> {
        let tableau = &self.case.set.tracked;
        let own = &tableau[at];
        let compare = |a: &usize, b: &usize| {
            let order = |row: &Row| (&row[*a] * &own[*b]).cmp(&(&row[*b] * &own[*a]));
            let mut orders = tableau[..self.variables].iter().map(order);
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        };
        let columns = self.case.hidden..self.case.set.columns;
        columns.filter(|column| own[*column].sign() > 0).min_by(compare)
    }

    /// Moves to where a row that is nowhere positive is zero.
    fn raise(&mut self, at: usize, work: &mut Work) -> Outcome<()> {
        let column = self.entering(at).expect("the row can be raised");
        for (met, row) in self.met.iter_mut().zip(&self.case.set.tracked) {
            *met &= row[column].sign() >= 0;
        }
        self.met[at] = true;
        pivot(&mut self.case.set.tracked, at, column, work)
    }

    /// A variable `(c + t·s)/d` is whole only where `(t mod d)·s` is at least `(-c) mod d`.
    fn cut(&mut self, at: usize, work: &mut Work) -> Outcome<()> {
        let denominator = self.denominator(at).clone();
        let ceiling = negated(&self.case.quotient(negated(&self.now(at)), &denominator));
        let mut cut = self.now(at);
        combine(&mut cut, &ONE, &ceiling, &-&denominator);
        let (hidden, columns) = (self.case.hidden, self.case.set.columns);
        if !self.can_be_positive(&negated(&cut), work)? {
            // It is whole already, and now it looks so.
            let row = &mut self.case.set.tracked[at];
            combine(&mut row[..hidden], &ONE, &cut, &-&ONE);
            return Ok(());
        }
        cut.truncate(hidden);
        let slopes = &self.case.set.tracked[at][hidden..columns];
        cut.extend(slopes.iter().map(|slope| slope.modulo(&denominator)));
        cut.push(denominator);
        self.case.set.tracked.push(cut);
        self.met.push(false);
        Ok(())
    }
}
