//! Rules that get a launch of their own, and scratch memory for all their values.

use super::axes::{extent, is_long};
use super::draft::Draft;
use crate::diagnostics::Result;
use crate::plan::Plan;
use kernel_ir::{Domain, Expr, ExprKind, Var};

/// Which loops count, both as a rule's cost and as what repeats it.
#[derive(Clone, Copy, PartialEq)]
pub enum Loops {
    Long,
    All,
}

/// Stores each rule with a reduction that a loop would evaluate over and over. Says if any was.
pub fn store_repeated(draft: &mut Draft, loops: Loops) -> Result<bool> {
    let before = draft.directives.len();
    while let Some(rule) = (Search { plan: &draft.plan, loops }).repeated_rule() {
        draft.emit("precompute", vec![rule.into()], vec![("space", "global".into())])?;
    }
    Ok(draft.directives.len() > before)
}

struct Search<'a> {
    plan: &'a Plan<'a>,
    loops: Loops,
}

impl Search<'_> {
    fn counted(&self, domain: &Domain) -> Vec<Var> {
        let mut vars = domain.vars();
        vars.retain(|var| {
            self.loops == Loops::All || is_long(extent(self.plan, &domain.cond, *var))
        });
        vars
    }

    fn repeated_rule(&self) -> Option<String> {
        let stages = self.plan.stages.iter();
        let mut free =
            stages.filter(|stage| stage.scope.is_none() && stage.shared_loops.is_empty());
        free.find_map(|stage| {
            let mut outer = self.counted(&stage.domain);
            stage.work.exprs().into_iter().find_map(|expr| self.find(expr, &mut outer))
        })
    }

    fn find(&self, expr: &Expr, outer: &mut Vec<Var>) -> Option<String> {
        let outside = outer.len();
        match &expr.kind {
            ExprKind::Rule(rule) => {
                let mut heavy = false;
                rule.body.walk(&mut |inner| {
                    let ExprKind::Reduce(reduction) = &inner.kind else { return };
                    heavy |= !self.counted(&reduction.domain).is_empty();
                });
                let repeats =
                    outer.iter().any(|var| !rule.args.iter().any(|arg| arg.mentions(*var)));
                if !heavy || repeats {
                    return heavy.then(|| rule.name.clone());
                }
                let pairs = rule.params.iter().zip(&rule.args);
                let moving = pairs.filter(|(_, arg)| arg.any_var(|var| outer.contains(&var)));
                return self.find(&rule.body, &mut moving.map(|(param, _)| *param).collect());
            }
            ExprKind::Reduce(reduction) => outer.extend(self.counted(&reduction.domain)),
            _ => {}
        }
        let found = expr.children().into_iter().find_map(|child| self.find(child, outer));
        outer.truncate(outside);
        found
    }
}
