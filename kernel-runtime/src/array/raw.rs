//! Arrays whose type, shape and layout are known only at run time.

use super::geometry::Geometry;
use super::housed::Home;
use crate::backend::{Memory, Span};
use crate::error::Result;
use crate::storable::ElementType;
use crate::stream::{Buffer, Stream};
use crate::{Error, ErrorKind, Queue};
use kernel_ir::{LayoutStep, Type};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// An array this small keeps a copy of what the host wrote, in case it is passed by value.
const MIRRORED_BYTES: usize = 32 << 10;

/// An untyped array. It writes through shared references, so callers keep its uses apart.
pub struct RawArray {
    queue: Queue,
    pub(crate) buffer: Arc<Buffer>,
    /// In bytes, from the start of the buffer.
    pub(crate) offset: usize,
    pub(crate) geometry: Arc<Geometry>,
    /// Set where it is on a loan, and its guard hands it out mutably.
    pub(super) home: Option<Home>,
}

pub(crate) fn zeroed_vec<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::new(ErrorKind::Allocation, format!("the host could not allocate {len} elements"))
    })
}

impl RawArray {
    pub(super) fn on(queue: &Queue, buffer: Arc<Buffer>, geometry: Arc<Geometry>) -> RawArray {
        RawArray { queue: queue.clone(), buffer, offset: 0, geometry, home: None }
    }

    /// Comes before every use of its memory.
    pub(crate) fn check_home(&self) -> Result<()> {
        if self.home.as_ref().is_none_or(|home| home.is(self)) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Context, "a borrowed array was moved out of its guard"))
    }

    /// Whether its span may hold another borrower's elements, which must not even be read.
    fn has_foreign_gaps(&self) -> bool {
        self.geometry.has_gaps && self.buffer.is_lent() && self.queue.stream.space.is_synchronous
    }

    /// Visits the byte at which each element of a range is stored, until one visit fails.
    fn each_element(
        &self,
        range: Range<usize>,
        mut visit: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let mut result = Ok(());
        self.geometry.each_position(range, |position| {
            if result.is_ok() {
                result = visit(position * self.geometry.element.bytes());
            }
        });
        result
    }

    /// With whatever the memory held.
    pub(crate) fn allocate(queue: &Queue, geometry: Arc<Geometry>) -> Result<RawArray> {
        let buffer = Buffer::new(&queue.stream, queue.stream.allocate(geometry.bytes())?);
        Ok(RawArray::on(queue, buffer, geometry))
    }

    pub(crate) fn zeroed(queue: &Queue, geometry: Arc<Geometry>) -> Result<RawArray> {
        RawArray::allocate(queue, geometry)?.cleared()
    }

    /// Fills all of a new array's span with zeros.
    pub(crate) fn cleared(self) -> Result<RawArray> {
        if self.geometry.len > 0 {
            self.queue.stream.driver.fill(self.span(), &[0])?;
        }
        Ok(self)
    }

    /// An array of zeros.
    pub fn zeros(
        queue: &Queue,
        ty: impl Into<ElementType>,
        shape: &[usize],
        steps: &[LayoutStep],
    ) -> Result<RawArray> {
        RawArray::zeroed(queue, Geometry::new(ty, shape, steps)?.into())
    }

    /// An array of these elements, given in logical order.
    pub fn from_bytes(
        queue: &Queue,
        ty: impl Into<ElementType>,
        shape: &[usize],
        steps: &[LayoutStep],
        bytes: &[u8],
    ) -> Result<RawArray> {
        let geometry = Geometry::new(ty, shape, steps)?;
        check_count(&geometry, bytes.len())?;
        let array = RawArray::allocate(queue, geometry.into())?;
        array.write_bytes(bytes)?;
        Ok(array)
    }

    /// Takes over memory that the user also holds.
    pub(crate) fn wrap(
        queue: &Queue,
        buffer: Arc<Buffer>,
        ty: impl Into<ElementType>,
        shape: &[usize],
        steps: &[LayoutStep],
    ) -> Result<RawArray> {
        buffer.mark_exposed();
        let geometry = Arc::new(Geometry::new(ty, shape, steps)?);
        let (needed, held) = (geometry.bytes(), buffer.memory.bytes());
        if needed > held {
            let message =
                format!("shape {shape:?} needs {needed} bytes, and the buffer has {held}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(RawArray::on(queue, buffer, geometry))
    }

    /// The memory and the array's first element in it, ready for the user's commands on its queue.
    pub(crate) fn expose(&self) -> Result<(&Memory, usize)> {
        if self.buffer.is_lent() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "a borrowed array has no buffer to hand out",
            ));
        }
        let _gate = self.queue.stream.enter([&*self.buffer]);
        self.buffer.claim(&self.queue.stream, true)?;
        self.buffer.mark_exposed();
        Ok((&self.buffer.memory, self.offset / self.geometry.element.bytes()))
    }

    /// Another array on this one's storage, from the element `start` of it.
    pub(crate) fn view(&self, start: usize, geometry: Geometry) -> Result<RawArray> {
        self.check_home()?;
        let (needed, held) = (geometry.len, self.geometry.len);
        if start > held || needed > held - start {
            let message = format!(
                "a view of shape {:?} spans {needed} elements from element {start}, and the array \
                 has {held}",
                geometry.shape
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let (queue, buffer) = (self.queue.clone(), self.buffer.clone());
        let offset = self.offset + start * self.geometry.element.bytes();
        Ok(RawArray { queue, buffer, offset, geometry: geometry.into(), home: None })
    }

    /// The same bytes as a row-major array of another type, whose alignment is no greater.
    #[cfg(feature = "algorithms")]
    pub(crate) fn retyped(&self, ty: Type, shape: &[usize]) -> Result<RawArray> {
        let geometry = Geometry::new(ty, shape, &[])?;
        assert_eq!(geometry.bytes(), self.geometry.bytes());
        self.check_home()?;
        let (queue, buffer) = (self.queue.clone(), self.buffer.clone());
        Ok(RawArray { queue, buffer, offset: self.offset, geometry: geometry.into(), home: None })
    }

    /// Its extents.
    pub fn shape(&self) -> &[usize] {
        &self.geometry.shape
    }

    pub(crate) fn count(&self) -> usize {
        self.geometry.count
    }

    /// The type of its elements.
    ///
    /// # Panics
    /// If they are structs: a kernel takes each [`field`](Self::field) of those.
    pub fn ty(&self) -> Type {
        match &self.geometry.element {
            ElementType::Plain(ty) => *ty,
            structs => panic!("an array of `{structs}` has a type for each field"),
        }
    }

    /// The queue that it was made on.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub(crate) fn span(&self) -> Span<'_> {
        self.buffer.memory.span(self.offset, self.geometry.bytes())
    }

    /// The elements from `start` that `bytes` bytes cover.
    fn range(&self, start: usize, bytes: usize) -> Result<Range<usize>> {
        let (len, count) = (bytes / self.geometry.element.bytes(), self.geometry.count);
        if start > count || len > count - start {
            let message =
                format!("{len} elements from element {start} pass the end of an array of {count}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(start..start + len)
    }

    /// Reads storage from the byte `start`, and waits.
    fn read_stored(&self, start: usize, to: &mut [u8]) -> Result<()> {
        self.check_home()?;
        let stream = self.buffer.writer();
        let _gate = stream.space.is_synchronous.then(|| stream.enter([&*self.buffer]));
        stream.driver.read(self.buffer.memory.span(self.offset + start, to.len()), to)
    }

    fn stored(&self) -> Result<Vec<u8>> {
        let mut stored = zeroed_vec(self.geometry.bytes())?;
        self.read_stored(0, &mut stored)?;
        Ok(stored)
    }

    /// Writes storage from the byte `start`, and waits.
    fn write_stored(&self, stream: &Arc<Stream>, start: usize, from: &[u8]) -> Result<()> {
        self.check_home()?;
        let mut entered = stream.enter([&*self.buffer]);
        self.buffer.claim(stream, true)?;
        // Other threads need not wait for a device with this one.
        entered.gate.take_if(|_| !stream.space.is_synchronous);
        stream.driver.write(self.buffer.memory.span(self.offset + start, from.len()), from)?;
        if !stream.space.is_synchronous && from.len() <= MIRRORED_BYTES {
            self.buffer.set_mirror(self.offset + start, from);
        }
        Ok(())
    }

    /// Reads elements in logical order from `start`. It waits, and reports a fault.
    pub(crate) fn read_at(&self, start: usize, to: &mut [u8]) -> Result<()> {
        self.read_quietly(start, to)?;
        self.buffer.writer().take_fault()
    }

    pub(super) fn read_quietly(&self, start: usize, to: &mut [u8]) -> Result<()> {
        let (range, size) = (self.range(start, to.len())?, self.geometry.element.bytes());
        if range.is_empty() {
            return Ok(());
        }
        if let Some(of) = self.geometry.apart() {
            return self.read_apart(of, start, to);
        }
        if self.geometry.is_row_major() {
            return self.read_stored(start * size, to);
        }
        if self.has_foreign_gaps() {
            let mut places = to.chunks_mut(size);
            return self
                .each_element(range, |at| self.read_stored(at, places.next().unwrap_or_default()));
        }
        let (stored, mut next) = (self.stored()?, 0);
        self.geometry.each_position(range, |position| {
            to[next..next + size].copy_from_slice(&stored[position * size..][..size]);
            next += size;
        });
        Ok(())
    }

    /// Writes elements in logical order from `start`, and waits.
    pub(crate) fn write_at(&self, start: usize, from: &[u8]) -> Result<()> {
        let (range, size) = (self.range(start, from.len())?, self.geometry.element.bytes());
        if range.is_empty() {
            return Ok(());
        }
        if let Some(of) = self.geometry.apart() {
            return self.write_apart(of, from, |array, field, bytes| {
                array.write_at(start * field.count(), bytes)
            });
        }
        if self.geometry.is_row_major() {
            return self.write_stored(&self.queue.stream, start * size, from);
        }
        if self.has_foreign_gaps() {
            let (mut elements, stream) = (from.chunks(size), &self.queue.stream);
            return self.each_element(range, |at| {
                self.write_stored(stream, at, elements.next().unwrap_or_default())
            });
        }
        let replaces_all = range.len() == self.geometry.count && !self.geometry.has_gaps;
        let mut stored =
            if replaces_all { zeroed_vec(self.geometry.bytes())? } else { self.stored()? };
        let mut next = 0;
        self.geometry.each_position(range, |position| {
            stored[position * size..][..size].copy_from_slice(&from[next..next + size]);
            next += size;
        });
        self.write_stored(&self.queue.stream, 0, &stored)
    }

    /// Replaces every element, given in logical order.
    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        check_count(&self.geometry, bytes.len())?;
        self.write_at(0, bytes)
    }

    /// Every element in logical order. It waits, and reports a fault.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = zeroed_vec(self.geometry.count * self.geometry.element.bytes())?;
        self.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Sets every element to the one with these bytes.
    pub(crate) fn fill(&self, element: &[u8]) -> Result<()> {
        if self.geometry.count == 0 {
            return Ok(());
        }
        if let Some(of) = self.geometry.apart() {
            return self.write_apart(of, element, |array, _, pattern| array.fill(pattern));
        }
        if self.geometry.has_gaps {
            return self.write_at(0, &element.repeat(self.geometry.count));
        }
        self.check_home()?;
        let is_one_byte = element.iter().all(|byte| *byte == element[0]);
        let stream = &self.queue.stream;
        let _gate = stream.enter([&*self.buffer]);
        self.buffer.claim(stream, true)?;
        stream.driver.fill(self.span(), if is_one_byte { &element[..1] } else { element })
    }

    /// Repeats some bytes through all of the storage, with one transfer and copies on the device.
    pub fn fill_repeating(&self, pattern: &[u8]) -> Result<()> {
        if self.geometry.len == 0 || pattern.is_empty() {
            return Ok(());
        }
        self.check_home()?;
        let stream = &self.queue.stream;
        let _gate = stream.enter([&*self.buffer]);
        self.buffer.claim(stream, true)?;
        crate::backend::fill_by_doubling(&*stream.driver, self.span(), pattern)
    }

    /// Copies an array of the same type and shape: on the device if both are stored alike there.
    pub(crate) fn copy_from(&self, source: &RawArray) -> Result<()> {
        if self.shape() != source.shape() {
            let (from, to) = (source.shape(), self.shape());
            let message =
                format!("an array of shape {from:?} cannot be copied to one of shape {to:?}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let on_device = Arc::ptr_eq(&self.queue.stream.space, &source.queue.stream.space)
            && !Arc::ptr_eq(&self.buffer, &source.buffer)
            && !self.geometry.has_gaps
            && self.geometry.places_like(&source.geometry);
        if on_device {
            return self.copy_storage(source);
        }
        let mut bytes = zeroed_vec(self.geometry.count * self.geometry.element.bytes())?;
        source.read_quietly(0, &mut bytes)?;
        self.write_at(0, &bytes)
    }

    fn copy_storage(&self, source: &RawArray) -> Result<()> {
        if self.geometry.count == 0 {
            return Ok(());
        }
        self.check_home().and(source.check_home())?;
        let stream = &self.queue.stream;
        let _gate = stream.enter([&*self.buffer, &*source.buffer]);
        source.buffer.claim(stream, false)?;
        self.buffer.claim(stream, true)?;
        stream.driver.copy(self.span(), source.span())
    }

    /// A copy in memory of its own, with the same layout.
    pub fn duplicate(&self) -> Result<RawArray> {
        let copy = RawArray::allocate(&self.queue, self.geometry.clone())?;
        if self.has_foreign_gaps() { copy.copy_from(self) } else { copy.copy_storage(self) }?;
        Ok(copy)
    }
}

pub(super) fn check_count(geometry: &Geometry, bytes: usize) -> Result<()> {
    let Geometry { element: ty, shape, count, .. } = geometry;
    if bytes == count * ty.bytes() {
        return Ok(());
    }
    let given = bytes / ty.bytes();
    let message = format!("shape {shape:?} has {count} elements, and the data has {given}");
    Err(Error::new(ErrorKind::Shape, message))
}

impl fmt::Debug for RawArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array")
            .field("element", &format_args!("{}", self.geometry.element))
            .field("shape", &self.shape())
            .field("device", &format_args!("{}", self.queue.device()))
            .finish_non_exhaustive()
    }
}
