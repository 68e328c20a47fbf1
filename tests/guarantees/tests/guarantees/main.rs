mod native;

use kernel_guarantees::{Composed, Depth, Platforms, Survey};
use std::ops::Range;

fn survey(seeds: Range<u64>, depth: Depth, platforms: Platforms) -> Survey {
    let mut survey = Survey::new(depth, platforms);
    for seed in seeds {
        let reports = survey.add(seed);
        assert!(reports.is_empty(), "{}", reports.concat());
    }
    println!("{survey}");
    survey
}

#[test]
fn an_accepted_script_is_right_on_real_back_ends() {
    let depth = Depth { devices: true, ..Depth::default() };
    assert!(survey(400..410, depth, Platforms::default()).accepted >= 3);
}

#[test]
fn calls_equal_their_text_and_derivatives_their_differences() {
    let mut tally = Composed::default();
    for seed in 0..24 {
        tally.check(seed, seed < 3).unwrap_or_else(|report| panic!("{report}"));
    }
    assert!(tally.count("calls") >= 4 && tally.count("fusions") >= 4, "{tally:?}");
}
