//! Lines in registers, for sum-factorised operators on a GPU.

use super::axes::{Axis, is_long, is_table};
use super::draft::{Argument, Draft, Drafted, Statement};
use super::elements;
use super::gathers::{name_gathers, name_scattered, scatters};
use super::operands::{
    copy_tables_for_early_stages, fetch_early, place_tables, roll_lines, stage_inputs, warm_inputs,
};
use super::products::Product;
use super::staging::{self, Crossing, Group, contractions, direct_uses, directions};
use super::survey::Survey;
use crate::diagnostics::Result;
use crate::transform::{constant_bytes, terms};
use kernel_ir::{ArrayId, Cond, Expr, ExprKind, Machine, Tag, Var};
use std::collections::BTreeSet;

/// A group that moves this much waits long enough for its later loads to gain from a warm cache.
const WARM_BYTES: i64 = 20 * 1024;
/// Multiply-adds for each element moved, up to which local memory can feed every one of them.
const LIGHT: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
struct Form {
    crossing: Crossing,
    /// Blocks side by side in a group.
    side_by_side: i64,
    /// Blocks that each work item takes, so that one entry of a table serves several.
    in_item: i64,
    /// Whether sums take in one term at a time, to keep less in local memory.
    running: bool,
    lines: Lines,
    warm: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Lines {
    Unrolled,
    /// The same, in a group with idle work items. Each stage is then behind a branch, across which a
    /// device's compiler holds no table in registers.
    Guarded,
    /// They stay loops where they can.
    Rolled,
    /// The same, and half the stages read the tables from local memory, to share the load.
    RolledOverBoth,
    /// Work items take points, which needs the fewest registers.
    None,
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let applies = survey.fastest().is_none() && survey.short.iter().any(|axes| axes.len() > 1);
    let Some(element) = elements::batch(survey).filter(|_| applies) else { return Ok(None) };
    // With no table to share, a tile reuses more than a line.
    let has_table = survey.accesses.iter().any(|access| is_table(&draft.plan, access.array));
    if !has_table && Product::find(&draft.plan, survey).is_some() {
        return Ok(None);
    }
    let mut gathering = draft.clone();
    name_gathers(&mut gathering, survey)?;
    let mut trial = gathering.clone();
    name_scattered(&mut trial, survey)?;
    separate_directions(&mut trial, survey)?;
    let Some(&form) = forms(&trial, survey).get(form) else { return Ok(None) };
    *draft = if form.crossing == Crossing::Staged { trial } else { gathering };
    let running = if form.running { run_sums(draft, survey)? } else { Vec::new() };
    let (on, mut lines) = (&survey.statements, statement_lines(draft, survey));
    if form.lines == Lines::None {
        lines.fill(None);
    }
    let groups = groups(draft, survey, &lines, form.crossing, &running);
    match (form.side_by_side, form.in_item) {
        (1, 1) => draft.tag(on, &[(element.name.clone(), Tag::Group(0))])?,
        (1, count) => _ = draft.split(on, &element.name, count, Tag::Group(0), Tag::Ilp)?,
        (count, _) => _ = draft.split(on, &element.name, count, Tag::Group(0), Tag::LocalAuto)?,
    }
    let mut items = form.side_by_side * most_lines(survey, &lines, &groups);
    if form.lines == Lines::Guarded {
        items += (-items).rem_euclid(survey.machine.subgroup_items);
    }
    let has_scatter = draft.stages(on).into_iter().any(|at| scatters(&draft.plan, at));
    if items > Machine::PORTABLE_GPU.group_items || has_scatter {
        // With several points each, work items have more loads in flight.
        let most =
            if form.lines == Lines::None { 128 } else { survey.machine.group_items.min(512) };
        draft.emit("group_size", vec![items.min(most).into()], Vec::new())?;
    }
    let mut tags = Vec::new();
    for ((stage, axes), line) in draft.stages(on).into_iter().zip(&survey.short).zip(&lines) {
        let is_wide = |axis: &Axis| {
            let mut stores = survey.accesses.iter().filter(|access| {
                access.writes && draft.plan.stages[stage].targets().any(|id| id == access.array)
            });
            stores.any(|access| {
                access.runs_along(axis.var)
                    && axis.length() * access.bytes % survey.machine.vector_bytes == 0
            })
        };
        let tag = |axis: &Axis| match Some(axis.var) == *line {
            true if is_wide(axis) => Tag::Vector,
            true => Tag::Unroll,
            false => Tag::LocalAuto,
        };
        tags.push(axes.iter().map(|axis| (axis.name.clone(), tag(axis))).collect());
    }
    draft.tag_each(on.iter().copied().zip(tags).collect())?;
    for group in &groups {
        elements::precompute(
            draft,
            group,
            group.line.map(|line| ("line", line.into())).into_iter().collect(),
        )?;
    }
    survey.unroll_reductions(draft, 32)?;
    stage_inputs(draft, survey)?;
    fetch_early(draft, survey)?;
    place_tables(draft, survey, form.lines == Lines::Guarded)?;
    match form.lines {
        Lines::Rolled => roll_lines(draft, on, [3, 2])?,
        Lines::RolledOverBoth => {
            roll_lines(draft, on, [2, 3])?;
            copy_tables_for_early_stages(draft, on)?;
        }
        Lines::Unrolled | Lines::Guarded | Lines::None => {}
    }
    if form.warm {
        warm_inputs(draft, on)?;
    }
    Ok(Some(()))
}

/// What one block asks of the device when it is taken line by line.
struct Demand {
    /// How many blocks fill a group.
    side_by_side: i64,
    /// The staged bytes that such a group holds at once.
    held: i64,
    /// The bytes of one block's arguments.
    moved: i64,
    multiply_adds: i64,
    tables: usize,
    largest_table: i64,
    /// Whether a group has one block, and each stage one rule.
    is_narrow: bool,
}

impl Demand {
    fn new(draft: &Draft, survey: &Survey) -> Demand {
        let (plan, lines) = (&draft.plan, statement_lines(draft, survey));
        let groups = groups(draft, survey, &lines, Crossing::Staged, &[]);
        let side_by_side = enough_to_fill_subgroups(survey, most_lines(survey, &lines, &groups));
        let staged = |group: &Group| group.points() * group.names.len() as i64;
        let at_level = |level| groups.iter().filter(move |group| group.level == level).map(staged);
        let live = |group: &Group| at_level(group.level).chain(at_level(group.level + 1)).sum();
        let live: i64 = groups.iter().map(live).max().unwrap_or(0);
        let multiply_adds = |group: &Group| staged(group) * group.points() / group.lines();

        let arrays = BTreeSet::from_iter(survey.accesses.iter().map(|access| access.array));
        let (tables, streams): (Vec<ArrayId>, _) =
            arrays.into_iter().partition(|id| is_table(plan, *id));
        let tables = tables.iter().filter_map(|id| constant_bytes(&plan.arrays[id.0]));
        let block = |id: &ArrayId| {
            let extents = plan.arrays[id.0].shape.iter().filter_map(|n| n.as_constant());
            extents.filter(|n| !is_long(Some(*n))).product::<i64>()
        };
        Demand {
            side_by_side,
            held: live * survey.element_bytes() * side_by_side,
            moved: streams.iter().map(block).sum::<i64>() * survey.element_bytes(),
            multiply_adds: groups.iter().map(multiply_adds).sum(),
            tables: tables.clone().count(),
            largest_table: tables.max().unwrap_or(0),
            is_narrow: side_by_side == 1 && groups.iter().all(|group| group.names.len() == 1),
        }
    }
}

/// The forms worth trying, best first.
fn forms(draft: &Draft, survey: &Survey) -> Vec<Form> {
    let Demand { side_by_side, held, moved, multiply_adds, tables, largest_table, is_narrow } =
        Demand::new(draft, survey);
    let Machine { local_bytes, register_bytes, multiply_adds_per_byte, .. } = survey.machine;
    // A table that takes all the registers leaves room for few groups, which is enough where memory
    // is the limit and the cache is warmed. A quarter of them crowds nothing.
    let (crowds, is_held) = (largest_table > register_bytes, largest_table <= register_bytes / 4);
    let is_compute_bound = multiply_adds > multiply_adds_per_byte * moved;
    let runs_sums = held > local_bytes && !running_sums(draft, survey).is_empty();

    let can_warm = !is_compute_bound && !runs_sums && side_by_side * moved >= WARM_BYTES;
    let (lines, other) = match () {
        () if crowds && !is_compute_bound && !runs_sums => (Lines::RolledOverBoth, Lines::Rolled),
        () if !is_held && !can_warm => (Lines::Rolled, Lines::Unrolled),
        () => (Lines::Unrolled, Lines::Rolled),
    };
    let warm = can_warm && lines == Lines::Unrolled;
    let crossing = Crossing::Staged;
    let plain = Form { crossing, side_by_side, in_item: 1, running: false, lines, warm };
    let other = Form { lines: other, warm: false, ..plain };
    let inline = Form { crossing: Crossing::Inline, lines: Lines::Unrolled, ..other };
    let (paired, doubled) =
        (Form { in_item: 2, ..plain }, Form { side_by_side: 2 * side_by_side, ..plain });
    let mut forms = match () {
        () if runs_sums => {
            vec![Form { running: true, ..plain }, Form { running: true, ..other }, inline]
        }
        () if is_narrow && is_compute_bound && 2 * held <= local_bytes => {
            vec![paired, plain, Form { in_item: 2, ..other }]
        }
        () if is_compute_bound => vec![plain, other, inline],
        () if 2 * held <= local_bytes / 2 && is_held => {
            vec![plain, Form { warm: !warm, ..plain }, doubled, inline]
        }
        () => vec![plain, Form { warm: !warm, ..plain }, other, inline],
    };
    let has_scatter =
        draft.stages(&survey.statements).into_iter().any(|at| scatters(&draft.plan, at));
    if has_scatter && tables > 1 && !is_held && !crowds && !runs_sums {
        forms.insert(0, Form { lines: Lines::Guarded, warm: can_warm, ..plain });
    }
    if is_light(draft, survey, moved) {
        let points = most_lines(survey, &vec![None; survey.statements.len()], &[]);
        let side_by_side = enough_to_fill_subgroups(survey, points);
        forms.insert(0, Form { lines: Lines::None, side_by_side, ..inline });
    }
    forms
}

/// How many blocks make two subgroups or more, with few idle lanes.
fn enough_to_fill_subgroups(survey: &Survey, items: i64) -> i64 {
    let width = survey.machine.subgroup_items;
    let fill = |count: &i64| {
        let items = count * items;
        items >= 2 * width && items * 4 >= (items + width - 1) / width * width * 3
    };
    (1..).find(fill).unwrap_or(1)
}

/// Whether the kernel contracts only its inputs, along several axes, and little for the `moved`
/// bytes of a block. Lines would then save less than they cost in turning through local memory.
fn is_light(draft: &Draft, survey: &Survey, moved: i64) -> bool {
    let (plan, points) = (&draft.plan, vec![None; survey.statements.len()]);
    let mut contracted = BTreeSet::new();
    for access in survey.accesses.iter().filter(|access| !is_table(plan, access.array)) {
        let axes = access.reductions.iter().filter_map(|each| access.axis_of(each.var));
        contracted.extend(axes.map(|axis| (access.array, axis)));
    }
    let length = |(id, axis): &(ArrayId, usize)| plan.arrays[id.0].shape.get(*axis)?.as_constant();
    let terms = contracted.iter().try_fold(0, |sum: i64, each| sum.checked_add(length(each)?));
    let multiply_adds = terms.and_then(|terms| terms.checked_mul(most_lines(survey, &points, &[])));
    contracted.iter().any(|(_, axis)| contracted.iter().any(|other| other.1 != *axis))
        && multiply_adds.is_some_and(|count| count <= LIGHT * moved / survey.element_bytes())
        && groups(draft, survey, &points, Crossing::Inline, &[]).is_empty()
}

/// Each statement's line: along its contraction if it has just one, or else its slowest axis.
fn statement_lines(draft: &Draft, survey: &Survey) -> Vec<Option<Var>> {
    let line = |(at, axes): (usize, &Vec<Axis>)| {
        let vars: Vec<Var> = axes.iter().map(|axis| axis.var).collect();
        let exprs = draft.plan.stages[at].work.exprs();
        let along = exprs.into_iter().flat_map(|expr| directions(&draft.plan, expr, &vars)).min();
        let has_line = vars.len() > 1 && !scatters(&draft.plan, at);
        vars.get(along.unwrap_or(0)).copied().filter(|_| has_line)
    };
    draft.stages(&survey.statements).into_iter().zip(&survey.short).map(line).collect()
}

fn groups(
    draft: &Draft,
    survey: &Survey,
    lines: &[Option<Var>],
    crossing: Crossing,
    running: &[String],
) -> Vec<Group> {
    let statements: Vec<_> =
        draft.stages(&survey.statements).into_iter().zip(lines.iter().copied()).collect();
    staging::groups(&draft.plan, &statements, crossing, running)
}

/// The work items that a block can keep busy. Stages with no line take as many rounds as they need.
fn most_lines(survey: &Survey, lines: &[Option<Var>], groups: &[Group]) -> i64 {
    let across = |(axes, line): (&Vec<Axis>, &Option<Var>)| {
        let others = axes.iter().filter(|axis| Some(axis.var) != *line);
        (line.is_some() || axes.len() < 2, others.map(Axis::length).product())
    };
    let stages = groups.iter().map(|group| (group.line.is_some(), group.lines()));
    survey.short.iter().zip(lines).map(across).chain(stages).max().map_or(1, |most| most.1)
}

/// Names the terms of a statement that contracts along several axes, so each can have its line.
fn separate_directions(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let on = &survey.statements;
    let statements = Statement::names(&draft.plan, on).into_iter().zip(draft.stages(on));
    for ((statement, stage), axes) in statements.zip(&survey.short) {
        let (plan, vars) = (&draft.plan, axes.iter().map(|axis| axis.var).collect::<Vec<_>>());
        let assignment = &plan.stages[stage].work.assignments[0];
        let [first, _, ..] = contractions(plan, &assignment.value, &vars)[..] else { continue };
        let name = |(at, term): (usize, &Expr)| match contractions(plan, term, &vars)[..] {
            [axis] if axis != first => {
                format!("{}_term_{at}", statement.replace('.', "_"))
            }
            _ => "_".to_owned(),
        };
        let names: Vec<String> =
            terms(&assignment.value).into_iter().enumerate().map(name).collect();
        if names.iter().any(|name| name != "_") {
            draft.emit("split_terms", vec![statement.into(), Argument::list(names)], Vec::new())?;
        }
    }
    Ok(())
}

/// The staged rules that are sums of terms along different axes, with how many terms each has.
fn running_sums(draft: &Draft, survey: &Survey) -> Vec<(String, usize)> {
    let plan = &draft.plan;
    let staged = groups(draft, survey, &statement_lines(draft, survey), Crossing::Inline, &[]);
    let mut found: Vec<(String, usize)> = Vec::new();
    let mut operands: Vec<&str> = Vec::new();
    for expr in
        draft.stages(&survey.statements).into_iter().flat_map(|at| plan.stages[at].work.exprs())
    {
        expr.walk(&mut |expr| {
            let ExprKind::Rule(rule) = &expr.kind else { return };
            let is_new = staged.iter().any(|group| group.names.contains(&rule.name))
                && !found.iter().any(|known| known.0 == rule.name);
            if is_new
                && terms(&rule.body).len() > 2
                && directions(plan, &rule.body, &rule.params).len() > 2
            {
                found.push((rule.name.clone(), terms(&rule.body).len()));
                let used = direct_uses(&rule.body, &Cond::TRUE).into_iter().map(|used| used.rule);
                operands.extend(
                    used.filter(|used| !contractions(plan, &used.body, &used.params).is_empty())
                        .map(|used| used.name.as_str()),
                );
            }
        });
    }
    // Sums that share their contractions keep them alive in any order.
    let count = operands.len();
    operands.sort_unstable();
    operands.dedup();
    if operands.len() == count { found } else { Vec::new() }
}

/// Names each running sum but the last; they are then staged one after another.
fn run_sums(draft: &mut Draft, survey: &Survey) -> Result<Vec<String>> {
    let mut running = Vec::new();
    for (rule, count) in running_sums(draft, survey) {
        let names = (1..count).map(|terms| format!("{rule}_sum_{terms}"));
        running.extend(names.clone());
        let names = names.chain(["_".to_owned()]);
        draft.emit(
            "split_terms",
            vec![(&rule).into(), Argument::list(names)],
            vec![("running", "true".into())],
        )?;
    }
    Ok(running)
}
