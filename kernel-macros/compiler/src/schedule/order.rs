//! The order of a stage's loops: the user's priorities, then what its buffers need.

use crate::analysis::work_sites;
use crate::plan::{Plan, Stage, is_sequential, reorder};
use kernel_ir::{Loop, Var};

/// The loops that a buffer moves with, and those that run over it.
pub struct Staging {
    pub moves_with: Vec<Var>,
    swept: Vec<Var>,
}

pub fn stagings(plan: &Plan, stage: &Stage) -> Vec<Staging> {
    let mut found = Vec::new();
    let sites = work_sites(&stage.work);
    if !sites.iter().any(|site| plan.buffers.contains_key(&site.access.array)) {
        return found;
    }
    for other in &plan.stages {
        let Some(scope) = &other.scope else { continue };
        let served = plan.served_by(other);
        let mut swept = Vec::new();
        let mut used = false;
        for site in sites.iter().filter(|site| served.contains(&site.access.array)) {
            used = true;
            for index in site.access.point().unwrap_or_default() {
                index.each_var(&mut |var| swept.extend((!other.borrows(var)).then_some(var)));
            }
        }
        if used {
            found.push(Staging { moves_with: [&scope.loops[..], &scope.pinned].concat(), swept });
        }
    }
    found
}

pub fn prioritized(stage: &Stage, outer: Var, inner: Var) -> bool {
    let decided = stage.priorities.iter().rev().find_map(|order| {
        let place = |var| order.iter().position(|other| *other == var);
        Some(place(outer)? < place(inner)?)
    });
    decided.unwrap_or(false)
}

/// Orders `loops`, which are the stage's own and perhaps those of one of its reductions.
pub fn arrange(stage: &Stage, stagings: &[Staging], loops: &mut [Loop]) {
    for order in &stage.priorities {
        reorder(loops, order);
    }
    // A buffer is filled outside the loops that run over it, unless the user ordered otherwise.
    for staging in stagings {
        let runs_over = |each: &Loop| {
            is_sequential(each)
                && staging.swept.contains(&each.var)
                && !stage.borrows(each.var)
                && !staging.moves_with.iter().any(|var| prioritized(stage, each.var, *var))
        };
        if let Some(first) = loops.iter().position(runs_over) {
            loops[first..].sort_by_key(|each| !staging.moves_with.contains(&each.var));
        }
    }
}

pub fn settle(plan: &mut Plan, at: usize) {
    let stage = &plan.stages[at];
    let mut loops = stage.domain.loops.clone();
    arrange(stage, &stagings(plan, stage), &mut loops);
    plan.stages[at].domain.loops = loops;
}
