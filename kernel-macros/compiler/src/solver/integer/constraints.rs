//! Dense inequalities, and the changes of variables that keep their integer points one to one.

use super::number::{Number, ONE, ZERO, combine, content, divide};
use super::{Outcome, Polyhedron, Work};

/// A constant in column 0, then a coefficient for each variable.
pub type Row = Vec<Number>;

#[derive(Clone)]
pub struct Constraints {
    /// The length of each row.
    pub columns: usize,
    /// None is negative.
    pub rows: Vec<Row>,
    /// Expressions that follow each change of variables.
    pub tracked: Vec<Row>,
}

/// For each row, the greatest value that it can have, if one is known.
pub type Widths = Vec<Option<Number>>;

impl Constraints {
    pub fn new(polyhedron: &Polyhedron) -> Constraints {
        let row = |row: &Vec<i128>| row.iter().copied().map(Number::from).collect();
        let rows = polyhedron.rows.iter().map(row).collect();
        Constraints { columns: polyhedron.variables + 1, rows, tracked: Vec::new() }
    }

    /// `factor * column + constant`.
    pub fn single(&self, column: usize, factor: Number, constant: Number) -> Row {
        let mut row = vec![ZERO; self.columns];
        (row[0], row[column]) = (constant, factor);
        row
    }

    pub fn require_value(&mut self, column: usize, value: &Number) {
        let rows = [self.single(column, ONE, -value), self.single(column, -&ONE, value.clone())];
        self.rows.extend(rows);
    }

    /// Divides each row by its coefficients' common divisor and keeps the tightest of those that
    /// are parallel. Gives the widths that opposite rows show, or `None` for a contradiction.
    pub fn tidy(&mut self, work: &mut Work) -> Outcome<Option<Widths>> {
        work.spend(self.rows.len() * (self.columns + self.rows.len()))?;
        let mut kept: Vec<Row> = Vec::with_capacity(self.rows.len());
        let mut opposites: Vec<Option<usize>> = Vec::with_capacity(self.rows.len());
        'rows: for mut row in std::mem::take(&mut self.rows) {
            match content(&row[1..]) {
                Number::Small(0) if row[0].sign() < 0 => return Ok(None),
                Number::Small(0) => continue,
                divisor => divide(&mut row, &divisor),
            }
            let (others, mut opposite, mut at) = (kept.as_mut_slice(), None, 0);
            let own = row.as_slice();
            while at < others.len() {
                match direction(own, others[at].as_slice()) {
                    1 if others[at][0] <= row[0] => continue 'rows,
                    1 => {
                        others[at] = row;
                        continue 'rows;
                    }
                    -1 => opposite = Some(at),
                    _ => {}
                }
                at += 1;
            }
            if let Some(other) = opposite {
                opposites[other] = Some(kept.len());
            }
            opposites.push(opposite);
            kept.push(row);
        }
        let width = |at: usize| opposites[at].map(|other| &kept[at][0] + &kept[other][0]);
        let widths: Widths = (0..kept.len()).map(width).collect();
        self.rows = kept;
        Ok(widths.iter().flatten().all(|width| width.sign() >= 0).then_some(widths))
    }

    /// Adds a multiple of column `from` to column `to`.
    pub fn add_column(&mut self, to: usize, from: usize, factor: &Number) -> usize {
        let mut steps = 0;
        for mut rows in [self.rows.as_mut_slice(), self.tracked.as_mut_slice()] {
            while let [row, rest @ ..] = rows {
                let row = row.as_mut_slice();
                if !matches!(row[from], Number::Small(0)) {
                    let other = row[from].clone();
                    steps += row[to].combine(&ONE, &other, factor);
                }
                (rows, steps) = (rest, steps + 1);
            }
        }
        steps
    }

    pub fn each_row(&mut self, change: impl FnMut(&mut Row)) {
        self.rows.iter_mut().chain(&mut self.tracked).for_each(change);
    }

    /// Changes the variables from column `first` on, by Euclid's algorithm on the columns, until a
    /// row has just one of them or its least coefficient is `enough`. Gives that column.
    pub fn lessen(
        &mut self,
        row: &mut Row,
        first: usize,
        enough: &Number,
        work: &mut Work,
    ) -> Outcome<usize> {
        loop {
            let used: Vec<usize> =
                (first..self.columns).filter(|at| row[*at].sign() != 0).collect();
            let least =
                *used.iter().min_by_key(|at| row[**at].abs()).expect("a row has a variable");
            let (factor, size) = (row[least].clone(), row[least].abs());
            if used.len() == 1 || size == *enough {
                return Ok(least);
            }
            for column in used.into_iter().filter(|column| *column != least) {
                let times = row[column].div_nearest(&size);
                let times = if factor.sign() > 0 { -&times } else { times };
                row[column].combine(&ONE, &factor, &times);
                work.spend(1 + self.add_column(column, least, &times))?;
            }
        }
    }

    /// Keeps the points where `equation` is zero, with one variable fewer. Only those from column
    /// `first` on are changed, and their coefficients in the equation have no common divisor.
    pub fn solve(&mut self, mut equation: Row, first: usize, work: &mut Work) -> Outcome<()> {
        let unit = self.lessen(&mut equation, first, &ONE, work)?;
        assert!(equation[unit].abs() == ONE, "an equation has no common divisor");
        let (sign, mut steps) = (-&equation[unit], 0);
        self.each_row(|row| {
            if row[unit].sign() != 0 {
                let factor = &row[unit] * &sign;
                steps += combine(row, &ONE, &equation, &factor);
            }
            row.remove(unit);
            steps += 2;
        });
        self.columns -= 1;
        work.spend(steps)
    }
}

/// 1 if the coefficients are the same, -1 if they are opposite, and otherwise 0.
pub fn direction(left: &[Number], right: &[Number]) -> i8 {
    let (mut same, mut opposite, mut at) = (true, true, 1);
    while at < left.len() && (same || opposite) {
        let (equal, negated) = match (&left[at], &right[at]) {
            (Number::Small(left), Number::Small(right)) => (*left == *right, *left == -*right),
            (left, right) => (left == right, *left == -right),
        };
        (same, opposite, at) = (same && equal, opposite && negated, at + 1);
    }
    same as i8 - opposite as i8
}

/// The row's value where the variables have these values.
pub fn value(row: &[Number], point: &[Number]) -> Number {
    let mut sum = row[0].clone();
    let (row, mut at) = (&row[1..], 0);
    while at < point.len() {
        if !matches!(row[at], Number::Small(0)) {
            sum.combine(&ONE, &row[at], &point[at]);
        }
        at += 1;
    }
    sum
}

/// `row - amount`.
pub fn lowered(row: &[Number], amount: &Number) -> Row {
    let mut row = row.to_vec();
    row[0] = &row[0] - amount;
    row
}
