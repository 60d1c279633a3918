//! The executor against the oracle, on generated programs.
//!
//! `INDICIAL_SEEDS=5000..6000` runs other seeds than the usual ones, and `INDICIAL_SHARE=4` a
//! quarter of those.

use std::ops::Range;

use indicial::Gpu;
use indicial_oracle::{
    Verdict, compare, compare_control, compare_control_gradient, compare_control_idiom,
    compare_drifting_sum, compare_formulas, compare_gradient, compare_idiom, compare_pairwise,
    compare_quantised, compare_reuse, compare_stencil, compare_sum, compare_tape,
    on_smaller_machine, require_agreement, sweep_memory,
};

type Comparison = fn(u64, usize, Option<&Gpu>) -> Result<Verdict, String>;

fn check(compare: Comparison, points: usize, usual: Range<u64>) {
    check_shrunk(compare, points, usual, |_| 0);
}

fn check_shrunk(compare: Comparison, points: usize, usual: Range<u64>, halvings: fn(u64) -> u32) {
    let pools = [1, 2, 3]
        .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    require_agreement(usual, |seed| {
        pools[seed as usize % 3]
            .install(|| on_smaller_machine(1 << halvings(seed), || compare(seed, points, None)))
    });
}

#[test]
fn small_programs_agree() {
    check(compare, 600, 0..4000);
}

/// These cross the thresholds for hoisting, blocking and tiling.
#[test]
fn medium_programs_agree() {
    check(compare, 20_000, 10_000..10_500);
}

/// These run on several threads, and split their reductions.
#[test]
fn large_programs_agree() {
    check(compare, 400_000, 20_000..20_040);
}

/// On a smaller machine, these stream, take turns on slices and merge, as huge ones do.
#[test]
fn programs_agree_when_planned_as_if_huge() {
    check_shrunk(compare, 3000, 30_000..31_000, |seed| 10 + seed as u32 % 11);
}

#[test]
fn gradients_match_central_differences_when_planned_as_if_huge() {
    check_shrunk(compare_gradient, 2000, 30_000..30_300, |seed| 10 + seed as u32 % 11);
}

/// These are short of memory, so they are sliced and merged, with sums that carry on.
#[test]
fn pairwise_programs_agree_when_planned_as_if_huge() {
    check_shrunk(compare_pairwise, 1200, 60_000..60_400, |seed| 10 + seed as u32 % 7);
}

/// These reach the passes and the accesses that look for one shape of block.
#[test]
fn idioms_agree() {
    check_shrunk(compare_idiom, 700, 70_000..71_500, |seed| seed as u32 % 17);
}

#[test]
fn quantised_products_agree() {
    check_shrunk(compare_quantised, 20_000, 75_000..75_600, |seed| [0, 3, 5, 8][seed as usize % 4]);
}

/// The first has a shift that differs by row, beside interleaved words. The second picks words that overlap.
#[test]
fn rare_quantised_products_agree() {
    check_shrunk(compare_quantised, 20_000, 302_410..302_411, |_| 5);
    check_shrunk(compare_quantised, 20_000, 334_389..334_390, |_| 3);
}

/// Its rows choose matrices beyond a padded axis.
#[test]
fn rare_grouped_rows_agree() {
    check_shrunk(compare, 3000, 70_585..70_586, |seed| 10 + seed as u32 % 11);
}

/// It writes at a gathered position that simplifies to a counted index, and so may leave its axis.
#[test]
fn rare_reused_scatters_agree() {
    check(compare_reuse, 1500, 70_646..70_647);
    check_shrunk(compare_reuse, 3000, 70_646..70_647, |seed| 2 + seed as u32 % 8);
}

/// For seed 71,173 the generator draws a constant, empty range for a `max`.
#[test]
fn rare_empty_ranges_agree() {
    check_shrunk(compare_control, 500, 71_170..71_180, |seed| seed as u32 % 2 * (seed as u32 % 17));
}

#[test]
fn ranges_and_loops_agree() {
    check_shrunk(compare_control, 500, 80_000..82_000, |seed| seed as u32 % 2 * (seed as u32 % 17));
}

#[test]
fn idioms_with_ranges_and_loops_agree() {
    check_shrunk(compare_control_idiom, 900, 85_000..86_500, |seed| seed as u32 % 17);
}

/// These cross blocks of steps and of lanes.
#[test]
fn large_ranges_and_loops_agree() {
    check_shrunk(compare_control_idiom, 6000, 87_000..87_080, |seed| seed as u32 % 5);
    check(compare_control, 20_000, 88_000..88_040);
}

/// These overflow the caches, and so take several steps on one band at a time.
#[test]
fn large_stencils_agree_when_planned_as_if_huge() {
    check_shrunk(compare_stencil, 200_000, 89_000..89_200, |seed| 8 + seed as u32 % 4);
}

#[test]
fn gradients_through_ranges_and_loops_match_central_differences() {
    check_shrunk(compare_control_gradient, 150, 90_000..90_600, |seed| {
        seed as u32 % 2 * (seed as u32 % 17)
    });
}

#[test]
fn programs_agree_when_they_are_reused_for_other_lengths_and_offsets() {
    check(compare_reuse, 1500, 40_000..41_000);
    check_shrunk(compare_reuse, 3000, 41_000..41_300, |seed| 2 + seed as u32 % 8);
}

#[test]
fn large_scratch_stays_within_the_budget_unless_the_plan_says_why() {
    let sweeps = (50_000..50_300)
        .map(|seed| sweep_memory(seed, 6000).unwrap_or_else(|report| panic!("{report}")));
    let (spared, excused) =
        sweeps.fold((0, 0), |all, own| (all.0 + own.spared, all.1 + own.excused));
    assert!(
        spared > 50 && excused > 50,
        "the sweep crossed too few thresholds: {spared}, {excused}"
    );
}

#[test]
fn gradients_through_a_tape_match_central_differences() {
    check_shrunk(compare_tape, 150, 0..300, |seed| seed as u32 % 3 / 2 * (seed as u32 % 17));
}

#[test]
fn calls_of_formulas_agree_with_programs_written_out() {
    check(compare_formulas, 400, 0..600);
}

#[test]
fn small_gradients_match_central_differences() {
    check(compare_gradient, 200, 0..600);
}

#[test]
fn large_gradients_match_central_differences() {
    check(compare_gradient, 30_000, 10_000..10_100);
}

#[test]
fn short_sums_are_accurate() {
    check(compare_sum, 1500, 0..600);
}

#[test]
fn large_sums_are_accurate() {
    check(compare_sum, 30_000, 10_000..10_200);
}

#[test]
fn sums_are_accurate_when_planned_as_if_huge() {
    check_shrunk(compare_sum, 4000, 30_000..30_200, |seed| 10 + seed as u32 % 11);
}

/// The tolerance is of use only if it fails an executor that rounds after each term.
#[test]
fn large_sums_that_drift_are_caught() {
    let mut reports = (10_000..10_200).filter_map(|seed| compare_drifting_sum(seed, 30_000).err());
    let mut uncaught = vec![
        ("cumsum", "`f32` element"),
        ("cumsum", "`f64` element"),
        ("y[ids[n]]", "`f32` element"),
        ("y[ids[n]]", "`f64` element"),
        ("y[ids[n]", "`bf16` element"),
        ("y[ids[n]", "`f16` element"),
        ("y[n + k] +=", "f16` element"),
        ("grad(", "`f32` element"),
    ];
    while let Some(report) = reports.next().filter(|_| !uncaught.is_empty()) {
        uncaught.retain(|(form, element)| !(report.contains(form) && report.contains(element)));
    }
    assert_eq!(uncaught, []);
}
