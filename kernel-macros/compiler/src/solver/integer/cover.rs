//! Projection for sets that split into too many cases to try. A few of them often cover the rest,
//! so it takes only a case that holds a point which is not yet covered.

use super::case::Case;
use super::constraints::{Row, lowered, value};
use super::number::{Number, ONE, ZERO, combine, negated};
use super::split::Split;
use super::{Outcome, Work, point};

impl Case {
    /// Cases with no hidden variables, whose union is the projection.
    pub fn cover(mut self, work: &mut Work) -> Outcome<Vec<Case>> {
        let mut found: Vec<Case> = Vec::new();
        if !self.remove_exactly(work)? {
            return Ok(found);
        }
        let mut regions = vec![self.clone()];
        while let Some(region) = regions.pop() {
            let Some(mut kept) = point::any(region.defined(), work)? else { continue };
            kept.truncate(self.kept());
            work.spend(found.len() * self.set.columns)?;
            if !found.iter().any(|case| case.holds(&kept)) {
                found.push(self.clone().around(&kept, work)?);
            }
            let case = found.iter().rfind(|case| case.holds(&kept));
            regions.extend(region.without(case.expect("a case holds its own point"), work)?);
        }
        Ok(found)
    }

    /// One case of the projection, which holds a given point of it.
    fn around(mut self, kept: &[Number], work: &mut Work) -> Outcome<Case> {
        loop {
            assert!(self.remove_exactly(work)?, "the case holds the point");
            if self.used_columns().next().is_none() {
                return Ok(self);
            }
            let Split { case, levels, rest } = self.split(&self.widths(work)?, work)?;
            if let Some(way) = rest {
                self = case.clone();
                self.eliminate(&way, work)?;
                if self.point_over(kept, work)?.is_some() {
                    continue;
                }
            }
            self = case;
            let point = self.point_over(kept, work)?.expect("the case holds the point");
            let level = |at: usize| value(&self.set.rows[at], &point).div_floor(&self.stride(at));
            let near = levels.iter().find(|(at, levels)| level(*at) < *levels);
            let (at, _) = near.expect("the levels hold what elimination loses");
            self.fix(*at, &level(*at), work)?;
        }
    }

    /// Whether a case with no hidden variables holds a point.
    pub fn holds(&self, kept: &[Number]) -> bool {
        let mut known = kept.to_vec();
        for (row, divisor) in &self.quotients {
            known.push(value(row, &known).div_floor(divisor));
        }
        self.set.rows.iter().all(|row| value(row, &known).sign() >= 0)
    }

    /// A point at which the kept variables have these values.
    fn point_over(&self, kept: &[Number], work: &mut Work) -> Outcome<Option<Vec<Number>>> {
        let mut set = self.defined();
        for (column, value) in (1..).zip(kept) {
            set.require_value(column, value);
        }
        point::any(set, work)
    }

    /// The parts of this case that lie outside one with no hidden variables.
    fn without(mut self, other: &Case, work: &mut Work) -> Outcome<Vec<Case>> {
        // The other's known columns, in terms of ours.
        self.set.tracked = (1..=self.kept()).map(|at| self.set.single(at, ONE, ZERO)).collect();
        let translated = |own: &Case, row: &Row| {
            let mut sum = vec![ZERO; own.set.columns];
            sum[0] = row[0].clone();
            for (column, factor) in own.set.tracked.iter().zip(&row[1..]) {
                combine(&mut sum, &ONE, column, factor);
            }
            sum
        };
        for (row, divisor) in &other.quotients {
            work.spend(self.set.columns * (self.set.rows.len() + row.len()))?;
            let quotient = self.quotient(translated(&self, row), divisor);
            self.set.tracked.push(quotient);
        }
        let rows: Vec<Row> = other.set.rows.iter().map(|row| translated(&self, row)).collect();
        self.set.tracked.clear();
        let mut parts = Vec::new();
        for row in rows {
            work.spend(self.set.rows.len() * self.set.columns)?;
            let mut part = self.clone();
            part.set.rows.push(lowered(&negated(&row), &ONE));
            part.drop_unused_quotients();
            parts.push(part);
            self.set.rows.push(row);
        }
        Ok(parts)
    }
}
