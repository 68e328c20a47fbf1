//! The drivers, behind one interface. All of the runtime's `unsafe` is below this module.
//!
//! Back ends trust their callers in three things: a [`Memory`] or [`Module`] goes only to drivers
//! of the context that made it; a [`Call`] suits its function; and commands that conflict are
//! ordered, as [`crate::stream`] orders them.

#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod host;
pub(crate) mod opencl;
mod pages;
pub(crate) mod stack;
mod timers;

use crate::error::Result;
use kernel_ir::spec::{Entry, Flag, Needs};
use std::any::Any;
use std::time::Duration;

/// Every allocation of our own starts at a multiple of this.
pub(crate) const ALIGNMENT: usize = 128;

/// What a device can do.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub has: Needs,
    pub items: usize,
    pub groups: [usize; 3],
    /// Work items in one launch, over all its groups.
    pub launch_items: usize,
    pub local_bytes: usize,
    /// What the driver owns to, where it is known to give more. A build beyond that may fail.
    pub promised_local_bytes: Option<usize>,
    /// The private storage that a whole group can have on a stack.
    pub private_bytes: usize,
    /// `None` where parameters are not limited, and arrays never travel in them.
    pub parameter_bytes: Option<usize>,
    /// Whether parameters can move to a table of addresses.
    pub tables: bool,
    pub constant_bytes: usize,
    pub constant_parameters: usize,
    pub allocation_bytes: usize,
    /// The multiprocessors of a GPU.
    #[cfg_attr(not(feature = "jit"), allow(dead_code))]
    pub processors: usize,
    /// The major compute capability of an NVIDIA GPU, or 0.
    pub generation: u32,
    /// A form of the source that every launch on the device needs.
    pub flag: Option<Flag>,
}

/// A device's memory space and compiler.
pub(crate) trait Context: Any + Send + Sync {
    fn driver(&self) -> Result<Box<dyn Driver>>;
    fn build(&self, source: &str, macros: &[String], entries: &[Entry]) -> Result<Box<dyn Module>>;
}

/// A built source.
pub(crate) trait Module: Any + Send + Sync {
    /// The most work items that an entry can have, where that is below the device's limit.
    fn most_items(&self, _entry: usize) -> usize {
        usize::MAX
    }
}

/// An in-order stream of commands. No span given to it is empty, except in a [`Call`].
pub(crate) trait Driver: Any + Send + Sync {
    /// At least `bytes`, in whole words, since narrow atomics rewrite the word round them.
    fn allocate(&self, bytes: usize) -> Result<Memory>;
    /// Frees the memory once this stream's commands are done. It is not used again.
    fn release(&self, memory: &Memory);
    /// The host's bytes at `address` as memory of the device, if it can work on them where they
    /// are. The caller keeps them valid for each command, until [`end_loan`](Driver::end_loan).
    fn lend(&self, _address: usize, _bytes: usize, _is_writable: bool) -> Result<Option<Memory>> {
        Ok(None)
    }
    /// Leaves the results in the host's bytes, and waits. The memory is not used again.
    fn end_loan(&self, _memory: &Memory) -> Result<()> {
        Ok(())
    }
    /// Waits.
    fn read(&self, from: Span, to: &mut [u8]) -> Result<()>;
    /// Waits.
    fn write(&self, to: Span, from: &[u8]) -> Result<()>;
    /// The spans are as long as each other, and do not overlap.
    fn copy(&self, to: Span, from: Span) -> Result<()>;
    /// Repeats `pattern`, whose length divides the span's offset and length.
    fn fill(&self, to: Span, pattern: &[u8]) -> Result<()>;
    fn launch(&self, call: &Call) -> Result<()>;
    /// Makes later commands wait for what `earlier` holds now.
    fn follow(&self, earlier: &dyn Driver) -> Result<()>;
    fn finish(&self) -> Result<()>;
    fn start_timer(&self) -> u64;
    /// Waits, and gives the time from the start of the timer's first command to the end of its last.
    fn stop_timer(&self, timer: u64) -> Result<Duration>;
}

/// An allocation, which its owner must hand to [`Driver::release`].
#[derive(Debug)]
pub(crate) struct Memory {
    /// An address or a driver's handle.
    handle: usize,
    bytes: usize,
}

/// Bytes that lie within an allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'a> {
    memory: &'a Memory,
    offset: usize,
    len: usize,
}

impl Memory {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn span(&self, offset: usize, len: usize) -> Span<'_> {
        assert!(offset <= self.bytes && len <= self.bytes - offset, "a span leaves its memory");
        Span { memory: self, offset, len }
    }

    pub fn whole(&self) -> Span<'_> {
        self.span(0, self.bytes)
    }
}

impl<'a> Span<'a> {
    fn part(self, offset: usize, len: usize) -> Span<'a> {
        self.memory.span(self.offset + offset, len)
    }

    /// Where handles are addresses.
    fn address(self) -> usize {
        self.memory.handle + self.offset
    }
}

/// One launch of one entry.
pub(crate) struct Call<'a> {
    pub module: &'a dyn Module,
    pub entry: usize,
    /// What goes in the table that is the first parameter; empty if there is no such table.
    pub table: &'a [Value<'a>],
    pub values: &'a [Value<'a>],
    pub groups: [usize; 3],
    pub items: usize,
    /// Of a group, and of each of its work items.
    pub local_bytes: usize,
    pub private_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    /// Outside a table OpenCL passes the start of the allocation, and the offset travels apart.
    Pointer {
        span: Span<'a>,
        written: bool,
    },
    Bytes(&'a [u8]),
    Narrow(i32),
    Wide(i64),
}

impl Value<'_> {
    /// The bytes of anything but a pointer.
    fn bytes(&self) -> &[u8] {
        match self {
            Value::Pointer { .. } => &[],
            Value::Bytes(bytes) => bytes,
            Value::Narrow(value) => bytemuck::bytes_of(value),
            Value::Wide(value) => bytemuck::bytes_of(value),
        }
    }
}

/// The size to allocate for `bytes`, since drivers refuse zero.
fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(16)
}

/// Fills by writing the pattern once and copying what is there, for drivers with no better way.
pub(crate) fn fill_by_doubling(driver: &dyn Driver, to: Span, pattern: &[u8]) -> Result<()> {
    let mut done = pattern.len().min(to.len);
    driver.write(to.part(0, done), &pattern[..done])?;
    while done < to.len {
        let more = done.min(to.len - done);
        driver.copy(to.part(done, more), to.part(0, more))?;
        done += more;
    }
    Ok(())
}

/// The back end's own type behind one of the traits above.
fn own<T: Any>(object: &dyn Any) -> &T {
    object.downcast_ref().expect("objects stay within the context that made them")
}
