//! Applies the directives that rewrite statements, and chooses by cost which intermediates to fuse.

use super::rewriting::{Scheduled, automatic, directive, instead, refused};
use super::search::{self, Quest};
use super::{Job, Refusal, passed_over};
use crate::auto::{Ambition, Shape};
use crate::compose::{self, Fusible};
use crate::diagnostics::Diagnostic;
use crate::script::{Directive, Script, Value, ValueKind};
use crate::transform::{self, Rewrite};
use crate::workers::Workers;
use kernel_ir::spec::Serves;
use kernel_ir::usage::Time;
use kernel_ir::{Machine, Program};
use std::collections::BTreeSet;
use std::sync::Mutex;

/// Within this factor of the least floor, no other choice is tried.
const GOOD: f64 = 1.5;
/// Estimates of tiles with halos run low by up to this much, so repeating work has to win by it.
const DOUBT: f64 = 1.5;
/// The most choices that are tried after fusing all and fusing none.
const TRIALS: usize = 4;

/// `None` if no directive changes it.
fn rewritten(program: &Program, block: &[Directive]) -> Result<Option<Program>, Diagnostic> {
    let mut changed: Option<Program> = None;
    for (rewrite, name, span) in transform::rewrites(block)? {
        let program = changed.get_or_insert_with(|| program.clone());
        let (result, what) = match rewrite {
            Rewrite::Fuse => (compose::fuse(program, name), "cannot become a rule"),
            Rewrite::CollectFactors => {
                (compose::collect_factors(program, name), "cannot be factored")
            }
        };
        result.map_err(|why| Diagnostic::error(span, format!("`{name}` {what}: {why}")))?;
    }
    Ok(changed)
}

/// Schedules the program as the script rewrites it. An automatic script first gains the choice of fusion.
pub fn fused(
    workers: &Workers,
    job: Job,
    machine: &Machine,
    schedule: &dyn Fn(Job) -> Scheduled,
) -> Scheduled {
    let refusals = Mutex::new(Vec::new());
    let chosen = workers
        .pass("fusion", job.span(), || Ok(choice(workers, job, machine, &refusals)))
        .map_err(refused)?;
    let job = Job { script: chosen.as_ref().or(job.script), ..job };
    let block = job.written();
    let program = workers
        .pass("fusion", job.span(), || rewritten(job.program, block).map_err(|error| vec![error]));
    let mut outcome = instead(job, program.map_err(refused)?, schedule)?;
    outcome
        .warnings
        .extend(passed_over(job, &*refusals.lock().expect("nothing panics with the lock")));
    Ok(outcome)
}

/// The job's script, with a directive that fuses all but the `stored` ones.
fn script(job: Job, all: &[Fusible], stored: &BTreeSet<usize>) -> Script {
    let span = job.span();
    let names = all.iter().enumerate().filter(|(at, _)| !stored.contains(at));
    let names = Vec::from_iter(
        names.map(|(_, each)| Value { kind: ValueKind::Word(each.name.clone()), span }),
    );
    let mut directives = job.written().to_vec();
    directives.extend(
        (!names.is_empty()).then(|| directive(job, "assignment_to_subst", names, Vec::new())),
    );
    automatic(job, directives)
}

/// What repeats no work is always fused. For the rest, it starts from the better of all and none, and
/// changes its mind about one at a time, the most costly first.
fn choice(
    workers: &Workers,
    job: Job,
    machine: &Machine,
    refusals: &Mutex<Vec<Refusal>>,
) -> Option<Script> {
    let block = job.written();
    let is_open = job.is_automatic() && !job.program.intermediates.is_empty();
    let all = match rewritten(is_open.then_some(job.program)?, block).ok()? {
        Some(program) => compose::fusible(&program),
        None => compose::fusible(job.program),
    };
    let mut open = Vec::from_iter((0..all.len()).filter(|at| all[*at].repeated > 0));
    if all.is_empty() || open.is_empty() && block.is_empty() {
        return (!all.is_empty()).then(|| script(job, &all, &BTreeSet::new()));
    }
    open.sort_by_key(|at| std::cmp::Reverse(all[*at].repeated));
    let shapes = Shape::samples(job.program, job.serves == Serves::Cpu);
    let time = |stored: &BTreeSet<usize>| {
        let script = script(job, &all, stored);
        let time = estimate(Job { script: Some(&script), ..job }, machine, &shapes[..1], refusals)?;
        let repeats = open.iter().any(|at| !stored.contains(at));
        Some(Time { cycles: time.cycles * if repeats { DOUBT } else { 1.0 }, ..time })
    };
    // The user's directives may name what fusion does away with.
    let mut starts = vec![BTreeSet::new(), BTreeSet::from_iter(open.iter().copied())];
    starts.extend((!block.is_empty()).then(|| (0..all.len()).collect()));
    starts.dedup();
    let timed = workers.map(starts, |stored| Some((time(&stored)?, stored)));
    let timed = Vec::from_iter(timed.into_iter().flatten());
    let floor = timed.iter().map(|each| each.0.floor).fold(f64::INFINITY, f64::min);
    let (mut best, mut stored) =
        timed.into_iter().min_by(|a, b| a.0.cycles.total_cmp(&b.0.cycles))?;
    for at in open.iter().take(if open.len() > 1 { TRIALS } else { 0 }) {
        if best.cycles <= GOOD * DOUBT * floor {
            break;
        }
        let changed = &stored ^ &BTreeSet::from([*at]);
        if let Some(time) = time(&changed).filter(|time| time.cycles < best.cycles) {
            (best, stored) = (time, changed);
        }
    }
    Some(script(job, &all, &stored))
}

/// Of the best schedule that a short search finds, if there is one.
fn estimate(
    job: Job,
    machine: &Machine,
    shapes: &[Shape],
    refusals: &Mutex<Vec<Refusal>>,
) -> Option<Time> {
    let search = || {
        let blocks = transform::candidates(job.script?.written()).ok()?;
        let program = rewritten(job.program, &blocks[0]).ok()?;
        let job = Job { program: program.as_ref().unwrap_or(job.program), ..job };
        let quest = Quest { job, block: &blocks[0], machine, shapes, offered: 1 };
        let found = search::search(quest, &[Ambition::Full], &BTreeSet::new()).ok()?;
        let refused = found.refused.into_iter().map(|each| each.1);
        refusals.lock().expect("nothing panics with the lock").extend(refused);
        Some(
            found.candidates.first()?.estimate.time(&shapes[0].machine(machine), &shapes[0].values),
        )
    };
    kernel_ir::Limit::catch(search).ok().flatten()
}
