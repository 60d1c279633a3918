//! From the tokens of a `tensor!` block to Rust code.
//!
//! `parse` makes a syntax tree, `sums` writes out its implicit sums, `lower` turns it into an
//! IR block and a list of checks for rustc, and `emit` writes the call. It is a plain library,
//! apart from the proc macro, so that tests and the fuzzer can run it. Nothing here is a stable
//! interface.

#![forbid(unsafe_code)]

mod checked;
mod emit;
mod formula;
mod lower;
mod parse;
mod runs;
mod spelling;
mod sums;
mod syntax;
mod wording;

use proc_macro2::{Literal, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Error, Result};

use crate::formula::{Answers, Halt};

pub use checked::{Checked, TypeTerm};

/// Parses and checks a block.
pub fn check(block: TokenStream) -> Result<Checked> {
    check_with(TokenStream::new(), block)
}

/// Likewise for a block that calls these `formulas`, each of which may call those before it.
pub fn check_with(formulas: TokenStream, block: TokenStream) -> Result<Checked> {
    let as_error = |halt| match halt {
        Halt::Error(error) => error,
        Halt::Unknown(path, _) | Halt::Broken(path) => {
            Error::new_spanned(&path, format!("cannot find formula `{path}`"))
        }
    };
    let mut answers = Answers::default();
    for parse::Item { name, definition, .. } in parse::items(formulas)? {
        let parse = || parse::formula(definition.clone(), &answers).map_err(as_error);
        lower::check_definition(parse()?)?;
        let formula = parse()?.into();
        answers.formulas.insert(Literal::string(&name.to_string()).to_string(), Some(formula));
    }
    lower::lower(parse::parse(block, &answers).map_err(as_error)?)
}

/// Expands `[path to indicial] macro_name block` to code, or to one compile error. The answers of
/// the formulas that it calls come first.
pub fn expand(input: TokenStream) -> TokenStream {
    let (answers, rest) = Answers::split(input.clone());
    let mut tokens = rest.into_iter();
    let (Some(TokenTree::Group(root)), Some(TokenTree::Ident(name))) =
        (tokens.next(), tokens.next())
    else {
        return Error::new(Span::call_site(), "use this macro through the `indicial` crate")
            .into_compile_error();
    };
    let (root, tokens) = (root.stream(), tokens.collect());
    let expansion = match name.to_string().as_str() {
        "formula" => emit::formula::separate(tokens, &root).map_err(Halt::Error),
        "site" => parse::parse(tokens, &answers)
            .and_then(|program| Ok(emit::site(&lower::lower(program)?, &root))),
        "define" => emit::formula::define(tokens, &answers),
        _ => parse::parse(tokens, &answers).and_then(|program| {
            Ok(emit::emit(&lower::lower(program)?, emit::Macro::named(&name)?, &root)?)
        }),
    };
    expansion.unwrap_or_else(|halt| match halt {
        Halt::Error(error) => error.into_compile_error(),
        Halt::Unknown(path, key) => formula::request(&path, &key, &root, &input),
        Halt::Broken(path) => quote!(<#path>::HAS_A_MISTAKE),
    })
}

/// Expands `#[derive(Parameters)]`.
pub fn derive_parameters(item: TokenStream) -> TokenStream {
    emit::derive::parameters(item).unwrap_or_else(Error::into_compile_error)
}

/// Expands to `callback! { 0 UTerm; 1 UInt<UTerm, B1>; .. }`.
///
/// Rust cannot tell `Fixed<3>` from `Fixed<N>` except by listing the former, so these are the
/// unnamed sizes that `cargo check` compares: all up to 1024, and the round ones beyond.
pub fn with_tabled_sizes(callback: &TokenStream) -> TokenStream {
    let round = (1..=64).flat_map(|n| [256 * n, 1000 * n]).chain((11..=31).map(|n| 1usize << n));
    let mut sizes: Vec<usize> = (0..=1024).chain(round).chain([100_000, 1_000_000]).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let rows = sizes.into_iter().map(|size| {
        let bits = (0..usize::BITS - size.leading_zeros()).rev();
        let unsigned = bits.fold(quote!(UTerm), |high, bit| {
            if size >> bit & 1 == 1 { quote!(UInt<#high, B1>) } else { quote!(UInt<#high, B0>) }
        });
        let size = Literal::usize_unsuffixed(size);
        quote!(#size #unsigned;)
    });
    quote!(#callback! { #(#rows)* })
}
