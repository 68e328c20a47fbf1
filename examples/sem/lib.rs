//! What the spectral-element examples share: a device, nodes, a mesh, and a yardstick for speed.

#![forbid(unsafe_code)]

mod device;
mod gauss_lobatto;
mod mesh;
mod speed;

pub use device::queue_with_f64;
pub use gauss_lobatto::GaussLobatto;
pub use mesh::{Field, Fields, Geometry, Mesh};
pub use speed::{copy_bandwidth, median_seconds};
