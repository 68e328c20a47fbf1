//! Finishes a launch that the user has begun to schedule, leaving their choices as they are.

use super::axes::Axis;
use super::draft::{Ambition, Draft, Drafted};
use super::spread::ITEMS;
use super::survey::Survey;
use super::{elements, operands};
use kernel_ir::Tag::{self, For, Group, Local, LocalAuto, Vector};

pub fn schedule(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if form > 0 {
        return Ok(None);
    }
    let (on, gpu) = (&survey.statements, survey.machine.is_gpu);
    let stages = draft.stages(on);
    let domains = stages.iter().flat_map(|at| draft.plan.stages[*at].domains());
    let given: Vec<Tag> = domains.flat_map(|domain| &domain.loops).map(|each| each.tag).collect();
    let mut free = (0..3).map(Group).filter(|tag| !given.contains(tag));
    let needs_items = gpu && !given.iter().any(|tag| matches!(tag, Local(_) | LocalAuto));
    let has_short = survey.short.iter().any(|axes| !axes.is_empty());

    // The fastest long loop is split into blocks, and the others take the group axes that are left.
    let mut long = survey.long.iter().rev();
    let wants_block = if gpu {
        needs_items && !has_short
    } else {
        !given.iter().any(|tag| matches!(tag, Group(_))) && survey.long.len() == 1 && !has_short
    };
    if let Some(fastest) = wants_block.then(|| long.next()).flatten() {
        match (fastest.extent.filter(|extent| *extent <= ITEMS), gpu) {
            (Some(_), true) => draft.tag(on, &[(fastest.name.clone(), Local(0))])?,
            (_, true) => {
                _ = draft.split(on, &fastest.name, ITEMS, free.next().unwrap_or(For), Local(0))?
            }
            (_, false) => {
                _ = draft.split(on, &fastest.name, 4096, free.next().unwrap_or(For), For)?
            }
        }
    }
    if gpu || !given.iter().any(|tag| matches!(tag, Group(_))) {
        let rest: Vec<&Axis> =
            if gpu { long.collect() } else { long.next_back().into_iter().collect() };
        draft.tag(
            on,
            &rest
                .into_iter()
                .zip(free)
                .map(|(axis, tag)| (axis.name.clone(), tag))
                .collect::<Vec<_>>(),
        )?;
    }
    let inner = |axes: &Vec<Axis>| -> Vec<(String, Tag)> {
        match gpu {
            true => axes
                .iter()
                .filter(|_| needs_items)
                .map(|axis| (axis.name.clone(), LocalAuto))
                .collect(),
            false => axes
                .last()
                .filter(|axis| {
                    !given.contains(&Vector)
                        && survey
                            .accesses
                            .iter()
                            .any(|access| access.writes && access.runs_along(axis.var))
                })
                .map(|axis| (axis.name.clone(), Vector))
                .into_iter()
                .collect(),
        }
    };
    draft.tag_each(on.iter().copied().zip(survey.short.iter().map(inner)).collect())?;
    if survey.ambition == Ambition::Full {
        for group in elements::repeated_rules(draft, survey) {
            elements::precompute(draft, &group, Vec::new())?;
        }
        survey.unroll_reductions(draft, 16)?;
        if gpu {
            operands::place_tables(draft, survey, false)?;
        }
    }
    Ok(Some(()))
}
