//! Conditions in terms of numbered columns, with a column and a definition for each atom that is
//! not a variable.

use super::budget::Budget;
use super::facts::Facts;
use super::row::{Int, Row, Term, narrow};
use kernel_ir::{Aff, Atom, Cond, Limit, Var};

/// The most values that the small factor of a product may take.
const PRODUCT_CASES: i64 = 4096;

#[derive(Clone, Debug)]
pub enum Formula {
    NonNegative(Row),
    Zero(Row),
    And(Vec<Formula>),
    Or(Vec<Formula>),
}

impl Formula {
    pub fn holds(&self, point: &[Int]) -> bool {
        match self {
            Formula::NonNegative(row) => row.value(point) >= 0,
            Formula::Zero(row) => row.value(point) == 0,
            Formula::And(parts) => parts.iter().all(|part| part.holds(point)),
            Formula::Or(parts) => parts.iter().any(|part| part.holds(point)),
        }
    }

    pub fn any_column(&self, test: &dyn Fn(usize) -> bool) -> bool {
        match self {
            Formula::NonNegative(row) | Formula::Zero(row) => {
                row.terms.iter().any(|term| test(term.column))
            }
            Formula::And(parts) | Formula::Or(parts) => parts.iter().any(|p| p.any_column(test)),
        }
    }
}

/// The columns of one question.
pub struct Columns<'a> {
    facts: &'a Facts,
    pub budget: &'a Budget,
    /// What each column stands for; `None` for one that the solver added.
    pub atoms: Vec<Option<&'a Atom>>,
    vars: Vec<(u32, usize)>,
    /// The columns of atoms that are not variables.
    compound: Vec<usize>,
    /// These hold for every value of the variables.
    pub definitions: Vec<Formula>,
    /// The facts that bear on the variables.
    pub known: Vec<Formula>,
    groups: Vec<usize>,
}

impl<'a> Columns<'a> {
    pub fn new(facts: &'a Facts, budget: &'a Budget) -> Columns<'a> {
        budget.start_question();
        Columns {
            facts,
            budget,
            atoms: Vec::with_capacity(32),
            vars: Vec::with_capacity(32),
            compound: Vec::new(),
            definitions: Vec::new(),
            known: Vec::new(),
            groups: Vec::new(),
        }
    }

    pub fn add(&mut self, atom: Option<&'a Atom>) -> usize {
        self.atoms.push(atom);
        self.atoms.len() - 1
    }

    pub fn of_var(&self, var: Var) -> Option<usize> {
        let mut rest = self.vars.as_slice();
        while let [tail @ .., (other, column)] = rest {
            if *other == var.0 {
                return Some(*column);
            }
            rest = tail;
        }
        None
    }

    /// Whether a column's value depends on a variable that `test` accepts.
    pub fn depends(&self, column: usize, test: &dyn Fn(Var) -> bool) -> bool {
        self.atoms[column].is_some_and(|atom| atom.any_var(test))
    }

    fn column(&mut self, atom: &'a Atom) -> usize {
        if let Atom::Var(var) = atom {
            if let Some(column) = self.of_var(*var) {
                return column;
            }
            let column = self.add(Some(atom));
            self.vars.push((var.0, column));
            if let Some(group) = self.facts.group_of(*var) {
                self.include(group);
            }
            return column;
        }
        if let Some(column) = self.compound.iter().find(|at| self.atoms[**at] == Some(atom)) {
            return *column;
        }
        let column = self.add(Some(atom));
        self.compound.push(column);
        self.define(column, atom);
        column
    }

    pub fn include(&mut self, group: usize) {
        if !self.groups.contains(&group) {
            self.groups.push(group);
            for fact in &self.facts.groups[group] {
                let fact = self.formula(fact);
                self.known.push(fact);
            }
        }
    }

    fn define(&mut self, column: usize, atom: &'a Atom) {
        let own = Row::single(column, 1, 0);
        match atom {
            Atom::Var(_) => {}
            Atom::Floor(inner, divisor) => {
                let divisor = Int::from(*divisor);
                let remainder = self.row(inner).combine(1, &own, -divisor).checked();
                self.definitions.push(Formula::NonNegative(remainder.subtracted_from(divisor - 1)));
                self.definitions.push(Formula::NonNegative(remainder));
            }
            Atom::Product { small, count, by } => {
                if *count > PRODUCT_CASES {
                    Limit::exceeded(format!(
                        "in a product of indices or sizes, one factor is limited to \
                         {PRODUCT_CASES} values"
                    ));
                }
                let (small, by, last) = (self.row(small), self.row(by), Int::from(*count) - 1);
                let case = |factor: Int| {
                    let mut parts = Vec::new();
                    if factor > 0 {
                        let excess = Row { constant: small.constant - factor, ..small.clone() };
                        parts.push(Formula::NonNegative(excess));
                    }
                    if factor < last {
                        parts.push(Formula::NonNegative(small.subtracted_from(factor)));
                    }
                    parts.push(Formula::Zero(match factor {
                        0 => own.clone(),
                        _ => own.combine(1, &by, -factor).checked(),
                    }));
                    Formula::And(parts)
                };
                self.definitions.push(Formula::Or((0..=last.max(0)).map(case).collect()));
            }
        }
    }

    pub fn row(&mut self, aff: &'a Aff) -> Row {
        let mut rest = aff.terms();
        let mut terms: Vec<Term> = Vec::with_capacity(rest.len());
        while let [(atom, coefficient), tail @ ..] = rest {
            let term = Term { column: self.column(atom), coefficient: *coefficient as Int };
            terms.push(term);
            let sorted = terms.as_mut_slice();
            let mut at = sorted.len() - 1;
            while at > 0 && sorted[at - 1].column > term.column {
                (sorted[at], sorted[at - 1]) = (sorted[at - 1], term);
                at -= 1;
            }
            rest = tail;
        }
        Row { terms, constant: aff.constant as Int }.checked()
    }

    pub fn formula(&mut self, cond: &'a Cond) -> Formula {
        match cond {
            Cond::NonNegative(aff) => Formula::NonNegative(self.row(aff)),
            Cond::Zero(aff) => Formula::Zero(self.row(aff)),
            Cond::And(parts) => Formula::And(self.formulas(parts)),
            Cond::Or(parts) => Formula::Or(self.formulas(parts)),
        }
    }

    fn formulas(&mut self, mut conds: &'a [Cond]) -> Vec<Formula> {
        let mut formulas = Vec::with_capacity(conds.len());
        while let [cond, tail @ ..] = conds {
            formulas.push(self.formula(cond));
            conds = tail;
        }
        formulas
    }

    pub fn column_aff(&self, column: usize) -> Aff {
        Aff::term(self.atoms[column].expect("added columns are never read back").clone(), 1)
    }

    pub fn aff(&self, row: &Row) -> Aff {
        row.terms.iter().fold(Aff::from(narrow(row.constant)), |sum, term| {
            sum.add_scaled(&self.column_aff(term.column), narrow(term.coefficient))
        })
    }

    pub fn cond(&self, formula: &Formula) -> Cond {
        match formula {
            Formula::NonNegative(row) => Cond::non_negative(self.aff(row)),
            Formula::Zero(row) => Cond::zero(self.aff(row)),
            Formula::And(parts) => Cond::all(parts.iter().map(|part| self.cond(part))),
            Formula::Or(parts) => Cond::any(parts.iter().map(|part| self.cond(part))),
        }
    }
}
