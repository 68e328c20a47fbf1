//! The limit on one solver's work. It counts steps and never time, so a kernel that compiles on
//! one machine compiles on all.

use kernel_ir::Limit;
use std::cell::Cell;

/// What a solver starts with. Unoptimised, these take about two seconds.
pub const STEPS: u64 = 100_000_000;
/// What each question adds, so that a long kernel gets more than a short one. It is several times
/// what an ordinary question takes.
const STEPS_A_QUESTION: u64 = 50_000;

/// A `Cell` keeps a solver on one thread, where the order of its questions is fixed.
pub struct Budget {
    left: Cell<u64>,
}

impl Budget {
    pub fn starting_at(steps: u64) -> Budget {
        Budget { left: Cell::new(steps) }
    }

    pub fn start_question(&self) {
        self.left.set(self.left.get() + STEPS_A_QUESTION);
    }

    pub fn spend(&self, steps: usize) {
        let left = self.left.replace(0);
        if left < steps as u64 {
            Limit::exceeded(format!(
                "the index arithmetic takes more than the solver's limit of {STEPS} steps, and \
                 {STEPS_A_QUESTION} more for each question: simplify the subscripts, or split, \
                 chunk and join each loop fewer times"
            ));
        }
        self.left.set(left - steps as u64);
    }
}
