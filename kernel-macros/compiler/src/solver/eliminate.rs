//! Fourier-Motzkin elimination with integer rounding.
//!
//! Elimination can only add points, so a contradiction proves a system empty, and a point found
//! by substituting back proves that it is not.

use super::budget::Budget;
use super::row::{Int, Row, VALUE_LIMIT, floor_div};
use super::system::{INFINITY, System};

/// The most rows that eliminating one column may make.
const NEW_ROWS: u32 = 200;
/// Up to this many, a column is cheaper to eliminate than to leave to the integer procedure.
const FEW_ROWS: u32 = 8;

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

/// A column to eliminate, the number of rows that makes, and whether it surely adds no point.
#[derive(Clone, Copy)]
struct Next {
    column: usize,
    rows: u32,
    exact: bool,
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
    pub fn of(system: System, budget: &Budget) -> Option<Shadow> {
        let mut shadow = Shadow { system, exact: true, steps: Vec::new() };
        loop {
            match shadow.next(budget) {
                Some(next) if next.rows <= NEW_ROWS => shadow.eliminate(next.column, budget)?,
                Some(_) => return None,
                None => return Some(shadow),
            }
        }
    }

    /// Eliminates only the columns that go exactly and with few new rows. If the system is found
    /// to be empty, its rows say so.
    pub fn core(system: System, budget: &Budget) -> Shadow {
        let whole = Shadow { system, exact: true, steps: Vec::new() };
        let mut core = Shadow { system: whole.system.clone(), exact: true, steps: Vec::new() };
        while let Some(next @ Next { exact: true, rows: ..=FEW_ROWS, .. }) = core.next(budget) {
            if core.eliminate(next.column, budget).is_none() {
                return whole;
            }
        }
        if core.system.empty {
            core.system.rows.push(Row { terms: Vec::new(), constant: -1 });
        }
        core
    }

    fn next(&mut self, budget: &Budget) -> Option<Next> {
        budget.spend(self.system.pass_steps());
        self.system.propagate();
        self.cheapest()
    }

    /// The column to eliminate next, exactly if any can be.
    fn cheapest(&self) -> Option<Next> {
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
                    (best, best_rank) =
                        (Some(Next { column: at, rows: cost, exact: !inexact }), rank);
                }
            }
            at += 1;
        }
        best
    }

    fn eliminate(&mut self, column: usize, budget: &Budget) -> Option<()> {
        let mut rows = self.system.take_rows(column);
        let solved = self.system.solved.len();
        self.system.push_limits(column, &mut rows);
        let mut lowers = rows.as_slice();
        while let [lower, later @ ..] = lowers {
            let up = lower.coefficient(column);
            let mut uppers = if up > 0 { rows.as_slice() } else { &[] };
            budget.spend(uppers.len() * (20 + self.system.rows.len() / 2));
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

    /// Extends one of its points to the original system, unless an inexact step leaves a column
    /// with no value, or a value is too large.
    pub fn extend(&self, mut point: Vec<Int>) -> Option<Vec<Int>> {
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

impl System {
    pub fn nearest_zero(&self) -> Vec<Int> {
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

    pub fn keeping(&self, kept: Option<usize>) -> System {
        let mut system = self.clone();
        let (columns, mut at) = (system.columns.as_mut_slice(), 0);
        while at < columns.len() {
            columns[at].kept = matches!(kept, Some(kept) if kept == at);
            at += 1;
        }
        system
    }

    /// An integer point or that there is none, if elimination alone can tell.
    pub fn easy_point(&self, budget: &Budget) -> Result<Option<Vec<Int>>, Undecided> {
        if self.empty {
            return Ok(None);
        }
        let mut point = self.nearest_zero();
        if self.rows.iter().all(|row| row.value(&point) >= 0) {
            self.fill_solved(0, self.solved.len(), &mut point).ok_or(Undecided)?;
            return Ok(Some(point));
        }
        let shadow = Shadow::of(self.keeping(None), budget).ok_or(Undecided)?;
        if shadow.system.empty {
            return Ok(None);
        }
        shadow.extend(shadow.system.nearest_zero()).map(Some).ok_or(Undecided)
    }

    /// The greatest value of `sign * column`, for a kept column of a system that has a point.
    pub fn maximum(&self, column: usize, sign: Int, budget: &Budget) -> Option<Int> {
        if let Some(shadow) = Shadow::of(self.keeping(Some(column)), budget) {
            let interval = shadow.system.columns[column];
            let greatest = if sign > 0 { interval.greatest } else { -interval.least };
            // Rounding moves constraints without turning them, so no direction is wrongly open.
            if greatest == INFINITY {
                return None;
            }
            let attained = || {
                let mut edge = self.clone();
                edge.require(&Row::single(column, sign, -greatest));
                matches!(edge.easy_point(budget), Ok(Some(_)))
            };
            if shadow.exact || attained() {
                return Some(greatest);
            }
        }
        self.hard_maximum(column, sign, budget)
    }
}
