//! `formula!`: each definition becomes a macro that answers with it.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::Result;

use crate::formula::{Answers, Halt};
use crate::parse::{self, Item};

/// One expansion for each item, so that none waits for the formulas that another calls.
pub fn separate(items: TokenStream, root: &TokenStream) -> Result<TokenStream> {
    let items = parse::items(items)?;
    let each = items.iter().map(|item| match parse::recursion(item, &items) {
        Some(error) => broken(item, &error.into_compile_error()),
        None => {
            let (conditions, Item { attributes, visibility, definition, .. }) =
                (item.conditions(), item);
            quote! {
                #(#conditions)*
                #root::__private::expand! { [#root] define #(#attributes)* #visibility #definition }
            }
        }
    });
    Ok(each.collect())
}

/// Fails only to ask for a formula.
pub fn define(item: TokenStream, answers: &Answers) -> std::result::Result<TokenStream, Halt> {
    let Some(item) = parse::items(item)?.pop() else { return Ok(TokenStream::new()) };
    let checked = parse::formula(item.definition.clone(), answers)
        .and_then(|formula| Ok(crate::lower::check_definition(formula)?));
    let (earlier, definition) = (&answers.tokens, &item.definition);
    match checked {
        Ok(()) => Ok(answering(&item, &quote!(#earlier #definition))),
        Err(Halt::Error(error)) => Ok(broken(&item, &error.into_compile_error())),
        Err(Halt::Broken(path)) => Ok(broken(&item, &quote!(<#path>::HAS_A_MISTAKE))),
        Err(unknown) => Err(unknown),
    }
}

/// A type of the formula's name that is in error. Calls name it, and rustc then says nothing of them.
fn broken(item: &Item, error: &TokenStream) -> TokenStream {
    let Item { visibility, name, .. } = item;
    let (conditions, answer) = (item.conditions(), answering(item, &TokenStream::new()));
    quote!(#answer #(#conditions)* #[allow(warnings)] #visibility type #name = [(); #error];)
}

fn answering(item: &Item, answer: &TokenStream) -> TokenStream {
    let Item { attributes, visibility, name, .. } = item;
    // An exported macro lives at its crate's root, so its name must differ from every other.
    let mut hasher = DefaultHasher::new();
    format!("{:?} {:?} {answer}", Span::call_site(), name.span()).hash(&mut hasher);
    let hidden = format_ident!("__formula_{}_{:x}", name, hasher.finish());
    let export = matches!(visibility, syn::Visibility::Public(_)).then(|| quote!(#[macro_export]));
    let (conditions, misuse) = (
        item.conditions(),
        format!("`{name}!` is a formula, so call it in a block, such as `tensor!`"),
    );
    quote! {
        #(#conditions)*
        #[doc(hidden)]
        #[allow(non_local_definitions, unused_macros, clippy::crate_in_macro_def)]
        #export
        macro_rules! #hidden {
            (@ { $($expand:tt)* } { $($rest:tt)* }) => { $($expand)*! { @ { #answer } $($rest)* } };
            ($($other:tt)*) => { ::core::compile_error! { #misuse } };
        }
        #(#attributes)*
        #[doc(inline)]
        #[allow(unused_imports)]
        #visibility use #hidden as #name;
    }
}
