//! The pieces of error messages that several passes share.

use std::fmt::Display;

use proc_macro2::Span;
use syn::Error;

pub const NOT_A_POWER: &str = "`^` is not a power: write `pow(x, y)` or `square(x)`";

/// The candidate that `name` is a slip of the keyboard away from, if there is one.
pub fn near_spelling<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let name = name.to_lowercase();
    let most_edits = [0, 0, 0, 1, 1, 1, 1, 1].get(name.chars().count()).copied().unwrap_or(2);
    let ranked = candidates.into_iter().map(|candidate| {
        let shared = name.chars().zip(candidate.chars()).take_while(|(a, b)| a == b).count();
        (strsim::damerau_levenshtein(&name, candidate), std::cmp::Reverse(shared), candidate)
    });
    ranked.min().filter(|(edits, ..)| *edits <= most_edits).map(|(.., candidate)| candidate)
}

/// The error for passing one of `indicial_ir::limits`.
pub fn too_many(span: Span, whole: &str, limit: usize, things: &str) -> Error {
    Error::new(span, format!("{whole} may have at most {limit} {things}"))
}

/// `1 axis`, `2 axes`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The items, separated by commas.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
