//! Stencil pipelines: a rule that is used at shifted points is computed once for each tile.

use super::accesses::written_out;
use super::axes::{Axis, is_long, round_up};
use super::cpu::stream_outputs;
use super::draft::{Ambition, Argument, Draft, Drafted, Statement};
use super::grid::outer_tags;
use super::stored::largest_repeated;
use super::survey::{Survey, keep_first_of_each};
use crate::analysis::{Site, work_sites};
use crate::diagnostics::Result;
use crate::plan::interval;
use kernel_ir::Subscript;
use kernel_ir::Tag::{self, For, Ilp, Local, Unroll, Vector};

/// Each further stage widens the halo of those before it.
const MOST_STAGES: usize = 6;

/// The rule to stage next, if any.
fn next_rule(draft: &Draft, survey: &Survey) -> Option<String> {
    let stages = draft.with_producers(&survey.statements).into_iter().rev();
    stages.flat_map(|at| draft.plan.stages[at].work.exprs()).find_map(largest_repeated)
}

/// The launch's loops from the fastest, if the rule applies.
fn axes<'s>(draft: &Draft, survey: &'s Survey) -> Option<Vec<&'s Axis>> {
    let is_plain =
        survey.ambition == Ambition::Full && !survey.has_long_reductions && !survey.has_recurrences;
    let shifts = |axis: &Axis| {
        let indices = survey.accesses.iter().flat_map(|access| access.subscripts.iter().flatten());
        let mut along = indices.filter(|index| index.mentions(axis.var));
        along.any(|index| index.as_var().is_none())
    };
    let is_stencil =
        survey.long.iter().any(shifts) && survey.accesses.iter().all(|access| !access.is_checked());
    let last = survey.parallel.last().filter(|last| is_long(last.extent) && is_plain && is_stencil);
    last.and(next_rule(draft, survey)).map(|_| survey.parallel.iter().rev().collect())
}

/// Tiles the loops into these parts, and stages the rules. Returns their stages.
fn stage(
    draft: &mut Draft,
    survey: &Survey,
    axes: &[&Axis],
    parts: &[Vec<(i64, Tag)>],
) -> Result<Vec<Statement>> {
    let on = &survey.statements;
    let own = |at: usize| parts.get(at).map_or(&[][..], Vec::as_slice);
    let length = |at: usize| own(at).iter().map(|part| part.0).product();
    let lengths = Vec::from_iter(axes.iter().enumerate().map(|(at, axis)| (*axis, length(at))));
    let mut fixed = Vec::new();
    for (at, outer) in outer_tags(&lengths, i64::MAX).into_iter().enumerate() {
        fixed.extend(draft.tile(on, axes[at], outer, own(at))?.outer);
    }
    fixed.extend(survey.launch.host.iter().map(|var| draft.plan.vars.name(*var).to_owned()));
    let mut stages = Vec::new();
    while let Some(rule) = next_rule(draft, survey).filter(|_| stages.len() < MOST_STAGES) {
        let users = draft.with_producers(on);
        let mut swept = Vec::from_iter(users.iter().flat_map(|at| draft.plan.loop_names(*at)));
        swept.retain(|name| !fixed.iter().any(|own| own == name));
        keep_first_of_each(&mut swept);
        let args = vec![rule.into(), Argument::list(swept)];
        let mut options =
            Vec::from_iter((!survey.machine.is_gpu).then(|| ("default_tag", For.into())));
        if users.len() < draft.plan.stages.len() {
            options.push(("within", draft.names(&Statement::each(&draft.plan, &users))));
        }
        let arrays = draft.plan.arrays.len();
        draft.emit("precompute", args, options)?;
        stages.extend((arrays..draft.plan.arrays.len()).map(|buffer| draft.filler(buffer)));
    }
    survey.unroll_reductions(draft, 32)?;
    Ok(stages)
}

/// How far apart the points are that one result reads along a loop.
fn halo(draft: &Draft, survey: &Survey, axis: &Axis) -> i64 {
    let works = Vec::from_iter(
        draft.stages(&survey.statements).into_iter().map(|at| written_out(&draft.plan, at)),
    );
    let reach = |site: Site| {
        let mut indices = site.access.subscripts.iter().filter_map(Subscript::known);
        let (least, greatest) = interval(
            &site.cond,
            &(indices.find(|index| index.mentions(axis.var))?.clone() - axis.var),
        );
        least.zip(greatest)
    };
    let ends = works
        .iter()
        .flat_map(work_sites)
        .filter_map(reach)
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    ends.map_or(0, |(least, greatest)| greatest - least)
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let Some(axes) = axes(draft, survey) else { return Ok(None) };
    let is_wide = axes.len() == 2 && halo(draft, survey, axes[1]) > 8;
    let Some(&repeats) = if is_wide { [16, 8, 4] } else { [8, 4, 16] }.get(form) else {
        return Ok(None);
    };
    let parts = match axes.len() {
        1 => vec![vec![(repeats / 2, Ilp), (256, Local(0))]],
        2 => vec![vec![(64, Local(0))], vec![(4, Local(1)), (repeats, Ilp)]],
        _ => vec![vec![(32, Local(0))], vec![(8, Local(1))], vec![(repeats, Ilp)]],
    };
    stage(draft, survey, &axes, &parts).map(|_| Some(()))
}

pub fn on_cpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let Some(axes) = axes(draft, survey).filter(|_| form == 0) else { return Ok(None) };
    let lanes = survey.line_lanes();
    let vectors = |count: i64| {
        vec![(count.min(round_up(axes[0].typical / lanes / 2)), For), (2, Unroll), (lanes, Vector)]
    };
    let parts = match axes.len() {
        1 => vec![vectors(64)],
        2 => vec![vectors(16), vec![(64, For)]],
        _ => vec![vectors(4), vec![(16, For)], vec![(16, For)]],
    };
    for filler in stage(draft, survey, &axes, &parts)? {
        draft.vectorise_last(filler)?;
    }
    stream_outputs(draft, survey).map(Some)
}
