//! A large shared table applied to many short rows, on a GPU.
//!
//! Each work item holds its rows in registers, and all read one entry of the table at a time.

use super::axes::{Axis, is_long, is_table};
use super::draft::{Argument, Draft, Drafted};
use super::elements::batch;
use super::operands::place_tables;
use super::staging::direct_uses;
use super::survey::{Survey, keep_first_of_each};
use crate::diagnostics::Result;
use crate::plan::Plan;
use kernel_ir::{ArrayId, Cond, Tag};

/// The 4-byte registers that the rows of one work item may fill: a little under half.
fn row_registers(survey: &Survey) -> i64 {
    survey.machine.register_bytes / 4 * 7 / 16
}

/// The inputs that have one short row for each point of the long loop, with the rows' lengths.
fn inputs(plan: &Plan, survey: &Survey) -> Vec<(ArrayId, i64)> {
    let reduced = survey
        .accesses
        .iter()
        .filter(|access| !access.reductions.is_empty() && !access.is_checked());
    let mut ids: Vec<ArrayId> =
        reduced.map(|access| access.array).filter(|id| !is_table(plan, *id)).collect();
    ids.sort();
    ids.dedup();
    let row = |id: ArrayId| match &plan.arrays[id.0].shape[..] {
        [_, length] if plan.arrays[id.0].is_read_only() && !is_long(length.as_constant()) => {
            Some((id, length.as_constant()?))
        }
        _ => None,
    };
    ids.into_iter().filter_map(row).collect()
}

fn registers(plan: &Plan, survey: &Survey) -> i64 {
    inputs(plan, survey).iter().map(|input| input.1).sum::<i64>() * survey.element_bytes().max(4)
        / 4
}

fn fits(plan: &Plan, survey: &Survey) -> bool {
    let shares_table = survey
        .accesses
        .iter()
        .any(|access| is_table(plan, access.array) && !access.reductions.is_empty());
    let one_axis =
        survey.short.iter().all(|axes| axes.len() == 1 && axes[0].var == survey.short[0][0].var);
    let plain_stores = survey
        .accesses
        .iter()
        .all(|access| !(access.atomic || access.writes && access.is_checked()));
    shares_table
        && one_axis
        && plain_stores
        && (8..=row_registers(survey)).contains(&registers(plan, survey))
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let applies = survey.fastest().is_none() && survey.short.iter().all(|axes| axes.len() == 1);
    let Some(element) = batch(survey).filter(|_| applies && fits(&draft.plan, survey)) else {
        return Ok(None);
    };
    let form = match (Tile::find(&draft.plan, survey), form) {
        (Some(tile), 0) => return tile.schedule(draft, survey, element).map(Some),
        (tile, _) => form - usize::from(tile.is_some()),
    };
    let most = (row_registers(survey) / registers(&draft.plan, survey)).clamp(1, 4);
    let mut forms = vec![(64, (most - 1).max(1)), (64, most), (32, most), (128, 1)];
    forms.dedup();
    let Some(&(items, rows)) = forms.get(form) else { return Ok(None) };
    let (on, result) = (&survey.statements, &survey.short[0][0]);
    let inputs = inputs(&draft.plan, survey);
    let [_, block] = draft.split(
        on,
        &element.name,
        items * rows,
        Tag::Group(0),
        if rows == 1 { Tag::Local(0) } else { Tag::For },
    )?;
    if rows > 1 {
        draft.split(on, &block, items, Tag::Ilp, Tag::Local(0))?;
    }
    // A rolled loop over the results keeps the code inside the instruction cache.
    let step = [4, 5, 3, 2].into_iter().find(|step| result.length() % step == 0).unwrap_or(1);
    let [steps, unrolled] = draft.split(on, &result.name, step, Tag::For, Tag::Unroll)?;
    if on.len() > 1 {
        draft.emit("fuse_loops", vec![(&steps).into()], draft.within(on, &[&steps]))?;
    }
    share_rules(draft, survey, &unrolled)?;
    survey.unroll_reductions(draft, 64)?;
    place_tables(draft, survey, false)?;
    let mut lengths: Vec<i64> = inputs.iter().map(|input| input.1).collect();
    lengths.sort_unstable();
    lengths.dedup();
    for length in lengths {
        let alike: Vec<ArrayId> =
            inputs.iter().filter(|input| input.1 == length).map(|input| input.0).collect();
        let (users, row) = (draft.with_producers(on), Argument::list([1usize]));
        draft.prefetch(&users, &alike, Some(row), Vec::new())?;
    }
    stage_outputs(draft, survey, [&block, &result.name], &steps).map(Some)
}

/// Computes in one stage the rules that reductions run over, so that each entry of the table is
/// loaded once for all of them and need not wait in a register.
fn share_rules(draft: &mut Draft, survey: &Survey, unrolled: &str) -> Result<()> {
    let plan = &draft.plan;
    let (mut names, mut sweep, mut ranks) = (Vec::new(), vec![unrolled], Vec::new());
    for stage in draft.stages(&survey.statements).into_iter().map(|at| &plan.stages[at]) {
        let uses = stage.work.exprs().into_iter().flat_map(|expr| direct_uses(expr, &Cond::TRUE));
        for used in uses.filter(|used| used.swept) {
            names.push(used.rule.name.as_str());
            ranks.push(used.rule.args.len());
            used.rule.args.iter().for_each(|arg| {
                arg.each_var(&mut |var| {
                    let bound = !plan.is_size(var) && stage.find_loop(var).is_none();
                    sweep.extend(bound.then(|| plan.vars.name(var)));
                })
            });
        }
    }
    keep_first_of_each(&mut names);
    keep_first_of_each(&mut sweep);
    if names.is_empty() || ranks.iter().any(|rank| *rank != ranks[0]) {
        return Ok(());
    }
    let args = vec![Argument::each(names), Argument::list(sweep)];
    draft.emit("precompute", args, vec![("default_tag", Tag::Unroll.into())])
}

/// The results leave through local memory, so that the stores are coalesced.
fn stage_outputs(draft: &mut Draft, survey: &Survey, sweep: [&String; 2], own: &str) -> Result<()> {
    let stores = survey
        .accesses
        .iter()
        .filter(|access| access.writes && !draft.plan.arrays[access.array.0].is_temporary());
    let mut outputs: Vec<&str> = stores.map(|access| draft.plan.name(access.array)).collect();
    outputs.dedup();
    if outputs.is_empty() {
        return Ok(());
    }
    let args = vec![Argument::each(outputs), Argument::list(sweep)];
    draft.emit("buffer_array", args, draft.within(&survey.statements, &[own]))
}

/// For a single product of the table and a row. The rows lie in local memory, and each subgroup makes
/// a few of their results, which takes far fewer registers than holding the rows.
struct Tile {
    input: ArrayId,
    terms: String,
    /// The rows and the results of one work item.
    rows: i64,
    results: i64,
}

impl Tile {
    fn find(plan: &Plan, survey: &Survey) -> Option<Tile> {
        let ([(input, length)], [statement]) = (&inputs(plan, survey)[..], &survey.statements[..])
        else {
            return None;
        };
        let [_, terms] = plan.stages[statement.stage(plan)].domains()[..] else { return None };
        let [terms] = terms.vars()[..] else { return None };
        let (count, bytes) = (survey.short[0][0].length(), survey.element_bytes());
        let results = (4..=12).rev().find(|results| count % results == 0 && count > *results)?;
        let (width, room) = (survey.machine.subgroup_items, survey.machine.local_bytes / 2);
        let fits = |rows: &i64| width * rows * count.max(*length) * bytes <= room;
        let rows = [5, 4, 2].into_iter().find(fits)?;
        Some(Tile { input: *input, terms: plan.vars.name(terms).to_owned(), rows, results })
    }

    fn schedule(&self, draft: &mut Draft, survey: &Survey, element: &Axis) -> Result<()> {
        let (on, result) = (&survey.statements, &survey.short[0][0].name);
        let width = survey.machine.subgroup_items;
        let [_, block] =
            draft.split(on, &element.name, width * self.rows, Tag::Group(0), Tag::For)?;
        let [rows, _] = draft.split(on, &block, width, Tag::Ilp, Tag::Local(0))?;
        let [subgroups, own] = draft.split(on, result, self.results, Tag::Local(1), Tag::Ilp)?;
        draft.split(on, &self.terms, 4, Tag::For, Tag::Unroll)?;
        draft.prioritize(on, &[&own, &rows])?;
        place_tables(draft, survey, false)?;
        let sweep = Argument::list([&block, &self.terms]);
        draft.prefetch(&draft.stages(on), &[self.input], Some(sweep), Vec::new())?;
        stage_outputs(draft, survey, [&block, result], &subgroups)
    }
}
