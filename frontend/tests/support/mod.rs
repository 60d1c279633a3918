//! What must hold of every expansion. The fuzz target shares this file.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};

/// Expands `name!(block)`, and gives its compile error's text and span if it has one.
///
/// Panics unless the expansion is Rust or a single error.
pub fn expand(name: &str, block: &TokenStream) -> Result<(), (String, Span)> {
    let name = format_ident!("{name}");
    let code = indicial_frontend::expand(quote!([indicial] #name #block));
    if let Some(TokenTree::Group(_)) = code.clone().into_iter().next() {
        if let Err(error) = syn::parse2::<syn::Expr>(code) {
            // What is in braces or a macro's fragment is the user's Rust, and rustc reports a
            // mistake in it.
            assert!(has_bad_rust(block.clone()), "`{block}` is not made into Rust: {error}");
        }
        return Ok(());
    }
    let error: syn::Macro = syn::parse2(code).expect("one error");
    if error.tokens.to_string().starts_with('@') {
        // It asks for a formula.
        return Ok(());
    }
    assert_eq!(error.path.segments.last().expect("a path").ident, "compile_error");
    let message: syn::LitStr = error.parse_body().expect("a message");
    Err((message.value(), message.span()))
}

fn has_bad_rust(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| {
        let TokenTree::Group(group) = &token else { return false };
        let is_bad = match group.delimiter() {
            Delimiter::Brace => syn::parse2::<syn::Block>(token.clone().into()).is_err(),
            Delimiter::None => syn::parse2::<syn::Expr>(group.stream()).is_err(),
            _ => false,
        };
        is_bad || has_bad_rust(group.stream())
    })
}
