//! Facts read off programs and trees, shared by the scheduler and the verifier.

mod opened;
mod sites;
mod variables;

pub use opened::opened;
pub use sites::{Site, bound_sites, implied, sites, work_sites};
pub use variables::free_vars;
