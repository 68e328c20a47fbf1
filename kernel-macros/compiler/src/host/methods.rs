//! The launcher's functions. Each only passes its arguments to the runtime.

use super::types::Types;
use kernel_ir::{Argument, ArrayKind, Field, Program, argument_name};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use std::collections::BTreeSet;

/// Functions named like the parameters. They hide the caller's constants and statics, which would
/// otherwise turn a parameter of the same name into a pattern.
pub fn shadows(program: &Program) -> TokenStream {
    let arrays = program.arrays.iter().filter(|array| array.is_argument());
    let names = arrays.map(|array| array.name.as_str());
    let names = names.chain(program.scalars.iter().map(|scalar| scalar.name.as_str()));
    let names = names.chain(program.sizes.iter().map(|size| program.vars.name(*size)));
    let names = names
        .map(argument_name)
        .chain(["queue", "outputs"])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(ident);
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
    scalars: Vec<TokenStream>,
    output_names: Vec<Ident>,
    /// The untyped arrays of the outputs.
    output_arrays: Vec<TokenStream>,
    output_types: Vec<TokenStream>,
}

/// Whether an array or a value is a whole argument, or the first part of one.
fn starts_argument(field: &Option<Field>) -> bool {
    field.as_ref().is_none_or(|field| field.number == 0)
}

/// `p.x[0]` for the value `p.x.0`.
fn place(name: &str) -> TokenStream {
    let whole = ident(argument_name(name));
    let steps = name.split('.').skip(1).map(|step| match step.parse::<usize>() {
        Ok(position) => quote!([#position]),
        Err(_) => {
            let field = ident(step);
            quote!(.#field)
        }
    });
    quote!(#whole #(#steps)*)
}

fn lists(types: &Types) -> Option<Lists> {
    let (runtime, program) = (types.runtime, &types.instances[0].spec.program);
    let mut lists = Lists::default();
    let size = |name: &Ident| quote!(#name: ::core::primitive::usize);
    let untyped = |array: &kernel_ir::Array| {
        let name = ident(argument_name(&array.name));
        match &array.field {
            Some(Field { number, .. }) => quote!(&#runtime::__private::raw(#name).field(#number)),
            None => quote!(#runtime::__private::raw(#name)),
        }
    };
    for argument in &program.arguments {
        let (value, arg) = match *argument {
            Argument::Array(id) => {
                let array = program.array(id);
                let (name, ty) = (ident(argument_name(&array.name)), types.array(id)?);
                let (mutable, raw) =
                    ((array.kind == ArrayKind::InPlace).then(|| quote!(mut)), untyped(array));
                if starts_argument(&array.field) {
                    lists.inputs.push(quote!(#name: &#mutable #ty));
                    lists.borrowed.push(quote!(#name: &#ty));
                }
                lists.args.push(quote!(#runtime::__private::Arg::Array(#raw)));
                continue;
            }
            Argument::Scalar(at) => {
                let scalar = &program.scalars[at];
                let (name, ty, place) =
                    (ident(argument_name(&scalar.name)), types.scalar(at)?, place(&scalar.name));
                let arg = quote!(#runtime::__private::scalar(&#place));
                lists.scalars.push(arg.clone());
                if !starts_argument(&scalar.field) {
                    lists.args.push(arg);
                    continue;
                }
                (quote!(#name: #ty), arg)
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
        let array = program.array(id);
        lists.output_arrays.push(untyped(array));
        if starts_argument(&array.field) {
            lists.output_names.push(ident(argument_name(&array.name)));
            lists.output_types.push(types.array(id)?);
        }
    }
    Some(lists)
}

/// `None` if the instances have no signature in common. With `unchecked` device code, whatever
/// runs the kernel on a device is an `unsafe fn`.
pub fn methods(types: &Types, unchecked: bool) -> Option<TokenStream> {
    let Lists {
        inputs,
        args,
        borrowed,
        values,
        scalars,
        output_names,
        output_arrays,
        output_types,
    } = lists(types)?;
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
            #kernel.launch_into(#args, &[#(#output_arrays),*])
        }

        /// Like `launch`, but evaluates the untransformed kernel on the host, slowly, and waits.
        pub fn reference(#on, #(#inputs),*) #arrays {
            #kernel.reference(#args) #typed
        }

        /// Compares a launch with `reference` on random arrays of these sizes, and times it.
        #runs auto_test(#on, #(#values),*) #tested {
            #kernel.auto_test(#queue, &[#(#sizes),*], &[#(#scalars),*])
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
