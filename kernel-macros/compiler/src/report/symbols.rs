//! The factors of a count that have no formula: bounds read from data, and sums over them.

use super::polynomial::Polynomial;
use kernel_ir::{Atom, Var, Vars};
use std::collections::{BTreeMap, BTreeSet};

/// A tree's variables, and one more for each such factor.
pub struct Symbols {
    pub vars: Vars,
    by_text: BTreeMap<(String, BTreeSet<Var>), Var>,
    /// The indices that each symbol changes with.
    indices: BTreeMap<Var, BTreeSet<Var>>,
}

impl Symbols {
    pub fn new(vars: &Vars) -> Symbols {
        Symbols { vars: vars.clone(), by_text: BTreeMap::new(), indices: BTreeMap::new() }
    }

    /// The variable that is shown as `text`, whose value follows from `indices`.
    pub fn symbol(&mut self, text: String, indices: BTreeSet<Var>) -> Var {
        *self.by_text.entry((text, indices)).or_insert_with_key(|(text, indices)| {
            let var = self.vars.fresh(text);
            self.indices.insert(var, indices.clone());
            var
        })
    }

    /// The sum of `term` over `var` in `start..end`.
    pub fn sum(
        &mut self,
        term: &Polynomial,
        var: Var,
        start: &Polynomial,
        end: &Polynomial,
    ) -> Polynomial {
        let (open, plain) = term.partition(|atom| self.hides(atom, var));
        let mut total = plain.sum(var, start, end);
        let Some(multiple) = open.leading_size() else { return total };
        let mut indices = BTreeSet::new();
        for atom in [&open, start, end].into_iter().flat_map(Polynomial::atoms) {
            atom.each_var(&mut |var| {
                indices.extend(self.indices.get(&var).unwrap_or(&[var].into()))
            });
        }
        indices.remove(&var);
        let [start, end, term] =
            [start, end, &open.scaled(1.0 / multiple)].map(|part| part.show(&self.vars));
        let text = format!("sum([{} in {start}..{end}], {term})", self.vars.name(var));
        total.add(&Polynomial::of(&self.symbol(text, indices).into()), multiple);
        total
    }

    /// Whether an atom changes with `var` as no polynomial does.
    fn hides(&self, atom: &Atom, var: Var) -> bool {
        let any = |aff: &kernel_ir::Aff| aff.terms().iter().any(|term| self.hides(&term.0, var));
        match atom {
            Atom::Var(own) => self.indices.get(own).is_some_and(|indices| indices.contains(&var)),
            Atom::Floor(inner, _) => any(inner),
            Atom::Product { small, by, .. } => {
                any(small)
                    || any(by)
                    || atom.as_positive_part().is_some_and(|part| part.mentions(var))
            }
        }
    }
}
