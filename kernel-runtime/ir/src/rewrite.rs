//! Walking and rewriting expressions.

use crate::{
    Access, Aff, Domain, Expr, ExprKind, RuleEdits, RuleKey, RuleUse, Subscript, Substitution, Var,
    Work,
};
use std::collections::BTreeSet;
use std::ops::Deref;

/// The direct subexpressions, by shared or by unique reference.
macro_rules! children {
    ($kind:expr, $iter:ident, $checked:ident, $rule:ident, $($reference:tt)+) => {
        match $kind {
            ExprKind::Literal(_) | ExprKind::Index(_) | ExprKind::Holds(_) | ExprKind::Scalar(_) => {
                Vec::new()
            }
            ExprKind::Load(access) => access.$checked(),
            ExprKind::Op(_, operands) => operands.$iter().collect(),
            ExprKind::If(parts) => parts.$iter().collect(),
            ExprKind::Reduce(reduction) => {
                let reads = reduction.domain.reads.$iter().map(|read| $($reference)+ read.value);
                reads.chain([$($reference)+ reduction.body]).collect()
            }
            ExprKind::Rule(rule) => vec![$($reference)+ RuleUse::$rule(rule).body],
        }
    };
}

impl Expr {
    pub fn children(&self) -> Vec<&Expr> {
        children!(&self.kind, iter, checked, deref, &)
    }

    /// A rule's body becomes the use's own copy.
    pub fn children_mut(&mut self) -> Vec<&mut Expr> {
        children!(&mut self.kind, iter_mut, checked_mut, rule_mut, &mut)
    }

    /// Visits this and everything in it, parents first, and each rule's body only once.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        self.walk_with(&mut BTreeSet::new(), visit);
    }

    fn walk_with<'a>(&'a self, seen: &mut BTreeSet<RuleKey>, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        if !matches!(&self.kind, ExprKind::Rule(used) if !seen.insert(used.key())) {
            for child in self.children() {
                child.walk_with(seen, visit);
            }
        }
    }

    /// The same. An edit to a rule's body must not depend on where the rule is used.
    pub fn walk_mut(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        self.rewrite(&mut |expr| {
            visit(expr);
            true
        });
    }

    /// As [`walk_mut`](Expr::walk_mut), but goes into an expression only if `visit` says to.
    pub fn rewrite(&mut self, visit: &mut dyn FnMut(&mut Expr) -> bool) {
        self.rewrite_with(&mut RuleEdits::default(), visit);
    }

    fn rewrite_with(&mut self, edits: &mut RuleEdits, visit: &mut dyn FnMut(&mut Expr) -> bool) {
        if !visit(self) {
            return;
        }
        if let ExprKind::Rule(used) = &mut self.kind {
            return edits.apply(used, (), |edits, rule| rule.body.rewrite_with(edits, visit));
        }
        for child in self.children_mut() {
            child.rewrite_with(edits, visit);
        }
    }

    /// Replaces variables. The caller keeps those that reductions bind from being captured.
    pub fn substitute(&mut self, with: Substitution) {
        match &mut self.kind {
            ExprKind::Index(aff) => *aff = aff.substitute(with),
            ExprKind::Holds(cond) => *cond = cond.substitute(with),
            ExprKind::Load(access) => access.substitute(with),
            ExprKind::Rule(rule) => substitute_all(&mut rule.args, with),
            ExprKind::Reduce(reduction) => {
                reduction.domain.substitute(with);
                substitute_all(&mut reduction.origin, with);
                reduction.body.substitute(with);
            }
            _ => self.children_mut().into_iter().for_each(|child| child.substitute(with)),
        }
    }

    /// Replaces each of `params` by its place in `args`.
    pub fn bind(&mut self, params: &[Var], args: &[Aff]) {
        self.substitute(&|var| params.iter().position(|p| *p == var).map(|at| args[at].clone()));
    }
}

fn substitute_all(affs: &mut [Aff], with: Substitution) {
    affs.iter_mut().for_each(|aff| *aff = aff.substitute(with));
}

impl Access {
    /// The expressions of the checked subscripts.
    pub fn checked(&self) -> Vec<&Expr> {
        let checked = self.subscripts.iter().filter_map(|subscript| match subscript {
            Subscript::Checked(expr) => Some(expr),
            Subscript::Proved(_) => None,
        });
        checked.collect()
    }

    pub fn checked_mut(&mut self) -> Vec<&mut Expr> {
        let checked = self.subscripts.iter_mut().filter_map(|subscript| match subscript {
            Subscript::Checked(expr) => Some(expr),
            Subscript::Proved(_) => None,
        });
        checked.collect()
    }

    pub fn substitute(&mut self, with: Substitution) {
        for subscript in self.subscripts.iter_mut().chain(&mut self.cell) {
            match subscript {
                Subscript::Proved(aff) => *aff = aff.substitute(with),
                Subscript::Checked(expr) => expr.substitute(with),
            }
        }
    }
}

impl Domain {
    /// Replaces variables in the constraints and reads; the list of loops keeps its variables.
    pub fn substitute(&mut self, with: Substitution) {
        for each in &mut self.loops {
            each.start = each.start.substitute(with);
            each.end = each.end.substitute(with);
        }
        self.cond = self.cond.substitute(with);
        self.reads.iter_mut().for_each(|read| read.value.substitute(with));
    }
}

impl Work {
    /// The guards, then each assignment's value and checked subscripts.
    pub fn exprs(&self) -> Vec<&Expr> {
        let mut exprs: Vec<&Expr> = self.guards.iter().collect();
        for assignment in &self.assignments {
            exprs.push(&assignment.value);
            exprs.extend(assignment.target.checked());
        }
        exprs
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let mut exprs: Vec<&mut Expr> = self.guards.iter_mut().collect();
        for assignment in &mut self.assignments {
            exprs.push(&mut assignment.value);
            exprs.extend(assignment.target.checked_mut());
        }
        exprs
    }

    pub fn substitute(&mut self, with: Substitution) {
        self.guards.iter_mut().for_each(|guard| guard.substitute(with));
        for assignment in &mut self.assignments {
            assignment.target.substitute(with);
            assignment.value.substitute(with);
        }
    }
}
