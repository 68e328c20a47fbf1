//! What the passes that rewrite a program before it is scheduled have in common.

use super::{Job, Outcome, Refusal};
use crate::diagnostics::Diagnostic;
use crate::script::{Directive, Name, Script, Value};
use kernel_ir::Program;

pub type Scheduled = Result<Outcome, Vec<Refusal>>;

pub fn refused(errors: Vec<Diagnostic>) -> Vec<Refusal> {
    vec![errors.into()]
}

/// Schedules the job with this program in place of its own, if there is one.
pub fn instead(
    job: Job,
    program: Option<Program>,
    schedule: &dyn Fn(Job) -> Scheduled,
) -> Scheduled {
    let Some(program) = program else { return schedule(job) };
    // A refused tree means nothing without its program.
    let bare =
        |all: Vec<Refusal>| Vec::from_iter(all.into_iter().map(|each| Refusal::from(each.errors)));
    let mut outcome = schedule(Job { program: &program, ..job }).map_err(bare)?;
    outcome.refused.iter_mut().for_each(|(_, refusal)| refusal.tree = None);
    outcome.program.get_or_insert(program);
    Ok(outcome)
}

pub fn directive(job: Job, name: &str, args: Vec<Value>, options: Vec<(&str, Value)>) -> Directive {
    let span = job.span();
    let named = |text: &str| Name { text: text.into(), span };
    let options = options.into_iter().map(|(name, value)| (named(name), value)).collect();
    Directive { binding: None, name: named(name), args, options, span }
}

/// A script for the job's devices: these directives, and then `auto`.
pub fn automatic(job: Job, mut directives: Vec<Directive>) -> Script {
    directives.push(directive(job, "auto", Vec::new(), Vec::new()));
    Script { device: job.script.and_then(|script| script.device), directives, span: job.span() }
}
