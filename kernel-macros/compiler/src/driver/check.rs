//! Verifies a proposal and lowers it.

use super::propose::{Demand, Proposal};
use super::{Job, Refusal};
use crate::diagnostics::{Diagnostic, Severity};
use crate::lower::{self, Lowered};
use crate::script::Script;
use crate::solver::Solver;
use crate::verify::{self, Rejected, Verified};
use crate::workers::Workers;

pub struct Schedule {
    /// The directives, with every choice made.
    pub script: String,
    pub verified: Verified,
    /// Its warnings are those of the whole schedule.
    pub lowered: Lowered,
    pub demand: Demand,
}

pub fn check(workers: &Workers, job: Job, proposal: Proposal) -> Result<Schedule, Refusal> {
    let Proposal { tree, script, demand, mut warnings } = proposal;
    let (program, span) = (job.program, job.span());
    let solver = &workers.pass("verify", span, || Ok(Solver::new(program.facts())))?;
    let verdict = workers.pass("verify", span, || Ok(verify::verify(program, tree, solver)))?;
    let verified = verdict.map_err(|Rejected { tree, mut errors }| {
        // With no directive there is nothing of the user's to blame.
        if script.is_empty() {
            errors.iter_mut().for_each(|error| error.severity = Severity::Bug);
        }
        Refusal { errors, tree: Some(tree) }
    })?;
    let mut lowered = workers.pass("lower", span, || {
        lower::lower(program, &verified, solver, job.serves).map_err(|error| vec![error])
    })?;
    let written = job.script.map_or(&[][..], Script::written);
    let is_users = |warning: &Diagnostic| written.iter().any(|each| each.span == warning.span);
    warnings.extend(lowered.warnings.into_iter().filter(is_users));
    lowered.warnings = warnings;
    Ok(Schedule { script, verified, lowered, demand })
}
