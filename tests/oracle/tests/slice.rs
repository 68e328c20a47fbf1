//! A quick share of the `questions` command.

use isl_oracle::{Tally, ask};

#[test]
fn random_questions_get_the_answers_of_isl() {
    let mut tally = Tally::EMPTY;
    // The last has a congruence too large to state, until its variables with one value are replaced.
    for seed in (1000..3000).chain([927_535]) {
        ask(seed, &mut tally);
    }
    assert!(tally.failures() == 0 && tally.fewest_agreed() >= 30, "{tally}");
}
