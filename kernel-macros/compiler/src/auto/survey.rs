//! What the choice of a form rests on: loop lengths, and how each access moves with each loop.

use super::Ambition;
use super::draft::{Draft, Statement};
use super::launches::Launch;
use crate::analysis::work_sites;
use crate::diagnostics::Result;
use crate::plan::{Plan, Stage, is_sequential};
use crate::transform::{axes_in_memory, constant_bytes};
use kernel_ir::{Aff, ArrayId, Cond, Expr, ExprKind, Loop, Tag, Var};

/// Longer loops are split; shorter ones are taken whole.
const SHORT: i64 = 64;
/// Arrays up to this size are tables that every work item shares.
const TABLE_BYTES: i64 = 16 * 1024;

pub fn extent(plan: &Plan, cond: &Cond, var: Var) -> Option<i64> {
    plan.range(cond, &var.into())
        .and_then(|(least, greatest)| greatest.checked_sub(least)?.checked_add(1))
}

pub fn is_long(extent: Option<i64>) -> bool {
    extent.is_none_or(|extent| extent > SHORT)
}

pub fn is_table(plan: &Plan, array: ArrayId) -> bool {
    let array = &plan.arrays[array.0];
    array.is_read_only() && constant_bytes(array).is_some_and(|bytes| bytes <= TABLE_BYTES)
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub var: Var,
    pub name: String,
    pub extent: Option<i64>,
}

impl Axis {
    pub fn new(plan: &Plan, cond: &Cond, var: Var) -> Axis {
        Axis { var, name: plan.vars.name(var).to_owned(), extent: extent(plan, cond, var) }
    }

    pub fn length(&self) -> i64 {
        self.extent.unwrap_or(i64::MAX).max(1)
    }
}

/// An access to an argument or a temporary.
#[derive(Clone, Debug)]
pub struct Flow {
    pub stage: usize,
    pub array: ArrayId,
    pub writes: bool,
    pub atomic: bool,
    /// `None` where it is checked on the device.
    pub subscripts: Vec<Option<Aff>>,
    /// The axis that is contiguous in memory, for an argument.
    pub fastest: Option<usize>,
    /// The loops of the reductions round it.
    pub reductions: Vec<Loop>,
    pub bytes: i64,
}

impl Flow {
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

pub fn flows(plan: &Plan, stages: &[usize]) -> Vec<Flow> {
    let mut flows = Vec::new();
    for &at in stages {
        let mut work = plan.stages[at].work.clone();
        work.exprs_mut().into_iter().for_each(Expr::inline_rules);
        flows.extend(work_sites(&work).into_iter().map(|site| {
            let array = &plan.arrays[site.access.array.0];
            let proved = |index: &kernel_ir::Subscript| match index {
                kernel_ir::Subscript::Proved(index) => Some(index.clone()),
                kernel_ir::Subscript::Checked(_) => None,
            };
            Flow {
                stage: at,
                array: site.access.array,
                writes: site.writes,
                atomic: site.atomic.is_some(),
                subscripts: site.access.subscripts.iter().map(proved).collect(),
                fastest: axes_in_memory(array).pop().filter(|_| !array.is_temporary()),
                reductions: site.loops.into_iter().cloned().collect(),
                bytes: array.ty.bytes() as i64,
            }
        }));
    }
    flows
}

/// A long reduction that is inside no other.
pub struct Sum {
    pub axis: Axis,
    pub by_data: bool,
    /// The same reduction's short loops after that one.
    inner: Vec<Axis>,
}

impl Sum {
    /// The short loops, if they cover a block that is worth sharing out and ends along memory.
    pub fn block(&self, survey: &Survey) -> Option<(&[Axis], i64)> {
        let points = self.inner.iter().map(Axis::length).fold(1, i64::saturating_mul);
        let along = |last: &Axis| survey.flows.iter().any(|flow| flow.runs_along(last.var));
        (points >= 32 && self.inner.last().is_some_and(along)).then_some((&self.inner, points))
    }
}

pub struct Survey {
    pub statements: Vec<Statement>,
    /// The launch's long parallel loops, from the slowest in memory to the fastest.
    pub long: Vec<Axis>,
    /// For each statement, its short parallel loops in the order of its target's axes.
    pub short: Vec<Vec<Axis>>,
    /// The accesses to arguments.
    pub flows: Vec<Flow>,
    pub sum: Option<Sum>,
    pub has_reductions: bool,
    /// At any depth, so also where `sum` is `None`.
    pub has_long_reductions: bool,
    /// Whether a statement has long loops that must stay sequential.
    pub has_recurrences: bool,
    /// Whether the user has already spread or staged something here.
    pub begun: bool,
    pub ambition: Ambition,
}

impl Survey {
    pub fn new(plan: &Plan, launch: &Launch, ambition: Ambition) -> Survey {
        let stages = Statement::stages(plan, &launch.statements);
        let all = flows(plan, &stages);
        let in_memory = |at: usize, var: Var| {
            let stores = |flow: &&Flow| flow.writes && flow.moves_with(var);
            let last_store = || all.iter().filter(|flow| flow.fastest.is_some()).rfind(stores);
            let own = all[all.partition_point(|flow| flow.stage < at)..].iter();
            let flow = (launch.parallel.contains(&var).then(last_store).flatten())
                .or_else(|| own.take_while(|flow| flow.stage == at).find(stores))
                .or_else(|| all.iter().find(|flow| flow.moves_with(var)))?;
            let axis = flow.axis_of(var)?;
            Some(
                axes_in_memory(&plan.arrays[flow.array.0])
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
        let staged = all.iter().any(|flow| {
            plan.buffers.contains_key(&flow.array)
                && plan
                    .spaces
                    .get(&flow.array)
                    .is_none_or(|space| space.0 != crate::tree::Space::Global)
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
            flows: all.into_iter().filter(|flow| flow.fastest.is_some()).collect(),
            ambition,
        }
    }

    /// The size of the widest element that moves.
    pub fn element_bytes(&self) -> i64 {
        self.flows.iter().map(|flow| flow.bytes).max().unwrap_or(4)
    }

    /// Whether every access stands still or steps one element along the loop.
    pub fn is_dense(&self, var: Var) -> bool {
        self.flows.iter().all(|flow| {
            !flow.is_checked() && !flow.atomic && (flow.runs_along(var) || !flow.moves_with(var))
        })
    }

    /// The long loop that the stores step along.
    pub fn fastest(&self) -> Option<&Axis> {
        let along = |axis: &Axis, writes: bool| {
            self.flows.iter().any(|flow| flow.writes == writes && flow.runs_along(axis.var))
        };
        let short_stores =
            self.short.iter().flatten().any(|axis| along(axis, true) && axis.length() > 1);
        self.long.last().filter(|_| !short_stores)
    }

    /// An input that is contiguous along another long loop than the stores are.
    pub fn transposed(&self, plan: &Plan) -> Option<(ArrayId, &Axis)> {
        let (fastest, others) = (self.fastest()?, &self.long[..self.long.len() - 1]);
        let strided = |flow: &&Flow| {
            plan.arrays[flow.array.0].is_read_only()
                && flow.moves_with(fastest.var)
                && !flow.is_checked()
        };
        let found = self.flows.iter().filter(strided).find_map(|flow| {
            Some((flow.array, others.iter().find(|axis| flow.runs_along(axis.var))?))
        });
        found.filter(|_| {
            self.ambition == Ambition::Full && !self.has_reductions && !self.has_recurrences
        })
    }

    /// The access under the long reduction that moves with it and with every long loop.
    pub fn streamed(&self) -> Option<&Flow> {
        let sum = self.sum.as_ref()?;
        self.flows.iter().find(|flow| {
            flow.moves_with(sum.axis.var) && self.long.iter().all(|axis| flow.moves_with(axis.var))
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

/// The fastest long loop of each outermost reduction that has one.
pub fn long_sums(plan: &Plan, expr: &Expr) -> Vec<Sum> {
    let ExprKind::Reduce(reduction) = &expr.kind else {
        return expr.children().into_iter().flat_map(|child| long_sums(plan, child)).collect();
    };
    let domain = &reduction.domain;
    let axes = domain.vars().into_iter().map(|var| Axis::new(plan, &domain.cond, var));
    let axes: Vec<Axis> = axes.collect();
    let sum = |at: usize| Sum {
        axis: axes[at].clone(),
        by_data: !domain.reads.is_empty(),
        inner: axes[at + 1..].to_vec(),
    };
    axes.iter().rposition(|axis| is_long(axis.extent)).map(sum).into_iter().collect()
}

/// Drops repeats without sorting, so that no choice depends on how names are spelt.
pub fn keep_first_of_each<T: PartialEq>(list: &mut Vec<T>) {
    for member in std::mem::take(list) {
        if !list.contains(&member) {
            list.push(member);
        }
    }
}
