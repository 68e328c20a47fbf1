//! Typed arrays in a device's memory.

mod borrowed;
mod fields;
pub(crate) mod geometry;
mod housed;
#[cfg(feature = "ndarray")]
mod ndarray;
mod raw;
mod view;

pub use borrowed::{Borrowed, BorrowedMut};
pub use raw::RawArray;
pub(crate) use raw::zeroed_vec;
pub use view::{View, ViewMut};

use crate::error::Result;
use crate::layout::{RowMajor, Strided};
use crate::{Layout, Queue, Shape, Storable, shape};
use geometry::Geometry;
use std::fmt;
use std::marker::PhantomData;

/// An array in a device's memory, with its element type, [`Shape`] and [`Layout`] in its type.
///
/// Rust infers the shape and layout from the launch that the array goes to. Whatever the layout,
/// the host sees the elements in logical row-major order. An array may be dropped while a launch
/// still uses it.
pub struct Array<T, S, L = RowMajor> {
    raw: RawArray,
    described: PhantomData<Described<T, S, L>>,
}

type Described<T, S, L> = fn() -> (T, S, L);

/// The array without its type.
pub fn raw<T, S, L>(array: &Array<T, S, L>) -> &RawArray {
    &array.raw
}

/// Gives an array the type that describes it.
pub fn typed<T: Storable, S: Shape, L: Layout>(raw: RawArray) -> Array<T, S, L> {
    assert!(
        raw.geometry.element == T::element_type(L::IS_APART) && raw.shape().len() == S::FIXED.len(),
        "an array of another type"
    );
    Array { raw, described: PhantomData }
}

impl<T: Storable, S: Shape, L: Layout> Array<T, S, L> {
    /// An array of `data`, which is in row-major order.
    pub fn from_slice(queue: &Queue, shape: S::Extents, data: &[T]) -> Result<Self> {
        shape::check::<S>(shape.as_ref())?;
        let steps = L::steps(S::FIXED.len());
        RawArray::from_bytes(
            queue,
            T::element_type(L::IS_APART),
            shape.as_ref(),
            &steps,
            &T::encoded(data)?,
        )
        .map(typed)
    }

    /// An array of zeros.
    pub fn zeros(queue: &Queue, shape: S::Extents) -> Result<Self> {
        shape::check::<S>(shape.as_ref())?;
        RawArray::zeros(
            queue,
            T::element_type(L::IS_APART),
            shape.as_ref(),
            &L::steps(S::FIXED.len()),
        )
        .map(typed)
    }

    /// Its extents, as `[usize; RANK]`.
    pub fn shape(&self) -> S::Extents {
        shape::extents::<S>(self.raw.shape())
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.count()
    }

    /// Whether any extent is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The queue that it was made on, which runs its writes, fills and copies.
    pub fn queue(&self) -> &Queue {
        self.raw.queue()
    }

    /// Waits for the elements, and gives them in row-major order.
    ///
    /// Like [`Queue::finish`], it reports a fault on the queue that last wrote the array.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        T::decoded(self.len(), |bytes| self.raw.read_at(0, bytes))
    }

    /// As [`to_vec`](Array::to_vec), for as many elements as `into` holds from the element `start`.
    pub fn read(&self, start: usize, into: &mut [T]) -> Result<()> {
        T::decode_into(into, |bytes| self.raw.read_at(start, bytes))
    }

    /// Replaces elements from `start`, counted in row-major order, and waits.
    pub fn write(&mut self, start: usize, data: &[T]) -> Result<()> {
        self.raw.write_at(start, &T::encoded(data)?)
    }

    /// Sets every element.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.raw.fill(&T::encoded(&[value])?)
    }

    /// Copies an array of the same shape.
    ///
    /// Between arrays stored alike on one device it is enqueued. Otherwise it goes through the host.
    pub fn copy_from<S2: Shape, L2: Layout>(&mut self, source: &Array<T, S2, L2>) -> Result<()> {
        self.raw.copy_from(&source.raw)
    }

    /// A copy on the same device.
    pub fn try_clone(&self) -> Result<Self> {
        self.raw.duplicate().map(typed)
    }
}

impl<T: Storable, L: Layout> Array<T, (), L> {
    /// As [`to_vec`](Array::to_vec), for the one element of a rank-0 array.
    pub fn to_scalar(&self) -> Result<T> {
        self.to_vec().map(|all| all[0])
    }
}

impl<T: Storable, S: Shape> Array<T, S, Strided> {
    /// An array of zeros with these strides, in elements.
    pub fn zeros_with_strides(
        queue: &Queue,
        shape: S::Extents,
        strides: S::Extents,
    ) -> Result<Self> {
        shape::check::<S>(shape.as_ref())?;
        let geometry = Geometry::strided(T::element_type(false), shape.as_ref(), strides.as_ref())?;
        RawArray::zeroed(queue, geometry.into()).map(typed)
    }

    /// Its strides, in elements.
    pub fn strides(&self) -> S::Extents {
        shape::extents::<S>(&self.raw.geometry.strides().expect("a strided array is not split"))
    }
}

impl<T, S, L> fmt::Debug for Array<T, S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
