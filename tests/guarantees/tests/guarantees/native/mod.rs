//! Tests that need no device, and so are left out of the run under Oclgrind.

mod mutants;
mod random;
mod witnesses;
