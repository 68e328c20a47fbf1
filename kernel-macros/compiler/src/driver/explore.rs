//! Drafts far more schedules than a build can afford, for tuning to time.

use super::{Job, Outcome, Schedule, each_rewriting, propose};
use crate::auto::{Ambition, Shape, Start};
use crate::diagnostics::{Result, Severity};
use crate::script::Directive;
use crate::solver::Solver;
use crate::workers::{Workers, guarded};
use crate::{cost, transform};
use kernel_ir::Machine;
use kernel_ir::estimate::Estimate;
use std::collections::BTreeSet;
use std::sync::Mutex;

/// The most forms of one rule, and the most combinations of the user's own candidates.
const FORMS: usize = 8;
const BLOCKS: usize = 4;

/// One pass over the rules.
struct Sweep<'a> {
    block: &'a [Directive],
    ambition: Ambition,
    /// What the rules take the machine and the sizes to be.
    machine: Machine,
    shape: &'a Shape,
    /// Whether an earlier pass differs only in its sizes.
    repeats: bool,
}

pub fn estimate(schedule: &Schedule, machine: &Machine) -> Estimate {
    cost::estimate(schedule.verified.tree(), machine)
}

/// Scripts that nothing has verified, from the least estimate at `sizes`. There are none for a
/// block that leaves nothing to `auto`. It stops early once `goes_on` is false.
pub fn explore(
    workers: &Workers,
    job: Job,
    machine: &Machine,
    sizes: &[i64],
    goes_on: &(dyn Fn() -> bool + Sync),
) -> Result<Vec<String>> {
    if !job.is_automatic() {
        return Ok(Vec::new());
    }
    let found = Mutex::new(Vec::new());
    let draft = |job: Job| {
        let own =
            drafts(workers, job, machine, sizes, goes_on).map_err(|error| vec![error.into()])?;
        found.lock().expect("nothing panics with the lock").extend(own);
        Ok(Outcome::default())
    };
    each_rewriting(workers, job, machine, &draft)
        .map_err(|mut all| all.remove(0).errors.remove(0))?;
    let mut found = found.into_inner().expect("nothing panics with the lock");
    found.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
    let mut seen = BTreeSet::new();
    Ok(found.into_iter().map(|each| each.1).filter(|script| seen.insert(script.clone())).collect())
}

/// Each script after its estimate.
fn drafts(
    workers: &Workers,
    job: Job,
    machine: &Machine,
    sizes: &[i64],
    goes_on: &(dyn Fn() -> bool + Sync),
) -> Result<Vec<(f64, String)>> {
    let blocks = transform::candidates(job.written())?;
    let samples = Shape::samples(job.program, !machine.is_gpu);
    let actual = Shape { values: sizes.to_vec(), ..samples[0].clone() };
    let (local_bytes, register_bytes) = (machine.local_bytes / 2, machine.register_bytes / 2);
    let cramped = Machine { local_bytes, register_bytes, ..*machine };
    let mut views =
        vec![(Ambition::Full, *machine, &actual), (Ambition::Stored, *machine, &actual)];
    views.extend([(Ambition::Full, cramped, &actual), (Ambition::Parallel, *machine, &actual)]);
    views.push((Ambition::Hosted, *machine, &actual));
    let first_repeat = views.len();
    views.extend(samples.iter().map(|shape| (Ambition::Full, *machine, shape)));

    let mut sweeps = Vec::new();
    for (at, (ambition, machine, shape)) in views.into_iter().enumerate() {
        let sweep = |block| Sweep { block, ambition, machine, shape, repeats: at >= first_repeat };
        sweeps.extend(blocks.iter().take(BLOCKS).map(|block| sweep(block)));
    }
    let run = |sweep: Sweep| {
        let mut found = Vec::new();
        let ran =
            guarded("auto", job.span(), || sweep.run(job, machine, sizes, goes_on, &mut found));
        unless_refused(ran.flatten()).map(|_| found)
    };
    Ok(workers.map(sweeps, run).into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// A refusal only leaves less to offer, but a bug is an error.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.severity == Severity::Bug => Err(error),
        other => Ok(other.ok()),
    }
}

impl Sweep<'_> {
    fn run(
        &self,
        job: Job,
        machine: &Machine,
        sizes: &[i64],
        goes_on: &dyn Fn() -> bool,
        found: &mut Vec<(f64, String)>,
    ) -> Result<()> {
        if !goes_on() {
            return Ok(());
        }
        let (solver, span) = (Solver::new(job.program.facts()), job.span());
        let plan = propose::apply(job.program, &solver, self.block)?;
        let Some(start) = Start::new(plan, span, self.machine, self.ambition)? else {
            return Ok(());
        };
        let drafting = start.at(self.shape);
        let mut rules =
            Vec::from_iter(start.rules().iter().filter(|rule| rule.heeds_sizes || !self.repeats));
        for form in 0..if self.repeats { 1 } else { FORMS } {
            for rule in std::mem::take(&mut rules).into_iter().take_while(|_| goes_on()) {
                let build = || -> Result<bool> {
                    let Some(draft) = drafting.draft(rule, form)? else { return Ok(false) };
                    let directives = [self.block, &draft.directives].concat();
                    let script = propose::text(&directives);
                    if found.iter().all(|each| each.1 != script) {
                        let proposal = propose::finish(draft.plan, &directives, 0)?;
                        let cycles =
                            cost::estimate(&proposal.tree, machine).time(machine, sizes).cycles;
                        // A CPU's local memory is only a cache.
                        let fits = !machine.is_gpu || proposal.demand.suits(machine);
                        found.extend(fits.then_some((cycles, script)));
                    }
                    Ok(true)
                };
                let has_more =
                    unless_refused(guarded("auto", span, build).flatten())?.unwrap_or(true);
                rules.extend(has_more.then_some(rule));
            }
        }
        Ok(())
    }
}
