//! Which loop neighbouring work items or vector lanes should take, so that they reach neighbouring
//! elements.

use super::accesses::StridedAccess;
use super::axes::{Axis, points};
use super::draft::{Ambition, Draft};
use super::survey::{Sum, Survey};
use kernel_ir::Var;

/// A sum with this many terms is worth sharing between the results of a short loop.
const SHARED_TERMS: i64 = 16;

/// A loop inside the launch's parallel ones.
#[derive(Clone, Copy)]
pub struct Inner<'s> {
    pub statement: usize,
    pub axis: &'s Axis,
    /// `None` for a statement's own loop.
    pub sum: Option<&'s Sum>,
}

impl Survey<'_> {
    /// The short parallel loops that a work item should keep, since a long sum has loads that do not
    /// depend on them.
    pub fn kept_in_item(&self) -> Vec<&Axis> {
        let mut kept: Vec<&Axis> = Vec::new();
        let Some(sum) = self.longest_sum().filter(|sum| points(&sum.axes) >= SHARED_TERMS) else {
            return kept;
        };
        for axis in self.short[sum.statement].iter().rev() {
            let is_shared = |load: &StridedAccess| sum.has(load) && !load.depends_on(axis.var);
            let fits =
                (2..=8).contains(&axis.length()) && points(kept.clone()) * axis.length() <= 16;
            // Work items side by side fetch a gathered row in one go.
            let is_gathered = |load: &StridedAccess| {
                sum.has(load) && !load.indirect.is_empty() && load.runs_along(axis.var)
            };
            let gains =
                self.accesses.iter().any(is_shared) && !self.accesses.iter().any(is_gathered);
            kept.extend((fits && gains).then_some(axis));
        }
        kept
    }

    /// The inner loops whose iterations can go to different work items, in every statement that
    /// has a loop of that name.
    pub fn inner_loops(&self, draft: &Draft) -> Vec<Inner<'_>> {
        let own = self.own.iter().enumerate().flat_map(|(statement, axes)| {
            axes.iter().map(move |axis| Inner { statement, axis, sum: None })
        });
        let terms = self.sums.iter().flat_map(|sum| {
            sum.axes.iter().map(move |axis| Inner {
                statement: sum.statement,
                axis,
                sum: Some(sum),
            })
        });
        let all: Vec<Inner> =
            own.chain(terms.filter(|_| self.ambition == Ambition::Full)).collect();
        let stages = draft.stages(&self.statements);
        let is_free = |inner: &&Inner| {
            stages.iter().enumerate().all(|(statement, at)| {
                let domains = draft.plan.stages[*at].domains();
                let mut loops = domains.iter().flat_map(|domain| &domain.loops);
                let is_listed = |var: Var| {
                    all.iter().any(|each| each.statement == statement && each.axis.var == var)
                };
                loops.all(|each| {
                    draft.plan.vars.name(each.var) != inner.axis.name || is_listed(each.var)
                })
            })
        };
        all.iter().filter(is_free).copied().collect()
    }

    /// Whether each term of each result reads an element of its own.
    pub fn is_streamed(&self, access: &StridedAccess, inner: Inner) -> bool {
        let by_data = inner.sum.is_some_and(|sum| sum.by_data);
        let is_own = |axis: &Axis| axis.typical <= SHARED_TERMS || access.depends_on(axis.var);
        access.depends_on(inner.axis.var) && (by_data || self.parallel.iter().all(is_own))
    }

    /// The bytes of the accesses that step along a loop, once the `skipped` ones are set aside.
    pub fn bytes_along(
        &self,
        var: Var,
        skipped: &dyn Fn(Var) -> bool,
        counts: &dyn Fn(&StridedAccess) -> bool,
    ) -> f64 {
        let own = self.own.iter().flatten();
        let mut axes = Vec::from_iter(
            self.parallel.iter().chain(own).chain(self.sums.iter().flat_map(|sum| &sum.axes)),
        );
        axes.sort_by_key(|axis| axis.var);
        axes.dedup_by_key(|axis| axis.var);
        let is_first = |access: &&StridedAccess| {
            let is_loop = |own: &Var| {
                *own == var || !skipped(*own) && axes.iter().any(|axis| axis.var == *own)
            };
            access.runs_along(var) || access.by_stride().into_iter().find(is_loop) == Some(var)
        };
        let mut along =
            Vec::from_iter(self.accesses.iter().filter(|each| counts(each)).filter(is_first));
        along.sort_by_key(|access| (access.array, access.writes));
        along.dedup_by_key(|access| (access.array, access.writes));
        let bytes = along.into_iter().map(|access| {
            let moving = axes.iter().filter(|axis| {
                access.depends_on(axis.var)
                    || access.is_checked() && self.parallel.iter().any(|own| own.var == axis.var)
            });
            // A store that is spread out costs more than such a load.
            moving.map(|axis| axis.typical as f64).product::<f64>()
                * access.bytes as f64
                * if access.writes { 2.0 } else { 1.0 }
        });
        bytes.sum()
    }

    /// How many elements a work item can move at once along a loop.
    pub fn vector_lanes(&self, axis: &Axis) -> i64 {
        let lanes = (self.machine.vector_bytes / self.element_bytes()).max(1);
        let aligned =
            self.accesses.iter().filter(|access| access.runs_along(axis.var)).all(|access| {
                let start = access.fastest.and_then(|fastest| access.subscripts[fastest].clone());
                let start = start.map(|index| index - axis.var);
                start.is_some_and(|start| {
                    start.content() % lanes == 0 && start.constant % lanes == 0
                })
            });
        let fills = axis.is_in_vectors(lanes) && axis.typical >= 8 * lanes;
        match aligned && fills && self.is_dense(axis.var) && self.ambition == Ambition::Full {
            true => lanes,
            false => 1,
        }
    }
}
