//! Internal to `kernel-runtime`, with no stable interface: the compiler behind `kernel!`.

#![forbid(unsafe_code)]

pub mod algebra;
pub mod analysis;
pub mod auto;
pub mod c_library;
pub mod code;
pub mod compose;
pub mod cost;
pub mod diagnostics;
pub mod driver;
pub mod hints;
pub mod host;
pub mod jit;
pub mod limits;
pub mod lower;
pub mod pipeline;
pub mod plan;
pub mod prefixes;
pub mod report;
pub mod schedule;
pub mod script;
pub mod sema;
pub mod solver;
pub mod syntax;
pub mod target;
pub mod transform;
pub mod tree;
pub mod tuning_file;
pub mod verify;
pub mod workers;
