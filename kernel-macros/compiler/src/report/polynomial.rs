//! Polynomials in the sizes and indices, which can be summed over a loop.

use kernel_ir::{Aff, Atom, Bound, Count, Var, Vars};
use std::collections::BTreeMap;

/// A coefficient for each sorted product of atoms. Floats cannot overflow, and these are only read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Polynomial(BTreeMap<Vec<Atom>, f64>);

impl Polynomial {
    pub fn constant(value: f64) -> Polynomial {
        let mut result = Polynomial::default();
        result.add_term(Vec::new(), value);
        result
    }

    pub fn of(aff: &Aff) -> Polynomial {
        let mut result = Polynomial::constant(aff.constant as f64);
        for (atom, coefficient) in aff.terms() {
            result.add_term(vec![atom.clone()], *coefficient as f64);
        }
        result
    }

    /// Of several limits, takes the one with the fewest terms: a tile's size rather than its edge.
    pub fn of_bound(bound: &Bound) -> Polynomial {
        match bound {
            Bound::Exactly(aff) => Polynomial::of(aff),
            Bound::Min(parts) | Bound::Max(parts) => {
                let parts = parts.iter().map(Polynomial::of_bound);
                parts
                    .min_by_key(|part| part.0.keys().map(Vec::len).sum::<usize>())
                    .unwrap_or_default()
            }
        }
    }

    pub fn of_count(count: &Count) -> Polynomial {
        match count {
            Count::Bound(bound) => Polynomial::of_bound(bound),
            Count::Product(pair) => Self::of_count(&pair[0]).times(&Self::of_count(&pair[1])),
            Count::DivCeil(count, divisor) => Self::of_count(count).scaled(1.0 / *divisor as f64),
            Count::Sum(parts) | Count::Max(parts) => {
                let mut sum = Polynomial::default();
                parts.iter().for_each(|part| sum.add(&Self::of_count(part), 1.0));
                sum
            }
        }
    }

    pub fn as_constant(&self) -> Option<f64> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.0.keys().flatten()
    }

    /// The terms with an atom that passes `test`, and the others.
    pub fn partition(&self, test: impl Fn(&Atom) -> bool) -> (Polynomial, Polynomial) {
        let (with, without) = self.0.clone().into_iter().partition(|term| term.0.iter().any(&test));
        (Polynomial(with), Polynomial(without))
    }

    /// The size of the first coefficient, unless this is zero.
    pub fn leading_size(&self) -> Option<f64> {
        self.0.values().next().map(|coefficient| coefficient.abs())
    }

    fn add_term(&mut self, atoms: Vec<Atom>, coefficient: f64) {
        let sum = self.0.remove(&atoms).unwrap_or(0.0) + coefficient;
        if sum.abs() > 1e-12 * coefficient.abs() {
            self.0.insert(atoms, sum);
        }
    }

    /// Adds `other * factor`.
    pub fn add(&mut self, other: &Polynomial, factor: f64) {
        for (atoms, coefficient) in &other.0 {
            self.add_term(atoms.clone(), coefficient * factor);
        }
    }

    pub fn scaled(&self, factor: f64) -> Polynomial {
        let mut result = Polynomial::default();
        result.add(self, factor);
        result
    }

    pub fn times(&self, other: &Polynomial) -> Polynomial {
        let mut result = Polynomial::default();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut atoms = [&left[..], &right[..]].concat();
                atoms.sort();
                result.add_term(atoms, a * b);
            }
        }
        result
    }

    /// The sum over `var` in `start..end`. A division that involves `var` is taken to be exact.
    pub fn sum(&self, var: Var, start: &Polynomial, end: &Polynomial) -> Polynomial {
        let mut result = Polynomial::default();
        for (atoms, coefficient) in self.smoothed(var).0 {
            let count = atoms.len();
            let others: Vec<Atom> = atoms.into_iter().filter(|a| *a != Atom::Var(var)).collect();
            let mut total = end.power_sum(count - others.len());
            total.add(&start.power_sum(count - others.len()), -1.0);
            result.add(&total.times(&Polynomial([(others, coefficient)].into())), 1.0);
        }
        result
    }

    fn smoothed(&self, var: Var) -> Polynomial {
        let hides = |atom: &Atom| !matches!(atom, Atom::Var(_)) && atom.any_var(|v| v == var);
        if !self.0.keys().flatten().any(hides) {
            return self.clone();
        }
        let factor = |atom: &Atom| match atom {
            Atom::Floor(inner, by) if hides(atom) => Self::of(inner).scaled(1.0 / *by as f64),
            Atom::Product { small, by, .. } if hides(atom) => Self::of(small).times(&Self::of(by)),
            _ => Polynomial([(vec![atom.clone()], 1.0)].into()),
        };
        let mut result = Polynomial::default();
        for (atoms, coefficient) in &self.0 {
            let product = atoms.iter().fold(Self::constant(1.0), |p, atom| p.times(&factor(atom)));
            result.add(&product, *coefficient);
        }
        result.smoothed(var)
    }

    /// `0^power + 1^power + … + (self - 1)^power`, from the telescoping sum of the next power.
    fn power_sum(&self, power: usize) -> Polynomial {
        let mut sums = vec![self.clone()];
        let mut raised = self.clone();
        for next in 2..=power + 1 {
            raised = raised.times(self);
            let (mut rest, mut binomial) = (raised.clone(), 1.0);
            for (lower, sum) in sums.iter().enumerate() {
                rest.add(sum, -binomial);
                binomial *= (next - lower) as f64 / (lower + 1) as f64;
            }
            sums.push(rest.scaled(1.0 / next as f64));
        }
        sums.swap_remove(power)
    }

    pub fn show(&self, vars: &Vars) -> String {
        let mut terms: Vec<_> = self.0.iter().collect();
        terms.sort_by_key(|term| (std::cmp::Reverse(term.0.len()), *term.1 < 0.0));
        let mut text = String::new();
        for (atoms, coefficient) in terms {
            text += match (text.is_empty(), *coefficient < 0.0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            let size = coefficient.abs();
            let whole = |by: &f64| (size * by - (size * by).round()).abs() < 1e-9 * size;
            let (above, below) = match (1..=1024).map(f64::from).find(whole) {
                Some(by) => ((size * by).round(), by),
                None => (size, 1.0),
            };
            let number = (above != 1.0 || atoms.is_empty()).then(|| above.to_string());
            let powers = atoms.chunk_by(|a, b| a == b).map(|same| {
                let base = Aff::term(same[0].clone(), 1).show(vars);
                if same.len() == 1 { base } else { format!("{base}^{}", same.len()) }
            });
            text += &number.into_iter().chain(powers).collect::<Vec<_>>().join("*");
            if below != 1.0 {
                text += &format!("/{below}");
            }
        }
        if text.is_empty() { "0".into() } else { text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_over_a_simplex() {
        let mut vars = Vars::default();
        let [n, i, j, k] = ["n", "i", "j", "k"].map(|name| vars.fresh(name));
        let mut count = Polynomial::constant(1.0);
        for (var, end) in [(k, j), (j, i), (i, n)] {
            count = count.sum(var, &Polynomial::default(), &Polynomial::of(&end.into()));
        }
        // n choose 3.
        assert_eq!(count.show(&vars), "n^3/6 - n^2/2 + n/3");
    }
}
