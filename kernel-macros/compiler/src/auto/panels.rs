//! Contractions on a CPU: a tile of vectors in registers, fed from a packed panel of the operands
//! that run along them.

use super::accesses::StridedAccess;
use super::axes::{Axis, points, round_up};
use super::draft::{Draft, Drafted};
use super::grid::{outer_tags, tiles};
use super::products::{Fetch, Product};
use super::survey::Survey;
use super::{cpu, sums};
use kernel_ir::Tag::{For, Ilp, Vector};
use kernel_ir::{Machine, Var};

/// The rows that use one panel, and the terms in it.
const ROWS: i64 = 128;
const TERMS: i64 = 128;
/// The most of one loop that a panel takes, where several loops share its rows or its terms.
const SHORT_BLOCK: i64 = 32;
/// The terms of each part of a sum that has too few results for the cores.
const PART: i64 = 16 * 1024;

/// The bytes of each row of a wide group's results, and the rows of its tile.
const WIDE_BYTES: i64 = 1024;
const WIDE_HEIGHT: i64 = 6;

/// How many panels a group has side by side.
#[derive(Clone, Copy, PartialEq)]
enum Panels {
    One,
    /// They share a copy of the other operands, whose rows would otherwise come from afar for each.
    Several,
}

pub fn wide_on_cpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let is_large = |product: &Product| {
        product.is_long()
            && product.accumulators == 1
            && points(product.axes.iter().copied()) >= survey.machine.processors * ROWS * ROWS
            && product.operands.iter().all(|operand| product.can_stage(survey, operand))
    };
    let product =
        Product::find(&draft.plan, survey).filter(|product| form == 0 && is_large(product));
    product.map_or(Ok(None), |product| schedule(draft, survey, &product, Panels::Several))
}

pub fn long_on_cpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let product =
        Product::find(&draft.plan, survey).filter(|product| product.is_long() && form == 0);
    let Some(product) = product else { return Ok(None) };
    let is_thin = points(product.axes.iter().copied()) < survey.machine.processors * ROWS * 16;
    if !is_thin
        || points(&product.sum.axes) < 4 * PART
        || !sums::can_be_parted(draft, survey, product.sum)
    {
        return schedule(draft, survey, &product, Panels::One);
    }
    let mut parted = draft.clone();
    let parts = sums::in_parts(&mut parted, survey, product.sum, PART)?;
    let parts = survey.of(&parted.plan, &parts);
    let Some(product) = Product::find(&parted.plan, &parts) else { return Ok(None) };
    let done = schedule(&mut parted, &parts, &product, Panels::One)?;
    let rest = survey.of(&parted.plan, &survey.launch);
    cpu::streams(&mut parted, &rest, 0)?;
    Ok(done.map(|()| *draft = parted))
}

pub fn short_on_cpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let product =
        Product::find(&draft.plan, survey).filter(|product| !product.is_long() && form == 0);
    product.map_or(Ok(None), |product| schedule(draft, survey, &product, Panels::One))
}

/// A length up to `most` that wastes little of the loop.
fn fitted(axis: &Axis, most: i64) -> i64 {
    match axis.extent {
        Some(extent) if extent <= most => extent,
        Some(extent) => (most / 2 + 1..=most).rfind(|length| extent % length == 0).unwrap_or(most),
        None => most.min(round_up(axis.typical)),
    }
    .max(1)
}

/// The width and the height of the tile of one panel.
///
/// The sums take up to three quarters of the registers, in rows of at least two vectors and a whole
/// cache line. Where several loops share the rows, each is short, and a low tile wastes less of it.
fn register_tile(
    survey: &Survey,
    product: &Product,
    [columns, rows]: [&Axis; 2],
    has_short_rows: bool,
) -> (i64, i64) {
    let Machine { vector_bytes, cache_line_bytes, register_bytes, .. } = survey.machine;
    let (registers, bytes) = (register_bytes / vector_bytes, product.sum.ty.bytes() as i64);
    let row_bytes = (2 * vector_bytes).max(cache_line_bytes);
    let width = match columns.extent {
        Some(extent) if extent * bytes <= 2 * row_bytes => extent,
        _ => {
            let rows = if has_short_rows && registers > 16 { 2 } else { 1 };
            (rows * row_bytes / bytes).clamp(2, 32).min(round_up(columns.typical))
        }
    };
    let vectors = (width - 1) / (vector_bytes / bytes).max(1) + 1;
    let room =
        registers * if vectors > 2 && !has_short_rows || registers <= 16 { 3 } else { 2 } / 4;
    (width, fitted(rows, (room / vectors / product.accumulators).clamp(1, 8)))
}

fn schedule(draft: &mut Draft, survey: &Survey, product: &Product, panels: Panels) -> Drafted {
    let Machine { vector_bytes, register_bytes, processors, .. } = survey.machine;
    let (on, axes, bytes) = (&survey.statements, &product.axes, product.sum.ty.bytes() as i64);
    let is_reused =
        |at: &usize| product.operands.iter().any(|operand| !operand.depends_on(axes[*at].var));
    // Vectors lie along the stores, unless that loop would leave most of their lanes empty.
    let lanes = (vector_bytes / bytes).max(1);
    let fills = |at: &usize| axes[*at].typical.min(lanes / 2);
    let Some(columns) = (0..axes.len()).filter(is_reused).rev().max_by_key(fills) else {
        return Ok(None);
    };
    let packed = Vec::from_iter(
        product.operands.iter().copied().filter(|operand| operand.depends_on(axes[columns].var)),
    );
    let is_row = |at: &usize| packed.iter().all(|operand| !operand.depends_on(axes[*at].var));
    let rows = Vec::from_iter((0..axes.len()).filter(is_row));
    let is_wide = panels == Panels::Several;
    let has_room = || axes[columns].typical * bytes >= WIDE_BYTES && axes[rows[0]].typical >= ROWS;
    if rows.is_empty() || is_wide && !has_room() {
        return Ok(None);
    }

    let (first_row, has_short_rows) =
        (axes[rows[0]], rows.len() > 1 && axes[rows[0]].extent.is_none());
    let (width, height) = match panels {
        Panels::Several => {
            (register_bytes / vector_bytes * 3 / 4 / WIDE_HEIGHT * lanes, WIDE_HEIGHT)
        }
        Panels::One => register_tile(survey, product, [axes[columns], first_row], has_short_rows),
    };
    draft.register_bytes = register_bytes;
    let mut parts = vec![[(1, For), (1, For)]; axes.len()];
    parts[columns] =
        [(if is_wide { WIDE_BYTES / (width * bytes) } else { 1 }, For), (width, Vector)];
    parts[rows[0]][1] = (height, Ilp);
    let (mut left, most) = match has_short_rows {
        _ if is_wide => ((ROWS - 1) / height + 1, i64::MAX),
        true => (4 * ROWS / height, SHORT_BLOCK),
        false => (ROWS / height, i64::MAX),
    };
    for at in &rows {
        let (axis, strip) = (axes[*at], parts[*at][1].0);
        parts[*at][0].0 =
            if axis.extent.is_some() { tiles(axis, strip) } else { round_up(tiles(axis, strip)) }
                .min(left)
                .min(most / strip);
        left /= parts[*at][0].0;
    }
    let lengths = Vec::from_iter(axes.iter().zip(&parts).map(|(axis, [a, b])| (*axis, a.0 * b.0)));
    let outers = outer_tags(&lengths, 16 * processors);
    let mut tiled = Vec::new();
    for (at, outer) in outers.iter().enumerate() {
        tiled.push((draft.tile(on, axes[at], *outer, &parts[at])?, lengths[at].1));
    }
    let (mut left, mut terms) = (TERMS, Vec::new());
    for axis in product.sum.axes.iter().rev() {
        let open = if product.sum.axes.len() > 1 { left.min(SHORT_BLOCK) } else { left };
        let depth =
            fitted(axis, if axis.extent.is_some() { left * 3 / 2 } else { round_up(open + 1) / 2 });
        terms.insert(0, (draft.tile(on, axis, For, &[(depth, For)])?, depth));
        left = (left / depth).max(1);
    }
    let sequential =
        (0..axes.len()).rev().filter(|at| outers[*at] == For).map(|at| &tiled[at].0.outer);
    let (rounds, within) =
        (terms.iter().map(|term| &term.0.outer), terms.iter().map(|term| &term.0.parts[0]));
    let strips = [&columns].into_iter().chain(rows.iter().rev()).map(|at| &tiled[*at].0.parts[0]);
    let order =
        sequential.chain(rounds).chain(strips).chain(within).chain([&tiled[rows[0]].0.parts[1]]);
    draft.prioritize(on, &Vec::from_iter(order.flatten().map(String::as_str)))?;
    tiled.extend(terms);
    if is_wide {
        tiled[columns].0.inner = tiled[columns].0.parts[1].clone();
    }

    let is_packed_already = |operand: &&StridedAccess| {
        operand.runs_along(axes[columns].var) && axes[columns].extent == Some(width)
    };
    let staged = packed
        .iter()
        .copied()
        .filter(|operand| product.can_stage(survey, operand) && !is_packed_already(operand));
    let rank = |var: Var| match product.sum.axes.iter().position(|term| term.var == var) {
        Some(at) => at as i64,
        None => {
            if var == axes[columns].var {
                100
            } else {
                -1
            }
        }
    };
    let mut buffers =
        product.stage(draft, survey, &Vec::from_iter(staged), &tiled, &rank, Fetch::Padded)?;
    if is_wide {
        let others =
            product.operands.iter().copied().filter(|each| !each.depends_on(axes[columns].var));
        buffers.extend(product.stage(
            draft,
            survey,
            &Vec::from_iter(others),
            &tiled,
            &|_| 0,
            Fetch::Exact,
        )?);
    }
    for buffer in buffers {
        draft.vectorise_copy(draft.filler(buffer), lanes / 2)?;
    }
    survey.unroll_reductions(draft, 8).map(Some)
}
