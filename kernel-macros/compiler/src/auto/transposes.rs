//! An input that is contiguous along another loop than the stores are. Tiles of it go through a
//! buffer, so that both arrays are walked along their cache lines.

use super::accesses::StridedAccess;
use super::axes::Axis;
use super::cpu::stream_outputs;
use super::draft::{Ambition, Argument, Draft, Drafted};
use super::grid::outer_tags;
use super::survey::Survey;
use crate::diagnostics::Result;
use crate::plan::Plan;
use kernel_ir::ArrayId;
use kernel_ir::Tag::{self, For, LocalAuto, Vector};

struct Transpose<'s> {
    arrays: Vec<ArrayId>,
    /// The loops along the stores and along the loads.
    across: &'s Axis,
    down: &'s Axis,
}

impl<'s> Transpose<'s> {
    fn find(plan: &Plan, survey: &'s Survey) -> Option<Transpose<'s>> {
        let (across, others) = survey.parallel.split_last()?;
        let is_strided = |access: &&StridedAccess| {
            survey.accesses.iter().all(|other| other.array != access.array || !other.writes)
                && plan.arrays[access.array.0]
                    .shape
                    .iter()
                    .any(|n| n.as_constant().is_none_or(|n| n > 64))
                && access.moves_with(across.var)
                && !access.is_checked()
        };
        let strided = || survey.accesses.iter().filter(is_strided);
        let down =
            others.iter().find(|axis| strided().any(|access| access.runs_along(axis.var)))?;
        let mut arrays =
            Vec::from_iter(strided().filter(|a| a.runs_along(down.var)).map(|a| a.array));
        arrays.sort();
        arrays.dedup();
        let is_plain =
            survey.ambition == Ambition::Full && !survey.has_reductions && !survey.has_recurrences;
        let is_wide =
            across.length().min(down.length()) >= 8 && survey.own.iter().all(Vec::is_empty);
        (is_plain && is_wide).then_some(Transpose { arrays, across, down })
    }

    /// Tiles of about this many points across and down. Returns the loop across one.
    fn tile(
        &self,
        draft: &mut Draft,
        survey: &Survey,
        mut sides: [i64; 2],
        tag: Tag,
    ) -> Result<String> {
        let on = &survey.statements;
        let area = sides[0] * sides[1];
        let fit = |axis: &Axis, side: i64| {
            axis.extent.unwrap_or(super::axes::round_up(axis.typical)).min(side).max(2)
        };
        sides[0] = fit(self.across, sides[0]);
        sides[1] = fit(self.down, super::axes::round_up(area / sides[0] + 1) / 2);
        sides[0] = fit(self.across, sides[0].max(super::axes::round_up(area / sides[1] + 1) / 2));
        let mut axes = vec![(self.across, sides[0]), (self.down, sides[1])];
        if !survey.machine.is_gpu {
            axes.reverse();
        }
        let is_other = |axis: &&Axis| axis.var != self.across.var && axis.var != self.down.var;
        axes.extend(survey.parallel.iter().rev().filter(is_other).map(|axis| (axis, 1)));
        let mut inner = Vec::new();
        for ((axis, side), outer) in axes.iter().zip(outer_tags(&axes, i64::MAX)) {
            inner.extend(draft.tile(on, axis, outer, &[(*side, tag)])?.inner.filter(|_| *side > 1));
        }
        if !survey.machine.is_gpu {
            inner.reverse();
        }
        draft.prioritize(on, &[&inner[1], &inner[0]])?;
        for array in &self.arrays {
            draft.prefetch(
                &draft.stages(on),
                &[*array],
                Some(Argument::list(&inner)),
                Vec::new(),
            )?;
        }
        Ok(inner.swap_remove(0))
    }
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let (Some(transpose), Some(sides)) =
        (Transpose::find(&draft.plan, survey), [[64, 64], [32, 32], [64, 32]].get(form))
    else {
        return Ok(None);
    };
    let narrow = if survey.element_bytes() * transpose.arrays.len() as i64 > 8 { 2 } else { 1 };
    transpose.tile(draft, survey, sides.map(|side| side / narrow), LocalAuto).map(|_| Some(()))
}

pub fn on_cpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let Some(transpose) = Transpose::find(&draft.plan, survey).filter(|_| form == 0) else {
        return Ok(None);
    };
    let (lanes, before) = (survey.line_lanes(), draft.plan.arrays.len());
    let across = transpose.tile(draft, survey, [4 * lanes, 4 * lanes], For)?;
    draft.tag(&survey.statements, &[(across, Vector)])?;
    stream_outputs(draft, survey)?;
    (before..draft.plan.arrays.len())
        .try_for_each(|buffer| draft.vectorise_last(draft.filler(buffer)))?;
    Ok(Some(()))
}
