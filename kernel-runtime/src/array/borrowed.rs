//! Arrays on memory that the user lends.
//!
//! A guard can be leaked, so nothing may rely on its drop for safety. Instead a command on lent
//! memory is done when its call returns, and [`Housed`] keeps the array from outliving the borrow.

use super::geometry::Geometry;
use super::housed::Housed;
use super::{Array, RawArray, typed};
use crate::error::Result;
use crate::layout::RowMajor;
use crate::stream::{Buffer, Owner};
use crate::{Backend, Layout, Queue, Shape, Storable, shape};
use kernel_ir::{Scalar, Type};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// The user's own elements as an array. `&guard` goes wherever `&Array` does.
pub struct Borrowed<'a, T, S, L = RowMajor> {
    array: Array<T, S, L>,
    borrowed: PhantomData<&'a [T]>,
}

/// The user's own elements as an array. `&mut guard` goes wherever `&mut Array` does, and the
/// elements hold the results once it is dropped.
pub struct BorrowedMut<'a, T, S, L = RowMajor> {
    housed: Housed<T, S, L>,
    /// The same storage, whatever has been swapped into the guard.
    original: RawArray,
    /// Until the loan ends. It does nothing if the device works in place.
    copy_back: Option<CopyBack<'a>>,
}

type CopyBack<'a> = Box<dyn FnOnce(&RawArray) -> Result<()> + Send + Sync + 'a>;

/// Where the user's elements are.
pub(super) struct Lent {
    pub address: usize,
    pub geometry: Geometry,
    pub is_writable: bool,
}

impl Lent {
    /// Whether every kernel's accesses suit the address, and stay within the elements.
    fn suits(&self, backend: Backend) -> bool {
        let Lent { address, geometry, is_writable } = self;
        let is_aligned =
            address.is_multiple_of(1 << (geometry.element.bytes() | 128).trailing_zeros());
        if backend == Backend::Host {
            // An atomic update takes a `c32` as one word.
            return is_aligned
                || !is_writable
                || !geometry.element.holds(Type::Scalar(Scalar::C32));
        }
        // Elsewhere a narrow one rewrites the word round it.
        let is_in_words =
            (address | geometry.bytes()).is_multiple_of(4) && !geometry.element.holds(Type::BOOL);
        is_aligned && !geometry.has_gaps && (is_in_words || !is_writable)
    }

    /// An array on the memory itself, if the device can work there.
    pub fn in_place(self, queue: &Queue) -> Result<Option<RawArray>> {
        if self.geometry.count == 0 || !self.suits(queue.device().backend()) {
            return Ok(None);
        }
        let Lent { address, geometry, is_writable } = self;
        let memory = queue.stream.driver.lend(address, geometry.bytes(), is_writable)?;
        Ok(memory.map(|memory| {
            let buffer = Buffer::of(&queue.stream, memory, Owner::Lender, address);
            RawArray::on(queue, buffer, geometry.into())
        }))
    }
}

/// An array that stands for a loan, with a copy of elements in logical order.
pub(super) fn copied<T: Storable>(
    queue: &Queue,
    geometry: Geometry,
    data: &[T],
) -> Result<RawArray> {
    let buffer =
        Buffer::of(&queue.stream, queue.stream.allocate(geometry.bytes())?, Owner::Copy, 0);
    let array = RawArray::on(queue, buffer, geometry.into());
    array.write_bytes(&T::encoded(data)?).map(|()| array)
}

/// As [`Array::read`], but a fault stays with its queue.
pub(super) fn copy_back<T: Storable>(array: &RawArray, into: &mut [T]) -> Result<()> {
    T::decode_into(into, |bytes| array.read_quietly(0, bytes))
}

/// Borrowed memory, of any alignment. A row-major array is not copied on the host, nor on a CPU's
/// OpenCL if the driver allows. A launch that works on the user's memory is done when it returns.
impl<T: Storable, S: Shape, L: Layout> Array<T, S, L> {
    fn lend(
        queue: &Queue,
        shape: S::Extents,
        data: &[T],
        address: usize,
        is_writable: bool,
    ) -> Result<Option<RawArray>> {
        shape::check::<S>(shape.as_ref())?;
        let geometry = Self::geometry(shape.as_ref())?;
        super::raw::check_count(&geometry, size_of_val(data))?;
        if !geometry.is_row_major() {
            return Ok(None);
        }
        Lent { address, geometry, is_writable }.in_place(queue)
    }

    pub(super) fn geometry(shape: &[usize]) -> Result<Geometry> {
        Geometry::new(T::element_type(L::IS_APART), shape, &L::steps(S::FIXED.len()))
    }

    /// An array that reads `data`, which is in row-major order.
    pub fn borrowed<'a>(
        queue: &Queue,
        shape: S::Extents,
        data: &'a [T],
    ) -> Result<Borrowed<'a, T, S, L>> {
        let array = match Self::lend(queue, shape, data, data.as_ptr().expose_provenance(), false)?
        {
            Some(array) => array,
            None => copied(queue, Self::geometry(shape.as_ref())?, data)?,
        };
        Ok(Borrowed::new(array))
    }

    /// An array that reads and writes `data`, which holds the results once the guard is dropped.
    pub fn borrowed_mut<'a>(
        queue: &Queue,
        shape: S::Extents,
        data: &'a mut [T],
    ) -> Result<BorrowedMut<'a, T, S, L>> {
        let address = data.as_mut_ptr().expose_provenance();
        if let Some(array) = Self::lend(queue, shape, data, address, true)? {
            return Ok(BorrowedMut::new(array, |_| Ok(())));
        }
        let array = copied(queue, Self::geometry(shape.as_ref())?, data)?;
        Ok(BorrowedMut::new(array, |array| copy_back(array, data)))
    }
}

impl<T: Storable, S: Shape, L: Layout> Borrowed<'_, T, S, L> {
    pub(super) fn new(array: RawArray) -> Self {
        Borrowed { array: typed(array), borrowed: PhantomData }
    }
}

impl<'a, T: Storable, S: Shape, L: Layout> BorrowedMut<'a, T, S, L> {
    pub(super) fn new(
        array: RawArray,
        copy_back: impl FnOnce(&RawArray) -> Result<()> + Send + Sync + 'a,
    ) -> Self {
        let original = RawArray::on(array.queue(), array.buffer.clone(), array.geometry.clone());
        BorrowedMut {
            housed: Housed::new(typed(array)),
            original,
            copy_back: Some(Box::new(copy_back)),
        }
    }
}

impl<T, S, L> BorrowedMut<'_, T, S, L> {
    /// Does what dropping it does, and reports a failure or a fault, which a drop leaves for the
    /// queue's next wait.
    pub fn finish(mut self) -> Result<()> {
        self.give_back()?;
        self.original.buffer.writer().take_fault()
    }

    fn give_back(&mut self) -> Result<()> {
        let Some(copy_back) = self.copy_back.take() else { return Ok(()) };
        copy_back(&self.original).and(self.original.buffer.end_loan())
    }
}

impl<T, S, L> Drop for Borrowed<'_, T, S, L> {
    fn drop(&mut self) {
        if let Err(error) = self.array.raw.buffer.end_loan() {
            self.array.raw.queue().stream.defer(error);
        }
    }
}

impl<T, S, L> Drop for BorrowedMut<'_, T, S, L> {
    fn drop(&mut self) {
        if let Err(error) = self.give_back() {
            self.original.queue().stream.defer(error);
        }
    }
}

impl<T, S, L> Deref for Borrowed<'_, T, S, L> {
    type Target = Array<T, S, L>;
    fn deref(&self) -> &Array<T, S, L> {
        &self.array
    }
}

impl<T, S, L> Deref for BorrowedMut<'_, T, S, L> {
    type Target = Array<T, S, L>;
    fn deref(&self) -> &Array<T, S, L> {
        &self.housed.array
    }
}

impl<T, S, L> DerefMut for BorrowedMut<'_, T, S, L> {
    fn deref_mut(&mut self) -> &mut Array<T, S, L> {
        &mut self.housed.array
    }
}

impl<T, S, L> fmt::Debug for Borrowed<'_, T, S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Borrowed").field(&self.array).finish()
    }
}

impl<T, S, L> fmt::Debug for BorrowedMut<'_, T, S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BorrowedMut").field(&self.housed.array).finish()
    }
}
