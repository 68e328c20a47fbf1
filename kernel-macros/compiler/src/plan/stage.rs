//! One statement of the plan, and the edits to its loops that transformations are made of.

use super::tidy;
use crate::analysis::{Site, bound_sites, work_sites};
use crate::tree::Role;
use kernel_ir::{
    Access, Aff, ArrayId, Cond, Domain, Expr, ExprKind, Loop, Span, Substitution, Tag, Var, Work,
};

#[derive(Clone, Debug)]
pub struct Stage {
    pub role: Role,
    /// Its loops have no limits yet: `cond` alone bounds them.
    pub domain: Domain,
    /// With no assignments, the stage is a boundary between two launches.
    pub work: Work,
    pub span: Span,
    /// Present when the stage serves a buffer, and so goes wherever that buffer's users go.
    pub scope: Option<Scope>,
    pub shared_loops: Vec<(Var, Sharing)>,
    /// Requested loop orders, outermost first. They may reach into reductions.
    pub priorities: Vec<Vec<Var>>,
}

/// How a buffer's stage hangs on the stages that use the buffer.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The users' loops that the footprint moves with. They are in the stage's domain too.
    pub loops: Vec<Var>,
    /// More of the users' loops to stay inside, because what is read may change with them.
    pub pinned: Vec<Var>,
    /// The footprint's corner on each axis, in terms of `loops`; empty for the origin.
    pub base: Vec<Aff>,
    /// Runs first in its loop, so that its loads are under way during other work.
    pub early: bool,
    /// Each work item has one line or partial result of it, so it asks for that many work items.
    pub lines: bool,
    /// How many elements a work item copies at once, where the user said.
    pub width: Option<i64>,
}

/// Whether a stage shares a loop with its neighbours. Those with equal values do. Others share it
/// where that is safe and neither is `Apart`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Together(u32),
    Apart(u32),
}

impl Stage {
    pub fn new(role: Role, domain: Domain, work: Work, span: Span) -> Stage {
        Stage {
            role,
            domain,
            work,
            span,
            scope: None,
            shared_loops: Vec::new(),
            priorities: Vec::new(),
        }
    }

    /// A launch boundary inside the same blocks as this stage.
    pub fn boundary(&self) -> Stage {
        let shared = self.domain.loops.iter().filter(|each| self.sharing(each.var).is_some());
        let domain =
            Domain { loops: shared.cloned().collect(), cond: Cond::TRUE, reads: Vec::new() };
        Stage {
            shared_loops: self.shared_loops.clone(),
            ..Stage::new(Role::Fill, domain, Work::default(), self.span)
        }
    }

    pub fn is_boundary(&self) -> bool {
        self.work.assignments.is_empty()
    }

    pub fn sharing(&self, var: Var) -> Option<Sharing> {
        self.shared_loops.iter().find(|sharing| sharing.0 == var).map(|sharing| sharing.1)
    }

    pub fn find_loop(&self, var: Var) -> Option<&Loop> {
        self.domain.loops.iter().find(|each| each.var == var)
    }

    /// Whether `var` is a loop of the stages that this one serves.
    pub fn borrows(&self, var: Var) -> bool {
        self.scope.as_ref().is_some_and(|s| s.loops.contains(&var) || s.pinned.contains(&var))
    }

    pub fn targets(&self) -> impl Iterator<Item = ArrayId> {
        self.work.assignments.iter().map(|assignment| assignment.target.array)
    }

    pub fn loads(&self) -> Vec<ArrayId> {
        let bounds = self.domain.reads.iter().map(|read| &read.value);
        let found = crate::analysis::loaded(self.work.exprs().into_iter().chain(bounds));
        Vec::from_iter(found)
    }

    /// Its accesses and those of its bounds, once its rules are written out.
    pub fn sites(&self) -> Vec<Site<'_>> {
        let mut sites = bound_sites(&self.domain.reads);
        sites.extend(work_sites(&self.work));
        sites
    }

    /// Every array that it reads or writes.
    pub fn arrays(&self) -> Vec<ArrayId> {
        let mut arrays = self.loads();
        arrays.extend(self.targets());
        arrays.sort();
        arrays.dedup();
        arrays
    }

    /// Its own domain, then those of its reductions.
    pub fn domains(&self) -> Vec<&Domain> {
        let mut found = vec![&self.domain];
        for expr in self.work.exprs() {
            expr.walk(&mut |expr| {
                if let ExprKind::Reduce(reduction) = &expr.kind {
                    found.push(&reduction.domain);
                }
            });
        }
        found
    }

    pub fn each_domain_mut(&mut self, visit: &mut dyn FnMut(&mut Domain)) {
        visit(&mut self.domain);
        for expr in self.work.exprs_mut() {
            expr.walk_mut(&mut |expr| {
                if let ExprKind::Reduce(reduction) = &mut expr.kind {
                    visit(&mut reduction.domain);
                }
            });
        }
    }

    fn substitute(&mut self, with: Substitution) {
        self.domain.substitute(with);
        self.work.substitute(with);
        let claimed = match &mut self.role {
            Role::Statement { indices: values, .. } | Role::Accumulate { term: values } => values,
            _ => &mut Vec::new(),
        };
        let base = self.scope.iter_mut().flat_map(|scope| &mut scope.base);
        claimed.iter_mut().chain(base).for_each(|value| *value = value.substitute(with));
    }

    /// Applies a change to the stage's own loops if it has all the old ones, and says whether so.
    pub fn change_own_loops(&mut self, change: &LoopChange) -> bool {
        if !change.fits(&self.domain) && !change.old.iter().any(|old| self.borrows(old.0)) {
            return false;
        }
        let before = self.domain.cond.clone();
        self.substitute(&|var| change.value(var));
        change.splice(&mut self.domain, &before);
        if let Some(sharing) = self.sharing(change.old[0].0) {
            self.shared_loops.retain(|sharing| !change.is_old(sharing.0));
            self.shared_loops.extend(change.new.iter().map(|new| (new.var, sharing)));
        }
        if let Some(scope) = &mut self.scope {
            change.rename(&mut scope.loops);
            change.rename(&mut scope.pinned);
        }
        true
    }

    /// Applies a change to the stage and to each of its reductions, and says whether it fit any.
    pub fn change_loops(&mut self, change: &LoopChange) -> bool {
        let with = |var| change.value(var);
        let mut changed = self.change_own_loops(change);
        for expr in self.work.exprs_mut() {
            expr.walk_mut(&mut |expr| {
                let ExprKind::Reduce(reduction) = &expr.kind else { return };
                if change.fits(&reduction.domain) {
                    let before = reduction.domain.cond.clone();
                    expr.substitute(&with);
                    if let ExprKind::Reduce(reduction) = &mut expr.kind {
                        change.splice(&mut reduction.domain, &before);
                    }
                    changed = true;
                }
            });
        }
        if changed {
            self.priorities.iter_mut().for_each(|order| change.rename(order));
        }
        changed
    }
}

/// Replaces some loops by others.
pub struct LoopChange {
    /// Each old variable, in terms of the new ones.
    pub old: Vec<(Var, Aff)>,
    /// They run in the direction of the first old loop, and keep its tag if they have no `blame`.
    pub new: Vec<Loop>,
    /// What to require of the new variables, given the condition on the old.
    pub bounds: Box<dyn Fn(&Cond) -> Cond>,
}

impl LoopChange {
    /// `old = start + new`.
    pub fn shift(old: Var, start: Aff, new: Var) -> LoopChange {
        let bounds = Box::new(|_: &Cond| Cond::TRUE);
        LoopChange { old: vec![(old, start + new)], new: vec![Loop::unbounded(new)], bounds }
    }

    /// `old = factor * outer + inner`.
    pub fn split(old: Var, factor: i64, outer: Loop, inner: Loop) -> LoopChange {
        let (high, low) = (outer.var, inner.var);
        let bounds = Box::new(move |before: &Cond| {
            let (least, greatest) = super::box_of(before, old);
            let least = least.map(|least| Cond::at_most(least.div_euclid(factor), high));
            let greatest = greatest.map(|most| Cond::at_most(high, most.div_euclid(factor)));
            Cond::all(least.into_iter().chain(greatest)) & Cond::within(low, factor)
        });
        LoopChange {
            old: vec![(old, Aff::from(high) * factor + low)],
            new: vec![outer, inner],
            bounds,
        }
    }

    pub fn value(&self, var: Var) -> Option<Aff> {
        self.old.iter().find(|old| old.0 == var).map(|old| old.1.clone())
    }

    fn fits(&self, domain: &Domain) -> bool {
        self.old.iter().all(|old| domain.loops.iter().any(|each| each.var == old.0))
    }

    fn is_old(&self, var: Var) -> bool {
        self.old.iter().any(|old| old.0 == var)
    }

    fn splice(&self, domain: &mut Domain, before: &Cond) {
        let Some(at) = domain.loops.iter().position(|each| self.is_old(each.var)) else { return };
        let first = domain.loops[at].clone();
        domain.loops.retain(|each| !self.is_old(each.var));
        let new = self.new.iter().map(|new| match new.blame {
            Some(_) => Loop { descending: first.descending, ..new.clone() },
            None => Loop { var: new.var, ..first.clone() },
        });
        domain.loops.splice(at..at, new);
        domain.cond = tidy(domain.cond.clone() & (self.bounds)(before));
    }

    fn rename(&self, vars: &mut Vec<Var>) {
        let Some(at) = vars.iter().position(|var| self.is_old(*var)) else { return };
        vars.retain(|var| !self.is_old(*var));
        vars.splice(at..at, self.new.iter().map(|new| new.var));
    }
}

/// The load that a value only copies, if need be with padding round it.
pub fn copied(value: &Expr) -> Option<&Access> {
    match &value.kind {
        ExprKind::Load(access) => Some(access),
        ExprKind::If(parts) if matches!(parts[0].kind, ExprKind::Holds(_)) && !parts[2].loads() => {
            copied(&parts[1])
        }
        _ => None,
    }
}

pub fn tagged(var: Var, tag: Tag, blame: Span) -> Loop {
    Loop { tag, blame: Some(blame), ..Loop::unbounded(var) }
}

/// Whether the loop's iterations follow one another where it stands in the nest.
pub fn is_sequential(each: &Loop) -> bool {
    matches!(each.tag, Tag::For | Tag::Unroll)
}

/// Puts the loops that `order` names into that order, in the places that they hold between them.
pub fn reorder(loops: &mut [Loop], order: &[Var]) -> bool {
    let rank = |each: &Loop| order.iter().position(|var| *var == each.var);
    let places: Vec<usize> = (0..loops.len()).filter(|at| rank(&loops[*at]).is_some()).collect();
    let mut named: Vec<Loop> = places.iter().map(|at| loops[*at].clone()).collect();
    named.sort_by_key(rank);
    let mut moved = false;
    for (at, each) in places.into_iter().zip(named) {
        moved |= loops[at].var != each.var;
        loops[at] = each;
    }
    moved
}

/// The indices that tell apart the values of these expressions in a domain: the bounds that they use, which
/// follow from the loops, and then the loops.
pub fn indices_of(domain: &Domain, values: &[&Expr]) -> Vec<Var> {
    let reads = domain.reads.iter().map(|read| read.var);
    let is_used =
        |var: &Var| values.iter().any(|value| crate::analysis::free_vars(value, &[]).contains(var));
    reads.filter(is_used).chain(domain.vars()).collect()
}
