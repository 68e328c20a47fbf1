//! On a GPU, a group starts by asking the cache for its part of the arrays under `warm_cache`.
//!
//! The loads are then under way during the stages before their use, and take no registers.

use super::GPU;
use crate::analysis::work_sites;
use crate::diagnostics::Diagnostic;
use crate::solver::Solver;
use crate::tree::{Launch, Node, Step, Tree, WarmRun};
use kernel_ir::{
    Access, Aff, Array, ArrayId, ArrayKind, Cond, Count, LayoutStep, Placement, Program, Var,
};

/// Gives each launch its runs, and warns of the directives that come to nothing.
pub fn warm(program: &Program, tree: &mut Tree, solver: &Solver, for_cpu: bool) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (id, span) in &tree.warmed {
        let array = program.array(*id);
        let is_in_memory = array.kind == ArrayKind::Input && !tree.by_value.contains(id);
        let why = match for_cpu {
            true => "a CPU's schedule gets such hints unasked".to_owned(),
            false if is_in_memory && in_steps(program, solver, *id, &mut tree.steps) => continue,
            false => {
                let name = &array.name;
                format!("what a group reads of `{name}` is not a few short runs at known places")
            }
        };
        let message = format!("this `warm_cache` has no effect: {why}");
        warnings.push(Diagnostic::warning(*span, message));
    }
    warnings
}

/// Says whether any launch took a run.
fn in_steps(program: &Program, solver: &Solver, array: ArrayId, steps: &mut [Step]) -> bool {
    steps.iter_mut().fold(false, |took, step| match step {
        Step::Repeat(_, body) => in_steps(program, solver, array, body) | took,
        Step::Launch(launch) => {
            let mut search = Search { program, solver, launch, array, runs: Vec::new() };
            search.nodes(&launch.body, &Cond::TRUE);
            let (runs, size) = (search.runs, program.array(array).ty.bytes() as i64);
            // Beyond these, the groups in flight would push each other's lines out before their use.
            let suits = matches!(launch.items.as_constant(), Some(1..))
                && (1..=GPU.prefetch_streams).contains(&(runs.len() as i64))
                && runs.iter().all(|run| run.len.saturating_mul(size) <= GPU.prefetch_bytes);
            if suits {
                launch.warm.extend(runs);
            }
            suits | took
        }
    })
}

struct Search<'a> {
    program: &'a Program,
    solver: &'a Solver,
    launch: &'a Launch,
    array: ArrayId,
    runs: Vec<WarmRun>,
}

impl Search<'_> {
    fn nodes(&mut self, nodes: &[Node], set: &Cond) {
        for node in nodes {
            let more = match node {
                Node::Loop(each, _) => each.set(),
                Node::Items(map, _) => map.set() & self.launch.items.above(&map.item()),
                Node::Guard(cond, _) => cond.clone(),
                Node::Read(..) | Node::Version(..) | Node::Matrix(..) | Node::Pipeline(..) => {
                    Cond::TRUE
                }
                Node::Barrier(_) | Node::Exchange(_) => continue,
                Node::Leaf(leaf) => {
                    for site in work_sites(&leaf.work) {
                        if site.access.array == self.array {
                            self.access(site.access, set.clone() & site.cond);
                        }
                    }
                    continue;
                }
            };
            self.nodes(node.children(), &(set.clone() & more));
        }
    }

    /// Adds what an access covers, if that is of a constant length and at a known place.
    fn access(&mut self, access: &Access, set: Cond) -> Option<()> {
        let offset = offset(self.program.array(self.array), &access.point()?)?;
        let is_known = |var: Var| {
            self.program.sizes.contains(&var) || self.launch.groups.iter().any(|g| g.var == var)
        };
        let corner = offset.filter(|atom| atom.any_var(is_known));
        if corner.any_var(|var| !is_known(var)) {
            return None;
        }
        let own = set.conjuncts().iter().filter(|part| !part.any_var(is_known));
        let (least, greatest) = self.solver.range(&Cond::all(own.cloned()), &(offset - &corner));
        let (least, end) = (i64::from(i32::try_from(least?).ok()?), greatest?.checked_add(1)?);

        let meets = |run: &&mut WarmRun| {
            let first = run.start.constant;
            run.start.terms() == corner.terms() && first <= end && least <= first + run.len
        };
        match self.runs.iter_mut().find(meets) {
            Some(run) => {
                let end = end.max(run.start.constant + run.len);
                run.start.constant = least.min(run.start.constant);
                run.len = end - run.start.constant;
            }
            None if least < end => {
                let (array, len) = (self.array, end.checked_sub(least)?);
                self.runs.push(WarmRun { array, start: corner + least, len });
            }
            None => {}
        }
        Some(())
    }
}

/// Where an element is stored, if that is affine.
fn offset(array: &Array, point: &[Aff]) -> Option<Aff> {
    let shape: Vec<Count> = array.shape.iter().cloned().map(Count::Bound).collect();
    let placement = Placement::new(&shape, array.ty.bytes(), &array.layout)?;
    placement.axes.iter().try_fold(Aff::ZERO, |sum, axis| {
        let position = axis.position(&point[axis.logical]);
        let stride = match &array.layout[..] {
            [LayoutStep::Strides(strides)] => &strides[axis.logical],
            [LayoutStep::AnyStrides] => return None,
            _ => axis.stride.as_aff()?,
        };
        match stride.as_constant() {
            Some(stride) => Some(sum.add_scaled(&position, stride)),
            None => Some(sum.add_scaled(stride, position.as_constant()?)),
        }
    })
}
