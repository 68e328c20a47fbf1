//! Register tiles, for a long reduction whose operands each ignore one of two long loops.

use super::Drafted;
use super::cpu::VECTOR_BYTES;
use super::draft::{Argument, Draft};
use super::gpu::WIDE_BYTES;
use super::survey::{Axis, Flow, Survey};
use crate::plan::Plan;
use kernel_ir::Tag::{For, Group, Ilp, Local, Unroll, Vector};

pub struct Product<'s> {
    rows: &'s Axis,
    columns: &'s Axis,
    terms: &'s Axis,
    /// The inputs that a tile reuses, one access to each.
    operands: Vec<&'s Flow>,
}

impl<'s> Product<'s> {
    pub fn find(plan: &Plan, survey: &'s Survey) -> Option<Product<'s>> {
        let terms =
            &survey.sum.as_ref().filter(|sum| !sum.by_data && survey.statements.len() == 1)?.axis;
        let (columns, others) = survey.long.split_last().filter(|_| !survey.has_recurrences)?;
        let inputs = || survey.flows.iter().filter(|flow| flow.moves_with(terms.var));
        let ignores = |a: &Axis, b: &Axis| {
            inputs().any(|flow| flow.moves_with(a.var) && !flow.moves_with(b.var))
        };
        let rows = others.iter().rfind(|rows| ignores(rows, columns) && ignores(columns, rows))?;
        // An input with a new value for every term of every result leaves a tile nothing to save.
        if inputs().any(|flow| flow.moves_with(rows.var) && flow.moves_with(columns.var)) {
            return None;
        }
        let reused = |flow: &&Flow| {
            flow.moves_with(rows.var) != flow.moves_with(columns.var)
                && !flow.is_checked()
                && plan.arrays[flow.array.0].is_read_only()
        };
        let mut operands: Vec<&Flow> = inputs().filter(reused).collect();
        operands.sort_by_key(|flow| flow.array);
        operands.dedup_by_key(|flow| flow.array);
        Some(Product { rows, columns, terms, operands })
    }
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, product: &Product, form: usize) -> Drafted {
    // Work items down the tile, and terms staged at a time.
    let Some(&(height, depth)) = [(8, 16), (8, 32), (16, 32), (8, 8)].get(form) else {
        return Ok(None);
    };
    let (on, run) = (&survey.statements, (WIDE_BYTES / survey.element_bytes()).clamp(1, 4));
    // Each work item has two runs in each direction, so that neighbours read neighbouring cells.
    let [_, rows] = draft.split(on, &product.rows.name, 2 * height * run, Group(1), For)?;
    let [_, columns] = draft.split(on, &product.columns.name, 2 * 16 * run, Group(0), For)?;
    survey.spread_rest(draft, &[product.rows, product.columns], 2)?;
    let [_, terms] = draft.split(on, &product.terms.name, depth, For, Unroll)?;
    for operand in &product.operands {
        let along = if operand.moves_with(product.rows.var) { &rows } else { &columns };
        let sweep = if survey.flows.iter().filter(|flow| flow.array == operand.array).count() > 1 {
            Argument::list([&rows, &columns, &terms])
        } else {
            Argument::list([along, &terms])
        };
        let buffer =
            draft.prefetch(&draft.stages(on), &[operand.array], Some(sweep), Vec::new())?;
        draft.move_axis(
            &buffer,
            operand.subscripts.len(),
            operand.axis_of(product.terms.var).unwrap_or(0),
            false,
        )?;
    }
    let [_, rows] = draft.split(on, &rows, height * run, Ilp, For)?;
    draft.split(on, &rows, run, Local(1), Ilp)?;
    let [_, columns] = draft.split(on, &columns, 16 * run, Ilp, For)?;
    draft.split(on, &columns, run, Local(0), Vector)?;
    Ok(Some(()))
}

pub fn on_cpu(draft: &mut Draft, survey: &Survey, product: &Product, form: usize) -> Drafted {
    if form > 0 {
        return Ok(None);
    }
    let (on, lanes) = (&survey.statements, (VECTOR_BYTES / survey.element_bytes()).clamp(1, 16));
    let [_, rows] = draft.split(on, &product.rows.name, 128, Group(1), For)?;
    let [_, columns] = draft.split(on, &product.columns.name, 2 * lanes, Group(0), Vector)?;
    survey.spread_rest(draft, &[product.rows, product.columns], 2)?;
    let [panel, terms] = draft.split(on, &product.terms.name, 128, For, For)?;
    let [strip, row] = draft.split(on, &rows, 8, For, Ilp)?;
    draft.prioritize(on, &[&panel, &strip, &terms, &row])?;
    for operand in product.operands.iter().filter(|flow| flow.moves_with(product.columns.var)) {
        let buffer = draft.prefetch(
            &draft.stages(on),
            &[operand.array],
            Some(Argument::list([&columns, &terms])),
            Vec::new(),
        )?;
        draft.move_axis(
            &buffer,
            operand.subscripts.len(),
            operand.axis_of(product.columns.var).unwrap_or(0),
            true,
        )?;
    }
    Ok(Some(()))
}
