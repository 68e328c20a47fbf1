//! The rules for many small blocks on a CPU.

use super::accesses::StridedAccess;
use super::axes::Axis;
use super::cpu::{group_elements, stream_outputs};
use super::draft::{Argument, Draft, Drafted, Statement};
use super::elements;
use super::gathers::{name_gathers, name_scattered};
use super::survey::Survey;
use crate::diagnostics::Result;
use kernel_ir::Tag::{For, Group, Unroll, Vector};

/// The most vectors in two joined loops, each of which may need code of its own.
const JOINED_VECTORS: i64 = 8;

/// One small block at a time, with its intermediate values in the nearest cache.
pub fn in_turn(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let element = elements::batch(survey).filter(|_| form == 0 && survey.fastest().is_none());
    element.map(|element| block_by_block(draft, survey, element)).transpose()
}

/// A vector holds one point of several blocks, so no lane is idle however small they are.
pub fn across(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let Some(element) = elements::batch(survey).filter(|_| form == 0) else { return Ok(None) };
    let (on, mut trial) = (&survey.statements, draft.clone());
    // An integer division has no vector form, and would be written out for every lane.
    let mut divides = false;
    for expr in draft.stages(on).into_iter().flat_map(|at| draft.plan.stages[at].work.exprs()) {
        expr.walk(&mut |expr| divides |= expr.is_checked_division());
    }
    if divides {
        return Ok(None);
    }
    name_gathers(&mut trial, survey)?;
    name_scattered(&mut trial, survey)?;
    let groups = elements::staged_rules(&trial, survey, survey.fastest().is_none());
    // Otherwise every load would have to be gathered lane by lane.
    if survey.fastest().is_none() && !survey.accesses.iter().any(StridedAccess::is_checked) {
        return Ok(None);
    }
    *draft = trial;
    draft.split(on, &element.name, survey.line_lanes(), Group(0), Vector)?;
    for group in &groups {
        let line =
            group.line.filter(|_| survey.fastest().is_none()).map(|line| ("line", line.into()));
        elements::precompute(
            draft,
            group,
            line.into_iter().chain([("default_tag", For.into())]).collect(),
        )?;
    }
    survey.unroll_reductions(draft, 16).map(Some)
}

fn block_by_block(draft: &mut Draft, survey: &Survey, element: &Axis) -> Result<()> {
    let on = &survey.statements;
    name_gathers(draft, survey)?;
    let groups = elements::repeated_rules(draft, survey);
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
        let order = Vec::from_iter((0..point.len()).filter(|other| *other != axis).chain([axis]));
        buffers.iter().try_for_each(|name| draft.order_axes(name, &order))?;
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
