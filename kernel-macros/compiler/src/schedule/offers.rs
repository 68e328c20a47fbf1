//! The schedules that one block stands for: its candidates, each finished by `auto` if it asks.

use crate::auto::{self, Ambition};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::{DeviceKind, Directive, Script};
use crate::solver::Solver;
use crate::transform;
use crate::tree::{Space, Tree};
use kernel_ir::Program;
use std::collections::{BTreeMap, BTreeSet};

pub struct Schedule {
    pub tree: Tree,
    /// The directives that give this tree, with every choice made.
    pub script: String,
    pub warnings: Vec<Diagnostic>,
}

/// The default schedule, then the tuning candidates. No script is the same as `auto;`, which starts
/// at `ambition` and settles for less where that gives no schedule.
pub fn schedules(
    program: &Program,
    script: Option<&Script>,
    device: DeviceKind,
    solver: &Solver,
    ambition: Ambition,
) -> Result<Vec<Schedule>> {
    let written = script.map_or(&[][..], Script::written);
    let blocks = transform::candidates(written)?;
    let mut found = Vec::new();
    for block in &blocks {
        let mut plan = Plan::new(program, solver);
        block.iter().try_for_each(|directive| transform::apply(&mut plan, directive))?;
        if script.is_some_and(|script| !script.ends_in_auto()) {
            found.push(finish(plan, block)?);
            continue;
        }
        let span = script
            .and_then(|script| script.directives.last())
            .map_or(program.span, |auto| auto.span);
        let wanted = if blocks.len() == 1 { auto::OFFERED } else { 1 };
        let offers = |ambition| {
            let mut seen = BTreeSet::new();
            let drafts = auto::drafts(&plan, span, device, ambition)
                .filter(|draft| seen.insert(text(&draft.directives)));
            let built = drafts.filter_map(|draft| {
                finish(draft.plan, &[&block[..], &draft.directives].concat()).ok()
            });
            built
                .filter(|schedule| local_bytes(&schedule.tree) <= auto::LOCAL_BYTES)
                .take(wanted)
                .collect::<Vec<_>>()
        };
        let levels =
            [Ambition::Full, Ambition::Parallel].into_iter().filter(|level| *level >= ambition);
        match levels.map(offers).find(|offers| !offers.is_empty()) {
            Some(offers) => found.extend(offers),
            None => found.push(finish(plan, block)?),
        }
    }
    Ok(found)
}

fn finish(mut plan: Plan, directives: &[Directive]) -> Result<Schedule> {
    let mut warnings = std::mem::take(&mut plan.warnings);
    warnings.extend(plan.unstaged.iter().map(|(rule, span)| {
        let message = format!("this `extract_subst` has no effect: `{rule}` is never precomputed");
        Diagnostic::warning(*span, message)
    }));
    Ok(Schedule { tree: super::tree(plan)?, script: text(directives), warnings })
}

fn text(directives: &[Directive]) -> String {
    directives.iter().map(|directive| format!("{directive}\n")).collect()
}

fn local_bytes(tree: &Tree) -> i64 {
    let mut slots: BTreeMap<usize, i64> = BTreeMap::new();
    for (id, storage) in tree.storage.iter().filter(|(_, storage)| storage.space == Space::Local) {
        let elements = storage.constant_strides().map_or(i64::MAX, |(_, elements)| elements);
        let slot = slots.entry(storage.slot).or_default();
        *slot = elements.saturating_mul(tree.arrays[id.0].ty.bytes() as i64).max(*slot);
    }
    slots.into_values().fold(0, i64::saturating_add)
}
