//! Facts read off programs and trees, shared by the scheduler and the verifier.

mod opened;
mod sites;

pub use opened::opened;
pub use sites::{Site, implied, sites, work_sites};
