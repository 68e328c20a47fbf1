//! Each stage's map from its loops to work items, and the loops that stay sequential.

use super::GPU;
use super::grid::{AXES, Grid, Grids, follow_tags, serving_order};
use crate::analysis::work_sites;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, MatrixLoops, Plan, Stage, copied, is_sequential, tagged};
use crate::transform::axes_in_memory;
use crate::tree::{Field, ItemMap, Role, Space};
use kernel_ir::{Access, Aff, Bound, Cond, LayoutStep, Loop, Tag, Var};

/// The most iterations that an `l.auto` loop left to one work item is unrolled for.
const MAX_UNROLL: i64 = 64;
/// The same for the rounds of a stage with reductions, whose copies take long to compile.
const MAX_UNROLLED_SUMS: i64 = 8;

#[derive(Clone, Default)]
pub struct Placed {
    /// Outermost first.
    pub loops: Vec<Loop>,
    /// How many of them belong to the stages that this one serves.
    pub borrowed: usize,
    /// How many of them, from the outermost, other stages may share.
    pub shareable: usize,
    pub items: ItemMap,
    /// The loop that distributes more points than there are work items.
    pub rounds: Option<Var>,
    /// Whether every work item computes for itself all that it reads of the buffer.
    pub replicated: bool,
    /// Present if it is a sum that matrix instructions make.
    pub matrix: Option<MatrixLoops>,
}

pub fn place(plan: &mut Plan, grids: &Grids) -> Result<Vec<Placed>> {
    let mut placed = vec![Placed::default(); plan.stages.len()];
    let statements: Vec<usize> =
        (0..plan.stages.len()).filter(|at| plan.stages[*at].scope.is_none()).collect();
    for at in statements.into_iter().chain(serving_order(plan)) {
        let grid = &grids.grids[grids.of_stage[at]];
        let users: Vec<(usize, &Placed)> =
            grids.users[at].iter().map(|user| (*user, &placed[*user])).collect();
        let mut own = Placed::default();
        if let Some(&(leader, user)) = users.first() {
            // The user may have kept an `l.auto` loop to itself.
            follow_tags(plan, at, leader)?;
            own.replicated = replicates(plan, at, &users);
            let stage = &plan.stages[at];
            let borrows = |var| stage.borrows(var) || own.replicated && user.rounds == Some(var);
            own.borrowed = user.loops[..user.shareable]
                .iter()
                .rposition(|each| borrows(each.var))
                .map_or(0, |last| last + 1);
            own.loops = user.loops[..own.borrowed].to_vec();
            if own.replicated {
                (own.items, own.rounds) = (user.items.clone(), user.rounds);
            }
        }
        if !plan.stages[at].is_boundary() {
            if own.replicated {
                keep_in_item(plan, at, &own.items)
            } else {
                spread(plan, at, grid, &mut own)
            }
        }
        let stage = &plan.stages[at];
        sequence(stage, &mut own);
        let mut matrices =
            plan.matrices.iter().filter(|_| matches!(stage.role, Role::Accumulate { .. }));
        own.matrix = matrices.find(|each| stage.find_loop(each.terms).is_some()).cloned();
        placed[at] = own;
    }
    let is_used = |each: &&MatrixLoops| {
        let mut used = placed.iter().filter_map(|placed| placed.matrix.as_ref());
        used.any(|used| used.terms == each.terms)
    };
    if let Some(lost) = plan.matrices.iter().find(|each| !is_used(each)) {
        let message =
            format!("no sum over `{}` is left for matrix instructions", plan.vars.name(lost.terms));
        return Err(
            Diagnostic::error(lost.blame, message).help("split and stage the sum before this")
        );
    }
    Ok(placed)
}

/// A buffer is private when it moves with its users' work items, and none reads another's part.
fn replicates(plan: &Plan, at: usize, users: &[(usize, &Placed)]) -> bool {
    let stage = &plan.stages[at];
    let served = plan.served_by(stage);
    let map = &users[0].1.items;
    let own_axis = |each: &Loop| matches!(each.tag, Tag::Local(_)) && !stage.borrows(each.var);
    if stage.domain.loops.iter().any(own_axis) || users.iter().any(|(_, user)| user.items != *map) {
        return false;
    }
    if let Some((space, _)) = served.iter().find_map(|id| plan.spaces.get(id)) {
        return *space == Space::Private;
    }
    let is_swept_item = |var| map.vars().any(|item| item == var) && !stage.borrows(var);
    let reads_across = |user: usize| {
        let sites = work_sites(&plan.stages[user].work);
        let mut points = sites
            .iter()
            .filter(|site| served.contains(&site.access.array))
            .filter_map(|site| site.access.point());
        points.any(|point| point.iter().any(|index| index.any_var(is_swept_item)))
    };
    let moves_with = |var| stage.scope.as_ref().is_some_and(|scope| scope.loops.contains(&var));
    matches!(stage.role, Role::Start | Role::Accumulate { .. })
        || map.vars().any(moves_with) && !users.iter().any(|(user, _)| reads_across(*user))
}

fn extent(plan: &Plan, stage: &Stage, var: Var) -> Option<i64> {
    plan.range(&stage.domain.cond, &var.into()).map(|(_, greatest)| (greatest + 1).max(1))
}

/// Leaves the stage's `l.auto` loops to each work item, with wide loads where it only copies.
fn keep_in_item(plan: &mut Plan, at: usize, map: &ItemMap) {
    let stage = &plan.stages[at];
    let is_own = |each: &Loop| each.tag == Tag::LocalAuto && !map.vars().any(|var| var == each.var);
    let own: Vec<Var> =
        stage.domain.loops.iter().filter(|each| is_own(each)).map(|each| each.var).collect();
    let points =
        own.iter().try_fold(1i64, |points, var| points.checked_mul(extent(plan, stage, *var)?));
    let short = points.is_some_and(|points| points <= MAX_UNROLL);
    let wide = own.last().copied().filter(|var| short && copy_width(plan, stage, *var).is_some());
    for each in plan.stages[at].domain.loops.iter_mut().filter(|each| own.contains(&each.var)) {
        each.tag = match short {
            true if wide == Some(each.var) => Tag::Vector,
            true => Tag::Unroll,
            false => Tag::For,
        };
    }
}

/// How many elements along `var` a copy can move at once, if more than one.
fn copy_width(plan: &Plan, stage: &Stage, var: Var) -> Option<i64> {
    let scope = stage.scope.as_ref().filter(|_| !stage.borrows(var))?;
    let mut width = scope.width;
    for assignment in &stage.work.assignments {
        let source = copied(&assignment.value)?;
        let global: &Access =
            if matches!(stage.role, Role::CopyOut) { &assignment.target } else { source };
        let array = &plan.arrays[global.array.0];
        // Rows of scratch memory that are split into pieces start at multiples of those.
        let is_scratch = plan.spaces.get(&global.array).is_some_and(|own| own.0 == Space::Global);
        let fastest = match array.layout.last() {
            Some(LayoutStep::Split { axis, .. }) if is_scratch => *axis,
            _ if array.is_temporary() || plan.by_value.contains(&global.array) => return None,
            _ => *axes_in_memory(array).last()?,
        };
        let lanes = *width.get_or_insert(GPU.vector_bytes / array.ty.bytes() as i64);
        let index = global.subscripts.get(fastest)?.known()?;
        let start = index.clone() - var;
        let whole = |count: i64| count.checked_rem(lanes) == Some(0);
        let aligned = whole(start.content())
            && whole(start.constant)
            && array.shape.get(fastest).and_then(Bound::as_constant).is_none_or(whole);
        if start.mentions(var)
            || !whole(extent(plan, stage, var)?)
            || !(aligned || scope.width.is_some())
        {
            return None;
        }
    }
    width.filter(|width| *width > 1)
}

/// The longest run of work items that the stage's `l.N` loops leave free: its stride and length.
fn free_run(grid: &Grid, used: &[bool; AXES]) -> (i64, i64) {
    let mut extents: Vec<Option<i64>> = grid
        .axes
        .iter()
        .zip(used)
        .map(|(extent, used)| extent.as_constant().filter(|_| !used))
        .collect();
    match grid.items.as_constant() {
        Some(items) if !used.contains(&true) => return (1, items),
        Some(items) => extents.push(Some(items / grid.stride(AXES))),
        None => {}
    }
    let (mut best, mut run) = ((1, 1), (1, 1));
    for (axis, extent) in extents.into_iter().enumerate() {
        run = match extent {
            Some(extent) => (run.0, run.1 * extent),
            None if grid.axes[axis].as_constant().is_none() => break,
            None => (grid.stride(axis + 1), 1),
        };
        best = if run.1 > best.1 { run } else { best };
    }
    best
}

fn spread(plan: &mut Plan, at: usize, grid: &Grid, placed: &mut Placed) {
    let mut used = [false; AXES];
    for each in &plan.stages[at].domain.loops {
        if let Tag::Local(axis) = each.tag {
            let (stride, size) = (grid.stride(axis.into()), grid.axes[axis as usize].clone());
            used[axis as usize] = true;
            placed.items.fields.push(Field {
                stride,
                size,
                offset: Aff::ZERO,
                digits: vec![(each.var, 1)],
                blame: each.blame,
            });
        }
    }
    let (stride, size) = free_run(grid, &used);
    let mut digits = automatic_digits(plan, at, size);
    let points = |digits: &[(Var, Option<i64>)]| {
        digits.iter().try_fold(1i64, |points, digit| points.checked_mul(digit.1?))
    };
    if let Some(&(last, Some(length))) = digits.last()
        && let Some(width) = copy_width(plan, &plan.stages[at], last)
        && points(&digits).is_none_or(|points| 2 * points > size * width)
    {
        let (name, blame) = (plan.vars.name(last).to_owned(), plan.stages[at].span);
        let (outer, lanes) = (plan.vars.fresh(&name), plan.vars.fresh(format!("{name}_lane")));
        let change = LoopChange::split(
            last,
            width,
            tagged(outer, Tag::LocalAuto, blame),
            tagged(lanes, Tag::Vector, blame),
        );
        plan.stages[at].change_own_loops(&change);
        digits.pop();
        digits.push((outer, Some(length / width)));
    }
    if let Some(&(first, _)) = digits.first() {
        let has_reductions = plan.stages[at].domains().len() > 1;
        let most_rounds = if has_reductions { MAX_UNROLLED_SUMS } else { MAX_UNROLL / 2 };
        let domain = &mut plan.stages[at].domain;
        let place = domain.loops.iter().position(|each| each.var == first).unwrap_or(0);
        let blame = domain.loops[place].blame;
        let mut field =
            Field { stride, size: size.into(), offset: Aff::ZERO, digits: Vec::new(), blame };
        match points(&digits) {
            Some(points) if points <= size => field.size = Bound::from(points),
            points => {
                let round = plan.vars.fresh("round");
                let rounds = points.map(|points| (points + size - 1) / size);
                let tag = if rounds.is_some_and(|rounds| rounds <= most_rounds) {
                    Tag::Unroll
                } else {
                    Tag::For
                };
                domain.loops.insert(place, Loop { tag, blame, ..Loop::unbounded(round) });
                domain.cond = domain.cond.clone()
                    & rounds.map_or(Cond::at_most(0, round), |rounds| Cond::within(round, rounds));
                field.offset = Aff::from(round) * size;
                placed.rounds = Some(round);
            }
        }
        field.digits = digits.into_iter().map(|(var, radix)| (var, radix.unwrap_or(1))).collect();
        placed.items.fields.push(field);
    }
    placed.items.fields.sort_by_key(|field| (field.stride, field.size.as_constant() != Some(1)));
}

/// The `l.auto` loops that can be spread over `size` work items; the rest become sequential.
fn automatic_digits(plan: &mut Plan, at: usize, size: i64) -> Vec<(Var, Option<i64>)> {
    let stage = &plan.stages[at];
    let automatic = stage.domain.loops.iter().filter(|each| each.tag == Tag::LocalAuto);
    let mut digits: Vec<(Var, Option<i64>)> =
        automatic.map(|each| (each.var, extent(plan, stage, each.var))).collect();
    // Only the slowest digit can do without a known radix.
    let keep = if size == 1 {
        digits.len()
    } else {
        digits.iter().rposition(|digit| digit.1.is_none()).unwrap_or(0)
    };
    for (var, _) in digits.drain(..keep) {
        plan.stages[at]
            .domain
            .loops
            .iter_mut()
            .filter(|each| each.var == var)
            .for_each(|each| each.tag = Tag::For);
    }
    digits
}

/// Lists the sequential loops; `ilp` and `vec` go innermost, where no other stage shares them.
fn sequence(stage: &Stage, placed: &mut Placed) {
    let own: Vec<&Loop> = stage
        .domain
        .loops
        .iter()
        .filter(|each| !placed.loops.iter().any(|outer| outer.var == each.var))
        .collect();
    placed.loops.extend(own.iter().filter(|each| is_sequential(each)).map(|each| (*each).clone()));
    placed.shareable = placed.loops.len();
    if stage.is_boundary() {
        return;
    }
    let lanes = own.iter().rposition(|each| each.tag == Tag::Vector);
    let unrolled = own
        .iter()
        .enumerate()
        .filter(|(at, each)| matches!(each.tag, Tag::Ilp | Tag::Vector) && Some(*at) != lanes);
    placed.loops.extend(unrolled.map(|(_, each)| Loop { tag: Tag::Unroll, ..(*each).clone() }));
    placed.loops.extend(lanes.map(|at| own[at].clone()));
}
