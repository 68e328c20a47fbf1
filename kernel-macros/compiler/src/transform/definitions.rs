//! Directives about rules and temporaries as definitions.
//!
//! Two of them rewrite the statements themselves, which the driver does before there is a plan.

use super::arguments::{members, word};
use super::{Transformation, no_effect, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::Directive;
use kernel_ir::{Expr, ExprKind, Span};

pub const ASSIGNMENT_TO_SUBST: Transformation = Transformation {
    name: "assignment_to_subst",
    usage: "assignment_to_subst(t)",
    args: 1..=usize::MAX,
    options: &[],
    lists: &[0],
    apply: |_, _| Ok(()),
};

pub const COLLECT_COMMON_FACTORS: Transformation = Transformation {
    name: "collect_common_factors_on_increment",
    usage: "collect_common_factors_on_increment(out)",
    ..ASSIGNMENT_TO_SUBST
};

pub const EXPAND_SUBST: Transformation = Transformation {
    name: "expand_subst",
    usage: "expand_subst(f)",
    args: 0..=usize::MAX,
    options: &["within"],
    lists: &[0],
    apply: expand,
};

#[derive(Clone, Copy)]
pub enum Rewrite {
    Fuse,
    CollectFactors,
}

/// What a block asks of each array, in order.
pub fn rewrites(block: &[Directive]) -> Result<Vec<(Rewrite, &str, Span)>> {
    let mut found = Vec::new();
    for directive in block {
        let rewrite = match &*directive.name.text {
            name if name == ASSIGNMENT_TO_SUBST.name => Rewrite::Fuse,
            name if name == COLLECT_COMMON_FACTORS.name => Rewrite::CollectFactors,
            _ => continue,
        };
        for value in directive.args.iter().flat_map(members) {
            found.push((rewrite, word(value, "an array's name")?, value.span));
        }
    }
    Ok(found)
}

fn expand(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let (stages, mut used) = (select::within(plan, directive)?, Vec::new());
    for expr in stages.iter().flat_map(|at| plan.stages[*at].work.exprs()) {
        expr.walk(&mut |expr| {
            if let ExprKind::Rule(rule) = &expr.kind {
                used.push(rule.name.clone());
            }
        });
    }
    let mut names = Vec::new();
    for value in directive.args.iter().flat_map(members) {
        let name = word(value, "a rule's name")?;
        if !used.iter().any(|known| known == name) {
            let error =
                Diagnostic::error(value.span, format!("no statement here uses a rule `{name}`"));
            return Err(error.nearest(name, used.iter().map(String::as_str)));
        }
        names.push(name);
    }
    if used.is_empty() {
        no_effect(plan, directive, "no statement here uses a rule");
    }
    for at in stages {
        for expr in plan.stages[at].work.exprs_mut() {
            expr.check_inlined_size();
            expr.walk_mut(&mut |expr| {
                while let ExprKind::Rule(rule) = &expr.kind
                    && (names.is_empty() || names.contains(&&*rule.name))
                {
                    let mut body = rule.body.clone();
                    body.bind(&rule.params, &rule.args);
                    *expr = Expr { ty: expr.ty, ..body };
                }
            });
        }
    }
    Ok(())
}
