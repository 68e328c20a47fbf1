//! An OpenCL command queue.

use super::api::{
    ContextHandle, EventHandle, KernelHandle, QueueHandle, call, create, handle, raw,
};
use super::table::SharedBlock;
use super::{OpenCl, Program, is_oclgrind};
use crate::backend::timers::Timers;
use crate::backend::{Call, Driver, Memory, Span, Value, fill_by_doubling, own, padded, pages};
use crate::error::Result;
use crate::lock;
use cl3::device::CL_DEVICE_TYPE_CPU;
use cl3::event::{CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};
use cl3::memory::{
    CL_MAP_READ, CL_MAP_WRITE_INVALIDATE_REGION, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE,
    CL_MEM_USE_HOST_PTR,
};
use cl3::types::{CL_BLOCKING, CL_NON_BLOCKING, cl_event};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The most bytes that `clEnqueueFillBuffer` repeats.
const LONGEST_PATTERN: usize = 128;

/// The host runs at most twice this many commands ahead, since drivers queue without limit.
const BATCH: usize = 2048;

pub(super) struct Commands {
    pub queue: QueueHandle,
    pub context: Arc<ContextHandle>,
    /// Oclgrind takes filled memory for uninitialised, and learns a buffer's size from a write.
    fills_by_writing: bool,
    is_cpu: bool,
    timers: Timers<Arc<EventHandle>>,
    last_timed: Mutex<Option<Arc<EventHandle>>>,
    enqueued: AtomicUsize,
    last_batch: Mutex<Option<Arc<EventHandle>>>,
    pub shared: Mutex<Option<SharedBlock>>,
}

impl Commands {
    pub fn new(owner: &OpenCl, queue: QueueHandle) -> Commands {
        Commands {
            queue,
            context: owner.context.clone(),
            fills_by_writing: is_oclgrind(owner.device),
            is_cpu: owner.device.dev_type().is_ok_and(|kind| kind == CL_DEVICE_TYPE_CPU),
            timers: Timers::new(),
            last_timed: Mutex::default(),
            enqueued: 0.into(),
            last_batch: Mutex::default(),
            shared: Mutex::default(),
        }
    }

    /// Runs `command` with a place for its event, which is null unless the event is wanted.
    fn enqueue(&self, command: impl FnOnce(*mut cl_event) -> Result<()>) -> Result<()> {
        let ends_batch = self.enqueued.fetch_add(1, Relaxed) % BATCH == BATCH - 1;
        let timed = self.timers.any_open();
        if !timed && !ends_batch {
            return command(null_mut());
        }
        let mut event = null_mut();
        command(&mut event)?;
        let event = Arc::new(EventHandle(event));
        if timed {
            *lock(&self.last_timed) = Some(event.clone());
            self.timers.begin(|| Result::Ok(event.clone()))?;
        }
        if ends_batch && let Some(earlier) = lock(&self.last_batch).replace(event) {
            call!(clFlush(self.queue.0))?;
            call!(clWaitForEvents(1, &earlier.0))?;
        }
        Ok(())
    }

    /// A CPU's driver maps a buffer where it is, so this finds its address with no copy or wait.
    fn prefer_huge_pages(&self, memory: &Memory) -> Result<()> {
        let (queue, buffer, bytes) = (self.queue.0, handle(memory.handle), memory.bytes);
        let mode = CL_MAP_WRITE_INVALIDATE_REGION;
        let start = create!(clEnqueueMapBuffer(
            queue,
            buffer,
            CL_NON_BLOCKING,
            mode,
            0,
            bytes,
            0,
            null(),
            null_mut()
        ))?;
        // SAFETY: the driver has set that many bytes aside for the mapping.
        unsafe { pages::prefer_huge(start.cast(), bytes) };
        call!(clEnqueueUnmapMemObject(queue, buffer, start, 0, null(), null_mut()))
    }

    /// Sets the parameters from number `first` on, and enqueues the kernel.
    pub fn run(&self, kernel: &KernelHandle, first: u32, call: &Call) -> Result<()> {
        for (index, value) in (first..).zip(call.values) {
            let bytes = match value {
                Value::Pointer { span, .. } => bytemuck::bytes_of(&span.memory.handle),
                _ => value.bytes(),
            };
            call!(clSetKernelArg(kernel.0, index, bytes.len(), bytes.as_ptr().cast()))?;
        }
        let local = [call.items, 1, 1];
        let global = [call.groups[0] * call.items, call.groups[1], call.groups[2]];
        let (queue, global, local) = (self.queue.0, global.as_ptr(), local.as_ptr());
        self.enqueue(|event| {
            call!(clEnqueueNDRangeKernel(
                queue,
                kernel.0,
                3,
                null(),
                global,
                local,
                0,
                null(),
                event
            ))
        })
    }
}

fn nanoseconds(event: &EventHandle, moment: u32) -> Result<u64> {
    let mut time = 0_u64;
    call!(clGetEventProfilingInfo(event.0, moment, 8, (&raw mut time).cast(), null_mut()))?;
    Ok(time)
}

// The library's functions are declared safe, and are not: each pointer below is to as many live
// bytes as the call is told, and those to host data are used only by calls that block or copy.
impl Driver for Commands {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        let context = self.context.0;
        let buffer =
            create!(clCreateBuffer(context, CL_MEM_READ_WRITE, padded(bytes), null_mut()))?;
        let memory = Memory { handle: buffer.expose_provenance(), bytes };
        if self.fills_by_writing {
            // Every float is NaN, so a read before a write still shows in the results.
            let all = Span { memory: &memory, offset: 0, len: padded(bytes) };
            self.write(all, &vec![0xff; all.len]).inspect_err(|_| self.release(&memory))?;
        } else if self.is_cpu && bytes >= 2 * pages::HUGE_BYTES {
            self.prefer_huge_pages(&memory).inspect_err(|_| self.release(&memory))?;
        }
        Ok(memory)
    }

    fn release(&self, memory: &Memory) {
        raw!(clReleaseMemObject(handle(memory.handle)));
    }

    fn lend(&self, address: usize, bytes: usize, is_writable: bool) -> Result<Option<Memory>> {
        if !self.is_cpu {
            return Ok(None);
        }
        let access = if is_writable { CL_MEM_READ_WRITE } else { CL_MEM_READ_ONLY };
        let (flags, start) =
            (access | CL_MEM_USE_HOST_PTR, std::ptr::with_exposed_provenance_mut(address));
        let buffer = create!(clCreateBuffer(self.context.0, flags, bytes, start))?;
        Ok(Some(Memory { handle: buffer.expose_provenance(), bytes }))
    }

    /// A driver that has kept a copy brings the host's bytes up to date when they are mapped.
    fn end_loan(&self, memory: &Memory) -> Result<()> {
        let (queue, buffer, bytes) = (self.queue.0, handle(memory.handle), memory.bytes);
        let mapped = create!(clEnqueueMapBuffer(
            queue,
            buffer,
            CL_BLOCKING,
            CL_MAP_READ,
            0,
            bytes,
            0,
            null(),
            null_mut()
        ));
        let unmapped = mapped.and_then(|start| {
            call!(clEnqueueUnmapMemObject(queue, buffer, start, 0, null(), null_mut()))
        });
        let finished = self.finish();
        self.release(memory);
        unmapped.and(finished)
    }

    fn read(&self, from: Span, to: &mut [u8]) -> Result<()> {
        assert_eq!(from.len, to.len());
        let (queue, buffer, data) =
            (self.queue.0, handle(from.memory.handle), to.as_mut_ptr().cast());
        let Span { offset, len, .. } = from;
        self.enqueue(|event| {
            call!(clEnqueueReadBuffer(
                queue,
                buffer,
                CL_BLOCKING,
                offset,
                len,
                data,
                0,
                null(),
                event
            ))
        })
    }

    fn write(&self, to: Span, from: &[u8]) -> Result<()> {
        assert_eq!(from.len(), to.len);
        if self.fills_by_writing && to.len < to.memory.bytes {
            let (whole, mut all) = (to.memory.span(0, to.memory.bytes), vec![0; to.memory.bytes]);
            self.read(whole, &mut all)?;
            all[to.offset..][..to.len].copy_from_slice(from);
            return self.write(whole, &all);
        }
        let (queue, buffer, data) = (self.queue.0, handle(to.memory.handle), from.as_ptr().cast());
        let Span { offset, len, .. } = to;
        self.enqueue(|event| {
            call!(clEnqueueWriteBuffer(
                queue,
                buffer,
                CL_BLOCKING,
                offset,
                len,
                data,
                0,
                null(),
                event
            ))
        })
    }

    fn copy(&self, to: Span, from: Span) -> Result<()> {
        let (queue, source, target) =
            (self.queue.0, handle(from.memory.handle), handle(to.memory.handle));
        self.enqueue(|event| {
            call!(clEnqueueCopyBuffer(
                queue,
                source,
                target,
                from.offset,
                to.offset,
                to.len,
                0,
                null(),
                event
            ))
        })
    }

    fn fill(&self, to: Span, pattern: &[u8]) -> Result<()> {
        if self.fills_by_writing {
            return self.write(to, &pattern.repeat(to.len / pattern.len()));
        }
        if !pattern.len().is_power_of_two() || pattern.len() > LONGEST_PATTERN {
            return fill_by_doubling(self, to, pattern);
        }
        // Drivers store a pattern at a time, so a byte is widened where the span allows.
        let Span { offset, len, .. } = to;
        let wide = [pattern[0]; 16];
        let pattern = match pattern.len() {
            1 => &wide[..1 << (offset | len | 16).trailing_zeros()],
            _ => pattern,
        };
        let (queue, buffer, data) =
            (self.queue.0, handle(to.memory.handle), pattern.as_ptr().cast());
        self.enqueue(|event| {
            call!(clEnqueueFillBuffer(
                queue,
                buffer,
                data,
                pattern.len(),
                offset,
                len,
                0,
                null(),
                event
            ))
        })
    }

    fn launch(&self, call: &Call) -> Result<()> {
        let kernel = &own::<Program>(call.module).kernels[call.entry];
        if call.table.is_empty() {
            self.run(kernel, 0, call)
        } else {
            self.run_packed(kernel, call)
        }
    }

    fn follow(&self, earlier: &dyn Driver) -> Result<()> {
        let earlier = own::<Commands>(earlier).queue.0;
        let mut marker = null_mut();
        call!(clEnqueueMarkerWithWaitList(earlier, 0, null(), &mut marker))?;
        let marker = EventHandle(marker);
        call!(clFlush(earlier))?;
        call!(clEnqueueBarrierWithWaitList(self.queue.0, 1, &marker.0, null_mut()))
    }

    fn finish(&self) -> Result<()> {
        call!(clFinish(self.queue.0))
    }

    fn start_timer(&self) -> u64 {
        self.timers.open()
    }

    fn stop_timer(&self, timer: u64) -> Result<Duration> {
        let (first, last) = (self.timers.close(timer), lock(&self.last_timed).clone());
        self.finish()?;
        let Some((first, last)) = first.zip(last) else { return Ok(Duration::ZERO) };
        let start = nanoseconds(&first, CL_PROFILING_COMMAND_START)?;
        let end = nanoseconds(&last, CL_PROFILING_COMMAND_END)?;
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }
}

// A process that exits while PoCL is working can crash.
impl Drop for Commands {
    fn drop(&mut self) {
        self.finish().ok();
    }
}
