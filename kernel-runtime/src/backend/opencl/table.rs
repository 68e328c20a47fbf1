//! Launches whose arrays are too many for the parameter space.
//!
//! Only shared virtual memory has addresses that a table can hold, and buffers have none. So the
//! table and a copy of each array share one block of it, and what is written is copied back.

use super::api::{BufferHandle, ContextHandle, KernelHandle, call, create, handle, raw};
use super::commands::Commands;
use crate::backend::{ALIGNMENT, Call, Driver, Memory, Value};
use crate::error::Result;
use crate::{Error, ErrorKind, lock};
use cl3::memory::{CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR};
use std::sync::Arc;

/// Shared virtual memory, with a buffer over it for copies. It is dropped only when idle.
pub(super) struct SharedBlock {
    memory: Memory,
    _buffer: BufferHandle,
    address: Address,
}

struct Address(usize, Arc<ContextHandle>);

impl Drop for Address {
    fn drop(&mut self) {
        raw!(clSVMFree(self.1.0, handle(self.0)));
    }
}

impl SharedBlock {
    fn new(context: &Arc<ContextHandle>, bytes: usize) -> Result<SharedBlock> {
        let start = raw!(clSVMAlloc(context.0, CL_MEM_READ_WRITE, bytes, ALIGNMENT as u32));
        let start = start.filter(|start| !start.is_null()).ok_or_else(|| {
            let message = format!("could not allocate {bytes} bytes of shared virtual memory");
            Error::new(ErrorKind::Allocation, message)
        })?;
        let address = Address(start.expose_provenance(), context.clone());
        let flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
        let buffer = BufferHandle(create!(clCreateBuffer(context.0, flags, bytes, start))?);
        let memory = Memory { handle: buffer.0.expose_provenance(), bytes };
        Ok(SharedBlock { memory, _buffer: buffer, address })
    }
}

impl Commands {
    pub(super) fn run_packed(&self, kernel: &KernelHandle, call: &Call) -> Result<()> {
        let mut bytes = 8 * call.table.len();
        let mut reserve = |value: &Value| {
            let start = bytes.next_multiple_of(ALIGNMENT);
            if let Value::Pointer { span, .. } = value {
                bytes = start + span.len;
            }
            start
        };
        let starts: Vec<usize> = call.table.iter().map(&mut reserve).collect();
        let bytes = bytes.next_multiple_of(ALIGNMENT);

        let mut kept = lock(&self.shared);
        let block = match &mut *kept {
            Some(block) if block.memory.bytes >= bytes => block,
            slot => {
                self.finish()?;
                *slot = None;
                slot.insert(SharedBlock::new(&self.context, bytes)?)
            }
        };
        let word = |(value, start): (&Value, &usize)| match *value {
            Value::Wide(number) => number as u64,
            _ => (block.address.0 + start) as u64,
        };
        let words: Vec<u64> = call.table.iter().zip(&starts).map(word).collect();
        self.write(block.memory.span(0, 8 * words.len()), bytemuck::cast_slice(&words))?;

        let copies = call.table.iter().zip(starts).filter_map(|(value, start)| match *value {
            Value::Pointer { span, written } if span.len > 0 => {
                Some((span, block.memory.span(start, span.len), written))
            }
            _ => None,
        });
        let copies: Vec<_> = copies.collect();
        copies.iter().try_for_each(|(array, copy, _)| self.copy(*copy, *array))?;
        call!(clSetKernelArgSVMPointer(kernel.0, 0, handle(block.address.0)))?;
        self.run(kernel, 1, call)?;
        let mut written = copies.iter().filter(|(_, _, written)| *written);
        written.try_for_each(|(array, copy, _)| self.copy(*array, *copy))
    }
}
