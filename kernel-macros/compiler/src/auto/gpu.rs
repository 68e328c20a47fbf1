//! Chooses among the GPU forms, and holds those that need no staging of rules.

use super::axes::{Axis, Sum};
use super::draft::{Ambition, Argument, Draft, Drafted};
use super::survey::Survey;
use super::{blocks, elements, lines, rows, tiles};
use crate::diagnostics::Result;
use kernel_ir::Machine;
use kernel_ir::Tag::{self, For, Group, Ilp, Local, LocalAuto, Vector};

/// Larger groups gain nothing where work items do not share data.
pub const ITEMS: i64 = Machine::PORTABLE_GPU.group_items;
const UNROLLED_TERMS: i64 = 16;

pub fn schedule(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if let Some(product) = tiles::Product::find(&draft.plan, survey) {
        return tiles::on_gpu(draft, survey, &product, form);
    }
    if let Some(runs) = blocks::Runs::find(&draft.plan, survey) {
        return runs.schedule(draft, survey, form);
    }
    if let Some(element) = elements::batch(survey) {
        match survey.short.iter().map(Vec::len).max() {
            _ if survey.fastest().is_some() => {
                return elements::one_for_each_item(draft, survey, element, form);
            }
            Some(1) if rows::fits(&draft.plan, survey) => {
                return rows::on_gpu(draft, survey, element, form);
            }
            Some(2..) => return lines::schedule(draft, survey, element, form),
            _ => {}
        }
    }
    let done = match (&survey.sum, survey.streamed()) {
        (Some(sum), _) if survey.statements.len() > 1 && survey.long.is_empty() => {
            total(draft, survey, sum, form, false)
        }
        (Some(sum), _) if sum.by_data && !survey.long.is_empty() => {
            short_rows(draft, survey, sum, form)
        }
        (Some(sum), _) if survey.long.is_empty() && !sum.by_data => {
            total(draft, survey, sum, form, true)
        }
        (Some(sum), Some(access)) if access.runs_along(sum.axis.var) => {
            long_rows(draft, survey, sum, form)
        }
        (Some(sum), Some(_)) if survey.long.len() == 1 && survey.statements.len() == 1 => {
            columns(draft, survey, sum, form)
        }
        _ => points(draft, survey, form),
    }?;
    done.map(|()| survey.unroll_reductions(draft, UNROLLED_TERMS)).transpose()
}

/// How many elements a work item can move at once along a loop.
fn lanes(survey: &Survey, axis: &Axis) -> i64 {
    let lanes = (survey.machine.vector_bytes / survey.element_bytes()).max(1);
    let aligned =
        survey.accesses.iter().filter(|access| access.runs_along(axis.var)).all(|access| {
            let start = access
                .fastest
                .and_then(|fastest| access.subscripts[fastest].clone())
                .map(|index| index - axis.var);
            start.is_some_and(|start| start.content() % lanes == 0 && start.constant % lanes == 0)
        });
    if aligned && survey.is_dense(axis.var) && survey.ambition == Ambition::Full {
        lanes
    } else {
        1
    }
}

/// Distributes a loop over `items` work items along `l.0`, `lanes` at a time; returns what is left.
fn distribute(
    draft: &mut Draft,
    survey: &Survey,
    name: &str,
    items: i64,
    lanes: i64,
    rest: Tag,
) -> Result<String> {
    let on = &survey.statements;
    if lanes == 1 {
        let [outer, _] = draft.split(on, name, items, rest, Local(0))?;
        return Ok(outer);
    }
    let [outer, inner] = draft.split(on, name, items * lanes, rest, For)?;
    draft.split(on, &inner, lanes, Local(0), Vector)?;
    Ok(outer)
}

/// Every long loop is parallel, and each point is a work item's, or a few points are.
fn points(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let on = &survey.statements;
    let Some(fastest) = survey.fastest() else { return short_axes(draft, survey, form) };
    if let Some((array, other)) = survey.transposed(&draft.plan) {
        let Some(&(width, height)) = [(64, 64), (32, 32), (64, 32)].get(form) else {
            return Ok(None);
        };
        let narrow = if survey.element_bytes() > 8 { 2 } else { 1 };
        let [_, across] = draft.split(on, &fastest.name, width / narrow, Group(0), LocalAuto)?;
        let [_, down] = draft.split(on, &other.name, height / narrow, Group(1), LocalAuto)?;
        draft.prioritize(on, &[&down, &across])?;
        survey.spread_rest(draft, &[fastest, other], 2)?;
        draft.prefetch(
            &draft.stages(on),
            &[array],
            Some(Argument::list([across, down])),
            Vec::new(),
        )?;
        return Ok(Some(()));
    }
    // A work item with a loop of its own has enough to do.
    let light =
        !survey.has_long_reductions && !survey.has_recurrences && survey.ambition == Ambition::Full;
    let lanes = if light { lanes(survey, fastest) } else { 1 };
    let repeats = match (light, lanes, survey.long.len()) {
        (false, ..) => &[1][..],
        (true, 2.., _) => &[1, 2],
        (true, _, 1) => &[4, 1, 8],
        (true, ..) => &[8, 4, 16],
    };
    let Some(&repeats) = repeats.get(form) else { return Ok(None) };
    match &survey.long[..] {
        [.., slow, middle, _] => {
            distribute(draft, survey, &fastest.name, ITEMS / 4, lanes, Group(0))?;
            draft.split(on, &middle.name, 4, Group(1), Local(1))?;
            draft.split(on, &slow.name, repeats, Group(2), Ilp)?;
        }
        [slow, _] => {
            distribute(draft, survey, &fastest.name, ITEMS / 4, lanes, Group(0))?;
            let [_, rows] = draft.split(
                on,
                &slow.name,
                4 * repeats,
                Group(1),
                if repeats == 1 { Local(1) } else { For },
            )?;
            if repeats > 1 {
                draft.split(on, &rows, repeats, Local(1), Ilp)?;
            }
        }
        _ if repeats == 1 => {
            _ = distribute(
                draft,
                survey,
                &fastest.name,
                if light { ITEMS } else { ITEMS / 2 },
                lanes,
                Group(0),
            )?
        }
        _ => {
            let [_, block] =
                draft.split(on, &fastest.name, ITEMS * lanes * repeats, Group(0), For)?;
            distribute(draft, survey, &block, ITEMS, lanes, Ilp)?;
        }
    }
    Ok(Some(()))
}

/// The stores are contiguous along short loops: a group takes as many of their blocks as fill it.
fn short_axes(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if form > 0 {
        return Ok(None);
    }
    let block = survey
        .short
        .iter()
        .map(|axes| axes.iter().map(Axis::length).fold(1, i64::saturating_mul))
        .max()
        .unwrap_or(1);
    if let Some(last) = survey.long.last() {
        match ITEMS / block {
            ..=1 => draft.tag(&survey.statements, &[(last.name.clone(), Group(0))])?,
            count => _ = draft.split(&survey.statements, &last.name, count, Group(0), LocalAuto)?,
        }
        survey.spread_rest(draft, &[last], 1)?;
    }
    let spread =
        |axes: &Vec<Axis>| axes.iter().map(|axis| (axis.name.clone(), LocalAuto)).collect();
    draft.tag_each(
        survey.statements.iter().copied().zip(survey.short.iter().map(spread)).collect(),
    )?;
    Ok(Some(()))
}

/// A reduction with no long loop outside it, by one group or, in two launches, by many.
fn total(draft: &mut Draft, survey: &Survey, sum: &Sum, form: usize, many: bool) -> Drafted {
    let Some(&rounds) = [16, 8, 32].get(form).filter(|_| many || form == 0) else {
        return Ok(None);
    };
    if let Some((inner, points)) = sum.block(survey).filter(|_| many) {
        let count = (2 * ITEMS * rounds / points).max(1);
        draft.split(&survey.statements, &sum.axis.name, count, Group(0), For)?;
        let mut items = 1;
        let spread = inner.iter().rev().take_while(|axis| {
            items *= axis.length();
            items <= ITEMS
        });
        let mut names: Vec<&str> = spread.map(|axis| axis.name.as_str()).collect();
        names.reverse();
        let joined = names.join("_");
        if names.len() > 1 {
            let within = draft.within(&survey.statements, &names);
            draft.emit("join_inames", vec![Argument::list(names), (&joined).into()], within)?;
        }
        return draft.tag(&survey.statements, &[(joined, Local(0))]).map(Some);
    }
    let (lanes, mut name) = (lanes(survey, &sum.axis), sum.axis.name.clone());
    let block = ITEMS * lanes * rounds;
    if many && sum.axis.length() > block {
        [_, name] = draft.split(&survey.statements, &name, block, Group(0), For)?;
    }
    distribute(
        draft,
        survey,
        &name,
        ITEMS,
        lanes,
        if many && sum.axis.length() > block { Tag::Unroll } else { For },
    )?;
    Ok(Some(()))
}

/// A reduction along memory: a group for each result.
fn long_rows(draft: &mut Draft, survey: &Survey, sum: &Sum, form: usize) -> Drafted {
    let Some(&items) = [128, 256, 32].get(form) else { return Ok(None) };
    let dense = survey.accesses.iter().all(|access| {
        access.writes || !access.moves_with(sum.axis.var) || access.runs_along(sum.axis.var)
    });
    let lanes = if dense { lanes(survey, &sum.axis) } else { 1 };
    survey.spread_rest(draft, &[], 0)?;
    let items = items
        .min(((sum.axis.length() / lanes).min(1 << 20) as u64).next_power_of_two() as i64)
        .max(survey.machine.subgroup_items);
    let [_, block] =
        draft.split(&survey.statements, &sum.axis.name, 4 * items * lanes, For, For)?;
    distribute(draft, survey, &block, items, lanes, Tag::Unroll)?;
    Ok(Some(()))
}

/// A reduction whose length is read from an array, as in a sparse matrix: a few items for each.
fn short_rows(draft: &mut Draft, survey: &Survey, sum: &Sum, form: usize) -> Drafted {
    let (Some(&items), Some(row)) = ([4, 1, 16].get(form), survey.long.last()) else {
        return Ok(None);
    };
    if items > 1 {
        draft.split(&survey.statements, &sum.axis.name, items, For, Local(0))?;
    }
    draft.split(
        &survey.statements,
        &row.name,
        ITEMS / 2 / items,
        Group(0),
        Local(u8::from(items > 1)),
    )?;
    survey.spread_rest(draft, &[row], 1).map(Some)
}

/// A reduction across memory: work items along the results, and groups along the terms too, since
/// the results alone may be too few to fill the device.
fn columns(draft: &mut Draft, survey: &Survey, sum: &Sum, form: usize) -> Drafted {
    let Some(&terms) = [256, 128, 512].get(form) else { return Ok(None) };
    let (on, column) = (&survey.statements, &survey.long[0]);
    distribute(draft, survey, &column.name, 64, lanes(survey, column), Group(0))?;
    let mut name = sum.axis.name.clone();
    if sum.axis.length() > terms {
        [_, name] = draft.split(on, &name, terms, Group(1), For)?;
    }
    draft.split(on, &name, 8, For, Tag::Unroll)?;
    Ok(Some(()))
}
