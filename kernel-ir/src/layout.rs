use crate::Aff;
use serde::{Deserialize, Serialize};

/// One change to an array's storage, which starts dense and row-major.
///
/// An `axis` counts the array's axes as they stand after the splits before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LayoutStep {
    /// Replaces the axis by two neighbours: `index / count` and `index % count`.
    Split { axis: usize, count: i64 },
    /// Rounds the axis's stride up to a multiple of `bytes`.
    Pad { axis: usize, bytes: i64 },
    /// Nests the axes in memory in this order, slowest first.
    Order(Vec<usize>),
    /// Strides in elements that the signature fixes. Stands alone.
    Strides(Vec<Aff>),
    /// Whatever strides the array has at launch. Stands alone.
    AnyStrides,
}
