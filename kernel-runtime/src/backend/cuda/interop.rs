//! Queues and arrays to and from the objects of `cudarc`.

use super::stream::CudaStream as OwnStream;
use super::{Cuda, failed};
use crate::array::{RawArray, raw, typed};
use crate::backend::{Memory, own};
use crate::device::Space;
use crate::error::Result;
use crate::stream::Owner;
use crate::{Array, Backend, Element, Error, ErrorKind, Layout, Queue, Shape, shape};
use cudarc::driver::sys::{CUdeviceptr, CUresult};
use cudarc::driver::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, DriverError, SyncOnDrop,
};
use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

/// The handle of the stream that is another one on each thread.
const PER_THREAD_STREAM: usize = 2;

fn cuda(space: &Space) -> Result<&Cuda> {
    let context: &dyn Any = &*space.context;
    context.downcast_ref().ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, format!("{} is not a CUDA device", space.device))
    })
}

fn check_context(space: &Space, stream: &CudaStream, what: &str) -> Result<()> {
    if cuda(space)?.shared.cu_ctx() == stream.context().cu_ctx() {
        return Ok(());
    }
    let message = format!("the {what} is not in the primary context of {}", space.device);
    Err(Error::new(ErrorKind::Context, message))
}

/// `cudarc`'s own objects, with the `cuda` feature.
impl Queue {
    /// Wraps an existing stream of a device's primary context.
    pub fn from_cuda_stream(stream: &Arc<CudaStream>) -> Result<Queue> {
        if stream.cu_stream().addr() == PER_THREAD_STREAM {
            let message = "the per-thread stream cannot order a queue that threads share";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let space = Space::of(&Backend::cuda_device(stream.context().cu_device())?)?;
        check_context(&space, stream, "stream")?;
        let driver = OwnStream::on(cuda(&space)?, stream.clone());
        Queue::with_driver(space, Box::new(driver))
    }

    /// The stream of a CUDA queue, which also gives its context.
    pub fn cuda_stream(&self) -> Result<Arc<CudaStream>> {
        cuda(&self.stream.space)?;
        Ok(own::<OwnStream>(&*self.stream.driver).shared.clone())
    }
}

/// `cudarc`'s own objects, with the `cuda` feature.
impl<T: Element, S: Shape, L: Layout> Array<T, S, L> {
    /// Takes over a slice, whose contents are in the layout `L`.
    pub fn from_cuda_slice(
        queue: &Queue,
        shape: S::Extents,
        mut slice: CudaSlice<T>,
    ) -> Result<Self>
    where
        T: 'static,
    {
        let memory = memory_of(queue, &mut slice)?;
        Self::wrap_cuda(queue, shape, memory, Box::new(slice))
    }

    /// Wraps the start of a slice or a view, whose contents are in the layout `L`.
    ///
    /// # Safety
    ///
    /// The memory must outlive the array, and share none with another array of the same launch.
    /// Other commands on it must be ordered with this array's, as they are on `queue`'s own stream.
    pub unsafe fn from_cuda_buffer(
        queue: &Queue,
        shape: S::Extents,
        buffer: &mut impl DevicePtrMut<T>,
    ) -> Result<Self> {
        Self::wrap_cuda(queue, shape, memory_of(queue, buffer)?, Box::new(()))
    }

    fn wrap_cuda(
        queue: &Queue,
        shape: S::Extents,
        memory: Memory,
        kept: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        shape::check::<S>(shape.as_ref())?;
        let (address, steps) = (memory.handle, L::steps(S::FIXED.len()));
        let buffer = crate::stream::Buffer::of(
            &queue.stream,
            memory,
            Owner::Library { _kept: kept },
            address,
        );
        RawArray::wrap(queue, buffer, T::TYPE, shape.as_ref(), &steps).map(typed)
    }

    /// The storage of an array on a CUDA device, for `cudarc` and its libraries to read.
    pub fn cuda_buffer(&self) -> Result<CudaBuffer<'_, T>> {
        let (array, stream) = (raw(self), self.queue().cuda_stream()?);
        array.expose()?;
        Ok(CudaBuffer { array, stream, element: PhantomData })
    }

    /// As [`cuda_buffer`](Array::cuda_buffer), for writing.
    pub fn cuda_buffer_mut(&mut self) -> Result<CudaBufferMut<'_, T>> {
        self.cuda_buffer().map(CudaBufferMut)
    }
}

/// Makes the queue's commands follow the buffer's uses so far.
fn memory_of<T>(queue: &Queue, buffer: &mut impl DevicePtrMut<T>) -> Result<Memory> {
    let (stream, bytes) = (queue.cuda_stream()?, buffer.num_bytes());
    check_context(&queue.stream.space, buffer.stream(), "buffer")?;
    stream.join(buffer.stream()).map_err(failed)?;
    let handle = buffer.device_ptr_mut(&stream).0 as usize;
    if !handle.is_multiple_of(1 << (size_of::<T>() | 16).trailing_zeros()) {
        return Err(Error::new(ErrorKind::Shape, "the buffer is not aligned to its elements"));
    }
    Ok(Memory { handle, bytes })
}

/// An array's storage, in its layout, as a `cudarc` buffer.
///
/// Work on the stream of the array's queue is ordered with the array's other uses, with no wait.
/// Work on another stream follows them, and the host waits for it.
#[derive(Debug)]
pub struct CudaBuffer<'a, T> {
    array: &'a RawArray,
    stream: Arc<CudaStream>,
    element: PhantomData<&'a [T]>,
}

/// A [`CudaBuffer`] that can be written.
#[derive(Debug)]
pub struct CudaBufferMut<'a, T>(CudaBuffer<'a, T>);

impl<T> DeviceSlice<T> for CudaBuffer<'_, T> {
    fn len(&self) -> usize {
        self.array.geometry.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }
}

impl<T> DevicePtr<T> for CudaBuffer<'_, T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        // Another queue may have used the array since. `cudarc` reports what is recorded here.
        let claimed = self.array.expose().map_err(|_| DriverError(CUresult::CUDA_ERROR_UNKNOWN));
        stream.context().record_err(claimed);
        let is_foreign = *stream != *self.stream;
        if is_foreign {
            stream.context().record_err(stream.join(&self.stream));
        }
        (self.array.span().address() as CUdeviceptr, SyncOnDrop::Sync(is_foreign.then_some(stream)))
    }
}

impl<T> DeviceSlice<T> for CudaBufferMut<'_, T> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.0.stream()
    }
}

impl<T> DevicePtr<T> for CudaBufferMut<'_, T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.0.device_ptr(stream)
    }
}

impl<T> DevicePtrMut<T> for CudaBufferMut<'_, T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.0.device_ptr(stream)
    }
}
