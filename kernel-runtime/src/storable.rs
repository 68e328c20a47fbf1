//! What arrays hold: the element types, and the structs that `kernel!` declares.

use crate::Element;
use crate::array::zeroed_vec;
use crate::error::Result;
use kernel_ir::{Structure, Type};
use std::borrow::Cow;
use std::fmt::{self, Debug};
use std::sync::Arc;

/// A type that an [`Array`](crate::Array) holds: an [`Element`], or a struct that
/// [`kernel!`](crate::kernel) declares. Nothing else implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type of kernel arrays",
    note = "for an array of structs, declare the struct inside `kernel!`"
)]
pub trait Storable: Copy + Debug + Send + Sync + 'static {
    /// `is_apart` says how the fields of structs lie.
    #[doc(hidden)]
    fn element_type(is_apart: bool) -> ElementType;
    #[doc(hidden)]
    fn encoded(elements: &[Self]) -> Result<Cow<'_, [u8]>>;
    /// The `len` elements whose bytes `read` fills in.
    #[doc(hidden)]
    fn decoded(len: usize, read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Vec<Self>>;
    /// As `decoded`, into the caller's elements.
    #[doc(hidden)]
    fn decode_into(into: &mut [Self], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        Self::decoded(into.len(), read).map(|elements| into.copy_from_slice(&elements))
    }
}

impl<T: Element> Storable for T {
    fn element_type(_: bool) -> ElementType {
        T::TYPE.into()
    }

    fn encoded(elements: &[T]) -> Result<Cow<'_, [u8]>> {
        Ok(crate::element::to_bytes(elements).into())
    }

    fn decoded(len: usize, read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Vec<T>> {
        let mut bits = zeroed_vec::<T::Bits>(len)?;
        read(bytemuck::cast_slice_mut(&mut bits)).map(|()| T::all_from_stored(bits))
    }

    fn decode_into(into: &mut [T], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        match T::as_stored(into) {
            Some(bytes) => read(bytes),
            None => T::decoded(into.len(), read).map(|elements| into.copy_from_slice(&elements)),
        }
    }
}

/// What an untyped array holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ElementType {
    /// An [`Element`].
    Plain(Type),
    /// Structs, and whether each field lies in a plane of its own.
    Struct(Arc<Structure>, bool),
}

impl ElementType {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            ElementType::Plain(ty) => ty.bytes(),
            ElementType::Struct(of, _) => of.bytes,
        }
    }

    /// Whether it is `ty`, or has a field of that type.
    pub(crate) fn holds(&self, ty: Type) -> bool {
        match self {
            ElementType::Plain(own) => *own == ty,
            ElementType::Struct(of, _) => of.fields.iter().any(|field| field.ty == ty),
        }
    }
}

impl From<Type> for ElementType {
    fn from(ty: Type) -> ElementType {
        ElementType::Plain(ty)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ElementType::Plain(ty) => write!(f, "{ty}"),
            ElementType::Struct(of, _) => f.write_str(&of.name),
        }
    }
}

/// A struct, or a field of one. It is copied field by field, since Rust lets nobody read padding.
pub trait Part: Copy {
    /// Writes it at the start of `to`.
    fn store(&self, to: &mut [u8]);
    /// Reads one from the start of `from`.
    fn load(from: &[u8]) -> Self;
}

macro_rules! parts {
    ($($ty:ty),*) => {$(
        impl Part for $ty {
            #[inline]
            fn store(&self, to: &mut [u8]) {
                to[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(self));
            }
            #[inline]
            fn load(from: &[u8]) -> Self {
                Self::from_stored(bytemuck::pod_read_unaligned(&from[..size_of::<Self>()]))
            }
        }
    )*};
}

parts!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, half::f16, half::bf16);
parts!(num_complex::Complex<f32>, num_complex::Complex<f64>);

impl<P: Part, const N: usize> Part for [P; N] {
    #[inline]
    fn store(&self, to: &mut [u8]) {
        self.iter().zip(to.chunks_mut(size_of::<P>())).for_each(|(part, to)| part.store(to));
    }

    #[inline]
    fn load(from: &[u8]) -> Self {
        std::array::from_fn(|at| P::load(&from[at * size_of::<P>()..]))
    }
}

/// The bytes of structs, with zeros for their padding.
pub fn encode_structs<T: Part>(structs: &[T]) -> Result<Cow<'_, [u8]>> {
    let mut bytes = zeroed_vec(size_of_val(structs))?;
    structs
        .iter()
        .zip(bytes.chunks_exact_mut(size_of::<T>()))
        .for_each(|(each, to)| each.store(to));
    Ok(bytes.into())
}

/// The `len` structs whose bytes `read` fills in.
pub fn decode_structs<T: Part>(
    len: usize,
    read: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Vec<T>> {
    let mut bytes = zeroed_vec(len * size_of::<T>())?;
    read(&mut bytes).map(|()| bytes.chunks_exact(size_of::<T>()).map(T::load).collect())
}

/// Makes a struct [`Storable`], from the bytes of its `Structure`.
#[doc(hidden)]
#[macro_export]
macro_rules! __storable_struct {
    ($name:ident, $structure:literal) => {
        impl $crate::Storable for $name {
            fn element_type(__is_apart: ::core::primitive::bool) -> $crate::__private::ElementType {
                use $crate::__private::ir::Structure as __Structure;
                static __OF: ::std::sync::LazyLock<::std::sync::Arc<__Structure>> =
                    ::std::sync::LazyLock::new(|| {
                        ::std::sync::Arc::new(__Structure::from_bytes($structure))
                    });
                $crate::__private::ElementType::Struct(::std::sync::Arc::clone(&__OF), __is_apart)
            }

            fn encoded(
                __structs: &[Self],
            ) -> ::core::result::Result<
                ::std::borrow::Cow<'_, [::core::primitive::u8]>,
                $crate::Error,
            > {
                $crate::__private::encode_structs(__structs)
            }

            fn decoded(
                __len: ::core::primitive::usize,
                __read: impl ::core::ops::FnOnce(
                    &mut [::core::primitive::u8],
                ) -> ::core::result::Result<(), $crate::Error>,
            ) -> ::core::result::Result<::std::vec::Vec<Self>, $crate::Error> {
                $crate::__private::decode_structs(__len, __read)
            }
        }
    };
}
