//! Diagnostics as items that make stable Rust print them.

use crate::diagnostics::{Diagnostic, Severity};
use crate::syntax::SpanTable;
use crate::syntax::ast::Name;
use kernel_ir::Span;
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote, quote_spanned};

/// `whole` is where to point when a diagnostic is about the whole kernel.
pub fn diagnostics(
    spans: &SpanTable,
    diagnostics: &[Diagnostic],
    attributes: &TokenStream,
    whole: Option<Span>,
) -> TokenStream {
    let ends = |span: Span| spans.ends(whole.filter(|_| span == Span::default()).unwrap_or(span));
    let mut tokens = TokenStream::new();
    for diagnostic in diagnostics {
        if diagnostic.severity == Severity::Warning {
            let notes = diagnostic.notes.iter().map(|(_, note)| format!("\nnote: {note}"));
            let allow = diagnostic.lint.map(|lint| {
                format!("\nnote: if this is meant, put `#[allow({})]` on the kernel", lint.name())
            });
            let message = text(diagnostic) + &notes.chain(allow).collect::<String>();
            let used = quote_spanned!(ends(diagnostic.span).0=> kernel_warning);
            tokens.extend(quote! {
                #attributes
                const _: () = { #[deprecated(note = #message)] const fn #used() {} #used() };
            });
            continue;
        }
        let notes = diagnostic.notes.iter().map(|(span, note)| (*span, format!("note: {note}")));
        for (span, message) in [(diagnostic.span, text(diagnostic))].into_iter().chain(notes) {
            // The error runs from the macro's path to its closing brace.
            let (first, last) = ends(span);
            let mut message = Literal::string(&message);
            message.set_span(last);
            tokens.extend(attributes.clone());
            tokens.extend(quote_spanned!(first=> ::core::compile_error!));
            tokens.extend(quote_spanned!(last=> { #message }));
        }
    }
    tokens
}

/// Stands for an item that has errors. Rust keeps quiet about a name that is missing from a module
/// with a `compile_error!`, so its uses add none of their own. It also prints a repeated error only once.
pub fn broken(
    spans: &SpanTable,
    name: &Name,
    conditions: &TokenStream,
    visibility: Option<TokenStream>,
    errors: &[Diagnostic],
) -> TokenStream {
    let module = format_ident!("__broken_kernel_{}", name.text);
    let (errors, name) =
        (diagnostics(spans, errors, &quote!(), Some(name.span)), spans.tokens(name.span));
    quote! {
        #conditions #[allow(non_snake_case)] mod #module { #errors }
        #conditions #[allow(unused_imports)] #visibility use #module::missing as #name;
    }
}

pub fn text(diagnostic: &Diagnostic) -> String {
    let mut text = diagnostic.message.clone();
    if diagnostic.severity == Severity::Bug {
        text += "\nnote: this is a bug in the kernel compiler, not in the kernel";
    }
    if let Some(help) = &diagnostic.help {
        text += &format!("\nhelp: {help}");
    }
    text
}
