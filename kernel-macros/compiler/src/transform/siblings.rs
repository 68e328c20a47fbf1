//! The directive that has neighbouring statements make their reductions in one pass.

use super::{Transformation, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Scope, Sharing, Stage};
use crate::script::Directive;
use crate::tree::{Holds, Role};
use kernel_ir::{Access, Aff, Assignment, Domain, Expr, ExprKind, Manner, Work};

pub const FUSE_REDUCTIONS: Transformation = Transformation {
    name: "fuse_reductions",
    usage: "fuse_reductions([mean_x, mean_y])",
    args: 1..=1,
    options: &[],
    lists: &[0],
    apply,
};

/// Visits the reductions that always run and are inside no other, nor in a rule.
fn each_plain(expr: &mut Expr, visit: &mut dyn FnMut(&mut Expr)) {
    match expr.kind {
        ExprKind::Reduce(_) => visit(expr),
        ExprKind::Op(..) => expr.children_mut().into_iter().for_each(|own| each_plain(own, visit)),
        _ => {}
    }
}

fn is_alike(a: &Domain, b: &Domain) -> bool {
    a.vars() == b.vars() && a.cond == b.cond && a.reads.is_empty() && b.reads.is_empty()
}

/// A statement's reductions over the same loops as the first of the statement `first`.
pub fn fusable_reductions(plan: &Plan, first: usize, at: usize) -> Vec<Expr> {
    let all = |stage: &Stage| {
        let mut found = Vec::new();
        for mut each in stage.work.assignments.iter().map(|each| each.value.clone()) {
            each_plain(&mut each, &mut |sum| found.push(sum.clone()));
        }
        found
    };
    let (leader, stage) = (&plan.stages[first], &plan.stages[at]);
    let is_plain = stage.scope.is_none()
        && stage.work.guards.is_empty()
        && stage.work.manner == Manner::Plain
        && is_alike(&leader.domain, &stage.domain);
    let (model, mut found) = (all(leader).into_iter().next(), all(stage));
    found.retain(|sum| match (&sum.kind, model.as_ref().map(|model| &model.kind)) {
        (ExprKind::Reduce(own), Some(ExprKind::Reduce(model))) => {
            is_plain && is_alike(&own.domain, &model.domain)
        }
        _ => false,
    });
    found
}

fn apply(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let (mut stages, blame) = (select::statements(plan, &directive.args[0])?, directive.span);
    stages.sort_unstable();
    stages.dedup();
    let sums = Vec::from_iter(stages.iter().map(|at| fusable_reductions(plan, stages[0], *at)));
    if stages.len() < 2 || sums.iter().any(Vec::is_empty) {
        let message = "this takes two or more statements with the same loops, and reductions over the same loops";
        return Err(Diagnostic::error(blame, message)
            .help("a reduction in a rule or under a condition does not count"));
    }
    let (leader, mut work) = (plan.stages[stages[0]].clone(), Work::default());
    let params = leader.domain.vars();
    for (at, sums) in stages.iter().zip(sums) {
        let name = format!("{}_sum", plan.name(plan.stages[*at].work.assignments[0].target.array));
        for written in sums {
            let mut value = written.clone();
            if let ExprKind::Reduce(sum) = &mut value.kind {
                sum.domain.loops.iter_mut().for_each(|each| _ = each.blame.get_or_insert(blame));
            }
            let holds = Holds::Value { params: params.clone(), value: value.clone() };
            let buffer = plan.add_buffer(&name, value.ty, holds, blame);
            let target = Access::new(buffer, params.iter().map(|var| Aff::from(*var)), value.span);
            for each in &mut plan.stages[*at].work.assignments {
                each_plain(&mut each.value, &mut |sum| {
                    if *sum == written {
                        *sum = Expr::load(target.clone(), value.ty);
                    }
                });
            }
            work.assignments.push(Assignment { target, value, atomic: None });
        }
    }
    for var in params.iter().filter(|var| leader.sharing(**var).is_none()) {
        let together = (*var, Sharing::Together(plan.fresh_sharing_key()));
        for at in &stages {
            plan.stages[*at].shared_loops.retain(|own| own.0 != *var);
            plan.stages[*at].shared_loops.push(together);
        }
    }
    let producer = Stage {
        scope: Some(Scope { loops: params, ..Scope::default() }),
        priorities: leader.priorities,
        ..Stage::new(Role::Fill, leader.domain, work, blame)
    };
    plan.stages.insert(stages[0], producer);
    Ok(())
}
