//! Matrix instructions that a team of subgroups runs in the background, on factors in local memory.

use super::Id;
use kernel_ir::MatrixInstruction;

/// Only in a scope for [`Generation::Teams`](super::Generation). All of a team reach each together.
#[derive(Clone, Debug, PartialEq)]
pub enum TeamStep {
    /// Lets the products that follow the next barrier see what this work item has put in local memory.
    Publish,
    /// Starts a batch, which adds products to the private array `sums`, in order.
    Start { instruction: &'static MatrixInstruction, sums: Id, products: Vec<TeamProduct> },
    /// Waits until at most `pending` batches are under way. Until none is,
    /// nothing else may access `sums`, and a batch's factors must not change while it is.
    Wait { sums: Id, pending: i64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct TeamProduct {
    /// The work item's elements of the sums: for each tile of columns, its two of each half.
    pub cells: Vec<i64>,
    /// The rows' factor, then the columns'.
    pub factors: [Panels; 2],
}

/// A factor in a swizzled array. Element `k` of line `m` is at `start + shift + m * width + k`, or if it
/// is transposed at `start + shift + k * width + m % width + m / width * stride`, before the swizzle.
#[derive(Clone, Debug, PartialEq)]
pub struct Panels {
    pub array: Id,
    /// An index, which is the same for the whole team.
    pub start: Id,
    pub shift: i64,
    pub width: i64,
    pub stride: i64,
    pub is_transposed: bool,
}
