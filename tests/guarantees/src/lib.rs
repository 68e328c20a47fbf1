//! Attacks the compiler's promise that a kernel which compiles is right.
//!
//! A seed gives a kernel, and mostly a script. The script is either refused with an error meant for
//! its author, whose example is real, or gives the reference's result with no race or stray access.

mod composing;
mod conflicts;
mod data;
mod devices;
mod kernels;
mod machine;
mod mutants;
mod operators;
mod platforms;
mod samples;
mod scripts;
mod source;
mod survey;
mod text;
mod trial;

pub use composing::Composed;
pub use mutants::Mutation;
pub use operators::Operator;
pub use platforms::{Platform, Platforms};
pub use source::draw;
pub use survey::{FEATURES, Survey};
pub use trial::{Depth, Failure, Verdict, trial};
