//! Answers that the form of a question gives away, with no search.

use super::{Point, Solver};
use kernel_ir::{Aff, Atom, Cond, Var};

impl Solver {
    /// A point of `context` where `claim` fails.
    pub fn counterexample(&self, context: &Cond, claim: &Cond) -> Option<Point> {
        if self.implies(context, claim) {
            return None;
        }
        Some(self.sample(&(context.clone() & !claim.clone())).unwrap_or_default())
    }

    /// As [`Self::project`], but it first substitutes what equations give, and tidies less.
    pub fn exists(&self, set: Cond, hidden: &dyn Fn(Var) -> bool) -> Cond {
        let (mut open, mut settled): (Vec<Cond>, Vec<Cond>) = match set {
            Cond::And(parts) => parts.into_iter().partition(|part| part.any_var(hidden)),
            other => [other].into_iter().partition(|part| part.any_var(hidden)),
        };
        while let Some((var, value)) = simplest_solution(&open, hidden) {
            for part in std::mem::take(&mut open) {
                if !part.any_var(|v| v.0 == var.0) {
                    open.push(part);
                    continue;
                }
                let part = part.substitute(&|v| (v.0 == var.0).then(|| value.clone()));
                if part.any_var(hidden) { open.push(part) } else { settled.push(part) }
            }
        }
        if !open.is_empty() {
            settled.push(self.project(&Cond::all(open), hidden));
        }
        Cond::all(settled)
    }
}

/// A hidden variable that an equation gives outright, from the equation with the fewest of them.
fn simplest_solution(parts: &[Cond], hidden: &dyn Fn(Var) -> bool) -> Option<(Var, Aff)> {
    let mut best: Option<(usize, Var, &Aff)> = None;
    for part in parts {
        let Cond::Zero(aff) = part else { continue };
        let mut count = 0;
        aff.each_var(&mut |var| count += usize::from(hidden(var)));
        if best.is_some_and(|(least, ..)| least <= count) {
            continue;
        }
        let once = |var: Var| aff.terms().iter().filter(|t| t.0.any_var(|v| v == var)).count() == 1;
        for term in aff.terms() {
            if let (Atom::Var(var), 1 | -1) = term
                && hidden(*var)
                && once(*var)
            {
                best = Some((count, *var, aff));
            }
        }
    }
    best.map(|(_, var, aff)| (var, Aff::from(var).add_scaled(aff, -aff.coefficient(var))))
}

/// 1 if two expressions differ by a constant, -1 if their sum is one.
fn parallel(a: &Aff, b: &Aff) -> Option<i128> {
    let (a, b) = (a.terms(), b.terms());
    if a.len() != b.len() || a.is_empty() {
        return None;
    }
    let sign = if a[0].1 == b[0].1 { 1 } else { -1 };
    for at in 0..a.len() {
        if a[at].1 as i128 != sign * b[at].1 as i128 || a[at].0 != b[at].0 {
            return None;
        }
    }
    Some(sign)
}

/// The least value that one of `known` gives `aff` on its own.
fn floor_from_one(known: &[Cond], aff: &Aff) -> Option<i128> {
    let mut floor = None;
    for part in known {
        let (Cond::NonNegative(other) | Cond::Zero(other)) = part else { continue };
        match (parallel(aff, other), part) {
            (Some(sign @ 1), _) | (Some(sign), Cond::Zero(_)) => {
                floor = floor.max(Some(aff.constant as i128 - sign * other.constant as i128));
            }
            _ => {}
        }
    }
    floor
}

/// Whether a claim repeats a known fact, or follows from constant limits on its terms.
pub(super) fn plainly_follows(known: &[Cond], claim: &Cond) -> bool {
    let non_negative = |aff: &Aff| {
        let by_terms = || {
            aff.terms().iter().try_fold(aff.constant as i128, |sum, (atom, factor)| {
                let least = floor_from_one(known, &Aff::term(atom.clone(), factor.signum()))?;
                sum.checked_add(least.checked_mul((*factor as i128).abs())?)
            })
        };
        floor_from_one(known, aff) >= Some(0) || (aff.terms().len() > 1 && by_terms() >= Some(0))
    };
    match claim {
        Cond::NonNegative(aff) => non_negative(aff),
        Cond::Zero(aff) => non_negative(aff) && non_negative(&-aff.clone()),
        Cond::And(parts) => parts.iter().all(|part| plainly_follows(known, part)),
        Cond::Or(parts) => {
            known.contains(claim) || parts.iter().any(|part| plainly_follows(known, part))
        }
    }
}

/// Whether a part of one condition contradicts a part of the other.
pub fn clash(left: &Cond, right: &Cond) -> bool {
    use Cond::{NonNegative, Zero};
    let contradict = |left: &Cond, right: &Cond| match (left, right) {
        (NonNegative(a), NonNegative(b)) => {
            parallel(a, b) == Some(-1) && (a.constant as i128 + b.constant as i128) < 0
        }
        (NonNegative(a), Zero(b)) | (Zero(b), NonNegative(a)) => {
            parallel(a, b).is_some_and(|sign| (a.constant as i128) < sign * b.constant as i128)
        }
        (Zero(a), Zero(b)) => {
            parallel(a, b).is_some_and(|sign| a.constant as i128 != sign * b.constant as i128)
        }
        _ => false,
    };
    left.is_false()
        || right.is_false()
        || left.conjuncts().iter().any(|l| right.conjuncts().iter().any(|r| contradict(l, r)))
}
