//! The executor against the oracle, on generated programs.
//!
//! `INDICIAL_SEEDS=5000..6000` runs other seeds than the usual ones.

use indicial_oracle::{compare, require_agreement};

fn check(points: usize, usual: std::ops::Range<u64>) {
    let pools = [1, 2, 3]
        .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    require_agreement(usual, |seed| {
        pools[seed as usize % 3].install(|| compare(seed, points, None))
    });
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
