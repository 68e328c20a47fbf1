//! The description of a launch that every rule reads: its loops, their lengths, and its accesses.

use super::accesses::{StridedAccess, accesses_of, written_out};
use super::axes::{Axis, SHORT, extent, is_long, outermost, points};
use super::draft::{Ambition, Draft, Statement};
use super::launches::Launch;
use super::shapes::Shape;
use crate::diagnostics::Result;
use crate::plan::{Plan, Stage, is_sequential};
use crate::tree::Space;
use kernel_ir::estimate::UNKNOWN_ROW;
use kernel_ir::spec::GROUP_AXES;
use kernel_ir::{
    ArrayId, Cond, Expr, ExprKind, Machine, Op, ReduceOp, Scalar, Tag, Type, Var, Work,
};
use std::cell::OnceCell;

/// What a schedule is drafted for.
#[derive(Clone, Copy)]
pub struct Aim<'s> {
    pub machine: Machine,
    pub ambition: Ambition,
    pub shape: &'s Shape,
}

/// A reduction that is inside no other.
pub struct Sum {
    /// The position of its statement in the launch.
    pub statement: usize,
    /// Outermost first.
    pub axes: Vec<Axis>,
    pub by_data: bool,
    pub ty: Type,
    /// Whether a long run of its terms in one accumulator would lose digits.
    pub is_delicate: bool,
    /// The divisions and functions in one term.
    pub costly_operations: usize,
}

impl Sum {
    pub fn is_long(&self) -> bool {
        self.axes.iter().any(|axis| is_long(axis.extent))
    }

    pub fn has(&self, access: &StridedAccess) -> bool {
        access.reductions.first().is_some_and(|first| first.var == self.axes[0].var)
    }
}

/// What is costly to find out about a launch whose longest sum is a contraction.
pub struct Contraction {
    /// Among the accesses, one of each set that moves alike.
    pub operands: Vec<usize>,
    pub accumulators: i64,
    /// The reductions inside a term: their loops, and their iterations.
    pub nested: Vec<String>,
    pub nested_points: i64,
}

pub struct Survey<'s> {
    pub launch: Launch,
    pub statements: Vec<Statement>,
    /// The loops that are parallel in every statement, from the slowest in memory to the fastest.
    pub parallel: Vec<Axis>,
    /// The long ones of those.
    pub long: Vec<Axis>,
    /// For each statement, its short parallel loops in the order of its target's axes.
    pub short: Vec<Vec<Axis>>,
    /// For each statement, the loops that are parallel only within it.
    pub own: Vec<Vec<Axis>>,
    /// The accesses to device memory.
    pub accesses: Vec<StridedAccess>,
    pub sums: Vec<Sum>,
    pub has_reductions: bool,
    /// At any depth.
    pub has_long_reductions: bool,
    /// Whether a statement has long loops besides the parallel ones of the launch.
    pub has_recurrences: bool,
    /// The length of the longest loop that a statement has to run in order.
    pub steps_in_order: i64,
    /// Whether the user has already spread or staged something here.
    pub begun: bool,
    /// Set once it is known whether this is a contraction, which several rules ask.
    pub contraction: OnceCell<Option<Contraction>>,
    pub ambition: Ambition,
    pub machine: Machine,
    pub shape: &'s Shape,
}

/// Where a loop stands in memory, from 0 for the slowest, by the stores if they move with it.
fn place_in_memory(all: &[StridedAccess], at: usize, var: Var, is_shared: bool) -> Option<usize> {
    let stores = |access: &&StridedAccess| access.writes && access.moves_with(var);
    let last_store = || all.iter().filter(|access| access.fastest.is_some()).rfind(stores);
    let own = all[all.partition_point(|access| access.stage < at)..].iter();
    let access = (is_shared.then(last_store).flatten())
        .or_else(|| own.take_while(|access| access.stage == at).find(stores))
        .or_else(|| {
            all.iter()
                .filter(|each| each.moves_with(var))
                .min_by_key(|each| !each.reductions.is_empty())
        })?;
    let axis = access.axis_of(var)?;
    Some(access.order.iter().flatten().position(|other| *other == axis).unwrap_or(axis))
}

impl<'s> Survey<'s> {
    pub fn new(plan: &Plan, launch: &Launch, aim: Aim<'s>) -> Survey<'s> {
        let Aim { machine, ambition, shape } = aim;
        let stages = Statement::stages(plan, &launch.statements);
        let works: Vec<Work> = stages.iter().map(|at| written_out(plan, *at)).collect();
        let crosses_launches = |id: ArrayId| {
            let mut others = plan.stages.iter().enumerate().filter(|(at, _)| !stages.contains(at));
            others.any(|(_, stage)| stage.scope.is_none() && stage.arrays().contains(&id))
        };
        let each_work = stages.iter().zip(&works);
        let all = each_work.flat_map(|(at, work)| accesses_of(plan, *at, work, &crosses_launches));
        let all: Vec<StridedAccess> = all.collect();

        let measured = |cond: &Cond, var: Var, rows: i64| {
            let mut axis = Axis::new(plan, cond, var);
            if axis.extent.is_none() {
                let by_data = || average_row(plan, &all, shape, var, rows);
                axis.typical = shape.length(plan, cond, var).unwrap_or_else(by_data);
            }
            axis
        };
        let axes = |at: usize, vars: &[Var], rows: i64| {
            let stage = &plan.stages[at];
            let is_free = |var: &&Var| stage.find_loop(**var).is_some_and(|l| l.tag == Tag::For);
            let free = vars.iter().filter(is_free);
            let mut axes = Vec::from_iter(free.map(|var| measured(&stage.domain.cond, *var, rows)));
            let is_shared = |axis: &Axis| launch.parallel.contains(&axis.var);
            axes.sort_by_key(|axis| place_in_memory(&all, at, axis.var, is_shared(axis)));
            axes
        };
        let parallel = axes(stages[0], &launch.parallel, 1);
        let rows = points(&parallel);
        let (mut short, mut own, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        let mut steps_in_order = 1;
        for (statement, (at, work)) in stages.iter().zip(&works).enumerate() {
            let all = axes(*at, &[&launch.parallel[..], &launch.own[statement]].concat(), rows);
            short.push(all.iter().filter(|axis| !is_long(axis.extent)).cloned().collect());
            own.push(all.into_iter().filter(|axis| !launch.parallel.contains(&axis.var)).collect());
            let free = [&launch.parallel[..], &launch.own[statement], &launch.host].concat();
            let domain = &plan.stages[*at].domain;
            for var in domain.vars().into_iter().filter(|var| !free.contains(var)) {
                steps_in_order = measured(&domain.cond, var, rows).typical.max(steps_in_order);
            }
            for (reduction, ty) in work.exprs().into_iter().flat_map(outermost) {
                let cond = plan.stages[*at].domain.cond.clone() & reduction.domain.cond.clone();
                let axes =
                    reduction.domain.vars().into_iter().map(|var| measured(&cond, var, rows));
                let (axes, by_data) = (Vec::from_iter(axes), !reduction.domain.reads.is_empty());
                let is_delicate =
                    reduction.op == ReduceOp::Sum && ty.scalar().real() == Scalar::F32;
                if !axes.is_empty() {
                    let mut costly_operations = 0;
                    reduction
                        .body
                        .walk(&mut |expr| costly_operations += usize::from(is_costly(expr)));
                    sums.push(Sum { statement, axes, by_data, ty, is_delicate, costly_operations });
                }
            }
        }

        let each = || stages.iter().map(|at| &plan.stages[*at]);
        let spread = each()
            .flat_map(Stage::domains)
            .flat_map(|domain| &domain.loops)
            .any(|each| !is_sequential(each));
        let staged = all.iter().any(|access| {
            plan.buffers.contains_key(&access.array)
                && plan.spaces.get(&access.array).is_none_or(|space| space.0 != Space::Global)
        });
        let has_recurrences = each().any(|stage| {
            let inside = stage
                .domain
                .vars()
                .into_iter()
                .filter(|var| !launch.parallel.contains(var) && !launch.host.contains(var));
            inside.into_iter().any(|var| is_long(extent(plan, &stage.domain.cond, var)))
        });
        Survey {
            launch: launch.clone(),
            statements: launch.statements.clone(),
            long: parallel.iter().filter(|axis| is_long(axis.extent)).cloned().collect(),
            parallel,
            short,
            own,
            sums,
            has_reductions: each().any(|stage| stage.domains().len() > 1),
            has_long_reductions: each().flat_map(|stage| stage.domains().into_iter().skip(1)).any(
                |domain| domain.vars().iter().any(|var| is_long(extent(plan, &domain.cond, *var))),
            ),
            has_recurrences,
            steps_in_order,
            begun: spread || staged,
            contraction: OnceCell::new(),
            accesses: all.into_iter().filter(|access| access.fastest.is_some()).collect(),
            ambition,
            machine,
            shape,
        }
    }

    /// Of another launch, for the same aim.
    pub fn of(&self, plan: &Plan, launch: &Launch) -> Survey<'s> {
        let Survey { machine, ambition, shape, .. } = *self;
        Survey::new(plan, launch, Aim { machine, ambition, shape })
    }

    /// The reduction with the most terms, unless reductions are to stay as they are.
    pub fn longest_sum(&self) -> Option<&Sum> {
        let longest = self.sums.iter().rev().max_by_key(|sum| points(&sum.axes));
        longest.filter(|_| self.ambition == Ambition::Full)
    }

    /// Whether a statement has a parallel loop that would have groups in a launch of its own.
    pub fn has_long_own_loops(&self) -> bool {
        self.own.iter().flatten().any(|axis| axis.typical > SHORT)
    }

    /// Whether it is drafted for large sizes that are odd.
    pub fn is_ragged(&self) -> bool {
        self.shape.values.iter().any(|size| *size > 16 && size % 2 == 1)
    }

    pub fn has_long_sum(&self) -> bool {
        self.sums.iter().any(Sum::is_long)
    }

    /// The size of the widest element that moves.
    pub fn element_bytes(&self) -> i64 {
        self.accesses.iter().map(|access| access.bytes).max().unwrap_or(4)
    }

    /// The lanes of a CPU's vector loop: a cache line, in as many registers as that takes.
    pub fn line_lanes(&self) -> i64 {
        (self.machine.cache_line_bytes / self.element_bytes()).clamp(1, 16)
    }

    pub fn has_updates(&self) -> bool {
        self.accesses.iter().any(|access| access.atomic)
    }

    /// Whether no access is checked or atomic.
    pub fn is_regular(&self) -> bool {
        !self.has_updates() && !self.accesses.iter().any(StridedAccess::is_checked)
    }

    /// Whether every access stands still or steps one element along the loop.
    pub fn is_dense(&self, var: Var) -> bool {
        self.is_regular()
            && self.accesses.iter().all(|access| access.runs_along(var) || !access.moves_with(var))
    }

    /// The long loop that the stores step along.
    pub fn fastest(&self) -> Option<&Axis> {
        let along = |axis: &Axis, writes: bool| {
            self.accesses
                .iter()
                .any(|access| access.writes == writes && access.runs_along(axis.var))
        };
        // A scatter goes by its indices.
        let scatters = self.accesses.iter().any(|access| access.writes && access.is_checked());
        let short_stores =
            self.short.iter().flatten().any(|axis| along(axis, !scatters) && axis.length() > 1);
        self.long.last().filter(|_| !short_stores)
    }

    /// Gives groups to the long loops that have none, as far as the axes from `first` reach.
    pub fn spread_rest(&self, draft: &mut Draft, taken: &[&Axis], first: u8) -> Result<()> {
        let rest =
            self.long.iter().rev().filter(|axis| !taken.iter().any(|other| other.var == axis.var));
        let tags: Vec<(String, Tag)> = rest
            .zip(first..GROUP_AXES)
            .map(|(axis, group)| (axis.name.clone(), Tag::Group(group)))
            .collect();
        draft.tag(&self.statements, &tags)
    }

    /// How many terms a stage would have with its short reductions unrolled. On a GPU, a division or a
    /// function in a term makes as much code as many plain terms.
    pub fn unrolled_terms(&self, plan: &Plan, at: usize) -> i64 {
        let weigh = |expr: &Expr| match self.machine.is_gpu && is_costly(expr) {
            true => 4 * expr.ty.bytes() as i64,
            false => 0,
        };
        let exprs = plan.stages[at].work.exprs().into_iter();
        exprs.map(|expr| terms_of(plan, expr, false, &weigh)).fold(0, i64::saturating_add)
    }

    /// Unrolls the reductions of at most `most` terms, in the statements and what serves them.
    pub fn unroll_reductions(&self, draft: &mut Draft, most: i64) -> Result<()> {
        if self.ambition != Ambition::Full {
            return Ok(());
        }
        let plan = &draft.plan;
        let short = |at: usize| {
            let (mut names, mut barred) = (Vec::new(), Vec::new());
            for (depth, domain) in plan.stages[at].domains().into_iter().enumerate() {
                for each in &domain.loops {
                    let fits = depth > 0
                        && each.tag == Tag::For
                        && each.blame.is_none()
                        && extent(plan, &domain.cond, each.var).is_some_and(|n| n <= most);
                    if fits { &mut names } else { &mut barred }
                        .push(plan.vars.name(each.var).to_owned());
                }
            }
            names.retain(|name| !barred.contains(name));
            keep_first_of_each(&mut names);
            names.into_iter().map(|name| (name, Tag::Unroll)).collect::<Vec<_>>()
        };
        let mut stages = draft.with_producers(&self.statements);
        stages.retain(|at| self.unrolled_terms(plan, *at) <= 4096);
        let tags = Statement::each(plan, &stages).into_iter().zip(stages.into_iter().map(short));
        draft.tag_each(tags.collect())
    }
}

/// The entries of the array that a loop with bounds from data runs through, shared among the rows.
fn average_row(plan: &Plan, all: &[StridedAccess], shape: &Shape, var: Var, rows: i64) -> i64 {
    let entries = all.iter().find_map(|access| {
        let axis =
            access.known.iter().position(|at| at.as_ref().is_some_and(|at| at.mentions(var)))?;
        let extents = &plan.arrays[access.array.0].shape;
        Some(shape.value(extents.get(axis)?) / if extents.len() == 1 { rows } else { 2 })
    });
    entries.unwrap_or(UNKNOWN_ROW).max(1)
}

fn is_costly(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Op(Op::Div | Op::Math(_), _))
}

/// With the short reductions unrolled. `weigh` gives what an operation in a term adds.
fn terms_of(plan: &Plan, expr: &Expr, in_term: bool, weigh: &dyn Fn(&Expr) -> i64) -> i64 {
    let in_term = in_term || matches!(expr.kind, ExprKind::Reduce(_));
    let inside = expr.children().into_iter().map(|child| terms_of(plan, child, in_term, weigh));
    let inside = inside.fold(if in_term { weigh(expr) } else { 0 }, i64::saturating_add);
    let ExprKind::Reduce(reduction) = &expr.kind else { return inside };
    let vars = reduction.domain.vars().into_iter();
    let lengths = vars.filter_map(|var| extent(plan, &reduction.domain.cond, var));
    lengths.filter(|length| *length <= SHORT).fold(inside.max(1), i64::saturating_mul)
}

/// Drops repeats without sorting, so that no choice depends on how names are spelt.
pub fn keep_first_of_each<T: PartialEq>(list: &mut Vec<T>) {
    for member in std::mem::take(list) {
        if !list.contains(&member) {
            list.push(member);
        }
    }
}
