//! Facts read off programs and trees, shared by the scheduler and the verifier.

mod opened;
mod sites;
mod variables;

pub use opened::opened;
pub use sites::{Site, implied, sites, work_sites};
pub use variables::free_vars;
