//! No access leaves its array or its storage.

use super::explain::bug;
use super::places::Place;
use super::touches::Touch;
use super::{Checker, Outcome};
use crate::analysis::sites;
use kernel_ir::{Access, Aff, Bound, Cond, DataRead, Subscript};

fn within<'x>(axes: impl Iterator<Item = (&'x Aff, &'x Bound)>) -> Cond {
    Cond::all(axes.flat_map(|(at, extent)| [Cond::non_negative(at.clone()), extent.above(at)]))
}

impl<'a> Checker<'a> {
    pub(super) fn bounds(&self) -> Vec<Outcome> {
        let mut by_leaf = vec![Vec::new(); self.places.len()];
        self.touches.iter().flatten().for_each(|touch| by_leaf[touch.place.id].push(touch));
        let check = |(place, touches): (&Place<'a>, Vec<_>)| {
            self.reads_in_bounds(place)?;
            self.touches_in_bounds(touches)
        };
        self.places.iter().zip(by_leaf).map(check).collect()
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

    fn inside_storage(touch: &Touch) -> Cond {
        touch.storage.map_or(Cond::TRUE, |storage| within(touch.cell.iter().zip(&storage.shape)))
    }

    /// One question covers all the accesses of a leaf that run under the same condition.
    fn touches_in_bounds(&self, mut touches: Vec<&'a Touch<'a>>) -> Outcome {
        touches.sort_by_key(|touch| &touch.cond);
        for batch in touches.chunk_by(|a, b| a.cond == b.cond) {
            let context = batch[0].at(0).set();
            let claim = |t: &&Touch| self.inside_argument(t.site.access) & Self::inside_storage(t);
            if self.sets.implies(&context, &Cond::all(batch.iter().map(claim))) {
                continue;
            }
            for touch in batch {
                let inside = self.inside_argument(touch.site.access);
                if let Some(point) = self.sets.counterexample(&context, &inside) {
                    return Err(self.out_of_bounds(touch, &point));
                }
            }
            let outside = |t: &&&Touch| !self.sets.implies(&context, &Self::inside_storage(t));
            let touch = batch.iter().find(outside).unwrap_or(&batch[0]);
            if touch.place.statement().is_none()
                && !touch.site.writes
                && let Some(point) =
                    self.sets.counterexample(&context, &Self::inside_storage(touch))
            {
                return Err(self.out_of_bounds(touch, &point));
            }
            let fault = format!("an access leaves the storage of `{}`", self.name(touch.array()));
            return Err(bug(touch.site.access.span, fault));
        }
        Ok(())
    }

    fn reads_in_bounds(&self, place: &Place<'a>) -> Outcome {
        for (conds, read) in &place.path.reads {
            let context = Cond::all(place.path.conds[..*conds].iter().cloned());
            for site in sites(&read.value) {
                let inside = self.inside_argument(site.access);
                if !self.sets.implies(&(context.clone() & site.cond), &inside) {
                    return Err(self.early_read(place, read));
                }
            }
            if read.value.may_fault() && !self.is_needed(place, read, &context) {
                return Err(self.early_read(place, read));
            }
        }
        Ok(())
    }

    /// Whether a bound that may fault is read only for indices that some leaf below it goes on to
    /// use, were the sizes of the loops further in large enough.
    fn is_needed(&self, place: &Place<'a>, read: &DataRead, context: &Cond) -> bool {
        let outer = |var| context.any_var(|other| other == var);
        let below = self.places.iter().filter(|other| {
            other.shares_launch(place) && other.reads().any(|each| std::ptr::eq(each, read))
        });
        let used = below.map(|other| self.sets.exists(other.set.clone(), &|var| !outer(var)));
        self.sets.implies(context, &Cond::any(used))
    }
}
