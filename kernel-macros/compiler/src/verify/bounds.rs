//! No access leaves its array or its storage.

use super::accesses::LeafAccess;
use super::explain::bug;
use super::nests::LeafNest;
use super::{Checker, Outcome};
use crate::analysis::sites;
use kernel_ir::{Access, Aff, Bound, Cond, DataRead, Subscript};

fn within<'x>(axes: impl Iterator<Item = (&'x Aff, &'x Bound)>) -> Cond {
    Cond::all(axes.flat_map(|(at, extent)| [Cond::non_negative(at.clone()), extent.above(at)]))
}

impl<'a> Checker<'a> {
    pub(super) fn bounds(&self) -> Vec<Outcome> {
        let mut by_leaf = vec![Vec::new(); self.nests.len()];
        self.accesses.iter().flatten().for_each(|access| by_leaf[access.nest.id].push(access));
        let check = |(nest, accesses): (&LeafNest<'a>, Vec<_>)| {
            self.reads_in_bounds(nest)?;
            self.accesses_in_bounds(accesses)
        };
        self.nests.iter().zip(by_leaf).map(check).collect()
    }

    /// The proved subscripts of an argument, or of a working copy of one, are within its shape.
    fn inside_argument(&self, access: &Access) -> Cond {
        let array = &self.tree.arrays[self.original(access.array).0];
        if array.is_temporary() {
            return Cond::TRUE;
        }
        within(access.subscripts.iter().zip(&array.shape).filter_map(|axis| match axis {
            (Subscript::Proved(at), extent) => Some((at, extent)),
            _ => None,
        }))
    }

    fn inside_storage(access: &LeafAccess) -> Cond {
        access.storage.map_or(Cond::TRUE, |storage| within(access.cell.iter().zip(&storage.shape)))
    }

    /// One question covers all the accesses of a leaf that run under the same condition.
    fn accesses_in_bounds(&self, mut accesses: Vec<&'a LeafAccess<'a>>) -> Outcome {
        accesses.sort_by_key(|access| &access.cond);
        for batch in accesses.chunk_by(|a, b| a.cond == b.cond) {
            let context = batch[0].at(0).set();
            let claim =
                |t: &&LeafAccess| self.inside_argument(t.site.access) & Self::inside_storage(t);
            if self.solver.implies(&context, &Cond::all(batch.iter().map(claim))) {
                continue;
            }
            for access in batch {
                let inside = self.inside_argument(access.site.access);
                if let Some(point) = self.solver.counterexample(&context, &inside) {
                    return Err(self.out_of_bounds(access, &point));
                }
            }
            for access in batch {
                if let Some(point) =
                    self.solver.counterexample(&context, &Self::inside_storage(access))
                {
                    return Err(self.out_of_bounds(access, &point));
                }
            }
            return Err(bug(batch[0].site.access.span, "an access leaves its storage"));
        }
        Ok(())
    }

    fn reads_in_bounds(&self, nest: &LeafNest<'a>) -> Outcome {
        for (conds, read) in &nest.path.reads {
            let context = Cond::all(nest.path.conds[..*conds].iter().cloned());
            for site in sites(&read.value) {
                let shape = self.tree.storage.get(&site.access.array).map(|own| &own.shape);
                let cell = site.access.cell.iter().zip(shape.into_iter().flatten());
                let proved = cell.filter_map(|(at, extent)| Some((at.known()?, extent)));
                let inside = self.inside_argument(site.access) & within(proved);
                if !self.solver.implies(&(context.clone() & site.cond), &inside) {
                    return Err(self.early_read(nest, read));
                }
            }
            if read.value.may_fault() && !self.is_needed(nest, read, &context) {
                return Err(self.early_read(nest, read));
            }
        }
        Ok(())
    }

    /// Whether a bound that may fault is read only for indices that some leaf below it goes on to
    /// use, were the sizes of the loops further in large enough.
    fn is_needed(&self, nest: &LeafNest<'a>, read: &DataRead, context: &Cond) -> bool {
        let outer = |var| context.any_var(|other| other == var);
        let below = self.nests.iter().filter(|other| {
            other.shares_launch(nest) && other.reads().any(|each| std::ptr::eq(each, read))
        });
        let used = below.map(|other| self.solver.exists(other.set.clone(), &|var| !outer(var)));
        self.solver.implies(context, &Cond::any(used))
    }
}
