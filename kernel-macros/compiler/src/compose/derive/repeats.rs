//! Makes a long sum once where several statements have it, and a brief one once in a long one's term.

use super::flows::is_brief;
use crate::compose::blocks::{Nest, is_exit};
use crate::compose::editor::{Editor, exprs_mut, is_long, renaming, writes};
use crate::compose::values::{add, wide};
use kernel_ir::{Expr, ExprKind, Manner, ReduceOp, Reduction, Statement};

/// The long reductions that a statement's value is sure to make.
fn sums(statement: &mut Statement) -> Vec<&mut Expr> {
    fn within(expr: &mut Expr) -> Vec<&mut Expr> {
        match &expr.kind {
            ExprKind::Reduce(sum) if is_long(sum) && sum.domain.reads.is_empty() => vec![expr],
            ExprKind::Op(..) => expr.children_mut().into_iter().flat_map(within).collect(),
            _ => Vec::new(),
        }
    }
    match &mut statement.work.assignments[..] {
        [store] if statement.work.guards.is_empty() && statement.work.manner == Manner::Plain => {
            within(&mut store.value)
        }
        _ => Vec::new(),
    }
}

impl Editor<'_> {
    fn is_same_sum(&self, a: &Expr, b: &Expr) -> bool {
        let (ExprKind::Reduce(mine), ExprKind::Reduce(theirs)) = (&a.kind, &b.kind) else {
            return false;
        };
        let pairs = Vec::from_iter(mine.domain.vars().into_iter().zip(theirs.domain.point()));
        let Reduction { op, mut body, domain, .. } = Reduction::clone(mine);
        body.substitute(&renaming(&pairs));
        let cond = domain.cond.substitute(&renaming(&pairs));
        (op, domain.loops.len(), &body) == (theirs.op, theirs.domain.loops.len(), &theirs.body)
            && self.solver.implies(&cond, &theirs.domain.cond)
            && self.solver.implies(&theirs.domain.cond, &cond)
    }

    pub(super) fn share_sums(&mut self) {
        let mut statements = std::mem::take(&mut self.program.statements);
        let mut first = 0;
        while first < statements.len() {
            let own =
                Vec::from_iter(sums(&mut statements[first]).into_iter().map(|sum| sum.clone()));
            for sum in own {
                first += self.share(&mut statements, first, sum);
            }
            first += 1;
        }
        for expr in statements.iter_mut().flat_map(exprs_mut) {
            expr.rewrite(&mut |expr| match &mut expr.kind {
                ExprKind::Reduce(outer) if is_long(outer) => {
                    outer.body.walk_mut(&mut |inner| self.write_out(inner));
                    false
                }
                _ => true,
            });
        }
        self.program.statements = statements;
    }

    /// A derivative repeats a rule such as a distance many times. As plain terms, the repeats are
    /// common subexpressions, where loops would each be run.
    fn write_out(&self, expr: &mut Expr) {
        let ExprKind::Reduce(sum) = &expr.kind else { return };
        let [each] = &sum.domain.loops[..] else { return };
        if sum.op == ReduceOp::Sum
            && is_brief(sum)
            && sum.domain.reads.is_empty()
            && [sum.body.ty, wide(expr.ty)] == [expr.ty; 2]
            && let Some((start, end)) = each.start.as_constant().zip(each.end.as_constant())
            && self.solver.implies(&each.set(), &sum.domain.cond)
        {
            let term = |at: i64| {
                let mut term = sum.body.clone();
                term.bind(&[each.var], &[at.into()]);
                term
            };
            if let Some(total) = (start..end).map(term).reduce(add) {
                *expr = total;
            }
        }
    }

    /// Gives the number of statements that it puts before the first.
    fn share(&mut self, statements: &mut Vec<Statement>, first: usize, sum: Expr) -> usize {
        let (nest, store) =
            (Nest::of(&statements[first]), statements[first].work.assignments[0].clone());
        let alone = nest.assign(store.target.clone(), sum.clone());
        let mut others = Vec::new();
        for at in first + 1..statements.len() {
            let Statement { blocks, domain, .. } = statements[at].clone();
            if (&blocks, domain.vars(), &domain.reads)
                == (&nest.blocks, nest.domain.vars(), &nest.domain.reads)
                && sums(&mut statements[at]).iter().any(|other| self.is_same_sum(other, &sum))
                && self.solver.implies(&domain.cond, &nest.domain.cond)
                && !statements[first..at].iter().any(is_exit)
                && !self.may_change(&alone, &statements[first..=at])
            {
                others.push(at);
            }
        }
        if others.is_empty() {
            return 0;
        }
        let array = self.program.array(store.target.array).clone();
        let is_stored = array.is_temporary()
            && store.value == sum
            && store.target.point() == Some(nest.domain.point())
            && statements.iter().filter(|each| writes(each, store.target.array)).count() == 1;
        let held = match is_stored {
            true => store.target,
            false => self.value_over(&format!("{}_part", array.name), sum.ty, &nest.domain),
        };
        for at in others.into_iter().chain((!is_stored).then_some(first)) {
            let same =
                sums(&mut statements[at]).into_iter().filter(|other| self.is_same_sum(other, &sum));
            same.for_each(|other| *other = Expr::load(held.clone(), sum.ty));
        }
        statements.splice(first..first, (!is_stored).then(|| nest.assign(held, sum)));
        usize::from(!is_stored)
    }
}
