//! A CUDA stream.

use super::{Cuda, Handle, Loaded, call, check};
use crate::backend::timers::Timers;
use crate::backend::{Call, Driver, Memory, Span, Value, fill_by_doubling, own, padded};
use crate::error::Result;
use bytemuck::pod_read_unaligned;
use cudarc::driver::sys::{self, CUevent_flags};
use smallvec::SmallVec;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

pub(super) struct CudaStream {
    /// Owns `stream`, which the user may hold too.
    pub shared: Arc<cudarc::driver::CudaStream>,
    context: Handle<sys::CUcontext>,
    stream: Handle<sys::CUstream>,
    has_pools: bool,
    timers: Timers<Event>,
}

struct Event(Handle<sys::CUevent>);

impl Event {
    fn until(&self, end: &Event) -> Result<Duration> {
        // `cudarc` binds only the successor of this function, which drivers before 12.8 lack.
        const NAME: &str = "cuEventElapsedTime";
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: that is the function's signature, and both events are alive.
        let status = unsafe {
            let elapsed = sys::culib().get::<Elapsed>(NAME.as_bytes());
            elapsed.map(|elapsed| elapsed(&mut milliseconds, self.0.0, end.0.0))
        };
        check(NAME, status.unwrap_or(sys::CUresult::CUDA_ERROR_NOT_FOUND))?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        call!(cuEventDestroy_v2(self.0.0)).ok();
    }
}

fn address(span: Span) -> sys::CUdeviceptr {
    span.address() as sys::CUdeviceptr
}

impl CudaStream {
    pub fn on(owner: &Cuda, shared: Arc<cudarc::driver::CudaStream>) -> CudaStream {
        let (context, has_pools, stream) =
            (owner.context, owner.has_pools, Handle(shared.cu_stream()));
        CudaStream { shared, context, stream, has_pools, timers: Timers::new() }
    }

    /// An event after the commands so far. The context is current.
    fn mark(&self) -> Result<Event> {
        let mut event = null_mut();
        call!(cuEventCreate(&mut event, CUevent_flags::CU_EVENT_DEFAULT as u32))?;
        let event = Event(Handle(event));
        call!(cuEventRecord(event.0.0, self.stream.0))?;
        Ok(event)
    }

    /// The stream, ready for a command from this thread.
    fn begin(&self) -> Result<sys::CUstream> {
        self.context.make_current()?;
        self.timers.begin(|| self.mark())?;
        Ok(self.stream.0)
    }

    /// `table` is the address of the first parameter's table, if there is one.
    fn run(&self, call: &Call, table: Option<sys::CUdeviceptr>) -> Result<()> {
        let pointers = call.values.iter().filter_map(|value| match value {
            Value::Pointer { span, .. } => Some(address(*span)),
            _ => None,
        });
        let pointers: SmallVec<[sys::CUdeviceptr; 16]> = pointers.collect();
        let mut pointers = pointers.iter();
        let at = |bytes: &[u8]| bytes.as_ptr().cast::<c_void>().cast_mut();
        let mut parameters: SmallVec<[*mut c_void; 16]> = SmallVec::new();
        parameters.extend(table.as_ref().map(|table| at(bytemuck::bytes_of(table))));
        for value in call.values {
            match value {
                Value::Pointer { .. } => {
                    parameters
                        .extend(pointers.next().map(|pointer| at(bytemuck::bytes_of(pointer))));
                }
                _ => parameters.push(at(value.bytes())),
            }
        }
        let function = &own::<Loaded>(call.module).functions[call.entry];
        let ([x, y, z], items) = (call.groups.map(|count| count as u32), call.items as u32);
        let (shared, parameters) = (function.dynamic_shared_bytes as u32, parameters.as_mut_ptr());
        let (function, stream) = (function.handle.0, self.begin()?);
        call!(cuLaunchKernel(
            function,
            x,
            y,
            z,
            items,
            1,
            1,
            shared,
            stream,
            parameters,
            null_mut()
        ))
    }
}

impl Driver for CudaStream {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.context.make_current()?;
        let mut start = 0;
        if self.has_pools {
            call!(cuMemAllocAsync(&mut start, padded(bytes), self.stream.0))?;
        } else {
            call!(cuMemAlloc_v2(&mut start, padded(bytes)))?;
        }
        Ok(Memory { handle: start as usize, bytes })
    }

    fn release(&self, memory: &Memory) {
        let start = address(memory.whole());
        let free = || {
            self.context.make_current()?;
            if self.has_pools {
                return call!(cuMemFreeAsync(start, self.stream.0));
            }
            self.finish()?;
            call!(cuMemFree_v2(start))
        };
        free().ok();
    }

    fn read(&self, from: Span, to: &mut [u8]) -> Result<()> {
        assert_eq!(from.len, to.len());
        let stream = self.begin()?;
        call!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), address(from), from.len, stream))?;
        self.finish()
    }

    fn write(&self, to: Span, from: &[u8]) -> Result<()> {
        assert_eq!(from.len(), to.len);
        let stream = self.begin()?;
        call!(cuMemcpyHtoDAsync_v2(address(to), from.as_ptr().cast(), to.len, stream))?;
        self.finish()
    }

    fn copy(&self, to: Span, from: Span) -> Result<()> {
        let stream = self.begin()?;
        call!(cuMemcpyDtoDAsync_v2(address(to), address(from), to.len, stream))
    }

    fn fill(&self, to: Span, pattern: &[u8]) -> Result<()> {
        let (stream, start, count) = (self.begin()?, address(to), to.len / pattern.len());
        match pattern.len() {
            1 => call!(cuMemsetD8Async(start, pattern[0], count, stream)),
            2 => call!(cuMemsetD16Async(start, pod_read_unaligned(pattern), count, stream)),
            4 => call!(cuMemsetD32Async(start, pod_read_unaligned(pattern), count, stream)),
            _ => fill_by_doubling(self, to, pattern),
        }
    }

    fn launch(&self, call: &Call) -> Result<()> {
        if call.table.is_empty() {
            return self.run(call, None);
        }
        let word = |value: &Value| match *value {
            Value::Pointer { span, .. } => address(span),
            _ => pod_read_unaligned(value.bytes()),
        };
        let words: Vec<sys::CUdeviceptr> = call.table.iter().map(word).collect();
        let table = self.allocate(8 * words.len())?;
        let launched = (self.write(table.whole(), bytemuck::cast_slice(&words)))
            .and_then(|()| self.run(call, Some(address(table.whole()))));
        self.release(&table);
        launched
    }

    fn follow(&self, earlier: &dyn Driver) -> Result<()> {
        self.context.make_current()?;
        let event = own::<CudaStream>(earlier).mark()?;
        call!(cuStreamWaitEvent(self.stream.0, event.0.0, 0))
    }

    fn finish(&self) -> Result<()> {
        self.context.make_current()?;
        call!(cuStreamSynchronize(self.stream.0))
    }

    fn start_timer(&self) -> u64 {
        self.timers.open()
    }

    fn stop_timer(&self, timer: u64) -> Result<Duration> {
        let start = self.timers.close(timer);
        self.context.make_current()?;
        let end = self.mark()?;
        self.finish()?;
        start.map_or(Ok(Duration::ZERO), |start| start.until(&end))
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        self.finish().ok();
    }
}
