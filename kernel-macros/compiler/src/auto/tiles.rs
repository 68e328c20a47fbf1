//! Register tiles, for a long reduction whose operands each ignore one of two long loops.

use super::axes::Axis;
use super::draft::{Argument, Draft, Drafted};
use super::survey::{StridedAccess, Survey};
use crate::plan::Plan;
use kernel_ir::Machine;
use kernel_ir::Tag::{For, Group, Ilp, Local, Unroll, Vector};

pub struct Product<'s> {
    rows: &'s Axis,
    columns: &'s Axis,
    terms: &'s Axis,
    /// The inputs that a tile reuses, one access to each.
    operands: Vec<&'s StridedAccess>,
}

impl<'s> Product<'s> {
    pub fn find(plan: &Plan, survey: &'s Survey) -> Option<Product<'s>> {
        let terms =
            &survey.sum.as_ref().filter(|sum| !sum.by_data && survey.statements.len() == 1)?.axis;
        let (columns, others) = survey.long.split_last().filter(|_| !survey.has_recurrences)?;
        let inputs = || survey.accesses.iter().filter(|access| access.moves_with(terms.var));
        let ignores = |a: &Axis, b: &Axis| {
            inputs().any(|access| access.moves_with(a.var) && !access.moves_with(b.var))
        };
        let rows = others.iter().rfind(|rows| ignores(rows, columns) && ignores(columns, rows))?;
        // An input with a new value for every term of every result leaves a tile nothing to save.
        if inputs().any(|access| access.moves_with(rows.var) && access.moves_with(columns.var)) {
            return None;
        }
        let reused = |access: &&StridedAccess| {
            access.moves_with(rows.var) != access.moves_with(columns.var)
                && !access.is_checked()
                && plan.arrays[access.array.0].is_read_only()
        };
        let mut operands: Vec<&StridedAccess> = inputs().filter(reused).collect();
        operands.sort_by_key(|access| access.array);
        operands.dedup_by_key(|access| access.array);
        Some(Product { rows, columns, terms, operands })
    }
}

pub fn on_gpu(draft: &mut Draft, survey: &Survey, product: &Product, form: usize) -> Drafted {
    // Work items down the tile, and terms staged at a time.
    let Some(&(height, depth)) = [(8, 16), (8, 32), (16, 32), (8, 8)].get(form) else {
        return Ok(None);
    };
    let (on, run) =
        (&survey.statements, (survey.machine.vector_bytes / survey.element_bytes()).clamp(1, 4));
    // Each work item has two runs in each direction, so that neighbours read neighbouring cells.
    let [_, rows] = draft.split(on, &product.rows.name, 2 * height * run, Group(1), For)?;
    let [_, columns] = draft.split(on, &product.columns.name, 2 * 16 * run, Group(0), For)?;
    survey.spread_rest(draft, &[product.rows, product.columns], 2)?;
    let [_, terms] = draft.split(on, &product.terms.name, depth, For, Unroll)?;
    for operand in &product.operands {
        let along = if operand.moves_with(product.rows.var) { &rows } else { &columns };
        let sweep =
            if survey.accesses.iter().filter(|access| access.array == operand.array).count() > 1 {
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
    let Machine { vector_bytes, cache_line_bytes, register_bytes, .. } = survey.machine;
    // The sums take half the registers, in rows of at least two vectors and a whole cache line.
    let row_bytes = (2 * vector_bytes).max(cache_line_bytes);
    let (width, height) =
        ((row_bytes / survey.element_bytes()).clamp(2, 32), register_bytes / 2 / row_bytes);
    draft.register_bytes = register_bytes;
    let on = &survey.statements;
    let [_, rows] = draft.split(on, &product.rows.name, 128, Group(1), For)?;
    let [_, columns] = draft.split(on, &product.columns.name, width, Group(0), Vector)?;
    survey.spread_rest(draft, &[product.rows, product.columns], 2)?;
    let [panel, terms] = draft.split(on, &product.terms.name, 128, For, For)?;
    let [strip, row] = draft.split(on, &rows, height, For, Ilp)?;
    draft.prioritize(on, &[&panel, &strip, &terms, &row])?;
    for operand in product.operands.iter().filter(|access| access.moves_with(product.columns.var)) {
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
