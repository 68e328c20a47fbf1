//! Reductions over parallel loops: a stage computes partial results, which are then combined.

use super::accumulate::{each_outermost, outermost, share_a_pass};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, Plan, Scope, Stage, SubgroupLoop, is_sequential, tagged};
use crate::tree::{Holds, Role, Space};
use kernel_ir::{
    Access, Aff, Assignment, Cond, Domain, Expr, ExprKind, Loop, Reduction, Span, Tag, Work,
};

/// How many partial results one work item combines in each round.
const FAN_IN: i64 = 8;

/// Splits off the parallel loops of the stage's first reduction that has any: those over groups
/// first. Says whether there was one.
pub fn split_off(plan: &mut Plan, at: usize) -> Result<bool> {
    let consumer = &plan.stages[at];
    if consumer.domains()[1..].iter().all(|domain| domain.loops.iter().all(is_sequential)) {
        return Ok(false);
    }
    let found = outermost(&consumer.work);
    let Some(position) =
        found.iter().position(|each| !each.reduction().domain.loops.iter().all(is_sequential))
    else {
        return Ok(false);
    };
    let (consumer, whole) = (consumer.clone(), &found[position]);
    let mut part = whole.reduction().clone();
    let is_group = |each: &Loop| matches!(each.tag, Tag::Group(_));
    let across_groups = part.domain.loops.iter().any(is_group);
    let in_subgroups = subgroup_loop(plan, &part.domain)?;
    // A subgroup combines what its work items have combined, and the group what its subgroups have.
    let is_wider = |each: &Loop| {
        matches!(each.tag, Tag::Local(_) | Tag::LocalAuto)
            && in_subgroups.is_some_and(|own| own.var != each.var)
    };
    let has_wider = part.domain.loops.iter().any(is_wider);
    let spread = |each: &mut Loop| match in_subgroups {
        _ if across_groups => is_group(each),
        Some(_) if has_wider => is_wider(each),
        Some(own) => own.var == each.var,
        None => !is_sequential(each),
    };
    let parallel: Vec<Loop> = part.domain.loops.extract_if(.., spread).collect();
    let exchanged = in_subgroups.filter(|own| own.var == parallel[0].var);
    let blame = parallel[0].blame.unwrap_or(consumer.span);
    whole.check_movable(blame)?;
    if across_groups && consumer.scope.is_some() {
        return Err(Diagnostic::error(
            blame,
            "a reduction inside a staged value cannot be spread over groups",
        )
        .help("precompute the value with `space = global`, which gives it a launch of its own"));
    }

    let reached = consumer.domain.cond.clone() & whole.cond.clone();
    let terms = reached.clone() & part.domain.cond.clone();
    let extent = Cond::all(
        parallel
            .iter()
            .map(|each| extent(plan, &terms, each, blame))
            .collect::<Result<Vec<_>>>()?,
    );
    let domain = Domain {
        loops: [&consumer.domain.loops[..], &parallel].concat(),
        cond: reached & extent.clone(),
        reads: consumer.domain.reads.clone(),
    };
    let items = part
        .domain
        .loops
        .iter()
        .chain(&parallel)
        .find(|each| matches!(each.tag, Tag::Local(_)))
        .cloned();
    let span = whole.expr.span;
    let name = format!("{}_part", consumer.targets().next().map_or("sum", |id| plan.name(id)));
    // An exchange takes the place of a whole reduction, which must then not be opened.
    let tag = if exchanged.is_some() { Tag::Unroll } else { Tag::For };
    let loops = parallel.iter().map(|each| Loop { tag, ..Loop::unbounded(each.var) }).collect();
    let combined = Domain { loops, cond: extent, reads: Vec::new() };
    let nowhere = Domain { loops: Vec::new(), cond: Cond::TRUE, reads: Vec::new() };
    let (mut combiner, mut work) =
        (Stage::new(Role::Fill, nowhere, Work::default(), span), Work::default());
    let is_chosen =
        |place: &usize| *place == position || share_a_pass(plan, &consumer, whole, &found[*place]);
    let chosen = Vec::from_iter((position..found.len()).filter(is_chosen));
    for each in chosen.iter().map(|place| &found[*place]) {
        let (mut own, Expr { ty, span, .. }) = (each.reduction().clone(), &each.expr);
        own.domain.loops.clone_from(&part.domain.loops);
        let (op, ty, span) = (own.op, *ty, *span);
        let value = Expr { kind: ExprKind::Reduce(Box::new(own)), ty, span };
        let params = crate::plan::indices_of(&domain, &[&value]);
        let holds = Holds::Value { params: params.clone(), value: value.clone() };
        let buffer = plan.add_buffer(&name, ty, holds, blame);
        let target = Access::new(buffer, params.into_iter().map(Aff::from), span);
        let body = Expr::load(target.clone(), ty);
        let combine = Reduction { op, domain: combined.clone(), origin: Vec::new(), body };
        combiner.work.guards.push(Expr { kind: ExprKind::Reduce(Box::new(combine)), ty, span });
        work.assignments.push(Assignment { target, value, atomic: None });
        if let Some(own) = exchanged {
            plan.spaces.insert(buffer, (Space::Local, own.blame));
            plan.exchanged.insert(buffer, Some((own, op)));
        } else if across_groups {
            plan.spaces.insert(buffer, (Space::Global, blame));
        }
    }
    let busy = across_groups
        && consumer
            .domain
            .loops
            .iter()
            .any(|each| matches!(each.tag, Tag::Local(_) | Tag::LocalAuto));
    let items = items.filter(|_| !busy && (across_groups || in_subgroups.is_none()));
    spread_combination(plan, &mut combiner, &parallel, items, &terms, blame);
    each_outermost(&mut plan.stages[at].work, &mut |place, expr| {
        if let Some(own) = chosen.iter().position(|own| *own == place) {
            *expr = combiner.work.guards[own].clone();
        }
    });
    let mut producer = Stage {
        priorities: consumer.priorities.clone(),
        ..Stage::new(Role::Fill, domain, work, consumer.span)
    };
    if across_groups {
        producer.shared_loops.clone_from(&consumer.shared_loops);
        plan.stages.splice(at..at, [producer, consumer.boundary()]);
    } else {
        producer.scope =
            Some(Scope { loops: consumer.domain.vars(), lines: true, ..Scope::default() });
        // With no loop over its terms, an accumulator lasts only while its start stays beside it.
        let has_no_terms = matches!(&consumer.role, Role::Accumulate { term } if term.is_empty());
        let follows_start = has_no_terms && matches!(plan.stages[at - 1].role, Role::Start);
        plan.stages.insert(at - usize::from(follows_start), producer);
    }
    Ok(true)
}

/// Has the partial results in a long vector's lanes combined as vectors. No reduction is opened after this.
pub fn combine_in_lanes(plan: &mut Plan) {
    let has_lanes = |stage: &&Stage| stage.scope.as_ref().is_some_and(|scope| scope.lines);
    let mut buffers = Vec::new();
    for stage in plan.stages.iter().filter(has_lanes) {
        let length = |each: &Loop| {
            plan.range(&stage.domain.cond, &each.var.into()).map_or(0, |range| range.1 + 1)
        };
        let last = stage
            .domain
            .loops
            .last()
            .filter(|each| each.tag == Tag::Vector && !stage.borrows(each.var));
        buffers.extend(stage.targets().filter(|_| last.is_some_and(|each| length(each) >= FAN_IN)));
    }
    for stage in plan.stages.iter_mut().filter(|_| !buffers.is_empty()) {
        each_outermost(&mut stage.work, &mut |_, expr| {
            if let ExprKind::Reduce(combine) = &mut expr.kind
                && matches!(&combine.body.kind, ExprKind::Load(part) if buffers.contains(&part.array))
                && let [only] = &mut combine.domain.loops[..]
            {
                only.tag = Tag::Vector;
            }
        });
    }
}

/// The reduction's loop that `reduce_in_subgroups` names.
fn subgroup_loop(plan: &Plan, domain: &Domain) -> Result<Option<SubgroupLoop>> {
    let named = |each: &Loop| plan.subgroup_loops.iter().find(|own| own.var == each.var).copied();
    match domain.loops.iter().find_map(|each| Some((each.tag, named(each)?))) {
        Some((Tag::Local(_), own)) => Ok(Some(own)),
        Some((_, own)) => Err(own.untagged(plan)),
        None => Ok(None),
    }
}

/// The values of a parallel loop that get a partial result; those with no terms get the identity.
fn extent(plan: &Plan, terms: &Cond, each: &Loop, blame: Span) -> Result<Cond> {
    let var = Aff::from(each.var);
    if let Some((least, greatest)) =
        plan.range(terms, &var).filter(|_| !matches!(each.tag, Tag::Group(_)))
    {
        return Ok(Cond::at_most(least, &var) & Cond::at_most(&var, greatest));
    }
    match plan.size_limits(&[terms], each.var) {
        Some((start, end)) if matches!(each.tag, Tag::Group(_)) => {
            Ok(Cond::at_most(start, &var) & end.above(&var))
        }
        _ => Err(Diagnostic::error(
            blame,
            format!("the length of `{}` is not known in advance", plan.vars.name(each.var)),
        )
        .help("split the reduction's loop with `split_iname`, and tag the inner part `l.0`")),
    }
}

/// Gives the combining reduction its own variables, and shares a long one among the work items.
fn spread_combination(
    plan: &mut Plan,
    combiner: &mut Stage,
    parallel: &[Loop],
    items: Option<Loop>,
    terms: &Cond,
    blame: Span,
) {
    let length = |plan: &Plan, each: &Loop| {
        plan.range(terms, &each.var.into()).map(|(least, most)| most - least + 1)
    };
    let mut shared = items.and_then(|items| Some((items.tag, length(plan, &items)?)));
    for each in parallel {
        let name = plan.vars.name(each.var).to_owned();
        let own = plan.vars.fresh(&name);
        combiner.change_loops(&LoopChange::shift(each.var, Aff::ZERO, own));
        let width = match (length(plan, each), shared) {
            (Some(count), _) if count <= 2 * FAN_IN => None,
            (Some(count), Some((tag, items)))
                if tag == each.tag || matches!(each.tag, Tag::Group(_)) =>
            {
                Some((tag, items.min((count + FAN_IN - 1) / FAN_IN)))
            }
            (None, shared) => shared,
            _ => None,
        };
        if let Some((tag, width)) = width.filter(|(_, width)| *width > 1) {
            let rounds = tagged(plan.vars.fresh(format!("{name}_round")), Tag::For, blame);
            let item = tagged(plan.vars.fresh(name), tag, blame);
            combiner.change_loops(&LoopChange::split(own, width, rounds, item));
            shared = None;
        }
    }
}
