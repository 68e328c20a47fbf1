//! Attacks the compiler's promise that a schedule cannot change the answer.
//!
//! A seed gives a kernel and a script. The script is either refused with an error meant for its
//! author, whose example is real, or gives the reference's result with no race or stray access.

mod conflicts;
mod data;
mod devices;
mod kernels;
mod machine;
mod mutants;
mod operators;
mod scripts;
mod survey;
mod text;
mod trial;

pub use mutants::Mutation;
pub use survey::{Depth, Survey, draw};
pub use trial::{Failure, Verdict, trial};
