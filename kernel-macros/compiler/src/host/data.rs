//! Rust's copies of the structs and the public constants.

use super::{messages, types};
use crate::diagnostics::Diagnostic;
use crate::sema::{self, Choice, Exported};
use crate::syntax::SpanTable;
use crate::syntax::ast::{self, Declaration};
use crate::workers::Workers;
use kernel_ir::reference::Value;
use kernel_ir::{DataType, Scalar, Structure, Type};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};
use std::sync::Arc;

pub struct Exports<'a> {
    pub runtime: &'a TokenStream,
    pub spans: &'a SpanTable,
    pub all: &'a [ast::Export],
    /// Any kernel or scope of the macro call. All have its imports.
    pub any: Option<&'a ast::Kernel>,
}

impl Exports<'_> {
    /// `syntax_errors` are the parser's.
    pub fn items(&self, syntax_errors: &[Diagnostic]) -> TokenStream {
        let analyse = |each: &ast::Export| {
            let span = each.scope.name.span;
            Workers::start(|workers| workers.pass("sema", span, || sema::export(each)))
                .unwrap_or_else(|error| {
                    Err(vec![Diagnostic::error(
                        span,
                        format!("could not start a thread to compile this: {error}"),
                    )])
                })
        };
        let item = |export: &ast::Export| match (analyse(export), &*export.declaration) {
            (Ok(Exported::Struct(of)), Declaration::Struct(declared)) => {
                self.structure(export, declared, &of)
            }
            (Ok(Exported::Const(ty, leaves)), _) => self.constant(export, &ty, leaves),
            (result, _) => {
                let errors = [
                    &result.err().unwrap_or_default(),
                    &syntax_errors[..syntax_errors.len().min(1)],
                ]
                .concat();
                let (name, visibility) = (&export.scope.name, self.visibility(export));
                messages::broken(
                    self.spans,
                    name,
                    &self.attributes(&export.item.attributes, is_condition),
                    visibility,
                    &errors,
                )
            }
        };
        self.all.iter().map(item).collect()
    }

    /// A struct's path as it is imported, or its name as it is declared, with those tokens' hygiene.
    pub fn struct_name(&self, of: &Structure) -> TokenStream {
        let (name, mut imported) =
            (&*of.name, self.any.iter().flat_map(|any| any.callable.structs()));
        if let Some((import, _)) = imported.find(|(_, other)| ***other == *of) {
            return import.path.iter().map(|span| self.spans.tokens(*span)).collect();
        }
        let declares = |each: &&ast::Export| matches!(&*each.declaration, Declaration::Struct(declared) if declared.name.text == name);
        match self.all.iter().find(declares) {
            Some(export) => self.spans.tokens(export.scope.name.span),
            None => {
                let name = Ident::new_raw(name, Span::call_site());
                quote!(#name)
            }
        }
    }

    fn attributes(&self, attributes: &[ast::Attribute], wanted: fn(&str) -> bool) -> TokenStream {
        attributes
            .iter()
            .filter(|each| wanted(&each.name))
            .map(|each| self.spans.tokens(each.span))
            .collect()
    }

    fn visibility(&self, export: &ast::Export) -> Option<TokenStream> {
        export.item.visibility.map(|span| self.spans.tokens(span))
    }

    fn rust_type(&self, ty: &DataType, plain: &dyn Fn(Type) -> TokenStream) -> TokenStream {
        match ty {
            DataType::Plain(ty) => plain(*ty),
            DataType::Array(len, element) => {
                let (element, len) =
                    (self.rust_type(element, plain), Literal::usize_unsuffixed(*len));
                quote!([#element; #len])
            }
            DataType::Struct(of) => self.struct_name(of),
        }
    }

    fn plain_type(&self, ty: Type) -> TokenStream {
        types::choice(self.runtime, Choice::Type(ty))
    }

    fn structure(
        &self,
        export: &ast::Export,
        declared: &ast::Struct,
        of: &Arc<Structure>,
    ) -> TokenStream {
        let (runtime, name) = (self.runtime, self.spans.tokens(declared.name.span));
        let (attributes, visibility) =
            (self.attributes(&export.item.attributes, |_| true), self.visibility(export));
        let conditions = self.attributes(&export.item.attributes, is_condition);
        let docs = declared.fields.iter().map(|field| self.attributes(&field.attributes, |_| true));
        let fields: Vec<_> =
            declared.fields.iter().map(|field| self.spans.tokens(field.name.span)).collect();
        let types =
            of.members.iter().map(|member| self.rust_type(&member.ty, &|ty| self.plain_type(ty)));
        let offsets: Vec<usize> = of.members.iter().map(|member| member.offset).collect();
        let (bytes, structure) = (of.bytes, Literal::byte_string(&of.to_bytes()));
        let [to, from] = ["__to", "__from"].map(|name| Ident::new(name, Span::mixed_site()));
        let exported = kernel_ir::Exported {
            structure: Some(of.clone()),
            generics: Vec::new(),
            instances: Vec::new(),
        };
        let handover = super::exports::handover(
            self.spans,
            &declared.name,
            export.item.visibility,
            &conditions,
            &exported,
        );
        quote! {
            #handover
            #attributes
            #[repr(C)]
            #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug, ::core::cmp::PartialEq)]
            #[allow(non_snake_case)]
            #visibility struct #name { #(#docs pub #fields: #types),* }

            #conditions
            #[allow(deprecated)]
            const _: () = {
                use #runtime::__private::Part as __Part;
                ::core::assert!(
                    ::core::mem::size_of::<#name>() == #bytes #(&& ::core::mem::offset_of!(#name, #fields) == #offsets)*,
                    "this platform lays the struct out otherwise than devices do",
                );
                impl __Part for #name {
                    #[inline]
                    fn store(&self, #to: &mut [::core::primitive::u8]) {
                        #(__Part::store(&self.#fields, &mut #to[#offsets..]);)*
                    }
                    #[inline]
                    fn load(#from: &[::core::primitive::u8]) -> Self {
                        Self { #(#fields: __Part::load(&#from[#offsets..])),* }
                    }
                }
                #runtime::__private::storable_struct!(#name, #structure);
            };
        }
    }

    fn constant(&self, export: &ast::Export, ty: &DataType, leaves: Vec<Value>) -> TokenStream {
        let (attributes, visibility) =
            (self.attributes(&export.item.attributes, |_| true), self.visibility(export));
        // Inside a kernel both are `i64`. With no type written, a whole number is most often a size.
        let is_size = matches!(ty, DataType::Plain(Type::INDEX)) && leaves[0].to_i128() >= 0;
        let written = export.item.ty.as_ref().map(|ty| ty.name.text.as_str());
        let word =
            written.or(is_size.then_some("usize")).filter(|name| ["usize", "isize"].contains(name));
        let plain = |ty| match word.map(|word| format_ident!("{word}")) {
            Some(word) => quote!(::core::primitive::#word),
            None => self.plain_type(ty),
        };
        let (name, rust_type) =
            (self.spans.tokens(export.scope.name.span), self.rust_type(ty, &plain));
        let value = self.value(ty, &mut leaves.into_iter());
        quote! {
            #attributes
            #[allow(dead_code, clippy::approx_constant, clippy::excessive_precision)]
            #visibility const #name: #rust_type = #value;
        }
    }

    fn value(&self, ty: &DataType, leaves: &mut dyn Iterator<Item = Value>) -> TokenStream {
        match ty {
            DataType::Plain(ty) => self.number(&leaves.next().expect("a value for each leaf"), *ty),
            DataType::Array(len, element) => {
                let elements = (0..*len).map(|_| self.value(element, leaves));
                quote!([#(#elements),*])
            }
            DataType::Struct(of) => {
                let name = self.struct_name(of);
                let fields =
                    of.members.iter().map(|member| Ident::new_raw(&member.name, Span::call_site()));
                let values = of.members.iter().map(|member| self.value(&member.ty, leaves));
                quote!(#name { #(#fields: #values),* })
            }
        }
    }

    fn number(&self, value: &Value, ty: Type) -> TokenStream {
        let (runtime, scalar, rust_type) = (self.runtime, ty.scalar(), self.plain_type(ty));
        let real = |number: f64| self.number(&Value::Float(number), Type::Scalar(scalar.real()));
        if ty.lanes() > 1 {
            let lanes =
                (0..ty.lanes()).map(|lane| self.number(value.lane(lane), Type::Scalar(scalar)));
            return quote!([#(#lanes),*]);
        }
        let literal = match scalar {
            Scalar::Bool => return if value.is_true() { quote!(true) } else { quote!(false) },
            _ if scalar.is_integer() => Literal::i128_unsuffixed(value.to_i128()),
            _ if scalar.is_complex() => {
                let (re, im) = (real(value.to_complex().re), real(value.to_complex().im));
                return quote!(#runtime::num_complex::Complex { re: #re, im: #im });
            }
            _ => match value.to_complex().re {
                number if number.is_nan() => return quote!(#rust_type::NAN),
                f64::INFINITY => return quote!(#rust_type::INFINITY),
                f64::NEG_INFINITY => return quote!(#rust_type::NEG_INFINITY),
                number if scalar == Scalar::F64 => Literal::f64_unsuffixed(number),
                number => Literal::f32_unsuffixed(number as f32),
            },
        };
        match scalar {
            Scalar::F16 | Scalar::BF16 => quote!(#rust_type::from_f32_const(#literal)),
            _ => quote!(#literal),
        }
    }
}

fn is_condition(attribute: &str) -> bool {
    attribute == "cfg"
}
