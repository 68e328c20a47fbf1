//! Directives that make rules of parts of expressions, so that `precompute` can name them.

use super::arguments::{flag, members, new_name, word};
use super::pattern::{Pattern, index_names};
use super::{Transformation, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Stage, box_of};
use crate::script::{Directive, Value, ValueKind};
use kernel_ir::{Aff, Expr, ExprKind, Op, Rule, RuleUse, Subscript, Var, Vars};

pub const EXTRACT_SUBST: Transformation = Transformation {
    name: "extract_subst",
    usage: "extract_subst(ab, a[x] * b[y], [x, y])",
    args: 2..=3,
    options: &["within"],
    lists: &[2],
    apply: |plan, directive| {
        extract_subst(plan, directive)?;
        plan.unstaged.push((directive.args[0].to_string(), directive.span));
        Ok(())
    },
};

pub const SPLIT_TERMS: Transformation = Transformation {
    name: "split_terms",
    usage: "split_terms(lap, [along_i, along_j])",
    args: 2..=2,
    options: &["running"],
    lists: &[1],
    apply: split_terms,
};

pub fn unused_name<'v>(plan: &Plan, value: &'v Value) -> Result<&'v str> {
    let name = new_name(value)?;
    let mut taken = plan.arrays.iter().any(|array| array.name == name);
    for expr in plan.stages.iter().flat_map(|stage| stage.work.exprs()) {
        expr.walk(&mut |expr| {
            taken |= matches!(&expr.kind, ExprKind::Rule(rule) if rule.name == name)
        });
    }
    match taken {
        true => Err(Diagnostic::error(value.span, format!("the name `{name}` is taken"))),
        false => Ok(name),
    }
}

/// Makes `expr`, already written in terms of `params`, the body of a rule.
pub fn wrap(expr: &mut Expr, name: &str, params: Vec<Var>, declared: usize, args: Vec<Aff>) {
    let rule = Rule { id: None, name: name.to_owned(), params, declared, body: expr.clone() };
    expr.kind = ExprKind::Rule(Box::new(RuleUse { rule: rule.into(), args }));
}

/// The terms of a sum or difference, as the parentheses group them from the left.
pub fn terms(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Op(Op::Add | Op::Sub, operands) => {
            [terms(&operands[0]), vec![&operands[1]]].concat()
        }
        _ => vec![expr],
    }
}

fn split_terms(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let mut names = Vec::new();
    for value in members(&directive.args[1]) {
        let name = unused_name(plan, value)?;
        if name != "_" && names.contains(&name) {
            return Err(Diagnostic::error(value.span, format!("`{name}` is listed twice")));
        }
        names.push(name);
    }
    let target = word(&directive.args[0], "a statement or a rule")?;
    let split = Split { names, running: flag(directive, "running")? };
    let mut counts = Vec::new();
    let Plan { stages, vars, .. } = plan;
    for expr in stages.iter_mut().flat_map(|stage| stage.work.exprs_mut()) {
        expr.walk_mut(&mut |expr| match &mut expr.kind {
            ExprKind::Rule(rule) if rule.name == target => {
                let rule = rule.rule_mut();
                counts.push(split.apply(&mut rule.body, &rule.params, rule.declared, vars));
            }
            _ => {}
        });
    }
    if counts.is_empty() {
        counts.push(split_statement(plan, &directive.args[0], &split)?);
    }
    match counts.into_iter().find(|count| *count != split.names.len()) {
        Some(count) => {
            let message =
                format!("`{target}` has {count} terms, and this names {}", split.names.len());
            Err(Diagnostic::error(directive.args[1].span, message)
                .help("write `_` for a term that needs no name"))
        }
        None => Ok(()),
    }
}

fn split_statement(plan: &mut Plan, name: &Value, split: &Split) -> Result<usize> {
    let [at] = select::statements(plan, name)?[..] else {
        return Err(Diagnostic::error(name.span, format!("several statements write `{name}`"))
            .help(format!("choose one by its number, as in `{name}.0`")));
    };
    let written = word(name, "a statement")?.split('.').next();
    let position = plan.stages[at].targets().position(|id| Some(plan.name(id)) == written);
    let Stage { domain, work, .. } = &mut plan.stages[at];
    let assignment = &mut work.assignments[position.unwrap_or(0)];

    // The target's whole axes become the declared parameters, and the other loops are captured. A
    // scatter's loops of known length count as its axes.
    let mut rest = domain.vars();
    let mut free = Vec::new();
    for index in assignment.target.subscripts.iter().filter_map(Subscript::known) {
        let is_whole = |var: &mut Var| {
            index.as_var() == Some(*var) && matches!(box_of(&domain.cond, *var), (Some(_), Some(_)))
        };
        free.extend(rest.extract_if(.., is_whole));
    }
    if assignment.target.is_checked() {
        let is_short = |var: &mut Var| matches!(box_of(&domain.cond, *var), (Some(_), Some(_)));
        free.extend(rest.extract_if(.., is_short));
    }
    let declared = free.len();
    free.extend(rest);
    Ok(split.apply(&mut assignment.value, &free, declared, &mut plan.vars))
}

struct Split<'a> {
    names: Vec<&'a str>,
    /// Whether a name stands for its term together with all those before it.
    running: bool,
}

impl Split<'_> {
    /// Returns the number of terms, and names them if there are as many as names.
    fn apply(&self, sum: &mut Expr, free: &[Var], declared: usize, vars: &mut Vars) -> usize {
        let count = terms(sum).len();
        if count == self.names.len() {
            self.name_first(count, sum, free, declared, vars);
        }
        count
    }

    fn name_first(
        &self,
        count: usize,
        sum: &mut Expr,
        free: &[Var],
        declared: usize,
        vars: &mut Vars,
    ) {
        let mut named = sum;
        if count > 1 {
            self.name_first(count - 1, named.children_mut().swap_remove(0), free, declared, vars);
            if !self.running {
                named = named.children_mut().swap_remove(1);
            }
        }
        let name = self.names[count - 1];
        if name != "_" {
            let params: Vec<Var> =
                free.iter().map(|var| vars.fresh(vars.name(*var).to_owned())).collect();
            named.bind(free, &params.iter().map(|param| Aff::from(*param)).collect::<Vec<_>>());
            wrap(named, name, params, declared, free.iter().map(|var| Aff::from(*var)).collect());
        }
    }
}

fn extract_subst(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let name = unused_name(plan, &directive.args[0])?;
    let declared = directive.args.get(2).map_or(&[][..], members);
    let mut names = declared.iter().map(new_name).collect::<Result<Vec<_>>>()?;
    let mut indices = Vec::new();
    index_names(plan, &directive.args[1], &names, &mut indices)?;
    if let Some(unused) = declared.iter().zip(&names).find(|(_, name)| !indices.contains(name)) {
        return Err(Diagnostic::error(
            unused.0.span,
            format!("the pattern has no index `{}`", unused.1),
        ));
    }
    indices.into_iter().for_each(|index| names.extend((!names.contains(&index)).then_some(index)));

    let mut found = false;
    for at in select::within(plan, directive)? {
        let Plan { stages, vars, arrays, constants, program, .. } = plan;
        let pattern = Pattern { names: &names, arrays, constants, program };
        for expr in stages[at].work.exprs_mut() {
            expr.rewrite(&mut |expr| {
                let Some(args) = pattern.arguments(&directive.args[1], expr) else { return true };
                let params: Vec<Var> = names.iter().map(|name| vars.fresh(*name)).collect();
                pattern.generalise(&directive.args[1], expr, &params);
                wrap(expr, name, params, declared.len(), args);
                found = true;
                false
            });
        }
    }
    if found {
        return Ok(());
    }
    let help = match names_data(&directive.args[1]) {
        true => "write it with its operands in the kernel's order",
        false => {
            "write it with its operands in the kernel's order. Index arithmetic is matched only as a \
             whole value, so take in the sum or the array round it, as in `a[2 * x + 1]`"
        }
    };
    Err(Diagnostic::error(directive.args[1].span, "no expression has this form").help(help))
}

fn names_data(pattern: &Value) -> bool {
    match &pattern.kind {
        ValueKind::Binary(_, operands) => operands.iter().any(names_data),
        other => matches!(other, ValueKind::Subscripted(..) | ValueKind::Call(..)),
    }
}
