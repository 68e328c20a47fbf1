//! What the examples share: a device, nodes, a mesh, pictures, and a yardstick for speed.

#![forbid(unsafe_code)]

mod device;
mod gauss_lobatto;
mod mesh;
mod picture;
mod speed;

pub use device::queue_with_f64;
pub use gauss_lobatto::{GaussLobatto, legendre};
pub use mesh::{Field, Fields, Geometry, Mesh};
pub use picture::write_picture;
pub use speed::{copy_bandwidth, median_seconds};
