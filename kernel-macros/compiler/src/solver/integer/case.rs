//! A part of a set that is being projected, with the quotients that describe it.

use super::constraints::{Constraints, Row, lowered};
use super::number::{Number, ONE, ZERO, combine, content, divide, negated};
use super::simplex::Tableau;
use super::{Outcome, Piece, Work, narrow, narrow_all};

/// The columns are the constant, the kept variables and the quotients, which are all *known*, and
/// then the hidden variables.
#[derive(Clone)]
pub struct Case {
    pub set: Constraints,
    /// A row over a divisor. The row's length is the quotient's column.
    pub quotients: Vec<(Row, Number)>,
    /// The first hidden column.
    pub hidden: usize,
}

impl Case {
    /// A row divided and rounded down, which may add a quotient's column. The divisor goes into
    /// each hidden coefficient.
    pub fn quotient(&mut self, mut row: Row, divisor: &Number) -> Row {
        let mut rest = row[..self.hidden].to_vec();
        row[0] = row[0].div_floor(divisor);
        row[1..].iter_mut().for_each(|factor| *factor = factor.div_nearest(divisor));
        combine(&mut rest, &ONE, &row, &-divisor);
        let common = content(&rest[1..]);
        if common.sign() == 0 {
            return row;
        }
        let common = common.gcd(divisor);
        divide(&mut rest, &common);
        let divisor = divisor.div_floor(&common);
        let is_same = |(other, by): &&(Row, Number)| {
            let (own, later) = rest.split_at(other.len());
            *by == divisor && own == other && later.iter().all(|factor| factor.sign() == 0)
        };
        match self.quotients.iter().find(is_same) {
            Some((other, _)) => row[other.len()] = &row[other.len()] + &ONE,
            None => {
                let column = self.hidden;
                self.set.each_row(|each| each.insert(column, ZERO));
                row.insert(column, ONE);
                self.quotients.push((rest, divisor));
                (self.hidden, self.set.columns) = (column + 1, self.set.columns + 1);
            }
        }
        row
    }

    /// The rows, followed by two for each quotient that say what it is.
    pub fn defined(&self) -> Constraints {
        let (columns, mut rows) = (self.set.columns, self.set.rows.clone());
        for (row, divisor) in &self.quotients {
            let mut remainder = row.clone();
            remainder.push(-divisor);
            remainder.resize(columns, ZERO);
            rows.push(negated(&lowered(&remainder, &(divisor - &ONE))));
            rows.push(remainder);
        }
        Constraints { columns, rows, tracked: Vec::new() }
    }

    pub fn kept(&self) -> usize {
        self.hidden - 1 - self.quotients.len()
    }

    /// Puts in the value of each kept variable that has only one, which keeps numbers small.
    pub fn substitute_fixed(&mut self, work: &mut Work) -> Outcome<()> {
        let defined = self.defined();
        let mut tableau =
            Tableau::new(defined.columns, &defined.rows, work)?.expect("the case has a point");
        for column in 1..=self.kept() {
            if let Some(greatest) = tableau.reach(column, 1, work)?
                && tableau.reach(column, -1, work)? == Some(-&greatest)
            {
                self.set.each_row(|row| {
                    let factor = std::mem::replace(&mut row[column], ZERO);
                    row[0].combine(&ONE, &factor, &greatest);
                });
                self.set.require_value(column, &greatest);
            }
        }
        assert!(self.set.tidy(work)?.is_some(), "the case has a point");
        self.drop_unused_quotients();
        Ok(())
    }

    pub fn drop_unused_quotients(&mut self) {
        for at in (0..self.quotients.len()).rev() {
            let column = self.quotients[at].0.len();
            let later = self.quotients[at + 1..].iter_mut().map(|(row, _)| row);
            let users: Vec<&mut Row> = later.chain(&mut self.set.rows).collect();
            if users.iter().all(|row| row[column].sign() == 0) {
                users.into_iter().for_each(|row| drop(row.remove(column)));
                self.quotients.remove(at);
                (self.hidden, self.set.columns) = (self.hidden - 1, self.set.columns - 1);
            }
        }
    }

    /// Drops the rows that the others imply, and says whether there is a rational point.
    pub fn drop_implied(&mut self, work: &mut Work) -> Outcome<bool> {
        let defined = self.defined();
        let Some(mut tableau) = Tableau::new(defined.columns, &defined.rows, work)? else {
            return Ok(false);
        };
        for at in (0..self.set.rows.len()).rev() {
            if tableau.drop_if_implied(at, work)? {
                self.set.rows.remove(at);
            }
        }
        Ok(true)
    }

    /// A case with no hidden variables, as a caller wants it.
    pub fn piece(self) -> Outcome<Piece> {
        let quotient = |(row, divisor): &(Row, Number)| Ok((narrow_all(row)?, narrow(divisor)?));
        let rows = self.set.rows.iter().map(|row| narrow_all(&row[..self.hidden]));
        Ok(Piece {
            quotients: self.quotients.iter().map(quotient).collect::<Outcome<_>>()?,
            rows: rows.collect::<Outcome<_>>()?,
        })
    }
}
