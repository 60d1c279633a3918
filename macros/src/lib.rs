//! The procedural half of indicial's macros. Use them through the `indicial` crate.

#![forbid(unsafe_code)]

use proc_macro::TokenStream;

/// Expands `[path to indicial] macro_name block`.
#[proc_macro]
pub fn expand(input: TokenStream) -> TokenStream {
    indicial_frontend::expand(input.into()).into()
}

/// Calls the named macro with every size that `cargo check` can compare.
#[proc_macro]
pub fn with_tabled_sizes(callback: TokenStream) -> TokenStream {
    indicial_frontend::with_tabled_sizes(&callback.into()).into()
}

/// Implements `Parameters` for a struct that has one `Device` parameter.
#[proc_macro_derive(Parameters, attributes(parameters))]
pub fn parameters(item: TokenStream) -> TokenStream {
    indicial_frontend::derive_parameters(item.into()).into()
}
