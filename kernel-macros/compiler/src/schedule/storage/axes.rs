//! The axes of a temporary's storage, and each access's place on them.

use super::{Coordinate, Temporary};
use crate::diagnostics::{Diagnostic, Result};
use crate::tree::Holds;
use kernel_ir::{Aff, Bound, Cond, LayoutStep, Var};

/// One axis of storage, with each access's place on it.
pub(super) struct Axis {
    pub places: Vec<Coordinate>,
    /// The alignment in bytes that `add_padding` asked of its stride.
    pub aligned: Option<i64>,
}

impl Axis {
    fn change(&mut self, change: &dyn Fn(&Aff) -> Aff) {
        for place in &mut self.places {
            if let Coordinate::Known(index) = place {
                *index = change(index);
            }
        }
    }
}

impl Temporary<'_> {
    pub(super) fn cells<'x>(
        &self,
        axes: impl Iterator<Item = &'x Axis> + Clone,
    ) -> Vec<Vec<Coordinate>> {
        (0..self.accesses.len())
            .map(|at| axes.clone().map(|axis| axis.places[at].clone()).collect())
            .collect()
    }

    /// The axes of the elements that are live for one value of the `outer` variables.
    pub(super) fn axes(&self, outer: &[Var]) -> Vec<Axis> {
        let scope = self
            .serving()
            .and_then(|at| self.plan.stages[at].scope.as_ref())
            .filter(|scope| !scope.base.is_empty());
        let moving = scope
            .iter()
            .flat_map(|scope| &scope.loops)
            .map(|var| vec![Coordinate::Known((*var).into()); self.accesses.len()]);
        let own = (0..self.accesses[0].element.len()).map(|axis| {
            let corner = scope.map_or(Aff::ZERO, |scope| scope.base[axis].clone());
            let known = self
                .accesses
                .iter()
                .map(|access| Some(Coordinate::Known(access.element[axis].clone()? - &corner)));
            known
                .collect::<Option<_>>()
                .unwrap_or_else(|| vec![Coordinate::Axis(axis); self.accesses.len()])
        });
        let mut axes: Vec<Axis> =
            moving.chain(own).map(|places| Axis { places, aligned: None }).collect();
        let first = self.definition_at();
        let is_of_values = matches!(
            self.plan.buffers.get(&self.id).map(|buffer| &buffer.holds),
            Some(Holds::Value { .. })
        );
        for axis in &mut axes {
            let Coordinate::Known(defined) = &axis.places[first] else { continue };
            // A bound follows from the loops, which tell a buffer's values apart already.
            let mut reads = self.plan.stages[self.accesses[first].stage].domain.reads.iter();
            if is_of_values && reads.any(|read| defined.as_var() == Some(read.var)) {
                axis.change(&|_| Aff::ZERO);
                continue;
            }
            let corner = defined.filter(|atom| {
                !atom.any_var(|var| !outer.contains(&var) && !self.plan.is_size(var))
            });
            if corner.any_var(|var| outer.contains(&var)) {
                axis.change(&|index| index.clone() - &corner);
            }
        }
        self.lay_out(axes)
    }

    /// Applies the layout directives, which count the axes that the user sees: the last ones.
    fn lay_out(&self, mut axes: Vec<Axis>) -> Vec<Axis> {
        let array = &self.plan.arrays[self.id.0];
        let implicit =
            match (array.kind, self.plan.buffers.get(&self.id).map(|buffer| &buffer.holds)) {
                (
                    kernel_ir::ArrayKind::Temporary { implicit },
                    None | Some(Holds::Value { .. }),
                ) => implicit,
                _ => 0,
            };
        let mut visible = axes.split_off(axes.len() + implicit - self.accesses[0].element.len());
        let mut order: Vec<usize> = (0..visible.len()).collect();
        for step in &array.layout {
            match *step {
                LayoutStep::Split { axis, count } => {
                    let mut low = Axis { places: visible[axis].places.clone(), aligned: None };
                    if matches!(low.places[0], Coordinate::Known(_)) {
                        low.change(&|index| index.mod_floor(count));
                        visible[axis].change(&|index| index.div_floor(count));
                    } else {
                        low.places.fill(Coordinate::Known(Aff::ZERO));
                    }
                    visible.insert(axis + 1, low);
                    order = order
                        .iter()
                        .flat_map(|at| at + usize::from(*at > axis)..=at + usize::from(*at >= axis))
                        .collect();
                }
                LayoutStep::Pad { axis, bytes } => visible[axis].aligned = Some(bytes),
                LayoutStep::Order(ref new) => order.clone_from(new),
                LayoutStep::Strides(_)
                | LayoutStep::AnyStrides
                | LayoutStep::Interleaved { .. } => {}
            }
        }
        let mut visible: Vec<Option<Axis>> = visible.into_iter().map(Some).collect();
        axes.extend(order.into_iter().filter_map(|at| visible[at].take()));
        axes
    }

    /// Axes of constant extent, without gaps.
    pub(super) fn pack(&self, axes: Vec<Axis>) -> Option<Vec<(i64, Axis)>> {
        let mut packed = Vec::new();
        for axis in axes {
            let Some(values) = self.values(&axis) else {
                packed.push((self.whole(&axis).as_constant()?.max(1), axis));
                continue;
            };
            let places = self.plan.digits(&values)?.places;
            let count = places.len();
            packed.extend(places.into_iter().enumerate().map(|(at, place)| {
                let places = place.values.into_iter().map(Coordinate::Known).collect();
                (place.extent, Axis { places, aligned: axis.aligned.filter(|_| at + 1 == count) })
            }));
        }
        Some(packed)
    }

    /// Axes whose extents may depend on the sizes.
    pub(super) fn measure(&self, axes: Vec<Axis>) -> Result<Vec<(Bound, Axis)>> {
        let mut measured = Vec::new();
        for mut axis in axes {
            let Some(values) = self.values(&axis) else {
                measured.push((self.whole(&axis), axis));
                continue;
            };
            let place = Var(self.plan.vars.count());
            let written = values.iter().zip(self.accesses).filter(|(_, access)| access.writes);
            let sets: Vec<Cond> = written
                .map(|((cond, index), _)| (*cond).clone() & Cond::equal(place, index))
                .collect();
            let Some((start, end)) = self.plan.size_limits(&sets.iter().collect::<Vec<_>>(), place)
            else {
                let array = &self.plan.arrays[self.id.0];
                return Err(Diagnostic::error(
                    array.span,
                    format!("data decides how much of `{}` is live", array.name),
                )
                .help(
                    "put its statements in one `for` block over the index whose bounds are read",
                ));
            };
            axis.change(&|index| index.clone() - &start);
            let extent = end.map(&|end| end.clone() - &start);
            // A short axis is kept whole, so that the strides outside it are its multiples.
            let short = match &extent {
                Bound::Min(parts) => {
                    parts.iter().filter_map(Bound::as_constant).find(|most| (1..=16).contains(most))
                }
                _ => None,
            };
            measured
                .push((short.map_or_else(|| Bound::max([0.into(), extent]), Bound::from), axis));
        }
        Ok(measured)
    }

    fn values(&self, axis: &Axis) -> Option<Vec<(&Cond, Aff)>> {
        let values = axis.places.iter().zip(self.accesses);
        values.map(|(place, access)| Some((&access.cond, place.known()?.clone()))).collect()
    }

    fn whole(&self, axis: &Axis) -> Bound {
        match axis.places[0] {
            Coordinate::Axis(axis) => self.plan.arrays[self.id.0].shape[axis].clone(),
            Coordinate::Known(_) => 1.into(),
        }
    }
}
