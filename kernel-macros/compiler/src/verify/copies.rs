//! A working copy is loaded before it is read, and gives back all that was written and no more.

use super::accesses::{At, LeafAccess};
use super::order::{ahead, not_before};
use super::storage::ways_to_fail;
use super::{Checker, Outcome};
use crate::tree::{Holds, Space};
use kernel_ir::{ArrayId, Cond};

/// The accesses to a working copy, by what they do.
pub struct Traffic<'a> {
    pub copied_in: Vec<&'a LeafAccess<'a>>,
    pub copied_out: Vec<&'a LeafAccess<'a>>,
    /// The program's own accesses, which the copy takes in place of its argument.
    pub redirected: Vec<&'a LeafAccess<'a>>,
}

impl<'a> Checker<'a> {
    /// The argument that a working copy or a buffer of updates stands for; any other array itself.
    pub(super) fn original(&self, array: ArrayId) -> ArrayId {
        self.holds(array).and_then(Holds::argument).unwrap_or(array)
    }

    pub(super) fn traffic(&self, copy: ArrayId) -> Traffic<'a> {
        let (transfers, redirected): (Vec<_>, _) =
            self.accesses(copy).iter().partition(|access| access.is_transfer());
        let (copied_in, copied_out) = transfers.into_iter().partition(|access| access.site.writes);
        Traffic { copied_in, copied_out, redirected }
    }

    pub(super) fn working_copy(&self, copy: ArrayId) -> Outcome {
        let Traffic { copied_in, copied_out, redirected } = self.traffic(copy);
        let stores: Vec<_> = redirected.iter().copied().filter(|t| t.site.writes).collect();
        let certain: Vec<_> = stores.iter().copied().filter(|t| t.is_certain()).collect();

        self.cells_match_elements(&[&copied_in[..], &stores[..]].concat())?;
        self.no_stray_races(copy)?;
        for access in redirected.iter().chain(&copied_out) {
            copied_in.iter().try_for_each(|load| self.precedes(load, access))?;
            if access.site.writes {
                copied_out.iter().try_for_each(|store| self.precedes(access, store))?;
                let saved = self.served(access, &copied_out, At::same_content);
                if let Some(point) = self.solver.counterexample(&access.at(0).set(), &saved) {
                    return Err(self.unsaved(access, &point));
                }
            }
            if (!access.site.writes || access.site.atomic.is_some()) && !self.is_copied_in(access) {
                let set = self.served(access, &copied_in, At::same_content)
                    | self.served(access, &certain, |w, r| w.same_content(r) & ahead(w, r));
                if let Some(point) = self.solver.counterexample(&access.at(0).set(), &set) {
                    return Err(self.uninitialised(access, &point));
                }
            }
        }
        for store in &copied_out {
            let modified = self.served(store, &certain, At::same_content);
            if !self.solver.implies(&store.at(0).set(), &modified) {
                copied_in.iter().try_for_each(|load| self.restores(load, store, &modified))?;
            }
        }
        Ok(())
    }

    /// Within an instance of the storage, each element has one cell, and each cell one element.
    pub(super) fn cells_match_elements(&self, accesses: &[&'a LeafAccess<'a>]) -> Outcome {
        for (position, first) in accesses.iter().enumerate() {
            for second in &accesses[position..] {
                self.one_element_a_cell(first, second)?;
                let (a, b) = (first.at(0), second.at(1));
                let given = a.same_instance(b) & a.same_element(b);
                if let Some(point) = self.pair(a, b, given, ways_to_fail(a.same_cell(b))) {
                    return Err(self.held_twice(first, &point));
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_copied_in(&self, access: &'a LeafAccess<'a>) -> bool {
        let loaded = self.served(access, &self.traffic(access.array()).copied_in, At::same_content);
        self.solver.implies(&access.at(0).set(), &loaded)
    }

    /// Nothing writes an element between its being copied in and being copied out unmodified.
    fn restores(
        &self,
        load: &'a LeafAccess<'a>,
        store: &'a LeafAccess<'a>,
        modified: &Cond,
    ) -> Outcome {
        let (held, load) = (store.at(0), load.at(2));
        let argument = self.accesses(self.original(store.array()));
        let (store, fetch) = (self.outside(store).at(0), self.outside(load.access).at(2));
        for other in argument.iter().filter(|access| access.site.writes).map(|access| access.at(1))
        {
            let too_late = not_before(other, fetch, Space::Global).into_iter().map(|c| c.cond);
            let found = self.hazard_among(
                store,
                other,
                store.same_element(other) & held.same_content(load),
                not_before(store, other, Space::Global),
                &too_late.collect::<Vec<_>>(),
                &|| load.set() & !modified.clone(),
            );
            if let Some(found) = found {
                return Err(self.clobbered(held, other, &found.point));
            }
        }
        Ok(())
    }

    /// The other end of a transfer: its access to the argument.
    pub(super) fn outside(&self, transfer: &'a LeafAccess<'a>) -> &'a LeafAccess<'a> {
        let argument = self.accesses(self.original(transfer.array()));
        let other_end = |access: &&LeafAccess| {
            access.nest.id == transfer.nest.id && access.element == transfer.element
        };
        argument.iter().find(other_end).expect("a transfer's form was checked")
    }
}
