//! The GPU against the oracle, on generated programs.

use indicial::__private::testing;
use indicial_oracle::{compare, compare_gradient, require_agreement};

use crate::support::gpu;

#[test]
fn small_programs_agree() {
    require_agreement(0..160, |seed| compare(seed, 600, Some(&gpu())));
}

/// These have tiled products, transposes and teams.
#[test]
fn medium_programs_agree() {
    require_agreement(10_000..10_040, |seed| compare(seed, 20_000, Some(&gpu())));
}

#[test]
fn large_programs_agree() {
    require_agreement(20_000..20_006, |seed| compare(seed, 400_000, Some(&gpu())));
}

#[test]
fn programs_agree_within_the_least_limits() {
    let cramped = testing::cramped(&gpu());
    require_agreement(30_000..30_024, |seed| compare(seed, 5_000, Some(&cramped)));
}

#[test]
fn gradients_match_the_cpu() {
    require_agreement(0..40, |seed| {
        compare_gradient(seed, [200, 8_000][seed as usize % 3 / 2], Some(&gpu()))
    });
}
