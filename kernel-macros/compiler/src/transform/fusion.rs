//! Directives that decide which statements share a loop, or a launch.

use super::arguments::{members, new_name, option, word};
use super::{Transformation, no_effect, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, Plan, Sharing};
use crate::script::Directive;
use kernel_ir::{Aff, Loop, Var};

pub const DUPLICATE_INAMES: Transformation = Transformation {
    name: "duplicate_inames",
    usage: "duplicate_inames([i, j], within = out, new_inames = [i2, j2])",
    args: 1..=1,
    options: &["within", "new_inames"],
    lists: &[0],
    apply: duplicate,
};

pub const RENAME_INAME: Transformation = Transformation {
    name: "rename_iname",
    usage: "rename_iname(j, i, within = out)",
    args: 2..=2,
    options: &["within"],
    lists: &[],
    apply: rename,
};

pub const FUSE_LOOPS: Transformation = Transformation {
    name: "fuse_loops",
    usage: "fuse_loops(i, within = [a, b])",
    args: 1..=usize::MAX,
    options: &["within"],
    lists: &[0],
    apply: |plan, directive| sharing(plan, directive, true),
};

pub const DISTRIBUTE_LOOPS: Transformation = Transformation {
    name: "distribute_loops",
    usage: "distribute_loops(i, within = a)",
    apply: |plan, directive| sharing(plan, directive, false),
    ..FUSE_LOOPS
};

pub const ADD_GBARRIER: Transformation = Transformation {
    name: "add_gbarrier",
    usage: "add_gbarrier(before = out)",
    args: 0..=0,
    options: &["before", "outside"],
    lists: &[],
    apply: add_gbarrier,
};

fn replace(plan: &mut Plan, stages: &[usize], old: Var, new: Var, directive: &Directive) {
    select::change_loops(plan, stages, &LoopChange::shift(old, Aff::ZERO, new));
    blame(plan, stages, new, directive);
}

/// Takes the blame for a loop that no tag answers for.
fn blame(plan: &mut Plan, stages: &[usize], var: Var, directive: &Directive) {
    for at in stages {
        let loops = plan.stages[*at].domain.loops.iter_mut();
        for each in loops.filter(|each| each.var == var && crate::plan::is_sequential(each)) {
            each.blame = Some(directive.span);
        }
    }
}

fn duplicate(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let stages = select::within(plan, directive)?;
    let olds = members(&directive.args[0]);
    let names = option(directive, "new_inames").map(members);
    if names.is_some_and(|names| names.len() != olds.len()) {
        return Err(Diagnostic::error(directive.span, "`new_inames` needs one name for each loop"));
    }
    for (at, old) in olds.iter().enumerate() {
        if let Some(names) = names {
            select::check_new_loop(plan, &stages, &olds[at..=at], &names[at])?;
        }
        for var in select::loops(plan, &stages, old)? {
            let name = match names {
                Some(names) => new_name(&names[at])?.to_owned(),
                None => format!("{old}_0"),
            };
            let new = plan.vars.fresh(name);
            replace(plan, &stages, var, new, directive);
        }
    }
    Ok(())
}

/// Renaming to a loop that other statements have makes it the same loop as theirs.
fn rename(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let stages = select::within(plan, directive)?;
    let name = new_name(&directive.args[1])?;
    let olds = select::loops(plan, &stages, &directive.args[0])?;
    if plan.vars.name(olds[0]) == name {
        no_effect(plan, directive, "the loop already has this name");
        return Ok(());
    }
    select::check_new_loop(plan, &stages, &directive.args[..1], &directive.args[1])?;
    for old in olds {
        // Only statements share loops: a reduction or a buffer's stage keeps its own.
        let statements = plan.stages.iter().filter(|stage| stage.scope.is_none());
        let shared: Vec<Var> = statements.flat_map(|stage| stage.domain.vars()).collect();
        let existing = shared.iter().copied().find(|var| plan.vars.name(*var) == name);
        let existing = existing.filter(|_| shared.contains(&old));
        let new = existing.unwrap_or_else(|| plan.vars.fresh(name));
        replace(plan, &stages, old, new, directive);
    }
    Ok(())
}

fn sharing(plan: &mut Plan, directive: &Directive, together: bool) -> Result<()> {
    let chosen = select::within(plan, directive)?;
    let one_group = together || option(directive, "within").is_some();
    for value in directive.args.iter().flat_map(members) {
        let vars = select::loops(plan, &chosen, value)?;
        let loop_of = |plan: &Plan, at: usize| {
            let stage = &plan.stages[at];
            vars.iter()
                .copied()
                .find(|var| stage.scope.is_none() && stage.find_loop(*var).is_some())
        };
        let owners: Vec<(usize, Var)> =
            chosen.iter().filter_map(|at| Some((*at, loop_of(plan, *at)?))).collect();
        let others = (0..plan.stages.len()).filter(|at| loop_of(plan, *at).is_some()).count();
        if (if together { owners.len() } else { others }) < 2 {
            no_effect(
                plan,
                directive,
                &format!("fewer than two statements have the loop `{value}`"),
            );
        }
        let mut id = plan.fresh_sharing_key();
        for &(at, old) in &owners {
            let var = if together { owners[0].1 } else { old };
            if old != var {
                replace(plan, &[at], old, var, directive);
            }
            if !one_group {
                id = plan.fresh_sharing_key();
            }
            let shared_loops = &mut plan.stages[at].shared_loops;
            shared_loops.retain(|sharing| sharing.0 != var);
            shared_loops
                .push((var, if together { Sharing::Together(id) } else { Sharing::Apart(id) }));
            blame(plan, &[at], var, directive);
        }
        if together {
            check_neighbours(plan, &owners, directive)?;
        }
    }
    Ok(())
}

/// Fusion moves no statement and no loop, so the nests must already line up.
fn check_neighbours(plan: &Plan, owners: &[(usize, Var)], directive: &Directive) -> Result<()> {
    let (Some(&(first, var)), Some(&(last, _))) = (owners.first(), owners.last()) else {
        return Ok(());
    };
    let outer = |at: usize| -> Option<Vec<Var>> {
        let loops = &plan.stages[at].domain.loops;
        let depth = loops.iter().position(|each| each.var == var)?;
        Some(
            loops[..depth]
                .iter()
                .filter(|each| crate::plan::is_sequential(each))
                .map(|each| each.var)
                .collect(),
        )
    };
    let name = plan.vars.name(var);
    match (first..=last).find(|at| plan.stages[*at].scope.is_none() && outer(*at) != outer(first)) {
        Some(at) => Err(Diagnostic::error(
            directive.span,
            format!("these statements cannot share the loop `{name}`"),
        )
        .note(
            plan.stages[at].span,
            format!("this one lacks `{name}`, or has other loops outside it"),
        )
        .help("line the loops up first with `prioritize_loops` or `rename_iname`")),
        None => Ok(()),
    }
}

fn add_gbarrier(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let Some(before) = option(directive, "before") else {
        return Err(Diagnostic::error(
            directive.span,
            "`add_gbarrier` needs a statement to stand before",
        )
        .help(format!("write it like `{};`", ADD_GBARRIER.usage)));
    };
    let mut divides = false;
    for at in select::statements(plan, before)?.into_iter().rev() {
        if plan.stages[at].scope.is_some() {
            return Err(Diagnostic::error(before.span, "a launch cannot start at a staged value")
                .help("name the statement that uses it, or precompute with `space = global`"));
        }
        let mut boundary = plan.stages[at].boundary();
        if let Some(outside) = option(directive, "outside") {
            let name = word(outside, "the index of a `for` block")?;
            let is_named = |each: &Loop| plan.vars.name(each.var) == name;
            let Some(depth) = boundary.domain.loops.iter().position(is_named) else {
                return Err(Diagnostic::error(
                    outside.span,
                    "the statement is in no `for` block over this",
                ));
            };
            boundary.domain.loops.truncate(depth);
            let loops = boundary.domain.vars();
            boundary.shared_loops.retain(|sharing| loops.contains(&sharing.0));
        }
        let before = plan.stages[..at].iter().rfind(|stage| stage.scope.is_none());
        divides |=
            !boundary.domain.loops.is_empty() || before.is_some_and(|stage| !stage.is_boundary());
        plan.stages.insert(at, boundary);
    }
    if !divides {
        no_effect(plan, directive, "a launch already starts there");
    }
    Ok(())
}
