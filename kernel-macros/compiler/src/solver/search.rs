//! The search through disjunctions: settle what the intervals can, find a point of the rest, and
//! split on a disjunction that the point breaks.

use super::budget::Budget;
use super::formula::{Columns, Formula};
use super::row::{Int, Row};
use super::system::System;
use kernel_ir::Limit;

/// The most cases that one question may split into.
const CASES: u32 = 10_000;

/// The most cases spent on a question whose answer only makes a result tidier.
const EASY_CASES: u32 = 64;

/// A formula, and whether it is to hold or to fail.
type Claim<'f> = (&'f Formula, bool);

/// A conjunction of constraints and of disjunctions that are still open.
#[derive(Clone)]
pub struct Search<'f> {
    pub system: System,
    open: Vec<Claim<'f>>,
    budget: &'f Budget,
}

/// One way to meet a disjunction.
enum Choice<'f> {
    Part(Claim<'f>),
    NonNegative(Row),
}

impl<'f> Search<'f> {
    pub fn new(columns: &'f Columns) -> Search<'f> {
        let system = System::new(columns.atoms.len());
        Search { system, open: Vec::new(), budget: columns.budget }
    }

    /// Starts from what is known of the columns. The `kept` ones are never solved for.
    pub fn under(columns: &'f Columns, kept: Option<&dyn Fn(usize) -> bool>) -> Search<'f> {
        let mut search = Search::new(columns);
        if let Some(kept) = kept {
            search.system.columns.iter_mut().enumerate().for_each(|(at, c)| c.kept = kept(at));
        }
        search.assume_all(&columns.known, true);
        search.assume_all(&columns.definitions, true);
        search
    }

    pub fn assume(&mut self, formula: &'f Formula, holds: bool) {
        match (formula, holds) {
            _ if self.system.empty => {}
            (Formula::NonNegative(row), true) => self.system.require(row),
            (Formula::NonNegative(row), false) => {
                self.system.require_owned(row.subtracted_from(-1));
            }
            (Formula::Zero(row), true) => self.system.require_zero(row),
            (Formula::And(parts), true) | (Formula::Or(parts), false) => {
                self.assume_all(parts, holds);
            }
            _ => self.open.push((formula, holds)),
        }
    }

    pub fn assume_all(&mut self, mut formulas: &'f [Formula], hold: bool) {
        while let [formula, tail @ ..] = formulas {
            self.assume(formula, hold);
            formulas = tail;
        }
    }

    pub fn with(&self, formula: &'f Formula, holds: bool) -> Search<'f> {
        let mut search = self.clone();
        search.assume(formula, holds);
        search
    }

    /// Forgets the open disjunctions that mention none of these columns, which adds points.
    pub fn relax(&mut self, relevant: &dyn Fn(usize) -> bool) {
        self.open.retain(|(formula, _)| formula.any_column(relevant));
    }

    /// The formula's value, if the intervals decide it.
    pub fn truth(&self, formula: &Formula) -> Option<bool> {
        match formula {
            Formula::NonNegative(row) => match self.system.interval(row) {
                (0.., _) => Some(true),
                (_, ..0) => Some(false),
                _ => None,
            },
            Formula::Zero(row) => match self.system.interval(row) {
                (0, 0) => Some(true),
                (1.., _) | (_, ..0) => Some(false),
                _ => None,
            },
            Formula::And(parts) | Formula::Or(parts) => {
                let decisive = matches!(formula, Formula::Or(_));
                self.budget.spend(8 * parts.len());
                let (mut truth, mut rest) = (Some(!decisive), parts.as_slice());
                while let [part, tail @ ..] = rest {
                    match self.truth(part) {
                        Some(value) if value == decisive => return Some(decisive),
                        Some(_) => {}
                        None => truth = None,
                    }
                    rest = tail;
                }
                truth
            }
        }
    }

    /// The ways left to meet a disjunction, or `None` if it is met already.
    fn choices(&self, (formula, holds): Claim<'f>) -> Option<Vec<Choice<'f>>> {
        let mut choices = Vec::new();
        match formula {
            Formula::And(parts) | Formula::Or(parts) => {
                self.budget.spend(10 * parts.len());
                let mut rest = parts.as_slice();
                while let [part, tail @ ..] = rest {
                    match self.truth(part) {
                        Some(value) if value == holds => return None,
                        Some(_) => {}
                        None => choices.push(Choice::Part((part, holds))),
                    }
                    rest = tail;
                }
            }
            Formula::Zero(row) => {
                let (least, greatest) = self.system.interval(row);
                if least > 0 || greatest < 0 {
                    return None;
                }
                if greatest > 0 {
                    let terms = row.terms.clone();
                    choices.push(Choice::NonNegative(Row { terms, constant: row.constant - 1 }));
                }
                if least < 0 {
                    choices.push(Choice::NonNegative(row.subtracted_from(-1)));
                }
            }
            Formula::NonNegative(_) => unreachable!("an inequality is never left open"),
        }
        Some(choices)
    }

    fn choose(&mut self, choice: &Choice<'f>) {
        match choice {
            Choice::Part((formula, holds)) => self.assume(formula, *holds),
            Choice::NonNegative(row) => self.system.require(row),
        }
    }

    /// Closes the disjunctions that are met or have one choice left.
    pub fn settle(&mut self) {
        loop {
            self.budget.spend(3 * self.system.pass_steps());
            self.system.propagate();
            let mut forced = false;
            let mut at = self.open.len();
            while at > 0 && !self.system.empty {
                at -= 1;
                match self.choices(self.open[at]).as_deref() {
                    Some([]) => self.system.empty = true,
                    Some([only]) => {
                        self.open.remove(at);
                        self.choose(only);
                        forced = true;
                    }
                    Some(_) => {}
                    None => drop(self.open.remove(at)),
                }
            }
            if !forced || self.system.empty {
                return;
            }
        }
    }

    /// Replaces the search by one for each choice of an open disjunction, the first on top.
    fn split(mut self, at: usize, stack: &mut Vec<Search<'f>>) {
        let claim = self.open.remove(at);
        let Some(choices) = self.choices(claim) else { return stack.push(self) };
        self.budget.spend(choices.len() * self.system.pass_steps());
        let bottom = stack.len();
        for choice in &choices {
            let mut case = self.clone();
            case.choose(choice);
            stack.push(case);
            // Later cases need not cover this one again.
            if let Choice::Part((formula @ Formula::NonNegative(_), holds)) = choice {
                self.assume(formula, !holds);
            }
        }
        stack[bottom..].reverse();
    }

    /// The latest is most often the one that the question is about.
    fn broken_by(&self, point: &[Int]) -> Option<usize> {
        self.open.iter().rposition(|(formula, holds)| formula.holds(point) != *holds)
    }

    /// A point of the constraints, whatever the open disjunctions say. It counts as a case.
    fn case_point(&self, cases: &mut u32) -> Option<Vec<Int>> {
        if *cases > CASES {
            Limit::exceeded(format!(
                "a question about the indices splits into more than the limit of {CASES} cases"
            ));
        }
        *cases += 1;
        self.system.easy_point(self.budget).unwrap_or_else(|_| self.system.hard_point(self.budget))
    }

    /// Whether a short search, by elimination alone, shows that there are no points.
    pub fn easily_refuted(self) -> bool {
        let mut stack = vec![self];
        for _ in 0..EASY_CASES {
            let Some(mut search) = stack.pop() else { return true };
            search.settle();
            match search.system.easy_point(search.budget) {
                Ok(None) => {}
                Ok(Some(point)) if let Some(at) = search.broken_by(&point) => {
                    search.split(at, &mut stack);
                }
                _ => return false,
            }
        }
        false
    }

    pub fn point(self) -> Option<Vec<Int>> {
        let (mut stack, mut cases) = (vec![self], 0);
        while let Some(mut search) = stack.pop() {
            search.settle();
            let Some(point) = search.case_point(&mut cases) else { continue };
            match search.broken_by(&point) {
                Some(broken) => search.split(broken, &mut stack),
                None => return Some(point),
            }
        }
        None
    }

    pub fn refuted(self) -> bool {
        self.system.empty || self.point().is_none()
    }

    /// Systems whose union is the set. Each has a point.
    pub fn cases(self) -> Vec<System> {
        let (mut stack, mut cases, mut found) = (vec![self], 0, Vec::new());
        while let Some(mut search) = stack.pop() {
            search.settle();
            match (search.case_point(&mut cases), search.open.len()) {
                (None, _) => {}
                (_, 0) => found.push(search.system),
                (_, open) => search.split(open - 1, &mut stack),
            }
        }
        found
    }

    /// The greatest value of `sign * column`, for a kept column: `None` if there are no points,
    /// and `Some(None)` if there is no limit.
    pub fn maximum(self, column: usize, sign: Int) -> Option<Option<Int>> {
        let (mut stack, mut cases, mut best) = (vec![self], 0, None);
        while let Some(mut search) = stack.pop() {
            if let Some(best) = best {
                search.system.require_owned(Row::single(column, sign, -1 - best).checked());
            }
            search.settle();
            match (search.case_point(&mut cases), search.open.len()) {
                (None, _) => {}
                (_, 0) => match search.system.maximum(column, sign, search.budget) {
                    None => return Some(None),
                    greater => best = greater,
                },
                (_, open) => search.split(open - 1, &mut stack),
            }
        }
        best.map(Some)
    }
}
