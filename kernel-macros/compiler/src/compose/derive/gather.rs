//! Turns a read round: what many iterations add to an array becomes, for each element, a sum over the
//! iterations that read it.

use super::products::Product;
use crate::compose::blocks::Nest;
use crate::compose::editor::{Editor, is_short, renaming, unused};
use crate::compose::preimage::replace;
use crate::compose::values::{add, choose, constant, is_zero, like, or_zero, reduce, where_holds};
use kernel_ir::{Aff, Atom, Cond, Domain, Expr, Loop, ReduceOp, Subscript, Type, Var};

/// A subscript that wraps or is clamped is taken case by case, up to this many.
const MOST_CASES: i64 = 32;

/// Each point of the nest adds `value` to the element at `subscripts`.
#[derive(Clone)]
pub struct Flow {
    pub subscripts: Vec<Subscript>,
    pub nest: Nest,
    pub value: Expr,
    /// How many of the nest's loops are outside any reduction.
    pub outer: usize,
}

/// Part of an element's sum.
struct Term {
    /// On the element alone.
    cond: Cond,
    domain: Domain,
    value: Expr,
}

impl Flow {
    fn moves(&self, var: Var) -> bool {
        let domain = &self.nest.domain;
        domain.loops.iter().any(|each| each.var == var)
            || domain.reads.iter().any(|read| read.var == var)
    }

    fn terms(&self) -> Vec<Var> {
        self.nest.domain.vars().split_off(self.outer)
    }

    /// The subscript on an axis, if it is the same throughout.
    pub fn fixed(&self, axis: usize) -> Option<Aff> {
        self.subscripts[axis].known().filter(|at| !at.any_var(|var| self.moves(var))).cloned()
    }

    fn point(&self) -> Option<Vec<Aff>> {
        self.subscripts.iter().map(|each| each.known().cloned()).collect()
    }

    fn products(&self) -> Vec<Atom> {
        let atoms = self.point().unwrap_or_default().into_iter().flat_map(|at| at.terms().to_vec());
        let is_case =
            |atom: &Atom| matches!(atom, Atom::Product { .. }) && atom.any_var(|v| self.moves(v));
        atoms.map(|term| term.0).filter(is_case).collect()
    }

    pub fn can_gather(&self) -> bool {
        let count = |atom: &Atom| if let Atom::Product { count, .. } = atom { *count } else { 1 };
        let cases = self.products().iter().map(count).fold(1, i64::saturating_mul);
        self.nest.domain.reads.is_empty() && self.point().is_some() && cases <= MOST_CASES
    }

    fn cases(&self) -> Vec<Flow> {
        let Some(atom) = self.products().into_iter().next() else { return vec![self.clone()] };
        let Atom::Product { small, count, by } = &atom else { return Vec::new() };
        let case = |factor: i64| {
            let above = Cond::constant(factor == 0) | Cond::at_most(factor, &**small);
            let below = Cond::constant(factor == count - 1) | Cond::at_most(&**small, factor);
            let with =
                |at: &Aff| Subscript::Proved(replace(at, &atom, &(Aff::from(&**by) * factor)));
            let subscripts = self.point().unwrap_or_default().iter().map(with).collect();
            Flow { subscripts, nest: self.nest.with(Vec::new(), above & below), ..self.clone() }
        };
        (0..*count).flat_map(|factor| case(factor).cases()).collect()
    }
}

impl Editor<'_> {
    /// Where a flow reaches the element at `point`.
    pub(super) fn reached(&self, flow: &Flow, point: &[Aff]) -> Cond {
        let known = Vec::from_iter(flow.subscripts.iter().map(|each| each.known().cloned()));
        self.image(&flow.nest.domain.cond, &known, point, &|var| flow.moves(var))
    }

    /// The loop that stands for each axis, by preference one that is no reduction's.
    pub(super) fn axis_loops(&mut self, flows: &[Flow]) -> Vec<Option<Var>> {
        let is_outer = |var: Var| !flows.iter().any(|flow| flow.terms().contains(&var));
        let mut found = vec![None; flows[0].subscripts.len()];
        for flow in flows.iter().flat_map(|flow| flow.cases().into_iter().next()) {
            let own = flow.point().unwrap_or_default();
            let solved = self.preimage(&flow.nest.domain.loops, &Cond::TRUE, &own, &own).solved;
            for (known, new) in found.iter_mut().zip(solved) {
                if known.is_none_or(|old| !is_outer(old) && new.is_some_and(is_outer)) {
                    *known = new;
                }
            }
        }
        found
    }

    /// All that the flows add to the element at `point`, where `known` holds.
    pub(super) fn gathered(
        &mut self,
        flows: &[Flow],
        point: &[Aff],
        known: &Cond,
        ty: Type,
    ) -> Expr {
        let mut terms: Vec<Term> = Vec::new();
        for flow in flows.iter().flat_map(Flow::cases) {
            let Some(new) = self.term(&flow, point, known) else { continue };
            let alike = terms.iter_mut().find_map(|old| Some((new.in_loops_of(old)?, old)));
            match alike {
                Some((value, old)) => old.value = add(old.value.clone(), value),
                None => terms.push(new),
            }
        }
        let each = terms
            .into_iter()
            .map(|term| where_holds(term.cond.clone(), self.summed(term, point, known)));
        each.fold(constant(0.0, ty, self.span), add)
    }

    fn term(&mut self, flow: &Flow, point: &[Aff], known: &Cond) -> Option<Term> {
        let Domain { loops, cond, .. } = &flow.nest.domain;
        let mut found = self.preimage(loops, cond, &flow.point()?, point);
        if self.solver.is_empty(&(known.clone() & found.cond.clone())) {
            return None;
        }
        let guarded = flow
            .nest
            .guards
            .iter()
            .cloned()
            .rfold(flow.value.clone(), |v, guard| or_zero(guard, v));
        let mut value = self.with_fresh_reductions(&guarded);
        value.substitute(&renaming(&found.values));

        // A sum takes the name of the reduction whose place it has.
        let taken =
            Vec::from_iter(point.iter().filter_map(Aff::as_var).map(|var| self.name_of(var)));
        let mut spare = found.solved.iter().flatten().filter(|var| flow.terms().contains(var));
        let spare =
            spare.rfind(|var| !taken.contains(&self.name_of(**var))).map(|var| self.name_of(*var));
        let mut names: Vec<String> = Vec::new();
        for each in &mut found.left {
            let own = spare.clone().filter(|_| is_short(each)).unwrap_or(self.name_of(each.var));
            names.push(unused(&own, |name| taken.iter().chain(&names).any(|other| other == name)));
            let renamed = [(each.var, Aff::from(self.program.vars.fresh(&names[names.len() - 1])))];
            value.substitute(&renaming(&renamed));
            found.cond = found.cond.substitute(&renaming(&renamed));
            each.var = renamed[0].1.as_var()?;
        }

        // A short loop keeps its whole range, so that it can be unrolled.
        let (short, long): (Vec<Loop>, Vec<Loop>) = found.left.into_iter().partition(is_short);
        let has = |part: &Cond, loops: &[Loop]| {
            part.any_var(|var| loops.iter().any(|each| each.var == var))
        };
        let (of_long, rest): (Vec<Cond>, Vec<Cond>) =
            found.cond.conjuncts().iter().cloned().partition(|part| has(part, &long));
        let (of_short, outer): (Vec<Cond>, Vec<Cond>) =
            rest.into_iter().partition(|part| has(part, &short));
        let cond = self.solver.simplify(&Cond::all(outer), known);
        let whole = Cond::all(short.iter().map(Loop::set));
        let known = known.clone() & cond.clone() & whole.clone();
        let of_long = self.solver.simplify(&Cond::all(of_long), &known);
        let of_short = self.solver.simplify(&Cond::all(of_short), &(known & of_long.clone()));
        let vars = Vec::from_iter(long.iter().map(|each| each.var));
        let long = self.loops(&vars, &of_long).expect("finitely many iterations read an element");
        let domain =
            Domain { loops: [short, long].concat(), cond: whole & of_long, reads: Vec::new() };
        Some(Term { cond, domain, value: where_holds(of_short, value) })
    }

    /// With the factors that all its terms have outside it.
    fn summed(&self, Term { cond, domain, value }: Term, point: &[Aff], known: &Cond) -> Expr {
        let (vars, value) =
            (domain.vars(), self.tidied(&value, point.last().and_then(Aff::as_var)));
        let mut rest = Product::of(&value);
        let mut outside =
            rest.split_off(|factor| !self.free_vars(factor).iter().any(|var| vars.contains(var)));
        if vars.is_empty() || is_zero(&value) {
            return value;
        }
        // Without a term, a factor may be out of bounds or infinite.
        let has_terms = self.solver.project(&domain.cond, &|var| vars.contains(&var));
        let has_terms = self.solver.simplify(&has_terms, &(known.clone() & cond));
        for factor in outside.above.iter_mut().chain(&mut outside.below) {
            *factor = choose(has_terms.clone(), factor.clone(), like(1.0, factor));
        }
        outside.above.push(reduce(ReduceOp::Sum, domain, rest.expr()));
        outside.expr()
    }
}

impl Term {
    /// Its value in the other's variables, if they run over the same points.
    fn in_loops_of(&self, other: &Term) -> Option<Expr> {
        let (mine, theirs) = (self.domain.vars(), other.domain.vars());
        let pairs =
            Vec::from_iter(mine.iter().copied().zip(theirs.iter().map(|var| Aff::from(*var))));
        let parts = |cond: &Cond| std::collections::BTreeSet::from_iter(cond.conjuncts().to_vec());
        let is_alike = mine.len() == theirs.len()
            && parts(&self.cond) == parts(&other.cond)
            && parts(&self.domain.cond.substitute(&renaming(&pairs))) == parts(&other.domain.cond);
        let mut value = is_alike.then(|| self.value.clone())?;
        value.substitute(&renaming(&pairs));
        Some(value)
    }
}
