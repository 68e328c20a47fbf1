//! Directives that keep what work items share in the registers of their subgroup.

use super::arguments::{integer_from, option};
use super::{Transformation, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, SubgroupLoop};
use crate::script::Directive;
use crate::tree::{Holds, Space};

pub const REDUCE_IN_SUBGROUPS: Transformation = Transformation {
    name: "reduce_in_subgroups",
    usage: "reduce_in_subgroups(j_inner)",
    args: 1..=1,
    options: &["share_after", "within"],
    lists: &[],
    apply: reduce,
};

pub const SHUFFLE_IN_SUBGROUPS: Transformation = Transformation {
    name: "shuffle_in_subgroups",
    usage: "shuffle_in_subgroups(u_fetch)",
    args: 1..=usize::MAX,
    options: &[],
    lists: &[0],
    apply: shuffle,
};

fn reduce(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let (stages, name) = (select::within(plan, directive)?, &directive.args[0]);
    let rounds = option(directive, "share_after").map(|n| integer_from(1, &plan.constants, n));
    let (shares_after, blame) = (rounds.transpose()?, directive.span);
    let mut loops = select::loops(plan, &stages, name)?;
    let sums = || stages.iter().flat_map(|at| plan.stages[*at].domains().into_iter().skip(1));
    loops.retain(|var| sums().any(|sum| sum.vars().contains(var)));
    if loops.is_empty() {
        return Err(Diagnostic::error(name.span, format!("no reduction runs over `{name}`")));
    }
    plan.subgroup_loops.retain(|old| !loops.contains(&old.var));
    plan.subgroup_loops.extend(loops.into_iter().map(|var| SubgroupLoop {
        var,
        shares_after,
        blame,
    }));
    Ok(())
}

fn shuffle(plan: &mut Plan, directive: &Directive) -> Result<()> {
    for id in select::arrays(&plan.arrays, &directive.args)? {
        let is_staged =
            plan.buffers.get(&id).is_some_and(|b| matches!(b.holds, Holds::Value { .. }));
        if !is_staged || plan.spaces.get(&id).is_some_and(|space| space.0 == Space::Global) {
            let message = format!("`{}` is no buffer of one group's values", plan.name(id));
            return Err(Diagnostic::error(directive.span, message)
                .help("name a buffer that `add_prefetch` or `precompute` made"));
        }
        plan.spaces.insert(id, (Space::Local, directive.span));
        plan.exchanged.insert(id, None);
    }
    Ok(())
}
