//! Matrix instructions inside an element operator. A rule that multiplies each block by a table is
//! one product for a group's blocks together, and its values stay in local memory.

use super::axes::{Axis, is_long, points};
use super::draft::{Argument, Draft, Drafted, Statement};
use super::elements;
use super::survey::{Survey, keep_first_of_each};
use crate::analysis::free_vars;
use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::transform::constant_bytes;
use kernel_ir::Tag::{For, Group, Ilp, Local, LocalAuto, Unroll, Vector};
use kernel_ir::{ArrayId, Expr, ExprKind, MatrixInstruction, Op, ReduceOp, Scalar, Type, Var};

/// Shorter sums are faster line by line.
const FEWEST_TERMS: i64 = 20;
const MOST_SUBGROUPS: i64 = 8;

/// A sum of a table times an input.
struct Product<'e> {
    table: (ArrayId, &'e Expr),
    input: (ArrayId, &'e Expr),
    terms: Axis,
}

impl<'e> Product<'e> {
    fn find(plan: &Plan, value: &'e Expr) -> Option<Product<'e>> {
        let ExprKind::Reduce(sum) = &value.kind else { return None };
        let (ExprKind::Op(Op::Mul, factors), [term]) = (&sum.body.kind, &sum.domain.vars()[..])
        else {
            return None;
        };
        let load = |factor: &'e Expr| match &factor.kind {
            ExprKind::Load(access)
                if !access.is_checked() && plan.arrays[access.array.0].is_read_only() =>
            {
                Some((access.array, factor))
            }
            _ => None,
        };
        let mut loads = factors.iter().map(load).collect::<Option<Vec<_>>>()?;
        loads.sort_by_key(|(id, _)| constant_bytes(&plan.arrays[id.0]).is_none());
        let ([table, input], terms) =
            (loads.try_into().ok()?, Axis::new(plan, &sum.domain.cond, *term));
        let is_constant = |id: ArrayId| constant_bytes(&plan.arrays[id.0]).is_some();
        let fits = sum.op == ReduceOp::Sum
            && value.ty == Type::Scalar(Scalar::F64)
            && !is_long(terms.extent)
            && terms.length() >= FEWEST_TERMS;
        (fits && is_constant(table.0) && !is_constant(input.0)).then_some(Product {
            table,
            input,
            terms,
        })
    }
}

/// The rules of these stages that are such products, in the order of their uses.
fn products(plan: &Plan, stages: &[usize]) -> Vec<String> {
    let mut found = Vec::new();
    for expr in stages.iter().flat_map(|at| plan.stages[*at].work.exprs()) {
        expr.walk(&mut |expr| match &expr.kind {
            ExprKind::Rule(used) if Product::find(plan, &used.body).is_some() => {
                found.push(used.name.clone())
            }
            _ => {}
        });
    }
    found
}

fn next_product(draft: &Draft, on: &[Statement]) -> Option<String> {
    products(&draft.plan, &draft.with_producers(on)).into_iter().next()
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let (on, is_f64) = (&survey.statements, |each: &&MatrixInstruction| each.sum == Scalar::F64);
    let mut instructions = MatrixInstruction::ALL.iter().filter(is_f64);
    let applies = instructions
        .any(|each| i64::from(each.generation) <= survey.machine.matrix_generation)
        && survey.fastest().is_none();
    let (Some(element), Some(&blocks)) =
        (elements::batch(survey).filter(|_| applies), [32, 16].get(form))
    else {
        return Ok(None);
    };
    if next_product(draft, on).is_none() {
        return Ok(None);
    }
    let mut trial = draft.clone();
    let [outer, _] = trial.split(on, &element.name, blocks, Group(0), LocalAuto)?;
    // A work item keeps the short loops that are not the fastest, along which it reuses the products.
    let tags = survey.short.iter().map(|axes| {
        let tag = |(at, axis): (usize, &Axis)| {
            (
                axis.name.clone(),
                if at + 1 < axes.len() && axis.length() <= 4 { Unroll } else { LocalAuto },
            )
        };
        Vec::from_iter(axes.iter().enumerate().map(tag))
    });
    trial.tag_each(on.iter().copied().zip(tags).collect())?;
    let mut others = elements::repeated_rules(&trial, survey);
    let multiplied = products(&trial.plan, &trial.stages(on));
    for group in &mut others {
        group.names.retain(|name| !multiplied.contains(name));
    }
    for group in others.iter().filter(|group| !group.names.is_empty()) {
        elements::precompute(&mut trial, group, Vec::new())?;
    }
    survey.unroll_reductions(&mut trial, 8)?;
    while let Some(rule) = next_product(&trial, on) {
        let users = trial.with_producers(on);
        let mut swept = Vec::from_iter(users.iter().flat_map(|at| trial.plan.loop_names(*at)));
        swept.retain(|name| *name != outer);
        keep_first_of_each(&mut swept);
        let (args, buffer) = (vec![rule.into(), Argument::list(swept)], trial.plan.arrays.len());
        trial.emit("precompute", args, vec![("default_tag", For.into())])?;
        let filler = trial.filler(buffer);
        if in_matrices(&mut trial, filler)?.is_none() {
            return Ok(None);
        }
    }
    *draft = trial;
    Ok(Some(()))
}

/// The blocks are the rows of the stage's product, and subgroups share out the table's longest loop.
fn in_matrices(draft: &mut Draft, filler: Statement) -> Result<Option<()>> {
    let (plan, on) = (&draft.plan, &[filler]);
    let stage = plan.stages[filler.stage(plan)].clone();
    let Some(Product { table, input, terms }) =
        Product::find(plan, &stage.work.assignments[0].value)
    else {
        return Ok(None);
    };
    let own = Vec::from_iter(stage.domain.vars().into_iter().filter(|var| !stage.borrows(*var)));
    let loops_of = |factor: &Expr| {
        let moving = own.iter().filter(|var: &&Var| free_vars(factor, &[]).contains(var));
        let mut axes = Vec::from_iter(moving.map(|var| Axis::new(plan, &stage.domain.cond, *var)));
        axes.sort_by_key(Axis::length);
        axes
    };
    let (down, across) = (loops_of(input.1), loops_of(table.1));
    let (Some((rows, more_rows)), Some((columns, more_columns))) =
        (down.split_last(), across.split_last())
    else {
        return Ok(None);
    };
    if down.len() + across.len() != own.len() || points(more_rows) * points(more_columns) > 6 {
        return Ok(None);
    }
    let kept = more_rows.iter().chain(more_columns).map(|axis| (axis.name.clone(), Ilp));
    draft.tag(on, &Vec::from_iter(kept))?;
    let width = 2 * MatrixInstruction::LANES[0];
    let each = ((columns.length() - 1) / (width * MOST_SUBGROUPS) + 1) * width;
    let [subgroups, inner] = draft.split(on, &columns.name, each, Local(2), For)?;
    let names = [&rows.name, &inner, &terms.name];
    let within = draft.within(on, &names.map(String::as_str));
    draft.emit("use_matrix_instructions", names.map(Into::into).into(), within)?;
    draft.tag(on, &[(format!("{inner}_pair"), Vector)])?;
    let mut stage = |id: ArrayId, loops: Vec<&String>| {
        let sweep = Argument::list(loops.into_iter().chain([&terms.name]));
        draft.prefetch(&draft.stages(on), &[id], Some(sweep), vec![("pad", "true".into())])
    };
    stage(input.0, down.iter().map(|axis| &axis.name).collect())?;
    // A table that fills its tiles is read through the nearest cache.
    if columns.length() % each != 0 {
        let others = more_columns.iter().map(|axis| &axis.name);
        stage(table.0, others.chain([&subgroups, &inner]).collect())?;
    }
    Ok(Some(()))
}
