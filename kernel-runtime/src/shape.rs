use crate::error::Result;
use crate::sealed::Sealed;
use crate::{Error, ErrorKind};
use std::fmt::Debug;

/// An extent that is known only at run time.
#[derive(Clone, Copy, Debug)]
pub struct Dyn;

/// An extent that the type fixes.
#[derive(Clone, Copy, Debug)]
pub struct Const<const N: usize>;

/// One axis of a [`Shape`]: [`Dyn`] or [`Const`].
pub trait Extent: Sealed + 'static {
    #[doc(hidden)]
    const FIXED: Option<usize>;
}

impl Sealed for Dyn {}
impl Extent for Dyn {
    const FIXED: Option<usize> = None;
}

impl<const N: usize> Sealed for Const<N> {}
impl<const N: usize> Extent for Const<N> {
    const FIXED: Option<usize> = Some(N);
}

/// The shape in an array's type: a tuple of up to twelve [`Extent`]s, as in `(Dyn, Const<8>)`.
pub trait Shape: Sealed + 'static {
    /// `[usize; RANK]`.
    type Extents: Copy + Debug + Default + Eq + AsRef<[usize]> + AsMut<[usize]>;
    #[doc(hidden)]
    const FIXED: &'static [Option<usize>];
}

macro_rules! shapes {
    ($($rank:literal: ($($axis:ident)*))*) => {$(
        impl<$($axis: Extent),*> Sealed for ($($axis,)*) {}
        impl<$($axis: Extent),*> Shape for ($($axis,)*) {
            type Extents = [usize; $rank];
            const FIXED: &'static [Option<usize>] = &[$($axis::FIXED),*];
        }
    )*};
}

shapes! {
    0: ()
    1: (A)
    2: (A B)
    3: (A B C)
    4: (A B C D)
    5: (A B C D E)
    6: (A B C D E F)
    7: (A B C D E F G)
    8: (A B C D E F G H)
    9: (A B C D E F G H I)
    10: (A B C D E F G H I J)
    11: (A B C D E F G H I J K)
    12: (A B C D E F G H I J K L)
}

/// Checks extents against the rank and the constants of `S`.
pub(crate) fn check<S: Shape>(extents: &[usize]) -> Result<()> {
    let agrees = |(fixed, extent): (&Option<usize>, &usize)| fixed.is_none_or(|n| n == *extent);
    if extents.len() == S::FIXED.len() && S::FIXED.iter().zip(extents).all(agrees) {
        return Ok(());
    }
    let show = |fixed: &Option<usize>| fixed.map_or("_".to_owned(), |n| n.to_string());
    let wanted = S::FIXED.iter().map(show).collect::<Vec<_>>().join(", ");
    let message = format!("the shape is {extents:?}, but the array's type needs [{wanted}]");
    Err(Error::new(ErrorKind::Shape, message))
}

/// `values` has one entry for each axis of `S`.
pub(crate) fn extents<S: Shape>(values: &[usize]) -> S::Extents {
    let mut extents = S::Extents::default();
    extents.as_mut().copy_from_slice(values);
    extents
}
