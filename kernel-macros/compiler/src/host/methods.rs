//! The launcher's functions. Each only passes its arguments to the runtime.

use super::types::Types;
use kernel_ir::{Argument, ArrayKind, Program};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use std::collections::BTreeSet;

/// Functions named like the parameters. They hide the caller's constants and statics, which would
/// otherwise turn a parameter of the same name into a pattern.
pub fn shadows(program: &Program) -> TokenStream {
    let arrays = program.arrays.iter().filter(|array| !array.is_temporary());
    let names = arrays.map(|array| array.name.as_str());
    let names = names.chain(program.scalars.iter().map(|scalar| scalar.name.as_str()));
    let names = names.chain(program.sizes.iter().map(|size| program.vars.name(*size)));
    let names = names.chain(["queue", "outputs"]).collect::<BTreeSet<_>>().into_iter().map(ident);
    quote!(#(fn #names() {})*)
}

fn ident(name: &str) -> Ident {
    match name {
        "self" | "Self" | "super" | "crate" | "_" => {
            Ident::new(&format!("__{name}"), Span::call_site())
        }
        _ => Ident::new_raw(name, Span::call_site()),
    }
}

/// The pieces of the signatures and calls.
#[derive(Default)]
struct Lists {
    inputs: Vec<TokenStream>,
    args: Vec<TokenStream>,
    /// The inputs, with those changed in place only borrowed.
    borrowed: Vec<TokenStream>,
    /// The inputs that are not arrays, then the sizes that only shapes name.
    values: Vec<TokenStream>,
    scalars: Vec<Ident>,
    output_names: Vec<Ident>,
    output_types: Vec<TokenStream>,
}

fn lists(types: &Types) -> Option<Lists> {
    let (runtime, program) = (types.runtime, &types.instances[0].spec.program);
    let mut lists = Lists::default();
    let size = |name: &Ident| quote!(#name: ::core::primitive::usize);
    for argument in &program.arguments {
        let (value, arg) = match *argument {
            Argument::Array(id) => {
                let (name, ty) = (ident(&program.array(id).name), types.array(id)?);
                let mutable = (program.array(id).kind == ArrayKind::InPlace).then(|| quote!(mut));
                lists.inputs.push(quote!(#name: &#mutable #ty));
                lists.borrowed.push(quote!(#name: &#ty));
                lists.args.push(quote!(#runtime::__private::array(#name)));
                continue;
            }
            Argument::Scalar(at) => {
                let (name, ty) = (ident(&program.scalars[at].name), types.scalar(at)?);
                lists.scalars.push(name.clone());
                (quote!(#name: #ty), quote!(#runtime::__private::scalar(&#name)))
            }
            Argument::Size(var) => {
                let name = ident(program.vars.name(var));
                (size(&name), quote!(#runtime::__private::Arg::Size(#name)))
            }
        };
        lists.args.push(arg);
        for list in [&mut lists.inputs, &mut lists.borrowed, &mut lists.values] {
            list.push(value.clone());
        }
    }
    let implicit =
        program.given_sizes().filter(|var| !program.arguments.contains(&Argument::Size(*var)));
    lists.values.extend(implicit.map(|var| size(&ident(program.vars.name(var)))));
    for id in program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output) {
        lists.output_names.push(ident(&program.array(id).name));
        lists.output_types.push(types.array(id)?);
    }
    Some(lists)
}

/// `None` if the instances have no signature in common. With `unchecked` device code, whatever
/// runs the kernel on a device is an `unsafe fn`.
pub fn methods(types: &Types, unchecked: bool) -> Option<TokenStream> {
    let Lists { inputs, args, borrowed, values, scalars, output_names, output_types } =
        lists(types)?;
    let (runtime, program) = (types.runtime, &types.instances[0].spec.program);
    let sizes = program.given_sizes().map(|size| ident(program.vars.name(size)));
    let [queue, outputs] = ["queue", "outputs"].map(|name| Ident::new(name, Span::mixed_site()));

    let take = output_names.iter().map(|_| quote!(#runtime::__private::output(#outputs)));
    let (returned, typed) = match &output_types[..] {
        [only] => (only.clone(), quote!(#(#take)*)),
        _ => (quote!((#(#output_types,)*)), quote!((#(#take,)*))),
    };
    let typed = quote!(.map(|#outputs| { let #outputs = &mut #outputs.into_iter(); #typed }));
    let on = quote!(#queue: &#runtime::Queue);
    let kernel = quote!(<Self as #runtime::Instance>::kernel());
    let args = quote!(#queue, &[#(#args),*]);
    let returns = |ty: TokenStream| quote!(-> ::core::result::Result<#ty, #runtime::Error> where Self: #runtime::Instance);
    let (arrays, nothing) = (returns(returned), returns(quote!(())));
    let (tested, tuned) =
        (returns(quote!(#runtime::TestReport)), returns(quote!(#runtime::Tuning)));
    let bytes = returns(quote!(::core::primitive::usize));
    let runs = match unchecked {
        false => quote!(pub fn),
        true => quote! {
            ///
            /// # Safety
            /// The kernel's own device code must access no memory but its own, and must not change
            /// the meaning of the generated code.
            pub unsafe fn
        },
    };
    Some(quote! {
        /// Checks the arguments, allocates the outputs and enqueues the kernel, without waiting.
        #runs launch(#on, #(#inputs),*) #arrays {
            #kernel.launch(#args) #typed
        }

        /// Like `launch`, but into the caller's outputs.
        #runs launch_into(#on, #(#inputs,)* #(#output_names: &mut #output_types),*) #nothing {
            #kernel.launch_into(#args, &[#(#runtime::__private::raw(#output_names)),*])
        }

        /// Like `launch`, but evaluates the untransformed kernel on the host, slowly, and waits.
        pub fn reference(#on, #(#inputs),*) #arrays {
            #kernel.reference(#args) #typed
        }

        /// Compares a launch with `reference` on random arrays of these sizes, and times it.
        #runs auto_test(#on, #(#values),*) #tested {
            #kernel.auto_test(#queue, &[#(#sizes),*], &[#(#runtime::__private::scalar(&#scalars)),*])
        }

        /// Times each candidate schedule on these arguments, which it leaves as they were, and
        /// remembers the fastest for later launches.
        #runs tune(#on, #(#inputs),*) #tuned {
            #kernel.tune(#args)
        }

        /// The device memory that a launch on these arguments needs for temporaries.
        pub fn scratch_bytes(#on, #(#borrowed),*) #bytes {
            #kernel.scratch_bytes(#args)
        }
    })
}
