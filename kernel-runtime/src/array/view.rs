//! Arrays that borrow a part of another's storage.

use super::geometry::Geometry;
use super::housed::Housed;
use super::{Array, typed};
use crate::error::Result;
use crate::layout::{RowMajor, Strided};
use crate::{Layout, Shape, Storable, shape};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// A borrowed part of an array. `&view` goes wherever `&Array` does.
pub struct View<'a, T, S, L = RowMajor> {
    array: Array<T, S, L>,
    borrowed: PhantomData<&'a ()>,
}

/// A mutably borrowed part of an array. `&mut view` goes wherever `&mut Array` does.
pub struct ViewMut<'a, T, S, L = RowMajor> {
    housed: Housed<T, S, L>,
    borrowed: PhantomData<&'a mut ()>,
}

impl<T, S, L> View<'_, T, S, L> {
    fn new(array: Array<T, S, L>) -> Self {
        View { array, borrowed: PhantomData }
    }
}

impl<T, S, L> ViewMut<'_, T, S, L> {
    fn new(array: Array<T, S, L>) -> Self {
        ViewMut { housed: Housed::new(array), borrowed: PhantomData }
    }
}

/// Views. They take the array as a flat run of elements, and start at any one of them.
impl<T: Storable, S: Shape> Array<T, S> {
    fn part<V: Shape>(&self, start: usize, shape: V::Extents) -> Result<Array<T, V>> {
        shape::check::<V>(shape.as_ref())?;
        let geometry = Geometry::new(T::element_type(false), shape.as_ref(), &[])?;
        self.raw.view(start, geometry).map(typed)
    }

    fn strided_part<V: Shape>(
        &self,
        start: usize,
        shape: V::Extents,
        strides: V::Extents,
    ) -> Result<Array<T, V, Strided>> {
        shape::check::<V>(shape.as_ref())?;
        let geometry = Geometry::strided(T::element_type(false), shape.as_ref(), strides.as_ref())?;
        self.raw.view(start, geometry).map(typed)
    }

    /// The same elements under another shape or shape type, with no copy.
    pub fn into_shape<V: Shape>(self, shape: V::Extents) -> Result<Array<T, V>> {
        self.raw.check_home()?;
        let reshaped =
            self.part(0, shape).ok().filter(|part: &Array<T, V>| part.len() == self.len());
        shape::check::<V>(shape.as_ref())?;
        reshaped.ok_or_else(|| {
            let message =
                format!("the shape {shape:?} does not hold exactly {} elements", self.len());
            crate::Error::new(crate::ErrorKind::Shape, message)
        })
    }

    /// The elements from `start`, as a row-major array of this shape.
    pub fn view<V: Shape>(&self, start: usize, shape: V::Extents) -> Result<View<'_, T, V>> {
        self.part(start, shape).map(View::new)
    }

    /// As [`view`](Array::view), for writing.
    pub fn view_mut<V: Shape>(
        &mut self,
        start: usize,
        shape: V::Extents,
    ) -> Result<ViewMut<'_, T, V>> {
        self.part(start, shape).map(ViewMut::new)
    }

    /// The elements at `start + Σ stride × index`, as an array of this shape.
    pub fn strided_view<V: Shape>(
        &self,
        start: usize,
        shape: V::Extents,
        strides: V::Extents,
    ) -> Result<View<'_, T, V, Strided>> {
        self.strided_part(start, shape, strides).map(View::new)
    }

    /// As [`strided_view`](Array::strided_view), for writing.
    pub fn strided_view_mut<V: Shape>(
        &mut self,
        start: usize,
        shape: V::Extents,
        strides: V::Extents,
    ) -> Result<ViewMut<'_, T, V, Strided>> {
        self.strided_part(start, shape, strides).map(ViewMut::new)
    }
}

impl<T: Storable, S: Shape, L: Layout> Array<T, S, L> {
    fn with_own_strides(&self) -> Result<Array<T, S, Strided>> {
        if self.raw.geometry.apart().is_some() {
            return Err(crate::Error::new(
                crate::ErrorKind::Shape,
                "structs whose fields lie apart have no strides",
            ));
        }
        let strides = self.raw.geometry.strides().ok_or_else(|| {
            crate::Error::new(crate::ErrorKind::Shape, "an array with a split axis has no strides")
        })?;
        self.raw
            .view(0, Geometry::strided(T::element_type(false), self.raw.shape(), &strides)?)
            .map(typed)
    }

    /// The whole array, for a kernel that takes strides. It is an error if an axis is split.
    pub fn as_strided(&self) -> Result<View<'_, T, S, Strided>> {
        self.with_own_strides().map(View::new)
    }

    /// As [`as_strided`](Array::as_strided), for writing.
    pub fn as_strided_mut(&mut self) -> Result<ViewMut<'_, T, S, Strided>> {
        self.with_own_strides().map(ViewMut::new)
    }
}

impl<T, S, L> Deref for View<'_, T, S, L> {
    type Target = Array<T, S, L>;
    fn deref(&self) -> &Array<T, S, L> {
        &self.array
    }
}

impl<T, S, L> Deref for ViewMut<'_, T, S, L> {
    type Target = Array<T, S, L>;
    fn deref(&self) -> &Array<T, S, L> {
        &self.housed.array
    }
}

impl<T, S, L> DerefMut for ViewMut<'_, T, S, L> {
    fn deref_mut(&mut self) -> &mut Array<T, S, L> {
        &mut self.housed.array
    }
}

impl<T, S, L> fmt::Debug for View<'_, T, S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("View").field(&self.array).finish()
    }
}

impl<T, S, L> fmt::Debug for ViewMut<'_, T, S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ViewMut").field(&self.housed.array).finish()
    }
}
