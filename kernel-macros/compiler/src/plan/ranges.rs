//! Constant ranges of index expressions. Most domains are boxes, which need no solver.

use super::Plan;
use kernel_ir::{Aff, Atom, Bound, Cond, Var};

/// The limits that `cond` puts on `var` alone, both included.
pub fn box_of(cond: &Cond, var: Var) -> (Option<i64>, Option<i64>) {
    let (mut least, mut greatest): (Option<i64>, Option<i64>) = (None, None);
    for part in cond.conjuncts() {
        let (Cond::NonNegative(aff) | Cond::Zero(aff)) = part else { continue };
        let [(Atom::Var(only), sign)] = aff.terms() else { continue };
        if only.0 != var.0 || sign.abs() != 1 {
            continue;
        }
        let (limit, exact) = (-aff.constant * sign, matches!(part, Cond::Zero(_)));
        if *sign > 0 || exact {
            least = least.max(Some(limit));
        }
        if *sign < 0 || exact {
            greatest = Some(greatest.map_or(limit, |other| other.min(limit)));
        }
    }
    (least, greatest)
}

/// The range of `value` over the box round `cond`.
pub fn interval(cond: &Cond, value: &Aff) -> (Option<i64>, Option<i64>) {
    let limits = |atom: &Atom| match atom {
        Atom::Var(var) => box_of(cond, *var),
        _ => (None, None),
    };
    kernel_ir::sum_limits(
        value.constant,
        value.terms().iter().map(|(atom, by)| (limits(atom), *by)),
    )
}

pub fn implied_by_box(cond: &Cond, claim: &Cond) -> bool {
    match claim {
        Cond::NonNegative(aff) => interval(cond, aff).0.is_some_and(|least| least >= 0),
        Cond::Zero(aff) => interval(cond, aff) == (Some(0), Some(0)),
        Cond::And(parts) => parts.iter().all(|part| implied_by_box(cond, part)),
        Cond::Or(parts) => parts.iter().any(|part| implied_by_box(cond, part)),
    }
}

/// Drops repeats, and constraints on several variables that their own limits already imply.
pub fn tidy(cond: Cond) -> Cond {
    let mut kept: Vec<Cond> = Vec::new();
    for part in cond.conjuncts() {
        let makes_box =
            matches!(part, Cond::NonNegative(aff) | Cond::Zero(aff) if aff.terms().len() == 1);
        if !kept.contains(part) && (makes_box || !implied_by_box(&cond, part)) {
            kept.push(part.clone());
        }
    }
    Cond::all(kept)
}

/// Several expressions, each written as `offset + Σ stride × digit` with digits from 0.
pub struct Digits {
    pub offset: i64,
    /// Most significant first.
    pub places: Vec<Digit>,
}

pub struct Digit {
    pub stride: i64,
    pub extent: i64,
    /// The digit of each expression.
    pub values: Vec<Aff>,
}

impl Plan<'_> {
    /// Constant limits on `value`, both included, which need not be tight.
    pub fn range(&self, cond: &Cond, value: &Aff) -> Option<(i64, i64)> {
        let (least, greatest) = match interval(cond, value) {
            both @ (Some(_), Some(_)) => both,
            _ => self.solver.range(cond, value),
        };
        least.zip(greatest)
    }

    /// What a subscript is away from the edges where it clamps or wraps, with the condition for
    /// being away from them. `None` if it has no such edge.
    pub fn interior(&self, cond: &Cond, index: &Aff) -> Option<(Aff, Cond)> {
        /// The most points across an edge.
        const THIN: i64 = 16;
        let (mut value, mut away) = (Aff::from(index.constant), Cond::TRUE);
        for (atom, factor) in index.terms() {
            let mut part = Aff::term(atom.clone(), 1);
            // A clamp at both ends is one such product inside another.
            let plain = |inner: &Aff| match inner.is_affine() {
                true => Some((inner.clone(), Cond::TRUE)),
                false => self.interior(cond, inner).filter(|(plain, _)| plain.is_affine()),
            };
            if let Atom::Product { small, count: 2, by } = atom
                && let Some(((small, inside), (by, also))) = plain(small).zip(plain(by))
            {
                match self.solver.range(cond, &small) {
                    (None, Some(..=THIN)) => {
                        (part, away) = (Aff::ZERO, away & inside & Cond::at_most(&small, 0));
                    }
                    (Some(least), None) if least > -THIN => {
                        (part, away) = (by, away & inside & also & Cond::at_most(1, &small));
                    }
                    _ => {}
                }
            }
            value = value.add_scaled(&part, *factor);
        }
        (!away.is_true()).then_some((value, away))
    }

    /// The limits of `var` over all the sets, in terms of sizes.
    pub fn size_limits(&self, sets: &[&Cond], var: Var) -> Option<(Aff, Bound)> {
        let union = Cond::any(sets.iter().map(|set| (*set).clone()));
        let hidden = |other| other != var && !self.is_size(other);
        let (mut start, end) = self.solver.limits(&union, var, &hidden, &Cond::TRUE)?;
        loop {
            start = match start {
                Bound::Exactly(start) => return Some((start, end)),
                Bound::Max(parts) => parts.into_iter().min_by_key(|p| p.as_constant().is_none())?,
                Bound::Min(_) => {
                    return Some((self.solver.range(&union, &var.into()).0?.into(), end));
                }
            };
        }
    }

    /// Packs the values that the expressions take into a small box, leaving out the gaps between
    /// strides. `None` if they have no constant range.
    pub fn digits(&self, values: &[(&Cond, Aff)]) -> Option<Digits> {
        let corner = values[0].1.constant;
        let step = values.iter().fold(0, |step, (_, value)| {
            num_integer::gcd(num_integer::gcd(step, value.content()), value.constant - corner)
        });
        if step == 0 {
            return Some(Digits { offset: corner, places: Vec::new() });
        }
        let values: Vec<(&Cond, Aff)> =
            values.iter().map(|(cond, v)| (*cond, (v.clone() - corner).div_floor(step))).collect();
        let (low, mut digits) = match self.split_at_gap(&values) {
            Some(split) => split,
            None => (values, Digits { offset: 0, places: Vec::new() }),
        };
        let (least, greatest) = self.hull(&low)?;
        if greatest > least {
            let values = low.into_iter().map(|(_, value)| value - least).collect();
            digits.places.push(Digit {
                stride: 1,
                extent: greatest.checked_sub(least)? + 1,
                values,
            });
        }
        digits.places.iter_mut().for_each(|place| place.stride *= step);
        Some(Digits { offset: corner + step * (digits.offset + least), places: digits.places })
    }

    /// The parts below the first stride that leaves a gap, and the digits of the parts above.
    fn split_at_gap<'c>(
        &self,
        values: &[(&'c Cond, Aff)],
    ) -> Option<(Vec<(&'c Cond, Aff)>, Digits)> {
        let factors = values.iter().flat_map(|(_, v)| v.terms()).map(|term| term.1.abs());
        let mut strides: Vec<i64> = factors.filter(|factor| *factor > 1).collect();
        strides.sort_unstable();
        strides.dedup();
        for (at, &stride) in strides.iter().enumerate() {
            if strides[at..].iter().any(|larger| larger % stride != 0) {
                continue;
            }
            let (mut low, mut high) = (Vec::new(), Vec::new());
            for (cond, value) in values {
                let mut above = Aff::from(value.constant / stride * stride);
                for (atom, factor) in value.terms().iter().filter(|term| term.1.abs() >= stride) {
                    above = above + Aff::term(atom.clone(), *factor);
                }
                low.push((*cond, value.clone() - &above));
                high.push((*cond, above));
            }
            if self.hull(&low).is_some_and(|(least, greatest)| greatest - least + 1 < stride) {
                return Some((low, self.digits(&high)?));
            }
        }
        None
    }

    fn hull(&self, values: &[(&Cond, Aff)]) -> Option<(i64, i64)> {
        let mut hull: Option<(i64, i64)> = None;
        for (cond, value) in values {
            let (least, greatest) = self.range(cond, value)?;
            if least <= greatest {
                hull =
                    Some(hull.map_or((least, greatest), |h| (h.0.min(least), h.1.max(greatest))));
            }
        }
        Some(hull.unwrap_or((0, 0)))
    }
}
