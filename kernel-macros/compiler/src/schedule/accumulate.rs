//! Opens a reduction into an accumulator with stages that start it and add to it.
//!
//! That is needed where its loops must go outside the statement's, or hold other stages.

use super::edges::whole_tiles;
use super::order::{Staging, arrange, prioritized, stagings};
use crate::analysis::implied;
use crate::analysis::{Site, sites};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Scope, Stage, is_sequential};
use crate::tree::{Holds, Role};
use kernel_ir::{
    Access, Aff, ArrayId, Assignment, Cond, Domain, Expr, ExprKind, Loop, Reduction, Span, Tag,
    Var, Work,
};

/// A reduction that is inside no other.
pub struct Outermost {
    pub expr: Expr,
    /// What the indices must satisfy for it to be evaluated.
    pub cond: Cond,
    conditional: bool,
}

impl Outermost {
    pub fn reduction(&self) -> &Reduction {
        match &self.expr.kind {
            ExprKind::Reduce(reduction) => reduction,
            _ => unreachable!("only reductions are collected"),
        }
    }

    /// Whether it can run where data would have skipped it: a `let` under the same condition would
    /// not have run.
    fn is_safe_anywhere(&self, plan: &Plan) -> bool {
        let guarded = |stage: &&Stage| !stage.work.guards.is_empty();
        let may_be_unset = |id: &ArrayId| {
            plan.arrays[id.0].is_temporary()
                && plan
                    .stages
                    .iter()
                    .find(|stage| stage.targets().any(|own| own == *id))
                    .filter(guarded)
                    .is_some()
        };
        !self.conditional
            || !self.expr.may_fault() && !plan.mutable_sources(&self.expr).iter().any(may_be_unset)
    }

    /// Moving it out of its statement takes it out of any condition on data too.
    pub fn check_movable(&self, blame: Span) -> Result<()> {
        if self.conditional && self.expr.may_fault() {
            return Err(Diagnostic::error(
                blame,
                "this would take a reduction out of its condition",
            )
            .note(self.expr.span, "it can fault, and data decides whether it runs"));
        }
        Ok(())
    }
}

pub fn outermost(work: &Work) -> Vec<Outermost> {
    fn collect(expr: &Expr, cond: &Cond, conditional: bool, found: &mut Vec<Outermost>) {
        match &expr.kind {
            ExprKind::Reduce(_) => {
                found.push(Outermost { expr: expr.clone(), cond: cond.clone(), conditional })
            }
            ExprKind::If(parts) => {
                collect(&parts[0], cond, conditional, found);
                let by_data = conditional || !matches!(parts[0].kind, ExprKind::Holds(_));
                for (arm, taken) in [(&parts[1], true), (&parts[2], false)] {
                    collect(arm, &(cond.clone() & implied(&parts[0], taken)), by_data, found);
                }
            }
            _ => expr
                .children()
                .into_iter()
                .for_each(|child| collect(child, cond, conditional, found)),
        }
    }
    let mut found = Vec::new();
    for (position, expr) in work.exprs().into_iter().enumerate() {
        collect(expr, &Cond::TRUE, position.min(work.guards.len()) > 0, &mut found);
    }
    found
}

/// Visits the reductions that `outermost` lists, with their positions in that list.
pub fn each_outermost(work: &mut Work, visit: &mut dyn FnMut(usize, &mut Expr)) {
    fn descend(expr: &mut Expr, visit: &mut dyn FnMut(&mut Expr)) {
        match expr.kind {
            ExprKind::Reduce(_) => visit(expr),
            _ => expr.children_mut().into_iter().for_each(|child| descend(child, visit)),
        }
    }
    let mut count = 0;
    for expr in work.exprs_mut() {
        descend(expr, &mut |expr| {
            visit(count, expr);
            count += 1;
        });
    }
}

/// Why a reduction has to be opened.
enum Reason {
    Required(Span),
    Faster,
}

fn reason(plan: &Plan, stage: &Stage, stagings: &[Staging], expr: &Expr) -> Option<Reason> {
    let mut required = None;
    let mut outer: Vec<&Loop> =
        stage.domain.loops.iter().filter(|each| is_sequential(each)).collect();
    let has = |tag| stage.domain.loops.iter().filter(move |each| each.tag == tag);
    let mut faster = false;
    expr.walk(&mut |inner| {
        let ExprKind::Reduce(reduction) = &inner.kind else { return };
        // Iterations whose bounds come from data have no loop that they could share.
        let mut reads = stage.domain.reads.iter().chain(&reduction.domain.reads);
        let is_ragged = reads.any(|read| reduction.domain.cond.any_var(|var| var == read.var));
        for each in &reduction.domain.loops {
            if !is_sequential(each)
                || plan.matrices.iter().any(|matrix| matrix.terms == each.var)
                || stagings.iter().any(|staging| staging.moves_with.contains(&each.var))
                || outer.iter().any(|other| prioritized(stage, each.var, other.var))
            {
                required = required.or(Some(each.blame.unwrap_or(inner.span)));
            }
            // Fully unrolled code is one block, which the device's compiler interleaves itself.
            faster |= each.tag == Tag::For && !is_ragged && has(Tag::Ilp).next().is_some();
            faster |= plan.slabs.iter().any(|slab| slab.0 == each.var);
        }
        faster |=
            has(Tag::Vector).any(|lanes| reduction.domain.cond.any_var(|var| var == lanes.var));
        outer.extend(&reduction.domain.loops);
    });
    required.map(Reason::Required).or(faster.then_some(Reason::Faster))
}

/// Opens the first reduction of the stage that needs it, with its like, and says whether any did.
pub fn open(plan: &mut Plan, at: usize) -> Result<bool> {
    let stage = &plan.stages[at];
    let found = outermost(&stage.work);
    if found.is_empty() {
        return Ok(false);
    }
    let stagings = stagings(plan, stage);
    let mut chosen: Vec<usize> = Vec::new();
    for (position, each) in found.iter().enumerate() {
        let has_sibling = || {
            found
                .iter()
                .any(|other| !std::ptr::eq(other, each) && share_a_pass(plan, stage, each, other))
        };
        match reason(plan, stage, &stagings, &each.expr)
            .or_else(|| has_sibling().then_some(Reason::Faster))
        {
            Some(Reason::Required(blame)) => each.check_movable(blame)?,
            Some(Reason::Faster) if each.is_safe_anywhere(plan) => {}
            _ => continue,
        }
        if chosen.first().is_none_or(|first| run_together(&found[*first], each)) {
            chosen.push(position);
        }
    }
    let Some(first) = chosen.first().map(|position| &found[*position]) else { return Ok(false) };

    let terms = &first.reduction().domain;
    let mut loops = [&stage.domain.loops[..], &terms.loops].concat();
    arrange(stage, &stagings, &mut loops);
    let is_term = |each: &Loop| terms.vars().contains(&each.var);
    let outside = loops.iter().position(is_term).unwrap_or(loops.len());
    let shared = loops.iter().enumerate().filter(|(place, each)| {
        !is_term(each) && (*place < outside || !is_sequential(each) || stage.borrows(each.var))
    });
    let scope = Scope { loops: shared.map(|(_, each)| each.var).collect(), ..Scope::default() };
    let own: Vec<Loop> = loops.iter().filter(|each| !is_term(each)).cloned().collect();
    let sums = Vec::from_iter(chosen.iter().map(|position| &found[*position].expr));
    let cond = whole_tiles(plan, stage, &sums) & first.cond.clone();
    let started =
        Domain { loops: own.clone(), cond: cond.clone(), reads: stage.domain.reads.clone() };
    let reads = [&stage.domain.reads[..], &terms.reads].concat();
    let updated = Domain { loops, cond: cond & terms.cond.clone(), reads };
    let term = terms.point();

    let name = format!("{}_acc", stage.targets().next().map_or("sum", |id| plan.name(id)));
    let (span, priorities, mut params) =
        (stage.span, stage.priorities.clone(), crate::plan::indices_of(&started, &sums));
    // The lanes of a vector lie side by side.
    params.sort_by_key(|var| own.iter().any(|each| each.var == *var && each.tag == Tag::Vector));
    let (mut starts, mut updates, mut results) = (Work::default(), Work::default(), Vec::new());
    for each in chosen.iter().map(|position| &found[*position]) {
        let holds = Holds::Value { params: params.clone(), value: each.expr.clone() };
        let blame = terms.loops.iter().find_map(|each| each.blame).unwrap_or(each.expr.span);
        let buffer = plan.add_buffer(&name, each.expr.ty, holds, blame);
        let target = Access::new(buffer, params.iter().map(|var| Aff::from(*var)), each.expr.span);
        let assign = |value| Assignment { target: target.clone(), value, atomic: None };
        starts.assignments.push(assign(Expr::index(Aff::ZERO, span)));
        updates.assignments.push(assign(each.reduction().body.clone()));
        results.push(Expr::load(target, each.expr.ty));
    }
    let stage = &mut plan.stages[at];
    stage.domain.loops = own;
    each_outermost(&mut stage.work, &mut |position, expr| {
        if let Some(result) = chosen.iter().position(|chosen| *chosen == position) {
            *expr = results[result].clone();
        }
    });
    let serving = |role, domain, work| Stage {
        scope: Some(scope.clone()),
        priorities: priorities.clone(),
        ..Stage::new(role, domain, work, span)
    };
    let new = [
        serving(Role::Start, started, starts),
        serving(Role::Accumulate { term }, updated, updates),
    ];
    plan.stages.splice(at..at, new);
    Ok(true)
}

/// Whether two long reductions read the same array in the same loops, so that one pass should make both.
pub fn share_a_pass(plan: &Plan, stage: &Stage, a: &Outermost, b: &Outermost) -> bool {
    let terms = &a.reduction().domain;
    let is_long = |var: &Var| {
        plan.range(&(stage.domain.cond.clone() & terms.cond.clone()), &(*var).into()).is_none()
    };
    let is_shared =
        |own: &Site| sites(&b.expr).iter().any(|other| other.access.array == own.access.array);
    run_together(a, b)
        && a.expr != b.expr
        && !a.conditional
        && !b.conditional
        && terms.reads.is_empty()
        && sites(&a.expr).iter().any(is_shared)
        && terms.vars().iter().any(is_long)
}

fn run_together(a: &Outermost, b: &Outermost) -> bool {
    let (left, right) = (&a.reduction().domain, &b.reduction().domain);
    a.cond == b.cond && left.cond == right.cond && left.vars() == right.vars()
}
