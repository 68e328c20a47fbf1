//! A recurrence along memory, in each of many rows. A work item has a row, and the group moves a piece
//! of all its rows at a time through local memory.

use super::accesses::StridedAccess;
use super::axes::{Axis, extent, is_table};
use super::draft::{Ambition, Argument, Draft, Drafted};
use super::grid::outer_tags;
use super::survey::Survey;
use kernel_ir::Tag::{For, Local, Unroll};
use kernel_ir::{ArrayId, Var};
use std::collections::BTreeSet;

/// The loop that runs in order, and along which an access steps through more than a sector.
fn steps(draft: &Draft, survey: &Survey) -> Option<Axis> {
    let (plan, launch) = (&draft.plan, &survey.launch);
    draft.stages(&survey.statements).into_iter().zip(&launch.own).find_map(|(at, own)| {
        let domain = &plan.stages[at].domain;
        let is_ordered = |var: &Var| {
            ![&launch.parallel, own, &launch.host].iter().any(|free| free.contains(var))
        };
        let is_walked = |var: &Var| {
            let length = extent(plan, &domain.cond, *var).unwrap_or(i64::MAX);
            survey.accesses.iter().any(|access| {
                access.runs_along(*var)
                    && length.saturating_mul(access.bytes) > survey.machine.sector_bytes
            })
        };
        let var = domain.vars().into_iter().filter(is_ordered).find(is_walked)?;
        Some(Axis::new(plan, &domain.cond, var))
    })
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let applies = survey.ambition == Ambition::Full && survey.steps_in_order > 1;
    let (Some(&piece_bytes), Some(rows), true) =
        ([64, 128, 32].get(form), survey.long.last(), applies)
    else {
        return Ok(None);
    };
    let Some(steps) = steps(draft, survey) else { return Ok(None) };
    // A piece cannot wait in local memory for a later sweep over the row.
    let stages = draft.stages(&survey.statements).into_iter().map(|at| &draft.plan.stages[at]);
    let mut sweeps = stages.filter_map(|stage| Some(stage.find_loop(steps.var)?.descending));
    if sweeps.next().is_some_and(|first| sweeps.any(|other| other != first)) {
        return Ok(None);
    }
    let is_staged = |id: &ArrayId| {
        let fits = |access: &StridedAccess| {
            access.runs_along(steps.var)
                && access.moves_with(rows.var)
                && !access.is_checked()
                && !access.atomic
        };
        let mut own = survey.accesses.iter().filter(|access| access.array == *id);
        !is_table(&draft.plan, *id) && !draft.plan.arrays[id.0].is_temporary() && own.all(fits)
    };
    let mut arrays = BTreeSet::from_iter(survey.accesses.iter().map(|access| access.array));
    arrays.retain(is_staged);
    if arrays.is_empty() {
        return Ok(None);
    }

    let (on, items) = (&survey.statements, 2 * survey.machine.subgroup_items);
    let others = survey.parallel.iter().rev().filter(|axis| axis.var != rows.var);
    let lengths = Vec::from_iter([(rows, items)].into_iter().chain(others.map(|axis| (axis, 1))));
    let mut sweep = Vec::new();
    for ((axis, length), outer) in lengths.iter().zip(outer_tags(&lengths, i64::MAX)) {
        sweep.extend(draft.tile(on, axis, outer, &[(*length, Local(0))])?.inner);
    }
    let length = (piece_bytes / survey.element_bytes()).max(2);
    sweep.extend(draft.tile(on, &steps, For, &[(length, Unroll)])?.inner);
    for id in arrays {
        let (swept, mut options) = (Argument::list(&sweep), vec![("space", "local".into())]);
        if draft.plan.arrays[id.0].is_read_only() {
            draft.prefetch(&draft.stages(on), &[id], Some(swept), options)?;
        } else {
            options.extend(draft.within(on, &[&sweep[0]]));
            draft.emit("buffer_array", vec![draft.plan.name(id).into(), swept], options)?;
        }
    }
    Ok(Some(()))
}
