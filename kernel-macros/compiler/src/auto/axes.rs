//! The lengths of loops, and which of them count as long.

use crate::plan::Plan;
use crate::transform::constant_bytes;
use kernel_ir::{ArrayId, Cond, Expr, ExprKind, Machine, Var};

/// Longer loops are split; shorter ones are taken whole.
pub const SHORT: i64 = 64;
/// Arrays up to this size are tables that every work item shares.
const TABLE_BYTES: i64 = Machine::PORTABLE_GPU.nearest_cache_bytes;

pub fn extent(plan: &Plan, cond: &Cond, var: Var) -> Option<i64> {
    plan.range(cond, &var.into())
        .and_then(|(least, greatest)| greatest.checked_sub(least)?.checked_add(1))
}

pub fn is_long(extent: Option<i64>) -> bool {
    extent.is_none_or(|extent| extent > SHORT)
}

pub fn is_table(plan: &Plan, array: ArrayId) -> bool {
    let array = &plan.arrays[array.0];
    array.is_read_only() && constant_bytes(array).is_some_and(|bytes| bytes <= TABLE_BYTES)
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub var: Var,
    pub name: String,
    pub extent: Option<i64>,
}

impl Axis {
    pub fn new(plan: &Plan, cond: &Cond, var: Var) -> Axis {
        Axis { var, name: plan.vars.name(var).to_owned(), extent: extent(plan, cond, var) }
    }

    pub fn length(&self) -> i64 {
        self.extent.unwrap_or(i64::MAX).max(1)
    }
}

/// A long reduction that is inside no other.
pub struct Sum {
    pub axis: Axis,
    pub by_data: bool,
    /// The same reduction's short loops after that one.
    pub inner: Vec<Axis>,
}

/// The fastest long loop of each outermost reduction that has one.
pub fn long_sums(plan: &Plan, expr: &Expr) -> Vec<Sum> {
    let ExprKind::Reduce(reduction) = &expr.kind else {
        return expr.children().into_iter().flat_map(|child| long_sums(plan, child)).collect();
    };
    let domain = &reduction.domain;
    let axes = domain.vars().into_iter().map(|var| Axis::new(plan, &domain.cond, var));
    let axes: Vec<Axis> = axes.collect();
    let sum = |at: usize| Sum {
        axis: axes[at].clone(),
        by_data: !domain.reads.is_empty(),
        inner: axes[at + 1..].to_vec(),
    };
    axes.iter().rposition(|axis| is_long(axis.extent)).map(sum).into_iter().collect()
}
