//! The quick share of the property test, and every failure that a long run has found.

use crate::survey;
use kernel_guarantees::{Depth, FEATURES, Platform, Platforms, Verdict, trial};
use kernel_ir::Scalar;

const SOAK: &str = env!("CARGO_BIN_EXE_soak");

#[test]
fn a_script_is_refused_or_right() {
    let survey = survey(0..400, Depth::default(), Platforms::default());
    assert!(2 * survey.accepted >= survey.programs, "the generator tests only refusals");
    assert!(survey.conflicts_confirmed >= 20, "the generator hardly tests refusals");
    let wanted = Scalar::ALL.map(Scalar::name).into_iter().chain(FEATURES.map(|each| each.0));
    for name in wanted.chain(["no script"]) {
        assert!(survey.coverage.contains_key(name), "no accepted program has {name}");
    }
}

#[test]
fn an_accepted_program_is_right_with_each_compiler() {
    let periods = Platform::ALL.into_iter().zip([4, 4, 8, 8]).collect();
    let survey = survey(2000..2100, Depth::default(), Platforms::new(SOAK, periods));
    for platform in Platform::ALL {
        assert!(survey.real_runs[&platform] >= 5, "{platform:?} ran too few");
    }
}

/// Each file's first line says whether it is `accepted` or `refused`. One whose name starts with a
/// platform's also runs there.
#[test]
fn past_failures_stay_fixed() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/regressions");
    let mut platforms = Platforms::new(SOAK, Default::default());
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let (name, source) = (path.file_name().unwrap(), std::fs::read_to_string(&path).unwrap());
        let name = name.to_string_lossy();
        let verdict = match trial(&source, Depth::default()) {
            Ok(Verdict::Accepted(_)) => "// accepted",
            Ok(Verdict::Refused(_) | Verdict::Unsafe { .. }) => "// refused",
            other => panic!("{name}: {other:?}"),
        };
        assert_eq!(source.lines().next(), Some(verdict), "{name}");
        for platform in Platform::ALL.into_iter().filter(|each| name.starts_with(each.name())) {
            let ran = platforms.run(platform, &source);
            assert!(matches!(ran, Ok(true)), "{name}: {ran:?}");
        }
    }
}
