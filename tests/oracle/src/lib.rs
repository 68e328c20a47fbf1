//! Holds the compiler's integer procedure to account: isl answers the same questions, and small
//! ones are enumerated too.

mod enumerate;
mod isl;
mod judge;
mod questions;
mod tally;

pub use questions::{Drawn, Family, draw};
pub use tally::Tally;

use kernel_compiler::solver::integer;
use std::sync::Mutex;

static WATCHED: Mutex<Tally> = Mutex::new(Tally::EMPTY);

/// From now on, puts to isl every question that reaches the integer procedure in this process.
pub fn watch() {
    integer::observe(|polyhedron, question, outcome| {
        let verdict = judge::judge(polyhedron, question, outcome);
        WATCHED.lock().expect("nothing panics under this lock").add(polyhedron, question, verdict);
    });
}

/// What has come of [`watch`] so far.
pub fn watched() -> Tally {
    WATCHED.lock().expect("nothing panics under this lock").clone()
}

/// Puts a seed's question to both, and gives the steps that the integer procedure took.
pub fn ask(seed: u64, tally: &mut Tally) -> u64 {
    let Drawn { family, polyhedron, mut question } = draw(seed);
    if question == integer::Question::Maximum && !judge::has_point(&polyhedron) {
        question = integer::Question::Point;
    }
    let (outcome, steps) = polyhedron.ask(question);
    let verdict = match &outcome {
        Ok(answer)
            if family == Family::Small && !enumerate::confirms(&polyhedron, question, answer) =>
        {
            judge::Verdict::Disagreed
        }
        _ => judge::judge(&polyhedron, question, &outcome),
    };
    tally.add(&polyhedron, question, verdict);
    steps
}
