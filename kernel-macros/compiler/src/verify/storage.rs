//! Each element has a cell to itself for as long as it is live.

use super::explain::bug;
use super::form::require;
use super::order::{Case, Cause, differences, not_before, races};
use super::touches::{At, Touch};
use super::{Checker, Outcome};
use crate::tree::Space;
use kernel_ir::{ArrayId, Cond, Tag};
use std::collections::BTreeMap;

impl<'a> Checker<'a> {
    pub(super) fn storage(&self, array: ArrayId) -> Outcome {
        let touches = self.touches(array);
        let (Some(storage), Some(first)) = (self.tree.storage.get(&array), touches.first()) else {
            return Ok(());
        };
        for touch in touches {
            if storage.space != Space::Global && !touch.place.shares_launch(first.place) {
                return Err(self.across_launches(first, touch));
            }
            let round = touch.place.shared_loops(first.place) >= storage.depth
                && touch.place.path.loops[..storage.depth].iter().all(|l| l.tag != Tag::Vector);
            require(round, touch.site.access.span, "storage is renewed between its accesses")?;
        }
        if self.holds(array).is_some() {
            return Ok(());
        }

        // A temporary's `let` writes every element that a statement touches.
        let writers = touches.iter().filter(|touch| touch.site.writes);
        let Some(definition) = writers.min_by_key(|t| t.place.statement().map(|(id, _)| id)) else {
            return Ok(());
        };
        self.one_element_a_cell(definition, definition)?;
        for touch in touches {
            let (a, b) = (definition.at(0), touch.at(1));
            let elsewhere = ways_to_fail(a.same_owner(b));
            if let Some(point) = self.pair(a, b, a.same_element(b), elsewhere) {
                return Err(self.out_of_reach(a, b, &point));
            }
            let same = Cond::all_equal(&a.generation(), &b.generation()) & a.same_cell(b);
            let given = a.same_element(b) & a.same_owner(b);
            if self.pair(a, b, given, ways_to_fail(same)).is_some() {
                let fault = format!("an element of `{}` is in two cells", self.name(array));
                return Err(bug(touch.site.access.span, fault));
            }
        }
        Ok(())
    }

    /// Where two accesses meet in a cell, they mean the same element.
    pub(super) fn one_element_a_cell(&self, a: &'a Touch<'a>, b: &'a Touch<'a>) -> Outcome {
        let (a, b) = (a.at(0), b.at(1));
        if self.pair(a, b, a.same_location(b), differences(&a.element(), &b.element())).is_none() {
            return Ok(());
        }
        let fault = format!("two elements of `{}` share a cell", self.name(a.touch.array()));
        Err(bug(a.touch.site.access.span, fault))
    }

    /// Instances that take turns in one memory do not race for it.
    pub(super) fn reuse(&self, array: ArrayId) -> Outcome {
        let Some(storage) = self.tree.storage.get(&array) else { return Ok(()) };
        if storage.space == Space::Private {
            return Ok(());
        }
        for (a, b) in conflicting(self.touches(array)) {
            if storage.depth <= a.touch.place.path.repeats {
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
        let mut slots: BTreeMap<_, Vec<&[Touch]>> = BTreeMap::new();
        for (array, storage) in &self.tree.storage {
            if storage.space != Space::Private && !self.touches(*array).is_empty() {
                slots.entry((storage.space, storage.slot)).or_default().push(self.touches(*array));
            }
        }
        slots.into_iter().map(|((space, _), tenants)| self.slot(space, tenants)).collect()
    }

    /// The tenants of a slot follow one another in the text, each starting afresh in every loop
    /// that it shares with another, and none races with another. Or one replaces another in place.
    fn slot(&self, space: Space, mut tenants: Vec<&'a [Touch<'a>]>) -> Outcome {
        tenants.sort_by_key(|touches| touches[0].place.id);
        for (position, earlier) in tenants.iter().enumerate() {
            let last = &earlier[earlier.len() - 1];
            for (distance, later) in tenants[position + 1..].iter().enumerate() {
                let first = &later[0];
                let together = last.place.shares_launch(first.place);
                if !together
                    && (distance > 0 || space == Space::Local)
                    && last.place.id < first.place.id
                {
                    break;
                }
                let shared = last.place.shared_loops(first.place);
                let renewed = |touch: &Touch| {
                    let per_launch =
                        if space == Space::Local { touch.place.path.repeats } else { 0 };
                    touch.storage.is_some_and(|storage| storage.depth.max(per_launch) >= shared)
                };
                let apart = last.place.id < first.place.id && renewed(last) && renewed(first);
                let pairs = earlier.iter().flat_map(|a| later.iter().map(move |b| (a, b)));
                let mut pairs = pairs.filter(|(a, b)| a.site.writes || b.site.writes);
                let race = |(a, b): (&'a Touch<'a>, &'a Touch<'a>)| {
                    let (a, b) = (a.at(0), b.at(1));
                    let cases = races(a, b, space);
                    !cases.is_empty() && self.hazard(a, b, Cond::TRUE, cases).is_some()
                };
                let clash = match last.place.id == first.place.id {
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

    /// Of two tenants with the same cells, `old` is done with a cell before `new` touches it, and
    /// does not race with it from another instance of the storage.
    fn yields_cell(&self, old: At<'a>, new: At<'a>) -> bool {
        let (Some(from), Some(to)) = (old.touch.storage, new.touch.storage) else { return false };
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
pub fn conflicting<'a>(touches: &'a [Touch<'a>]) -> impl Iterator<Item = (At<'a>, At<'a>)> {
    let writers = touches.iter().enumerate().filter(|(_, touch)| touch.site.writes);
    writers.flat_map(move |(position, a)| {
        let others = touches.iter().enumerate();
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
