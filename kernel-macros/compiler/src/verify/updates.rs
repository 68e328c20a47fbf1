//! A buffer of updates starts neutral, takes only updates, and hands each on exactly once.

use super::accesses::{At, LeafAccess};
use super::copies::Traffic;
use super::explain::bug;
use super::form::require;
use super::order::races;
use super::{Checker, Outcome};
use crate::tree::Space;
use kernel_ir::{ArrayId, Op};

impl<'a> Checker<'a> {
    pub(super) fn gathered_updates(&self, buffer: ArrayId, op: Op) -> Outcome {
        let Traffic { copied_in, copied_out, redirected } = self.traffic(buffer);
        let span = self.tree.arrays[buffer.0].span;
        let ([clear], [merge]) = (&copied_in[..], &copied_out[..]) else {
            let runs = |access: &LeafAccess<'a>| !self.solver.is_empty(&access.nest.set);
            let is_used = self.accesses(buffer).iter().any(runs);
            return require(!is_used, span, "a buffer of updates is not cleared and merged once");
        };
        let is_update =
            |access: &LeafAccess| access.site.writes && access.site.update() == Some(op);
        // That keeps it to one launch, in which the order of updates cannot be seen.
        require(self.space(buffer) != Space::Global, span, "a buffer of updates is global")?;
        let mut in_launch = self.accesses(self.original(buffer)).iter();
        if in_launch.any(|access| access.nest.shares_launch(merge.nest) && !is_update(access))
            || !redirected.iter().all(|access| is_update(access))
        {
            return Err(bug(span, "an array is used in the launch that gathers its updates"));
        }

        self.cells_match_elements(&[&[*clear, *merge], &redirected[..]].concat())?;
        let (a, b) = (clear.at(0), clear.at(1));
        self.no_race(a, b, races(a, b, self.space(buffer)), || a.same_location(b))?;
        let (a, b) = (merge.at(0), merge.at(1));
        require(!self.runs_twice(a, b, a.same_location(b)), span, "updates are merged twice")?;
        self.written_first(clear, merge)?;
        for update in redirected {
            self.written_first(clear, update)?;
            self.precedes(update, merge)?;
            let merged = self.served(update, &[merge], At::same_content);
            if let Some(point) = self.solver.counterexample(&update.at(0).set(), &merged) {
                return Err(self.unsaved(update, &point));
            }
        }
        Ok(())
    }
}
