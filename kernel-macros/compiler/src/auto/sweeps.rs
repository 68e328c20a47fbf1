//! Blocks that several statements sweep in different directions, as the tiles of a prefix are. A
//! loop that one statement runs in order is parallel in the next, so each has its own tags.

use super::axes::{Axis, is_long, points};
use super::cpu::stream_outputs;
use super::draft::{Ambition, Draft, Drafted, Statement};
use super::grid::outer_tags;
use super::survey::Survey;
use crate::diagnostics::Result;
use crate::plan::Plan;
use kernel_ir::Tag::{self, LocalAuto, Unroll, Vector};
use kernel_ir::Var;

/// The longest loop in order that is unrolled.
const UNROLLED: i64 = 16;

fn is_along_memory(survey: &Survey, axis: &Axis) -> bool {
    survey.accesses.iter().any(|access| access.runs_along(axis.var))
}

fn applies(draft: &Draft, survey: &Survey) -> bool {
    let inner = survey.inner_loops(draft);
    let is_swept = |axis: &Axis| inner.iter().all(|free| free.axis.name != axis.name);
    survey.ambition == Ambition::Full
        && !survey.has_long_own_loops()
        && !survey.has_long_sum()
        && survey.own.iter().flatten().any(is_swept)
        && survey.own.iter().flatten().any(|axis| is_along_memory(survey, axis))
}

/// The short blocks round a statement, inside the launch's own, whose iterations are independent.
fn free_blocks(plan: &Plan, survey: &Survey, at: usize) -> Vec<Axis> {
    let (stage, launch) = (&plan.stages[at], &survey.launch);
    let (vars, stages) =
        (stage.boundary().domain.vars(), Statement::stages(plan, &launch.statements));
    let is_free = |(depth, var): &(usize, &Var)| {
        let members = stages
            .iter()
            .filter(|other| plan.stages[**other].sharing(**var) == stage.sharing(**var));
        let accesses = Vec::from_iter(members.flat_map(|member| plan.accesses(*member)));
        !plan.carries([&accesses; 2], **var, &vars[..*depth])
    };
    let inner = vars
        .iter()
        .enumerate()
        .filter(|(_, var)| !launch.parallel.contains(var) && !launch.host.contains(var));
    let axes = inner.map(|each| (each, Axis::new(plan, &stage.domain.cond, *each.1)));
    axes.filter(|(each, axis)| !is_long(axis.extent) && is_free(each)).map(|each| each.1).collect()
}

/// Gives each block a group, and unrolls what a statement runs in order. `tags` are for its other loops.
fn sweep(
    draft: &mut Draft,
    survey: &Survey,
    tags: impl Fn(&[Axis]) -> Vec<(String, Tag)>,
) -> Result<()> {
    let each = survey.statements.iter().zip(&survey.own).map(|(statement, own)| {
        let at = statement.stage(&draft.plan);
        let (stage, own) =
            (&draft.plan.stages[at], [&free_blocks(&draft.plan, survey, at)[..], own].concat());
        let is_in_order = |axis: &Axis| {
            let mut free = own.iter().chain(&survey.parallel);
            axis.length() <= UNROLLED
                && stage.sharing(axis.var).is_none()
                && free.all(|free| free.var != axis.var)
        };
        let last =
            stage.domain.vars().pop().map(|var| Axis::new(&draft.plan, &stage.domain.cond, var));
        let unrolled = last.filter(is_in_order).map(|axis| (axis.name, Unroll));
        (*statement, tags(&own).into_iter().chain(unrolled).collect())
    });
    let each = each.collect();
    let blocks = Vec::from_iter(survey.parallel.iter().rev().map(|axis| (axis, 1)));
    for ((axis, _), tag) in blocks.iter().zip(outer_tags(&blocks, i64::MAX)) {
        draft.tile(&survey.statements, axis, tag, &[])?;
    }
    draft.tag_each(each)
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let fills_a_group =
        survey.own.iter().any(|own| points(own) >= 2 * survey.machine.subgroup_items);
    if form > 0 || !fills_a_group || !applies(draft, survey) {
        return Ok(None);
    }
    sweep(draft, survey, |own| own.iter().map(|axis| (axis.name.clone(), LocalAuto)).collect())
        .map(Some)
}

pub fn on_cpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let has_vectors = survey.is_regular();
    if form > usize::from(has_vectors) || !applies(draft, survey) {
        return Ok(None);
    }
    let tag = if has_vectors && form == 0 { Vector } else { Unroll };
    let tagged =
        |axis: &Axis| (axis.name.clone(), if is_along_memory(survey, axis) { tag } else { Unroll });
    let unrolled = |own: &[Axis]| {
        let first = (0..own.len()).find(|first| points(&own[*first..]) <= UNROLLED);
        own[first.unwrap_or(own.len())..].iter().map(tagged).collect()
    };
    sweep(draft, survey, unrolled)?;
    if tag == Vector {
        stream_outputs(draft, survey)?;
    }
    Ok(Some(()))
}
