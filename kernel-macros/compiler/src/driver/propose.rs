//! Applies a block's directives, lets `auto` finish the plan, and builds the loop trees.

use super::{Job, Refusal};
use crate::auto::{self, Ambition, Draft};
use crate::code::ALIGNMENT;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::Directive;
use crate::solver::Solver;
use crate::tree::{Space, Step, Tree};
use crate::workers::guarded;
use crate::{schedule, transform};
use kernel_ir::{Machine, Program};
use std::collections::{BTreeMap, BTreeSet};

/// A schedule that nothing has checked yet.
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
}

impl Demand {
    pub fn suits(&self, machine: &Machine) -> bool {
        self.excess(machine).is_none()
    }

    fn excess(&self, machine: &Machine) -> Option<String> {
        let limits = [
            ("work items in a group", self.group_items, machine.group_items),
            ("bytes of local memory", self.local_bytes, machine.local_bytes),
            ("bytes of registers", self.register_bytes, machine.register_bytes),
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

/// Ways to finish a block, best first, until `wanted` suit the machine. An error is the block's own.
pub(super) fn finished(
    job: Job,
    block: &[Directive],
    machine: &Machine,
    ambition: Ambition,
    wanted: usize,
) -> Result<Vec<std::result::Result<Proposal, Refusal>>> {
    let solver = Solver::new(job.program.facts());
    let plan = apply(job.program, &solver, block)?;
    let last = job.script.and_then(|script| script.directives.last());
    let span = last.map_or(job.program.span, |auto| auto.span);
    let start = guarded("auto", span, || auto::Start::new(plan, span, *machine, ambition));
    let start = match start.flatten() {
        Ok(Some(start)) => start,
        Ok(None) => return Ok(Vec::new()),
        Err(error) => return Ok(vec![Err(error.into())]),
    };
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for form in 0..ambition.forms() {
        let propose = || {
            let is_new = |draft: &Draft| seen.insert(text(&draft.directives));
            let Some(draft) = start.draft(form)?.filter(is_new) else { return Ok(None) };
            let directives = [block, &draft.directives].concat();
            let proposal = finish(draft.plan, &directives, draft.register_bytes)?;
            match proposal.demand.excess(machine) {
                Some(excess) => Err(Diagnostic::error(span, excess)),
                None => Ok(Some(proposal)),
            }
        };
        found.extend(guarded("auto", span, propose).flatten().map_err(Refusal::from).transpose());
        if found.iter().flatten().count() == wanted {
            break;
        }
    }
    Ok(found)
}

fn apply<'a>(program: &'a Program, solver: &'a Solver, block: &[Directive]) -> Result<Plan<'a>> {
    let mut plan = Plan::new(program, solver);
    block.iter().try_for_each(|directive| transform::apply(&mut plan, directive))?;
    Ok(plan)
}

fn finish(mut plan: Plan, directives: &[Directive], register_bytes: i64) -> Result<Proposal> {
    let mut warnings = std::mem::take(&mut plan.warnings);
    warnings.extend(plan.unstaged.iter().map(|(rule, span)| {
        let message = format!("this `extract_subst` has no effect: `{rule}` is never precomputed");
        Diagnostic::warning(*span, message)
    }));
    let tree = schedule::tree(plan)?;
    let (group_items, local_bytes) = (most_items(&tree.steps), local_bytes(&tree));
    let demand = Demand { group_items, local_bytes, register_bytes };
    Ok(Proposal { tree, script: text(directives), demand, warnings })
}

fn text(directives: &[Directive]) -> String {
    directives.iter().map(|directive| format!("{directive}\n")).collect()
}

fn most_items(steps: &[Step]) -> i64 {
    let items = |step: &Step| match step {
        Step::Launch(launch) => launch.items.as_constant().unwrap_or(1),
        Step::Repeat(_, body) => most_items(body),
    };
    steps.iter().map(items).max().unwrap_or(1)
}

fn local_bytes(tree: &Tree) -> i64 {
    let mut slots: BTreeMap<usize, i64> = BTreeMap::new();
    for (id, storage) in tree.storage.iter().filter(|(_, storage)| storage.space == Space::Local) {
        let elements = storage.constant_strides().map_or(i64::MAX, |(_, elements)| elements);
        let slot = slots.entry(storage.slot).or_default();
        *slot = elements.saturating_mul(tree.arrays[id.0].ty.bytes() as i64).max(*slot);
    }
    let aligned = |bytes: i64| bytes.saturating_add((-bytes).rem_euclid(ALIGNMENT as i64));
    slots.into_values().map(aligned).fold(0, i64::saturating_add)
}
