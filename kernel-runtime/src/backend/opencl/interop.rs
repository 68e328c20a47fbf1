//! Queues and arrays to and from the objects of `opencl3`. Each side holds its own reference.

use super::api::{ContextHandle, QueueHandle, call, handle};
use super::commands::Commands;
use super::{OpenCl, describe, query_failed};
use crate::array::{RawArray, raw, typed};
use crate::backend::{Context as _, Memory};
use crate::device::Space;
use crate::error::Result;
use crate::{Array, Device, Element, Error, ErrorKind, Layout, Queue, Shape, lock, shape};
use cl3::command_queue::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::{Buffer, ClMem};
use opencl3::types::{cl_context, cl_device_id};
use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

fn opencl(space: &Space) -> Result<&OpenCl> {
    let context: &dyn Any = &*space.context;
    context.downcast_ref().ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, format!("{} is not an OpenCL device", space.device))
    })
}

/// The same context and device always give the same space, so their queues can share arrays.
fn space_of(context: cl_context, device: cl_device_id) -> Result<Arc<Space>> {
    static WRAPPED: Mutex<Vec<Weak<Space>>> = Mutex::new(Vec::new());
    let mut wrapped = lock(&WRAPPED);
    wrapped.retain(|space| space.strong_count() > 0);
    let same = |space: &Arc<Space>| {
        opencl(space).is_ok_and(|known| known.context.0 == context && known.device.id() == device)
    };
    if let Some(space) = wrapped.iter().flat_map(Weak::upgrade).chain(Space::of_opencl()).find(same)
    {
        return Ok(space);
    }
    let device = opencl3::device::Device::new(device);
    let described = Device::new(describe(device).map_err(query_failed)?);
    call!(clRetainContext(context))?;
    let context = OpenCl { context: ContextHandle(context).into(), device };
    let space = Space::new(described, Box::new(context));
    wrapped.push(Arc::downgrade(&space));
    Ok(space)
}

/// OpenCL's own objects.
impl Queue {
    /// A new queue on the first device of an existing context.
    pub fn from_opencl_context(context: &Context) -> Result<Queue> {
        let none = || Error::new(ErrorKind::NoDevice, "the OpenCL context has no device");
        let space = space_of(context.get(), *context.devices().first().ok_or_else(none)?)?;
        let driver = opencl(&space)?.driver()?;
        Queue::with_driver(space, driver)
    }

    /// Wraps an existing in-order queue. [`time`](Queue::time) needs its profiling enabled.
    pub fn from_opencl_queue(queue: &CommandQueue) -> Result<Queue> {
        if queue.properties().map_err(query_failed)? & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            let message = "the OpenCL queue runs out of order, and launches need it in order";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let context = queue.context().map_err(query_failed)?;
        let space = space_of(context, queue.device().map_err(query_failed)?)?;
        call!(clRetainCommandQueue(queue.get()))?;
        let handle = QueueHandle(queue.get());
        let driver = Commands::new(opencl(&space)?, handle);
        Queue::with_driver(space, Box::new(driver))
    }

    /// The context of an OpenCL queue.
    pub fn opencl_context(&self) -> Result<Context> {
        let OpenCl { context, device } = opencl(&self.stream.space)?;
        call!(clRetainContext(context.0))?;
        Ok(Context::new(context.0, &[device.id()]))
    }

    /// The command queue of an OpenCL queue.
    pub fn opencl_queue(&self) -> Result<CommandQueue> {
        let device = opencl(&self.stream.space)?.device;
        let axes = device.max_work_item_dimensions().map_err(query_failed)?;
        let queue = crate::backend::own::<Commands>(&*self.stream.driver).queue.0;
        call!(clRetainCommandQueue(queue))?;
        Ok(CommandQueue::new(queue, axes))
    }
}

/// OpenCL's own objects.
impl<T: Element, S: Shape, L: Layout> Array<T, S, L> {
    /// Wraps the start of an existing buffer, whose contents are in the layout `L`.
    ///
    /// # Safety
    ///
    /// The buffer must allow reads and writes, start at a multiple of 128 bytes, and share memory
    /// with no other array of the same launch. Other commands on it must be ordered with this
    /// array's, as they are on `queue`'s own command queue.
    pub unsafe fn from_opencl_buffer(
        queue: &Queue,
        shape: S::Extents,
        buffer: &Buffer<T>,
    ) -> Result<Self> {
        shape::check::<S>(shape.as_ref())?;
        if buffer.context().map_err(query_failed)? != opencl(&queue.stream.space)?.context.0 {
            let message = "the buffer belongs to another OpenCL context than the queue";
            return Err(Error::new(ErrorKind::Context, message));
        }
        let bytes = buffer.size().map_err(query_failed)?;
        call!(clRetainMemObject(buffer.get()))?;
        let memory = Memory { handle: buffer.get().expose_provenance(), bytes };
        let steps = L::steps(S::FIXED.len());
        let buffer = crate::stream::Buffer::new(&queue.stream, memory);
        RawArray::wrap(queue, buffer, T::TYPE, shape.as_ref(), &steps).map(typed)
    }

    /// The buffer of an array on an OpenCL device, and the element of it where the array starts.
    ///
    /// Commands on the command queue of [`queue`](Array::queue) are ordered with the array's uses
    /// so far.
    pub fn opencl_buffer(&self) -> Result<(Buffer<T>, usize)> {
        opencl(&self.queue().stream.space)?;
        let (memory, start) = raw(self).expose()?;
        call!(clRetainMemObject(handle(memory.handle)))?;
        Ok((Buffer::new(handle(memory.handle)), start))
    }
}

impl RawArray {
    /// The buffer, borrowed, for other kernels on the array's queue. They must not write an array
    /// that is passed by value, whose host copy would not follow.
    pub fn opencl_mem(&self) -> Result<opencl3::types::cl_mem> {
        opencl(&self.queue().stream.space)?;
        Ok(handle(self.buffer.memory.handle))
    }
}
