//! From a program and its script to verified code. This is the one place that falls back.

mod check;
mod propose;
mod sequential;

pub use check::Schedule;
pub use propose::{Proposal, as_written};

use crate::auto::Ambition;
use crate::diagnostics::{Diagnostic, Lint, Severity};
use crate::script::{Directive, Script};
use crate::transform;
use crate::tree::Tree;
use crate::workers::Workers;
use kernel_ir::spec::Serves;
use kernel_ir::{Machine, Program, Span};

/// How many automatic schedules are offered for tuning; each costs a verification.
const OFFERED: usize = 3;

/// A program, its script or `None` for an automatic one, and the devices that it is compiled for.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub program: &'a Program,
    pub script: Option<&'a Script>,
    pub serves: Serves,
}

impl Job<'_> {
    /// What a failure that has no place of its own is blamed on.
    pub fn span(&self) -> Span {
        self.script.map_or(self.program.span, |script| script.span)
    }

    fn is_automatic(&self) -> bool {
        self.script.is_none_or(Script::ends_in_auto)
    }
}

/// Why a schedule cannot be used.
#[derive(Debug)]
pub struct Refusal {
    pub errors: Vec<Diagnostic>,
    /// If it was the verifier that refused it.
    pub tree: Option<Box<Tree>>,
}

impl From<Vec<Diagnostic>> for Refusal {
    fn from(errors: Vec<Diagnostic>) -> Refusal {
        Refusal { errors, tree: None }
    }
}

impl From<Diagnostic> for Refusal {
    fn from(error: Diagnostic) -> Refusal {
        vec![error].into()
    }
}

#[derive(Default)]
pub struct Outcome {
    /// The default, then the other candidates.
    pub schedules: Vec<Schedule>,
    /// The automatic scheduler's attempts that came to nothing, each with a name for the report.
    pub refused: Vec<(String, Refusal)>,
    pub warnings: Vec<Diagnostic>,
}

/// Every candidate of a block must be accepted. No block is the same as `auto;`.
pub fn schedule(workers: &Workers, job: Job) -> Result<Outcome, Vec<Refusal>> {
    let written = job.script.map_or(&[][..], Script::written);
    let blocks = transform::candidates(written).map_err(|error| vec![error.into()])?;
    let wanted = if blocks.len() == 1 { OFFERED } else { 1 };
    let (mut outcome, mut refusals) = (Outcome::default(), Vec::new());
    for result in workers.map(blocks, |block| candidate(workers, job, &block, wanted)) {
        match result {
            Ok(more) => {
                outcome.schedules.extend(more.schedules);
                outcome.refused.extend(more.refused);
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let errors = outcome.refused.iter().flat_map(|(_, refusal)| &refusal.errors);
    let bug = errors.into_iter().find(|error| error.severity == Severity::Bug);
    outcome.warnings.extend(bug.map(|bug| passed_over(job, bug)));
    if job.is_automatic() && job.serves == Serves::Gpu {
        let tree = outcome.schedules[0].verified.tree();
        let found = workers.pass("report", job.span(), || Ok(sequential::warn(job.program, tree)));
        outcome.warnings.extend(found.map_err(|errors| vec![errors.into()])?);
    }
    Ok(outcome)
}

/// For each machine that no schedule so far suits, tries each ambition until one gives any. The
/// last resort is the block as it is written.
fn candidate(
    workers: &Workers,
    job: Job,
    block: &[Directive],
    wanted: usize,
) -> Result<Outcome, Refusal> {
    let plain = || {
        let proposal = workers.pass("schedule", job.span(), || {
            as_written(job.program, block).map_err(|error| vec![error])
        })?;
        check::check(workers, job, proposal)
    };
    if !job.is_automatic() {
        return Ok(Outcome { schedules: vec![plain()?], ..Outcome::default() });
    }
    let mut outcome = Outcome::default();
    for machine in Machine::profiles(job.serves != Serves::Cpu) {
        let is_served =
            |outcome: &Outcome| outcome.schedules.iter().any(|each| each.demand.suits(machine));
        let wanted = if outcome.schedules.is_empty() { wanted } else { 1 };
        for ambition in Ambition::ALL {
            if !is_served(&outcome) {
                attempt(workers, job, block, (machine, ambition), wanted, &mut outcome)?;
            }
        }
        if !is_served(&outcome) {
            let plain = plain()?;
            if outcome.schedules.is_empty() || plain.demand.suits(machine) {
                outcome.schedules.push(plain);
            }
        }
    }
    Ok(outcome)
}

fn attempt(
    workers: &Workers,
    job: Job,
    block: &[Directive],
    (machine, ambition): (&Machine, Ambition),
    wanted: usize,
    outcome: &mut Outcome,
) -> Result<(), Refusal> {
    let proposals = workers.pass("schedule", job.span(), || {
        propose::finished(job, block, machine, ambition, wanted).map_err(|error| vec![error])
    })?;
    let checked = workers.map(proposals, |proposal| check::check(workers, job, proposal?));
    for (position, result) in checked.into_iter().enumerate() {
        let name = || format!("form {} for {}, {}", position + 1, machine.name, ambition.text());
        match result {
            Ok(schedule) => outcome.schedules.push(schedule),
            Err(refusal) => outcome.refused.push((name(), refusal)),
        }
    }
    Ok(())
}

/// A mistake of the scheduler's costs only speed, so it does not stop the user's build.
fn passed_over(job: Job, bug: &Diagnostic) -> Diagnostic {
    let message = format!(
        "a bug in the compiler spoiled an automatic schedule, so this kernel may be slow: {}",
        bug.message
    );
    Diagnostic::warning(job.span(), message)
        .help("the results are right; please report this with the kernel's text")
        .named(Lint::SchedulerBug)
}
