//! Runs C or ISPC source in this process. Every command is done when its call returns.

mod build;
mod compiler;
mod loader;
mod system;
mod threads;

pub(crate) use compiler::has_ispc;
pub(crate) use system::identity;

use super::timers::Timers;
use super::{
    ALIGNMENT, Call, Context, Driver, Limits, Memory, Module, Span, Value, own, padded, pages,
    stack,
};
use crate::error::Result;
use crate::{Error, ErrorKind};
use kernel_ir::spec::{CALL_SUFFIX, Entry, Needs, Target};
use smallvec::SmallVec;
use std::alloc::Layout;
use std::ffi::c_void;
use std::ptr;
use std::time::{Duration, Instant};

pub(crate) fn limits() -> Limits {
    Limits {
        has: Needs { f64: true, atomics64: true },
        items: i32::MAX as usize,
        groups: [usize::MAX; 3],
        launch_items: usize::MAX,
        local_bytes: 128 << 20,
        promised_local_bytes: None,
        // Compilers do not make frames of over 2 GB.
        private_bytes: 1 << 30,
        parameter_bytes: None,
        tables: false,
        constant_bytes: usize::MAX,
        constant_parameters: usize::MAX,
        allocation_bytes: isize::MAX as usize - 2 * ALIGNMENT,
        processors: 0,
        generation: 0,
        flag: None,
    }
}

/// The most lanes of ISPC's `host` target. Each has its own copy of a private array.
const GANG: usize = 16;

pub(crate) struct Host(pub Target);

type Function = unsafe extern "C" fn(*const *const c_void, i64, i64);

struct Library {
    functions: Vec<(Function, threads::Pace)>,
    _loaded: libloading::Library,
}

impl Module for Library {}

impl Context for Host {
    fn driver(&self) -> Result<Box<dyn Driver>> {
        Ok(Box::new(Processor { timers: Timers::new(), target: self.0 }))
    }

    fn build(&self, source: &str, macros: &[String], entries: &[Entry]) -> Result<Box<dyn Module>> {
        let loaded = build::library(self.0, source, macros)?;
        let find = |entry: &Entry| {
            // SAFETY: the calling convention gives every such function this signature.
            let function =
                unsafe { loaded.get::<Function>(format!("{}{CALL_SUFFIX}", entry.name)) };
            Ok((*function.map_err(loader::failed)?, threads::Pace::new()))
        };
        let functions = entries.iter().map(find).collect::<Result<_>>()?;
        Ok(Box::new(Library { functions, _loaded: loaded }))
    }
}

struct Processor {
    timers: Timers<Instant>,
    target: Target,
}

/// Aligning by hand lets the allocator hand out fresh zero pages. The byte before an array
/// holds its distance from the start of the block.
fn block(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(padded(bytes).checked_add(ALIGNMENT)?, 16).ok()
}

fn pointer(span: Span) -> *mut u8 {
    ptr::with_exposed_provenance_mut(span.address())
}

impl crate::array::RawArray {
    /// Where the storage of an array on the host starts, for other code to work on.
    pub fn host_pointer(&self) -> Result<*mut u8> {
        if !self.queue().stream.space.is_synchronous {
            return Err(Error::new(ErrorKind::Unsupported, "the array is not on the host"));
        }
        self.expose().map(|_| pointer(self.span()))
    }
}

/// The addresses of a call's parameters.
struct Parameters(SmallVec<[*const c_void; 16]>);

// SAFETY: the parameters are only read, and outlive the threads that read them.
unsafe impl Sync for Parameters {}

impl Processor {
    fn begin(&self) -> Result<()> {
        self.timers.begin(|| Ok(Instant::now()))
    }
}

impl Driver for Processor {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        // SAFETY: the layout is not empty.
        let start = block(bytes).map(|block| unsafe { std::alloc::alloc_zeroed(block) });
        let Some(start) = start.filter(|start| !start.is_null()) else {
            let message = format!("the host could not allocate {bytes} bytes");
            return Err(Error::new(ErrorKind::Allocation, message));
        };
        // SAFETY: the block has more than `bytes`.
        unsafe { pages::prefer_huge(start, bytes) };
        let gap = ALIGNMENT - start.addr() % ALIGNMENT;
        // SAFETY: `gap` is in `1..=ALIGNMENT`, and the block has that many bytes to spare.
        unsafe { start.add(gap - 1).write(gap as u8) };
        Ok(Memory { handle: start.expose_provenance() + gap, bytes })
    }

    fn release(&self, memory: &Memory) {
        let (data, block) = (pointer(memory.whole()), block(memory.bytes));
        // SAFETY: this undoes `allocate`, and no command is running.
        unsafe {
            let start = data.sub(data.sub(1).read().into());
            std::alloc::dealloc(start, block.expect("the block was allocated"));
        }
    }

    fn lend(&self, address: usize, bytes: usize, _: bool) -> Result<Option<Memory>> {
        Ok(Some(Memory { handle: address, bytes }))
    }

    fn read(&self, from: Span, to: &mut [u8]) -> Result<()> {
        self.begin()?;
        // SAFETY: the span is initialised memory that nothing is writing.
        to.copy_from_slice(unsafe { std::slice::from_raw_parts(pointer(from), from.len) });
        Ok(())
    }

    fn write(&self, to: Span, from: &[u8]) -> Result<()> {
        self.begin()?;
        // SAFETY: the span is initialised memory that nothing else is using.
        unsafe { std::slice::from_raw_parts_mut(pointer(to), to.len) }.copy_from_slice(from);
        Ok(())
    }

    fn copy(&self, to: Span, from: Span) -> Result<()> {
        const PIECE: usize = 1 << 20;
        assert_eq!(to.len, from.len);
        self.begin()?;
        threads::spread(to.len.div_ceil(PIECE), 0, &|first, end| {
            let (start, end) = (first * PIECE, (end * PIECE).min(to.len));
            let (to, from) = (to.part(start, end - start), from.part(start, end - start));
            // SAFETY: the spans are valid and apart, and each piece goes to one thread.
            unsafe { ptr::copy_nonoverlapping(pointer(from), pointer(to), to.len) };
        })
    }

    fn fill(&self, to: Span, pattern: &[u8]) -> Result<()> {
        self.begin()?;
        // SAFETY: as in `write`.
        let bytes = unsafe { std::slice::from_raw_parts_mut(pointer(to), to.len) };
        if let [byte] = *pattern {
            bytes.fill(byte);
        } else {
            let run = pattern.repeat((to.len / pattern.len()).min(1024));
            bytes.chunks_mut(run.len()).for_each(|part| part.copy_from_slice(&run[..part.len()]));
        }
        Ok(())
    }

    fn launch(&self, call: &Call) -> Result<()> {
        #[derive(Clone, Copy)]
        #[repr(align(16))]
        struct Slot([u8; 16]);

        let (function, pace) = &own::<Library>(call.module).functions[call.entry];
        let mut slots: SmallVec<[Slot; 16]> = SmallVec::new();
        let mut starts: SmallVec<[usize; 16]> = SmallVec::new();
        for value in call.values {
            let address;
            let bytes = match value {
                Value::Pointer { span, .. } => {
                    address = span.address().to_ne_bytes();
                    &address
                }
                _ => value.bytes(),
            };
            starts.push(slots.len());
            for part in bytes.chunks(16) {
                let mut slot = Slot([0; 16]);
                slot.0[..part.len()].copy_from_slice(part);
                slots.push(slot);
            }
        }
        let addresses = starts.iter().map(|start| slots[*start..].as_ptr().cast());
        let parameters = &Parameters(addresses.collect());
        self.begin()?;
        let lanes = if self.target == Target::Ispc { call.items + GANG } else { call.items };
        let stack_bytes = call.local_bytes + lanes * call.private_bytes;
        let work = |first: usize, end: usize| {
            let Parameters(addresses) = parameters;
            // SAFETY: the launch checks give the function what the verifier assumed of it, and
            // its groups do not conflict.
            unsafe { function(addresses.as_ptr(), first as i64, end as i64) }
        };
        stack::on_own(stack_bytes, || pace.run(call.groups.iter().product(), stack_bytes, &work))?
    }

    fn follow(&self, _: &dyn Driver) -> Result<()> {
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn start_timer(&self) -> u64 {
        self.timers.open()
    }

    fn stop_timer(&self, timer: u64) -> Result<Duration> {
        Ok(self.timers.close(timer).map_or(Duration::ZERO, |start| start.elapsed()))
    }
}
