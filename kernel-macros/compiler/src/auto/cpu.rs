//! The CPU forms: one work item to a group, vectors along memory, and no barriers.

use super::axes::Axis;
use super::draft::{Ambition, Argument, Draft, Drafted, Statement};
use super::survey::{StridedAccess, Survey};
use super::{elements, tiles};
use crate::diagnostics::Result;
use kernel_ir::ArrayId;
use kernel_ir::Tag::{self, For, Group, Unroll, Vector};

/// The terms of a sum down columns that a group takes, as there may be few strips of columns.
const SHARED_TERMS: i64 = 256;
/// The most vectors in two joined loops, each of which may need code of its own.
const JOINED_VECTORS: i64 = 8;

pub fn schedule(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    if let Some(product) = tiles::Product::find(&draft.plan, survey) {
        return tiles::on_cpu(draft, survey, &product, form);
    }
    if form > 0 {
        return Ok(None);
    }
    match elements::batch(survey) {
        Some(element) => blocks(draft, survey, element)?,
        None => streams(draft, survey)?,
    }
    Ok(Some(()))
}

/// The elements that a group streams through: enough to hide its dispatch, and few enough to share
/// out.
fn group_elements(survey: &Survey) -> i64 {
    2 * survey.machine.nearest_cache_bytes / survey.element_bytes()
}

fn streams(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let (on, lanes) = (&survey.statements, survey.line_lanes());
    let block = group_elements(survey);
    let vectorised = |axis: &Axis| {
        survey.ambition == Ambition::Full && survey.is_dense(axis.var) && !survey.has_recurrences
    };
    let sum = survey.sum.as_ref().filter(|sum| !sum.by_data);
    match (&survey.long[..], sum, survey.streamed()) {
        ([], Some(sum), _) if let Some(([.., last], points)) = sum.block(survey) => {
            if on.len() == 1 {
                draft.split(on, &sum.axis.name, (block / points).max(1), Group(0), For)?;
            }
            let tags = vectorised(last).then(|| (last.name.clone(), Vector));
            return draft.tag(on, tags.as_slice());
        }
        ([], Some(sum), _) => {
            let mut name = sum.axis.name.clone();
            if on.len() == 1 && sum.axis.length() > block {
                [_, name] = draft.split(on, &name, block, Group(0), For)?;
            }
            if vectorised(&sum.axis) {
                draft.split(on, &name, 2 * lanes, For, Vector)?;
            }
        }
        ([], ..) => {}
        ([outer, ..], Some(sum), Some(access)) if access.runs_along(sum.axis.var) => {
            draft.split(on, &outer.name, 4, Group(0), For)?;
            if vectorised(&sum.axis) {
                draft.split(on, &sum.axis.name, 2 * lanes, For, Vector)?;
            }
        }
        ([.., fastest], Some(sum), Some(access))
            if access.runs_along(fastest.var) && vectorised(fastest) && on.len() == 1 =>
        {
            let [_, strip] = draft.split(on, &fastest.name, block / 16, Group(0), For)?;
            let [vectors, _] = draft.split(on, &strip, lanes, For, Vector)?;
            let mut terms = sum.axis.name.clone();
            if survey.long.len() == 1 && sum.axis.length() > SHARED_TERMS {
                [_, terms] = draft.split(on, &terms, SHARED_TERMS, Group(1), For)?;
            }
            // A core reads several rows at once faster than one.
            let [rounds, rows] = draft.split(on, &terms, 4, For, Unroll)?;
            draft.prioritize(on, &[&rounds, &vectors, &rows])?;
            survey.spread_rest(draft, &[fastest], 1)?;
        }
        ([outer @ .., fastest], ..) => {
            if let Some((array, other)) = survey.transposed(&draft.plan) {
                return transposed(draft, survey, array, fastest, other);
            }
            let mut name = fastest.name.clone();
            if let Some(first) = outer.first() {
                draft.tag(on, &[(first.name.clone(), Group(0))])?;
                let order: Vec<&str> = survey.long.iter().map(|axis| axis.name.as_str()).collect();
                draft.prioritize(on, &order)?;
            } else {
                let heavy = survey.has_long_reductions || survey.has_recurrences;
                let short: i64 =
                    survey.short[0].iter().map(Axis::length).fold(1, i64::saturating_mul);
                [_, name] = draft.split(
                    on,
                    &name,
                    if heavy { 4 * lanes } else { (block / short).max(lanes) },
                    Group(0),
                    For,
                )?;
            }
            if survey.fastest().is_some() && vectorised(fastest) {
                let vectors = if survey.has_reductions { 1 } else { 2 };
                draft.split(on, &name, vectors * lanes, For, Vector)?;
                stream_outputs(draft, survey)?;
            } else if survey.fastest().is_some() && is_plain_gather(survey) {
                draft.split(on, &name, 8, For, Unroll)?;
            }
        }
    }
    survey.unroll_reductions(draft, 16)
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
fn stream_outputs(draft: &mut Draft, survey: &Survey) -> Result<()> {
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

/// Tiles go through a small buffer, so that both arrays are walked along their cache lines.
fn transposed(
    draft: &mut Draft,
    survey: &Survey,
    array: ArrayId,
    fastest: &Axis,
    other: &Axis,
) -> Result<()> {
    let (on, lanes) = (&survey.statements, survey.line_lanes());
    let [_, across] = draft.split(on, &fastest.name, 2 * lanes, Group(1), For)?;
    let [_, down] = draft.split(on, &other.name, 8 * lanes, Group(0), For)?;
    draft.prioritize(on, &[&down, &across])?;
    survey.spread_rest(draft, &[fastest, other], 2)?;
    let buffer = draft.prefetch(
        &draft.stages(on),
        &[array],
        Some(Argument::list([&across, &down])),
        Vec::new(),
    )?;
    draft.tag(on, &[(across, Vector)])?;
    stream_outputs(draft, survey)?;
    vectorise_copy(draft, &buffer)
}

fn filler(draft: &Draft, buffer: &str) -> usize {
    let plan = &draft.plan;
    plan.stages
        .iter()
        .position(|stage| stage.targets().any(|id| plan.name(id) == buffer))
        .unwrap_or(0)
}

fn vectorise_copy(draft: &mut Draft, buffer: &str) -> Result<()> {
    let at = filler(draft, buffer);
    let last = draft.plan.stages[at]
        .domain
        .vars()
        .pop()
        .filter(|var| !draft.plan.stages[at].borrows(*var));
    let tags: Vec<(String, Tag)> =
        last.map(|var| (draft.plan.vars.name(var).to_owned(), Vector)).into_iter().collect();
    draft.tag(&[Statement::at(&draft.plan, at)], &tags)
}

/// One small block at a time, with its intermediate values in the nearest cache.
fn blocks(draft: &mut Draft, survey: &Survey, element: &Axis) -> Result<()> {
    let on = &survey.statements;
    let groups = elements::repeated_rules(draft, survey);
    if survey.fastest().is_some() {
        draft.split(on, &element.name, survey.line_lanes(), Group(0), Vector)?;
        for group in &groups {
            elements::precompute(draft, group, vec![("default_tag", For.into())])?;
        }
        return survey.unroll_reductions(draft, 16);
    }
    let points = survey
        .short
        .iter()
        .map(|axes| axes.iter().map(Axis::length).product::<i64>())
        .max()
        .unwrap_or(1);
    draft.split(on, &element.name, (group_elements(survey) / 2 / points).max(1), Group(0), For)?;
    let own = |(statement, axes): (&Statement, &Vec<Axis>)| Lanes::last(*statement, axes, survey);
    let mut vectors: Vec<Lanes> = on.iter().zip(&survey.short).filter_map(own).collect();
    let fills_lines = vectors.len() == on.len() && vectors.iter().all(|each| each.fills(survey));
    for group in &groups {
        let stage = elements::precompute(draft, group, vec![("default_tag", For.into())])?;
        vectors.extend(choose_lanes(draft, survey, stage, &group.names)?);
    }
    survey.unroll_reductions(draft, 64)?;
    vectorise(draft, &vectors, survey.line_lanes())?;
    if fills_lines { stream_outputs(draft, survey) } else { Ok(()) }
}

/// The loops that become a statement's vectors.
struct Lanes {
    statement: Statement,
    along: Axis,
    /// The loop outside that one, where its own length would leave vectors part empty.
    rows: Option<Axis>,
}

impl Lanes {
    fn last(statement: Statement, axes: &[Axis], survey: &Survey) -> Option<Lanes> {
        let (along, outer) = axes.split_last()?;
        let (lanes, length) = (survey.line_lanes(), along.length());
        // Joined rows need shuffles, which cost more than a longer row wastes.
        let is_short = (4..=lanes * 5 / 8).contains(&length);
        let fit = |rows: &&Axis| is_short && rows.length() * length <= JOINED_VECTORS * lanes;
        Some(Lanes { statement, along: along.clone(), rows: outer.last().filter(fit).cloned() })
    }

    /// Whether every vector is full, and covers a run of the statement's target.
    fn fills(&self, survey: &Survey) -> bool {
        let mut stores = survey.accesses.iter().filter(|access| access.writes);
        self.rows.as_ref().map_or(1, Axis::length) * self.along.length() % survey.line_lanes() == 0
            && stores.all(|access| access.runs_along(self.along.var))
    }
}

/// A stage's last axis, unless it is too short to fill half a vector and another is longer.
fn choose_lanes(
    draft: &mut Draft,
    survey: &Survey,
    statement: Statement,
    buffers: &[String],
) -> Result<Option<Lanes>> {
    let stage = &draft.plan.stages[statement.stage(&draft.plan)];
    let own = stage.domain.vars().into_iter().filter(|var| !stage.borrows(*var));
    let axes: Vec<Axis> = own.map(|var| Axis::new(&draft.plan, &stage.domain.cond, var)).collect();
    let usable = |at: &usize| axes[*at].length().min(survey.line_lanes() / 2);
    let Some(widest) = (0..axes.len()).max_by_key(usable) else { return Ok(None) };
    let faster: Vec<_> =
        axes[widest + 1..].iter().map(|axis| (axis.name.clone(), Unroll)).collect();
    if faster.is_empty() {
        return Ok(Lanes::last(statement, &axes, survey));
    }
    let point = stage.work.assignments[0].target.point().unwrap_or_default();
    draft.tag(&[statement], &faster)?;
    if let Some(axis) = point.iter().position(|index| index.mentions(axes[widest].var)) {
        buffers.iter().try_for_each(|name| draft.move_axis(name, point.len(), axis, true))?;
    }
    Ok(Lanes::last(statement, &axes[widest..=widest], survey))
}

fn vectorise(draft: &mut Draft, vectors: &[Lanes], lanes: i64) -> Result<()> {
    let names = |each: &Lanes| Some([each.rows.as_ref()?.name.clone(), each.along.name.clone()]);
    for alike in vectors.chunk_by(|a, b| names(a) == names(b)) {
        let Some([mut rows, along]) = names(&alike[0]) else {
            let tag = |each: &Lanes| (each.statement, vec![(each.along.name.clone(), Vector)]);
            draft.tag_each(alike.iter().map(tag).collect())?;
            continue;
        };
        let on: Vec<Statement> = alike.iter().map(|each| each.statement).collect();
        let (joined, length) = (format!("{rows}_{along}"), alike[0].along.length());
        // Statements that take turns at each vector can share what they load.
        if on.len() > 1 && lanes % length == 0 {
            [_, rows] = draft.split(&on, &rows, lanes / length, For, For)?;
        }
        let mut options = vec![("tag", Vector.into())];
        options.extend(draft.within(&on, &[&rows, &along]));
        draft.emit("join_inames", vec![Argument::list([rows, along]), joined.into()], options)?;
    }
    Ok(())
}
