//! Internal to `kernel-runtime`, with no stable interface: the procedural half of its `kernel!`.

#![forbid(unsafe_code)]

use proc_macro::TokenStream;

/// Takes the path of `kernel-runtime` as one token, then what the user wrote.
#[doc(hidden)]
#[proc_macro]
pub fn compile(input: TokenStream) -> TokenStream {
    let mut input = input.into_iter();
    let runtime: TokenStream = input.by_ref().take(1).collect();
    kernel_compiler::host::expand(runtime.into(), input.collect::<TokenStream>().into()).into()
}
