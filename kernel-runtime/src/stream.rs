//! The order of commands, within a queue and between queues.
//!
//! A stream runs its commands in order. Each [`Buffer`] remembers the stream that last used it,
//! and another stream that takes it over first waits for that one. Taking over and enqueueing must
//! be one step, so both happen under the gate of the streams' context.
//!
//! On the host a command is done when its call returns, and Rust's borrows already keep conflicting
//! commands apart. The gate is then needed only for buffers with mutable views, since swapping a
//! view out of its guard leaves two arrays on one buffer.
//!
//! A command on the user's own memory is done when its call returns, on any device.
//!
//! Locks are taken in the order: gate, a stream's state, a buffer's users.

use crate::backend::{ALIGNMENT, Driver, Memory};
use crate::device::Space;
use crate::error::Result;
use crate::{Error, ErrorKind, lock};
use kernel_ir::spec::Spec;
use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) struct Stream {
    pub driver: Box<dyn Driver>,
    pub space: Arc<Space>,
    /// The word in which kernels record a fault.
    pub fault_word: Memory,
    /// Held through a whole launch, which may be many commands on the same scratch memory.
    pub state: Mutex<State>,
    allocations: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct State {
    pub scratch: Vec<Memory>,
    /// The variants that may have recorded a fault. Their checks are numbered in turn from 1.
    suspects: Vec<(Arc<Spec>, usize)>,
    /// A failure that had no caller to go to.
    deferred: Option<Error>,
}

/// Held while commands on some buffers are enqueued.
pub(crate) struct Entered<'a> {
    pub gate: Option<MutexGuard<'a, ()>>,
    /// The stream, if the commands must be done before this is gone.
    awaited: Option<&'a Stream>,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.gate = None;
        if let Some(stream) = self.awaited
            && let Err(error) = stream.driver.finish()
        {
            stream.defer(error);
        }
    }
}

impl State {
    /// The number of the variant's first check, until the next wait.
    pub fn fault_base(&mut self, spec: &Arc<Spec>, variant: usize) -> usize {
        let mut base = 1;
        for (other, its_variant) in &self.suspects {
            if Arc::ptr_eq(other, spec) && *its_variant == variant {
                return base;
            }
            base += other.variants[*its_variant].launches.faults.len();
        }
        self.suspects.push((spec.clone(), variant));
        base
    }
}

impl Stream {
    pub fn new(space: Arc<Space>, driver: Box<dyn Driver>) -> Result<Arc<Stream>> {
        let fault_word = driver.allocate(4)?;
        let state = Mutex::default();
        let stream = Stream { driver, space, fault_word, state, allocations: 0.into() };
        stream.driver.write(stream.fault_word.whole(), &[0; 4])?;
        Ok(Arc::new(stream))
    }

    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        let device = &self.space.device;
        let most = device.limits().allocation_bytes;
        if bytes > most {
            let message = format!("{bytes} bytes are needed, and {device} has at most {most}");
            return Err(Error::new(ErrorKind::Allocation, message));
        }
        self.allocations.fetch_add(1, Relaxed);
        self.driver.allocate(bytes)
    }

    pub fn allocations(&self) -> usize {
        self.allocations.load(Relaxed)
    }

    /// Makes each scratch slot at least as large as `bytes` says.
    pub fn reserve_scratch(&self, state: &mut State, bytes: &[usize]) -> Result<()> {
        for (slot, &bytes) in bytes.iter().enumerate() {
            match state.scratch.get_mut(slot) {
                Some(memory) if memory.bytes() >= bytes => {}
                Some(memory) => {
                    self.driver.release(&std::mem::replace(memory, self.allocate(bytes)?))
                }
                None => state.scratch.push(self.allocate(bytes)?),
            }
        }
        Ok(())
    }

    pub fn scratch_bytes(&self) -> usize {
        lock(&self.state).scratch.iter().map(Memory::bytes).sum()
    }

    /// Takes the gate, if commands on these buffers need it.
    pub fn enter<'a>(&self, buffers: impl IntoIterator<Item = &'a Buffer>) -> Entered<'_> {
        let (mut buffers, is_synchronous) = (buffers.into_iter(), self.space.is_synchronous);
        let needed = !is_synchronous || buffers.any(|buffer| buffer.aliased.load(Relaxed));
        let waits = !is_synchronous && buffers.any(|buffer| matches!(buffer.owner, Owner::Lender));
        Entered { gate: needed.then(|| lock(&self.space.gate)), awaited: waits.then_some(self) }
    }

    /// Keeps an error for the next wait.
    pub fn defer(&self, error: Error) {
        lock(&self.state).deferred.get_or_insert(error);
    }

    /// Reports and clears a recorded fault. It waits only if there might be one.
    pub fn take_fault(&self) -> Result<()> {
        let mut state = lock(&self.state);
        if let Some(error) = state.deferred.take() {
            return Err(error);
        }
        if state.suspects.is_empty() {
            return Ok(());
        }
        let mut word = [0; 4];
        self.driver.read(self.fault_word.whole(), &mut word)?;
        let Some(number) = (u32::from_ne_bytes(word) as usize).checked_sub(1) else {
            state.suspects.clear();
            return Ok(());
        };
        self.driver.write(self.fault_word.whole(), &[0; 4])?;
        let suspects = std::mem::take(&mut state.suspects);
        let mut checks = suspects.iter().flat_map(|(spec, variant)| {
            spec.variants[*variant].launches.faults.iter().map(|text| (&spec.program, text))
        });
        let Some((program, text)) = checks.nth(number) else {
            return Err(Error::new(ErrorKind::Fault, "a kernel recorded an unknown fault"));
        };
        let error = Error::new(ErrorKind::Fault, text).in_kernel(&program.name);
        let named = text.split('`').nth(1);
        let is_named =
            |array: &&kernel_ir::Array| !array.is_temporary() && named == Some(&array.name);
        Err(match program.arrays.iter().find(is_named) {
            Some(array) => error.at_argument(&array.name),
            None => error,
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        lock(&self.state).scratch.iter().for_each(|memory| self.driver.release(memory));
        self.driver.release(&self.fault_word);
    }
}

/// Whose memory a buffer is.
pub(crate) enum Owner {
    Runtime,
    /// The runtime's, standing for memory that the user lent.
    Copy,
    /// The user's, until [`Buffer::end_loan`].
    Lender,
    /// Another library's, which this object keeps alive.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    Library {
        _kept: Box<dyn Any + Send + Sync>,
    },
}

/// The memory of an array and its views.
pub(crate) struct Buffer {
    pub memory: Memory,
    owner: Owner,
    /// How far it starts past a multiple of [`ALIGNMENT`].
    pub skew: usize,
    /// Whether it has ever had a mutable view.
    aliased: AtomicBool,
    users: Mutex<Users>,
}

struct Users {
    last: Arc<Stream>,
    writer: Arc<Stream>,
    /// A host copy of the bytes from an offset, for passing them by value.
    mirror: Option<(usize, Arc<[u8]>)>,
    /// Whether the user holds a raw handle, and so can write unseen.
    exposed: bool,
}

impl Buffer {
    pub fn new(stream: &Arc<Stream>, memory: Memory) -> Arc<Buffer> {
        Buffer::of(stream, memory, Owner::Runtime, 0)
    }

    /// Of its `address`, only the alignment matters.
    pub fn of(stream: &Arc<Stream>, memory: Memory, owner: Owner, address: usize) -> Arc<Buffer> {
        let (last, writer) = (stream.clone(), stream.clone());
        let users = Mutex::new(Users { last, writer, mirror: None, exposed: false });
        Arc::new(Buffer { memory, owner, skew: address % ALIGNMENT, aliased: false.into(), users })
    }

    pub fn is_lent(&self) -> bool {
        matches!(self.owner, Owner::Copy | Owner::Lender)
    }

    /// The guard calls it once, after the last command.
    pub fn end_loan(&self) -> Result<()> {
        match self.owner {
            Owner::Lender => lock(&self.users).last.driver.end_loan(&self.memory),
            _ => Ok(()),
        }
    }

    pub fn mark_aliased(&self) {
        self.aliased.store(true, Relaxed);
    }

    pub fn mark_exposed(&self) {
        let mut users = lock(&self.users);
        (users.exposed, users.mirror) = (true, None);
    }

    /// Orders the stream's next commands after all earlier uses. The caller has [`Stream::enter`]ed.
    pub fn claim(&self, stream: &Arc<Stream>, writes: bool) -> Result<()> {
        let mut users = lock(&self.users);
        if !Arc::ptr_eq(&users.last, stream) {
            stream.driver.follow(&*users.last.driver)?;
            users.last = stream.clone();
        }
        if writes {
            users.mirror = None;
            if !Arc::ptr_eq(&users.writer, stream) {
                users.writer = stream.clone();
            }
        }
        Ok(())
    }

    /// The stream on which a read that waits needs no claim.
    pub fn writer(&self) -> Arc<Stream> {
        lock(&self.users).writer.clone()
    }

    /// Notes what the host has just written.
    pub fn set_mirror(&self, offset: usize, bytes: &[u8]) {
        let mut users = lock(&self.users);
        if !users.exposed && !self.aliased.load(Relaxed) {
            users.mirror = Some((offset, bytes.into()));
        }
    }

    /// A host copy of some bytes, which costs a wait only after a write on the device.
    pub fn mirror(&self, offset: usize, len: usize) -> Result<Arc<[u8]>> {
        let mut users = lock(&self.users);
        match &users.mirror {
            Some((start, bytes)) if *start == offset && bytes.len() == len => {
                return Ok(bytes.clone());
            }
            Some((start, bytes)) if *start <= offset && offset + len <= start + bytes.len() => {
                return Ok(bytes[offset - start..][..len].into());
            }
            _ => {}
        }
        let mut bytes = vec![0; len];
        if len > 0 {
            users.writer.driver.read(self.memory.span(offset, len), &mut bytes)?;
        }
        let bytes: Arc<[u8]> = bytes.into();
        if !users.exposed {
            users.mirror = Some((offset, bytes.clone()));
        }
        Ok(bytes)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let driver = &lock(&self.users).last.driver;
        match self.owner {
            Owner::Runtime | Owner::Copy => driver.release(&self.memory),
            Owner::Lender => {}
            // The library frees it with no regard for our streams.
            Owner::Library { .. } => drop(driver.finish()),
        }
    }
}
