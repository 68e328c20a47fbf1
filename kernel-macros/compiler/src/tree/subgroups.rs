//! Buffers that lie in the registers of subgroups.

use super::{Leaf, Node};
use kernel_ir::{Aff, Cond, ExprKind, Machine, ReduceOp, Reduction};

pub const SUBGROUP_ITEMS: i64 = Machine::PORTABLE_GPU.subgroup_items;

/// How such a buffer is read. A work item's *peers* are the `lanes` work items, `stride` apart, that
/// differ from it in just that digit of their numbers. Both are powers of two, and all the peers are in
/// one subgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange {
    pub lanes: i64,
    pub stride: i64,
    /// Every load is the whole term of this reduction over the reader's peers. Otherwise the stride
    /// is 1, and all the peers make each load together, each from any of them.
    pub combines: Option<ReduceOp>,
    /// The fill is [`Rows`], and a row of more iterations than this is shared by its whole subgroup.
    pub shares_after: Option<i64>,
}

/// The body of an `Items` in which each work item makes one reduction, in one loop.
pub struct Rows<'t> {
    pub cond: Cond,
    pub leaf: &'t Leaf,
    pub reduction: &'t Reduction,
    pub start: &'t Aff,
    pub length: Aff,
}

impl<'t> Rows<'t> {
    pub fn of(mut body: &'t [Node]) -> Option<Rows<'t>> {
        let mut cond = Cond::TRUE;
        while let [Node::Guard(guard, inside)] = body {
            (cond, body) = (cond & guard.clone(), inside);
        }
        let [Node::Leaf(leaf)] = body else { return None };
        let [only] = &leaf.work.assignments[..] else { return None };
        let ExprKind::Reduce(reduction) = &only.value.kind else { return None };
        let [each] = &reduction.domain.loops[..] else { return None };
        let start = each.start.as_aff()?;
        let length = each.end.as_aff()?.clone() - start;
        Some(Rows { cond, leaf, reduction, start, length })
    }
}
