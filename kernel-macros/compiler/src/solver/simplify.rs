//! Dropping the parts of a condition that its context and its other parts make needless.

use super::formula::Formula;
use super::search::Search;

/// Past this many alternatives, each is simplified without regard to the others.
const RELATED_ALTERNATIVES: usize = 8;

fn constant(holds: bool) -> Formula {
    if holds { Formula::And(Vec::new()) } else { Formula::Or(Vec::new()) }
}

/// Whether the formula has this value throughout the context.
pub fn always(context: &Search, formula: &Formula, value: bool) -> bool {
    matches!(context.truth(formula), Some(truth) if truth == value)
        || context.with(formula, !value).refuted()
}

/// As [`always`], but it may miss what is hard to prove.
fn plainly(context: &Search, formula: &Formula, value: bool) -> bool {
    matches!(context.truth(formula), Some(truth) if truth == value)
        || context.with(formula, !value).easily_refuted()
}

pub fn simplify(formula: &Formula, context: &Search) -> Formula {
    match [true, false].into_iter().find(|value| plainly(context, formula, *value)) {
        Some(value) => constant(value),
        None => simplify_parts(formula, context),
    }
}

fn simplify_parts(formula: &Formula, context: &Search) -> Formula {
    // A part matters only where the others have the neutral value.
    let (parts, neutral) = match formula {
        Formula::And(parts) => (parts, true),
        Formula::Or(parts) => (parts, false),
        _ => return formula.clone(),
    };
    let mut parts: Vec<Formula> =
        parts.iter().filter(|part| context.truth(part) != Some(neutral)).cloned().collect();
    let mut order: Vec<usize> = (0..parts.len()).rev().collect();
    order.sort_by_key(|at| std::cmp::Reverse(weight(&parts[*at])));
    let related = neutral || parts.len() <= RELATED_ALTERNATIVES;
    for at in order {
        let mut inner = context.clone();
        if related {
            inner.assume_all(&parts[..at], neutral);
            inner.assume_all(&parts[at + 1..], neutral);
        }
        parts[at] = match plainly(&inner, &parts[at], neutral) {
            true => constant(neutral),
            false => simplify_parts(&parts[at], &inner),
        };
    }
    if neutral { Formula::And(join_opposites(parts)) } else { Formula::Or(parts) }
}

/// Of two parts that make each other needless, the heavier goes.
fn weight(formula: &Formula) -> usize {
    match formula {
        Formula::NonNegative(row) | Formula::Zero(row) => row.terms.len(),
        Formula::And(parts) | Formula::Or(parts) => parts.iter().map(weight).sum(),
    }
}

/// Turns `a <= b and b <= a` into `a == b`.
fn join_opposites(parts: Vec<Formula>) -> Vec<Formula> {
    let mut joined: Vec<Formula> = Vec::new();
    for part in parts {
        let opposite = |other: &&mut Formula| match (&part, &**other) {
            (Formula::NonNegative(a), Formula::NonNegative(b)) => {
                a.constant == -b.constant && a.direction(b) == -1
            }
            _ => false,
        };
        match (joined.iter_mut().find(opposite), part) {
            (Some(other), Formula::NonNegative(row)) => *other = Formula::Zero(row),
            (_, part) => joined.push(part),
        }
    }
    joined
}
