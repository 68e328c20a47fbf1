//! Where the stages of a GPU schedule find their inputs and their tables.

use super::accesses::{StridedAccess, accesses};
use super::axes::{extent, is_long, is_table};
use super::draft::{Argument, Draft, Statement};
use super::survey::{Survey, keep_first_of_each};
use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::transform::{by_value_obstacle, constant_bytes, input_obstacle};
use kernel_ir::{Aff, ArrayId, ExprKind, Tag, Var};
use std::collections::BTreeSet;

fn is_in_item(plan: &Plan, access: &StridedAccess, var: Var) -> bool {
    let mut loops = plan.stages[access.stage].domain.loops.iter().chain(&access.reductions);
    loops.any(|each| each.var == var && matches!(each.tag, Tag::Unroll | Tag::Vector | Tag::Ilp))
}

/// A block that is contracted along several axes goes to local memory, and rows that a work item
/// reads alone go to its registers, a vector at a time.
pub fn stage_inputs(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let on = &survey.statements;
    let plan = &draft.plan;
    let mut loads = accesses(plan, &draft.with_producers(on));
    loads.retain(|access| {
        plan.arrays[access.array.0].is_read_only() && !is_table(plan, access.array)
    });
    let mut arrays: Vec<ArrayId> = loads.iter().map(|access| access.array).collect();
    arrays.sort();
    arrays.dedup();
    // What to sweep, and for which stage alone if any.
    type Fetch = (Vec<usize>, Option<Statement>);
    let mut fetches: Vec<(Fetch, Vec<ArrayId>)> = Vec::new();
    for id in arrays {
        let (array, own) = (
            &plan.arrays[id.0],
            loads.iter().filter(|access| access.array == id).collect::<Vec<_>>(),
        );
        let Some(fastest) =
            own[0].fastest.filter(|_| own.iter().all(|access| !access.is_checked()))
        else {
            continue;
        };
        let mut contracted: Vec<usize> = own
            .iter()
            .flat_map(|access| access.reductions.iter().filter_map(|each| access.axis_of(each.var)))
            .collect();
        contracted.sort_unstable();
        contracted.dedup();
        let by_rows = own.iter().filter(|access| {
            access.subscripts[fastest]
                .as_ref()
                .is_some_and(|index| index.any_var(|var| is_in_item(plan, access, var)))
        });
        let mut readers: Vec<usize> = by_rows.map(|access| access.stage).collect();
        readers.dedup();
        let wide = array.shape[fastest]
            .as_constant()
            .is_some_and(|length| length * own[0].bytes % survey.machine.vector_bytes == 0);
        let moves = |axis: &usize| {
            own.iter().any(|access| {
                access.subscripts[*axis].as_ref().is_some_and(|index| index.as_constant().is_none())
            })
        };
        let block: Vec<usize> = (0..array.shape.len())
            .filter(|axis| !is_long(array.shape[*axis].as_constant()) && moves(axis))
            .collect();
        let one_block = own.iter().all(|access| {
            (0..array.shape.len())
                .all(|axis| moves(&axis) || access.subscripts[axis] == own[0].subscripts[axis])
        });
        let wanted = match () {
            () if one_block && (contracted.len() > 1 || !readers.is_empty() && !wide) => {
                vec![(block, None)]
            }
            () if wide && own.len() <= 4 => {
                readers.iter().map(|at| (vec![fastest], Some(Statement::at(plan, *at)))).collect()
            }
            () => Vec::new(),
        };
        for key in wanted {
            let alike = |other: &ArrayId| {
                plan.arrays[other.0].shape == array.shape
                    && plan.arrays[other.0].layout == array.layout
            };
            match fetches.iter_mut().find(|(known, members)| *known == key && alike(&members[0])) {
                Some((_, members)) => members.push(id),
                None => fetches.push((key, vec![id])),
            }
        }
    }
    for ((sweep, reader), arrays) in fetches {
        let users =
            reader.map_or_else(|| draft.with_producers(on), |reader| draft.stages(&[reader]));
        draft.prefetch(&users, &arrays, Some(Argument::list(sweep)), Vec::new())?;
    }
    Ok(())
}

/// A small table whose every subscript is a constant after unrolling rides in the instructions. Any
/// other goes to local memory: for all its readers, or with `may_mix` just for the stages that need it.
pub fn place_tables(draft: &mut Draft, survey: &Survey, may_mix: bool) -> Result<()> {
    let on = &survey.statements;
    let plan = &draft.plan;
    let mut loads = accesses(plan, &draft.with_producers(on));
    loads.retain(|access| is_table(plan, access.array) && !plan.by_value.contains(&access.array));
    let mut tables: Vec<ArrayId> = loads
        .iter()
        .filter(|access| !access.reductions.is_empty())
        .map(|access| access.array)
        .collect();
    tables.sort();
    tables.dedup();
    tables.retain(|id| loads.iter().all(|access| access.array != *id || !access.is_checked()));
    let is_fixed = |access: &&StridedAccess| {
        let mut indices = access.subscripts.iter().flatten();
        indices.all(|index| !index.any_var(|var| !is_in_item(plan, access, var)))
    };
    let (mut by_value, mut copies) = (Vec::new(), Vec::new());
    for id in tables {
        let (array, own) =
            (&plan.arrays[id.0], || loads.iter().filter(|access| access.array == id));
        let fits = by_value_obstacle(array).is_none()
            && constant_bytes(array)
                .is_some_and(|bytes| bytes <= survey.machine.constant_cache_bytes);
        let mut copiers =
            Vec::from_iter(own().filter(|each| !is_fixed(each)).map(|each| each.stage));
        let rides = fits
            && own().any(|each| !copiers.contains(&each.stage))
            && (may_mix || copiers.is_empty());
        if rides {
            by_value.push(Argument::from(plan.name(id)));
        } else {
            copiers = draft.with_producers(on);
        }
        copies.extend((!copiers.is_empty()).then(|| (id, Statement::each(plan, &copiers))));
    }
    if !by_value.is_empty() {
        draft.emit("pass_by_value", by_value, Vec::new())?;
    }
    copies.into_iter().try_for_each(|(id, users)| {
        draft.prefetch(&draft.stages(&users), &[id], None, Vec::new()).map(drop)
    })
}

/// Takes the loads of small tables off the nearest cache, even where work items read different entries.
pub fn pass_small_tables(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let plan = &draft.plan;
    let is_small = |id: &ArrayId| {
        let (array, mut own) =
            (&plan.arrays[id.0], survey.accesses.iter().filter(|each| each.array == *id));
        by_value_obstacle(array).is_none()
            && !plan.by_value.contains(id)
            && constant_bytes(array)
                .is_some_and(|bytes| bytes <= survey.machine.constant_cache_bytes / 4)
            && own.all(|access| !access.reductions.is_empty() && !access.is_checked())
    };
    let mut tables = BTreeSet::from_iter(survey.accesses.iter().map(|access| access.array));
    tables.retain(is_small);
    let names = Vec::from_iter(tables.into_iter().map(|id| Argument::from(plan.name(id))));
    if names.is_empty() { Ok(()) } else { draft.emit("pass_by_value", names, Vec::new()) }
}

/// Gives the first half of each by-value table's readers a copy in local memory.
pub fn copy_tables_for_early_stages(draft: &mut Draft, on: &[Statement]) -> Result<()> {
    for table in draft.plan.by_value.clone() {
        let mut readers = draft.with_producers(on);
        readers.retain(|at| draft.plan.stages[*at].loads().contains(&table));
        readers.sort_unstable();
        if readers.len() > 1 {
            draft.prefetch(&readers[..readers.len() / 2], &[table], None, Vec::new())?;
        }
    }
    Ok(())
}

/// The loops of a stage that run along a work item's line.
fn line_loops(plan: &Plan, at: usize) -> Vec<Var> {
    let stage = &plan.stages[at];
    let loops = stage.domain.loops.iter();
    let own = loops.filter(|each| each.tag == Tag::Unroll && !stage.borrows(each.var));
    own.map(|each| each.var).collect()
}

/// Loads at the start the short lines that one later stage reads point by point. So little work
/// lies between the barriers that it would not hide their latency.
pub fn fetch_early(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let on = &survey.statements;
    let mut all = accesses(&draft.plan, &draft.with_producers(on));
    all.retain(|access| {
        draft.plan.arrays[access.array.0].is_read_only() && !is_table(&draft.plan, access.array)
    });
    all.sort_by_key(|access| access.array);
    let readers =
        Statement::each(&draft.plan, &Vec::from_iter(all.iter().map(|access| access.stage)));
    let (mut room, mut fetches) = (survey.machine.register_bytes / 8, Vec::new());
    for own in all.iter().zip(readers).collect::<Vec<_>>().chunk_by(|a, b| a.0.array == b.0.array) {
        let (plan, (first, reader)) = (&draft.plan, own[0]);
        let [line] = line_loops(plan, first.stage)[..] else { continue };
        let Some(along) = first.axis_of(line).filter(|axis| Some(*axis) != first.fastest) else {
            continue;
        };
        let is_fixed = |axis: usize| {
            let constant = |access: &StridedAccess| {
                access.subscripts[axis].as_ref().and_then(Aff::as_constant)
            };
            own.iter().all(|(access, _)| constant(access).is_some())
        };
        let sweep: Vec<usize> =
            (0..first.subscripts.len()).filter(|axis| *axis == along || is_fixed(*axis)).collect();
        let pointwise = own.iter().all(|(access, _)| {
            let agrees = |axis| is_fixed(axis) || access.subscripts[axis] == first.subscripts[axis];
            access.stage == first.stage
                && access.reductions.is_empty()
                && !access.is_checked()
                && (0..access.subscripts.len()).all(agrees)
        });
        let shape = &plan.arrays[first.array.0].shape;
        let bytes = (sweep.iter())
            .try_fold(first.bytes, |bytes, axis| bytes.checked_mul(shape[*axis].as_constant()?));
        match bytes {
            Some(bytes) if pointwise && bytes <= room => room -= bytes,
            _ => continue,
        }
        fetches.push((first.array, sweep, reader));
    }
    fetches.into_iter().try_for_each(|(array, sweep, reader)| {
        let (users, early) = (draft.stages(&[reader]), vec![("early", "true".into())]);
        draft.prefetch(&users, &[array], Some(Argument::list(sweep)), early).map(drop)
    })
}

/// Asks the cache at the start for the inputs that stages read point by point.
pub fn warm_inputs(draft: &mut Draft, on: &[Statement]) -> Result<()> {
    let plan = &draft.plan;
    let is_late = |access: &StridedAccess| {
        let (array, work) = (&plan.arrays[access.array.0], &plan.stages[access.stage].work);
        let copies = work.assignments.iter().all(|a| matches!(a.value.kind, ExprKind::Load(_)));
        input_obstacle(array).is_none()
            && !is_table(plan, access.array)
            && !access.is_checked()
            && !copies
    };
    let loads = accesses(plan, &draft.with_producers(on));
    let mut names: Vec<&str> = loads
        .iter()
        .filter(|access| is_late(access))
        .map(|access| plan.name(access.array))
        .collect();
    keep_first_of_each(&mut names);
    match Vec::from_iter(names.into_iter().map(Argument::from)) {
        names if names.is_empty() => Ok(()),
        names => draft.emit("warm_cache", names, Vec::new()),
    }
}

/// Leaves a loop round each line that is not kept in registers, where stages share a table. In
/// straight-line code a device's compiler holds its entries from one stage to the next, until it
/// runs out of registers. A stage that leaves work items idle is behind a branch, which stops that.
pub fn roll_lines(draft: &mut Draft, on: &[Statement], steps: [i64; 2]) -> Result<()> {
    let (plan, stages) = (&draft.plan, draft.with_producers(on));
    let all = accesses(plan, &stages);
    let spread = |access: &StridedAccess| {
        let is_item = |var| {
            plan.stages[access.stage].find_loop(var).is_some_and(|each| each.tag == Tag::LocalAuto)
        };
        let axes = access.subscripts.iter().flatten();
        axes.map(|index| index.any_var(is_item)).collect::<Vec<_>>()
    };
    let in_registers = |access: &StridedAccess| {
        let mut readers = all.iter().filter(|other| other.array == access.array);
        plan.buffers.contains_key(&access.array)
            && readers.all(|other| spread(other) == spread(access))
    };
    let items = |at: usize| -> i64 {
        let domain = &plan.stages[at].domain;
        let spread = domain.loops.iter().filter(|each| each.tag == Tag::LocalAuto);
        spread.filter_map(|each| extent(plan, &domain.cond, each.var)).product()
    };
    let tables = || all.iter().filter(|access| plan.by_value.contains(&access.array));
    let most = tables().map(|access| items(access.stage)).max();
    let straight: Vec<&StridedAccess> =
        tables().filter(|access| Some(items(access.stage)) == most).collect();
    let is_held = |access: &StridedAccess| {
        let mut readers = straight.iter().filter(|other| other.array == access.array);
        Some(items(access.stage)) == most && readers.any(|other| other.stage != access.stage)
    };
    let mut lines = Vec::new();
    for at in stages {
        let [line] = line_loops(plan, at)[..] else { continue };
        let moving = || all.iter().filter(|access| access.stage == at && access.moves_with(line));
        if moving().any(is_held) && !moving().any(in_registers) {
            let length = extent(plan, &plan.stages[at].domain.cond, line).unwrap_or(1);
            lines.push((Statement::at(plan, at), plan.vars.name(line).to_owned(), length));
        }
    }
    for (statement, name, length) in lines {
        match steps.into_iter().find(|step| length % step == 0 && length > *step) {
            Some(step) => _ = draft.split(&[statement], &name, step, Tag::For, Tag::Unroll)?,
            None => draft.tag(&[statement], &[(name, Tag::For)])?,
        }
    }
    Ok(())
}
