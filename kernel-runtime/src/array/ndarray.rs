//! Conversion to and from `ndarray`.

use super::Array;
use crate::error::Result;
use crate::{Element, Error, ErrorKind, Layout, Queue, Shape, shape};
use ::ndarray::{ArrayD, ArrayRef, Dimension};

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
