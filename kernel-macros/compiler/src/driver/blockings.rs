//! The ways to block a kernel's prefixes. Each gives a program of its own to schedule.

use super::rewriting::{Scheduled, automatic, directive, instead, refused};
use super::{Job, Outcome, passed_over};
use crate::diagnostics::{Diagnostic, Lint};
use crate::prefixes::{self, Needs};
use crate::script::{Script, Value, ValueKind};
use crate::transform;
use crate::workers::Workers;
use kernel_ir::Program;
use kernel_ir::spec::Serves;

#[derive(Clone, Copy)]
struct Form {
    /// A tile's axes.
    lines: &'static [i64],
    /// The tiles in a chunk.
    tiles: Option<i64>,
    doubles: bool,
}

/// In the order of preference. Chunks read every term twice, and only they are parallel along the axis.
fn forms(Needs { bytes, has_batch, has_floats }: Needs, on_gpu: bool) -> Vec<Form> {
    let plain = |lines, tiles| Form { lines, tiles, doubles: false };
    // A CPU waits for each sum of floats in turn, so it takes four at once, by doubling.
    let doubles = bytes == 4 && !on_gpu && has_floats;
    let lines: &[i64] = match (bytes, on_gpu) {
        _ if doubles => &[4, 4],
        (..=4, false) => &[16],
        (..=64, false) => &[8],
        (..=4, _) => &[16, 16, 16],
        (..=8, _) => &[8, 16, 16],
        (..=16, _) => &[4, 16, 16],
        (..=96, true) => &[4, 8, 8],
        _ => return vec![plain(&[], Some(256)), plain(&[], None)],
    };
    let tiled = |tiles| Form { lines, tiles, doubles };
    match (on_gpu, has_batch) {
        (true, false) => vec![tiled(Some(1)), tiled(None)],
        (true, true) => {
            vec![tiled(Some(1)), plain(&[4, 8, 8], None), plain(&[], Some(256)), plain(&[], None)]
        }
        (false, false) => vec![tiled(Some(2048)), tiled(None)],
        (false, true) => {
            vec![tiled(Some(2048)), tiled(None), plain(&[], Some(1024)), plain(&[], None)]
        }
    }
}

/// The job's script, after a directive for the form.
fn with_form(job: Job, Form { lines, tiles, doubles }: Form) -> Script {
    let value = |kind| Value { kind, span: job.span() };
    let flags = [("wide", job.serves == Serves::Cpu), ("doubling", doubles)];
    let flags = flags
        .into_iter()
        .filter(|flag| flag.1)
        .map(|flag| (flag.0, value(ValueKind::Word("true".into()))));
    let lines =
        value(ValueKind::List(lines.iter().map(|count| value(ValueKind::Int(*count))).collect()));
    let tiles = tiles.map(|count| ("tiles", value(ValueKind::Int(count))));
    let first =
        directive(job, "block_prefixes", vec![lines], tiles.into_iter().chain(flags).collect());
    automatic(job, [&[first][..], job.written()].concat())
}

/// The job's script with each form, or nothing if it has no prefix or says how to block it.
fn scripts(workers: &Workers, job: Job) -> Result<Vec<Script>, Vec<Diagnostic>> {
    let block = job.written();
    if !job.is_automatic() || !matches!(transform::blocking(job.program, block), Ok(None)) {
        return Ok(Vec::new());
    }
    let needs = workers.pass("prefixes", job.span(), || Ok(prefixes::needs(job.program)))?;
    let forms = needs.into_iter().flat_map(|needs| forms(needs, job.serves == Serves::Gpu));
    Ok(forms.map(|form| with_form(job, form)).collect())
}

/// The program that the job's directives see, where that is not the job's own.
fn rewritten(workers: &Workers, job: Job) -> Result<Option<Program>, Vec<Diagnostic>> {
    let block = job.written();
    workers.pass("prefixes", job.span(), || {
        let blocking = transform::blocking(job.program, block).map_err(|error| vec![error])?;
        Ok(prefixes::rewrite(job.program, blocking.as_ref()))
    })
}

pub fn each_form(
    workers: &Workers,
    job: Job,
    schedule: &(dyn Fn(Job) -> Scheduled + Sync),
) -> Scheduled {
    let scheduled = |job: Job| instead(job, rewritten(workers, job).map_err(refused)?, schedule);
    let scripts = scripts(workers, job).map_err(refused)?;
    if scripts.is_empty() {
        return scheduled(job);
    }
    let outcomes = workers
        .map(scripts.iter().collect(), |script| scheduled(Job { script: Some(script), ..job }));
    let mut outcomes = match outcomes.into_iter().collect::<Result<Vec<Outcome>, _>>() {
        Ok(outcomes) => outcomes.into_iter(),
        // The user's directives name the loops as they are written.
        Err(refusals) if !job.written().is_empty() => {
            let mut outcome = scheduled(job)?;
            outcome.warnings.extend(passed_over(job, &refusals));
            outcome
                .refused
                .extend(refusals.into_iter().map(|each| ("blocking the prefixes".into(), each)));
            return Ok(outcome);
        }
        Err(refusals) => return Err(refusals),
    };
    let mut all = outcomes.next().expect("there is a form");
    for other in outcomes {
        all.schedules.extend(other.schedules);
        all.refused.extend(other.refused);
        // The loop that this form runs in order is parallel in the first.
        all.warnings.extend(
            other.warnings.into_iter().filter(|each| each.lint != Some(Lint::SequentialLoop)),
        );
    }
    Ok(all)
}
