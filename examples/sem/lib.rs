//! What the spectral-element examples share: nodes, a mesh, and a yardstick for speed.

#![forbid(unsafe_code)]

mod gauss_lobatto;
mod mesh;
mod speed;

pub use gauss_lobatto::GaussLobatto;
pub use mesh::{Field, Fields, Geometry, Mesh};
pub use speed::{copy_bandwidth, median_seconds};
