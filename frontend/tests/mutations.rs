//! Blocks with a few tokens changed must expand to Rust or to a compile error, and never panic.

mod support;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use proc_macro2::{Group, TokenStream, TokenTree};

const ROUNDS: u64 = 20_000;

/// Tokens that no valid block has.
const STRANGERS: &str = "_ fn Self grad r#as 'a \"s\" 'c' 0 1e999 1.5u8 () [] {} .. ? # $ ^ => \
    9223372036854775807 170141183460469231731687303715884105727";

fn blocks() -> Vec<TokenStream> {
    include_str!("support/blocks.txt").lines().map(|line| line.parse().unwrap()).collect()
}

/// Every token and group, at any depth.
fn all_trees(tokens: TokenStream) -> Vec<TokenTree> {
    let with_contents = |token: TokenTree| {
        let inner =
            if let TokenTree::Group(group) = &token { group.stream() } else { TokenStream::new() };
        std::iter::once(token).chain(all_trees(inner))
    };
    tokens.into_iter().flat_map(with_contents).collect()
}

fn mutate(tokens: TokenStream, pool: &[TokenTree], rng: &mut Rng) -> TokenStream {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    if tokens.is_empty() {
        return pool[rng.usize(..pool.len())].clone().into();
    }
    let (at, other) = (rng.usize(..tokens.len()), rng.usize(..tokens.len()));
    match (&tokens[at], rng.u8(..8)) {
        (TokenTree::Group(group), _) if rng.u8(..4) > 0 => {
            tokens[at] = Group::new(group.delimiter(), mutate(group.stream(), pool, rng)).into();
        }
        (_, 0) => drop(tokens.remove(at)),
        (_, 1) => tokens.swap(at, other),
        (token, 2) => tokens.insert(other, token.clone()),
        // As a fragment of `macro_rules!` arrives.
        (_, 3) => {
            let inner = tokens.drain(at.min(other)..=at.max(other)).collect();
            tokens.insert(at.min(other), Group::new(proc_macro2::Delimiter::None, inner).into());
        }
        (_, 4) => tokens[at] = pool[rng.usize(..pool.len())].clone(),
        // A token of the same kind often parses, and so reaches the later passes.
        (token, _) => {
            let kind = std::mem::discriminant(token);
            let mut drawn = std::iter::repeat_with(|| &pool[rng.usize(..pool.len())]);
            tokens[at] = drawn.find(|new| std::mem::discriminant(*new) == kind).unwrap().clone();
        }
    }
    tokens.into_iter().collect()
}

#[test]
fn the_seeds_are_valid() {
    for block in blocks() {
        support::expand("tensor", &block).unwrap_or_else(|(error, _)| panic!("{block}: {error}"));
    }
}

#[test]
fn mutated_blocks_give_code_or_an_error() {
    let blocks = blocks();
    let pool = all_trees(blocks.iter().cloned().chain(STRANGERS.parse()).collect());
    let (mut accepted, mut failures) = (0, Vec::new());
    let mut seen = HashSet::new();
    for seed in 0..ROUNDS {
        let rng = &mut Rng::with_seed(seed);
        let mut block = blocks[rng.usize(..blocks.len())].clone();
        for _ in 0..rng.u8(1..=4) {
            block = mutate(block, &pool, rng);
        }
        if !seen.insert(block.to_string()) {
            continue;
        }
        let name = rng.choice(["tensor", "try_tensor", "explain", "view", "try_view"]).unwrap();
        if let Ok(checked) = indicial_frontend::check(block.clone()) {
            failures.extend(checked.block.verify().err().map(|fault| format!("{block}: {fault}")));
        }
        match catch_unwind(AssertUnwindSafe(|| support::expand(name, &block))) {
            Ok(outcome) => accepted += u64::from(outcome.is_ok()),
            Err(_) => failures.push(format!("seed {seed}: {name}!({block})")),
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(accepted > ROUNDS / 50, "only {accepted} blocks reached the code generator");
}
