//! A complete procedure for the integer points of one polyhedron, for the questions that intervals
//! and elimination leave open.
//!
//! Its arithmetic is exact at any size. Floats only choose a basis, and any basis is right.

mod basis;
mod case;
mod constraints;
mod cover;
mod number;
mod parametric;
mod point;
mod projection;
mod simplex;
mod split;
#[cfg(test)]
mod tests;

use constraints::Constraints;
use number::{Number, ZERO};
use simplex::Tableau;
use std::sync::OnceLock;

/// The most steps that one question may take. A step is about one operation on a small number.
pub const STEPS: u64 = 100_000_000;

/// The integer points at which no row is negative.
#[derive(Clone, Debug)]
pub struct Polyhedron {
    pub variables: usize,
    /// Each is a constant, then a coefficient for each variable.
    pub rows: Vec<Vec<i128>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Point,
    /// The greatest value of the first variable. There must be a point.
    Maximum,
    /// The values that the first `kept` variables take.
    Projection {
        kept: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// `None` if there is no point.
    Point(Option<Vec<i64>>),
    /// `None` if there is no limit.
    Maximum(Option<i64>),
    /// A union, whose pieces may overlap.
    Projection(Vec<Piece>),
}

/// A part of a projection. A row has a constant, a column for each kept variable, and then one for
/// each quotient.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// A row over a positive divisor, rounded down. Each has columns for those before it.
    pub quotients: Vec<(Vec<i64>, i64)>,
    /// None is negative.
    pub rows: Vec<Vec<i64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The question takes more than [`STEPS`].
    Spent,
    /// A number in the answer does not fit in 64 bits.
    TooLarge,
}

pub type Outcome<T = Answer> = Result<T, Refusal>;

pub type Observer = fn(&Polyhedron, Question, &Outcome);

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Shows every later question of this process to a test. Only the first call has any effect.
pub fn observe(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
}

impl Polyhedron {
    /// The answer, and the steps that it took.
    pub fn ask(&self, question: Question) -> (Outcome, u64) {
        let work = &mut Work { steps: 0, limit: STEPS };
        let set = Constraints::new(self);
        let outcome = match question {
            Question::Point => point::near_zero(&set, work)
                .and_then(|point| point.as_deref().map(narrow_all).transpose())
                .map(Answer::Point),
            Question::Maximum => point::maximum(&set, work)
                .and_then(|greatest| greatest.as_ref().map(narrow).transpose())
                .map(Answer::Maximum),
            Question::Projection { kept } => {
                let pieces = match projection::pieces(set, kept, work) {
                    Err(Refusal::TooLarge) => {
                        self.pinned(kept, work).and_then(|set| projection::pieces(set, kept, work))
                    }
                    pieces => pieces,
                };
                pieces.map(Answer::Projection)
            }
        };
        if let Some(observer) = OBSERVER.get() {
            observer(self, question, &outcome);
        }
        (outcome, work.steps)
    }

    /// The same set, with its value in place of each hidden variable that has only one. Solving
    /// for such a variable can leave a congruence with a huge modulus.
    fn pinned(&self, kept: usize, work: &mut Work) -> Outcome<Constraints> {
        let mut set = Constraints::new(self);
        let mut open = Vec::from_iter(kept + 1..set.columns);
        while let Some(mut tableau) = Tableau::new(set.columns, &set.rows, work)? {
            let mut found = None;
            for (at, column) in open.iter().enumerate() {
                let limits =
                    tableau.reach(*column, 1, work)?.zip(tableau.reach(*column, -1, work)?);
                found =
                    found.or(limits.filter(|(most, depth)| *most == -depth).map(|own| (at, own.0)));
            }
            let Some((at, value)) = found else { break };
            let column = open.remove(at);
            for row in &mut set.rows {
                row[0] = &row[0] + &(&row[column] * &value);
                row[column] = ZERO;
            }
        }
        Ok(set)
    }
}

struct Work {
    steps: u64,
    limit: u64,
}

impl Work {
    fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.steps += steps as u64;
        if self.steps > self.limit { Err(Refusal::Spent) } else { Ok(()) }
    }
}

fn narrow(number: &Number) -> Outcome<i64> {
    number.to_i64().ok_or(Refusal::TooLarge)
}

fn narrow_all(numbers: &[Number]) -> Outcome<Vec<i64>> {
    numbers.iter().map(narrow).collect()
}
