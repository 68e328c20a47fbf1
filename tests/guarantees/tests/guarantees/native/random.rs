//! The quick share of the property test, and every failure that a long run has found.

use crate::survey;
use kernel_guarantees::{Depth, Verdict, trial};

#[test]
fn a_script_is_refused_or_right() {
    let survey = survey(0..300, Depth::default());
    assert!(3 * survey.accepted >= survey.scripts, "the generator tests only refusals");
    assert!(survey.conflicts_confirmed >= 20, "the generator hardly tests refusals");
}

/// Each file's first line says whether it is `accepted` or `refused`.
#[test]
fn past_failures_stay_fixed() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/regressions");
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let source = std::fs::read_to_string(&path).unwrap();
        let verdict = match trial(&source, Depth::default()) {
            Ok(Verdict::Accepted(_)) => "// accepted",
            Ok(Verdict::Refused(_) | Verdict::Unsafe { .. }) => "// refused",
            other => panic!("{}: {other:?}", path.display()),
        };
        assert_eq!(source.lines().next(), Some(verdict), "{}", path.display());
    }
}
