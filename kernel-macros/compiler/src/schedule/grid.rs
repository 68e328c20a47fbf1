//! The grid of each launch: its group variables, and how many work items lie along each axis.

use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, Plan, Stage, box_of, is_sequential};
use crate::transform::tag_name;
use crate::tree::Role;
use kernel_ir::spec::GROUP_AXES;
use kernel_ir::{Aff, ArrayId, Bound, Cond, Loop, Manner, Span, Tag, Var};
use std::collections::BTreeMap;

/// The group size that `l.auto` loops get at most, unless `group_size` asks for more.
const DEFAULT_ITEMS: i64 = super::GPU.group_items;

/// The axes of work items.
pub const AXES: usize = 4;

/// Shared by the stages between two launch boundaries.
#[derive(Clone)]
pub struct Grid {
    pub groups: Vec<Loop>,
    /// The extent of `l.0` and so on; only the last above 1 may depend on sizes.
    pub axes: [Bound; AXES],
    pub items: Bound,
}

pub struct Grids {
    pub grids: Vec<Grid>,
    /// The grid of each stage.
    pub of_stage: Vec<usize>,
    /// For each stage that serves a buffer, the other stages that use that buffer.
    pub users: Vec<Vec<usize>>,
}

impl Grid {
    pub fn stride(&self, axis: usize) -> i64 {
        self.axes[..axis].iter().map(|extent| extent.as_constant().unwrap_or(1)).product()
    }
}

/// A launch ends where a loop on the host starts or ends. Boundaries there give each its own grid.
pub fn separate_host_loops(plan: &mut Plan) {
    let boundaries = plan.stages.iter().filter(|stage| stage.is_boundary());
    let on_host: Vec<_> = boundaries.flat_map(|boundary| boundary.shared_loops.clone()).collect();
    if on_host.is_empty() {
        return;
    }
    // The host looks at an exit as soon as it has run.
    for at in (0..plan.stages.len()).rev() {
        let (stage, next) = (&plan.stages[at], plan.stages.get(at + 1));
        if stage.work.manner == Manner::Exit
            && stage.shared_loops.last().is_some_and(|last| on_host.contains(last))
            && !next.is_some_and(Stage::is_boundary)
        {
            plan.stages.insert(at + 1, stage.boundary());
        }
    }
    let host_loops = |stage: &Stage| -> Vec<_> {
        stage.shared_loops.iter().copied().filter(|sharing| on_host.contains(sharing)).collect()
    };
    let placed: Vec<usize> =
        (0..plan.stages.len()).filter(|at| plan.stages[*at].scope.is_none()).collect();
    for pair in placed.windows(2).rev() {
        let (earlier, later) = (&plan.stages[pair[0]], &plan.stages[pair[1]]);
        let (before, after) = (host_loops(earlier), host_loops(later));
        let common: Vec<_> =
            before.iter().copied().filter(|sharing| after.contains(sharing)).collect();
        if earlier.is_boundary()
            || later.is_boundary()
            || common.len() == before.len().max(after.len())
        {
            continue;
        }
        let mut boundary = earlier.boundary();
        boundary.domain.loops.retain(|each| common.iter().any(|sharing| sharing.0 == each.var));
        boundary.shared_loops = common;
        plan.stages.insert(pair[0] + 1, boundary);
    }
}

/// Settles the grids, and makes every parallel loop count from 0.
pub fn assign(plan: &mut Plan) -> Result<Grids> {
    let users = users(plan);
    let boundaries = plan.stages.iter().filter(|stage| stage.is_boundary()).count();
    let mut of_stage = Vec::new();
    let mut current = 0;
    for stage in &plan.stages {
        of_stage.push(current);
        current += usize::from(stage.is_boundary());
    }
    for at in serving_order(plan) {
        let Some(&first) = users[at].first() else { continue };
        of_stage[at] = of_stage[first];
        if users[at].iter().any(|user| of_stage[*user] != of_stage[at]) {
            return Err(Diagnostic::error(
                plan.stages[at].span,
                "this buffer would be used by two launches",
            )
            .help("stage it once for each with `within`, or use `space = global`"));
        }
        follow_tags(plan, at, first)?;
        check_lenders(plan, at, &users[at])?;
    }
    let mut members = vec![Vec::new(); boundaries + 1];
    for (at, grid) in of_stage.iter().enumerate() {
        if !plan.stages[at].is_boundary() {
            check_axes(plan, &plan.stages[at])?;
            members[*grid].push(at);
        }
    }
    let grids = members.iter().map(|members| grid(plan, members, &users)).collect::<Result<_>>()?;
    // Counting work items from 0 parts their loop from its namesakes that run in order.
    users.iter().enumerate().try_for_each(|(at, users)| check_lenders(plan, at, users))?;
    Ok(Grids { grids, of_stage, users })
}

/// Each user has the loops that a stage borrows. Those that enclose the stage are checked as it is
/// placed in the nest.
fn check_lenders(plan: &Plan, at: usize, users: &[usize]) -> Result<()> {
    let stage = &plan.stages[at];
    let encloses = |each: &Loop| is_sequential(each) || matches!(each.tag, Tag::Group(_));
    for each in stage.domain.loops.iter().filter(|l| stage.borrows(l.var) && !encloses(l)) {
        users.iter().try_for_each(|user| lent(plan, at, *user, each.var).map(drop))?;
    }
    Ok(())
}

fn users(plan: &Plan) -> Vec<Vec<usize>> {
    let mut by_buffer: BTreeMap<ArrayId, Vec<usize>> = BTreeMap::new();
    for (at, stage) in plan.stages.iter().enumerate() {
        let served = if stage.scope.is_some() { plan.served_by(stage) } else { Vec::new() };
        for id in stage.arrays().into_iter().filter(|id| !served.contains(id)) {
            by_buffer.entry(id).or_default().push(at);
        }
    }
    let of = |stage: &Stage| {
        let served = if stage.scope.is_some() { plan.served_by(stage) } else { Vec::new() };
        let mut users: Vec<usize> =
            served.iter().filter_map(|id| by_buffer.get(id)).flatten().copied().collect();
        users.sort_unstable();
        users.dedup();
        users
    };
    plan.stages.iter().map(of).collect()
}

/// The stages that serve buffers, each after the stages that use its buffer.
pub fn serving_order(plan: &Plan) -> Vec<usize> {
    let mut order: Vec<usize> =
        (0..plan.stages.len()).rev().filter(|at| plan.stages[*at].scope.is_some()).collect();
    order.sort_by_key(|at| matches!(plan.stages[*at].role, Role::CopyIn | Role::CopyOut));
    order
}

/// The user's loop that a stage borrows.
fn lent<'p>(plan: &'p Plan, at: usize, user: usize, var: Var) -> Result<&'p Loop> {
    plan.stages[user].find_loop(var).ok_or_else(|| {
        let name = plan.vars.name(var);
        let message =
            format!("this is computed for each `{name}`, but is used where there is no such loop");
        Diagnostic::error(plan.stages[at].span, message)
            .note(plan.stages[user].span, "it is used here")
            .help(format!("stage the outer value first, or sweep `{name}` too"))
    })
}

/// A borrowed loop runs as it does in the stage that it is borrowed from.
pub fn follow_tags(plan: &mut Plan, at: usize, user: usize) -> Result<()> {
    let mut loops = plan.stages[at].domain.loops.clone();
    let stage = &plan.stages[at];
    for each in &mut loops {
        let name = plan.vars.name(each.var);
        if stage.borrows(each.var) {
            *each = lent(plan, at, user, each.var)?.clone();
        } else if matches!(each.tag, Tag::Group(_)) {
            return Err(Diagnostic::error(
                each.blame.unwrap_or(stage.span),
                format!("`{name}` fills a buffer of one group, so it cannot run over groups"),
            )
            .help("precompute with `space = global` to share a value between groups"));
        }
    }
    plan.stages[at].domain.loops = loops;
    Ok(())
}

fn check_axes(plan: &Plan, stage: &Stage) -> Result<()> {
    let loops = &stage.domain.loops;
    for (at, each) in loops
        .iter()
        .enumerate()
        .filter(|(_, each)| matches!(each.tag, Tag::Group(_) | Tag::Local(_)))
    {
        if let Some(other) = loops[..at].iter().find(|other| other.tag == each.tag) {
            let (first, second) = (plan.vars.name(other.var), plan.vars.name(each.var));
            let message = format!(
                "`{first}` and `{second}` are both tagged `{}` in one statement",
                tag_name(each.tag)
            );
            return Err(Diagnostic::error(each.blame.unwrap_or(stage.span), message)
                .note(stage.span, "this statement has both")
                .help("give them different axes, or make them one loop with `join_inames`"));
        }
    }
    Ok(())
}

/// Each loop of the stages that has a matching tag, once.
fn tagged_loops(plan: &Plan, members: &[usize], test: impl Fn(Tag) -> bool) -> Vec<Loop> {
    let mut found: Vec<Loop> = Vec::new();
    for each in members.iter().flat_map(|at| &plan.stages[*at].domain.loops) {
        if test(each.tag)
            && !found.iter().any(|known| (known.var, known.tag) == (each.var, each.tag))
        {
            found.push(each.clone());
        }
    }
    found
}

fn with_loop(plan: &Plan, members: &[usize], each: &Loop) -> Vec<usize> {
    let has =
        |at: &usize| plan.stages[*at].find_loop(each.var).is_some_and(|own| own.tag == each.tag);
    members.iter().copied().filter(has).collect()
}

/// The conditions of the stages that the loop belongs to.
fn owners<'p>(plan: &'p Plan, stages: &[usize], var: Var) -> Vec<&'p Cond> {
    let stages = stages.iter().map(|at| &plan.stages[*at]);
    let mut conds: Vec<&Cond> =
        stages.filter(|stage| !stage.borrows(var)).map(|stage| &stage.domain.cond).collect();
    conds.dedup();
    conds
}

fn unbounded(plan: &Plan, each: &Loop) -> Diagnostic {
    let message = format!(
        "`{}` cannot be tagged `{}`: data decides its range",
        plan.vars.name(each.var),
        tag_name(each.tag)
    );
    Diagnostic::error(each.blame.unwrap_or_default(), message)
        .help("split it, and tag the inner part `l.0`")
}

fn start(plan: &Plan, stages: &[usize], each: &Loop) -> Result<Aff> {
    let conds = owners(plan, stages, each.var);
    match conds.iter().map(|cond| box_of(cond, each.var).0).min() {
        Some(Some(least)) => Ok(least.into()),
        _ => Ok(plan.size_limits(&conds, each.var).ok_or_else(|| unbounded(plan, each))?.0),
    }
}

fn grid(plan: &mut Plan, members: &[usize], users: &[Vec<usize>]) -> Result<Grid> {
    for each in tagged_loops(plan, members, |tag| matches!(tag, Tag::Local(_) | Tag::LocalAuto)) {
        let stages = with_loop(plan, members, &each);
        let start = start(plan, &stages, &each)?;
        if start != Aff::ZERO {
            let from_zero = plan.vars.fresh(plan.vars.name(each.var).to_owned());
            let change = LoopChange::shift(each.var, start, from_zero);
            stages.iter().for_each(|at| _ = plan.stages[*at].change_own_loops(&change));
        }
    }
    let groups = groups(plan, members, users)?;
    let mut axes = [1; AXES].map(Bound::from);
    let mut blame: Option<Span> = None;
    for each in tagged_loops(plan, members, |tag| matches!(tag, Tag::Local(_))) {
        let Tag::Local(axis) = each.tag else { continue };
        let conds = owners(plan, &with_loop(plan, members, &each), each.var);
        let ends =
            conds.iter().map(|cond| Some(Bound::from(plan.range(cond, &each.var.into())?.1 + 1)));
        let end = match ends.collect::<Option<Vec<_>>>() {
            Some(ends) => Bound::max(ends),
            None => {
                blame = each.blame;
                plan.size_limits(&conds, each.var).ok_or_else(|| unbounded(plan, &each))?.1
            }
        };
        axes[axis as usize] = Bound::max([axes[axis as usize].clone(), end]);
    }
    let items = items(plan, members, &axes, blame)?;
    Ok(Grid { groups, axes, items })
}

fn groups(plan: &mut Plan, members: &[usize], users: &[Vec<usize>]) -> Result<Vec<Loop>> {
    let mut groups: Vec<Loop> = Vec::new();
    for axis in 0..GROUP_AXES {
        let loops = tagged_loops(plan, members, |tag| tag == Tag::Group(axis));
        let Some(first) = loops.first() else { continue };
        let group = plan.vars.fresh(plan.vars.name(first.var).to_owned());
        for each in &loops {
            let stages = with_loop(plan, members, each);
            let start = start(plan, &stages, each)?;
            let change = LoopChange::shift(each.var, start.clone(), group);
            stages.iter().for_each(|at| _ = plan.stages[*at].change_own_loops(&change));
            let slabs =
                plan.slabs.iter().filter(|slab| slab.0 == each.var).map(|slab| (group, slab.1));
            plan.slabs.extend(slabs.collect::<Vec<_>>());
        }
        // A statement without this axis runs in its first group, and so does what only it uses.
        let mut alone: Vec<bool> = plan
            .stages
            .iter()
            .map(|stage| stage.scope.is_none() && stage.find_loop(group).is_none())
            .collect();
        for at in serving_order(plan) {
            alone[at] = users[at].iter().all(|user| alone[*user]);
        }
        for at in members.iter().filter(|at| alone[**at]) {
            let domain = &mut plan.stages[*at].domain;
            domain.cond = domain.cond.clone() & Cond::equal(group, 0);
        }
        groups.push(Loop { var: group, descending: false, ..first.clone() });
    }
    Ok(groups)
}

fn items(plan: &Plan, members: &[usize], axes: &[Bound], blame: Option<Span>) -> Result<Bound> {
    let mut needed = Bound::from(1);
    for extent in axes.iter().filter(|extent| extent.as_constant() != Some(1)) {
        let Some(stride) = needed.as_constant() else {
            return Err(Diagnostic::error(
                blame.unwrap_or_default(),
                "only the highest `l` axis may have a length that depends on a size",
            )
            .help("split the loop, and tag the inner part"));
        };
        needed = extent.map(&|extent| extent.clone() * stride);
    }
    if let Some((size, span)) = plan.group_size {
        return match needed.as_constant() {
            Some(needed) if needed <= size => Ok(size.into()),
            _ => Err(Diagnostic::error(
                span,
                format!("the `l` loops need {} work items", needed.show(&plan.vars)),
            )),
        };
    }
    let stages = || members.iter().map(|at| &plan.stages[*at]);
    if stages().any(|stage| stage.domain.loops.iter().any(|each| matches!(each.tag, Tag::Local(_))))
    {
        return Ok(needed);
    }
    let points = |stage: &Stage| {
        let spread = stage.domain.loops.iter().filter(|each| each.tag == Tag::LocalAuto);
        let extent = |each: &Loop| {
            plan.range(&stage.domain.cond, &each.var.into())
                .map_or(DEFAULT_ITEMS, |range| range.1 + 1)
        };
        spread.map(extent).fold(1, i64::saturating_mul)
    };
    let asking = stages().filter(|stage| stage.scope.as_ref().is_none_or(|scope| scope.lines));
    Ok(asking.map(points).max().unwrap_or(1).clamp(1, DEFAULT_ITEMS).into())
}
