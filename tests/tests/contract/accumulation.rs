//! Sums outside `sum`: those of `cumsum`, of compound writes and of gradients never stall.

use half::{bf16, f16};
use indicial::{explain, tensor};
use ndarray::{Array1, Array2};
use num_complex::Complex;

use crate::support::*;

const MANY: usize = 18_000_000;

#[test]
fn a_gradient_counts_every_equal_id() {
    each!(T in floats {
        // A small table has partial sums, and a large one an accumulator for each id.
        for (rows, count) in [(3, 1024), (5000, 1024), (700, 2048), (5000, 2048)] {
            for table in layouts(rows, 2, |_, _| T::of(1)) {
                let ids = vec![2; count];
                let by_table = tensor!(let loss = sum[n, d](table[ids[n], d]); grad(loss, table));
                let wanted = crate::support::table(rows, 2, |row, _| if row == 2 { count } else { 0 });
                assert_eq!(by_table.to_vec(), wholes::<T>(wanted));
            }
        }
    });
}

#[test]
fn a_gradient_adds_its_parts_unrounded() {
    let (w, large, one) = ([bf16::ONE], bf16::from_f32(256.0), bf16::ONE);
    let whole = tensor! {
        let loss = sum[i](w[i] * one + w[i] * large + w[i] * one + w[i] * one + w[i] * one);
        grad(loss, w)
    };
    let scattered = tensor! {
        let loss = w[0] * one + w[0] * large + w[0] * one + w[0] * one + w[0] * one;
        grad(loss, w)
    };
    assert_eq!([whole[[0]], scattered[[0]]], [bf16::from_f32(260.0); 2]);
}

#[test]
fn overlapping_windows_of_halves_add_up() {
    each!(T in [f16, bf16] {
        let ones = vec![T::ONE; 512];
        for mut y in strides(1023, |_| T::ZERO) {
            tensor!(y[i + k] += ones[i] * ones[k];);
            assert_eq!(y.to_vec(), wholes::<T>((0..1023).map(|at| at.min(1022 - at) + 1)));
        }
    });
}

#[test]
fn a_few_halves_are_rounded_once() {
    for bins in [1, 5000] {
        let (mut y, ids, x) = (vec![bf16::from_f32(256.0); bins], [0; 4], [bf16::ONE; 4]);
        tensor!(y[ids[n]] += x[n];);
        assert_eq!(y[0].to_f32(), 260.0);

        let (mut y, x) = (vec![f16::ONE; bins], [1024.0, 1024.0, 0.125, 0.125].map(f16::from_f32));
        tensor!(y[ids[n]] *= x[n];);
        assert_eq!(y[0].to_f32(), 16384.0, "the product overflows `f16` on the way");
    }
}

#[test]
fn a_long_running_sum_does_not_stall() {
    let ones = vec![1.0_f32; MANY];
    assert_eq!(tensor!([i] = cumsum[i](ones[i]))[[MANY - 1]], MANY as f32);
}

#[test]
fn a_crowded_bin_does_not_stall() {
    let (ones, ids) = (vec![1.0_f32; MANY], vec![1_u8; MANY]);
    for bins in [2, 100_000] {
        let mut h = vec![0.0_f32; bins];
        tensor!(h[ids[n]] += ones[n];);
        assert_eq!(h[..2], [0.0, MANY as f32]);
    }
}

#[test]
fn small_terms_reach_a_large_total() {
    for (bins, count) in [(2, 1000), (2, 4000), (3000, 4000), (9000, 4000)] {
        let ids = vec![1; count];
        let (mut single, mut double) = (vec![2f32.powi(24); bins], vec![2f64.powi(53); bins]);
        let (mut pair, one) =
            (vec![Complex::new(2f64.powi(53), 0.0); bins], Complex::new(1.0, 1.0));
        tensor!(single[ids[n]] += 1; double[ids[n]] -= -1; pair[ids[n]] += one;);
        assert_eq!(single[1] - single[0], count as f32);
        assert_eq!(double[1] - double[0], count as f64);
        assert_eq!(pair[1] - pair[0], one * count as f64);
    }
}

#[test]
fn a_long_sum_keeps_infinities_and_leaves_other_bins_alone() {
    for bins in [4, 2000, 9000] {
        let ids: Vec<_> = (0..3000).map(|n| n % 2).collect();
        let x = Array1::from_shape_fn(3000, |n| if n == 7 { f64::INFINITY } else { 1.0 });
        let mut y = vec![-0.0; bins];
        y[3] = f64::NAN;
        tensor!(y[ids[n]] += x[n];);
        assert_near(&y[..4], &[1500.0, f64::INFINITY, 0.0, f64::NAN], 0.0);
        assert!(y[2].is_sign_negative());
        assert_eq!(tensor!([n] = cumsum[n](x[n]))[[2999]], f64::INFINITY);
    }
}

#[test]
fn a_sparse_update_needs_no_copy_of_its_target() {
    let (mut table, ids) = (Array2::<f32>::zeros((100_000, 64)), vec![5; 2000]);
    let plan = explain!(table[ids[n], d] += 1;);
    assert!(plan.scratch_bytes() < 4 * table.len() / 8, "{plan}");
}
