//! Peers' kernels, launched through the driver on the runtime's own queue and arrays.

use crate::device::{Arrays, Batch};
use crate::peers::Peer;
use anyhow::{Result, anyhow, ensure};
use kernel_runtime::Queue;
use kernel_runtime::opencl3::error_codes::ClError;
use kernel_runtime::opencl3::event::Event;
use kernel_runtime::opencl3::kernel::{Kernel, set_kernel_arg};
use kernel_runtime::opencl3::program::Program;
use std::iter::zip;
use std::ptr::null;

pub struct PeerKernel<'a> {
    peer: &'a Peer,
    program: Program,
}

impl<'a> PeerKernel<'a> {
    pub fn build(queue: &Queue, peer: &'a Peer) -> Result<PeerKernel<'a>> {
        let options =
            if queue.device().name().contains("NVIDIA") { &*peer.nvidia_options } else { "" };
        let program =
            Program::create_and_build_from_source(&queue.opencl_context()?, &peer.source, options);
        Ok(PeerKernel { peer, program: program.map_err(|log| anyhow!(log))? })
    }

    pub fn bind(&self, queue: &Queue, arrays: &mut Arrays) -> Result<Batch<'_>> {
        let (Peer { workload, args, items, tile, by_value, .. }, size) =
            (self.peer, arrays.problem.size());
        ensure!(
            tile.iter().all(|tile| size.is_multiple_of(*tile)),
            "its tiles do not divide {size}"
        );
        let pad = |extents: &[usize]| [0, 1, 2].map(|axis| extents.get(axis).copied().unwrap_or(1));
        let groups: Vec<usize> = tile.iter().map(|tile| size / tile).collect();
        let (groups, local) = (pad(&groups), pad(items));
        let global = [0, 1, 2].map(|axis| groups[axis] * local[axis]);

        let kernel = Kernel::create(&self.program, workload)?;
        let mut buffers = Vec::new();
        for (position, name) in zip(0.., args) {
            let value = if name == "K" {
                i32::try_from(size)?.to_ne_bytes().to_vec()
            } else if by_value.contains(name) {
                arrays.get(name, &[])?.to_bytes()?
            } else {
                let buffer = arrays.get(name, &[])?;
                let handle = buffer.opencl_mem()?.expose_provenance();
                buffers.push(buffer);
                handle.to_ne_bytes().to_vec()
            };
            // SAFETY: the pointer and the length describe `value`, which the driver copies.
            unsafe { set_kernel_arg(kernel.get(), position, value.len(), value.as_ptr().cast()) }
                .map_err(ClError)?;
        }

        let queue = queue.opencl_queue()?;
        Ok(Box::new(move |count| {
            let _alive = &buffers;
            // SAFETY: both sizes have three axes, and the buffers outlive the wait below. A peer's
            // source is trusted to stay inside the workload's arrays.
            let launch = |_| unsafe {
                queue.enqueue_nd_range_kernel(
                    kernel.get(),
                    3,
                    null(),
                    global.as_ptr(),
                    local.as_ptr(),
                    &[],
                )
            };
            let events = (0..count).map(launch).collect::<Result<Vec<Event>, _>>()?;
            queue.finish()?;
            let end = events[count - 1].profiling_command_end()?;
            Ok((end - events[0].profiling_command_start()?) as f64 / 1e9)
        }))
    }
}
