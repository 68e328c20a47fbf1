//! From a finished plan to a loop tree, without search. Nothing here is trusted.

mod accumulate;
mod barriers;
mod build;
mod edges;
mod grid;
mod items;
mod nest;
mod order;
mod partial;
mod slots;
mod storage;
mod warm;

pub use warm::warm;

use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, SubgroupLoop};
use crate::tree::Tree;
use kernel_ir::Machine;

/// Work items and local memory are laid out for this whatever the device, so that a script gives
/// one tree everywhere.
const GPU: Machine = Machine::PORTABLE_GPU;

pub fn tree(mut plan: Plan) -> Result<Tree> {
    open_reductions(&mut plan)?;
    let is_used = |each: &&SubgroupLoop| {
        plan.exchanged.values().flatten().any(|(used, _)| used.var == each.var)
    };
    if let Some(unused) = plan.subgroup_loops.iter().find(|each| !is_used(each)) {
        return Err(unused.untagged(&plan));
    }
    grid::separate_host_loops(&mut plan);
    let grids = grid::assign(&mut plan)?;
    let placed = items::place(&mut plan, &grids)?;
    let mut nest = nest::Nest::new(&plan, placed, grids)?;
    let mut storage = storage::assign(&mut plan, &mut nest)?;
    let has_ring = |var| {
        let round = |entry: &nest::Entry| entry.path.iter().any(|id| nest.loops[*id].var == var);
        let inside =
            nest.entries.iter().filter(|entry| round(entry)).filter_map(nest::Entry::stage);
        let mut targets = inside.flat_map(|at| plan.stages[at].targets());
        targets.any(|id| storage.get(&id).is_some_and(|own| own.ring > 1))
    };
    if let Some((var, _, blame)) = plan.pipelines.iter().find(|each| !has_ring(each.0)) {
        let message = format!("no loop `{}` stages anything in local memory", plan.vars.name(*var));
        return Err(
            Diagnostic::error(*blame, message).help("name the loop that a fetch moves with")
        );
    }
    barriers::place(&plan, &mut nest, &storage);
    slots::share(&plan, &mut nest, &mut storage);
    nest.add_exchanges(&plan, &storage);
    let steps = build::steps(&plan, &nest)?;
    let Plan { vars, arrays, buffers, by_value, streamed, warmed, .. } = plan;
    Ok(Tree { vars, arrays, buffers, storage, by_value, streamed, warmed, steps })
}

/// Turns into stages the reductions that cannot stay inside an expression, and orders the loops.
fn open_reductions(plan: &mut Plan) -> Result<()> {
    for expr in plan.stages.iter_mut().flat_map(|stage| stage.work.exprs_mut()) {
        expr.inline_rules();
    }
    edges::separate_interiors(plan);
    // New stages go just before their consumer, so walking backwards reaches them too.
    let mut after = 0;
    while after < plan.stages.len() {
        let at = plan.stages.len() - 1 - after;
        if !partial::split_off(plan, at)? && !accumulate::open(plan, at)? {
            order::settle(plan, at);
            after += 1;
        }
    }
    partial::combine_in_lanes(plan);
    Ok(())
}
