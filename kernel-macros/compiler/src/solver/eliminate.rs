//! Fourier-Motzkin elimination with integer rounding, and isl for what that leaves open.
//!
//! Elimination can only add points, so a contradiction proves a system empty, and a point found
//! by substituting back proves that it is not.

use super::row::{Int, Row, VALUE_LIMIT, floor_div, narrow, too_large};
use super::system::{INFINITY, System};
use kernel_ir::Limit;
use kernel_isl::{Error, Piece, Polyhedron};

/// The pivots and allocations that isl may spend on one question.
const ISL_OPERATIONS: u32 = 1_000_000;
/// One question may look for a point in hundreds of cases.
const SAMPLE_OPERATIONS: u32 = 100_000;

/// The most rows that eliminating one column may make.
const NEW_ROWS: u32 = 200;

/// A system after the columns that are not kept have been eliminated.
pub struct Shadow {
    pub system: System,
    /// Whether each integer point comes from one of the original system.
    pub exact: bool,
    steps: Vec<Step>,
}

pub struct Undecided;

struct Step {
    column: usize,
    rows: Vec<Row>,
    /// How many columns had been solved before.
    solved: usize,
}

/// How many rows limit a column from below and from above, and how many of each not by a unit.
#[derive(Clone, Copy, Default)]
struct Uses {
    below: u32,
    above: u32,
    coarse_below: u32,
    coarse_above: u32,
}

impl Shadow {
    /// `None` if the rows grow too many or too large.
    pub fn of(system: System) -> Option<Shadow> {
        let mut shadow = Shadow { system, exact: true, steps: Vec::new() };
        loop {
            shadow.system.propagate();
            match shadow.cheapest() {
                Some((column, cost)) if cost <= NEW_ROWS => shadow.eliminate(column)?,
                Some(_) => return None,
                None => return Some(shadow),
            }
        }
    }

    /// The column to eliminate next, exactly if any can be, and the number of rows that makes.
    fn cheapest(&self) -> Option<(usize, u32)> {
        if self.system.empty || self.system.rows.is_empty() {
            return None;
        }
        let columns = self.system.columns.as_slice();
        let mut uses = vec![Uses::default(); columns.len()];
        let uses = uses.as_mut_slice();
        let mut rows = self.system.rows.as_slice();
        while let [row, later @ ..] = rows {
            let mut rest = row.terms.as_slice();
            while let [term, tail @ ..] = rest {
                let uses = &mut uses[term.column];
                uses.below += (term.coefficient > 0) as u32;
                uses.above += (term.coefficient < 0) as u32;
                uses.coarse_below += (term.coefficient > 1) as u32;
                uses.coarse_above += (term.coefficient < -1) as u32;
                rest = tail;
            }
            rows = later;
        }
        let (mut best, mut best_rank, mut at) = (None, u64::MAX, 0);
        while at < columns.len() {
            let (column, uses) = (&columns[at], &uses[at]);
            if uses.below + uses.above > 0 && !column.kept {
                let cost = uses.below * uses.above
                    + uses.below * (column.greatest != INFINITY) as u32
                    + uses.above * (column.least != -INFINITY) as u32;
                let inexact = uses.coarse_below > 0 && uses.coarse_above > 0;
                let rank = cost as u64 + inexact as u64 * NEW_ROWS as u64;
                if rank <= best_rank {
                    (best, best_rank) = (Some((at, cost)), rank);
                }
            }
            at += 1;
        }
        best
    }

    fn eliminate(&mut self, column: usize) -> Option<()> {
        let mut rows = self.system.take_rows(column);
        let solved = self.system.solved.len();
        self.system.push_limits(column, &mut rows);
        let mut lowers = rows.as_slice();
        while let [lower, later @ ..] = lowers {
            let up = lower.coefficient(column);
            let mut uppers = if up > 0 { rows.as_slice() } else { &[] };
            while let [upper, later @ ..] = uppers {
                let down = -upper.coefficient(column);
                if down > 0 {
                    let row = lower.combine(down, upper, up);
                    if !row.is_small() {
                        return None;
                    }
                    // A gap this wide between the two limits always holds an integer.
                    let gap = (up - 1) * (down - 1);
                    self.exact = self.exact && (gap == 0 || self.system.interval(&row).0 >= gap);
                    self.system.require_owned(row);
                }
                uppers = later;
            }
            lowers = later;
        }
        self.steps.push(Step { column, rows, solved });
        Some(())
    }

    /// A point of the original system, unless an inexact step leaves a column with no value.
    fn point(&self) -> Option<Vec<Int>> {
        let mut point = self.system.nearest_zero();
        let mut solved = self.system.solved.len();
        for step in self.steps.iter().rev() {
            self.system.fill_solved(step.solved, solved, &mut point)?;
            solved = step.solved;
            point[step.column] = 0;
            let (mut least, mut greatest) = (1 - VALUE_LIMIT, VALUE_LIMIT - 1);
            let mut rest = step.rows.as_slice();
            while let [row, tail @ ..] = rest {
                match (row.coefficient(step.column), row.value(&point)) {
                    (up @ 1.., others) => least = least.max(-floor_div(others, up)),
                    (down, others) => greatest = greatest.min(floor_div(others, -down)),
                }
                rest = tail;
            }
            if least > greatest {
                return None;
            }
            point[step.column] = nearest_zero(least, greatest);
        }
        self.system.fill_solved(0, solved, &mut point)?;
        Some(point)
    }
}

fn nearest_zero(least: Int, greatest: Int) -> Int {
    match (least > 0, greatest < 0) {
        (true, _) => least,
        (_, true) => greatest,
        _ => 0,
    }
}

fn answer<T>(quota: u32, ask: impl FnOnce(u32) -> Result<T, Error>) -> T {
    ask(quota).unwrap_or_else(|error| match error {
        Error::Overflow => too_large(),
        Error::Quota => Limit::exceeded(format!(
            "a question about the indices takes more than the limit of {quota} isl \
             operations"
        )),
        Error::Failed => Limit::exceeded("isl cannot answer a question about the indices"),
    })
}

impl System {
    fn nearest_zero(&self) -> Vec<Int> {
        let columns = self.columns.as_slice();
        let mut point = vec![0; columns.len()];
        let (values, mut at) = (point.as_mut_slice(), 0);
        while at < columns.len() {
            values[at] = nearest_zero(columns[at].least, columns[at].greatest);
            at += 1;
        }
        point
    }

    /// Works out the columns `solved[start..end]`, unless one is too large.
    fn fill_solved(&self, start: usize, mut end: usize, point: &mut [Int]) -> Option<()> {
        while end > start {
            end -= 1;
            let (column, row) = &self.solved.as_slice()[end];
            point[*column] += row.value(point);
            if point[*column].abs() >= VALUE_LIMIT {
                return None;
            }
        }
        Some(())
    }

    fn keeping(&self, kept: Option<usize>) -> System {
        let mut system = self.clone();
        let (columns, mut at) = (system.columns.as_mut_slice(), 0);
        while at < columns.len() {
            columns[at].kept = matches!(kept, Some(kept) if kept == at);
            at += 1;
        }
        system
    }

    /// An integer point or that there is none, if elimination alone can tell.
    pub fn easy_point(&self) -> Result<Option<Vec<Int>>, Undecided> {
        if self.empty {
            return Ok(None);
        }
        let mut point = self.nearest_zero();
        if self.rows.iter().all(|row| row.value(&point) >= 0) {
            self.fill_solved(0, self.solved.len(), &mut point).ok_or(Undecided)?;
            return Ok(Some(point));
        }
        let shadow = Shadow::of(self.keeping(None)).ok_or(Undecided)?;
        if shadow.system.empty { Ok(None) } else { shadow.point().map(Some).ok_or(Undecided) }
    }

    /// An integer point, if there is one, from isl.
    pub fn hard_point(&self) -> Option<Vec<Int>> {
        let (mut point, columns) = (self.nearest_zero(), self.coupled_columns(None));
        let values = answer(SAMPLE_OPERATIONS, |quota| self.polyhedron(&columns).sample(quota))?;
        columns.iter().zip(values).for_each(|(column, value)| point[*column] = value.into());
        self.fill_solved(0, self.solved.len(), &mut point).unwrap_or_else(|| too_large());
        Some(point)
    }

    /// The greatest value of `sign * column`, for a kept column of a system that has a point.
    pub fn maximum(&self, column: usize, sign: Int) -> Option<Int> {
        if let Some(shadow) = Shadow::of(self.keeping(Some(column))) {
            let interval = shadow.system.columns[column];
            let greatest = if sign > 0 { interval.greatest } else { -interval.least };
            // Rounding moves constraints without turning them, so no direction is wrongly open.
            if greatest == INFINITY {
                return None;
            }
            let attained = || {
                let mut edge = self.clone();
                edge.require(&Row::single(column, sign, -greatest));
                matches!(edge.easy_point(), Ok(Some(_)))
            };
            if shadow.exact || attained() {
                return Some(greatest);
            }
        }
        let mut polyhedron = self.polyhedron(&self.coupled_columns(Some(column)));
        polyhedron.rows.iter_mut().for_each(|row| row[1] *= sign as i64);
        answer(ISL_OPERATIONS, |quota| polyhedron.maximum(0, quota)).map(Int::from)
    }

    /// The kept columns, and the exact set of their values.
    pub fn project(&self) -> (Vec<usize>, Vec<Piece>) {
        let is_kept = |column: &usize| self.columns[*column].kept;
        let kept: Vec<usize> = (0..self.columns.len()).filter(is_kept).collect();
        let mut columns = kept.clone();
        columns.extend(self.coupled_columns(None).into_iter().filter(|column| !is_kept(column)));
        let pieces =
            answer(ISL_OPERATIONS, |quota| self.polyhedron(&columns).project(kept.len(), quota));
        (kept, pieces)
    }

    /// `first`, then the other columns that the rows mention.
    fn coupled_columns(&self, first: Option<usize>) -> Vec<usize> {
        let mut columns = Vec::from_iter(first);
        for term in self.rows.iter().flat_map(|row| &row.terms) {
            if !columns.contains(&term.column) {
                columns.push(term.column);
            }
        }
        columns
    }

    fn polyhedron(&self, columns: &[usize]) -> Polyhedron {
        let mut place = vec![0; self.columns.len()];
        columns.iter().enumerate().for_each(|(at, column)| place[*column] = at + 1);
        let dense = |row: &Row| {
            let mut dense = vec![0; columns.len() + 1];
            dense[0] = narrow(row.constant);
            row.terms.iter().for_each(|term| dense[place[term.column]] = narrow(term.coefficient));
            dense
        };
        let rows = self.constraints(|column| place[column] > 0).iter().map(dense).collect();
        Polyhedron { variables: columns.len(), rows }
    }
}
