//! A conjunction of linear constraints, kept reduced: an interval for each column, equalities
//! solved for a column where one has a unit coefficient, and the inequalities that remain.
//!
//! Nothing here changes the set of integer points.

use super::row::{Int, Row, VALUE_LIMIT, floor_div};
use std::rc::Rc;

/// Stands for no limit.
pub const INFINITY: Int = 1 << 125;

/// Intervals can shrink for ever round a cycle of constraints, which elimination settles at once.
const PROPAGATION_ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub least: Int,
    pub greatest: Int,
    /// Whether it must not be solved for or eliminated.
    pub kept: bool,
    /// Its place in `System::solved`.
    pub solved: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct System {
    pub columns: Vec<Column>,
    /// None is negative. They mention no solved column.
    pub rows: Vec<Row>,
    /// A column with a row that is zero and has coefficient -1 there. The row may mention columns
    /// that were solved later.
    pub solved: Vec<(usize, Rc<Row>)>,
    /// Set once a contradiction is found.
    pub empty: bool,
    /// Whether `propagate` has anything new to work from.
    changed: bool,
}

impl System {
    pub fn new(columns: usize) -> System {
        let free = Column { least: -INFINITY, greatest: INFINITY, kept: false, solved: None };
        let columns = vec![free; columns];
        System { columns, rows: Vec::new(), solved: Vec::new(), empty: false, changed: false }
    }

    /// About how many steps it takes to copy it, or to narrow its intervals.
    pub fn pass_steps(&self) -> usize {
        20 + 2 * self.columns.len() + 15 * self.rows.len()
    }

    /// The row without solved or fixed columns, if it has any.
    fn reduced(&self, row: &Row) -> Option<Row> {
        let columns = self.columns.as_slice();
        let mut rest = row.terms.as_slice();
        while let [term, tail @ ..] = rest {
            let column = &columns[term.column];
            let next = if let Some(at) = column.solved {
                row.combine(1, &self.solved[at].1, term.coefficient)
            } else if column.least == column.greatest {
                let mut next = row.clone();
                next.terms.remove(row.terms.len() - tail.len() - 1);
                next.constant += term.coefficient * column.least;
                next
            } else {
                rest = tail;
                continue;
            };
            let next = next.checked();
            return Some(self.reduced(&next).unwrap_or(next));
        }
        None
    }

    /// Limits on the value of any row, from the intervals.
    pub fn interval(&self, row: &Row) -> (Int, Int) {
        match self.reduced(row) {
            Some(reduced) => self.reduced_interval(&reduced),
            None => self.reduced_interval(row),
        }
    }

    fn reduced_interval(&self, row: &Row) -> (Int, Int) {
        let columns = self.columns.as_slice();
        let (mut least, mut greatest) = (row.constant, row.constant);
        let mut rest = row.terms.as_slice();
        while let [term, tail @ ..] = rest {
            let column = &columns[term.column];
            let (size, low, high) = match term.coefficient > 0 {
                true => (term.coefficient, column.least, column.greatest),
                false => (-term.coefficient, -column.greatest, -column.least),
            };
            least =
                if least == -INFINITY || low == -INFINITY { -INFINITY } else { least + size * low };
            greatest = if greatest == INFINITY || high == INFINITY {
                INFINITY
            } else {
                greatest + size * high
            };
            rest = tail;
        }
        (least, greatest)
    }

    /// Requires `coefficient * column + constant >= 0` of an unsolved column.
    fn restrict(&mut self, column: usize, coefficient: Int, constant: Int) {
        let column = &mut self.columns.as_mut_slice()[column];
        if coefficient > 0 {
            let least = -floor_div(constant, coefficient);
            if least > column.least {
                (column.least, self.changed) = (least, true);
            }
        } else {
            let greatest = floor_div(constant, -coefficient);
            if greatest < column.greatest {
                (column.greatest, self.changed) = (greatest, true);
            }
        }
        self.empty |= column.least > column.greatest;
    }

    /// Requires `row >= 0`.
    pub fn require(&mut self, row: &Row) {
        match row.terms.as_slice() {
            [term] if matches!(self.columns.as_slice()[term.column].solved, None) => {
                self.restrict(term.column, term.coefficient, row.constant);
            }
            _ => self.require_owned(row.clone()),
        }
    }

    pub fn require_owned(&mut self, mut row: Row) {
        if let Some(reduced) = self.reduced(&row) {
            row = reduced;
        }
        if let [term] = row.terms.as_slice() {
            return self.restrict(term.column, term.coefficient, row.constant);
        }
        row.normalise();
        let (least, greatest) = self.reduced_interval(&row);
        self.empty |= greatest < 0;
        if least >= 0 || self.empty {
            return;
        }
        self.changed = true;
        let (mut same, mut width) = (None, INFINITY);
        let (rows, mut at) = (self.rows.as_slice(), 0);
        while at < rows.len() {
            match row.direction(&rows[at]) {
                1 if rows[at].constant <= row.constant => return,
                1 => same = Some(at),
                -1 => width = row.constant + rows[at].constant,
                _ => {}
            }
            at += 1;
        }
        self.empty |= width < 0;
        if width == 0 && self.solve(&row) {
            return;
        }
        match same {
            Some(at) => self.rows[at] = row,
            None => self.rows.push(row),
        }
    }

    /// Requires `row == 0`.
    pub fn require_zero(&mut self, row: &Row) {
        let mut row = self.reduced(row).unwrap_or_else(|| row.clone());
        self.empty |= !row.normalise();
        if !self.empty && (row.terms.len() < 2 || !self.solve(&row)) {
            self.require_owned(row.subtracted_from(0));
            self.require_owned(row);
        }
    }

    /// Solves a reduced equality for its widest column with a unit coefficient, if there is one.
    fn solve(&mut self, row: &Row) -> bool {
        let (mut widest, mut chosen) = (-1, None);
        let mut rest = row.terms.as_slice();
        while let [term, tail @ ..] = rest {
            let column = &self.columns.as_slice()[term.column];
            let unit = term.coefficient == 1 || term.coefficient == -1;
            if unit && !column.kept && column.greatest - column.least >= widest {
                (widest, chosen) = (column.greatest - column.least, Some(*term));
            }
            rest = tail;
        }
        let Some(term) = chosen else { return false };
        let definition = if term.coefficient < 0 { row.clone() } else { row.subtracted_from(0) };
        let mut affected = self.take_rows(term.column);
        self.push_limits(term.column, &mut affected);
        self.columns[term.column].solved = Some(self.solved.len());
        self.solved.push((term.column, Rc::new(definition)));
        while let Some(row) = affected.pop() {
            self.require_owned(row);
        }
        true
    }

    /// Removes the rows that mention a column.
    pub fn take_rows(&mut self, column: usize) -> Vec<Row> {
        let mut taken = Vec::new();
        let mut at = self.rows.len();
        while at > 0 {
            at -= 1;
            if self.rows.as_slice()[at].coefficient(column) != 0 {
                taken.push(self.rows.swap_remove(at));
            }
        }
        taken
    }

    /// Adds a column's interval to a list, as rows.
    pub fn push_limits(&self, column: usize, rows: &mut Vec<Row>) {
        let Column { least, greatest, .. } = self.columns[column];
        if least != -INFINITY {
            rows.push(Row::single(column, 1, -least));
        }
        if greatest != INFINITY {
            rows.push(Row::single(column, -1, greatest));
        }
    }

    /// Every constraint on the unsolved columns that `wanted` accepts, and all the rows.
    pub fn constraints(&self, wanted: impl Fn(usize) -> bool) -> Vec<Row> {
        let mut rows = Vec::new();
        for (at, column) in self.columns.iter().enumerate() {
            if column.solved.is_none() && wanted(at) {
                self.push_limits(at, &mut rows);
            }
        }
        rows.extend_from_slice(&self.rows);
        rows
    }

    /// Narrows the intervals by the rows, and drops the rows that the intervals then imply.
    pub fn propagate(&mut self) {
        let mut round = 0;
        while self.changed && round < PROPAGATION_ROUNDS {
            (self.changed, round) = (false, round + 1);
            let mut rows = std::mem::take(&mut self.rows);
            let mut rewritten = Vec::new();
            let mut at = rows.len();
            while at > 0 && !self.empty {
                at -= 1;
                let row = &rows.as_slice()[at];
                if let Some(reduced) = self.reduced(row) {
                    rewritten.push(reduced);
                    rows.swap_remove(at);
                } else if self.reduced_interval(row).0 >= 0 {
                    rows.swap_remove(at);
                } else {
                    self.narrow_by(row);
                }
            }
            self.rows = rows;
            while let Some(row) = rewritten.pop() {
                self.require_owned(row);
            }
        }
        self.changed = false;
    }

    /// Each term must make up for the greatest that the others can be.
    fn narrow_by(&mut self, row: &Row) {
        let terms = row.terms.as_slice();
        let (mut greatest, mut unlimited) = (row.constant, None);
        let mut rest = terms;
        while let [term, tail @ ..] = rest {
            let column = &self.columns.as_slice()[term.column];
            let end = if term.coefficient > 0 { column.greatest } else { column.least };
            if end != INFINITY && end != -INFINITY {
                greatest += term.coefficient * end;
            } else if let Some(_) = unlimited {
                return;
            } else {
                unlimited = Some(term);
            }
            rest = tail;
        }
        if let Some(term) = unlimited {
            if -VALUE_LIMIT < greatest && greatest < VALUE_LIMIT {
                self.restrict(term.column, term.coefficient, greatest);
            }
            return;
        }
        self.empty |= greatest < 0;
        rest = terms;
        while let [term, tail @ ..] = rest {
            let column = &self.columns.as_slice()[term.column];
            let end = if term.coefficient > 0 { column.greatest } else { column.least };
            let others = greatest - term.coefficient * end;
            if -VALUE_LIMIT < others && others < VALUE_LIMIT {
                self.restrict(term.column, term.coefficient, others);
            }
            rest = tail;
        }
    }
}
