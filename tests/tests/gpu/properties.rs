//! The GPU against the oracle, on generated programs.

use indicial::__private::testing;
use indicial_oracle::{
    compare, compare_control, compare_control_gradient, compare_control_idiom, compare_gradient,
    compare_idiom, compare_quantised, compare_sum, compare_tape, require_agreement,
};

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
fn idioms_agree() {
    require_agreement(70_000..70_050, |seed| compare_idiom(seed, 700, Some(&gpu())));
}

#[test]
fn quantised_products_agree() {
    require_agreement(75_000..75_018, |seed| compare_quantised(seed, 5_000, Some(&gpu())));
}

#[test]
fn ranges_and_loops_agree() {
    require_agreement(80_000..80_040, |seed| compare_control(seed, 500, Some(&gpu())));
    require_agreement(85_000..85_080, |seed| compare_control_idiom(seed, 700, Some(&gpu())));
    require_agreement(90_000..90_012, |seed| compare_control_gradient(seed, 150, Some(&gpu())));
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

/// Each program gets the smallest buffers that it can run with.
#[test]
fn programs_agree_when_tensors_lie_in_several_buffers() {
    let is_refusal = |report: &String| {
        ["is too large for", "buffers in a kernel"].iter().any(|cause| report.contains(cause))
    };
    let gpus: Vec<_> = (6..20).map(|bits| testing::with_small_buffers(&gpu(), 1 << bits)).collect();
    require_agreement(40_000..40_024, |seed| {
        let mut outcomes = gpus.iter().map(|gpu| compare(seed, 2_000, Some(gpu)));
        outcomes.find(|outcome| !outcome.as_ref().is_err_and(is_refusal)).unwrap()
    });
}

#[test]
fn gradients_match_the_cpu() {
    require_agreement(0..40, |seed| {
        compare_gradient(seed, [200, 8_000][seed as usize % 3 / 2], Some(&gpu()))
    });
}

#[test]
fn sums_are_accurate() {
    require_agreement(0..80, |seed| {
        compare_sum(seed, [1500, 40_000][seed as usize % 2], Some(&gpu()))
    });
}

#[test]
fn gradients_through_a_tape_match_central_differences() {
    require_agreement(0..12, |seed| compare_tape(seed, 150, Some(&gpu())));
}

#[test]
fn programs_agree_with_two_words_for_each_long_integer() {
    let short = testing::altered(&gpu(), |limits| limits.types.retain(|ty| ty.bytes() < 8));
    let ran = std::sync::atomic::AtomicUsize::new(0);
    require_agreement(50_000..50_090, |seed| {
        let compare = if seed % 3 == 0 { compare_idiom } else { compare };
        match compare(seed, 600, Some(&short)) {
            Err(report) if report.contains("does not support `f64`") => compare(seed, 600, None),
            outcome => {
                outcome.inspect(|_| _ = ran.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
            }
        }
    });
    assert!(ran.into_inner() >= 5);
}
