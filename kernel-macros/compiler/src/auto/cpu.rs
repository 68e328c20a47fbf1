//! The CPU forms: one work item to a group, vectors along memory, and no barriers.

use super::draft::{Argument, Draft, Statement};
use super::survey::{Axis, Survey, flows, is_table};
use super::{Ambition, Drafted, elements, tiles};
use crate::diagnostics::Result;
use kernel_ir::Tag::{self, For, Group, Unroll, Vector};
use kernel_ir::{ArrayId, Var};

pub const VECTOR_BYTES: i64 = 64;
/// What a group streams through: enough to hide its dispatch, and little enough to share out.
const GROUP_BYTES: i64 = 64 * 1024;

pub fn schedule(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if let Some(product) = tiles::Product::find(&draft.plan, survey) {
        return tiles::on_cpu(draft, survey, &product, form);
    }
    if form > 0 {
        return Ok(None);
    }
    match elements::batch(survey) {
        Some(element) => blocks(draft, survey, element)?,
        None => streams(draft, survey)?,
    }
    Ok(Some(()))
}

fn lanes(survey: &Survey) -> i64 {
    (VECTOR_BYTES / survey.element_bytes()).clamp(1, 16)
}

fn streams(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let (on, lanes) = (&survey.statements, lanes(survey));
    let block = GROUP_BYTES / survey.element_bytes();
    let vectorised = |axis: &Axis| {
        survey.ambition == Ambition::Full && survey.is_dense(axis.var) && !survey.has_recurrences
    };
    let sum = survey.sum.as_ref().filter(|sum| !sum.by_data);
    match (&survey.long[..], sum, survey.streamed()) {
        ([], Some(sum), _) if let Some(([.., last], points)) = sum.block(survey) => {
            if on.len() == 1 {
                draft.split(on, &sum.axis.name, (block / points).max(1), Group(0), For)?;
            }
            let tags = vectorised(last).then(|| (last.name.clone(), Vector));
            return draft.tag(on, tags.as_slice());
        }
        ([], Some(sum), _) => {
            let mut name = sum.axis.name.clone();
            if on.len() == 1 && sum.axis.length() > block {
                [_, name] = draft.split(on, &name, block, Group(0), For)?;
            }
            if vectorised(&sum.axis) {
                draft.split(on, &name, 2 * lanes, For, Vector)?;
            }
        }
        ([], ..) => {}
        ([outer, ..], Some(sum), Some(flow)) if flow.runs_along(sum.axis.var) => {
            draft.split(on, &outer.name, 4, Group(0), For)?;
            if vectorised(&sum.axis) {
                draft.split(on, &sum.axis.name, 2 * lanes, For, Vector)?;
            }
        }
        ([.., fastest], Some(sum), Some(flow))
            if flow.runs_along(fastest.var) && vectorised(fastest) && on.len() == 1 =>
        {
            let [_, strip] = draft.split(on, &fastest.name, block / 16, Group(0), For)?;
            let [vectors, _] = draft.split(on, &strip, lanes, For, Vector)?;
            draft.prioritize(on, &[&sum.axis.name, &vectors])?;
            survey.spread_rest(draft, &[fastest], 1)?;
        }
        ([outer @ .., fastest], ..) => {
            if let Some((array, other)) = survey.transposed(&draft.plan) {
                return transposed(draft, survey, array, fastest, other);
            }
            let mut name = fastest.name.clone();
            if let Some(first) = outer.first() {
                draft.tag(on, &[(first.name.clone(), Group(0))])?;
                let order: Vec<&str> = survey.long.iter().map(|axis| axis.name.as_str()).collect();
                draft.prioritize(on, &order)?;
            } else {
                let heavy = survey.sum.is_some() || survey.has_recurrences;
                let short: i64 =
                    survey.short[0].iter().map(Axis::length).fold(1, i64::saturating_mul);
                [_, name] = draft.split(
                    on,
                    &name,
                    if heavy { 4 * lanes } else { (block / short).max(lanes) },
                    Group(0),
                    For,
                )?;
            }
            if survey.fastest().is_some() && vectorised(fastest) {
                draft.split(on, &name, lanes, For, Vector)?;
            }
        }
    }
    survey.unroll_reductions(draft, 16)
}

/// Tiles go through a small buffer, so that both arrays are walked along their cache lines.
fn transposed(
    draft: &mut Draft,
    survey: &Survey,
    array: ArrayId,
    fastest: &Axis,
    other: &Axis,
) -> Result<()> {
    let (on, lanes) = (&survey.statements, lanes(survey));
    let [_, across] = draft.split(on, &fastest.name, 8 * lanes, Group(1), For)?;
    let [_, down] = draft.split(on, &other.name, 8 * lanes, Group(0), For)?;
    draft.prioritize(on, &[&down, &across])?;
    survey.spread_rest(draft, &[fastest, other], 2)?;
    let buffer = draft.prefetch(
        &draft.stages(on),
        &[array],
        Some(Argument::list([&across, &down])),
        Vec::new(),
    )?;
    draft.split(on, &across, lanes, For, Vector)?;
    vectorise_copy(draft, &buffer)
}

fn filler(draft: &Draft, buffer: &str) -> usize {
    let plan = &draft.plan;
    plan.stages
        .iter()
        .position(|stage| stage.targets().any(|id| plan.name(id) == buffer))
        .unwrap_or(0)
}

fn vectorise_copy(draft: &mut Draft, buffer: &str) -> Result<()> {
    let at = filler(draft, buffer);
    let last = draft.plan.stages[at]
        .domain
        .vars()
        .pop()
        .filter(|var| !draft.plan.stages[at].borrows(*var));
    let tags: Vec<(String, Tag)> =
        last.map(|var| (draft.plan.vars.name(var).to_owned(), Vector)).into_iter().collect();
    draft.tag(&[Statement::at(&draft.plan, at)], &tags)
}

/// One small block at a time, with its intermediate values in the nearest cache.
fn blocks(draft: &mut Draft, survey: &Survey, element: &Axis) -> Result<()> {
    let on = &survey.statements;
    let groups = elements::repeated_rules(draft, survey);
    if survey.fastest().is_some() {
        draft.split(on, &element.name, lanes(survey), Group(0), Vector)?;
        for group in &groups {
            elements::precompute(draft, group, vec![("default_tag", For.into())])?;
        }
        return survey.unroll_reductions(draft, 16);
    }
    let points = survey
        .short
        .iter()
        .map(|axes| axes.iter().map(Axis::length).product::<i64>())
        .max()
        .unwrap_or(1);
    draft.split(
        on,
        &element.name,
        (GROUP_BYTES / 4 / survey.element_bytes() / points).max(1),
        Group(0),
        For,
    )?;
    let last = |axes: &Vec<Axis>| {
        axes.last().map(|axis| (axis.name.clone(), Vector)).into_iter().collect()
    };
    draft.tag_each(on.iter().copied().zip(survey.short.iter().map(last)).collect())?;
    for group in &groups {
        let stage = elements::precompute(draft, group, vec![("default_tag", For.into())])?;
        let (plan, at) = (&draft.plan, stage.stage(&draft.plan));
        let own: Vec<Var> = plan.stages[at]
            .domain
            .vars()
            .into_iter()
            .filter(|var| !plan.stages[at].borrows(*var))
            .collect();
        // The last axis, unless it is too short to fill half a vector and another is longer.
        let length = |var: &Var| Axis::new(plan, &plan.stages[at].domain.cond, *var).length();
        let Some(widest) = own.iter().copied().max_by_key(|var| length(var).min(lanes(survey) / 2))
        else {
            continue;
        };
        let name = |var: &Var| plan.vars.name(*var).to_owned();
        let faster = own.iter().skip_while(|var| **var != widest).skip(1);
        let tags: Vec<(String, Tag)> = [(name(&widest), Vector)]
            .into_iter()
            .chain(faster.map(|var| (name(var), Unroll)))
            .collect();
        let point = plan.stages[at].work.assignments[0].target.point().unwrap_or_default();
        let axis = point.iter().position(|index| index.mentions(widest)).filter(|_| tags.len() > 1);
        draft.tag(&[stage], &tags)?;
        if let Some(axis) = axis {
            group
                .names
                .iter()
                .try_for_each(|name| draft.move_axis(name, point.len(), axis, true))?;
        }
    }
    survey.unroll_reductions(draft, 64)?;
    transpose_tables(draft, on)
}

/// A table that vector loops read across its rows gets a copy with that axis contiguous.
fn transpose_tables(draft: &mut Draft, on: &[Statement]) -> Result<()> {
    let mut done: Vec<ArrayId> = Vec::new();
    loop {
        let plan = &draft.plan;
        let loads = flows(plan, &draft.with_producers(on));
        let across = |flow: &super::survey::Flow| {
            let lanes =
                plan.stages[flow.stage].domain.loops.iter().rfind(|each| each.tag == Vector)?;
            flow.axis_of(lanes.var).filter(|_| {
                is_table(plan, flow.array) && !flow.runs_along(lanes.var) && !flow.is_checked()
            })
        };
        let Some((flow, axis)) = loads
            .iter()
            .filter(|flow| !done.contains(&flow.array))
            .find_map(|flow| Some((flow, across(flow)?)))
        else {
            return Ok(());
        };
        let users: Vec<usize> = loads
            .iter()
            .filter(|other| other.array == flow.array && across(other) == Some(axis))
            .map(|other| other.stage)
            .collect();
        let (array, rank) = (flow.array, flow.subscripts.len());
        let buffer = draft.prefetch(&users, &[array], None, Vec::new())?;
        draft.move_axis(&buffer, rank, axis, true)?;
        done.push(array);
    }
}
