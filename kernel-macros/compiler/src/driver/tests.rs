//! The fallbacks, with a check that finds bugs where there are none.

use super::*;
use crate::sema;

const PRODUCT: &str = "kernel Product(a: [f32; n, n], b: [f32; n, n]) -> (c: [f32; n, n]);
    domain { [i, j, k]: 0 <= i, j, k < n }; c[i, j] = sum(k, a[i, k] * b[k, j]);";

fn without(is_spoiled: impl Fn(&str) -> bool + Sync) -> Result<Outcome, Vec<Refusal>> {
    let (program, _) = sema::program(PRODUCT);
    let job = Job { program: &program, script: None, serves: Serves::Gpu };
    schedule_with(&Workers::alone(), job, Machine::profiles(true), &|workers, job, proposal| {
        if is_spoiled(&proposal.script) {
            return Err(Diagnostic::bug(job.span(), "a planted fault").into());
        }
        check::check(workers, job, proposal)
    })
}

fn warns_of_a_bug(outcome: &Outcome) -> bool {
    let mut bugs = outcome.warnings.iter().filter(|each| each.lint == Some(Lint::SchedulerBug));
    bugs.any(|each| each.message.contains("a planted fault"))
}

#[test]
fn a_spoiled_default_gives_way_to_the_next_form_of_its_rule() {
    let sound = without(|_| false).unwrap();
    assert!(!warns_of_a_bug(&sound));
    let best = sound.schedules[0].script.clone();
    let outcome = without(|script| script == best).unwrap();
    assert!(warns_of_a_bug(&outcome));
    assert!(outcome.schedules.iter().all(|each| each.script != best));
    let next = &outcome.schedules[0].script;
    assert!(next.contains("add_prefetch"), "{next}");
}

#[test]
fn the_last_resort_is_the_kernel_as_written() {
    let outcome = without(|script| !script.is_empty()).unwrap();
    assert!(warns_of_a_bug(&outcome));
    assert_eq!(outcome.schedules[0].script, "");
    let refusals = without(|_| true).err().expect("nothing is left to run");
    assert_eq!(refusals[0].errors[0].severity, Severity::Bug);
}
