//! A launch with loops that end early, or whose bounds it computes. Work items cannot share those,
//! so each point of the loops round them gets one.

use super::draft::{Draft, Drafted};
use super::survey::Survey;
use crate::analysis::bound_sites;
use crate::plan::Stage;
use kernel_ir::DataRead;
use kernel_ir::Tag::{For, Group, Local};

/// Small, since a group lasts as long as its slowest point.
const POINTS: i64 = 128;

pub fn applies(draft: &Draft, survey: &Survey) -> bool {
    let mut exited =
        draft.stages(&survey.statements).into_iter().flat_map(|at| draft.plan.exited_loops(at));
    exited.any(|var| !survey.launch.host.contains(&var))
        || survey.machine.is_gpu && computes_a_block(draft, survey)
}

fn computes_a_block(draft: &Draft, survey: &Survey) -> bool {
    let stages = draft.stages(&survey.statements);
    let stages = || stages.iter().map(|at| &draft.plan.stages[*at]);
    let is_computed = |read: &&DataRead| {
        let is_stored = |array| stages().flat_map(Stage::targets).any(|target| target == array);
        bound_sites([*read]).iter().any(|load| is_stored(load.access.array))
    };
    stages().any(|stage| {
        let limits_a_block = |read: &DataRead| {
            let mut limits = stage
                .domain
                .cond
                .conjuncts()
                .iter()
                .filter(|part| part.any_var(|var| var == read.var));
            limits.any(|part| part.any_var(|var| stage.sharing(var).is_some()))
        };
        stage.domain.reads.iter().filter(is_computed).any(limits_a_block)
    })
}

pub fn schedule(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if form > 0 {
        return Ok(None);
    }
    if let Some(lead) = survey.long.last().or(survey.parallel.last()) {
        let points = if survey.machine.is_gpu { (POINTS, Local(0)) } else { (4 * POINTS, For) };
        let tiled = draft.tile(&survey.statements, lead, Group(0), &[points])?;
        survey.spread_rest(draft, &[lead], tiled.outer.is_some().into())?;
    }
    survey.unroll_reductions(draft, 16).map(Some)
}
