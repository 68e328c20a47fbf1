//! The Rust that `kernel!` expands to: a typed launcher round the runtime's untyped calls.

mod data;
mod exports;
mod hidden_constants;
mod launcher;
mod messages;
mod methods;
mod types;

use crate::diagnostics::Diagnostic;
use crate::syntax::{self, SpanTable, ast};
use crate::{pipeline, workers};
use data::Exports;
use kernel_ir::Span;
use kernel_ir::origin::Source;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

/// `runtime` is the path of the `kernel-runtime` crate, as the caller can name it.
pub fn expand(runtime: TokenStream, input: TokenStream) -> TokenStream {
    let expansion = workers::guarded("expand", Span::default(), || {
        let syntax::Parsed { spans, kernels, exports, errors, files, contents } =
            syntax::parse(input.clone());
        let any = kernels.first().or(exports.first().map(|export| &export.scope));
        if let Some(request) = exports::request(&runtime, &spans, any, &input) {
            return request;
        }
        let mut source = Source { text: String::new(), files: contents };
        if errors.is_empty() {
            syntax::spell(input, &mut source.text);
        }
        let mut tokens = messages::diagnostics(&spans, &errors, &quote!(), None);
        // Naming a file makes cargo rebuild the crate when it changes.
        let files = files.iter().map(|path| path.to_string_lossy());
        tokens.extend(
            quote!(#(const _: &[::core::primitive::u8] = ::core::include_bytes!(#files);)*),
        );
        let exports = Exports { runtime: &runtime, spans: &spans, all: &exports, any };
        tokens.extend(exports.items(&errors));
        let results = kernels.iter().zip(pipeline::compile(&kernels).kernels);
        for (position, (kernel, result)) in results.enumerate() {
            let item = Item { runtime: &runtime, spans: &spans, exports: &exports, kernel };
            tokens.extend(match result {
                Ok(instances) => {
                    let warnings = instances.iter().flat_map(|each| each.warnings.clone());
                    let warnings =
                        warnings.chain(item.hidden_constants(&instances[0].spec.program));
                    let warnings = item.diagnostics(&Diagnostic::distinct(warnings));
                    let launcher = item.launcher(&instances, &source, position);
                    let export = item.export(&instances);
                    quote!(#warnings #launcher #export)
                }
                Err(own) => item.broken(&[&own, &errors[..errors.len().min(1)]].concat()),
            });
        }
        tokens
    });
    expansion.unwrap_or_else(|failure| {
        let message = messages::text(&failure);
        quote!(::core::compile_error! { #message })
    })
}

/// One kernel of a macro call.
struct Item<'a> {
    runtime: &'a TokenStream,
    spans: &'a SpanTable,
    exports: &'a Exports<'a>,
    kernel: &'a ast::Kernel,
}

impl Item<'_> {
    fn attributes(&self, wanted: impl Fn(&str) -> bool) -> TokenStream {
        let attributes = self.kernel.attributes.iter().filter(|each| wanted(&each.name));
        attributes.map(|each| self.spans.tokens(each.span)).collect()
    }

    /// The attributes that go on everything made for the kernel.
    fn conditions(&self) -> TokenStream {
        self.attributes(|name| matches!(name, "cfg" | "allow" | "warn" | "deny" | "forbid"))
    }

    fn visibility(&self) -> Option<TokenStream> {
        self.kernel.visibility.map(|span| self.spans.tokens(span))
    }

    fn name(&self) -> TokenStream {
        self.spans.tokens(self.kernel.name.span)
    }

    /// A derived kernel may have it from another macro call, whose tokens are not here.
    fn generic(&self, name: &ast::Name) -> TokenStream {
        match self.kernel.derivation {
            Some(_) => proc_macro2::Ident::new_raw(&name.text, self.spans.ends(name.span).0)
                .into_token_stream(),
            None => self.spans.tokens(name.span),
        }
    }

    fn diagnostics(&self, diagnostics: &[Diagnostic]) -> TokenStream {
        messages::diagnostics(
            self.spans,
            diagnostics,
            &self.conditions(),
            Some(self.kernel.name.span),
        )
    }

    fn broken(&self, errors: &[Diagnostic]) -> TokenStream {
        messages::broken(
            self.spans,
            &self.kernel.name,
            &self.conditions(),
            self.visibility(),
            errors,
        )
    }
}
