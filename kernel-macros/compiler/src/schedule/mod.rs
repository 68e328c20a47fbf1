//! From a finished plan to a loop tree, without search. Nothing here is trusted.

mod accumulate;
mod banks;
mod barriers;
mod build;
mod grid;
mod items;
mod nest;
mod order;
mod partial;
mod slots;
mod storage;

use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::{DeviceKind, Directive, Script};
use crate::solver::Solver;
use crate::transform;
use crate::tree::Tree;
use kernel_ir::Program;

pub struct Schedule {
    pub tree: Tree,
    /// The directives that give this tree, with every choice made.
    pub script: String,
    pub warnings: Vec<Diagnostic>,
}

/// The default schedule, then the tuning candidates.
pub fn schedules(
    program: &Program,
    script: Option<&Script>,
    _device: DeviceKind,
    solver: &Solver,
) -> std::result::Result<Vec<Schedule>, Vec<Diagnostic>> {
    let directives = script.map_or(&[][..], |script| &script.directives);
    let blocks = transform::candidates(directives).map_err(|error| vec![error])?;
    blocks
        .iter()
        .map(|block| schedule(program, block, solver).map_err(|error| vec![error]))
        .collect()
}

fn schedule(program: &Program, directives: &[Directive], solver: &Solver) -> Result<Schedule> {
    let mut plan = Plan::new(program, solver);
    directives.iter().try_for_each(|directive| transform::apply(&mut plan, directive))?;
    let warnings = std::mem::take(&mut plan.warnings);
    let script = directives.iter().map(|directive| format!("{directive}\n")).collect();
    Ok(Schedule { tree: tree(plan)?, script, warnings })
}

pub fn tree(mut plan: Plan) -> Result<Tree> {
    open_reductions(&mut plan)?;
    let grids = grid::assign(&mut plan)?;
    let placed = items::place(&mut plan, &grids)?;
    let mut nest = nest::Nest::new(&plan, placed, grids)?;
    let mut storage = storage::assign(&mut plan, &mut nest)?;
    barriers::place(&plan, &mut nest, &storage);
    slots::share(&plan, &mut nest, &mut storage);
    let steps = build::steps(&plan, &nest)?;
    let Plan { vars, arrays, buffers, by_value, streamed, .. } = plan;
    Ok(Tree { vars, arrays, buffers, storage, by_value, streamed, steps })
}

/// Turns into stages the reductions that cannot stay inside an expression, and orders the loops.
fn open_reductions(plan: &mut Plan) -> Result<()> {
    for expr in plan.stages.iter_mut().flat_map(|stage| stage.work.exprs_mut()) {
        expr.inline_rules();
    }
    // New stages go just before their consumer, so walking backwards reaches them too.
    let mut after = 0;
    while after < plan.stages.len() {
        let at = plan.stages.len() - 1 - after;
        if !partial::split_off(plan, at)? && !accumulate::open(plan, at)? {
            order::settle(plan, at);
            after += 1;
        }
    }
    Ok(())
}
