mod native;

use kernel_guarantees::{Depth, Survey};
use std::ops::Range;

fn survey(seeds: Range<u64>, depth: Depth) -> Survey {
    let mut survey = Survey::default();
    for seed in seeds {
        if let Some(report) = survey.add(seed, depth) {
            panic!("{report}");
        }
    }
    println!("{survey}");
    survey
}

#[test]
fn an_accepted_script_is_right_on_real_back_ends() {
    assert!(survey(400..410, Depth { devices: true, ..Depth::default() }).accepted >= 3);
}
