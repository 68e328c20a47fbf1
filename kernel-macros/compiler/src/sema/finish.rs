//! The second walk over an expression, once its statement's indices are known.

use super::context::{Context, Res};
use super::index_math::within_limit;
use super::ranges::{Entering, IndexScope, lookup};
use super::reductions::Binder;
use super::rules::Shortcut;
use super::values::{as_cond, holds};
use crate::analysis::implied;
use crate::diagnostics::Diagnostic;
use crate::limits;
use crate::syntax::too_deep;
use kernel_ir::{Aff, Atom, Cond, Expr, ExprKind, Op, Reduction};

fn height(expr: &Expr) -> usize {
    expr.fold(&mut |_, below| 1 + below.into_iter().max().unwrap_or(0))
}

impl IndexScope {
    /// `aff` with rule parameters replaced by their arguments.
    pub fn resolve(&self, aff: &Aff) -> Aff {
        if self.params.is_empty() {
            return aff.clone();
        }
        within_limit(aff.substitute(&|var| lookup(&self.params, var)))
    }

    /// This scope, where `test` also came out as `outcome`.
    pub fn given(&self, test: &Expr, outcome: bool) -> IndexScope {
        let mut scope = self.clone();
        scope.known.push(implied(test, outcome).substitute(&|var| lookup(&self.params, var)));
        scope.data_decides |= as_cond(test).is_none();
        scope
    }
}

impl Context<'_> {
    /// Finishes a whole expression of a statement.
    pub fn finish_root(&mut self, expr: &mut Expr, scope: &IndexScope) -> Res<()> {
        if height(expr) > limits::EXPRESSION_DEPTH {
            return Err(self.report(too_deep(self.statement.span)));
        }
        self.finish(expr, scope)
    }

    pub fn finish(&mut self, expr: &mut Expr, scope: &IndexScope) -> Res<()> {
        match &mut expr.kind {
            ExprKind::Index(aff) => *aff = self.tidy(aff, scope),
            ExprKind::Holds(cond) => *expr = holds(self.tidy_cond(cond, scope), expr.span),
            ExprKind::Load(access) => {
                self.finish_access(access, false, scope)?;
                self.forward(expr, scope);
                self.open_position(expr);
            }
            ExprKind::If(parts) => {
                let [test, then, otherwise] = &mut **parts;
                self.finish(test, scope)?;
                let then = self.finish(then, &scope.given(test, true));
                return self.finish(otherwise, &scope.given(test, false)).and(then);
            }
            ExprKind::Reduce(reduction) => return self.finish_reduction(reduction, scope),
            ExprKind::Op(Op::Operand(which), of) if !of.is_empty() => {
                self.finish(&mut of[0], scope)?;
                *expr = self.finish_extreme(of.remove(0), (*which).into(), scope)?;
            }
            ExprKind::Rule(rule) => return self.finish_rule(rule, scope),
            _ => {
                return self
                    .each(expr.children_mut(), |context, child| context.finish(child, scope))
                    .map(drop);
            }
        }
        Ok(())
    }

    fn finish_reduction(&mut self, reduction: &mut Reduction, scope: &IndexScope) -> Res<()> {
        let mut scope = scope.clone();
        let (mut entering, mut outer) = (Vec::new(), Vec::new());
        for written in reduction.domain.vars() {
            let binder = self.body.binders[&written].clone();
            self.warn_of_lookalikes(&binder, &scope);
            // A rule's body is one text, however often it is finished.
            let is_taken = match self.expression.finishing.is_empty() {
                true => binder.taken,
                false => scope.loops.iter().any(|each| each.var == written),
            };
            let var = if is_taken { self.fresh_like(written) } else { written };
            self.body.binders.entry(written).and_modify(|binder| binder.taken = true);
            if var != written {
                scope.renamed.push((written, var));
            }
            entering.push(Entering { declared: binder.declared, var, span: binder.span });
            outer = binder.outer;
        }
        outer.iter_mut().for_each(|pair| pair.1 = lookup(&scope.renamed, pair.1).unwrap_or(pair.1));
        reduction.domain = self.enter(&mut scope, &entering, Some(&outer))?;
        reduction.origin = entering.iter().map(|index| index.var.into()).collect();
        self.finish(&mut reduction.body, &scope)
    }

    /// In `f(i) := sum(j, …)` under `j < i`, the parameter looks like the bound but is not.
    fn warn_of_lookalikes(&mut self, binder: &Binder, scope: &IndexScope) {
        for (index, value) in &binder.lookalikes {
            let actual = lookup(&binder.outer, *index).unwrap_or(*index);
            let actual = lookup(&scope.renamed, actual).unwrap_or(actual);
            if value.as_ref().map(|value| scope.resolve(&self.tidy(value, scope)))
                != Some(actual.into())
            {
                let (name, index) = (self.name_of(binder.declared), self.name_of(*index));
                let message = format!(
                    "the range of `{name}` depends on the index `{index}`, not on the parameter of that name"
                );
                let help = format!(
                    "rename the parameter; to bound `{name}` by it, test that with `if` in the term"
                );
                self.report(Diagnostic::warning(binder.span, message).help(help));
            }
        }
    }

    /// `aff` in its final variables, without the cases that cannot arise here.
    pub fn tidy(&mut self, aff: &Aff, scope: &IndexScope) -> Aff {
        if scope.renamed.is_empty() && aff.terms().iter().all(|term| matches!(term.0, Atom::Var(_)))
        {
            return aff.clone();
        }
        aff.terms().iter().fold(Aff::from(aff.constant), |sum, (atom, coefficient)| {
            let value = match atom {
                Atom::Var(var) => lookup(&scope.renamed, *var).unwrap_or(*var).into(),
                Atom::Floor(inner, divisor) => self.tidy(inner, scope).div_floor(*divisor),
                Atom::Product { small, count, by } => {
                    let (small, by) = (self.tidy(small, scope), self.tidy(by, scope));
                    let factor = scope.resolve(&small);
                    let shortcut = if self.proves_non_negative(scope, &-factor.clone()) {
                        Shortcut::Least
                    } else if self.proves_non_negative(scope, &(factor - (count - 1))) {
                        Shortcut::Greatest
                    } else {
                        Shortcut::None
                    };
                    match self.agree_on(shortcut) {
                        Shortcut::Least => Aff::ZERO,
                        Shortcut::Greatest => by * (count - 1),
                        _ => Aff::product(small, *count, by),
                    }
                }
            };
            sum.add_scaled(&value, *coefficient)
        })
    }

    fn tidy_cond(&mut self, cond: &Cond, scope: &IndexScope) -> Cond {
        match cond {
            Cond::NonNegative(aff) => Cond::non_negative(self.tidy(aff, scope)),
            Cond::Zero(aff) => Cond::zero(self.tidy(aff, scope)),
            Cond::And(parts) => Cond::all(parts.iter().map(|part| self.tidy_cond(part, scope))),
            Cond::Or(parts) => Cond::any(parts.iter().map(|part| self.tidy_cond(part, scope))),
        }
    }
}
