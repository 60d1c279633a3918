//! A cluster against the oracle, on generated programs. Their operands are split along any axis,
//! into parts that may be uneven or empty.

use std::ops::Range;

use indicial::{Cluster, Gpu};
use indicial_oracle::{
    Verdict, compare, compare_control, compare_control_gradient, compare_control_idiom,
    compare_gradient, compare_idiom, compare_pairwise, compare_quantised, compare_stencil,
    compare_sum, compare_tape, on_cluster, require_agreement,
};
use mpi::traits::Communicator;

use crate::counter::counted;
use crate::support::on_processes;

type Comparison = fn(u64, usize, Option<&Gpu>) -> Result<Verdict, String>;

/// Each size of job takes seeds of its own.
fn check(compare: Comparison, points: usize, seeds: Range<u64>) {
    on_processes(&[1, 2, 3, 5], |world| {
        let (cluster, processes) = (Cluster::new(world).unwrap(), world.size() as u64);
        let start = seeds.start + 1000 * processes;
        let count = (seeds.end - seeds.start).div_ceil([4, 1, 1, 2][processes.min(4) as usize - 1]);
        let all = || require_agreement(start..start + count, |seed| compare(seed, points, None));
        let ((), sent) = counted(|| on_cluster(&cluster, processes as usize, all));
        assert!(
            processes == 1 || count < 80 || sent.messages.min(sent.all_reduces) > 0,
            "{sent:?}"
        );
    });
}

#[test]
fn small_programs_agree() {
    check(compare, 600, 0..200);
}

#[test]
fn medium_programs_agree() {
    check(compare, 10_000, 10_000..10_020);
}

#[test]
fn idioms_agree() {
    check(compare_idiom, 700, 70_000..70_060);
}

#[test]
fn pairwise_programs_agree() {
    check(compare_pairwise, 1200, 60_000..60_020);
}

#[test]
fn quantised_products_agree() {
    check(compare_quantised, 5000, 75_000..75_012);
}

#[test]
fn ranges_and_loops_agree() {
    check(compare_control, 500, 80_000..80_100);
}

/// A process that has none of a write's rows still checks the bounds of its other indices.
#[test]
fn rare_ranges_agree() {
    check(compare_control, 500, 78_647..78_648);
}

#[test]
fn idioms_with_ranges_and_loops_agree() {
    check(compare_control_idiom, 700, 85_000..85_080);
}

#[test]
fn stencils_agree() {
    check(compare_stencil, 4000, 89_000..89_020);
}

#[test]
fn sums_are_accurate() {
    check(compare_sum, 1500, 0..40);
}

#[test]
fn gradients_match_central_differences() {
    check(compare_gradient, 200, 0..20);
}

#[test]
fn gradients_through_ranges_and_loops_match_central_differences() {
    check(compare_control_gradient, 150, 90_000..90_012);
}

#[test]
fn gradients_through_a_tape_match_central_differences() {
    check(compare_tape, 150, 0..12);
}
