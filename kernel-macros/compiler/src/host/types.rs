//! The Rust types of a kernel's arguments, for one instance or for all at once.

use super::data::Exports;
use crate::pipeline::Compiled;
use crate::sema::Choice;
use kernel_ir::{Array, ArrayId, LayoutStep, Scalar, Type};
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

/// Each method gives `None` if no one type serves all the instances, as for an extent `N + 1`.
pub struct Types<'a> {
    pub runtime: &'a TokenStream,
    pub exports: &'a Exports<'a>,
    pub generics: &'a [TokenStream],
    pub instances: &'a [Compiled],
}

impl Types<'_> {
    pub fn scalar(&self, position: usize) -> Option<TokenStream> {
        match &self.instances[0].spec.program.scalars[position].field {
            Some(field) => Some(self.exports.struct_name(&field.of)),
            None => self.common(|each| Choice::Type(each.spec.program.scalars[position].ty)),
        }
    }

    /// For a field, the type of the whole argument.
    pub fn array(&self, id: ArrayId) -> Option<TokenStream> {
        let runtime = self.runtime;
        let arrays: Vec<&Array> =
            self.instances.iter().map(|each| each.spec.program.array(id)).collect();
        let element = match &arrays[0].field {
            Some(field) => self.exports.struct_name(&field.of),
            None => self.common(|each| Choice::Type(each.spec.program.array(id).ty))?,
        };
        let mut extents = Vec::new();
        for axis in 0..arrays[0].outer_rank() {
            let constant = |array: &Array| array.shape[axis].as_constant();
            extents.push(match arrays.iter().filter_map(|array| constant(array)).count() {
                0 => quote!(#runtime::Dyn),
                count if count < arrays.len() => return None,
                _ => {
                    let size = |each: &Compiled| constant(each.spec.program.array(id)).unwrap_or(0);
                    let size = self.common(|each| Choice::Size(size(each)))?;
                    quote!(#runtime::Const<#size>)
                }
            });
        }
        let layouts: Vec<_> = arrays.iter().map(|array| self.layout(array)).collect();
        let spelt = |layout: &Option<TokenStream>| layout.as_ref().map(ToString::to_string);
        if layouts[1..].iter().any(|other| spelt(other) != spelt(&layouts[0])) {
            return None;
        }
        let layout = layouts[0].iter();
        Some(quote!(#runtime::Array<#element, (#(#extents,)*) #(, #layout)*>))
    }

    /// What every instance has, or else the generic that it always equals.
    fn common(&self, of: impl Fn(&Compiled) -> Choice) -> Option<TokenStream> {
        let first = of(&self.instances[0]);
        if self.instances[1..].iter().all(|each| of(each) == first) {
            return Some(choice(self.runtime, first));
        }
        let follows = |at: &usize| self.instances.iter().all(|each| of(each) == each.instance[*at]);
        let generic = &self.generics[(0..self.generics.len()).find(follows)?];
        Some(if let Choice::Size(_) = first { quote!({ #generic }) } else { generic.clone() })
    }

    /// `None` for the default, row-major.
    fn layout(&self, array: &Array) -> Option<TokenStream> {
        let runtime = self.runtime;
        let number = |value: i64| Literal::i64_unsuffixed(value);
        let rank = array.outer_rank();
        if array.field.as_ref().is_some_and(|field| field.is_apart) {
            return Some(quote!(#runtime::layout::Fields));
        }
        array.layout.iter().fold(None, |before: Option<TokenStream>, step| {
            let first = before.is_none();
            let inner = before.clone().unwrap_or_else(|| quote!(#runtime::layout::RowMajor));
            let name = match step {
                LayoutStep::Order(order) if first && order.iter().copied().eq(0..rank) => {
                    return None;
                }
                LayoutStep::Order(order)
                    if first
                        && order
                            .iter()
                            .copied()
                            .eq((0..rank).rev().chain(rank..array.shape.len())) =>
                {
                    quote!(ColumnMajor)
                }
                LayoutStep::Order(order) => {
                    let axes = order.iter().map(|axis| number(*axis as i64));
                    quote!(Order<#inner, (#(#runtime::Const<#axes>,)*)>)
                }
                LayoutStep::Split { axis, count } => {
                    let (axis, count) = (number(*axis as i64), number(*count));
                    quote!(Split<#inner, #axis, #count>)
                }
                LayoutStep::Pad { axis, bytes } => {
                    let (axis, bytes) = (number(*axis as i64), number(*bytes));
                    quote!(Pad<#inner, #axis, #bytes>)
                }
                LayoutStep::Interleaved { .. } => return before,
                LayoutStep::Strides(_) | LayoutStep::AnyStrides => quote!(Strided),
            };
            Some(quote!(#runtime::layout::#name))
        })
    }
}

pub fn choice(runtime: &TokenStream, choice: Choice) -> TokenStream {
    match choice {
        Choice::Size(size) => {
            let size = Literal::i64_unsuffixed(size);
            quote!(#size)
        }
        Choice::Type(Type::Vector(lane, lanes)) => {
            let (lane, lanes) = (scalar(runtime, lane), Literal::u8_unsuffixed(lanes));
            quote!([#lane; #lanes])
        }
        Choice::Type(ty) => scalar(runtime, ty.scalar()),
    }
}

fn scalar(runtime: &TokenStream, ty: Scalar) -> TokenStream {
    let name = format_ident!("{}", ty.real().name());
    match ty {
        Scalar::F16 | Scalar::BF16 => quote!(#runtime::half::#name),
        Scalar::C32 | Scalar::C64 => {
            quote!(#runtime::num_complex::Complex<::core::primitive::#name>)
        }
        _ => quote!(::core::primitive::#name),
    }
}
