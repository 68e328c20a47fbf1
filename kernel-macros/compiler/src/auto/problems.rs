//! Small sequential problems in a batch, such as factorisations: one for each work item, with what it
//! works on close at hand.

use super::accesses::StridedAccess;
use super::axes::{extent, is_long, is_table};
use super::draft::{Ambition, Argument, Draft, Drafted};
use super::survey::{Survey, keep_first_of_each};
use crate::plan::Plan;
use kernel_ir::Tag::{Group, Local, Unroll};
use kernel_ir::{ArrayId, Var};

/// The most instances of a problem's statements to write out.
const UNROLLED: i64 = 4096;

/// The axes of an array that lie within one problem, and their bytes.
fn block(plan: &Plan, access: &StridedAccess, problem: Var) -> Option<(Vec<usize>, i64)> {
    let own =
        access.axis_of(problem).filter(|_| !access.is_checked() && !access.runs_along(problem))?;
    let shape = &plan.arrays[access.array.0].shape;
    let axes = Vec::from_iter((0..shape.len()).filter(|axis| *axis != own));
    let bytes = axes
        .iter()
        .try_fold(access.bytes, |bytes, axis| bytes.checked_mul(shape[*axis].as_constant()?))?;
    Some((axes, bytes))
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let ([problem], on, plan) = (&survey.parallel[..], &survey.statements, &draft.plan) else {
        return Ok(None);
    };
    let (mut loops, mut instances, mut is_sequential) = (Vec::new(), 0i64, false);
    for (at, own) in draft.stages(on).into_iter().zip(&survey.own) {
        let stage = &plan.stages[at];
        let mut points = 1i64;
        for domain in stage.domains() {
            for var in domain
                .vars()
                .into_iter()
                .filter(|var| *var != problem.var && !survey.launch.host.contains(var))
            {
                let length = extent(plan, &(stage.domain.cond.clone() & domain.cond.clone()), var);
                points =
                    points.saturating_mul(length.filter(|_| !is_long(length)).unwrap_or(i64::MAX));
                is_sequential |=
                    stage.find_loop(var).is_some() && own.iter().all(|axis| axis.var != var);
                loops.push((plan.vars.name(var).to_owned(), Unroll));
            }
        }
        instances = instances.saturating_add(points);
    }
    keep_first_of_each(&mut loops);
    let mut blocks: Vec<(ArrayId, Vec<usize>, i64)> = Vec::new();
    for access in survey.accesses.iter().filter(|access| !is_table(plan, access.array)) {
        let is_new = !plan.arrays[access.array.0].is_temporary()
            && blocks.iter().all(|known| known.0 != access.array);
        let own = block(plan, access, problem.var).filter(|_| is_new && !access.atomic);
        blocks.extend(own.map(|(axes, bytes)| (access.array, axes, bytes)));
    }
    let bytes = blocks.iter().map(|block| block.2).fold(0, i64::saturating_add);
    let is_written = |id: ArrayId| !plan.arrays[id.0].is_read_only();
    let written: i64 = blocks.iter().filter(|block| is_written(block.0)).map(|block| block.2).sum();
    let items = survey.machine.subgroup_items;
    // Through local memory the accesses are coalesced, and in registers there is room for more groups.
    let in_local = (items.saturating_mul(bytes) <= survey.machine.most_local_bytes).then_some(true);
    let in_registers =
        (instances <= UNROLLED && written <= 2 * survey.machine.register_bytes).then_some(false);
    let forms = Vec::from_iter(in_registers.into_iter().chain(in_local));
    let applies =
        is_sequential && instances < i64::MAX && bytes > 0 && survey.ambition == Ambition::Full;
    let Some(&is_local) = forms.get(form).filter(|_| applies) else { return Ok(None) };

    let items = if is_local { items } else { 2 * items };
    let [_, inner] = draft.split(on, &problem.name, items, Group(0), Local(0))?;
    if instances <= UNROLLED {
        draft.tag(on, &loops)?;
    }
    for (id, axes, _) in blocks {
        let sweep = axes.into_iter().map(Argument::from).chain(is_local.then(|| (&inner).into()));
        let sweep = Argument::list(sweep);
        if !draft.plan.arrays[id.0].is_read_only() {
            let mut options = vec![("space", if is_local { "local" } else { "private" }.into())];
            options.extend((!is_local).then(|| ("default_tag", Unroll.into())));
            options.extend(draft.within(on, &[&inner]));
            draft.emit("buffer_array", vec![draft.plan.name(id).into(), sweep], options)?;
        } else if is_local {
            draft.prefetch(
                &draft.stages(on),
                &[id],
                Some(sweep),
                vec![("space", "local".into())],
            )?;
        }
    }
    Ok(Some(()))
}
