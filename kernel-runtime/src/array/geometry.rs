//! Where each element of an array is, in numbers.

use crate::error::Result;
use crate::storable::ElementType;
use crate::{Error, ErrorKind};
use kernel_ir::{LayoutStep, Placement, StoredAxis};
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub axes: Vec<StoredAxis<usize>>,
    /// The number of elements.
    pub count: usize,
    /// The elements of storage that it spans.
    pub len: usize,
    /// Whether the span holds elements that are not this array's to change. Padding is.
    pub has_gaps: bool,
    /// If it holds structs, the byte at which each field starts, and that field as an array.
    pub fields: Vec<(usize, Arc<Geometry>)>,
}

pub(super) fn too_large(ty: &ElementType, shape: &[usize]) -> Error {
    let message = format!("the size in bytes of an array of `{ty}` of shape {shape:?} overflows");
    Error::new(ErrorKind::Shape, message)
}

/// A number of elements whose bytes can be counted.
fn countable(ty: &ElementType, elements: Option<usize>) -> Option<usize> {
    elements.filter(|n| n.checked_mul(ty.bytes()).is_some_and(|bytes| bytes <= isize::MAX as usize))
}

impl Geometry {
    /// `Strides` and `AnyStrides` give row-major strides.
    pub fn new(
        element: impl Into<ElementType>,
        shape: &[usize],
        steps: &[LayoutStep],
    ) -> Result<Geometry> {
        let geometry = Geometry::placed(&element.into(), shape, steps)?;
        match (steps.last(), geometry.strides()) {
            (Some(LayoutStep::Interleaved { .. }), Some(strides)) => {
                Geometry::strided(geometry.element, shape, &strides)
            }
            _ => geometry.with_fields(),
        }
    }

    fn placed(ty: &ElementType, shape: &[usize], steps: &[LayoutStep]) -> Result<Geometry> {
        let extents: Vec<Option<i64>> = shape.iter().map(|n| i64::try_from(*n).ok()).collect();
        let placement = Placement::new(&extents, ty.bytes(), steps).ok_or_else(|| {
            let message = format!("the layout {steps:?} does not fit the shape {shape:?}");
            Error::new(ErrorKind::Shape, message)
        })?;
        let number = |value: Option<i64>| {
            countable(ty, value.and_then(|n| n.try_into().ok())).ok_or_else(|| too_large(ty, shape))
        };
        let in_numbers = |StoredAxis { logical, split_parts, extent, stride }| {
            Ok(StoredAxis {
                logical,
                split_parts,
                extent: number(extent)?,
                stride: number(stride)?,
            })
        };
        let axes = placement.axes.into_iter().map(in_numbers).collect::<Result<_>>()?;
        let len = number(placement.len)?;
        let count = if len == 0 { 0 } else { shape.iter().product() };
        Ok(Geometry {
            element: ty.clone(),
            shape: shape.to_vec(),
            axes,
            count,
            len,
            has_gaps: false,
            fields: Vec::new(),
        })
    }

    pub fn strided(
        element: impl Into<ElementType>,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Geometry> {
        let ty = &element.into();
        let mut geometry = Geometry::placed(ty, shape, &[])?;
        geometry.axes.iter_mut().zip(strides).for_each(|(axis, stride)| axis.stride = *stride);
        if geometry.count > 0 {
            let reach = |len: usize, axis: &StoredAxis<usize>| {
                len.checked_add(countable(ty, Some(axis.stride))?.checked_mul(axis.extent - 1)?)
            };
            let len = geometry.axes.iter().try_fold(1, reach);
            geometry.len = countable(ty, len).ok_or_else(|| too_large(ty, shape))?;
        }
        geometry.has_gaps = geometry.len != geometry.count || geometry.may_repeat();
        geometry.with_fields()
    }

    pub fn bytes(&self) -> usize {
        match self.apart().and(self.fields.last()) {
            Some((start, last)) => start + last.bytes(),
            None => self.len * self.element.bytes(),
        }
    }

    /// One for each logical axis, unless some axis is split.
    pub fn strides(&self) -> Option<Vec<usize>> {
        let strides = self.axes.iter().map(|axis| axis.stride);
        (self.axes.len() == self.shape.len()).then(|| strides.collect())
    }

    /// Whether storage is exactly the elements in logical order.
    pub fn is_row_major(&self) -> bool {
        let mut dense = 1_usize;
        let mut in_turn = self.axes.iter().rev().map(|axis| {
            let expected = dense;
            dense = dense.saturating_mul(axis.extent);
            axis.extent <= 1 || axis.stride == expected
        });
        self.apart().is_none() && self.len == self.count && in_turn.all(|fits| fits)
    }

    /// Whether two indices might name one element: the axes do not nest.
    pub fn may_repeat(&self) -> bool {
        let mut axes: Vec<_> = self.axes.iter().filter(|axis| axis.extent > 1).collect();
        axes.sort_by_key(|axis| axis.stride);
        let mut reach = 0;
        let nests = |axis: &StoredAxis<usize>| {
            let clears = axis.stride > reach;
            reach += axis.stride * (axis.extent - 1);
            clears
        };
        self.count > 0 && !axes.into_iter().all(nests)
    }

    /// Whether an array of this shape keeps its elements where `other` does, and spans as much.
    pub fn places_like(&self, other: &Geometry) -> bool {
        let same = |(a, b): (&StoredAxis<usize>, &StoredAxis<usize>)| {
            a.logical == b.logical
                && a.split_parts == b.split_parts
                && (a.extent <= 1 || a.stride == b.stride)
        };
        let same_axes =
            self.axes.len() == other.axes.len() && self.axes.iter().zip(&other.axes).all(same);
        self.count == 0 || (same_axes && self.len == other.len && self.apart() == other.apart())
    }

    /// Visits the stored position of each element in a range of the logical order.
    pub fn each_position(&self, elements: Range<usize>, mut visit: impl FnMut(usize)) {
        if elements.is_empty() {
            return;
        }
        let mut offsets: Vec<Vec<usize>> = self.shape.iter().map(|n| vec![0; *n]).collect();
        for axis in &self.axes {
            for (index, offset) in offsets[axis.logical].iter_mut().enumerate() {
                *offset += axis.position_of(index) * axis.stride;
            }
        }
        let fastest = offsets.pop().unwrap_or_else(|| vec![0]);
        let mut next = elements.start;
        while next < elements.end {
            let (mut row, first) = (next / fastest.len(), next % fastest.len());
            let mut base = 0;
            for along in offsets.iter().rev() {
                base += along[row % along.len()];
                row /= along.len();
            }
            let count = (fastest.len() - first).min(elements.end - next);
            fastest[first..first + count].iter().for_each(|offset| visit(base + offset));
            next += count;
        }
    }
}
