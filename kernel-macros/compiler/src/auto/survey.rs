//! What the choice of a form rests on: loop lengths, and how each access moves with each loop.

use super::axes::{Axis, SHORT, Sum, extent, is_long, long_sums};
use super::draft::{Ambition, Draft, Statement};
use super::launches::Launch;
use crate::analysis::work_sites;
use crate::diagnostics::Result;
use crate::plan::{Plan, Stage, is_sequential};
use crate::transform::axes_in_memory;
use crate::tree::{Holds, Space};
use kernel_ir::{Aff, Array, ArrayId, Expr, ExprKind, Loop, Machine, Tag, Var};

/// An access to an argument or a temporary.
#[derive(Clone, Debug)]
pub struct StridedAccess {
    pub stage: usize,
    pub array: ArrayId,
    pub writes: bool,
    pub atomic: bool,
    /// `None` where it is checked on the device.
    pub subscripts: Vec<Option<Aff>>,
    /// The axis that is contiguous in memory, for an argument or a stored rule.
    pub fastest: Option<usize>,
    /// The loops of the reductions round it.
    pub reductions: Vec<Loop>,
    pub bytes: i64,
}

impl StridedAccess {
    pub fn axis_of(&self, var: Var) -> Option<usize> {
        self.subscripts
            .iter()
            .position(|index| index.as_ref().is_some_and(|index| index.mentions(var)))
    }

    pub fn moves_with(&self, var: Var) -> bool {
        self.axis_of(var).is_some()
    }

    /// Whether a step of the loop is a step of one element.
    pub fn runs_along(&self, var: Var) -> bool {
        let only = |axis: usize| {
            self.subscripts.iter().flatten().filter(|index| index.mentions(var)).count() == 1
                && self.axis_of(var) == Some(axis)
        };
        self.fastest.is_some_and(|axis| {
            only(axis)
                && self.subscripts[axis].as_ref().is_some_and(|index| index.coefficient(var) == 1)
        })
    }

    pub fn is_checked(&self) -> bool {
        self.subscripts.contains(&None)
    }
}

/// The axes from the slowest to the fastest, of an argument or of a rule in scratch memory.
fn memory_order(plan: &Plan, id: ArrayId) -> Option<Vec<usize>> {
    let array = &plan.arrays[id.0];
    match (plan.buffers.get(&id).map(|buffer| &buffer.holds), plan.spaces.get(&id)) {
        (Some(Holds::Value { params, .. }), Some((Space::Global, _))) => {
            Some(axes_in_memory(&Array { shape: vec![0.into(); params.len()], ..array.clone() }))
        }
        _ => (!array.is_temporary()).then(|| axes_in_memory(array)),
    }
}

pub fn accesses(plan: &Plan, stages: &[usize]) -> Vec<StridedAccess> {
    let mut accesses = Vec::new();
    for &at in stages {
        let mut work = plan.stages[at].work.clone();
        work.exprs_mut().into_iter().for_each(Expr::inline_rules);
        accesses.extend(work_sites(&work).into_iter().map(|site| {
            let array = &plan.arrays[site.access.array.0];
            let proved = |index: &kernel_ir::Subscript| match index {
                kernel_ir::Subscript::Proved(index) => Some(index.clone()),
                kernel_ir::Subscript::Checked(_) => None,
            };
            StridedAccess {
                stage: at,
                array: site.access.array,
                writes: site.writes,
                atomic: site.atomic.is_some(),
                subscripts: site.access.subscripts.iter().map(proved).collect(),
                fastest: memory_order(plan, site.access.array).and_then(|mut axes| axes.pop()),
                reductions: site.loops.into_iter().cloned().collect(),
                bytes: array.ty.bytes() as i64,
            }
        }));
    }
    accesses
}

impl Sum {
    /// The short loops, if they cover a block that is worth sharing out and ends along memory.
    pub fn block(&self, survey: &Survey) -> Option<(&[Axis], i64)> {
        let points = self.inner.iter().map(Axis::length).fold(1, i64::saturating_mul);
        let along = |last: &Axis| survey.accesses.iter().any(|access| access.runs_along(last.var));
        (points >= 32 && self.inner.last().is_some_and(along)).then_some((&self.inner, points))
    }
}

pub struct Survey {
    pub statements: Vec<Statement>,
    /// The launch's long parallel loops, from the slowest in memory to the fastest.
    pub long: Vec<Axis>,
    /// For each statement, its short parallel loops in the order of its target's axes.
    pub short: Vec<Vec<Axis>>,
    /// The accesses to arguments and stored rules.
    pub accesses: Vec<StridedAccess>,
    pub sum: Option<Sum>,
    pub has_reductions: bool,
    /// At any depth, so also where `sum` is `None`.
    pub has_long_reductions: bool,
    /// Whether a statement has long loops that must stay sequential.
    pub has_recurrences: bool,
    /// Whether the user has already spread or staged something here.
    pub begun: bool,
    pub ambition: Ambition,
    pub machine: Machine,
}

impl Survey {
    pub fn new(plan: &Plan, launch: &Launch, machine: Machine, ambition: Ambition) -> Survey {
        let stages = Statement::stages(plan, &launch.statements);
        let all = accesses(plan, &stages);
        let in_memory = |at: usize, var: Var| {
            let stores = |access: &&StridedAccess| access.writes && access.moves_with(var);
            let last_store = || all.iter().filter(|access| access.fastest.is_some()).rfind(stores);
            let own = all[all.partition_point(|access| access.stage < at)..].iter();
            let access = (launch.parallel.contains(&var).then(last_store).flatten())
                .or_else(|| own.take_while(|access| access.stage == at).find(stores))
                .or_else(|| all.iter().find(|access| access.moves_with(var)))?;
            let axis = access.axis_of(var)?;
            Some(
                memory_order(plan, access.array)
                    .unwrap_or_default()
                    .iter()
                    .position(|other| *other == axis)
                    .unwrap_or(axis),
            )
        };
        let axes = |at: usize, vars: &[Var], long: bool| {
            let stage = &plan.stages[at];
            let free = vars
                .iter()
                .filter(|var| stage.find_loop(**var).is_some_and(|each| each.tag == Tag::For));
            let mut axes: Vec<Axis> =
                free.map(|var| Axis::new(plan, &stage.domain.cond, *var)).collect();
            axes.retain(|axis| is_long(axis.extent) == long);
            axes.sort_by_key(|axis| in_memory(at, axis.var));
            axes
        };
        let long = axes(stages[0], &launch.parallel, true);
        let short = stages
            .iter()
            .zip(&launch.own)
            .map(|(at, own)| axes(*at, &[&launch.parallel[..], own].concat(), false))
            .collect();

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
        let sums: Vec<Sum> = each()
            .flat_map(|stage| stage.work.exprs())
            .flat_map(|expr| long_sums(plan, expr))
            .collect();
        let alike = sums.windows(2).all(|pair| pair[0].axis.name == pair[1].axis.name);
        Survey {
            statements: launch.statements.clone(),
            long,
            short,
            sum: sums.into_iter().next().filter(|_| alike && ambition == Ambition::Full),
            has_reductions: each().any(|stage| stage.domains().len() > 1),
            has_long_reductions: each().flat_map(|stage| stage.domains().into_iter().skip(1)).any(
                |domain| domain.vars().iter().any(|var| is_long(extent(plan, &domain.cond, *var))),
            ),
            has_recurrences,
            begun: spread || staged,
            accesses: all.into_iter().filter(|access| access.fastest.is_some()).collect(),
            ambition,
            machine,
        }
    }

    /// The size of the widest element that moves.
    pub fn element_bytes(&self) -> i64 {
        self.accesses.iter().map(|access| access.bytes).max().unwrap_or(4)
    }

    /// The lanes of a CPU's vector loop: a cache line, in as many registers as that takes.
    pub fn line_lanes(&self) -> i64 {
        (self.machine.cache_line_bytes / self.element_bytes()).clamp(1, 16)
    }

    /// Whether every access stands still or steps one element along the loop.
    pub fn is_dense(&self, var: Var) -> bool {
        self.accesses.iter().all(|access| {
            !access.is_checked()
                && !access.atomic
                && (access.runs_along(var) || !access.moves_with(var))
        })
    }

    /// The long loop that the stores step along.
    pub fn fastest(&self) -> Option<&Axis> {
        let along = |axis: &Axis, writes: bool| {
            self.accesses
                .iter()
                .any(|access| access.writes == writes && access.runs_along(axis.var))
        };
        let short_stores =
            self.short.iter().flatten().any(|axis| along(axis, true) && axis.length() > 1);
        self.long.last().filter(|_| !short_stores)
    }

    /// An input that is contiguous along another long loop than the stores are.
    pub fn transposed(&self, plan: &Plan) -> Option<(ArrayId, &Axis)> {
        let (fastest, others) = (self.fastest()?, &self.long[..self.long.len() - 1]);
        let strided = |access: &&StridedAccess| {
            plan.arrays[access.array.0].is_read_only()
                && access.moves_with(fastest.var)
                && !access.is_checked()
        };
        let found = self.accesses.iter().filter(strided).find_map(|access| {
            Some((access.array, others.iter().find(|axis| access.runs_along(axis.var))?))
        });
        found.filter(|_| {
            self.ambition == Ambition::Full && !self.has_reductions && !self.has_recurrences
        })
    }

    /// The access under the long reduction that moves with it and with every long loop.
    pub fn streamed(&self) -> Option<&StridedAccess> {
        let sum = self.sum.as_ref()?;
        self.accesses.iter().find(|access| {
            access.moves_with(sum.axis.var)
                && self.long.iter().all(|axis| access.moves_with(axis.var))
        })
    }

    /// Gives groups to the long loops that have none, as far as the axes from `first` reach.
    pub fn spread_rest(&self, draft: &mut Draft, taken: &[&Axis], first: u8) -> Result<()> {
        let rest =
            self.long.iter().rev().filter(|axis| !taken.iter().any(|other| other.var == axis.var));
        let tags: Vec<(String, Tag)> = rest
            .zip(first..3)
            .map(|(axis, group)| (axis.name.clone(), Tag::Group(group)))
            .collect();
        draft.tag(&self.statements, &tags)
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
        stages.retain(|at| unrolled_terms(plan, *at) <= 4096);
        let tags = Statement::each(plan, &stages).into_iter().zip(stages.into_iter().map(short));
        draft.tag_each(tags.collect())
    }
}

/// How many terms a stage would have with its short reductions unrolled.
fn unrolled_terms(plan: &Plan, at: usize) -> i64 {
    fn count(plan: &Plan, expr: &Expr) -> i64 {
        let inside = expr
            .children()
            .into_iter()
            .map(|child| count(plan, child))
            .fold(0, i64::saturating_add);
        let ExprKind::Reduce(reduction) = &expr.kind else { return inside };
        let lengths = reduction
            .domain
            .vars()
            .into_iter()
            .filter_map(|var| extent(plan, &reduction.domain.cond, var));
        lengths.filter(|length| *length <= SHORT).fold(inside.max(1), i64::saturating_mul)
    }
    plan.stages[at]
        .work
        .exprs()
        .into_iter()
        .map(|expr| count(plan, expr))
        .fold(0, i64::saturating_add)
}

/// Drops repeats without sorting, so that no choice depends on how names are spelt.
pub fn keep_first_of_each<T: PartialEq>(list: &mut Vec<T>) {
    for member in std::mem::take(list) {
        if !list.contains(&member) {
            list.push(member);
        }
    }
}
