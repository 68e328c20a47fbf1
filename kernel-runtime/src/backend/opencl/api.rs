//! Raw OpenCL calls and the handles that they make.
//!
//! The wrappers in `opencl3` make an event for every command, which a launch cannot afford.

use crate::error::Result;
use crate::{Error, ErrorKind, lock};
use cl3::error_codes::*;
use cl3::types::cl_int;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

/// Set once Oclgrind is seen, which is not thread-safe.
pub(super) static ONE_CALL_AT_A_TIME: AtomicBool = AtomicBool::new(false);

pub(super) fn turn() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    ONE_CALL_AT_A_TIME.load(Relaxed).then(|| lock(&TURN))
}

/// Calls a function of the OpenCL library, giving `None` if there is none.
macro_rules! raw {
    ($function:ident($($argument:expr),*)) => {{
        let _turn = $crate::backend::opencl::api::turn();
        cl3::load_library().as_ref().ok().and_then(|library| library.$function($($argument),*))
    }};
}

/// Calls a function that returns a status.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::backend::opencl::api;
        api::check(stringify!($function), api::raw!($function($($argument),*)))
    }};
}

/// Calls a function that returns an object, and whose last parameter takes the status.
macro_rules! create {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::backend::opencl::api;
        let mut status = 0;
        let object = api::raw!($function($($argument,)* &mut status));
        api::check(stringify!($function), object.map(|_| status))
            .map(|()| object.unwrap_or(std::ptr::null_mut()))
    }};
}

pub(super) use {call, create, raw};

pub(super) fn check(function: &str, status: Option<cl_int>) -> Result<()> {
    match status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
        CL_SUCCESS => Ok(()),
        status => Err(failure(function, status)),
    }
}

#[cold]
pub(super) fn failure(function: &str, status: cl_int) -> Error {
    let kind = match status {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => {
            ErrorKind::Allocation
        }
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE | CL_OUT_OF_RESOURCES => {
            ErrorKind::Limit
        }
        CL_PROFILING_INFO_NOT_AVAILABLE => ErrorKind::Unsupported,
        _ => ErrorKind::Driver,
    };
    Error::new(kind, format!("OpenCL's {function} failed with {}", error_text(status)))
}

macro_rules! handles {
    ($($name:ident: $release:ident),*) => {$(
        /// Owns one reference.
        pub(super) struct $name(pub *mut c_void);

        // SAFETY: OpenCL's calls are thread-safe, but for setting a kernel's arguments, which the
        // context's gate makes one step with its launch.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                raw!($release(self.0));
            }
        }
    )*};
}

handles! {
    ContextHandle: clReleaseContext,
    QueueHandle: clReleaseCommandQueue,
    ProgramHandle: clReleaseProgram,
    KernelHandle: clReleaseKernel,
    BufferHandle: clReleaseMemObject,
    EventHandle: clReleaseEvent
}

/// A handle that was kept as a number.
pub(super) fn handle(number: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(number)
}
