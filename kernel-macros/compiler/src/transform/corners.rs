//! Where a footprint starts on one axis, as the loops outside it move.

use crate::plan::Plan;
use kernel_ir::{Aff, Atom, Cond, Var};

/// Each `min`, `max` or truncating division in an index doubles the corners to try.
const MOST_CORNERS: usize = 16;

/// The part of `index` that stays fixed while the other variables run, chosen so that what is
/// left has the smallest range. It has no constant, so that shifted uses get the same.
pub fn corner(plan: &Plan, cond: &Cond, index: &Aff, fixed: &dyn Fn(Var) -> bool) -> Aff {
    let stays = |atom: &Atom| !atom.any_var(|var| !fixed(var));
    let plain = index.filter(stays);
    if index.terms().iter().all(|(atom, _)| stays(atom) || matches!(atom, Atom::Var(_))) {
        return plain;
    }
    let mut candidates = vec![plain.clone(), Aff::ZERO];
    for corner in corners(index, &stays) {
        if !candidates.contains(&corner) {
            candidates.push(corner);
        }
    }
    let measure = |corner: Aff| {
        let (least, greatest) = plan.range(cond, &(index.clone() - &corner))?;
        Some((greatest.checked_sub(least)?, corner))
    };
    let smallest = candidates.into_iter().filter_map(measure).min_by_key(|(length, _)| *length);
    // A clamp that can hold for whole tiles needs a corner that is clamped too.
    let clamped = || measure(index.substitute(&|var| (!fixed(var)).then_some(Aff::ZERO)));
    smallest.or_else(clamped).map_or(plain, |(_, corner)| corner)
}

/// The index with its moving variables and constants at 0, for each way that its clamps can go.
fn corners(index: &Aff, stays: &dyn Fn(&Atom) -> bool) -> Vec<Aff> {
    let mut sums = vec![Aff::ZERO];
    for (atom, coefficient) in index.terms() {
        let parts: Vec<Aff> = match atom {
            _ if stays(atom) => vec![Aff::term(atom.clone(), 1)],
            Atom::Var(_) => continue,
            Atom::Floor(inner, divisor) => {
                corners(inner, stays).iter().map(|inner| inner.div_floor(*divisor)).collect()
            }
            Atom::Product { count, by, .. } => {
                let greatest = corners(by, stays).into_iter().map(|by| by * (count - 1));
                [Aff::ZERO].into_iter().chain(greatest).collect()
            }
        };
        let pairs = sums.iter().flat_map(|sum| parts.iter().map(move |part| (sum, part)));
        sums = pairs
            .map(|(sum, part)| sum.add_scaled(part, *coefficient))
            .take(MOST_CORNERS)
            .collect();
    }
    sums
}
