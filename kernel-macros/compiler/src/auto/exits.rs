//! A launch with loops that end early: each point of the loops round them gets a work item.

use super::draft::{Draft, Drafted};
use super::survey::Survey;
use kernel_ir::Tag::{For, Group, Local};

/// Small, since a group lasts as long as its slowest point.
const POINTS: i64 = 128;

pub fn applies(draft: &Draft, survey: &Survey) -> bool {
    let mut exited =
        draft.stages(&survey.statements).into_iter().flat_map(|at| draft.plan.exited_loops(at));
    exited.any(|var| !survey.launch.host.contains(&var))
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
