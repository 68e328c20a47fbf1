//! Index arithmetic: quasi-affine expressions over the integers.

use crate::Limit;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};

/// An integer variable: a size, an index, a rule's parameter or a bound read from an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Var(pub u32);

/// The names of variables. A name is for people: several variables may share one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vars {
    names: Vec<String>,
    descriptions: BTreeMap<Var, String>,
}

impl Vars {
    pub fn fresh(&mut self, name: impl Into<String>) -> Var {
        self.names.push(name.into());
        Var(self.names.len() as u32 - 1)
    }

    pub fn name(&self, var: Var) -> &str {
        &self.names[var.0 as usize]
    }

    /// Says what a variable holds where its name does not: `rows[i + 1]` for `rows`.
    pub fn describe(&mut self, var: Var, text: String) {
        self.descriptions.insert(var, text);
    }

    /// How formulas show it.
    pub fn shown(&self, var: Var) -> &str {
        self.descriptions.get(&var).map_or(self.name(var), String::as_str)
    }

    /// One more than the highest variable.
    pub fn count(&self) -> u32 {
        self.names.len() as u32
    }
}

/// Replaces the variables for which it gives an expression, all at once.
pub type Substitution<'a> = &'a dyn Fn(Var) -> Option<Aff>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Atom {
    Var(Var),
    /// Division by a constant above 1, rounded down.
    Floor(Box<Aff>, i64),
    /// `small.clamp(0, count - 1) * by`: a product that stays decidable, case by case.
    Product {
        small: Box<Aff>,
        count: i64,
        by: Box<Aff>,
    },
}

/// A constant plus multiples of atoms, kept sorted so that equal sums compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Aff {
    terms: Vec<(Atom, i64)>,
    pub constant: i64,
}

impl Aff {
    pub const ZERO: Aff = Aff { terms: Vec::new(), constant: 0 };

    pub fn term(atom: Atom, coefficient: i64) -> Aff {
        let terms = if coefficient == 0 { Vec::new() } else { vec![(atom, coefficient)] };
        Aff { terms, constant: 0 }
    }

    pub fn product(small: Aff, count: i64, by: Aff) -> Aff {
        match small.as_constant() {
            Some(factor) => by * factor.clamp(0, count - 1),
            None => Aff::term(Atom::Product { small: small.into(), count, by: by.into() }, 1),
        }
    }

    pub fn terms(&self) -> &[(Atom, i64)] {
        &self.terms
    }

    pub fn as_constant(&self) -> Option<i64> {
        if self.terms.is_empty() { Some(self.constant) } else { None }
    }

    /// Whether it has no division and no product.
    pub fn is_affine(&self) -> bool {
        self.terms.iter().all(|term| matches!(term.0, Atom::Var(_)))
    }

    pub fn as_var(&self) -> Option<Var> {
        match self.terms[..] {
            [(Atom::Var(var), 1)] if self.constant == 0 => Some(var),
            _ => None,
        }
    }

    /// The multiple of `var` itself, not counting its uses inside other atoms.
    pub fn coefficient(&self, var: Var) -> i64 {
        for (atom, coefficient) in &self.terms {
            if matches!(atom, Atom::Var(v) if v.0 == var.0) {
                return *coefficient;
            }
        }
        0
    }

    /// The terms that `keep` accepts, without the constant.
    pub fn filter(&self, keep: impl Fn(&Atom) -> bool) -> Aff {
        Aff { terms: self.terms.iter().filter(|t| keep(&t.0)).cloned().collect(), constant: 0 }
    }

    pub fn each_var(&self, visit: &mut dyn FnMut(Var)) {
        for (atom, _) in &self.terms {
            atom.each_var(visit);
        }
    }

    pub fn any_var(&self, test: impl Fn(Var) -> bool) -> bool {
        let mut found = false;
        self.each_var(&mut |var| found = found || test(var));
        found
    }

    pub fn mentions(&self, var: Var) -> bool {
        self.any_var(|v| v.0 == var.0)
    }

    /// `self + other * factor`.
    pub fn add_scaled(&self, other: &Aff, factor: i64) -> Aff {
        let (left, right) = (&self.terms[..], &other.terms[..]);
        let mut terms = Vec::with_capacity(left.len() + right.len());
        let (mut l, mut r) = (0, 0);
        while l < left.len() || r < right.len() {
            let order = if r == right.len() {
                Ordering::Less
            } else if l == left.len() {
                Ordering::Greater
            } else {
                left[l].0.cmp(&right[r].0)
            };
            if let Ordering::Less = order {
                terms.push(left[l].clone());
                l += 1;
                continue;
            }
            let mut coefficient = Limit::exact(right[r].1.checked_mul(factor));
            if let Ordering::Equal = order {
                coefficient = Limit::exact(coefficient.checked_add(left[l].1));
                l += 1;
            }
            if coefficient != 0 {
                terms.push((right[r].0.clone(), coefficient));
            }
            r += 1;
        }
        let constant = Limit::exact(
            self.constant.checked_add(Limit::exact(other.constant.checked_mul(factor))),
        );
        Aff { terms, constant }
    }

    /// The greatest common divisor of the coefficients; 0 for a constant.
    pub fn content(&self) -> i64 {
        self.terms.iter().fold(0, |divisor, term| num_integer::gcd(divisor, term.1))
    }

    /// Division by a positive constant, rounded down.
    pub fn div_floor(&self, divisor: i64) -> Aff {
        let (mut whole, mut rest) = (Aff::ZERO, Aff::ZERO);
        for (atom, coefficient) in &self.terms {
            match coefficient % divisor {
                0 => whole.terms.push((atom.clone(), coefficient / divisor)),
                _ => rest.terms.push((atom.clone(), *coefficient)),
            }
        }
        whole.constant = self.constant.div_euclid(divisor);
        if rest.terms.is_empty() {
            return whole;
        }
        let common = num_integer::gcd(rest.content(), divisor);
        rest.terms.iter_mut().for_each(|term| term.1 /= common);
        rest.constant = self.constant.rem_euclid(divisor) / common;
        whole + Aff::term(Atom::Floor(rest.into(), divisor / common), 1)
    }

    pub fn div_ceil(&self, divisor: i64) -> Aff {
        (self.clone() + (divisor - 1)).div_floor(divisor)
    }

    pub fn mod_floor(&self, divisor: i64) -> Aff {
        self.add_scaled(&self.div_floor(divisor), -divisor)
    }

    pub fn substitute(&self, with: Substitution) -> Aff {
        let mut kept = Aff { terms: Vec::new(), constant: self.constant };
        let mut replaced = Aff::ZERO;
        for (atom, coefficient) in &self.terms {
            let value = match atom {
                Atom::Var(var) => with(*var),
                Atom::Floor(inner, divisor) => Some(inner.substitute(with).div_floor(*divisor)),
                Atom::Product { small, count, by } => {
                    Some(Aff::product(small.substitute(with), *count, by.substitute(with)))
                }
            };
            match value {
                Some(value) => replaced = replaced.add_scaled(&value, *coefficient),
                None => kept.terms.push((atom.clone(), *coefficient)),
            }
        }
        if replaced.terms.is_empty() && replaced.constant == 0 { kept } else { kept + replaced }
    }

    /// The value, or `None` where it does not fit in 64 bits.
    pub fn eval(&self, value: &dyn Fn(Var) -> i64) -> Option<i64> {
        self.terms.iter().try_fold(self.constant, |sum, (atom, coefficient)| {
            let atom = match atom {
                Atom::Var(var) => value(*var),
                Atom::Floor(inner, divisor) => inner.eval(value)?.div_euclid(*divisor),
                Atom::Product { small, count, by } => {
                    small.eval(value)?.clamp(0, count - 1).checked_mul(by.eval(value)?)?
                }
            };
            sum.checked_add(atom.checked_mul(*coefficient)?)
        })
    }
}

impl Atom {
    pub fn each_var(&self, visit: &mut dyn FnMut(Var)) {
        match self {
            Atom::Var(var) => visit(*var),
            Atom::Floor(inner, _) => inner.each_var(visit),
            Atom::Product { small, by, .. } => {
                small.each_var(visit);
                by.each_var(visit);
            }
        }
    }

    pub fn any_var(&self, test: impl Fn(Var) -> bool) -> bool {
        let mut found = false;
        self.each_var(&mut |var| found = found || test(var));
        found
    }
}

impl From<Var> for Aff {
    fn from(var: Var) -> Aff {
        Aff::term(Atom::Var(var), 1)
    }
}

impl From<i64> for Aff {
    fn from(constant: i64) -> Aff {
        Aff { terms: Vec::new(), constant }
    }
}

impl From<&Aff> for Aff {
    fn from(aff: &Aff) -> Aff {
        aff.clone()
    }
}

impl<T: Into<Aff>> Add<T> for Aff {
    type Output = Aff;
    fn add(self, other: T) -> Aff {
        self.add_scaled(&other.into(), 1)
    }
}

impl<T: Into<Aff>> Sub<T> for Aff {
    type Output = Aff;
    fn sub(self, other: T) -> Aff {
        self.add_scaled(&other.into(), -1)
    }
}

impl Mul<i64> for Aff {
    type Output = Aff;
    fn mul(self, factor: i64) -> Aff {
        Aff::ZERO.add_scaled(&self, factor)
    }
}

impl Neg for Aff {
    type Output = Aff;
    fn neg(self) -> Aff {
        self * -1
    }
}
