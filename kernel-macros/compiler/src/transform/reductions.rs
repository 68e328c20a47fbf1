//! Directives that make a reduction of partial results of one over several loops.

use super::arguments::{members, option};
use super::extract::{unused_name, wrap};
use super::{Transformation, select};
use crate::analysis::free_vars;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, tidy};
use crate::script::Directive;
use kernel_ir::{Aff, Cond, Domain, Expr, ExprKind, Loop, Reduction, Type, Var, Vars};

pub const SPLIT_REDUCTION_OUTWARD: Transformation = Transformation {
    name: "split_reduction_outward",
    usage: "split_reduction_outward(k_outer, name = part)",
    args: 1..=1,
    options: &["name", "within"],
    lists: &[0],
    apply: |plan, directive| split(plan, directive, true),
};

pub const SPLIT_REDUCTION_INWARD: Transformation = Transformation {
    name: "split_reduction_inward",
    usage: "split_reduction_inward(k_inner)",
    apply: |plan, directive| split(plan, directive, false),
    ..SPLIT_REDUCTION_OUTWARD
};

type VarTest<'a> = &'a dyn Fn(Var) -> bool;

fn split(plan: &mut Plan, directive: &Directive, listed_go_out: bool) -> Result<()> {
    let stages = select::within(plan, directive)?;
    let names = members(&directive.args[0]).iter();
    let listed =
        names.map(|name| select::loops(plan, &stages, name)).collect::<Result<Vec<_>>>()?;
    let name = option(directive, "name").map(|name| unused_name(plan, name)).transpose()?;
    let Plan { stages: all, vars, solver, program, .. } = plan;
    let mut count = 0;
    for at in stages {
        let stage = &mut all[at];
        // A partial result has its axes in the order of the target's.
        let mut order = Vec::new();
        let point = stage.work.assignments.first().and_then(|first| first.target.point());
        point.iter().flatten().for_each(|index| index.each_var(&mut |var| order.push(var)));
        order.extend(stage.domain.vars());
        let mut divide = |expr: &mut Expr| {
            let ExprKind::Reduce(reduction) = &mut expr.kind else { return true };
            let own = reduction.domain.vars();
            let has = |copies: &Vec<Var>| copies.iter().any(|var| own.contains(var));
            if own.len() == listed.len() || !listed.iter().all(has) {
                return true;
            }
            let goes_out = |var| listed.iter().any(|copies| copies.contains(&var)) == listed_go_out;
            nest(reduction, expr.ty, &goes_out, &|set, hidden| solver.project(set, hidden));
            read_bounds_again(reduction, vars);
            count += 1;
            if let Some(name) = name {
                let name = if count == 1 { name.to_owned() } else { format!("{name}_{count}") };
                let first = [&reduction.domain.vars()[..], &order].concat();
                let mut free = free_vars(&reduction.body, &program.sizes);
                free.sort_by_key(|var| first.iter().position(|other| other == var));
                name_part(&mut reduction.body, &name, &free, vars);
            }
            false
        };
        stage.work.exprs_mut().into_iter().for_each(|expr| expr.rewrite(&mut divide));
    }
    if count == 0 {
        let message = "no reduction has all of these loops, and another besides";
        return Err(Diagnostic::error(directive.span, message)
            .help("split the reduction's loop with `split_iname` first"));
    }
    Ok(())
}

/// Leaves the reduction the loops that go out, and makes its body a reduction over the others.
fn nest(
    whole: &mut Reduction,
    ty: Type,
    goes_out: VarTest,
    project: &dyn Fn(&Cond, VarTest) -> Cond,
) {
    let loops: Vec<Loop> = whole.domain.loops.extract_if(.., |each| !goes_out(each.var)).collect();
    let cond = whole.domain.cond.clone();
    let is_inner = |var| loops.iter().any(|each| each.var == var);
    whole.domain.cond = tidy(project(&cond, &is_inner));
    let part = Reduction {
        op: whole.op,
        domain: Domain { loops, cond, reads: Vec::new() },
        origin: std::mem::take(&mut whole.origin),
        body: whole.body.clone(),
    };
    whole.body = Expr { kind: ExprKind::Reduce(Box::new(part)), ty, span: whole.body.span };
}

/// Gives the partial result its own reads of the bounds from data, so that it depends on indices alone.
fn read_bounds_again(whole: &mut Reduction, vars: &mut Vars) {
    let old = Vec::from_iter(whole.domain.reads.iter().map(|read| read.var));
    let new = Vec::from_iter(old.iter().map(|var| vars.fresh(vars.name(*var).to_owned())));
    let renamed = Vec::from_iter(new.iter().map(|var| Aff::from(*var)));
    whole.body.bind(&old, &renamed);
    let ExprKind::Reduce(part) = &mut whole.body.kind else { unreachable!("it was just nested") };
    part.domain.reads.clone_from(&whole.domain.reads);
    for (read, var) in part.domain.reads.iter_mut().zip(new) {
        read.var = var;
        read.value.bind(&old, &renamed);
    }
}

fn name_part(part: &mut Expr, name: &str, free: &[Var], vars: &mut Vars) {
    let params: Vec<Var> = free.iter().map(|var| vars.fresh(vars.name(*var).to_owned())).collect();
    let as_affs = |vars: &[Var]| Vec::from_iter(vars.iter().map(|var| Aff::from(*var)));
    part.bind(free, &as_affs(&params));
    wrap(part, name, params, free.len(), as_affs(free));
}
