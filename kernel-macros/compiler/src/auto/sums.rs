//! Long reductions in parts: over groups, to fill the device, and in blocks, to keep their digits.

use super::axes::{Axis, points, round_up};
use super::draft::{Ambition, Argument, Draft, Statement};
use super::launches::Launch;
use super::survey::{Sum, Survey};
use crate::analysis::free_vars;
use crate::diagnostics::Result;
use crate::transform::fusable_reductions;
use kernel_ir::{Expr, ExprKind, Tag};

/// The iterations that one accumulator of a delicate sum takes.
const BLOCK: i64 = 256;

/// Whether [`in_parts`] can divide it: it stands in the launch's only statement, like every other
/// reduction over its first loop. One stage fills the parts of them all, so they have the same indices.
pub fn can_be_parted(draft: &Draft, survey: &Survey, sum: &Sum) -> bool {
    let [statement] = survey.statements[..] else { return false };
    let stage = &draft.plan.stages[statement.stage(&draft.plan)];
    let first = sum.axes[0].var;
    let divided = |expr: &Expr| {
        let mut indices = Vec::new();
        expr.walk(&mut |expr| {
            if matches!(&expr.kind, ExprKind::Reduce(own) if own.domain.vars().contains(&first)) {
                indices.push(free_vars(expr, &draft.plan.program.sizes));
            }
        });
        indices
    };
    let mut is_enclosed = false;
    for expr in stage.work.exprs() {
        expr.walk(&mut |expr| {
            is_enclosed |= match &expr.kind {
                ExprKind::Rule(rule) => !divided(&rule.body).is_empty(),
                // The parts would be made also where the condition keeps the sum inside its arrays.
                ExprKind::If(parts) if let ExprKind::Holds(cond) = &parts[0].kind => {
                    divided(expr).concat().iter().any(|own| cond.any_var(|var| var == *own))
                }
                _ => false,
            }
        });
    }
    let indices = Vec::from_iter(stage.work.exprs().into_iter().flat_map(divided));
    let are_alike = indices.windows(2).all(|pair| pair[0] == pair[1]);
    let is_bound =
        stage.domain.reads.is_empty() && stage.shared_loops.len() <= survey.launch.host.len();
    !sum.by_data && !is_enclosed && are_alike && is_bound && stage.work.guards.is_empty()
}

/// Gives the sums of about `terms` terms each a launch and scratch memory, and returns that launch.
pub fn in_parts(draft: &mut Draft, survey: &Survey, sum: &Sum, terms: i64) -> Result<Launch> {
    let on = &survey.statements;
    // The loops that go outside, of which the last may be split.
    let inside = |at: usize| points(&sum.axes[at + 1..]);
    let last = (0..sum.axes.len()).find(|at| inside(*at) <= terms).unwrap_or(0);
    let mut outer = Vec::from_iter(sum.axes[..=last].iter().map(|axis| axis.name.clone()));
    let count = round_up(terms / inside(last));
    if count > 1 || last + 1 == sum.axes.len() {
        [outer[last], _] =
            draft.split(on, &sum.axes[last].name, count.max(2), Tag::For, Tag::For)?;
    }
    let stem = Statement::names(&draft.plan, on).remove(0).replace('.', "_");
    let name = draft.fresh_name(&format!("{stem}_part"));
    let mut options = vec![("name", (&name).into())];
    options.extend(draft.within(on, &[&outer[last]]));
    draft.emit("split_reduction_outward", vec![Argument::each(outer)], options)?;

    let mut parts = Vec::new();
    for expr in draft.plan.stages[on[0].stage(&draft.plan)].work.exprs() {
        expr.walk(&mut |expr| match &expr.kind {
            ExprKind::Rule(rule) if rule.name.starts_with(&name) => parts.push(rule.name.clone()),
            _ => {}
        });
    }
    let arrays = draft.plan.arrays.len();
    // With a list, the blocks that the host runs are not swept.
    let sweep = (!survey.launch.host.is_empty()).then(|| Argument::list(Vec::<String>::new()));
    let args = [Argument::each(parts)].into_iter().chain(sweep).collect();
    draft.emit("precompute", args, vec![("space", "global".into())])?;
    Ok(Launch::filling(&draft.plan, draft.filler(arrays), &survey.launch.host))
}

/// Gives one pass to each run of statements whose long sums load the same input, and not each other.
pub fn fuse_siblings(draft: &mut Draft, survey: &Survey) -> Result<()> {
    let has_long_sum =
        |at: &usize| survey.sums.iter().any(|sum| sum.statement == *at && sum.is_long());
    let long = (0..survey.statements.len()).filter(has_long_sum).map(|at| survey.statements[at]);
    let (plan, mut runs) = (&draft.plan, Vec::<Vec<usize>>::new());
    for at in draft.stages(&Vec::from_iter(long.filter(|_| survey.ambition == Ambition::Full))) {
        let joins = |run: &&mut Vec<usize>| {
            let [first, own] = [run[0], at].map(|own| fusable_reductions(plan, run[0], own));
            let [first, own] = [&first, &own].map(crate::analysis::loaded);
            let mut written = run.iter().flat_map(|earlier| plan.stages[*earlier].targets());
            run[0] + run.len() == at
                && first.intersection(&own).any(|id| plan.arrays[id.0].is_read_only())
                && !written.any(|id| own.contains(&id))
        };
        match runs.last_mut().filter(joins) {
            Some(run) => run.push(at),
            None => runs.push(vec![at]),
        }
    }
    let runs = Vec::from_iter(
        runs.iter().filter(|run| run.len() > 1).map(|run| Statement::each(plan, run)),
    );
    runs.iter()
        .try_for_each(|run| draft.emit("fuse_reductions", vec![draft.names(run)], Vec::new()))
}

/// Whether a run of the loop could be long enough to lose digits in one accumulator.
pub fn loses_digits(survey: &Survey, axis: &Axis, each_round: i64) -> bool {
    let has = |sum: &&Sum| sum.axes.iter().any(|own| own.name == axis.name);
    let mut sums = survey.sums.iter().filter(has);
    axis.length() / each_round > 4 * BLOCK
        && axis.typical / each_round > 8
        && sums.any(|sum| sum.is_delicate)
}

/// Sums blocks of a sequential loop on their own, with the loops `inside` it.
pub fn in_blocks(
    draft: &mut Draft,
    on: &[Statement],
    rounds: &str,
    inside: &[String],
) -> Result<()> {
    let [_, block] = draft.split(on, rounds, BLOCK, Tag::For, Tag::For)?;
    let within = draft.within(on, &[&block]);
    let loops = Argument::each([&block].into_iter().chain(inside));
    draft.emit("split_reduction_inward", vec![loops], within)
}
