//! The rules for a CPU: one work item to a group, vectors along memory, and no barriers.

use super::accesses::StridedAccess;
use super::axes::{Axis, SHORT, is_long, points, round_up};
use super::draft::{Ambition, Argument, Draft, Drafted};
use super::lanes::Inner;
use super::sums;
use super::survey::{Sum, Survey};
use super::updates::Copies;
use crate::diagnostics::Result;
use kernel_ir::Tag::{For, Group, Ilp, Unroll, Vector};

/// The terms of a sum down columns that a group takes, as there may be few strips of columns.
const SHARED_TERMS: i64 = 256;
/// The steps of a recurrence that a core can no longer overlap with those of the next.
const CHAIN: i64 = 32;
/// A loop over blocks of this many points gets hints to fetch the next blocks.
const HINTED_POINTS: i64 = 256;

/// The elements that a group streams through: enough to hide its dispatch, and few enough to share
/// out.
pub fn group_elements(survey: &Survey) -> i64 {
    2 * survey.machine.nearest_cache_bytes / survey.element_bytes()
}

fn has_vectors(access: &StridedAccess, axis: &Axis) -> bool {
    match access.is_checked() {
        // Data may pick a row to load, if it is the same for all the lanes.
        true => {
            !access.writes && !access.indirect.contains(&axis.var) && access.runs_along(axis.var)
                || !access.writes && !access.depends_on(axis.var)
        }
        false => !access.atomic && (access.runs_along(axis.var) || !access.moves_with(axis.var)),
    }
}

fn allows_vectors(survey: &Survey) -> bool {
    survey.ambition == Ambition::Full && survey.sums.iter().all(|sum| !sum.by_data)
}

fn is_vectorised(survey: &Survey, axis: &Axis) -> bool {
    allows_vectors(survey) && survey.accesses.iter().all(|access| has_vectors(access, axis))
}

/// The rule for any launch.
pub fn streams(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if form > 0 {
        return Ok(None);
    }
    let inner = survey.inner_loops(draft);
    let sum = survey.longest_sum().filter(|sum| !sum.by_data && sum.is_long());
    let streams =
        |inner: &&Inner| survey.accesses.iter().any(|access| survey.is_streamed(access, **inner));
    let is_streamed = inner
        .iter()
        .filter(|inner| inner.sum.is_some_and(Sum::is_long))
        .any(|inner| streams(&inner));
    let block = group_elements(survey);
    let is_thin = points(&survey.parallel) < 4 * survey.machine.processors * survey.line_lanes();
    if let Some(sum) = sum.filter(|sum| is_thin && points(&sum.axes) > 4 * block)
        && (is_streamed || survey.long.is_empty())
        && sums::can_be_parted(draft, survey, sum)
    {
        let along = survey
            .parallel
            .last()
            .filter(|last| survey.accesses.iter().any(|a| sum.has(a) && a.runs_along(last.var)));
        let terms = along.map_or(block, |last| (block / round_up(last.typical)).max(SHARED_TERMS));
        let parts = sums::in_parts(draft, survey, sum, terms)?;
        undivided(draft, &survey.of(&draft.plan, &parts))?;
        undivided(draft, &survey.of(&draft.plan, &survey.launch))?;
    } else {
        undivided(draft, survey)?;
    }
    Ok(Some(()))
}

fn undivided(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let (on, lanes) = (&survey.statements, survey.line_lanes());
    let inner = survey.inner_loops(draft);
    let is_along = |inner: &&Inner| {
        let mut streamed =
            survey.accesses.iter().filter(|access| survey.is_streamed(access, **inner));
        inner.sum.is_none_or(|sum| !sum.by_data)
            && streamed.any(|access| access.runs_along(inner.axis.var))
    };
    let is_row = |inner: &&Inner| {
        let is_stored = |last: &Axis| {
            survey
                .accesses
                .iter()
                .all(|access| !access.moves_with(last.var) || access.runs_along(last.var))
        };
        let terms = inner.sum.map_or(inner.axis.typical, |sum| points(&sum.axes));
        terms >= 2 * lanes
            && inner.axis.typical >= lanes / 2
            && !survey.parallel.last().is_some_and(is_stored)
    };
    let mut rows = Vec::from_iter(inner.iter().filter(is_along).filter(is_row));
    // A statement's own loop has the lanes if it can, and not a reduction inside it.
    let owners =
        Vec::from_iter(rows.iter().filter(|row| row.sum.is_none()).map(|row| row.statement));
    rows.retain(|row| row.sum.is_none() || !owners.contains(&row.statement));
    rows.sort_by(|a, b| a.axis.name.cmp(&b.axis.name));
    rows.dedup_by(|a, b| a.axis.name == b.axis.name);

    let sum = survey.longest_sum().filter(|sum| !sum.by_data && sum.is_long());
    let terms = sum.and_then(|sum| {
        sum.axes
            .iter()
            .filter(|axis| inner.iter().any(|own| own.axis.var == axis.var))
            .max_by_key(|axis| axis.typical)
    });
    let fastest = survey
        .parallel
        .last()
        .filter(|last| is_vectorised(survey, last) && !survey.has_recurrences);
    let is_column = |(fastest, terms): &(&Axis, &Axis)| {
        let is_streamed = |access: &StridedAccess| {
            access.runs_along(fastest.var)
                && access.moves_with(terms.var)
                && !access.runs_along(terms.var)
        };
        on.len() == 1 && fastest.typical >= lanes / 2 && survey.accesses.iter().any(is_streamed)
    };
    let is_thin = points(&survey.parallel) < survey.machine.processors;
    if (rows.is_empty() || is_thin)
        && survey.has_long_own_loops()
        && let Some(launches) = survey.launch.take_apart(draft)?
    {
        return launches
            .iter()
            .try_for_each(|launch| streams(draft, &survey.of(&draft.plan, launch), 0).map(drop));
    }
    if !rows.is_empty() {
        let work = rows
            .iter()
            .map(|row| row.sum.map_or(row.axis.typical, |sum| points(&sum.axes)))
            .max()
            .unwrap_or(1);
        share_out(draft, survey, round_up(group_elements(survey) / work))?;
        let mut streams = false;
        for Inner { axis, sum, .. } in rows {
            let width = if is_vectorised(survey, axis) {
                axis.extent.filter(|n| *n <= 4 * lanes).unwrap_or(2 * lanes)
            } else {
                1
            };
            let tiled = draft.tile(on, axis, For, &[(width, Vector)])?;
            if width > 1 && axis.typical >= 16 * lanes && !owners.is_empty() && !streams {
                streams = true;
                stream_outputs(draft, survey)?;
            }
            let is_everywhere_a_sum =
                inner.iter().all(|other| other.axis.name != axis.name || other.sum.is_some());
            if let Some(rounds) = tiled.outer.filter(|_| {
                sum.is_some() && is_everywhere_a_sum && sums::loses_digits(survey, axis, width)
            }) {
                sums::in_blocks(draft, on, &rounds, &[])?;
            }
        }
    } else if let Some((fastest, terms)) = fastest.zip(terms).filter(is_column) {
        columns(draft, survey, fastest, terms)?;
    } else {
        points_in_turn(draft, survey)?;
        if let Some(terms) = terms.filter(|terms| sums::loses_digits(survey, terms, 1)) {
            sums::in_blocks(draft, on, &terms.name, &[])?;
        }
    }
    survey.unroll_reductions(draft, 16)?;
    sums::fuse_siblings(draft, survey)
}

/// Gives each group this many points of the slowest long loop, or one if there are more loops.
fn share_out(draft: &mut Draft, survey: &Survey, count: i64) -> Result<()> {
    let Some((first, rest)) = survey.long.split_first() else { return Ok(()) };
    let count = (count / points(rest)).max(1);
    draft.tile(&survey.statements, first, Group(0), &[(count, For)])?;
    let short = survey.parallel.iter().find(|axis| !is_long(axis.extent) && axis.length() >= 8);
    let second = match rest.first() {
        Some(long) => Some(long).filter(|_| first.typical < 4 * survey.machine.processors),
        None => short.filter(|_| count == 1 && survey.has_long_sum()),
    };
    draft.tag(&survey.statements, second.map(|axis| (axis.name.clone(), Group(1))).as_slice())
}

/// A sum across memory: strips of results take a few rows of terms at a time.
fn columns(draft: &mut Draft, survey: &Survey, fastest: &Axis, terms: &Axis) -> Result<()> {
    let (on, lanes) = (&survey.statements, survey.line_lanes());
    let strip = (group_elements(survey) / 16).min(round_up(fastest.typical)).max(lanes);
    // Groups that read the same rows follow one another, while those are in the cache.
    let shares_rows = |other: &&Axis| {
        let mut rows = survey.accesses.iter().filter(|access| access.runs_along(fastest.var));
        other.var != fastest.var
            && rows.all(|row| !row.moves_with(terms.var) || !row.moves_with(other.var))
    };
    let first = survey.long.iter().rfind(shares_rows);
    let strips = u8::from(first.is_some());
    draft.tag(on, first.map(|axis| (axis.name.clone(), Group(0))).as_slice())?;
    let tiled = draft.tile(on, fastest, Group(strips), &[(strip / lanes, For), (lanes, Vector)])?;
    let mut name = terms.name.clone();
    if survey.parallel.len() == 1
        && terms.typical > 4 * SHARED_TERMS
        && fastest.typical >= 16 * lanes
    {
        [_, name] = draft.split(on, &name, SHARED_TERMS, Group(1), For)?;
    }
    // A core reads several rows at once faster than one.
    let [rounds, rows] = draft.split(on, &name, 4, For, Unroll)?;
    if let Some(vectors) = &tiled.parts[0] {
        draft.prioritize(on, &[&rounds, vectors, &rows])?;
    }
    let taken = Vec::from_iter(first.into_iter().chain([fastest]));
    survey.spread_rest(draft, &taken, strips + u8::from(tiled.outer.is_some()))
}

/// Results in the order of memory, in vectors where the accesses allow.
fn points_in_turn(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let (on, lanes) = (&survey.statements, survey.line_lanes());
    let Some((fastest, outer)) = survey.long.split_last() else { return Ok(()) };
    let (mut name, copies) = (fastest.name.clone(), Copies::find(draft, survey));
    if outer.is_empty() {
        let terms = survey.longest_sum().map_or(1, |sum| points(&sum.axes));
        let each = if survey.has_recurrences {
            i64::MAX
        } else {
            points(&survey.short[0]).saturating_mul(terms)
        };
        let count = round_up(group_elements(survey) / each).max(
            if survey.has_long_reductions || survey.has_recurrences { 4 * lanes } else { lanes },
        );
        let count = copies.as_ref().map_or(count, |copies| round_up(copies.points).max(16 * count));
        [_, name] = draft.split(on, &name, count, Group(0), For)?;
    } else {
        share_out(
            draft,
            survey,
            copies.as_ref().map_or(group_elements(survey) / 16, |copies| round_up(copies.points)),
        )?;
        let order = Vec::from_iter(survey.long.iter().map(|axis| axis.name.as_str()));
        let stage = &draft.plan.stages[on[0].stage(&draft.plan)];
        let own = Vec::from_iter(order.into_iter().filter(|name| {
            stage.domain.vars().iter().any(|var| draft.plan.vars.name(*var) == *name)
        }));
        if own.len() > 1 {
            draft.prioritize(on, &own)?;
        }
    }
    // Atomic updates of shared memory cannot overlap.
    let is_locked = copies.is_none() && survey.has_updates();
    let is_dense = has_dense_points(survey, fastest);
    let row = short_row(survey).filter(|_| !is_dense);
    let mut kept = survey.kept_in_item();
    kept.retain(|axis| row.is_none_or(|row| row.var != axis.var));
    draft.tag(on, &Vec::from_iter(kept.iter().map(|axis| (axis.name.clone(), Ilp))))?;
    if is_dense {
        let vectors = if survey.has_reductions || fastest.typical < 4 * lanes { 1 } else { 2 };
        draft.split(
            on,
            &name,
            (vectors * lanes).min(round_up(fastest.typical + 1) / 2),
            For,
            Vector,
        )?;
        survey.fastest().map_or(Ok(()), |_| stream_outputs(draft, survey))?;
    } else if is_long_chain(survey) && fastest.typical >= lanes {
        // Two vectors take turns, as each step waits for the one before.
        draft.split(
            on,
            &name,
            if fastest.typical >= 16 * lanes { 2 * lanes } else { lanes },
            For,
            Vector,
        )?;
    } else if let Some(row) = row {
        draft.tag(on, &[(row.name.clone(), Vector)])?;
    } else if survey.fastest().is_some() && is_plain_gather(survey) && !is_locked {
        if copies.is_some() {
            [_, name] = draft.split(on, &name, HINTED_POINTS, For, For)?;
        }
        draft.split(on, &name, 8, For, Unroll)?;
    } else if kept.is_empty() && has_brief_sums(survey) && fastest.typical >= lanes {
        // A few points share the cost of starting a loop, and their additions overlap.
        draft.split(on, &name, 4, For, Ilp)?;
    } else if kept.is_empty() {
        gathered_rows(draft, survey)?;
    }
    copies.map_or(Ok(()), |copies| copies.keep(draft, survey))
}

/// Makes a vector of a statement's own short loop, if its sum gathers rows along that: the lanes
/// share each row's subscripts and checks.
fn gathered_rows(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let row = |sum: &Sum| {
        let (statement, axis) =
            (survey.statements[sum.statement], survey.own[sum.statement].last()?);
        let stage = statement.stage(&draft.plan);
        let own = || survey.accesses.iter().filter(|access| access.stage == stage);
        let fits = (3..=SHORT).contains(&axis.length())
            && own().any(|load| sum.has(load) && load.is_checked() && load.runs_along(axis.var))
            && own().all(|access| has_vectors(access, axis));
        fits.then(|| (statement, vec![(axis.name.clone(), Vector)]))
    };
    let mut rows =
        Vec::from_iter(survey.sums.iter().filter(|_| allows_vectors(survey)).filter_map(row));
    rows.dedup_by_key(|(statement, _)| *statement);
    draft.tag_each(rows)
}

/// Leaves a launch with atomic updates in order, on a CPU of few cores.
pub fn on_one_core(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if form > 0 || !survey.has_updates() || survey.shape.processors.is_none() {
        return Ok(None);
    }
    if let ([long], [short]) = (&survey.long[..], &survey.short[..])
        && points(short) <= 8
        && is_plain_gather(survey)
    {
        draft.split(&survey.statements, &long.name, HINTED_POINTS / 2 / points(short), For, For)?;
        draft.tag(
            &survey.statements,
            &Vec::from_iter(short.iter().map(|axis| (axis.name.clone(), Unroll))),
        )?;
    }
    Ok(Some(()))
}

/// Whether neighbouring points of the loop can be the lanes of vectors, with few gathers.
fn has_dense_points(survey: &Survey, fastest: &Axis) -> bool {
    // What a long sum does not change is loaded once, however it lies.
    let is_sum_dense = |sum: &Sum| {
        let loads = survey.accesses.iter().filter(|access| {
            sum.has(access) && sum.axes.iter().any(|term| access.depends_on(term.var))
        });
        let gathers =
            loads.filter(|load| !load.runs_along(fastest.var) && load.depends_on(fastest.var));
        // A gather costs less than a division or a function in each lane would.
        !sum.by_data && points(&sum.axes) >= 64 && gathers.count() <= sum.costly_operations
    };
    let is_dense = survey.fastest().is_some() && is_vectorised(survey, fastest)
        || survey.longest_sum().is_some_and(is_sum_dense);
    is_dense && !survey.has_recurrences && fastest.typical >= survey.line_lanes() / 2
}

/// Whether each point is one plain sum of too few terms for vectors, whose length the code does not know.
fn has_brief_sums(survey: &Survey) -> bool {
    let is_brief = |sum: &Sum| sum.is_long() && points(&sum.axes) < 2 * survey.line_lanes();
    allows_vectors(survey)
        && survey.statements.len() == 1
        && !survey.has_recurrences
        && survey.longest_sum().is_some_and(is_brief)
        && survey.is_regular()
}

/// Whether each point is a recurrence, whose steps would wait for each other unless several points
/// go side by side.
fn is_long_chain(survey: &Survey) -> bool {
    survey.ambition == Ambition::Full
        && survey.steps_in_order >= CHAIN
        && !survey.has_long_own_loops()
        && survey.is_regular()
}

/// The fastest loop, if it is short and its iterations can be the lanes of vectors.
fn short_row<'s>(survey: &'s Survey) -> Option<&'s Axis> {
    survey.parallel.last().filter(|last| {
        (2..=SHORT).contains(&last.length())
            && is_vectorised(survey, last)
            && !survey.has_recurrences
    })
}

/// Whether the work is little but loads and stores that data directs, which overlap if unrolled.
fn is_plain_gather(survey: &Survey) -> bool {
    survey.ambition == Ambition::Full
        && !survey.has_reductions
        && !survey.has_recurrences
        && survey.accesses.len() <= 8
        && survey.accesses.iter().any(StridedAccess::is_checked)
}

/// For stores that fill whole cache lines, which then need not be read first.
pub fn stream_outputs(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let is_only_stored = |access: &&StridedAccess| {
        access.writes
            && !draft.plan.arrays[access.array.0].is_temporary()
            && access.bytes * survey.line_lanes() == survey.machine.cache_line_bytes
            && survey.accesses.iter().filter(|other| other.array == access.array).count() == 1
    };
    let outputs = survey.accesses.iter().filter(is_only_stored);
    let names: Vec<Argument> = outputs.map(|access| draft.plan.name(access.array).into()).collect();
    if names.is_empty() { Ok(()) } else { draft.emit("stream_stores", names, Vec::new()) }
}
