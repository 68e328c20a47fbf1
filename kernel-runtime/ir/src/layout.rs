use crate::{Aff, Quantity};
use serde::{Deserialize, Serialize};

/// One change to an array's storage, which starts dense and row-major.
///
/// An `axis` counts the array's axes as they stand after the splits before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LayoutStep {
    /// Replaces the axis by two neighbours: `index / count` and `index % count`.
    Split { axis: usize, count: i64 },
    /// Rounds the axis's stride up to a multiple of `bytes`.
    Pad { axis: usize, bytes: i64 },
    /// Nests the axes in memory in this order, slowest first.
    Order(Vec<usize>),
    /// Strides in elements that the signature fixes. Stands alone.
    Strides(Vec<Aff>),
    /// Whatever strides the array has at launch. Stands alone.
    AnyStrides,
    /// A field of an array of structs. The last axes lie within a struct and have the `inner`
    /// strides, and the others count in structs of `stride` elements.
    Interleaved { stride: i64, inner: Vec<i64> },
}

/// What a split keeps of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitPart {
    Quotient(i64),
    Remainder(i64),
}

/// An axis of an array as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredAxis<Q> {
    /// The logical axis whose index, after each of `split_parts` in turn, is the position along this one.
    pub logical: usize,
    pub split_parts: Vec<SplitPart>,
    pub extent: Q,
    /// In elements.
    pub stride: Q,
}

/// Where an array's elements are: each at `Σ stride × position`.
///
/// `Q` is [`Count`](crate::Count) for formulas and `Option<i64>` for numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement<Q> {
    /// Numbered as a further [`LayoutStep`] would number them.
    pub axes: Vec<StoredAxis<Q>>,
    /// The elements of storage, padding included. For a field, those that the structs span.
    pub len: Q,
}

impl<Q: Quantity> Placement<Q> {
    /// Lays out an array, or gives `None` if a step names an axis that is not there or has a count
    /// below 1.
    ///
    /// `Strides` and `AnyStrides` count as row-major here: their strides replace the result's.
    pub fn new(shape: &[Q], element_bytes: usize, steps: &[LayoutStep]) -> Option<Placement<Q>> {
        let whole = |(logical, extent): (usize, &Q)| StoredAxis {
            logical,
            split_parts: Vec::new(),
            extent: extent.clone(),
            stride: Q::constant(1),
        };
        let mut axes: Vec<StoredAxis<Q>> = shape.iter().enumerate().map(whole).collect();
        let mut order: Vec<usize> = (0..axes.len()).collect();
        let mut multiples = vec![1; axes.len()];
        let mut len = Q::constant(1);
        for step in steps {
            match *step {
                LayoutStep::Split { axis, count } => {
                    let outer = axes.get_mut(axis).filter(|_| count > 0)?;
                    let mut inner = StoredAxis { extent: Q::constant(count), ..outer.clone() };
                    inner.split_parts.push(SplitPart::Remainder(count));
                    outer.split_parts.push(SplitPart::Quotient(count));
                    outer.extent = outer.extent.div_ceil(count);
                    axes.insert(axis + 1, inner);
                    multiples.insert(axis, 1);
                    order.iter_mut().filter(|other| **other > axis).for_each(|other| *other += 1);
                    order.insert(order.iter().position(|other| *other == axis)? + 1, axis + 1);
                }
                LayoutStep::Pad { axis, bytes } => {
                    let multiple = multiples.get_mut(axis).filter(|_| bytes > 0)?;
                    let elements = bytes / num_integer::gcd(bytes, element_bytes as i64);
                    *multiple = (*multiple / num_integer::gcd(*multiple, elements))
                        .checked_mul(elements)?;
                }
                LayoutStep::Order(ref nesting) => {
                    let complete = (0..axes.len()).all(|axis| nesting.contains(&axis));
                    order = (complete && nesting.len() == axes.len()).then(|| nesting.clone())?;
                }
                LayoutStep::Interleaved { stride, ref inner } => {
                    let outer = axes.len().checked_sub(inner.len())?;
                    for (axis, stride) in axes[outer..].iter_mut().zip(inner) {
                        axis.stride = Q::constant(*stride);
                    }
                    order.retain(|axis| *axis < outer);
                    len = Q::constant(stride);
                }
                LayoutStep::Strides(_) | LayoutStep::AnyStrides => {}
            }
        }
        for &axis in order.iter().rev() {
            axes[axis].stride = len.div_ceil(multiples[axis]).times(&Q::constant(multiples[axis]));
            len = axes[axis].stride.times(&axes[axis].extent);
        }
        Some(Placement { axes, len })
    }
}

impl<Q> StoredAxis<Q> {
    /// The position along this axis, from the index along its logical axis.
    pub fn position(&self, index: &Aff) -> Aff {
        self.split_parts.iter().fold(index.clone(), |index, part| match *part {
            SplitPart::Quotient(count) => index.div_floor(count),
            SplitPart::Remainder(count) => index.mod_floor(count),
        })
    }

    /// As [`position`](Self::position), for a number.
    pub fn position_of(&self, index: usize) -> usize {
        self.split_parts.iter().fold(index, |index, part| match *part {
            SplitPart::Quotient(count) => index / count as usize,
            SplitPart::Remainder(count) => index % count as usize,
        })
    }
}
