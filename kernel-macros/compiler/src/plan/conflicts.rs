//! What is needed to ask whether two instances of statements access one element.

use super::{Plan, Sharing};
use crate::analysis::{bound_sites, may_meet, opened, work_sites};
use crate::tree::Role;
use kernel_ir::{Aff, ArrayId, Cond, Op, Var};
use std::collections::HashSet;

/// A second copy of every variable but the sizes and `shared`, for questions about two points.
pub fn primed<'p>(plan: &'p Plan, shared: &'p [Var]) -> impl Fn(Var) -> Option<Aff> + 'p {
    let offset = plan.vars.count();
    move |var| (!plan.is_size(var) && !shared.contains(&var)).then(|| Var(var.0 + offset).into())
}

/// Two sets of subscripts have different constants on some axis.
pub fn plainly_miss(first: &[Option<Aff>], second: &[Option<Aff>]) -> bool {
    first.iter().zip(second).any(|pair| match pair {
        (Some(a), Some(b)) => {
            a.constant != b.constant && a.terms().is_empty() && b.terms().is_empty()
        }
        _ => false,
    })
}

/// An access of a program's statement to an array that the kernel writes, in terms of its loops.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StatementAccess {
    pub array: ArrayId,
    pub writes: bool,
    /// The operation of an update that commutes with others.
    pub atomic: Option<Op>,
    /// Its statement and that statement's ordered indices, if the rest are free.
    pub unordered: Option<(usize, Vec<Aff>)>,
    pub cond: Cond,
    /// `None` where data decides.
    pub element: Vec<Option<Aff>>,
}

impl StatementAccess {
    fn keeps_order_with(
        &self,
        other: &StatementAccess,
        prime: &dyn Fn(Var) -> Option<Aff>,
    ) -> Cond {
        match self.unordered.as_ref().filter(|_| self.unordered == other.unordered) {
            Some((_, ordered)) => {
                Cond::any(ordered.iter().map(|at| !Cond::equal(at, at.substitute(prime))))
            }
            None => Cond::TRUE,
        }
    }

    /// Whether the order of the two can matter.
    pub fn conflicts(&self, other: &StatementAccess) -> bool {
        let commute = self.atomic.is_some() && self.atomic == other.atomic;
        self.array == other.array
            && (self.writes || other.writes)
            && !commute
            && !plainly_miss(&self.element, &other.element)
    }
}

impl Plan<'_> {
    /// Whether two accesses may conflict at different values of `var`, and the same of `fixed`.
    pub fn may_meet_across(
        &self,
        a: &StatementAccess,
        b: &StatementAccess,
        var: Var,
        fixed: &[Var],
    ) -> bool {
        let prime = primed(self, fixed);
        a.conflicts(b)
            && !self.solver.is_empty(&Cond::all([
                may_meet(&a.element, &b.element, &prime),
                !Cond::equal(var, Aff::from(var).substitute(&prime)),
                a.keeps_order_with(b, &prime),
                a.cond.clone(),
                b.cond.substitute(&prime),
            ]))
    }

    /// Whether that holds for any of the first accesses with any of the second.
    pub fn carries(
        &self,
        [first, second]: [&[StatementAccess]; 2],
        var: Var,
        fixed: &[Var],
    ) -> bool {
        let meets = |a, b| self.may_meet_across(a, b, var, fixed);
        let stores = Vec::from_iter(second.iter().filter(|access| access.writes));
        first.iter().any(|a| match a.writes {
            true => second.iter().any(|b| meets(a, b)),
            false => stores.iter().any(|b| meets(a, b)),
        })
    }

    /// The loop of each block round a stage that can end early.
    pub fn exited_loops(&self, at: usize) -> Vec<Var> {
        let is_exited = |sharing: Sharing| matches!(sharing, Sharing::Together(block) if self.exited_blocks.contains(&block));
        self.stages[at]
            .shared_loops
            .iter()
            .filter(|each| is_exited(each.1))
            .map(|each| each.0)
            .collect()
    }

    /// The accesses as the program has them, whatever has been staged since.
    pub fn accesses(&self, at: usize) -> Vec<StatementAccess> {
        let stage = &self.stages[at];
        let Role::Statement { id, indices } = &stage.role else { return Vec::new() };
        let statement = &self.program.statements[*id];
        let is_written = |id: ArrayId| !self.arrays[id.0].is_read_only();
        let (work, vars) = (opened(&statement.work, &is_written), statement.domain.vars());
        let now = |var| vars.iter().position(|index| *index == var).map(|at| indices[at].clone());
        let mut sites = work_sites(&work);
        sites.extend(bound_sites(&statement.domain.reads));
        sites.retain(|site| is_written(site.access.array));
        let accesses = sites.into_iter().map(|site| StatementAccess {
            array: site.access.array,
            writes: site.writes,
            atomic: site.update(),
            unordered: site.unordered.map(|count| (*id, indices[..count].to_vec())),
            cond: stage.domain.cond.clone() & site.cond.substitute(&now),
            element: site
                .access
                .subscripts
                .iter()
                .map(|index| Some(index.known()?.substitute(&now)))
                .collect(),
        });
        let mut seen = HashSet::new();
        accesses.filter(|access| seen.insert(access.clone())).collect()
    }
}
