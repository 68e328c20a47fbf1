//! Short reductions along memory, on a GPU: a norm for each element, or each element's own matrix
//! times a vector. With a result for each work item, neighbours would read a whole run apart.

use super::accesses::StridedAccess;
use super::axes::{Axis, is_table, points};
use super::draft::{Ambition, Argument, Draft, Drafted};
use super::survey::Survey;
use crate::diagnostics::Result;
use crate::plan::Plan;
use kernel_ir::Tag::{Group, Local, LocalAuto, Unroll};

/// The most terms of one result that wait in local memory.
const STAGED_TERMS: i64 = 64;

struct Runs<'s> {
    element: &'s Axis,
    /// The accesses that read each entry once, with a reduction along their contiguous axis.
    inputs: Vec<&'s StridedAccess>,
    /// The reduction's loops, in the order of those accesses' axes.
    terms: Vec<Axis>,
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    Runs::find(&draft.plan, survey).map_or(Ok(None), |runs| runs.schedule(draft, survey, form))
}

impl<'s> Runs<'s> {
    fn find(plan: &Plan, survey: &'s Survey) -> Option<Runs<'s>> {
        let ([statement], [element]) = (&survey.statements[..], &survey.long[..]) else {
            return None;
        };
        let [_, reduction] = plan.stages[statement.stage(plan)].domains()[..] else { return None };
        let axis = |var| Axis::new(plan, &reduction.cond, var);
        let mut terms: Vec<Axis> = reduction.vars().into_iter().map(axis).collect();
        let streams = |access: &&StridedAccess| {
            let mut loops = terms.iter().chain(&survey.short[0]).chain([element]);
            plan.arrays[access.array.0].is_read_only()
                && !is_table(plan, access.array)
                && !access.is_checked()
                && loops.all(|axis| access.moves_with(axis.var))
                && terms.iter().any(|axis| access.runs_along(axis.var))
                && !access.runs_along(element.var)
        };
        let mut inputs: Vec<&StridedAccess> = survey.accesses.iter().filter(streams).collect();
        inputs.sort_by_key(|access| access.array);
        inputs.dedup_by_key(|access| access.array);
        let first = *inputs.first()?;
        terms.sort_by_key(|axis| (first.runs_along(axis.var), first.axis_of(axis.var)));
        let plain = survey.ambition == Ambition::Full && !survey.has_long_sum();
        // Shorter runs share what is fetched with their neighbours.
        let long = points(&terms).saturating_mul(first.bytes) > survey.machine.sector_bytes;
        (plain && long && !survey.has_recurrences).then_some(Runs { element, inputs, terms })
    }

    fn schedule(&self, draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
        let Some(&items) = [128, 64, 256].get(form) else { return Ok(None) };
        match &self.terms[..] {
            [slow @ .., rows, columns]
                if points(&self.terms) > STAGED_TERMS && survey.short[0].is_empty() =>
            {
                self.shared(draft, survey, slow, [rows, columns], items)?
            }
            _ => self.staged(draft, survey, items)?,
        }
        Ok(Some(()))
    }

    /// The group copies its blocks to local memory, and each work item then makes a result.
    fn staged(&self, draft: &mut Draft, survey: &Survey, items: i64) -> Result<()> {
        let (on, short) = (&survey.statements, &survey.short[0]);
        let bytes =
            points(&self.terms) * self.inputs.iter().map(|access| access.bytes).sum::<i64>();
        // Long runs make do with fewer work items, so that several groups fit on a processor.
        let items = if bytes > 128 { items / 2 } else { items };
        let count = (items / points(short)).max(1);
        let [_, block] = draft.split(on, &self.element.name, count, Group(0), LocalAuto)?;
        let spread: Vec<_> = short.iter().map(|axis| (axis.name.clone(), LocalAuto)).collect();
        draft.tag(on, &spread)?;
        for input in &self.inputs {
            let swept = short.iter().chain(&self.terms).map(|axis| &axis.name).chain([&block]);
            let sweep = Some(Argument::list(swept));
            draft.prefetch(&draft.stages(on), &[input.array], sweep, Vec::new())?;
        }
        survey.unroll_reductions(draft, STAGED_TERMS)
    }

    /// Work items share a result, each taking the terms at one place on the two fastest axes.
    fn shared(
        &self,
        draft: &mut Draft,
        survey: &Survey,
        slow: &[Axis],
        [rows, columns]: [&Axis; 2],
        items: i64,
    ) -> Result<()> {
        let on = &survey.statements;
        // With no third axis, a work item takes a whole column.
        let (serial, spread) = match slow {
            [] => (std::slice::from_ref(rows), vec![columns]),
            _ => (slow, vec![columns, rows]),
        };
        let count = (items / spread.iter().map(|axis| axis.length()).product::<i64>()).max(1);
        draft.split(on, &self.element.name, count, Group(0), Local(spread.len() as u8))?;
        let tags = (0..).zip(spread).map(|(at, axis)| (axis.name.clone(), Local(at)));
        let unrolled = serial.last().map(|axis| (axis.name.clone(), Unroll));
        draft.tag(on, &tags.chain(unrolled).collect::<Vec<_>>())
    }
}
