//! Applies a block's directives, and builds a plan's loop tree.

use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::Directive;
use crate::solver::Solver;
use crate::tree::{Launch, Node, Step, Tile, Tree};
use crate::{cost, schedule, transform};
use kernel_ir::{Machine, Program};

/// A schedule that nothing has checked yet.
#[derive(Clone)]
pub struct Proposal {
    pub tree: Tree,
    /// The directives that give this tree, with every choice made.
    pub script: String,
    pub demand: Demand,
    pub warnings: Vec<Diagnostic>,
}

/// The most that any launch of a schedule asks of a device.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// Where it does not depend on the sizes.
    pub group_items: i64,
    pub local_bytes: i64,
    /// The registers that its tile was sized for; 0 if it has none.
    pub register_bytes: i64,
    /// Of the newest matrix instruction that it is laid out for; 0 if it has none.
    pub matrix_generation: i64,
    pub has_teams: bool,
}

impl Demand {
    pub fn suits(&self, machine: &Machine) -> bool {
        self.excess(machine).is_none()
    }

    pub(super) fn excess(&self, machine: &Machine) -> Option<String> {
        let limits = [
            ("work items in a group", self.group_items, machine.group_items),
            ("bytes of local memory", self.local_bytes, machine.most_local_bytes),
            ("bytes of registers", self.register_bytes, machine.register_bytes),
            (
                "generations of matrix instructions",
                self.matrix_generation,
                machine.matrix_generation,
            ),
            ("teams of subgroups", self.has_teams.into(), machine.has_teams.into()),
        ];
        let (what, needed, most) = limits.into_iter().find(|(_, needed, most)| needed > most)?;
        Some(format!("it needs {needed} {what}, and there are {most}"))
    }
}

/// The tree of a block with no candidates left in it, and nothing added.
pub fn as_written(program: &Program, block: &[Directive]) -> Result<Proposal> {
    let solver = Solver::new(program.facts());
    finish(apply(program, &solver, block)?, block, 0)
}

pub(super) fn apply<'a>(
    program: &'a Program,
    solver: &'a Solver,
    block: &[Directive],
) -> Result<Plan<'a>> {
    let mut plan = Plan::new(program, solver);
    block.iter().try_for_each(|directive| transform::apply(&mut plan, directive))?;
    Ok(plan)
}

pub(super) fn finish(
    mut plan: Plan,
    directives: &[Directive],
    register_bytes: i64,
) -> Result<Proposal> {
    let mut warnings = std::mem::take(&mut plan.warnings);
    warnings.extend(plan.unstaged.iter().map(|(rule, span)| {
        let message = format!("this `extract_subst` has no effect: `{rule}` is never precomputed");
        Diagnostic::warning(*span, message)
    }));
    let tree = schedule::tree(plan)?;
    let group_items = most(&tree.steps, &|launch| launch.items.as_constant().unwrap_or(1));
    let local_bytes = cost::local_bytes(&tree, |_| true);
    let matrix_generation = most(&tree.steps, &|launch| matrix_generation(&launch.body));
    let has_teams =
        most(&tree.steps, &|launch| launch.body.iter().any(Node::holds_team).into()) > 0;
    let demand = Demand { group_items, local_bytes, register_bytes, matrix_generation, has_teams };
    Ok(Proposal { tree, script: text(directives), demand, warnings })
}

pub(super) fn text(directives: &[Directive]) -> String {
    directives.iter().map(|directive| format!("{directive}\n")).collect()
}

fn most(steps: &[Step], measure: &dyn Fn(&Launch) -> i64) -> i64 {
    let own = |step: &Step| match step {
        Step::Launch(launch) => measure(launch),
        Step::Repeat(_, body) => most(body, measure),
    };
    steps.iter().map(own).max().unwrap_or(0)
}

fn matrix_generation(nodes: &[Node]) -> i64 {
    let own = |node: &Node| match node {
        Node::Matrix(matrix, body) => {
            Tile::of(matrix, body).map_or(0, |tile| tile.instruction.generation.into())
        }
        _ => matrix_generation(node.children()),
    };
    nodes.iter().map(own).max().unwrap_or(0)
}
