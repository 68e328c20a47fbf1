//! Leaves out the zeros that outputs and sums start from, where nothing would see them.

use super::blocks::is_exit;
use super::editor::{Editor, accesses, sources, writes};
use super::merge::own_loads;
use super::order::reaches;
use super::values::is_zero;
use kernel_ir::{Aff, ArrayKind, Cond, Statement};

impl Editor<'_> {
    /// Looks at the statements that only store zero and that `is_ours` accepts.
    pub fn drop_needless_zeros(&mut self, is_ours: &dyn Fn(&Statement) -> bool) {
        let mut statements = std::mem::take(&mut self.program.statements);
        let mut at = 0;
        while at < statements.len() {
            let is_zeros = matches!(&statements[at].work.assignments[..],
                [only] if only.atomic.is_none() && is_zero(&only.value) && !only.target.is_checked());
            if is_zeros
                && !is_exit(&statements[at])
                && is_ours(&statements[at])
                && (self.is_overwritten(&mut statements, at) | self.is_still_zero(&statements, at))
            {
                statements.remove(at);
            } else {
                at += 1;
            }
        }
        self.program.statements = statements;
    }

    /// Whether these are elements of an output that nothing can have written yet.
    fn is_still_zero(&self, statements: &[Statement], at: usize) -> bool {
        let array = statements[at].work.assignments[0].target.array;
        let stores = |each: &Statement| {
            reaches(each, &|other| other == array).into_iter().filter(|reach| reach.writes)
        };
        self.program.array(array).kind == ArrayKind::Output
            && stores(&statements[at]).all(|own| {
                statements.iter().enumerate().all(|(there, other)| {
                    let mine = (&own, &statements[at], at);
                    !stores(other).any(|store| self.may_follow((&store, other, there), mine))
                })
            })
    }

    /// Whether every element is stored again before it is read. A statement that updates elements
    /// which are still zero is given that zero, and so only stores them.
    fn is_overwritten(&mut self, statements: &mut [Statement], at: usize) -> bool {
        let (done, rest) = statements.split_at_mut(at + 1);
        let (zeros, depth) = (&done[at], done[at].blocks.len());
        let (target, zero) = (&zeros.work.assignments[0].target, &zeros.work.assignments[0].value);
        let (array, point) = (target.array, target.point().unwrap_or_default());
        let known = |point: &[Aff]| Vec::from_iter(point.iter().cloned().map(Some));
        let outer = &zeros.domain.vars()[..depth];
        let is_own = |editor: &Editor, var| !editor.is_size(var) && !outer.contains(&var);
        // The sets of elements that are written from here on.
        let mut written: Vec<(Cond, Vec<Option<Aff>>)> = Vec::new();
        for there in 0..rest.len() {
            if rest[there].shared_depth(zeros) < depth || is_exit(&rest[there]) {
                break;
            }
            if !accesses(&rest[there], array) {
                continue;
            }
            let covered = |editor: &Editor, written: &[(Cond, Vec<Option<Aff>>)], point: &[Aff]| {
                let each = written.iter();
                Cond::any(
                    each.map(|(cond, own)| editor.image(cond, own, point, &|v| is_own(editor, v))),
                )
            };
            let next = &rest[there];
            if next.blocks.len() == depth
                && zeros.work.guards.is_empty()
                && writes(next, array)
                && let Some(own) =
                    self.stored_once(next).filter(|_| own_loads(next).is_some_and(|n| n > 0))
            {
                let was_zeroed = covered(self, &[(zeros.domain.cond.clone(), known(&point))], &own);
                let is_zero = was_zeroed & !covered(self, &written, &own);
                if self.solver.implies(&next.domain.cond, &is_zero) {
                    rest[there].work.assignments[0].value = self.with_own_value(next, zero);
                }
            }
            let next = &rest[there];
            let in_its_block = |other: &&Statement| other.shared_depth(next) > depth;
            let mut together = rest[there..].iter().take_while(in_its_block).chain([next]);
            let [store] = &next.work.assignments[..] else { break };
            if together.any(|each| sources(each).contains(&array) || is_exit(each))
                || store.atomic.is_some()
                || store.target.is_checked()
                || next.work.guards != zeros.work.guards
                || next.domain.reads != zeros.domain.reads
            {
                break;
            }
            written
                .push((next.domain.cond.clone(), known(&store.target.point().unwrap_or_default())));
            if self.solver.implies(&zeros.domain.cond, &covered(self, &written, &point)) {
                // A temporary's first writer writes all of it.
                return written.len() == 1 || !self.program.array(array).is_temporary();
            }
        }
        false
    }
}
