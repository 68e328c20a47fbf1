//! Conditions on indices: quantifier-free Presburger formulas.

use crate::{Aff, Substitution, Var, Vars};
use serde::{Deserialize, Serialize};
use std::ops::{BitAnd, BitOr, Not};

/// The constructors fold constants and flatten, so `And([])` and `Or([])` are the only constants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Cond {
    NonNegative(Aff),
    Zero(Aff),
    And(Vec<Cond>),
    Or(Vec<Cond>),
}

impl Cond {
    pub const TRUE: Cond = Cond::And(Vec::new());
    pub const FALSE: Cond = Cond::Or(Vec::new());

    pub fn constant(holds: bool) -> Cond {
        if holds { Cond::TRUE } else { Cond::FALSE }
    }

    pub fn non_negative(aff: Aff) -> Cond {
        match aff.content() {
            0 => Cond::constant(aff.constant >= 0),
            1 => Cond::NonNegative(aff),
            content => Cond::NonNegative(aff.div_floor(content)),
        }
    }

    pub fn zero(aff: Aff) -> Cond {
        match aff.content() {
            0 => Cond::constant(aff.constant == 0),
            1 => Cond::Zero(aff),
            content if aff.constant % content == 0 => Cond::Zero(aff.div_floor(content)),
            _ => Cond::FALSE,
        }
    }

    pub fn at_most(small: impl Into<Aff>, large: impl Into<Aff>) -> Cond {
        Cond::non_negative(large.into() - small)
    }

    pub fn less(small: impl Into<Aff>, large: impl Into<Aff>) -> Cond {
        Cond::non_negative(large.into() - small - 1)
    }

    pub fn equal(left: impl Into<Aff>, right: impl Into<Aff>) -> Cond {
        Cond::zero(left.into() - right)
    }

    /// `0 <= value < extent`.
    pub fn within(value: impl Into<Aff>, extent: impl Into<Aff>) -> Cond {
        let value = value.into();
        Cond::non_negative(value.clone()) & Cond::less(value, extent)
    }

    pub fn all_equal(left: &[Aff], right: &[Aff]) -> Cond {
        Cond::all(left.iter().zip(right).map(|(l, r)| Cond::zero(l.add_scaled(r, -1))))
    }

    pub fn all(conds: impl IntoIterator<Item = Cond>) -> Cond {
        let mut parts = Vec::new();
        for cond in conds {
            match cond {
                Cond::And(inner) => parts.extend(inner),
                cond if cond.is_false() => return Cond::FALSE,
                cond => parts.push(cond),
            }
        }
        if parts.len() == 1 { parts.remove(0) } else { Cond::And(parts) }
    }

    pub fn any(conds: impl IntoIterator<Item = Cond>) -> Cond {
        let mut parts = Vec::new();
        for cond in conds {
            match cond {
                Cond::Or(inner) => parts.extend(inner),
                cond if cond.is_true() => return Cond::TRUE,
                cond => parts.push(cond),
            }
        }
        if parts.len() == 1 { parts.remove(0) } else { Cond::Or(parts) }
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Cond::And(parts) if parts.is_empty())
    }

    pub fn is_false(&self) -> bool {
        matches!(self, Cond::Or(parts) if parts.is_empty())
    }

    /// The parts that must all hold.
    pub fn conjuncts(&self) -> &[Cond] {
        match self {
            Cond::And(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }

    pub fn each_var(&self, visit: &mut dyn FnMut(Var)) {
        match self {
            Cond::NonNegative(aff) | Cond::Zero(aff) => aff.each_var(visit),
            Cond::And(parts) | Cond::Or(parts) => parts.iter().for_each(|p| p.each_var(visit)),
        }
    }

    pub fn any_var(&self, test: impl Fn(Var) -> bool) -> bool {
        let mut found = false;
        self.each_var(&mut |var| found = found || test(var));
        found
    }

    pub fn substitute(&self, with: Substitution) -> Cond {
        match self {
            Cond::NonNegative(aff) => Cond::non_negative(aff.substitute(with)),
            Cond::Zero(aff) => Cond::zero(aff.substitute(with)),
            Cond::And(parts) => Cond::all(parts.iter().map(|p| p.substitute(with))),
            Cond::Or(parts) => Cond::any(parts.iter().map(|p| p.substitute(with))),
        }
    }

    /// Whether it holds, or `None` where its arithmetic does not fit in 64 bits.
    pub fn eval(&self, value: &dyn Fn(Var) -> i64) -> Option<bool> {
        match self {
            Cond::NonNegative(aff) => Some(aff.eval(value)? >= 0),
            Cond::Zero(aff) => Some(aff.eval(value)? == 0),
            Cond::And(parts) => parts.iter().try_fold(true, |all, p| Some(all && p.eval(value)?)),
            Cond::Or(parts) => parts.iter().try_fold(false, |any, p| Some(any || p.eval(value)?)),
        }
    }

    /// The condition as a user would write it.
    pub fn show(&self, vars: &Vars) -> String {
        let compare = |aff: &Aff, sign: &str| {
            let [small, large] = aff.show_sides(vars);
            format!("{small} {sign} {large}")
        };
        let join = |parts: &[Cond], word: &str| {
            let show = |part: &Cond| match part {
                Cond::And(_) | Cond::Or(_) => format!("({})", part.show(vars)),
                _ => part.show(vars),
            };
            parts.iter().map(show).collect::<Vec<_>>().join(word)
        };
        match self {
            _ if self.is_true() || self.is_false() => self.is_true().to_string(),
            Cond::NonNegative(aff) if aff.constant < 0 => compare(&(aff.clone() + 1), "<"),
            Cond::NonNegative(aff) => compare(aff, "<="),
            Cond::Zero(aff) => compare(aff, "=="),
            Cond::And(parts) => join(parts, " and "),
            Cond::Or(parts) => join(parts, " or "),
        }
    }
}

impl BitAnd for Cond {
    type Output = Cond;
    fn bitand(self, other: Cond) -> Cond {
        Cond::all([self, other])
    }
}

impl BitOr for Cond {
    type Output = Cond;
    fn bitor(self, other: Cond) -> Cond {
        Cond::any([self, other])
    }
}

impl Not for Cond {
    type Output = Cond;
    fn not(self) -> Cond {
        match self {
            Cond::NonNegative(aff) => Cond::less(aff, 0),
            Cond::Zero(aff) => Cond::less(&aff, 0) | Cond::less(0, aff),
            Cond::And(parts) => Cond::any(parts.into_iter().map(Not::not)),
            Cond::Or(parts) => Cond::all(parts.into_iter().map(Not::not)),
        }
    }
}
