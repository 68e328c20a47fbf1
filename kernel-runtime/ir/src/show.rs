//! Index arithmetic as a user would write it.
//!
//! `max`, `min`, `abs` and truncating division are all held as [`Atom::Product`]s, and are read
//! back out of them here.

use crate::{Aff, Atom, Vars};

impl Atom {
    /// The `x` of an atom that is `max(x, 0)`.
    pub fn as_positive_part(&self) -> Option<&Aff> {
        match self {
            Atom::Product { small, count: 2, by } if small == by => Some(small),
            _ => None,
        }
    }
}

impl Aff {
    pub fn show(&self, vars: &Vars) -> String {
        show_sum(self.summands(vars))
    }

    /// What is subtracted and what is added, for the two sides of a comparison with zero.
    pub(crate) fn show_sides(&self, vars: &Vars) -> [String; 2] {
        let (negative, positive): (Vec<_>, _) =
            self.summands(vars).into_iter().partition(|term| term.0 < 0);
        let negated = negative.into_iter().map(|(multiple, factor)| (-multiple, factor));
        [show_sum(negated.collect()), show_sum(positive)]
    }

    /// Multiples of factors. The constant's factor is empty.
    fn summands(&self, vars: &Vars) -> Vec<(i128, String)> {
        let (mut rest, mut calls) = (self.clone(), Vec::new());
        while let Some((multiple, text, value)) =
            truncation(&rest, vars).or_else(|| extreme(&rest, vars))
        {
            rest = rest.add_scaled(&value, -multiple);
            calls.push((multiple, text));
        }
        let plain = rest.terms().iter().map(|(atom, multiple)| (*multiple, show_atom(atom, vars)));
        let mut terms: Vec<(i64, String)> = plain.chain(calls).collect();
        terms.sort_by_key(|term| term.0 < 0);
        terms.extend((rest.constant != 0).then(|| (rest.constant, String::new())));
        terms.into_iter().map(|(multiple, factor)| (multiple.into(), factor)).collect()
    }

    fn multiple_of(&self, atom: &Atom) -> i64 {
        self.terms().iter().find(|term| term.0 == *atom).map_or(0, |term| term.1)
    }
}

fn show_sum(terms: Vec<(i128, String)>) -> String {
    let mut text = String::new();
    for (multiple, factor) in terms {
        text += match (text.is_empty(), multiple < 0) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        text += &match multiple.abs() {
            size if factor.is_empty() => size.to_string(),
            1 => factor,
            size => format!("{size}*{factor}"),
        };
    }
    if text.is_empty() { "0".into() } else { text }
}

/// A multiple of a function that is part of a sum, the function's text, and its value.
type Call = (i64, String, Aff);

/// `a / d` is `floor((a + d - 1) / d)` where `a` is negative.
fn truncation(sum: &Aff, vars: &Vars) -> Option<Call> {
    sum.terms().iter().find_map(|(atom, multiple)| {
        let Atom::Floor(inner, divisor) = atom else { return None };
        inner.terms().iter().find_map(|(correction, _)| {
            let Atom::Product { small, count: 2, by } = correction else { return None };
            let dividend = (by.as_constant() == Some(divisor - 1)).then(|| -(**small).clone())?;
            let value = (Aff::term(correction.clone(), 1) + &dividend).div_floor(*divisor);
            let text = || format!("trunc({}/{divisor})", factor(&dividend, vars));
            (value.multiple_of(atom) == 1).then(|| (*multiple, text(), value))
        })
    })
}

/// `a + max(b - a, 0)` is `max(a, b)`, and `a - max(a - b, 0)` is `min(b, a)`.
fn extreme(sum: &Aff, vars: &Vars) -> Option<Call> {
    let parts = || sum.terms().iter().filter_map(|term| Some((term, term.0.as_positive_part()?)));
    let ((atom, multiple), excess) =
        parts().find(|(term, _)| parts().all(|outer| outer.1.multiple_of(&term.0) == 0))?;
    let (size, sign) = (multiple.checked_abs()?, multiple.signum());
    // What the sum has that the excess takes away again is an operand.
    let taken = |atom: &Atom| excess.multiple_of(atom).checked_mul(-multiple);
    let mut first = excess.filter(|atom| taken(atom) == Some(sum.multiple_of(atom))) * -sign;
    let half = (-excess.clone()).div_floor(2);
    let is_abs = half.clone() * -2 == *excess
        && half
            .terms()
            .iter()
            .all(|(atom, own)| own.checked_mul(*multiple) == Some(sum.multiple_of(atom)));
    if is_abs {
        return Some((
            *multiple,
            format!("abs({})", half.show(vars)),
            half + Aff::term(atom.clone(), 1),
        ));
    }
    if sum.constant % size == 0 {
        first.constant = sum.constant / size;
    }
    let (second, value) = (first.add_scaled(excess, sign), Aff::term(atom.clone(), sign) + &first);
    // `-max(i, 1)` reads better than `min(-i, -1)`.
    let is_negated = [&first, &second].iter().flat_map(|each| each.terms()).all(|term| term.1 < 0);
    let flip = if is_negated { -1 } else { 1 };
    let (name, mut operands) = match sign * flip {
        1 => ("max", [first * flip, second * flip]),
        _ => ("min", [second * flip, first * flip]),
    };
    operands.sort_by_key(|operand| operand.as_constant().is_some());
    let [a, b] = operands.map(|operand| operand.show(vars));
    Some((size * flip, format!("{name}({a}, {b})"), value * flip))
}

fn factor(aff: &Aff, vars: &Vars) -> String {
    match (aff.terms(), aff.constant) {
        ([(_, 1)], 0) => aff.show(vars),
        _ => format!("({})", aff.show(vars)),
    }
}

fn show_atom(atom: &Atom, vars: &Vars) -> String {
    match atom {
        Atom::Var(var) => vars.shown(*var).to_owned(),
        Atom::Floor(inner, divisor) => format!("floor({}/{divisor})", factor(inner, vars)),
        // The number of a chunk, which is always in its range, times the chunks' length.
        Atom::Product { small, by, .. } if by.as_constant().is_none() && small != by => {
            format!("{}*{}", factor(small, vars), factor(by, vars))
        }
        Atom::Product { small, count, by } => {
            format!("clamp({}, 0, {})*{}", small.show(vars), count - 1, factor(by, vars))
        }
    }
}
