//! Contractions on a GPU: operands staged in local memory, and a tile of results in registers.

use super::accesses::StridedAccess;
use super::axes::Axis;
use super::draft::{Draft, Drafted, Tiled};
use super::grid::{self, outer_tags};
use super::matrices::Matrices;
use super::products::{Fetch, Product, cross};
use super::survey::Survey;
use super::tiling::{Search, Tiling};
use super::{halves, packing, spread, sums};
use crate::diagnostics::Result;
use kernel_ir::Tag::{For, Ilp, Local, Unroll, Vector};
use kernel_ir::{ArrayId, Tag, Var};

/// The most multiply-adds in a row, beyond which the instruction cache misses.
const UNROLLED: i64 = 2400;

/// The most results that use an element of a tile which is not turned round.
const TURNED: i64 = 32;

/// What makes a tile's products.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Plain,
    Matrix,
    /// The same, in the tiles of [`halves`].
    Halves,
}

/// For a long sum, which no rule for small blocks takes.
pub fn long_on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    on_gpu(draft, survey, form, Unit::Plain, true)
}

pub fn short_on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    on_gpu(draft, survey, form, Unit::Plain, false)
}

pub fn long_in_matrices(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    on_gpu(draft, survey, form, Unit::Matrix, true)
}

pub fn long_of_halves(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    on_gpu(draft, survey, form, Unit::Halves, true)
}

pub fn short_in_matrices(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    on_gpu(draft, survey, form, Unit::Matrix, false)
}

fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize, unit: Unit, is_long: bool) -> Drafted {
    let product = Product::find(&draft.plan, survey).filter(|product| product.is_long() == is_long);
    // The loads of so costly a term are the least of it, and a tile would only multiply its code.
    let Some(product) = product.filter(|product| product.sum.costly_operations < 4) else {
        return Ok(None);
    };
    // Only a statement that is alone can use matrix instructions, or have its sum made in parts.
    let gains_alone = || {
        let best = || Search::new(&product, survey, None, true).best();
        unit != Unit::Plain || best().is_some_and(|best| best.part.is_some())
    };
    if is_long && survey.statements.len() > 1 && gains_alone() {
        let mut apart = draft.clone();
        if each_alone(&mut apart, survey, product.sum.statement, form, unit)?.is_some() {
            *draft = apart;
            return Ok(Some(()));
        }
    }
    schedule(draft, survey, &product, form, unit, is_long)
}

/// Gives each statement a launch, and tiles to the `main` one at least.
fn each_alone(draft: &mut Draft, survey: &Survey, main: usize, form: usize, unit: Unit) -> Drafted {
    let Some(launches) = survey.launch.take_apart(draft)? else { return Ok(None) };
    for (at, launch) in launches.iter().enumerate() {
        let survey = survey.of(&draft.plan, launch);
        match on_gpu(draft, &survey, form, unit, true)? {
            None if at == main => return Ok(None),
            None => _ = spread::on_gpu(draft, &survey, 0)?,
            Some(()) => {}
        }
    }
    Ok(Some(()))
}

fn schedule(
    draft: &mut Draft,
    survey: &Survey,
    product: &Product,
    form: usize,
    unit: Unit,
    may_part: bool,
) -> Drafted {
    let matrices = match unit {
        Unit::Plain => None,
        Unit::Matrix | Unit::Halves => match Matrices::find(&draft.plan, survey, product) {
            None => return Ok(None),
            found => found,
        },
    };
    let mut packed = draft.clone();
    let copies = match may_part && survey.statements.len() == 1 {
        true => packing::pack(&mut packed, survey, product, matrices.as_ref())?,
        false => Vec::new(),
    };
    if !copies.is_empty() {
        let rest = survey.of(&packed.plan, &survey.launch);
        let Some(()) = on_gpu(&mut packed, &rest, form, unit, true)? else { return Ok(None) };
        copies.iter().try_for_each(|copy| packing::schedule(&mut packed, survey, copy))?;
        *draft = packed;
        return Ok(Some(()));
    }
    if let (Unit::Halves, Some(matrices)) = (unit, &matrices) {
        let tiling = halves::tiling(product, survey, matrices, form);
        return tiling.map(|own| emit_matrices(draft, survey, product, matrices, &own)).transpose();
    }
    let may_part = may_part && sums::can_be_parted(draft, survey, product.sum);
    let search = Search::new(product, survey, matrices.as_ref(), may_part);
    let Some(best) = search.best() else { return Ok(None) };
    if let Some(terms) = best.part {
        let mut parted = draft.clone();
        let parts = sums::in_parts(&mut parted, survey, product.sum, terms)?;
        let parts = survey.of(&parted.plan, &parts);
        let Some(product) = Product::find(&parted.plan, &parts) else { return Ok(None) };
        let done = schedule(&mut parted, &parts, &product, form, unit, false)?;
        let rest = survey.of(&parted.plan, &survey.launch);
        spread::on_gpu(&mut parted, &rest, 0)?;
        return Ok(done.map(|()| *draft = parted));
    }
    // The others have no pipeline, deeper stages, more work items on the slowest loop, or smaller tiles on it.
    let last = best.shares.iter().rposition(|share| share[1] > 1).unwrap_or(0);
    let varied = |[items, results]: [i64; 2], scale| {
        let mut shares = best.shares;
        shares[last] = [shares[last][0] * items, (shares[last][1] / results).max(1)];
        search.tiling(shares, scale)
    };
    let unpiped = Some(best.without_ring()).filter(|_| best.ring > 1);
    let forms =
        [Some(best), unpiped, varied([1, 1], 2.0), varied([2, 1], 2.0), varied([2, 2], 1.0)];
    let Some(tiling) = forms.into_iter().flatten().nth(form) else { return Ok(None) };
    match &matrices {
        Some(matrices) => emit_matrices(draft, survey, product, matrices, &tiling),
        None => emit(draft, survey, product, &search, &tiling),
    }
    .map(Some)
}

fn lengths<'s>(product: &Product<'s>, tiling: &Tiling) -> Vec<(&'s Axis, i64)> {
    let shares = product.axes.iter().zip(tiling.shares);
    shares.map(|(axis, [items, results])| (*axis, items * results)).collect()
}

/// The first two axes of groups go along different operands, so that the groups that run together share
/// their tiles of both in the last cache.
fn group_tags(product: &Product, lengths: &[(&Axis, i64)]) -> Vec<Tag> {
    let crosses = |at: &usize| cross(&product.operands, lengths[0].0, lengths[*at].0);
    let Some(other) = (1..lengths.len()).find(crosses) else {
        return outer_tags(lengths, i64::MAX);
    };
    let mut reordered = lengths.to_vec();
    reordered[1..=other].rotate_right(1);
    let mut tags = outer_tags(&reordered, i64::MAX);
    tags[1..=other].rotate_left(1);
    tags
}

/// Nests the loops of terms: the rounds of each, then what one round stages.
fn order_terms(
    draft: &mut Draft,
    survey: &Survey,
    outer: &[String],
    terms: &[&Tiled],
) -> Result<()> {
    let outer = outer.iter().map(String::as_str);
    let inner = terms.iter().flat_map(|tiled| tiled.parts.iter().flatten().map(String::as_str));
    match terms.len() {
        1 => Ok(()),
        _ => draft.prioritize(&survey.statements, &Vec::from_iter(outer.chain(inner))),
    }
}

fn emit_matrices(
    draft: &mut Draft,
    survey: &Survey,
    product: &Product,
    matrices: &Matrices,
    tiling: &Tiling,
) -> Result<()> {
    let (on, lengths) = (&survey.statements, lengths(product, tiling));
    let (mut tiles, mut next) = (Vec::new(), 2 + u8::from(tiling.in_teams));
    for (at, outer) in group_tags(product, &lengths).into_iter().enumerate() {
        let ((axis, length), lanes) = (lengths[at], matrices.lanes(at));
        let subgroups = tiling.shares[at][0] / lanes;
        let parts =
            [(subgroups, Local(next)), (length / subgroups, if lanes > 1 { For } else { Ilp })];
        tiles.push((draft.tile(on, axis, outer, &parts)?, length));
        next += u8::from(subgroups > 1);
    }
    let depth: i64 = tiling.depths.iter().product();
    for (at, (axis, own)) in product.sum.axes.iter().zip(tiling.depths).enumerate() {
        let tag = if at == matrices.terms || depth > 64 { For } else { Unroll };
        tiles.push((draft.tile(on, axis, For, &[(1, For), (own, tag)])?, own));
    }
    let mut terms = Vec::from_iter(tiles[lengths.len()..].iter().map(|tile| &tile.0));
    let mut outer = Vec::from_iter(0..terms.len());
    // A pipeline starts again at each run of its loop, so the longest is innermost.
    outer[matrices.terms..].rotate_left(1);
    outer.sort_by_key(|at| grid::tiles(&product.sum.axes[*at], tiling.depths[*at]));
    let outer = Vec::from_iter(outer.into_iter().filter_map(|at| terms[at].outer.clone()));
    terms[matrices.terms..].rotate_left(1);
    order_terms(draft, survey, &outer, &terms)?;
    let rounds = outer.last().cloned();
    let places = [matrices.rows, matrices.columns, lengths.len() + matrices.terms];
    let names = places.map(|at| tiles[at].0.parts[1].clone().unwrap_or_default());
    let mut options = Vec::from_iter(tiling.in_teams.then(|| ("teams", "true".into())));
    options.extend(draft.within(on, &names.each_ref().map(String::as_str)));
    draft.emit("use_matrix_instructions", names.iter().map(Into::into).collect(), options)?;
    let along = product.axes[matrices.columns];
    let mut stores = survey.accesses.iter().filter(|access| access.writes);
    if along.is_in_vectors(2) && stores.all(|store| store.runs_along(along.var)) {
        draft.tag(on, &[(format!("{}_pair", names[1]), Vector)])?;
    }
    let buffers = product.stage(draft, survey, &product.operands, &tiles, &|_| 0, Fetch::Padded)?;
    if tiling.is_swizzled {
        let names = buffers.into_iter().map(|id| draft.plan.name(ArrayId(id)).into());
        draft.emit("swizzle", names.collect(), Vec::new())?;
    }
    pipeline(draft, survey, rounds, tiling)
}

fn pipeline(
    draft: &mut Draft,
    survey: &Survey,
    rounds: Option<String>,
    tiling: &Tiling,
) -> Result<()> {
    let Some(rounds) = rounds.filter(|_| tiling.ring > 1) else { return Ok(()) };
    let within = draft.within(&survey.statements, &[&rounds]);
    draft.emit("pipeline_loop", vec![rounds.into(), tiling.ring.into()], within)
}

fn emit(
    draft: &mut Draft,
    survey: &Survey,
    product: &Product,
    search: &Search,
    tiling: &Tiling,
) -> Result<()> {
    let (on, lengths) = (&survey.statements, lengths(product, tiling));
    // A tile that few results use is not worth turning round, which a pipeline does element by element.
    let keeps_rows = |axis: &Axis| {
        let mut own = product.operands.iter().filter(|operand| operand.depends_on(axis.var));
        let lies_along_terms = |operand: &StridedAccess| {
            let users = lengths.iter().filter(|(other, _)| !operand.depends_on(other.var));
            product.sum.axes.last().is_some_and(|terms| operand.runs_along(terms.var))
                && users.map(|(_, length)| length).product::<i64>() <= TURNED
        };
        tiling.ring > 1
            && axis.var != product.axes[0].var
            && own.all(|operand| lies_along_terms(operand))
    };
    let (mut tiles, mut next) = (Vec::new(), 0);
    for (at, outer) in group_tags(product, &lengths).into_iter().enumerate() {
        let ((axis, length), [items, results]) = (lengths[at], tiling.shares[at]);
        let run = if keeps_rows(axis) { 1 } else { search.run(at, tiling.shares[at]) };
        let in_vectors = at == 0
            && !product.slides(axis.var)
            && axis.is_in_vectors(run)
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
    let outer = Vec::from_iter(terms.iter().filter_map(|term| term.0.outer.clone()));
    order_terms(draft, survey, &outer, &Vec::from_iter(terms.iter().map(|term| &term.0)))?;
    let rounds = outer.last().cloned();
    tiles.extend(terms);

    // The loops along which a work item reads runs are fastest, and terms go before them.
    let rank = |var: Var| match product.axes.iter().position(|axis| axis.var == var) {
        Some(at) if lengths[at].1 == 1 => -2,
        Some(at) if product.operands.iter().all(|operand| operand.depends_on(var)) && at > 0 => -1,
        Some(at) if keeps_rows(product.axes[at]) => -1,
        Some(at) => 100 - at as i64,
        None => 0,
    };
    let staged =
        product.operands.iter().copied().filter(|operand| product.can_stage(survey, operand));
    let fetch = if tiling.ring > 1 { Fetch::InBackground } else { Fetch::Padded };
    product.stage(draft, survey, &Vec::from_iter(staged), &tiles, &rank, fetch)?;
    pipeline(draft, survey, rounds, tiling)?;
    survey.unroll_reductions(draft, 8)
}
