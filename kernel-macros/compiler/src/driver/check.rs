//! Verifies a proposal and lowers it.

use super::propose::{Demand, Proposal};
use super::{Job, Refusal};
use crate::diagnostics::{Diagnostic, Severity};
use crate::lower::{self, Lowered};
use crate::solver::Solver;
use crate::verify::{self, Rejected, Verified};
use crate::workers::Workers;
use crate::{hints, schedule};
use kernel_ir::estimate::Estimate;
use kernel_ir::spec::Serves;

pub struct Schedule {
    /// The directives, with every choice made.
    pub script: String,
    pub verified: Verified,
    pub lowered: Lowered,
    pub demand: Demand,
    /// Of an automatic schedule that a launch may choose by its sizes.
    pub estimate: Option<Estimate>,
    pub warnings: Vec<Diagnostic>,
}

pub fn check(workers: &Workers, job: Job, proposal: Proposal) -> Result<Schedule, Refusal> {
    let Proposal { mut tree, script, demand, mut warnings } = proposal;
    let (program, span) = (job.program, job.span());
    let solver = &workers.pass("verify", span, || Ok(Solver::new(program.facts())))?;
    let for_cpu = job.serves == Serves::Cpu;
    let cold = workers
        .pass("schedule", span, || Ok(schedule::warm(program, &mut tree, solver, for_cpu)))?;
    let written = job.written();
    let is_users = |warning: &Diagnostic| written.iter().any(|each| each.span == warning.span);
    warnings.extend(cold.into_iter().filter(is_users));
    let verdict = workers.pass("verify", span, || Ok(verify::verify(program, tree, solver)))?;
    let verified = verdict.map_err(|Rejected { tree, mut errors }| {
        // With no directive there is nothing of the user's to blame.
        if script.is_empty() {
            errors.iter_mut().for_each(|error| error.severity = Severity::Bug);
        }
        Refusal { errors, tree: Some(tree) }
    })?;
    let mut lowered = workers.pass("lower", span, || {
        lower::lower(program, &verified, solver, job.serves, &hints::advise).map_err(|e| vec![e])
    })?;
    lowered.launches.matrix_generation = demand.matrix_generation as u32;
    Ok(Schedule { script, verified, lowered, demand, estimate: None, warnings })
}
