//! Spells low-level code in each target's language.
//!
//! One `Printer` knows what the C family shares. A target is a `Dialect`, and a file in
//! `library/` with the device functions in which it differs.

mod c;
mod cast;
mod cuda;
mod dialect;
mod expression;
mod grid;
mod ispc;
mod items;
mod library;
mod memory;
mod names;
mod opencl;
mod parameters;
mod parts;
mod printer;
mod ptx;
mod scalar;
mod serial;
mod statement;
mod tables;
mod teams;
mod text;
mod types;
mod vector;

pub use kernel_ir::spec::Target;
pub use names::{function_name, plain_name};

use crate::code::Module;
use dialect::Dialect;
use printer::Printer;

/// The whole source, or why the target cannot express the kernel.
pub fn print(module: &Module, target: Target) -> Result<String, String> {
    let dialect: &dyn Dialect = match target {
        Target::OpenCl => &opencl::OpenCl,
        Target::Cuda => &cuda::Cuda,
        Target::C => &c::C,
        Target::Ispc => &ispc::Ispc,
    };
    Printer::new(module, dialect).source()
}

/// A name for one of a kernel's `count` entry points that no target's library can have taken.
pub fn entry_name(kernel: &str, position: usize, count: usize) -> String {
    let kernel = names::identifier(kernel);
    if count == 1 { format!("{kernel}_kernel") } else { format!("{kernel}_kernel{position}") }
}
