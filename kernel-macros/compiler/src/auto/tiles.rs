//! Contractions on a GPU: operands staged in local memory, and a tile of results in registers.

use super::axes::Axis;
use super::draft::{Draft, Drafted};
use super::grid::outer_tags;
use super::products::Product;
use super::survey::Survey;
use super::tiling::{Search, Tiling};
use super::{spread, sums};
use crate::diagnostics::Result;
use kernel_ir::Tag::{For, Ilp, Local, Unroll, Vector};
use kernel_ir::Var;

/// The most multiply-adds in a row, beyond which the instruction cache misses.
const UNROLLED: i64 = 2400;

/// For a long sum, which no rule for small blocks takes.
pub fn long_on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let product = Product::find(&draft.plan, survey).filter(Product::is_long);
    product.map_or(Ok(None), |product| schedule(draft, survey, &product, form, true))
}

pub fn short_on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let product = Product::find(&draft.plan, survey).filter(|product| !product.is_long());
    product.map_or(Ok(None), |product| schedule(draft, survey, &product, form, false))
}

fn schedule(
    draft: &mut Draft,
    survey: &Survey,
    product: &Product,
    form: usize,
    may_part: bool,
) -> Drafted {
    let search =
        Search::new(product, survey, may_part && sums::can_be_parted(draft, survey, product.sum));
    let Some(best) = search.best() else { return Ok(None) };
    if let Some(terms) = best.part {
        let mut parted = draft.clone();
        let parts = sums::in_parts(&mut parted, survey, product.sum, terms)?;
        let parts = survey.of(&parted.plan, &parts);
        let Some(product) = Product::find(&parted.plan, &parts) else { return Ok(None) };
        let done = schedule(&mut parted, &parts, &product, form, false)?;
        let rest = survey.of(&parted.plan, &survey.launch);
        spread::on_gpu(&mut parted, &rest, 0)?;
        return Ok(done.map(|()| *draft = parted));
    }
    // The others have deeper stages, more work items on the slowest loop, or smaller tiles on it.
    let last = best.shares.iter().rposition(|share| share[1] > 1).unwrap_or(0);
    let varied = |[items, results]: [i64; 2], scale| {
        let mut shares = best.shares;
        shares[last] = [shares[last][0] * items, (shares[last][1] / results).max(1)];
        search.tiling(shares, scale)
    };
    let forms = [Some(best), varied([1, 1], 2.0), varied([2, 1], 2.0), varied([2, 2], 1.0)];
    let Some(tiling) = forms.into_iter().flatten().nth(form) else { return Ok(None) };
    emit(draft, survey, product, &search, &tiling).map(Some)
}

fn emit(
    draft: &mut Draft,
    survey: &Survey,
    product: &Product,
    search: &Search,
    tiling: &Tiling,
) -> Result<()> {
    let on = &survey.statements;
    let lengths = product
        .axes
        .iter()
        .zip(tiling.shares)
        .map(|(axis, [items, results])| (*axis, items * results));
    let lengths: Vec<(&Axis, i64)> = lengths.collect();
    let (mut tiles, mut next) = (Vec::new(), 0);
    for (at, outer) in outer_tags(&lengths, i64::MAX).into_iter().enumerate() {
        let ((axis, length), [items, results]) = (lengths[at], tiling.shares[at]);
        let run = search.run(at, tiling.shares[at]);
        let in_vectors = at == 0
            && !product.slides(axis.var)
            && survey.accesses.iter().all(|access| !access.writes || access.runs_along(axis.var));
        // Each work item has several runs, so that neighbours read neighbouring cells.
        let parts = [
            (results / run, Ilp),
            (items, Local(next)),
            (run, if in_vectors { Vector } else { Ilp }),
        ];
        tiles.push((draft.tile(on, axis, outer, &parts)?, length));
        next += u8::from(items > 1);
    }
    let mut straight: i64 =
        tiling.shares.iter().map(|share| share[1]).product::<i64>() * product.accumulators;
    let mut terms = Vec::new();
    for (axis, depth) in product.sum.axes.iter().zip(tiling.depths).rev() {
        let unrolled = (1..=depth)
            .rfind(|count| depth % count == 0 && straight * count <= UNROLLED)
            .unwrap_or(1);
        straight = if unrolled == depth { straight * depth } else { UNROLLED };
        terms.insert(
            0,
            (draft.tile(on, axis, For, &[(depth / unrolled, For), (unrolled, Unroll)])?, depth),
        );
    }
    if terms.len() > 1 {
        let outer = terms.iter().filter_map(|(tiled, _)| tiled.outer.as_deref());
        let inner =
            terms.iter().flat_map(|(tiled, _)| tiled.parts.iter().flatten().map(String::as_str));
        draft.prioritize(on, &Vec::from_iter(outer.chain(inner)))?;
    }
    tiles.extend(terms);

    // The loops along which a work item reads runs are fastest, and terms go before them.
    let rank = |var: Var| match product.axes.iter().position(|axis| axis.var == var) {
        Some(at) if lengths[at].1 == 1 => -2,
        Some(at) if product.operands.iter().all(|operand| operand.depends_on(var)) && at > 0 => -1,
        Some(at) => 100 - at as i64,
        None => 0,
    };
    let staged =
        product.operands.iter().copied().filter(|operand| product.can_stage(survey, operand));
    product.stage(draft, survey, &Vec::from_iter(staged), &tiles, &rank)?;
    survey.unroll_reductions(draft, 8)
}
