//! Stacks of our own, so that nothing large depends on the stack of whichever thread runs it.

use crate::error::Result;
use crate::{Error, ErrorKind};
use corosensei::stack::DefaultStack;
use std::cell::Cell;

/// For all that is not counted: spilled registers, a preamble's functions, a driver's compiler. It
/// is what a main thread commonly has, and costs only the pages that are used.
const SPARE_BYTES: usize = 8 << 20;

/// A larger stack goes back to the system after each use.
const MOST_KEPT_BYTES: usize = 32 << 20;

thread_local! {
    static KEPT: Cell<Option<(usize, DefaultStack)>> = const { Cell::new(None) };
}

fn with_spare(bytes: usize) -> usize {
    (bytes + SPARE_BYTES).next_multiple_of(1 << 20)
}

/// Runs `work` on this thread, on a stack with room for `bytes` of data besides ordinary calls.
pub(crate) fn on_own<T>(bytes: usize, work: impl FnOnce() -> T) -> Result<T> {
    let needed = with_spare(bytes);
    // A thread that is ending has nowhere to keep one.
    let kept = KEPT.try_with(Cell::take).unwrap_or(None);
    let (size, mut stack) = match kept.filter(|(size, _)| *size >= needed) {
        Some(kept) => kept,
        None => {
            let stack = DefaultStack::new(needed).map_err(|error| {
                let message =
                    format!("the host could not allocate {needed} bytes of stack: {error}");
                Error::new(ErrorKind::Allocation, message)
            })?;
            (needed, stack)
        }
    };
    let result = corosensei::on_stack(&mut stack, work);
    if size <= MOST_KEPT_BYTES {
        KEPT.try_with(|kept| kept.set(Some((size, stack)))).ok();
    }
    Ok(result)
}

/// How many threads may have such a stack at once, leaving most of `ulimit -v` to the program.
pub(super) fn most_at_once(bytes: usize) -> usize {
    #[cfg(unix)]
    if with_spare(bytes) > MOST_KEPT_BYTES
        && let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::As).current
    {
        return (limit as usize / 4 / with_spare(bytes)).max(1);
    }
    usize::MAX
}

/// The stack of a thread that a driver starts without naming a size.
#[cfg(unix)]
pub(super) fn of_other_threads() -> usize {
    let (mut attributes, mut bytes) = (std::mem::MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are read and destroyed only once they are initialised.
    unsafe {
        assert_eq!(libc::pthread_attr_init(attributes.as_mut_ptr()), 0);
        libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    bytes
}

#[cfg(not(unix))]
pub(super) fn of_other_threads() -> usize {
    1 << 20
}
