//! Directives that say how loops run, and in what order.

use super::arguments::{expected, integer_from, members, tag};
use super::{Transformation, no_effect, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, reorder};
use crate::script::{Directive, ValueKind};

pub const TAG_INAMES: Transformation = Transformation {
    name: "tag_inames",
    usage: "tag_inames(e: g.0, i: l.0, m: unr)",
    args: 1..=usize::MAX,
    options: &["within"],
    lists: &[],
    apply: tag_inames,
};

pub const PRIORITIZE_LOOPS: Transformation = Transformation {
    name: "prioritize_loops",
    usage: "prioritize_loops(i, k_outer, k_inner)",
    args: 1..=usize::MAX,
    options: &["within"],
    lists: &[0],
    apply: prioritize,
};

pub const GROUP_SIZE: Transformation = Transformation {
    name: "group_size",
    usage: "group_size(128)",
    args: 1..=1,
    options: &[],
    lists: &[],
    apply: |plan, directive| {
        let size = integer_from(1, &plan.constants, &directive.args[0])?;
        plan.group_size = Some((size, directive.span));
        Ok(())
    },
};

fn tag_inames(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let stages = select::within(plan, directive)?;
    let by_name = select::by_loop_name(plan, &stages);
    let mut repeats = true;
    for value in &directive.args {
        let ValueKind::Pair(pair) = &value.kind else {
            return Err(expected(value, "a loop and its tag, such as `i: l.0`"));
        };
        let tag = tag(&pair[1])?;
        let stages = by_name.get(&pair[0].to_string()).unwrap_or(&stages);
        for var in select::loops(plan, stages, &pair[0])? {
            for at in select::followers(plan, stages, var) {
                plan.stages[at].each_domain_mut(&mut |domain| {
                    for each in domain.loops.iter_mut().filter(|each| each.var == var) {
                        repeats &= each.tag == tag && each.blame.is_some();
                        (each.tag, each.blame) = (tag, Some(value.span));
                    }
                });
            }
        }
    }
    if repeats {
        no_effect(plan, directive, "the loops already have these tags");
    }
    Ok(())
}

fn prioritize(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let stages = select::within(plan, directive)?;
    let mut named = Vec::new();
    for value in directive.args.iter().flat_map(members) {
        let copies = select::loops(plan, &stages, value)?;
        if named.contains(&copies) {
            return Err(Diagnostic::error(value.span, format!("`{value}` is listed twice")));
        }
        named.push(copies);
    }
    let order = named.concat();
    let mut meets = false;
    for at in stages {
        let present = select::loops_in(plan, &[at]);
        if named.iter().filter(|copies| copies.iter().any(|var| present.contains(var))).count() < 2
        {
            continue;
        }
        meets = true;
        let stage = &mut plan.stages[at];
        let own = stage.domain.vars();
        let last_own = order.iter().rposition(|var| own.contains(var)).unwrap_or(0);
        stage.each_domain_mut(&mut |domain| {
            let leaves = |var| !own.contains(var) && domain.vars().contains(var);
            let reduction_leaves = order[..last_own].iter().any(leaves);
            if reorder(&mut domain.loops, &order) || reduction_leaves {
                let named = domain.loops.iter_mut().filter(|each| order.contains(&each.var));
                named
                    .filter(|each| crate::plan::is_sequential(each))
                    .for_each(|each| each.blame = Some(directive.span));
            }
        });
        stage.priorities.push(order.clone());
    }
    if !meets {
        no_effect(plan, directive, "no statement has two of these loops");
    }
    Ok(())
}
