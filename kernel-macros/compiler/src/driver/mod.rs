//! From a program and its script to verified code. This is the one place that falls back.

mod blockings;
mod check;
mod explore;
mod fusion;
mod propose;
mod rewriting;
mod search;
mod sequential;
#[cfg(test)]
mod tests;

pub use check::Schedule;
pub use explore::{estimate, explore};
pub use propose::{Proposal, as_written};

use crate::auto::{Ambition, Shape};
use crate::diagnostics::{Diagnostic, Lint, Severity};
use crate::script::{Directive, Script};
use crate::transform;
use crate::tree::Tree;
use crate::workers::Workers;
use kernel_ir::spec::Serves;
use kernel_ir::{Machine, Program, Span};
use propose::Demand;
use search::{Candidate, Found, Quest};
use std::collections::BTreeSet;

/// How many automatic schedules are offered for tuning; each costs a verification.
const OFFERED: usize = 3;
/// How often to search, if each time the best is refused.
const SEARCHES: usize = 3;

/// A program, its script or `None` for an automatic one, and the devices that it is compiled for.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub program: &'a Program,
    pub script: Option<&'a Script>,
    pub serves: Serves,
}

impl<'a> Job<'a> {
    /// The script's directives, less `auto`.
    fn written(&self) -> &'a [Directive] {
        self.script.map_or(&[], Script::written)
    }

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
    /// The sizes at which automatic schedules were ranked.
    pub samples: Vec<Shape>,
    /// What the default schedule runs, if that is a rewriting of the job's program.
    pub program: Option<Program>,
}

/// [`check::check`], or a test's stricter one.
type Check<'c> = &'c (dyn Fn(&Workers, Job, Proposal) -> Result<Schedule, Refusal> + Sync);

/// Every candidate of a block must be accepted. No block is the same as `auto;`.
pub fn schedule(workers: &Workers, job: Job) -> Result<Outcome, Vec<Refusal>> {
    schedule_for(workers, job, Machine::profiles(job.serves != Serves::Cpu))
}

/// As [`schedule`], for these machines, from the one that offers most.
pub fn schedule_for(
    workers: &Workers,
    job: Job,
    machines: &[Machine],
) -> Result<Outcome, Vec<Refusal>> {
    each_rewriting(workers, job, &machines[0], &|job| {
        schedule_with(workers, job, machines, &check::check)
    })
}

/// Has `schedule` take each program that blocking and then fusion make of the job's.
fn each_rewriting(
    workers: &Workers,
    job: Job,
    machine: &Machine,
    schedule: &(dyn Fn(Job) -> rewriting::Scheduled + Sync),
) -> rewriting::Scheduled {
    blockings::each_form(workers, job, &|job| fusion::fused(workers, job, machine, schedule))
}

fn schedule_with(
    workers: &Workers,
    job: Job,
    machines: &[Machine],
    check: Check,
) -> Result<Outcome, Vec<Refusal>> {
    let written = job.written();
    let blocks = transform::candidates(written).map_err(|error| vec![error.into()])?;
    let is_alone = blocks.len() == 1;
    let (mut outcome, mut refusals) = (Outcome::default(), Vec::new());
    let each = |block: Vec<Directive>| candidate(workers, job, machines, &block, is_alone, check);
    for result in workers.map(blocks, each) {
        match result {
            Ok(more) => {
                outcome.schedules.extend(more.schedules);
                outcome.refused.extend(more.refused);
                outcome.samples = more.samples;
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    if !refusals.is_empty() {
        return Err(refusals);
    }
    outcome.warnings.extend(passed_over(job, outcome.refused.iter().map(|each| &each.1)));
    if job.is_automatic() && job.serves == Serves::Gpu {
        let tree = outcome.schedules[0].verified.tree();
        let found = workers.pass("report", job.span(), || Ok(sequential::warn(job.program, tree)));
        outcome.warnings.extend(found.map_err(|errors| vec![errors.into()])?);
    }
    Ok(outcome)
}

/// Finds schedules for each machine that none so far suits at the first sample. The last resorts are
/// parallel loops alone, and the block as it is written.
fn candidate(
    workers: &Workers,
    job: Job,
    machines: &[Machine],
    block: &[Directive],
    is_alone: bool,
    check: Check,
) -> Result<Outcome, Refusal> {
    let plain = || {
        let proposal = workers.pass("schedule", job.span(), || {
            as_written(job.program, block).map_err(|error| vec![error])
        })?;
        check(workers, job, proposal)
    };
    if !job.is_automatic() {
        return Ok(Outcome { schedules: vec![plain()?], ..Outcome::default() });
    }
    let samples = || Ok(Shape::samples(job.program, job.serves == Serves::Cpu));
    let shapes = workers.pass("schedule", job.span(), samples)?;
    let mut outcome = Outcome::default();
    let mut defaults: Vec<Demand> = Vec::new();
    for machine in machines {
        if defaults.iter().any(|default| default.suits(machine)) {
            continue;
        }
        let first = outcome.schedules.len();
        let offered = if first == 0 && is_alone { OFFERED } else { 1 };
        // A launch on a CPU never takes a variant that was made for more registers.
        let samples = if is_alone && (first == 0 || !machine.is_gpu) { shapes.len() } else { 1 };
        let quest = Quest { job, block, machine, shapes: &shapes[..samples], offered };
        for ambitions in [&[Ambition::Full, Ambition::Stored][..], &[Ambition::Parallel]] {
            if outcome.schedules.len() == first {
                attempt(workers, quest, ambitions, check, &mut outcome)?;
            }
        }
        if outcome.schedules.len() == first {
            let plain = plain()?;
            outcome.schedules.extend((first == 0 || plain.demand.suits(machine)).then_some(plain));
        }
        defaults.extend(outcome.schedules.get(first).map(|default| default.demand));
    }
    // The user's own candidates keep their order.
    if !is_alone {
        outcome.schedules.iter_mut().for_each(|schedule| schedule.estimate = None);
    }
    outcome.samples = shapes;
    Ok(outcome)
}

/// Adds what a search finds and the verifier accepts. If the best is refused, it searches again.
fn attempt(
    workers: &Workers,
    quest: Quest,
    ambitions: &[Ambition],
    check: Check,
    outcome: &mut Outcome,
) -> Result<(), Refusal> {
    let (job, mut barred) = (quest.job, BTreeSet::new());
    for round in 1..=SEARCHES {
        let Found { candidates, refused } = workers.pass("schedule", job.span(), || {
            search::search(quest, ambitions, &barred).map_err(|error| vec![error])
        })?;
        let checked = workers.map(candidates, |Candidate { proposal, estimate, name, .. }| {
            let (script, checked) = (proposal.script.clone(), check(workers, job, proposal));
            let estimate = Some(estimate);
            checked
                .map(|schedule| Schedule { estimate, ..schedule })
                .map_err(|why| (script, name, why))
        });
        let is_last = round == SEARCHES || checked.first().is_none_or(Result::is_ok);
        for result in checked {
            match result {
                Ok(schedule) => outcome.schedules.extend(is_last.then_some(schedule)),
                Err((script, name, refusal)) => {
                    barred.insert(script);
                    outcome.refused.push((name, refusal));
                }
            }
        }
        if is_last {
            outcome.refused.extend(refused);
            break;
        }
    }
    Ok(())
}

/// A mistake of the scheduler's costs only speed, so it does not stop the user's build.
fn passed_over<'r>(
    job: Job,
    refusals: impl IntoIterator<Item = &'r Refusal>,
) -> Option<Diagnostic> {
    let mut errors = refusals.into_iter().flat_map(|refusal| &refusal.errors);
    let bug = errors.find(|error| error.severity == Severity::Bug)?;
    let message = format!(
        "a bug in the compiler spoiled an automatic schedule, so this kernel may be slow: {}",
        bug.message
    );
    let warning = Diagnostic::warning(job.span(), message)
        .help("the results are right; please report this with the kernel's text");
    Some(warning.named(Lint::SchedulerBug))
}
