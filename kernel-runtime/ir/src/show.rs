//! Index arithmetic as a user would write it.
//!
//! `max`, `min`, `abs`, wrapping and truncating division are all held as [`Atom::Product`]s, and are read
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
            [truncation, wrapping, extreme].iter().find_map(|call| call(&rest, vars))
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

/// `mod_floor(a, n)` is `a`, less `n` where `a` reaches it, plus `n` where `a` is negative.
fn wrapping(sum: &Aff, vars: &Vars) -> Option<Call> {
    let readings = sum.terms().iter().filter_map(|(atom, multiple)| match atom {
        Atom::Product { small, count: 2, by } if small != by && by.as_constant().is_none() => {
            let (above, below) = ((**small).clone() + &**by - 1, -(**small).clone());
            Some([(multiple.checked_neg()?, above, by), (*multiple, below, by)])
        }
        _ => None,
    });
    let fitting = readings.flatten().filter_map(|(multiple, inner, period)| {
        let is_there =
            |term: &&(Atom, i64)| term.1.checked_mul(multiple) == Some(sum.multiple_of(&term.0));
        let (there, missing): (Vec<_>, Vec<_>) = inner.terms().iter().partition(is_there);
        let is_size = |term: &&(Atom, i64)| period.multiple_of(&term.0) != 0;
        let fits = missing.iter().all(is_size) && !there.iter().all(is_size);
        let rank = (missing.len(), multiple < 0);
        fits.then_some((rank, multiple, inner, period))
    });
    let (_, multiple, inner, period) = fitting.min_by_key(|reading| reading.0)?;
    let mut value = inner.clone();
    for (test, sign) in [(inner.clone() - &**period + 1, -1), (-inner.clone(), 1)] {
        let turn = Atom::Product { small: test.into(), count: 2, by: period.clone() };
        if sum.multiple_of(&turn) == sign * multiple {
            value = value + Aff::term(turn, sign);
        }
    }
    Some((multiple, format!("mod_floor({}, {})", inner.show(vars), period.show(vars)), value))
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

fn is_chunk(number: &Aff, length: &Aff) -> bool {
    let is_index = |term: &(Atom, i64)| term.1 > 0 && !term.0.any_var(|var| length.mentions(var));
    length.as_constant().is_none() && number.terms().iter().all(is_index)
}

fn show_atom(atom: &Atom, vars: &Vars) -> String {
    match atom {
        Atom::Var(var) => vars.shown(*var).to_owned(),
        Atom::Floor(inner, divisor) => format!("floor({}/{divisor})", factor(inner, vars)),
        // The number of a chunk, which is always in its range, times the chunks' length.
        Atom::Product { small, by, .. } if is_chunk(small, by) => {
            format!("{}*{}", factor(small, vars), factor(by, vars))
        }
        Atom::Product { small, count, by } => {
            format!("clamp({}, 0, {})*{}", small.show(vars), count - 1, factor(by, vars))
        }
    }
}
