//! A kernel's struct, and for each instance its compiled form and its constants.

use super::Item;
use super::methods::methods;
use super::types::{self, Types};
use crate::c_library;
use crate::pipeline::Compiled;
use crate::sema::Choice;
use kernel_ir::origin::{Origin, Source};
use kernel_ir::spec::{Target, Variant};
use proc_macro2::{Group, Literal, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};

impl Item<'_> {
    /// The kernel stands at `position` among those of `source`.
    pub fn launcher(
        &self,
        instances: &[Compiled],
        source: &Source,
        position: usize,
    ) -> TokenStream {
        let (runtime, name, visibility) = (self.runtime, self.name(), self.visibility());
        let (attributes, conditions) = (self.attributes(|_| true), self.conditions());
        let generics: Vec<TokenStream> =
            self.kernel.generics.iter().map(|each| self.generic(&each.name)).collect();
        let (mut declared, mut bounded, mut element_types) = (Vec::new(), Vec::new(), Vec::new());
        for (generic, choice) in generics.iter().zip(&instances[0].instance) {
            if let Choice::Size(_) = choice {
                declared.push(quote!(const #generic: ::core::primitive::usize));
                bounded.push(quote!(const #generic: ::core::primitive::usize));
            } else {
                declared.push(generic.clone());
                bounded.push(quote!(#generic: #runtime::Element));
                element_types.push(generic);
            }
        }
        let definition = match generics.is_empty() {
            true => quote!(struct #name {}),
            false => quote! {
                struct #name<#(#declared),*>(::core::marker::PhantomData<(#(#element_types,)*)>);
            },
        };

        let unchecked = self.kernel.has_unchecked_code()
            || instances.iter().any(|each| {
                let program = &each.spec.program;
                !program.foreign.is_empty() || !program.preambles.is_empty()
            });
        let types =
            |instances| Types { runtime, exports: self.exports, generics: &generics, instances };
        let shared = methods(&types(instances), unchecked).filter(|_| instances.len() > 1);
        let specialised = self.kernel.fitting.specialised.iter().map(|name| name.text.clone());
        let (source, specialised) = (source.clone(), specialised.collect());
        let mut origin = Origin { source, kernel: position, instance: 0, specialised };
        let each = instances.iter().enumerate().map(|(number, instance)| {
            origin.instance = number;
            let origin = Literal::byte_string(&origin.to_bytes());
            let choices = instance.instance.iter().map(|choice| types::choice(runtime, *choice));
            let ty = quote!(#name<#(#choices),*>);
            let own = shared
                .is_none()
                .then(|| methods(&types(std::slice::from_ref(instance)), unchecked));
            let (own, constants) = (own.flatten(), constants(&ty, instance));
            let spec = Literal::byte_string(&instance.spec.to_bytes());
            quote! {
                impl #runtime::Instance for #ty {
                    fn kernel() -> &'static #runtime::__private::Kernel {
                        static KERNEL: #runtime::__private::Kernel =
                            #runtime::__private::Kernel::new(#spec, #origin);
                        &KERNEL
                    }
                }
                impl #ty { #own }
                #constants
            }
        });
        let each: TokenStream = each.collect();
        let shared =
            shared.map(|methods| quote!(impl<#(#bounded),*> #name<#(#generics),*> { #methods }));
        let shadows = super::methods::shadows(&instances[0].spec.program);
        let items =
            located(quote!(#shadows #shared #each), self.spans.ends(self.kernel.name.span).0);
        quote! {
            #attributes
            #[derive(::core::fmt::Debug)]
            #[non_exhaustive]
            #[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
            #visibility #definition

            #conditions
            #[allow(deprecated, non_camel_case_types, non_upper_case_globals)]
            #[allow(clippy::too_many_arguments, clippy::type_complexity, clippy::unused_unit)]
            const _: () = { #items };
        }
    }
}

/// Moves tokens to `at` and keeps their hygiene, so that an error in a call shows the kernel's
/// signature and not the whole macro call.
fn located(tokens: TokenStream, at: Span) -> TokenStream {
    let moved = |mut token: TokenTree| {
        let span = token.span().located_at(at);
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), located(group.stream(), at)).into();
        }
        token.set_span(span);
        token
    };
    tokens.into_iter().map(moved).collect()
}

fn constants(ty: &TokenStream, instance: &Compiled) -> TokenStream {
    let default = |gpu: bool| -> &Variant {
        let mut variants = instance.spec.variants.iter();
        variants.find(|variant| variant.is_for(gpu)).expect("a variant serves each kind of device")
    };
    let mut tokens = TokenStream::new();
    for (name, gpu, kind) in [("GPU_SCRIPT", true, "GPUs"), ("CPU_SCRIPT", false, "CPUs")] {
        let doc = format!("The directives that run on {kind}, ready to paste into `transforms`.");
        tokens.extend(constant(name, &doc, &default(gpu).script));
    }
    let doc = "Each default schedule's loops, barriers, memory, counts and strides.";
    tokens.extend(constant("REPORT", doc, &instance.report));

    let doc = "Declares the function that `C_LIBRARY` defines.";
    tokens.extend(constant("C_HEADER", doc, &c_library::header(&instance.spec)));

    let library = c_library::library(&instance.spec);
    let doc = "The CPU schedules in C, behind one function that checks and runs the whole kernel.";
    let library =
        ("C_LIBRARY".to_owned(), doc.to_owned(), library.as_deref().map_err(String::as_str));
    let sources =
        Target::ALL.into_iter().zip(["OpenCL C", "CUDA", "C", "ISPC"]).map(|(target, language)| {
            let gpu = target != Target::C;
            let name = format!("{}_SOURCE", target.name().to_uppercase());
            let doc = format!("The {} schedule in {language}.", if gpu { "GPU" } else { "CPU" });
            (name, doc, default(gpu).source(target))
        });
    let mut missing = TokenStream::new();
    for (name, doc, source) in sources.chain([library]) {
        match source {
            Ok(source) => tokens.extend(constant(&name, &doc, source)),
            // The bound never holds, so the reason is an error for whoever names the constant.
            Err(reason) => {
                let reason = reason.replace('{', "{{").replace('}', "}}");
                let constant = constant(&name, "This target cannot express the kernel.", "");
                missing.extend(quote! {
                    const _: () = {
                        #[diagnostic::on_unimplemented(message = #reason)]
                        pub trait __Expressible {}
                        impl #ty where for<'a> Self: __Expressible { #constant }
                    };
                });
            }
        }
    }
    quote!(impl #ty { #tokens } #missing)
}

/// A text constant that shows its text in rustdoc.
fn constant(name: &str, doc: &str, text: &str) -> TokenStream {
    let name = format_ident!("{name}");
    let mut fence = String::from("```");
    while text.contains(&fence) {
        fence.push('`');
    }
    let (open, text) = (format!("\n{fence}text"), Literal::string(text));
    quote! {
        #[doc = #doc]
        #[cfg_attr(doc, doc = #open, doc = #text, doc = #fence)]
        pub const #name: &'static ::core::primitive::str = #text;
    }
}
