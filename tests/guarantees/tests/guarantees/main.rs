mod native;

use kernel_guarantees::{Depth, Platforms, Survey};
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
