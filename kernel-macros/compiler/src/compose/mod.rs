//! Programs made from programs: calls, fusion, batches and derivatives.
//!
//! These make a kernel's meaning, so the verifier cannot see a mistake here. The tests compare them
//! with pasted text and with finite differences instead.

mod batch;
mod blocks;
mod derive;
mod editor;
mod factors;
mod fuse;
mod inline;
mod merge;
mod order;
mod preimage;
mod prune;
mod values;
mod zeros;

pub use batch::batch;
pub use blocks::Nest;
pub use derive::{jvp, vjp};
pub use editor::Editor;
pub use factors::collect_factors;
pub use fuse::{Fusible, fuse, fusible};
pub use inline::{Call, Part};
