//! How an [`Array`](crate::Array) is stored, as a part of its type.
//!
//! A launcher names the layout that its kernel needs, so Rust infers these types from use. Data
//! always crosses to and from the host in logical row-major order.
//!
//! [`Split`], [`Pad`] and [`Order`] each change the layout `L` before them, and number the axes as
//! they stand after its splits.

use crate::Shape;
use crate::sealed::Sealed;
use kernel_ir::LayoutStep;
use std::marker::PhantomData;

/// One of the types in [this module](self).
pub trait Layout: Sealed + 'static {
    #[doc(hidden)]
    fn steps(rank: usize) -> Vec<LayoutStep>;
    #[doc(hidden)]
    const IS_APART: bool = false;
}

/// Dense, with the last axis fastest.
#[derive(Clone, Copy, Debug)]
pub struct RowMajor;

/// Dense, with the first axis fastest.
#[derive(Clone, Copy, Debug)]
pub struct ColumnMajor;

/// Strides that are known only at run time. They are row-major unless given.
#[derive(Clone, Copy, Debug)]
pub struct Strided;

/// Each field of a struct in a row-major array of its own.
#[derive(Clone, Copy, Debug)]
pub struct Fields;

/// `AXIS` becomes two neighbours, `index / COUNT` and `index % COUNT`.
#[derive(Clone, Copy, Debug)]
pub struct Split<L, const AXIS: usize, const COUNT: usize>(PhantomData<L>);

/// The stride of `AXIS` is rounded up to a multiple of `BYTES`.
#[derive(Clone, Copy, Debug)]
pub struct Pad<L, const AXIS: usize, const BYTES: usize>(PhantomData<L>);

/// The axes nest in the order `Axes`, a tuple of [`Const`](crate::Const)s with the slowest first.
#[derive(Clone, Copy, Debug)]
pub struct Order<L, Axes>(PhantomData<(L, Axes)>);

impl Sealed for RowMajor {}
impl Layout for RowMajor {
    fn steps(_: usize) -> Vec<LayoutStep> {
        Vec::new()
    }
}

impl Sealed for ColumnMajor {}
impl Layout for ColumnMajor {
    fn steps(rank: usize) -> Vec<LayoutStep> {
        vec![LayoutStep::Order((0..rank).rev().collect())]
    }
}

impl Sealed for Fields {}
impl Layout for Fields {
    const IS_APART: bool = true;
    fn steps(_: usize) -> Vec<LayoutStep> {
        Vec::new()
    }
}

impl Sealed for Strided {}
impl Layout for Strided {
    fn steps(_: usize) -> Vec<LayoutStep> {
        vec![LayoutStep::AnyStrides]
    }
}

fn after<L: Layout>(rank: usize, step: LayoutStep) -> Vec<LayoutStep> {
    let mut steps = L::steps(rank);
    steps.push(step);
    steps
}

impl<L, const AXIS: usize, const COUNT: usize> Sealed for Split<L, AXIS, COUNT> {}
impl<L: Layout, const AXIS: usize, const COUNT: usize> Layout for Split<L, AXIS, COUNT> {
    fn steps(rank: usize) -> Vec<LayoutStep> {
        after::<L>(rank, LayoutStep::Split { axis: AXIS, count: COUNT as i64 })
    }
}

impl<L, const AXIS: usize, const BYTES: usize> Sealed for Pad<L, AXIS, BYTES> {}
impl<L: Layout, const AXIS: usize, const BYTES: usize> Layout for Pad<L, AXIS, BYTES> {
    fn steps(rank: usize) -> Vec<LayoutStep> {
        after::<L>(rank, LayoutStep::Pad { axis: AXIS, bytes: BYTES as i64 })
    }
}

impl<L, Axes> Sealed for Order<L, Axes> {}
impl<L: Layout, Axes: Shape> Layout for Order<L, Axes> {
    fn steps(rank: usize) -> Vec<LayoutStep> {
        after::<L>(rank, LayoutStep::Order(Axes::FIXED.iter().flatten().copied().collect()))
    }
}
