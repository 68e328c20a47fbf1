//! What the work items of a subgroup do together.

use super::Id;
use kernel_ir::MatrixInstruction;

/// Each reads values and sets variables. Unless it says otherwise, all of a subgroup's work items
/// reach it together.
#[derive(Clone, Debug, PartialEq)]
pub enum Collective {
    /// `to` becomes the `from` of the work item numbered `holder`, an index. That and this one are
    /// among the same `lanes` neighbours, who alone need to reach it together.
    Shuffle { to: Id, from: Id, holder: Id, lanes: i64 },
    /// The same, of the work item whose number differs from this one's in the bit `distance`.
    Swap { to: Id, from: Id, distance: i64 },
    /// `to` becomes 1 if any work item's `from` is not 0, and else 0. Both are `u32`.
    Any { to: Id, from: Id },
    /// Loads blocks of 8 by 8 halves from local memory. Work item `8 * b + r` of the subgroup gives the
    /// index `offset` of row `r` of block `b`, a multiple of 8. For each block, work item `4 * g + t` gets
    /// elements `2 * t` and `2 * t + 1` of row `g`, or of column `g` if it is transposed.
    LoadBlocks { to: Vec<Id>, array: Id, offset: Id, is_transposed: bool },
    /// The operands are in the order that the instruction gives.
    Matrix { instruction: &'static MatrixInstruction, sums: Vec<Id>, left: Vec<Id>, right: Vec<Id> },
}
