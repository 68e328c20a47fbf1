//! Facts read off programs and trees, shared by the scheduler and the verifier.

mod contents;
mod opened;
mod sites;
mod variables;

pub use contents::{has_reduction, loaded, size};
pub use opened::opened;
pub use sites::{Site, bound_sites, implied, may_meet, sites, work_sites};
pub use variables::free_vars;
