//! Storage in subgroups: each element stays with the work item that computes it.

use super::axes::Axis;
use super::{Coordinate, Temporary};
use crate::diagnostics::{Diagnostic, Result};
use crate::tree::Exchange;
use kernel_ir::{Aff, Var};

/// A digit of the work item's number, with its weight and how many values it has.
type Digit = (Var, i64, i64);

impl Temporary<'_> {
    /// From the fastest.
    fn digits_of_fill(&self) -> Vec<Digit> {
        let mut digits = Vec::new();
        for field in &self.nest.placed[self.definition().stage].items.fields {
            let (size, mut faster) = (field.size.as_constant().unwrap_or(1), 1i64);
            for (at, (var, radix)) in field.digits.iter().enumerate().rev() {
                let count = if at == 0 { size / faster } else { *radix };
                digits.push((*var, field.stride.saturating_mul(faster), count));
                faster = faster.saturating_mul(*radix);
            }
        }
        digits
    }

    /// Makes the axes that work items fill into one last axis, which numbers them.
    pub(super) fn in_subgroups(
        &self,
        packed: Vec<(i64, Axis)>,
        items: Option<i64>,
    ) -> Result<(Vec<(i64, Axis)>, Exchange)> {
        if self.nest.placed[self.definition().stage].rounds.is_some() {
            let array = &self.plan.arrays[self.id.0];
            let blame = self.plan.spaces.get(&self.id).map_or(array.span, |forced| forced.1);
            let message =
                format!("`{}` has more elements than there are work items to fill it", array.name);
            return Err(Diagnostic::error(blame, message).help("stage less of it at a time"));
        }
        let (digits, mut holders) = (self.digits_of_fill(), vec![Aff::ZERO; self.accesses.len()]);
        let fill = self.accesses.iter().position(|access| access.writes).unwrap_or(0);
        let (mut axes, mut spread) = (Vec::new(), Vec::new());
        for (extent, axis) in packed {
            let is_digit = |digit: &&Digit| {
                axis.places[fill] == Coordinate::Known(digit.0.into()) && !spread.contains(&digit.0)
            };
            let Some(&(var, weight, _)) = digits.iter().find(is_digit) else {
                axes.push((extent, axis));
                continue;
            };
            spread.push(var);
            for (holder, place) in holders.iter_mut().zip(&axis.places) {
                if let Coordinate::Known(index) = place {
                    *holder = holder.add_scaled(index, weight);
                }
            }
        }
        let places = holders.into_iter().map(Coordinate::Known).collect();
        axes.push((items.unwrap_or(1), Axis { places, aligned: None }));

        let combined = self.plan.exchanged[&self.id];
        let is_peer = |digit: &&Digit| combined.is_none_or(|(each, _)| each.var == digit.0);
        let (stride, lanes) = digits.iter().find(is_peer).map_or((1, 1), |peer| (peer.1, peer.2));
        let shares_after = combined.and_then(|(each, _)| each.shares_after);
        Ok((axes, Exchange { lanes, stride, combines: combined.map(|(_, op)| op), shares_after }))
    }
}
