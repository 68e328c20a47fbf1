use crate::*;
use kernel_runtime::opencl3::command_queue::CommandQueue;
use kernel_runtime::opencl3::context::Context;
use kernel_runtime::opencl3::device::Device;
use kernel_runtime::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE};
use kernel_runtime::opencl3::types::CL_BLOCKING;

/// The start of a buffer, read past the runtime.
pub fn contents(queue: &Queue, buffer: &Buffer<i32>, len: usize) -> Vec<i32> {
    let (commands, mut data) = (queue.opencl_queue().unwrap(), vec![0; len]);
    // SAFETY: the read blocks.
    unsafe { commands.enqueue_read_buffer(buffer, CL_BLOCKING, 0, &mut data, &[]) }.unwrap();
    data
}

#[test]
fn a_users_context_queue_and_buffer_are_wrapped() -> Outcome {
    let ours = Queue::opencl()?;
    let context =
        Context::from_device(&Device::new(ours.opencl_context()?.default_device())).unwrap();
    let commands = CommandQueue::create_default(&context, 0).unwrap();
    let (queue, sibling) =
        (Queue::from_opencl_queue(&commands)?, Queue::from_opencl_context(&context)?);
    assert_eq!(
        (queue.opencl_queue()?.get(), sibling.opencl_context()?.get()),
        (commands.get(), context.get())
    );

    let mut data = [1, 2, 3, 4];
    let flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
    // SAFETY: the data has four elements, and is copied.
    let buffer =
        unsafe { Buffer::<i32>::create(&context, flags, 4, data.as_mut_ptr().cast()) }.unwrap();
    // SAFETY: the buffer is plain, and is used only on this queue's own command queue.
    let wrap = |queue, len| unsafe { Vector::from_opencl_buffer(queue, [len], &buffer) };
    assert_fails(wrap(&queue, 5), ErrorKind::Shape, &["20 bytes", "has 16"]);
    assert_fails(wrap(&ours, 4), ErrorKind::Context, &["another OpenCL context"]);

    let mut array = wrap(&queue, 3)?;
    Increment::launch(&queue, &mut array, 10)?;
    assert_eq!(contents(&queue, &buffer, 4), [11, 12, 13, 4]);
    assert_fails(Twice::launch(&ours, &array), ErrorKind::Context, &["`a`"]);
    drop((buffer, commands, context));
    assert_eq!(Twice::launch(&sibling, &array)?.to_vec()?, [22, 24, 26]);
    Ok(())
}

#[test]
fn handles_outlive_the_array_and_lead_back_to_its_context() -> Outcome {
    let queue = Queue::opencl()?;
    let doubled = Twice::launch(&queue, &vector(&queue, &[1, 2, 3])?)?;
    let again = Queue::from_opencl_context(&queue.opencl_context()?)?;
    assert_eq!(Twice::launch(&again, &doubled)?.to_vec()?, [4, 8, 12]);

    let (buffer, start) = doubled.view::<(Dyn,)>(1, [2])?.opencl_buffer()?;
    drop(doubled);
    assert_eq!(contents(&queue, &buffer, 3)[start..], [4, 6]);
    assert_fails(Queue::host()?.opencl_queue(), ErrorKind::Unsupported, &["not an OpenCL device"]);
    Ok(())
}

/// Where there is no card, only the refusal of other devices runs.
#[cfg(feature = "cuda")]
#[test]
fn cudarc_shares_streams_and_buffers_with_cuda_queues_alone() -> Outcome {
    use kernel_runtime::cudarc::driver::{CudaContext, DeviceSlice};
    on_each_backend(|ours| {
        let mut own = vector(ours, &[1, 2, 3, 4])?;
        if ours.device().backend() != kernel_runtime::Backend::Cuda {
            assert_fails(ours.cuda_stream(), ErrorKind::Unsupported, &["not a CUDA device"]);
            assert_fails(own.cuda_buffer(), ErrorKind::Unsupported, &["not a CUDA device"]);
            return Ok(());
        }
        let context = CudaContext::new(0).unwrap();
        let stream = context.new_stream().unwrap();
        let queue = &Queue::from_cuda_stream(&stream)?;
        assert_eq!(queue.cuda_stream()?.cu_stream(), stream.cu_stream());
        let per_thread = Queue::from_cuda_stream(&context.per_thread_stream());
        assert_fails(per_thread, ErrorKind::Unsupported, &["per-thread"]);

        let slice = || stream.clone_htod(&[10, 20, 30, 40, 50]).unwrap();
        assert_fails(Vector::from_cuda_slice(queue, [6], slice()), ErrorKind::Shape, &["24 bytes"]);
        let mut taken = Array::from_cuda_slice(ours, [4], slice())?;
        Increment::launch(queue, &mut taken, 1)?;
        assert_eq!(taken.cuda_buffer()?.len(), 4);
        for stream in [&stream, &ours.cuda_stream()?, &context.default_stream()] {
            Increment::launch(ours, &mut taken, 1)?;
            stream.memcpy_dtod(&taken.cuda_buffer()?, &mut own.cuda_buffer_mut()?).unwrap();
            Increment::launch(queue, &mut own, 100)?;
            assert_eq!(own.to_vec()?, Vec::from_iter(taken.to_vec()?.iter().map(|x| x + 100)));
        }
        assert_eq!(
            stream.clone_dtoh(&taken.view::<(Dyn,)>(1, [2])?.cuda_buffer()?).unwrap(),
            [24, 34]
        );

        let mut kept = slice();
        // SAFETY: the slice outlives the array, and its commands are on the queue's stream.
        let mut part = unsafe { Array::from_cuda_buffer(queue, [3], &mut kept.slice_mut(1..)) }?;
        Increment::launch(queue, &mut part, 5)?;
        drop(part);
        assert_eq!(stream.clone_dtoh(&kept).unwrap(), [10, 25, 35, 45, 50]);
        Ok(())
    })
}
