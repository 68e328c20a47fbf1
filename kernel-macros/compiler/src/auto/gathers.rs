//! Names the gathers and scatters of an element operator, so that each can be a stage of its own.

use super::draft::{Argument, Draft, Statement};
use super::survey::Survey;
use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::script::{Value, ValueKind};
use crate::transform::terms;
use kernel_ir::{Expr, ExprKind, Literal, Op, Span, Subscript};

/// Makes a rule of each form of gather that a reduction runs over.
pub fn name_gathers(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let mut patterns: Vec<(String, Value, usize)> = Vec::new();
    let mut consider = |load: &Expr| {
        let mut indices = 0;
        let ExprKind::Load(access) = &load.kind else { return };
        let Some(form) = pattern(&draft.plan, load, &mut indices) else { return };
        if patterns.iter().all(|known| known.1.to_string() != form.to_string()) {
            patterns.push((format!("{}_gathered", draft.plan.name(access.array)), form, indices));
        }
    };
    for at in draft.stages(&survey.statements) {
        for expr in draft.plan.stages[at].work.exprs() {
            expr.walk(&mut |expr| {
                if let ExprKind::Reduce(reduction) = &expr.kind {
                    each_gather(&reduction.body, &mut consider);
                }
            });
        }
    }
    for (stem, form, indices) in patterns {
        let params = Argument::list((0..indices).map(index_name));
        let args = vec![draft.fresh_name(&stem).into(), form.kind.into(), params];
        let within = vec![("within", draft.names(&survey.statements))];
        let is_alone = survey.statements.len() == draft.plan.stages.len();
        draft.emit("extract_subst", args, if is_alone { Vec::new() } else { within })?;
    }
    Ok(())
}

/// One that is in a rule has that rule's name already.
fn each_gather<'e>(expr: &'e Expr, visit: &mut dyn FnMut(&'e Expr)) {
    match &expr.kind {
        ExprKind::Load(access) if access.checked().iter().any(|index| index.loads()) => visit(expr),
        ExprKind::Rule(_) | ExprKind::If(_) => {}
        _ => expr.children().into_iter().for_each(|child| each_gather(child, visit)),
    }
}

fn index_name(number: usize) -> String {
    format!("at_{number}")
}

/// The expression as `extract_subst` takes it, with a new name for each index.
fn pattern(plan: &Plan, expr: &Expr, indices: &mut usize) -> Option<Value> {
    let value = |kind| Value { kind, span: Span::default() };
    let index = |indices: &mut usize| {
        *indices += 1;
        value(ValueKind::Word(index_name(*indices - 1)))
    };
    Some(match &expr.kind {
        ExprKind::Index(_) => index(indices),
        ExprKind::Literal(Literal::Int(number)) => {
            value(ValueKind::Int((*number).try_into().ok().filter(|n| *n >= 0)?))
        }
        ExprKind::Op(Op::Cast, operands) => pattern(plan, &operands[0], indices)?,
        ExprKind::Op(op @ (Op::Add | Op::Sub | Op::Mul), operands) => {
            let sign = if *op == Op::Add {
                '+'
            } else if *op == Op::Sub {
                '-'
            } else {
                '*'
            };
            let parts =
                [pattern(plan, &operands[0], indices)?, pattern(plan, &operands[1], indices)?];
            value(ValueKind::Binary(sign, Box::new(parts)))
        }
        ExprKind::Load(access) if !plan.arrays[access.array.0].is_temporary() => {
            let subscripts = access.subscripts.iter().map(|subscript| match subscript {
                Subscript::Proved(_) => Some(index(indices)),
                Subscript::Checked(inner) => pattern(plan, inner, indices),
            });
            let subscripts = subscripts.collect::<Option<_>>()?;
            value(ValueKind::Subscripted(plan.name(access.array).to_owned(), subscripts))
        }
        _ => return None,
    })
}

/// Whether a statement stores where data says. Its work items should then be neighbours in the
/// array of indices, so it takes no lines.
pub fn scatters(plan: &Plan, at: usize) -> bool {
    plan.stages[at].work.assignments.iter().any(|each| each.target.is_checked())
}

/// Makes a rule of the value that each scatter stores, if that has a contraction of its own.
pub fn name_scattered(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let on = &survey.statements;
    for (statement, at) in Statement::names(&draft.plan, on).into_iter().zip(draft.stages(on)) {
        let value = &draft.plan.stages[at].work.assignments[0].value;
        if !scatters(&draft.plan, at) || !contracts(value) {
            continue;
        }
        let stem = draft.fresh_name(&format!("{}_value", statement.replace('.', "_")));
        let name = |(at, term): (usize, &&Expr)| match contracts(term) {
            true => format!("{stem}_{at}"),
            false => "_".to_owned(),
        };
        let names = Argument::list(terms(value).iter().enumerate().map(name));
        draft.emit("split_terms", vec![statement.into(), names], Vec::new())?;
    }
    Ok(())
}

fn contracts(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Reduce(_) => true,
        ExprKind::Rule(_) => false,
        _ => expr.children().into_iter().any(contracts),
    }
}
