use crate::{Aff, Cond, Substitution, Var, Vars};
use serde::{Deserialize, Serialize};

/// A loop's limit or an extent. `Min([])` is above every integer and `Max([])` below.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bound {
    Exactly(Aff),
    Min(Vec<Bound>),
    Max(Vec<Bound>),
}

impl Bound {
    pub fn min(bounds: impl IntoIterator<Item = Bound>) -> Bound {
        Bound::extreme(bounds, Bound::Min, |difference| difference <= 0)
    }

    pub fn max(bounds: impl IntoIterator<Item = Bound>) -> Bound {
        Bound::extreme(bounds, Bound::Max, |difference| difference >= 0)
    }

    /// Of two bounds a constant apart, keeps the one that `wins`.
    fn extreme(
        bounds: impl IntoIterator<Item = Bound>,
        wrap: fn(Vec<Bound>) -> Bound,
        wins: fn(i64) -> bool,
    ) -> Bound {
        let beats = |a: &Bound, b: &Bound| match (a, b) {
            (Bound::Exactly(a), Bound::Exactly(b)) => {
                a.add_scaled(b, -1).as_constant().is_some_and(wins)
            }
            _ => a == b,
        };
        let mut kept: Vec<Bound> = Vec::new();
        for bound in bounds {
            if !kept.iter().any(|other| beats(other, &bound)) {
                kept.retain(|other| !beats(&bound, other));
                kept.push(bound);
            }
        }
        if kept.len() == 1 { kept.remove(0) } else { wrap(kept) }
    }

    pub fn as_aff(&self) -> Option<&Aff> {
        match self {
            Bound::Exactly(aff) => Some(aff),
            _ => None,
        }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.as_aff()?.as_constant()
    }

    /// `self <= value`.
    pub fn at_most(&self, value: &Aff) -> Cond {
        match self {
            Bound::Exactly(aff) => Cond::at_most(aff, value),
            Bound::Min(parts) => Cond::any(parts.iter().map(|part| part.at_most(value))),
            Bound::Max(parts) => Cond::all(parts.iter().map(|part| part.at_most(value))),
        }
    }

    /// `value < self`.
    pub fn above(&self, value: &Aff) -> Cond {
        !self.at_most(value)
    }

    /// Applies an increasing function.
    pub fn map(&self, change: &dyn Fn(&Aff) -> Aff) -> Bound {
        match self {
            Bound::Exactly(aff) => Bound::Exactly(change(aff)),
            Bound::Min(parts) => Bound::min(parts.iter().map(|part| part.map(change))),
            Bound::Max(parts) => Bound::max(parts.iter().map(|part| part.map(change))),
        }
    }

    pub fn substitute(&self, with: Substitution) -> Bound {
        self.map(&|aff| aff.substitute(with))
    }

    pub fn each_var(&self, visit: &mut dyn FnMut(Var)) {
        match self {
            Bound::Exactly(aff) => aff.each_var(visit),
            Bound::Min(parts) | Bound::Max(parts) => parts.iter().for_each(|p| p.each_var(visit)),
        }
    }

    /// The value, or `None` where it does not fit in 64 bits.
    pub fn eval(&self, value: &dyn Fn(Var) -> i64) -> Option<i64> {
        match self {
            Bound::Exactly(aff) => aff.eval(value),
            Bound::Min(parts) => {
                parts.iter().try_fold(i64::MAX, |m, p| Some(m.min(p.eval(value)?)))
            }
            Bound::Max(parts) => {
                parts.iter().try_fold(i64::MIN, |m, p| Some(m.max(p.eval(value)?)))
            }
        }
    }

    pub fn show(&self, vars: &Vars) -> String {
        let list = |parts: &[Bound]| parts.iter().map(|p| p.show(vars)).collect::<Vec<_>>();
        match self {
            Bound::Exactly(aff) => aff.show(vars),
            Bound::Min(parts) => format!("min({})", list(parts).join(", ")),
            Bound::Max(parts) => format!("max({})", list(parts).join(", ")),
        }
    }
}

impl<T: Into<Aff>> From<T> for Bound {
    fn from(value: T) -> Bound {
        Bound::Exactly(value.into())
    }
}

/// The least and the greatest value, where they are known.
pub type Limits = (Option<i64>, Option<i64>);

/// Of a constant plus multiples of terms with these limits.
pub fn sum_limits(constant: i64, terms: impl IntoIterator<Item = (Limits, i64)>) -> Limits {
    terms.into_iter().fold(
        (Some(constant), Some(constant)),
        |(least, greatest), ((low, high), by)| {
            let (low, high) = if by > 0 { (low, high) } else { (high, low) };
            let add = |sum: Option<i64>, end: Option<i64>| sum?.checked_add(end?.checked_mul(by)?);
            (add(least, low), add(greatest, high))
        },
    )
}
