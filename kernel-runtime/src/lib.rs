//! Array kernels in Rust: write the mathematics, schedule it separately, run it on GPUs and CPUs.
//!
//! [`kernel!`] turns a kernel into a typed launcher. A [`Queue`] runs launches in order on one
//! [`Device`], and an [`Array`] holds their data there.

#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

#[cfg(feature = "algorithms")]
pub mod algorithms;
mod array;
#[allow(unsafe_code)]
mod backend;
mod cache;
mod compare;
mod device;
mod element;
mod error;
#[cfg(feature = "jit")]
pub mod jit;
mod kernel;
mod launcher;
pub mod layout;
mod queue;
mod shape;
mod storable;
mod stream;

pub use array::{Array, Borrowed, BorrowedMut, View, ViewMut};
#[cfg(feature = "cuda")]
pub use backend::cuda::interop::{CudaBuffer, CudaBufferMut};
#[cfg(feature = "cuda")]
pub use cudarc;
pub use device::{Backend, Device};
pub use element::Element;
pub use error::{Error, ErrorKind};
pub use kernel::{Candidate, Tuning};
pub use launcher::{Instance, TestReport};
pub use layout::Layout;
pub use queue::{Queue, Schedules};
pub use shape::{Const, Dyn, Extent, Shape};
pub use storable::Storable;
pub use {half, num_complex, opencl3};

/// What generated launchers call. No part of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use crate::__storable_struct as storable_struct;
    pub use crate::array::{RawArray, raw, typed};
    pub use crate::compare::worst_error;
    pub use crate::element::{from_bytes, to_bytes};
    pub use crate::kernel::{Arg, Kernel, bind_sizes, scalar};
    pub use crate::launcher::{RandomData, output, tolerance};
    pub use crate::storable::{ElementType, Part, decode_structs, encode_structs};
    pub use kernel_ir as ir;
    pub use kernel_macros::compile;
}

mod sealed {
    pub trait Sealed {}
}

/// Locks state that is whole between any two statements, so that a panic elsewhere cannot spoil it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
