//! Calls between macro calls. Beside its struct, a kernel has a macro of the same name, which calls the
//! compiler again with the kernel's programs in front of the user's tokens.

use super::Item;
use crate::pipeline::Compiled;
use crate::syntax::{SpanTable, ast};
use kernel_ir::Exported;
use proc_macro2::{Literal, Span, TokenStream};
use quote::{format_ident, quote};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A kernel of such a name has no macro, which would hide Rust's.
const RUSTS_MACROS: &str = "assert assert_eq assert_ne cfg column compile_error concat dbg \
    debug_assert debug_assert_eq debug_assert_ne env eprint eprintln file format format_args include \
    include_bytes include_str kernel line matches module_path option_env panic print println \
    stringify thread_local todo unimplemented unreachable vec write writeln";

/// Asks for the first kernel that a `use` names and that has not been handed over.
pub fn request(
    runtime: &TokenStream,
    spans: &SpanTable,
    any: Option<&ast::Kernel>,
    input: &TokenStream,
) -> Option<TokenStream> {
    let handed = input.clone().into_iter().step_by(2).take_while(|token| token.to_string() == "@");
    let import = any?.callable.imports.get(handed.count())?;
    let path = import.path.iter().map(|span| spans.tokens(*span));
    Some(quote!(#(#path)* ! { [#runtime::__private::compile] #runtime #input }))
}

impl Item<'_> {
    pub fn export(&self, instances: &[Compiled]) -> Option<TokenStream> {
        let kernel = self.kernel;
        let exported = Exported {
            structure: None,
            generics: kernel.generics.iter().map(|each| each.name.text.clone()).collect(),
            instances: instances
                .iter()
                .map(|each| (each.instance.clone(), each.spec.program.clone()))
                .collect(),
        };
        let conditions = self.attributes(|name| name == "cfg");
        handover(self.spans, &kernel.name, kernel.visibility, &conditions, &exported)
    }
}

/// The macro that hands a kernel or a struct over.
pub fn handover(
    spans: &SpanTable,
    name: &ast::Name,
    visibility: Option<kernel_ir::Span>,
    conditions: &TokenStream,
    exported: &Exported,
) -> Option<TokenStream> {
    if RUSTS_MACROS.split(' ').any(|other| other == name.text) {
        return None;
    }
    let bytes = Literal::byte_string(&exported.to_bytes());
    // Exported macros share one namespace, and only its span tells one expansion from another.
    let mut hasher = DefaultHasher::new();
    (format!("{:?}", Span::call_site()), name.span).hash(&mut hasher);
    let hidden = format_ident!("__kernel_{}_{:x}", name.text, hasher.finish());
    let export =
        visibility.is_some_and(|span| span.first == span.last).then(|| quote!(#[macro_export]));
    let (visibility, name) = (visibility.map(|span| spans.tokens(span)), spans.tokens(name.span));
    Some(quote! {
        #conditions #export #[doc(hidden)] #[allow(unused_macros, non_local_definitions)]
        macro_rules! #hidden {
            ([$($compile:tt)*] $runtime:tt $($rest:tt)*) => {
                $($compile)* ! { $runtime @ #bytes $($rest)* }
            };
        }
        #conditions #[doc(hidden)] #[allow(unused_imports)]
        #visibility use #hidden as #name;
    })
}
