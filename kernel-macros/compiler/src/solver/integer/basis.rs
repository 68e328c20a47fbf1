//! Lattice reduction, after Lenstra, Lenstra and Lovász: a change of variables that makes the
//! columns short and nearly orthogonal.
//!
//! The columns only ever swap or gain whole multiples of each other, so rounding in the floats that
//! guide this can cost time but cannot change an answer.

use super::constraints::Constraints;
use super::number::Number;
use super::{Outcome, Work};

/// The weight of a row that matters only between columns that no other row tells apart.
pub const SLIGHT: f64 = 1e-100;

/// Scaled by this, each row that has a width spans the same range.
pub fn weight(width: &Option<Number>) -> f64 {
    width.as_ref().map_or(SLIGHT, |width| 1.0 / (width.to_f64() + 0.5))
}

/// A column's part that is orthogonal to the columns before it.
struct Reduced {
    column: Vec<f64>,
    orthogonal: Vec<f64>,
    square: f64,
}

impl Reduced {
    /// How many times its orthogonal part goes into a vector.
    fn share(&self, vector: &[f64]) -> f64 {
        if self.square > 0.0 { dot(vector, &self.orthogonal) / self.square } else { 0.0 }
    }
}

/// Reduces the columns from `first` on. There is a weight for each row and each tracked row. A
/// step along the last column changes the weighted rows most, so its variable has fewest values.
pub fn reduce(
    set: &mut Constraints,
    first: usize,
    weights: &[f64],
    work: &mut Work,
) -> Outcome<()> {
    let mut done: Vec<Reduced> = Vec::new();
    while first + done.len() < set.columns {
        let at = first + done.len();
        let column = shorten(set, at, &done, weights, work)?;
        let (mut orthogonal, mut share) = (column.clone(), 0.0);
        for earlier in &done {
            share = earlier.share(&orthogonal);
            subtract(&mut orthogonal, &earlier.orthogonal, share);
        }
        let square = dot(&orthogonal, &orthogonal);
        if done.pop_if(|last| square < (0.75 - (share * share).min(0.3)) * last.square).is_some() {
            set.each_row(|row| row.swap(at - 1, at));
        } else {
            done.push(Reduced { column, orthogonal, square });
        }
    }
    Ok(())
}

/// Takes whole multiples of the earlier columns from one, and gives its weighted entries.
fn shorten(
    set: &mut Constraints,
    at: usize,
    done: &[Reduced],
    weights: &[f64],
    work: &mut Work,
) -> Outcome<Vec<f64>> {
    let mut column = weighted(set, at, weights);
    loop {
        work.spend(weights.len() * (4 + done.len() / 2))?;
        let (before, mut changed) = (dot(&column, &column), false);
        for (earlier, from) in done.iter().rev().zip((0..at).rev()) {
            let share = earlier.share(&column);
            if share.abs() > 0.51
                && let Some(times) = Number::from_f64(-share)
            {
                work.spend(set.add_column(at, from, &times))?;
                subtract(&mut column, &earlier.column, share.round());
                changed = true;
            }
        }
        if changed {
            column = weighted(set, at, weights);
        }
        // One pass removes no more bits than a float holds.
        if dot(&column, &column) < before * 1e-6 {
            continue;
        }
        return Ok(column);
    }
}

fn weighted(set: &Constraints, column: usize, weights: &[f64]) -> Vec<f64> {
    let mut entries = weights.to_vec();
    let mut rest = entries.as_mut_slice();
    for mut rows in [set.rows.as_slice(), set.tracked.as_slice()] {
        while let [row, later @ ..] = rows {
            let [entry, tail @ ..] = rest else { unreachable!("each row has a weight") };
            *entry *= row.as_slice()[column].to_f64();
            (rows, rest) = (later, tail);
        }
    }
    entries
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    let (mut sum, mut at, count) = (0.0, 0, left.len());
    while at < count {
        (sum, at) = (sum + left[at] * right[at], at + 1);
    }
    sum
}

fn subtract(from: &mut [f64], other: &[f64], times: f64) {
    let (mut at, count) = (0, from.len());
    while at < count {
        from[at] -= times * other[at];
        at += 1;
    }
}
