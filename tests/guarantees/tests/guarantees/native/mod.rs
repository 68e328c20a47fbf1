//! Tests that need no device, and so are left out of the run under Oclgrind.

mod mutants;
mod operators;
mod random;
mod witnesses;
