use crate::sealed::Sealed;
use bytemuck::{NoUninit, Pod};
use half::{bf16, f16};
use kernel_ir::{Scalar, Type};
use num_complex::Complex;
use std::fmt::Debug;

/// A type that arrays hold and kernels take.
///
/// These are the integers up to 64 bits, `f32`, `f64`, `bool`, [`f16`](struct@f16), [`bf16`],
/// [`Complex`] of `f32` or `f64`, and `[T; N]` of 2, 3, 4, 8 or 16 integers, `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an element type of kernel arrays")]
pub trait Element: Sealed + NoUninit + Debug + Send + Sync {
    #[doc(hidden)]
    const TYPE: Type;
    /// A type of the same size for which any bytes are a value.
    #[doc(hidden)]
    type Bits: Pod;
    #[doc(hidden)]
    fn from_stored(bits: Self::Bits) -> Self;
    #[doc(hidden)]
    fn all_from_stored(bits: Vec<Self::Bits>) -> Vec<Self>;
    /// The elements' bytes, if any bytes may be written there.
    #[doc(hidden)]
    fn as_stored(elements: &mut [Self]) -> Option<&mut [u8]>;
}

macro_rules! elements {
    ($($ty:ty => $described:expr),*) => {$(
        impl Sealed for $ty {}
        impl Element for $ty {
            const TYPE: Type = $described;
            type Bits = $ty;
            fn from_stored(bits: $ty) -> $ty {
                bits
            }
            fn all_from_stored(bits: Vec<$ty>) -> Vec<$ty> {
                bits
            }
            fn as_stored(elements: &mut [$ty]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(elements))
            }
        }
    )*};
}

macro_rules! elements_with_vectors {
    ($($ty:ty => $scalar:ident),*) => {$(
        elements! {
            $ty => Type::Scalar(Scalar::$scalar),
            [$ty; 2] => Type::Vector(Scalar::$scalar, 2),
            [$ty; 3] => Type::Vector(Scalar::$scalar, 3),
            [$ty; 4] => Type::Vector(Scalar::$scalar, 4),
            [$ty; 8] => Type::Vector(Scalar::$scalar, 8),
            [$ty; 16] => Type::Vector(Scalar::$scalar, 16)
        }
    )*};
}

elements_with_vectors! {
    i8 => I8, i16 => I16, i32 => I32, i64 => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    f32 => F32, f64 => F64
}

elements! {
    f16 => Type::Scalar(Scalar::F16),
    bf16 => Type::Scalar(Scalar::BF16),
    Complex<f32> => Type::Scalar(Scalar::C32),
    Complex<f64> => Type::Scalar(Scalar::C64)
}

impl Sealed for bool {}
impl Element for bool {
    const TYPE: Type = Type::BOOL;
    type Bits = u8;
    fn from_stored(bits: u8) -> bool {
        bits != 0
    }
    fn all_from_stored(bits: Vec<u8>) -> Vec<bool> {
        bits.into_iter().map(bool::from_stored).collect()
    }
    fn as_stored(_: &mut [bool]) -> Option<&mut [u8]> {
        None
    }
}

/// The elements' bytes.
pub fn to_bytes<T: Element>(elements: &[T]) -> &[u8] {
    bytemuck::cast_slice(elements)
}

/// The elements that have these bytes, which need no alignment.
pub fn from_bytes<T: Element>(bytes: &[u8]) -> Vec<T> {
    T::all_from_stored(bytemuck::pod_collect_to_vec(bytes))
}
