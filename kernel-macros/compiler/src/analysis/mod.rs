//! Facts read off programs and trees, shared by the scheduler and the verifier.

mod sites;

pub use sites::{Site, implied, sites, work_sites};
