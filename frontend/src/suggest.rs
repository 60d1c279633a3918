//! The nearest known name to a misspelt one.

/// The candidate that the fewest edits turn `name` into.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> &'a str {
    let distance = |candidate: &&str| {
        let shared = name.chars().zip(candidate.chars()).take_while(|(a, b)| a == b).count();
        (strsim::damerau_levenshtein(name, candidate), std::cmp::Reverse(shared))
    };
    candidates.into_iter().min_by_key(distance).unwrap_or_default()
}
