//! The lengths of loops, and which of them count as long.

use crate::plan::Plan;
use crate::transform::constant_bytes;
use kernel_ir::{ArrayId, Cond, Expr, ExprKind, Machine, Reduction, Type, Var};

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
    /// Its length at the sizes that the schedule is drafted for.
    pub typical: i64,
}

impl Axis {
    pub fn new(plan: &Plan, cond: &Cond, var: Var) -> Axis {
        let (name, extent) = (plan.vars.name(var).to_owned(), extent(plan, cond, var));
        Axis { var, name, extent, typical: extent.unwrap_or(i64::MAX).max(1) }
    }

    /// Whether rows of its typical length all start at a multiple of so many lanes.
    pub fn is_in_vectors(&self, lanes: i64) -> bool {
        self.typical % lanes.max(1) == 0
    }

    pub fn length(&self) -> i64 {
        self.extent.unwrap_or(i64::MAX).max(1)
    }
}

/// The product of the typical lengths.
pub fn points<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> i64 {
    axes.into_iter().map(|axis| axis.typical).fold(1, i64::saturating_mul)
}

/// The least power of two that is not below `count`.
pub fn round_up(count: i64) -> i64 {
    (count.clamp(1, 1 << 40) as u64).next_power_of_two() as i64
}

/// The reductions that are inside no other.
pub fn outermost(expr: &Expr) -> Vec<(&Reduction, Type)> {
    match &expr.kind {
        ExprKind::Reduce(reduction) => vec![(reduction, expr.ty)],
        _ => expr.children().into_iter().flat_map(outermost).collect(),
    }
}
