//! How a case ended, and what a run of many cases must show.

use std::collections::HashSet;

/// What a case turned out to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Both gave the same values.
    Values,
    /// Both stopped at the same statement.
    Fault,
    /// It calls Rust or needs `f64` trigonometry, and the GPU said that it cannot run that.
    Refused,
    /// Its loss has no derivative that finite differences could find.
    Rough,
}

/// Whether the error is that of a refused case.
pub fn is_refusal(error: &str) -> bool {
    ["only on the CPU", "in `f64` precision"].iter().any(|cause| error.contains(cause))
}

/// One in how many cases to run, which `INDICIAL_SHARE` raises for a slow executor.
pub fn share() -> usize {
    std::env::var("INDICIAL_SHARE")
        .map_or(1, |share| share.parse().expect("INDICIAL_SHARE is a number"))
}

/// Panics unless every seed agrees and most give values. `INDICIAL_SEEDS` overrides the `usual`.
pub fn require_agreement(
    usual: std::ops::Range<u64>,
    compare: impl Fn(u64) -> Result<Verdict, String>,
) {
    let chosen = std::env::var("INDICIAL_SEEDS").ok().map(|seeds| {
        let ends = seeds
            .split_once("..")
            .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        ends.expect("INDICIAL_SEEDS is a range")
    });
    let seeds = chosen.unwrap_or(usual);
    let verdicts: Vec<_> =
        seeds.clone().take(seeds.count().div_ceil(share())).map(compare).collect();
    let mut failures: Vec<_> =
        verdicts.iter().filter_map(|verdict| verdict.clone().err()).collect();
    failures.sort_by_key(String::len);
    let (count, mut causes) = (failures.len(), HashSet::new());
    failures.retain(|report| {
        let words = report.lines().take(1).flat_map(|line| line.split(' '));
        causes
            .insert(words.filter(|word| word.chars().all(char::is_alphabetic)).collect::<String>())
    });
    let shown = failures[..failures.len().min(8)].join("\n\n");
    assert!(count == 0, "{count} failed; the shortest for each cause:\n\n{shown}");
    let computed = verdicts.iter().filter(|verdict| **verdict == Ok(Verdict::Values)).count();
    assert!(
        computed * 4 >= verdicts.len() * 3,
        "only {computed} of {} programs ran to their end",
        verdicts.len()
    );
}
