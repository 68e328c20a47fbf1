//! Conversion to and from `ndarray`.

use super::borrowed::{Lent, copied, copy_back};
use super::geometry::Geometry;
use super::{Array, Borrowed, BorrowedMut, RawArray};
use crate::error::Result;
use crate::{Element, Error, ErrorKind, Layout, Queue, Shape, shape};
use ::ndarray::{ArrayD, ArrayRef, Dimension};
use kernel_ir::LayoutStep;

fn mismatch(ours: &[usize], theirs: &[usize]) -> Error {
    let message = format!("the array has shape {ours:?}, and the ndarray has shape {theirs:?}");
    Error::new(ErrorKind::Shape, message)
}

/// With the `ndarray` feature. An `ArrayRef` is any array or view, of any strides.
impl<T: Element, S: Shape, L: Layout> Array<T, S, L> {
    /// An array with the shape and elements of `source`.
    pub fn from_ndarray<D: Dimension>(queue: &Queue, source: &ArrayRef<T, D>) -> Result<Self> {
        shape::check::<S>(source.shape())?;
        let dense = source.as_standard_layout();
        let elements = dense.as_slice().expect("a standard layout is a slice");
        Array::from_slice(queue, shape::extents::<S>(source.shape()), elements)
    }

    /// As [`borrowed`](Array::borrowed). The elements can stay where they are if their strides are
    /// those of the layout, or if that is [`Strided`](crate::layout::Strided) and none is negative.
    pub fn borrowed_ndarray<'a, D: Dimension>(
        queue: &Queue,
        source: &'a ArrayRef<T, D>,
    ) -> Result<Borrowed<'a, T, S, L>> {
        let in_place =
            Self::lend_ndarray(queue, source, source.as_ptr().expose_provenance(), false)?;
        in_place.map_or_else(|| Self::copy_ndarray(queue, source), Ok).map(Borrowed::new)
    }

    /// As [`borrowed_ndarray`](Array::borrowed_ndarray), for writing.
    pub fn borrowed_ndarray_mut<'a, D: Dimension>(
        queue: &Queue,
        source: &'a mut ArrayRef<T, D>,
    ) -> Result<BorrowedMut<'a, T, S, L>> {
        let address = source.as_mut_ptr().expose_provenance();
        if let Some(array) = Self::lend_ndarray(queue, source, address, true)? {
            return Ok(BorrowedMut::new(array, |_| Ok(())));
        }
        let (array, mut view) = (Self::copy_ndarray(queue, source)?, source.view_mut());
        Ok(BorrowedMut::new(array, move |array| {
            let mut elements = Vec::from_iter(view.iter().copied());
            copy_back(array, &mut elements)?;
            view.iter_mut().zip(elements).for_each(|(place, element)| *place = element);
            Ok(())
        }))
    }

    fn lend_ndarray<D: Dimension>(
        queue: &Queue,
        source: &ArrayRef<T, D>,
        address: usize,
        is_writable: bool,
    ) -> Result<Option<RawArray>> {
        shape::check::<S>(source.shape())?;
        let axes = source.shape().iter().zip(source.strides());
        let strides = axes.map(
            |(extent, stride)| if *extent > 1 { usize::try_from(*stride).ok() } else { Some(1) },
        );
        let Some(strides) = strides.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let theirs = Geometry::strided(T::TYPE, source.shape(), &strides)?;
        let geometry = match Self::geometry(source.shape())? {
            _ if L::steps(S::FIXED.len()) == [LayoutStep::AnyStrides] => theirs,
            // Padding would be the array's own to write.
            ours if ours.places_like(&theirs) && !theirs.has_gaps => ours,
            _ => return Ok(None),
        };
        Lent { address, geometry, is_writable }.in_place(queue)
    }

    fn copy_ndarray<D: Dimension>(queue: &Queue, source: &ArrayRef<T, D>) -> Result<RawArray> {
        let dense = source.as_standard_layout();
        let elements = dense.as_slice().expect("a standard layout is a slice");
        copied(queue, Self::geometry(source.shape())?, elements)
    }

    /// As [`to_vec`](Array::to_vec), with the shape.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.raw.shape(), self.to_vec()?)
            .map_err(|error| Error::new(ErrorKind::Shape, error.to_string()))
    }

    /// As [`to_vec`](Array::to_vec), into an existing array or view of the same shape.
    pub fn read_ndarray<D: Dimension>(&self, into: &mut ArrayRef<T, D>) -> Result<()> {
        if into.shape() != self.raw.shape() {
            return Err(mismatch(self.raw.shape(), into.shape()));
        }
        into.iter_mut().zip(self.to_vec()?).for_each(|(place, element)| *place = element);
        Ok(())
    }
}
