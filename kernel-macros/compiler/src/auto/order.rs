//! The loops of a reduction in the order of memory, whatever order they were written in.

use super::accesses::{StridedAccess, accesses};
use super::draft::{Draft, Statement};
use super::survey::keep_first_of_each;
use crate::diagnostics::Result;
use kernel_ir::{Domain, Var};

/// A CPU's rules take a reduction's last loop for its vectors and panels.
pub fn order_terms(draft: &mut Draft, statements: &[Statement]) -> Result<()> {
    for statement in statements {
        let (plan, at) = (&draft.plan, statement.stage(&draft.plan));
        let (stage, all) = (&plan.stages[at], accesses(plan, &[at]));
        let is_free = |domain: &&Domain| {
            domain.reads.is_empty() && domain.loops.iter().all(|each| each.blame.is_none())
        };
        let mut sums = stage.domains().into_iter().skip(1).filter(is_free);
        let order = sums.find_map(|sum| in_memory(&all, &sum.vars()));
        let Some(order) = order.filter(|_| stage.priorities.is_empty()) else { continue };
        let names = Vec::from_iter(order.iter().map(|var| plan.vars.name(*var).to_owned()));
        draft.prioritize(&[*statement], &Vec::from_iter(names.iter().map(String::as_str)))?;
    }
    Ok(())
}

/// From the slowest, by the operand of most axes, if that is not their order already.
fn in_memory(all: &[StridedAccess], terms: &[Var]) -> Option<Vec<Var>> {
    let has_all = |access: &&StridedAccess| {
        access.fastest.is_some() && terms.iter().all(|var| access.moves_with(*var))
    };
    let rank = |access: &&StridedAccess| {
        (access.subscripts.len(), terms.iter().any(|var| access.runs_along(*var)))
    };
    let mut order = all.iter().rev().filter(has_all).max_by_key(rank)?.by_stride();
    order.retain(|var| terms.contains(var));
    keep_first_of_each(&mut order);
    order.reverse();
    (order != terms).then_some(order)
}
