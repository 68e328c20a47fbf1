//! Each element has a cell to itself for as long as it is live.

use super::accesses::{At, LeafAccess};
use super::explain::bug;
use super::form::require;
use super::order::{Case, Cause, differences, not_before, races};
use super::{Checker, Outcome};
use crate::tree::Space;
use kernel_ir::{ArrayId, Cond, Tag};
use std::collections::BTreeMap;

impl<'a> Checker<'a> {
    pub(super) fn storage(&self, array: ArrayId) -> Outcome {
        let accesses = self.accesses(array);
        let (Some(storage), Some(first)) = (self.tree.storage.get(&array), accesses.first()) else {
            return Ok(());
        };
        for access in accesses {
            if storage.space != Space::Global && !access.nest.shares_launch(first.nest) {
                return Err(self.across_launches(first, access));
            }
            let round = access.nest.shared_loops(first.nest) >= storage.depth
                && access.nest.path.loops[..storage.depth].iter().all(|l| l.tag != Tag::Vector);
            require(round, access.site.access.span, "storage is renewed between its accesses")?;
        }
        if self.holds(array).is_some() {
            return Ok(());
        }

        let mut writers = accesses.iter().filter(|access| access.site.writes);
        if accesses.iter().any(LeafAccess::is_transfer) {
            return writers.try_for_each(|writer| {
                accesses.iter().try_for_each(|access| self.one_element_a_cell(writer, access))?;
                self.stay_in_their_cells(writer)
            });
        }
        // With no working copy, a temporary's `let` writes every element that is accessed.
        let Some(definition) = writers.min_by_key(|t| t.nest.statement().map(|(id, _)| id)) else {
            return Ok(());
        };
        self.one_element_a_cell(definition, definition)?;
        self.stay_in_their_cells(definition)
    }

    /// Every access finds the elements that this store writes where it put them.
    fn stay_in_their_cells(&self, definition: &'a LeafAccess<'a>) -> Outcome {
        let array = definition.array();
        for access in self.accesses(array) {
            let (a, b) = (definition.at(0), access.at(1));
            let elsewhere = ways_to_fail(a.same_owner(b));
            if let Some(point) = self.pair(a, b, a.same_element(b), elsewhere) {
                return Err(self.out_of_reach(a, b, &point));
            }
            let same = Cond::all_equal(&a.generation(), &b.generation()) & a.same_cell(b);
            let given = a.same_element(b) & a.same_owner(b);
            if self.pair(a, b, given, ways_to_fail(same)).is_some() {
                let fault = format!("an element of `{}` is in two cells", self.name(array));
                return Err(bug(access.site.access.span, fault));
            }
        }
        Ok(())
    }

    /// Where two accesses meet in a cell, they mean the same element.
    pub(super) fn one_element_a_cell(
        &self,
        a: &'a LeafAccess<'a>,
        b: &'a LeafAccess<'a>,
    ) -> Outcome {
        let (a, b) = (a.at(0), b.at(1));
        if self.pair(a, b, a.same_location(b), differences(&a.element(), &b.element())).is_none() {
            return Ok(());
        }
        let fault = format!("two elements of `{}` share a cell", self.name(a.access.array()));
        Err(bug(a.access.site.access.span, fault))
    }

    /// Instances that take turns in one memory do not race for it.
    pub(super) fn reuse(&self, array: ArrayId) -> Outcome {
        let Some(storage) = self.tree.storage.get(&array) else { return Ok(()) };
        if storage.space == Space::Private {
            return Ok(());
        }
        for (a, b) in conflicting(self.accesses(array)) {
            if storage.depth <= a.access.nest.path.repeats {
                continue;
            }
            let mut cases = races(a, b, storage.space);
            cases.retain(|case| case.agreed < storage.depth);
            for case in cases.iter_mut().filter(|case| matches!(case.cause, Cause::Groups(_))) {
                case.cond = case.cond.clone() & !Cond::all_equal(&a.generation(), &b.generation());
            }
            self.no_race(a, b, cases, || a.same_owner(b) & a.same_cell(b))?;
        }
        Ok(())
    }

    pub(super) fn no_race(
        &self,
        a: At<'a>,
        b: At<'a>,
        cases: Vec<Case<'a>>,
        given: impl FnOnce() -> Cond,
    ) -> Outcome {
        if cases.is_empty() {
            return Ok(());
        }
        self.hazard(a, b, given(), cases).map_or(Ok(()), |found| Err(self.race(a, b, &found)))
    }

    pub(super) fn shared_slots(&self) -> Vec<Outcome> {
        let mut slots: BTreeMap<_, Vec<&[LeafAccess]>> = BTreeMap::new();
        for (array, storage) in &self.tree.storage {
            if storage.space != Space::Private && !self.accesses(*array).is_empty() {
                slots.entry((storage.space, storage.slot)).or_default().push(self.accesses(*array));
            }
        }
        slots.into_iter().map(|((space, _), tenants)| self.slot(space, tenants)).collect()
    }

    /// The tenants of a slot follow one another in the text, each starting afresh in every loop
    /// that it shares with another, and none races with another. Or one replaces another in place.
    fn slot(&self, space: Space, mut tenants: Vec<&'a [LeafAccess<'a>]>) -> Outcome {
        tenants.sort_by_key(|accesses| accesses[0].nest.id);
        for (position, earlier) in tenants.iter().enumerate() {
            let last = &earlier[earlier.len() - 1];
            for (distance, later) in tenants[position + 1..].iter().enumerate() {
                let first = &later[0];
                let together = last.nest.shares_launch(first.nest);
                if !together
                    && (distance > 0 || space == Space::Local)
                    && last.nest.id < first.nest.id
                {
                    break;
                }
                let shared = last.nest.shared_loops(first.nest);
                let renewed = |access: &LeafAccess| {
                    let per_launch =
                        if space == Space::Local { access.nest.path.repeats } else { 0 };
                    access.storage.is_some_and(|storage| storage.depth.max(per_launch) >= shared)
                };
                let apart = last.nest.id < first.nest.id && renewed(last) && renewed(first);
                let pairs = earlier.iter().flat_map(|a| later.iter().map(move |b| (a, b)));
                let mut pairs = pairs.filter(|(a, b)| a.site.writes || b.site.writes);
                let race = |(a, b): (&'a LeafAccess<'a>, &'a LeafAccess<'a>)| {
                    let (a, b) = (a.at(0), b.at(1));
                    let cases = races(a, b, space);
                    !cases.is_empty() && self.hazard(a, b, Cond::TRUE, cases).is_some()
                };
                let clash = match last.nest.id == first.nest.id {
                    true => !pairs.all(|(a, b)| self.yields_cell(a.at(0), b.at(1))),
                    false => !apart || pairs.any(race),
                };
                if clash {
                    let (a, b) = (self.name(last.array()), self.name(first.array()));
                    let fault = format!("`{a}` and `{b}` share memory while both are live");
                    return Err(bug(first.site.access.span, fault));
                }
            }
        }
        Ok(())
    }

    /// Of two tenants with the same cells, `old` is done with a cell before `new` accesses it, and
    /// does not race with it from another instance of the storage.
    fn yields_cell(&self, old: At<'a>, new: At<'a>) -> bool {
        let (Some(from), Some(to)) = (old.access.storage, new.access.storage) else { return false };
        let never = |given: Cond, cases: Vec<Case<'a>>| {
            self.hazard(old, new, given & old.same_cell(new), cases).is_none()
        };
        to.space == Space::Local
            && from.has_cells_of(to)
            && never(old.same_instance(new), not_before(old, new, to.space))
            && (to.depth == 0 || never(old.same_owner(new), races(old, new, to.space)))
    }
}

/// Each unordered pair of accesses of which one at least writes.
pub fn conflicting<'a>(accesses: &'a [LeafAccess<'a>]) -> impl Iterator<Item = (At<'a>, At<'a>)> {
    let writers = accesses.iter().enumerate().filter(|(_, access)| access.site.writes);
    writers.flat_map(move |(position, a)| {
        let others = accesses.iter().enumerate();
        let others = others.filter(move |(at, b)| !b.site.writes || *at >= position);
        others.map(move |(_, b)| (a.at(0), b.at(1)))
    })
}

/// The alternatives that make up a condition's negation.
pub fn ways_to_fail(cond: Cond) -> Vec<Cond> {
    match !cond {
        Cond::Or(ways) => ways,
        way => vec![way],
    }
}
