//! The simplex method over the rationals. Each choice takes the lowest index, so it cannot cycle.

use super::constraints::{Row, Widths};
use super::number::{Number, ONE, ZERO, combine, content, divide};
use super::{Outcome, Work};

/// Every quantity in terms of a few of them, the axes, which are zero at the current point. The
/// quantities are the variables, and then the values of the constraints.
pub struct Tableau {
    /// For each quantity: a constant, a coefficient for each axis, and a positive denominator.
    rows: Vec<Row>,
    /// Whether each quantity may be negative.
    free: Vec<bool>,
    /// The quantity of each column, from column 1.
    axes: Vec<usize>,
}

impl Tableau {
    /// Starts at a rational point of the constraints, if there is one.
    pub fn new(columns: usize, constraints: &[Row], work: &mut Work) -> Outcome<Option<Tableau>> {
        let variables = columns - 1;
        let mut rows = vec![vec![ZERO; columns]; variables];
        rows.iter_mut().enumerate().for_each(|(at, row)| row[at + 1] = ONE);
        rows.extend_from_slice(constraints);
        rows.iter_mut().for_each(|row| row.push(ONE));
        work.spend(rows.len() * columns)?;
        let free = (0..rows.len()).map(|at| at < variables).collect();
        let mut tableau = Tableau { rows, free, axes: (0..variables).collect() };
        Ok(tableau.repair(work)?.then_some(tableau))
    }

    /// Moves to a point that meets every constraint, if there is one.
    fn repair(&mut self, work: &mut Work) -> Outcome<bool> {
        loop {
            let (rows, free, mut at) = (self.rows.as_slice(), self.free.as_slice(), 0);
            while at < rows.len() && (free[at] || rows[at].as_slice()[0].sign() >= 0) {
                at += 1;
            }
            if at == rows.len() {
                return Ok(true);
            }
            let Some(column) = self.improving(at, 1) else { return Ok(false) };
            self.pivot(at, column, work)?;
        }
    }

    /// A column along which `sign * quantity` can grow.
    fn improving(&self, quantity: usize, sign: i8) -> Option<usize> {
        let (row, axes) = (self.rows[quantity].as_slice(), self.axes.as_slice());
        let (mut best, mut lowest, mut at) = (None, usize::MAX, 0);
        while at < axes.len() {
            let slope = row[at + 1].sign() * sign;
            if axes[at] < lowest && (slope > 0 || (slope < 0 && self.free[axes[at]])) {
                (best, lowest) = (Some(at + 1), axes[at]);
            }
            at += 1;
        }
        best
    }

    /// The first constraint to reach zero as a column moves in the direction of `sign`.
    fn blocking(&self, column: usize, sign: i8) -> Option<usize> {
        let (rows, free) = (self.rows.as_slice(), self.free.as_slice());
        let (mut best, mut at) = (None::<usize>, 0);
        while at < rows.len() {
            let row = rows[at].as_slice();
            if !free[at] && row[column].sign() == -sign {
                let sooner = |best: &Row| {
                    (&(&row[0] * &best[column]) - &(&best[0] * &row[column])).sign() == sign
                };
                if best.is_none_or(|best| sooner(&rows[best])) {
                    best = Some(at);
                }
            }
            at += 1;
        }
        best
    }

    /// Makes a quantity the axis of a column.
    fn pivot(&mut self, quantity: usize, column: usize, work: &mut Work) -> Outcome<()> {
        self.axes[column - 1] = quantity;
        pivot(&mut self.rows, quantity, column, work)
    }

    /// The greatest value of `sign * quantity`, rounded down; `None` if it has no limit.
    fn greatest(&mut self, quantity: usize, sign: i8, work: &mut Work) -> Outcome<Option<Number>> {
        while let Some(column) = self.improving(quantity, sign) {
            let direction = self.rows[quantity][column].sign() * sign;
            let Some(blocking) = self.blocking(column, direction) else { return Ok(None) };
            self.pivot(blocking, column, work)?;
        }
        let row = &self.rows[quantity];
        let value = if sign > 0 { row[0].clone() } else { -&row[0] };
        Ok(Some(value.div_floor(&row[row.len() - 1])))
    }

    /// The greatest integer that `sign` times the variable in a column of the constraints can be.
    pub fn reach(&mut self, column: usize, sign: i8, work: &mut Work) -> Outcome<Option<Number>> {
        self.greatest(column - 1, sign, work)
    }

    pub fn widths(&mut self, work: &mut Work) -> Outcome<Widths> {
        (self.axes.len()..self.rows.len()).map(|at| self.greatest(at, 1, work)).collect()
    }

    /// Drops a constraint if the others keep its value above -1, and says whether they do.
    pub fn drop_if_implied(&mut self, constraint: usize, work: &mut Work) -> Outcome<bool> {
        let quantity = self.axes.len() + constraint;
        self.free[quantity] = true;
        let implied = self.greatest(quantity, -1, work)?.is_some_and(|depth| depth.sign() <= 0);
        if !implied {
            self.free[quantity] = false;
            assert!(self.repair(work)?, "the constraints had a point before");
        }
        Ok(implied)
    }

    /// The integer point nearest the current one.
    pub fn rounded(&self) -> Vec<Number> {
        let variables = &self.rows[..self.axes.len()];
        variables.iter().map(|row| row[0].div_nearest(&row[row.len() - 1])).collect()
    }
}

/// Rewrites rows, each with its denominator last, so that a column stands for one of them.
pub fn pivot(rows: &mut [Row], quantity: usize, column: usize, work: &mut Work) -> Outcome<()> {
    let last = rows[quantity].len() - 1;
    let mut unit = vec![ZERO; last + 1];
    (unit[column], unit[last]) = (ONE, ONE);
    // The row says that `size * old axis` is this sum, in which the column is the new axis.
    let mut sum = std::mem::replace(&mut rows[quantity], unit);
    let denominator = std::mem::replace(&mut sum[last], ZERO);
    let size = -&std::mem::replace(&mut sum[column], -&denominator);
    let (negative, size) = (size.sign() < 0, size.abs());
    let (mut steps, mut at) = (2 * (rows.len() + last), 0);
    while at < rows.len() {
        let row = rows[at].as_mut_slice();
        if at != quantity && !matches!(row[column], Number::Small(0)) {
            let factor = std::mem::replace(&mut row[column], ZERO);
            let factor = if negative { -&factor } else { factor };
            steps += 2 * combine(row, &size, &sum, &factor);
            let common = content(row);
            divide(row, &common);
        }
        at += 1;
    }
    work.spend(steps)
}
