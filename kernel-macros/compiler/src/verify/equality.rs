//! Whether two expressions have one value, once each load of a buffer is what it names.

use super::Checker;
use super::nests::LeafNest;
use crate::analysis::{implied, sites};
use crate::tree::Holds;
use kernel_ir::{
    Access, Aff, ArrayId, Cond, DataRead, Expr, ExprKind, Reduction, RuleKey, Subscript, Var,
};
use std::rc::Rc;

/// Values for the free variables of an expression. Any other variable stands for itself.
#[derive(Clone, Default)]
pub struct Bindings(Rc<Vec<(Var, Aff)>>);

impl Bindings {
    pub fn with(&self, more: impl IntoIterator<Item = (Var, Aff)>) -> Bindings {
        Bindings(Rc::new(self.0.iter().cloned().chain(more).collect()))
    }

    pub fn of(vars: &[Var], values: impl IntoIterator<Item = Aff>) -> Bindings {
        Bindings(Rc::new(vars.iter().copied().zip(values).collect()))
    }

    pub fn get(&self, var: Var) -> Option<Aff> {
        self.0.iter().rev().find(|(bound, _)| bound.0 == var.0).map(|(_, value)| value.clone())
    }

    pub fn aff(&self, aff: &Aff) -> Aff {
        if self.0.is_empty() { aff.clone() } else { aff.substitute(&|var| self.get(var)) }
    }

    pub fn cond(&self, cond: &Cond) -> Cond {
        cond.substitute(&|var| self.get(var))
    }
}

type Term<'a> = (&'a Expr, Bindings);

/// A reduction merged with the partial reductions that it combines.
struct Flat<'a> {
    /// Each loop's own variable, and the one that stands for it.
    loops: Vec<(Var, Var)>,
    set: Cond,
    origin: Vec<Aff>,
    body: Term<'a>,
}

impl Flat<'_> {
    fn binds(&self, var: Var) -> bool {
        self.loops.iter().any(|(_, fresh)| *fresh == var)
    }
}

/// Compares what a leaf computes, on the left, with what it should, on the right.
pub struct Comparison<'c, 'a> {
    checker: &'c Checker<'a>,
    /// What holds where the expressions in hand run.
    context: Cond,
    /// The bounds that have been read from arrays.
    reads: Vec<(Var, Term<'a>)>,
    /// Pairs of rules, and a point at which they agree wherever the context holds.
    equal_uses: Vec<([RuleKey; 2], Vec<Aff>)>,
}

impl<'c, 'a> Comparison<'c, 'a> {
    pub fn at(checker: &'c Checker<'a>, nest: &LeafNest<'a>) -> Self {
        let reads = nest.reads().map(|read| (read.var, (&read.value, Bindings::default())));
        Comparison {
            checker,
            context: nest.set.clone(),
            reads: reads.collect(),
            equal_uses: Vec::new(),
        }
    }

    pub fn exprs(&mut self, given: &'a Expr, meant: &'a Expr, bindings: &Bindings) -> bool {
        self.same((given, Bindings::default()), (meant, bindings.clone()))
    }

    pub fn targets(&mut self, given: &'a Access, meant: &'a Access, bindings: &Bindings) -> bool {
        self.same_access((given, &Bindings::default()), (meant, bindings))
    }

    /// Binds each read to a known one with the same value, or else to a new unknown.
    pub fn bind_reads(&mut self, reads: &'a [DataRead], mut bindings: Bindings) -> Bindings {
        for read in reads {
            let value = (&read.value, bindings.clone());
            let mut known = self.reads.clone();
            known.sort_by_key(|(var, _)| *var != read.var);
            let found = known.into_iter().find(|(_, term)| self.same(term.clone(), value.clone()));
            let var = found.map_or_else(|| self.checker.variables.fresh(), |(var, _)| var);
            self.reads.push((var, value));
            bindings = bindings.with([(read.var, var.into())]);
        }
        bindings
    }

    /// The value that a rule or a load of a buffer names, with that buffer.
    fn unfold(&self, (expr, bindings): &Term<'a>) -> Option<(Option<ArrayId>, Term<'a>)> {
        match &expr.kind {
            ExprKind::Rule(rule) => {
                let args = rule.args.iter().map(|arg| bindings.aff(arg));
                Some((None, (&rule.body, Bindings::of(&rule.params, args))))
            }
            ExprKind::Load(access) => match self.checker.holds(access.array)? {
                Holds::Value { params, value } => {
                    let point = access.subscripts.iter().filter_map(Subscript::known);
                    let bindings = Bindings::of(params, point.map(|aff| bindings.aff(aff)));
                    Some((Some(access.array), (value, bindings)))
                }
                Holds::Copy(_) | Holds::Updates(..) => None,
            },
            _ => None,
        }
    }

    /// Rules used at one point are compared once, or a chain of them would be written out.
    fn same(&mut self, left: Term<'a>, right: Term<'a>) -> bool {
        let (ExprKind::Rule(a), ExprKind::Rule(b)) = (&left.0.kind, &right.0.kind) else {
            return self.same_unfolded(left, right);
        };
        let args: Vec<Aff> = a.args.iter().map(|arg| left.1.aff(arg)).collect();
        if !b.args.iter().map(|arg| right.1.aff(arg)).eq(args.iter().cloned()) {
            return self.same_unfolded(left, right);
        }
        let pair = ([a.key(), b.key()], args);
        if a.key() == b.key() || self.equal_uses.contains(&pair) {
            return true;
        }
        let same = self.same_unfolded(left, right);
        self.equal_uses.extend(same.then_some(pair));
        same
    }

    fn same_unfolded(&mut self, mut left: Term<'a>, mut right: Term<'a>) -> bool {
        loop {
            match (self.unfold(&left), self.unfold(&right)) {
                (None, None) => break,
                (Some((Some(a), l)), Some((Some(b), r))) if a == b && l.1.0 == r.1.0 => {
                    return true;
                }
                // The later buffer may be defined by the earlier.
                (Some((a, _)), Some((b, inner))) if a < b => right = inner,
                (Some((_, inner)), _) => left = inner,
                (None, Some((_, inner))) => right = inner,
            }
        }
        let ((a, l), (b, r)) = (&left, &right);
        if a.ty != b.ty {
            return false;
        }
        match (&a.kind, &b.kind) {
            (ExprKind::Literal(_) | ExprKind::Scalar(_), _) => a.kind == b.kind,
            (ExprKind::Index(a), ExprKind::Index(b)) => {
                self.follows(Cond::equal(l.aff(a), r.aff(b)))
            }
            (ExprKind::Holds(a), ExprKind::Holds(b)) => self.equivalent(&l.cond(a), &r.cond(b)),
            (ExprKind::Load(a), ExprKind::Load(b)) => self.same_access((a, l), (b, r)),
            (ExprKind::Op(op, a), ExprKind::Op(other, b)) => {
                op == other
                    && a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| self.same((a, l.clone()), (b, r.clone())))
            }
            (ExprKind::If(a), ExprKind::If(b)) if self.same_choice((a, l), (b, r)) => true,
            // Each arm must have the value wherever it is taken, which may be nowhere.
            (ExprKind::If(arms), _) if let ExprKind::Holds(test) = &arms[0].kind => {
                let test = l.cond(test);
                [(1, test.clone()), (2, !test)].into_iter().all(|(arm, taken)| {
                    self.same_where(taken.clone(), (&arms[arm], l.clone()), right.clone())
                        || self.follows(!taken)
                })
            }
            (ExprKind::Reduce(a), ExprKind::Reduce(b)) if a.op == b.op => {
                let known = self.reads.len();
                let same = self.same_reduction((a, l), (b, r));
                self.reads.truncate(known);
                same == Some(true)
            }
            _ => false,
        }
    }

    fn same_choice(
        &mut self,
        (a, l): (&'a [Expr; 3], &Bindings),
        (b, r): (&'a [Expr; 3], &Bindings),
    ) -> bool {
        self.same((&a[0], l.clone()), (&b[0], r.clone()))
            && [(1, true), (2, false)].into_iter().all(|(arm, taken)| {
                let cond = l.cond(&implied(&a[0], taken));
                self.same_where(cond, (&a[arm], l.clone()), (&b[arm], r.clone()))
            })
    }

    /// The first arm of a choice, such as a padded fetch, if it is taken throughout `set`.
    fn sure_arm(&self, (expr, bindings): &Term<'a>, set: &Cond) -> Option<Term<'a>> {
        let ExprKind::If(arms) = &expr.kind else { return None };
        let ExprKind::Holds(test) = &arms[0].kind else { return None };
        self.entails(set, &bindings.cond(test)).then(|| (&arms[1], bindings.clone()))
    }

    fn same_where(&mut self, cond: Cond, left: Term<'a>, right: Term<'a>) -> bool {
        let inner = self.context.clone() & cond;
        let outer = std::mem::replace(&mut self.context, inner);
        let known = self.equal_uses.len();
        let same = self.same(left, right);
        self.equal_uses.truncate(known);
        self.context = outer;
        same
    }

    fn follows(&self, claim: Cond) -> bool {
        claim.is_true() || self.checker.solver.implies(&self.context, &claim)
    }

    fn entails(&self, premise: &Cond, claim: &Cond) -> bool {
        self.checker.solver.implies(&(self.context.clone() & premise.clone()), claim)
    }

    fn equivalent(&self, left: &Cond, right: &Cond) -> bool {
        left == right || (self.entails(left, right) && self.entails(right, left))
    }

    fn same_access(
        &mut self,
        (a, l): (&'a Access, &Bindings),
        (b, r): (&'a Access, &Bindings),
    ) -> bool {
        let array = self.checker.original(a.array);
        if array != self.checker.original(b.array) {
            return false;
        }
        // An argument's proved subscripts are proved again, but a temporary's may be negative.
        let is_argument = !self.checker.tree.arrays[array.0].is_temporary();
        let mut claims = Vec::new();
        let comparable = a.subscripts.iter().zip(&b.subscripts).all(|pair| match pair {
            (Subscript::Checked(a), Subscript::Checked(b)) => {
                self.same((a, l.clone()), (b, r.clone()))
            }
            (a, b) => match (a.known(), b.known(), pair) {
                (Some(a), Some(b), _) => {
                    claims.push(Cond::equal(l.aff(a), r.aff(b)));
                    is_argument || matches!(pair, (Subscript::Proved(_), Subscript::Proved(_)))
                }
                _ => false,
            },
        });
        comparable && self.follows(Cond::all(claims))
    }

    /// Gives each loop a variable: the one that `reuse` has for it, or else a new one.
    fn flatten(
        &mut self,
        (mut reduction, bindings): (&'a Reduction, &Bindings),
        reuse: &[(Var, Var)],
    ) -> Option<Flat<'a>> {
        let body = (&reduction.body, bindings.clone());
        let mut flat = Flat { loops: Vec::new(), set: Cond::TRUE, origin: Vec::new(), body };
        loop {
            let (domain, outer) = (&reduction.domain, flat.body.1.clone());
            // One unknown stands for a read across all the terms, so it must not vary among them.
            if domain.reads.iter().any(|read| varies(&read.value, &outer, &flat)) {
                return None;
            }
            let start = flat.loops.len();
            for var in domain.vars() {
                let reused = reuse.iter().find(|(own, fresh)| *own == var && !flat.binds(*fresh));
                flat.loops
                    .push(reused.copied().unwrap_or_else(|| (var, self.checker.variables.fresh())));
            }
            let loops = flat.loops[start..].iter().map(|(own, fresh)| (*own, Aff::from(*fresh)));
            let inner = self.bind_reads(&domain.reads, outer).with(loops);
            flat.set = flat.set & inner.cond(&domain.set());
            flat.origin = reduction.origin.iter().map(|index| inner.aff(index)).collect();
            flat.body = (&reduction.body, inner);
            if !flat.origin.is_empty() {
                return Some(flat);
            }
            let mut body = flat.body.clone();
            while let Some(inner) = (self.unfold(&body).map(|(_, named)| named))
                .or_else(|| self.sure_arm(&body, &flat.set))
            {
                body = inner;
            }
            match &body.0.kind {
                ExprKind::Reduce(part) if part.op == reduction.op && part.body.ty == body.0.ty => {
                    reduction = part;
                }
                _ => return Some(flat),
            }
            flat.body = body;
        }
    }

    /// Pairs off the terms of two reductions. `origin` only suggests the pairing: that it is one
    /// to one, and that paired terms are equal, is proved.
    fn same_reduction(
        &mut self,
        left: (&'a Reduction, &Bindings),
        right: (&'a Reduction, &Bindings),
    ) -> Option<bool> {
        let left = self.flatten(left, &[])?;
        let alike = self.flatten(right, &left.loops)?;
        if alike.origin == left.origin
            && alike.loops.len() == left.loops.len()
            && alike.loops.iter().all(|(_, var)| left.binds(*var))
        {
            let same_terms = self.equivalent(&left.set, &alike.set);
            return Some(same_terms && self.same_where(left.set, left.body, alike.body));
        }

        let right = self.flatten(right, &[])?;
        let paired = Cond::all_equal(&left.origin, &right.origin);
        let onto = |from: &Flat, to: &Flat| {
            let image =
                self.checker.solver.exists(to.set.clone() & paired.clone(), &|v| to.binds(v));
            self.is_one_to_one(from) && self.entails(&from.set, &image)
        };
        if left.origin.len() != right.origin.len() || !onto(&left, &right) || !onto(&right, &left) {
            return Some(false);
        }
        // Where the right's loops are its origin, substituting keeps subscripts alike in syntax.
        let solved = |var: Var| {
            let at = right.origin.iter().position(|index| index.as_var() == Some(var))?;
            right.binds(var).then(|| left.origin[at].clone())
        };
        let values = right.body.1.0.iter().map(|(var, value)| (*var, value.substitute(&solved)));
        let body = (right.body.0, Bindings::default().with(values));
        let both = left.set.clone() & (right.set.clone() & paired).substitute(&solved);
        Some(self.same_where(both, left.body.clone(), body))
    }

    fn is_one_to_one(&self, flat: &Flat) -> bool {
        let Checker { variables, solver, .. } = self.checker;
        let second = |var: Var| flat.binds(var).then(|| Aff::from(variables.var(var, 1)));
        let named = |var: Var| flat.origin.iter().any(|index| index.as_var() == Some(var));
        let others = flat.loops.iter().map(|(_, var)| *var).filter(|var| !named(*var));
        let differ = Cond::any(others.map(|var| Cond::less(var, variables.var(var, 1))));
        let origin: Vec<Aff> = flat.origin.iter().map(|index| index.substitute(&second)).collect();
        solver.is_empty(&Cond::all([
            differ,
            self.context.clone(),
            flat.set.clone(),
            flat.set.substitute(&second),
            Cond::all_equal(&flat.origin, &origin),
        ]))
    }
}

/// Whether a bound read from an array depends on the loops gathered so far.
fn varies(value: &Expr, bindings: &Bindings, flat: &Flat) -> bool {
    if flat.loops.is_empty() {
        return false;
    }
    // `extract_subst` can make a rule of a bound.
    let mut value = value.clone();
    value.inline_rules();
    let mut found = false;
    let mut look = |aff: &Aff| found |= bindings.aff(aff).any_var(|var| flat.binds(var));
    for site in sites(&value) {
        site.access.subscripts.iter().filter_map(Subscript::known).for_each(&mut look);
    }
    let mut plain = true;
    value.walk(&mut |expr| match &expr.kind {
        ExprKind::Index(aff) => look(aff),
        ExprKind::Holds(_) | ExprKind::Reduce(_) => plain = false,
        _ => {}
    });
    found || !plain
}
