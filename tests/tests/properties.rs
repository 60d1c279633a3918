//! The executor against the oracle, on generated programs.
//!
//! `INDICIAL_SEEDS=5000..6000` runs other seeds than the usual ones.

use indicial_oracle::{Verdict, compare};

fn check(points: usize, usual: std::ops::Range<u64>) {
    let chosen = std::env::var("INDICIAL_SEEDS").ok().map(|seeds| {
        let (start, end) = seeds.split_once("..").expect("INDICIAL_SEEDS is a range");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let pools = [1, 2, 3]
        .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let verdicts: Vec<_> = chosen
        .unwrap_or(usual)
        .map(|seed| pools[seed as usize % 3].install(|| compare(seed, points)))
        .collect();
    let mut failures: Vec<_> =
        verdicts.iter().filter_map(|verdict| verdict.clone().err()).collect();
    failures.sort_by_key(String::len);
    assert!(
        failures.is_empty(),
        "{} failed; the shortest:\n\n{}",
        failures.len(),
        failures[..failures.len().min(4)].join("\n\n")
    );
    let computed = verdicts.iter().filter(|verdict| **verdict == Ok(Verdict::Values)).count();
    assert!(
        computed * 4 >= verdicts.len() * 3,
        "only {computed} of {} programs ran to their end",
        verdicts.len()
    );
}

#[test]
fn small_programs_agree() {
    check(600, 0..4000);
}

/// These cross the thresholds for hoisting, blocking and tiling.
#[test]
fn medium_programs_agree() {
    check(20_000, 10_000..10_500);
}

/// These run on several threads, and split their folds.
#[test]
fn large_programs_agree() {
    check(400_000, 20_000..20_040);
}
