//! The timing of a product's tiles, on a made-up clock.

use std::time::Duration;

use half::f16;
use indicial::__private::testing::{self, Watch};
use indicial::{Gpu, explain, tensor, try_tensor};

use crate::support::{Matrix, assert_fails, assert_near, gpu, random, same};

/// A card that has met no product yet and times even the least, with what each of its first
/// shaders takes in microseconds.
fn timing(gpu: &Gpu, costs: &[u64]) -> (Gpu, &'static Watch) {
    let eager = testing::altered(gpu, |limits| limits.least_timed = Some(0));
    let (gpu, watch) = testing::watching(&eager);
    watch.record().costs = costs.iter().copied().map(Duration::from_micros).collect();
    (gpu, watch)
}

/// Costs at which one of so many shaders is the fastest.
fn favouring(winner: usize, count: usize) -> Vec<u64> {
    (0..count).map(|own| if own == winner { 70_000 } else { 90_000 }).collect()
}

fn last_launched(watch: &Watch) -> usize {
    *watch.record().launched.last().unwrap()
}

/// A product with three candidates, checked against the CPU's.
fn multiply(gpu: &Gpu) {
    let (a, b): (Matrix, Matrix) = (random([130, 20]), random([20, 150]));
    same!(*gpu, 0.0, [a, b], [i, j] = a[i, k] * b[k, j]);
}

#[test]
fn every_tile_gives_the_same_bits() {
    // Sums of these round at each term, so another order would show.
    let inexact = |shape| Matrix::from_fn(shape, |[i, j]| ((31 * i + 17 * j) as f32).sin());
    let (x, w) = (inexact([1030, 37]), inexact([37, 900]));
    let (short_x, short_w) = (tensor!([i, k] = x[i, k] as f16), tensor!([k, j] = w[k, j] as f16));
    let cores = testing::with_tensor_cores(&gpu());
    let plain = |gpu: &Gpu| {
        let (x, w) = (x.to_device(gpu), w.to_device(gpu));
        tensor!([i, j] = relu(x[i, k] * w[k, j]) - x[i, 0]).to_vec()
    };
    let on_cores = |gpu: &Gpu| {
        let (x, w) = (short_x.to_device(gpu), short_w.to_device(gpu));
        tensor!([i, j] = (x[i, k] * w[k, j]) as f32).to_vec()
    };
    let min_plus = |gpu: &Gpu| {
        let (x, w) = (x.to_device(gpu), w.to_device(gpu));
        tensor!([i, j] = min[k](x[i, k] + w[k, j])).to_vec()
    };
    let check = |run: &dyn Fn(&Gpu) -> Vec<f32>, tiles: usize, on_cpu: Matrix| {
        let won_by = |winner| {
            let (gpu, watch) = timing(&cores, &favouring(winner, tiles));
            let values = run(&gpu);
            let shaders = watch.record().shaders.len();
            assert_eq!((last_launched(watch), shaders), (winner, tiles));
            values
        };
        let first = won_by(0);
        assert_near(&first, &on_cpu.to_vec(), 2e-3, "the first tile");
        for rival in 1..tiles {
            let is_same = |(a, b): (f32, &f32)| a.to_bits() == b.to_bits();
            assert!(won_by(rival).into_iter().zip(&first).all(is_same), "tile {rival}");
        }
    };
    check(&plain, 4, tensor!([i, j] = relu(x[i, k] * w[k, j]) - x[i, 0]));
    // On tensor cores, the largest tile takes 36 KB of shared memory.
    let has_room = testing::limits(&cores).resident_bytes >= 36 << 10;
    check(
        &on_cores,
        3 + usize::from(has_room),
        tensor!([i, j] = (short_x[i, k] * short_w[k, j]) as f32),
    );
    check(&min_plus, 4, tensor!([i, j] = min[k](x[i, k] + w[k, j])));
}

#[test]
fn a_winner_serves_later_calls_and_other_call_sites() {
    let (gpu, watch) = timing(&gpu(), &[500, 400, 300]);
    let ones = |shape| Matrix::<f32>::ones(shape).to_device(&gpu);
    let (a, b, taller, tallest) =
        (ones([130, 20]), ones([20, 150]), ones([134, 20]), ones([330, 20]));
    let counts = || {
        let record = watch.record();
        [record.launches.len(), record.allocations, record.waits]
    };
    let product = |a: &Matrix<f32, Gpu>| tensor!([i, j] = a[i, k] * b[k, j]);
    product(&a);
    let [launches, allocations, waits] = counts();
    assert!(launches > 3 && waits > 3);
    product(&a);
    tensor!([row, column] = a[row, term] * b[term, column]);
    assert_eq!(counts(), [launches + 2, allocations, waits]);
    assert_eq!(watch.record().launched[launches - 1..], [2; 3]);

    // Only other numbers of tiles are timed again.
    product(&taller);
    assert_eq!(counts()[2], waits);
    product(&tallest);
    assert!(counts()[2] > waits);
}

#[test]
fn a_rival_must_win_by_more_than_noise() {
    for (costs, winner) in [([1000, 990, 1200], 0), ([1000, 950, 960], 1), ([0, 0, 0], 0)] {
        let (gpu, watch) = timing(&gpu(), &costs);
        multiply(&gpu);
        assert_eq!(last_launched(watch), winner);
    }
}

#[test]
fn a_slow_product_has_one_trial_of_each_tile() {
    let (gpu, watch) = timing(&gpu(), &[300_000, 200_000, 400_000]);
    multiply(&gpu);
    assert_eq!(watch.record().launched, [0, 1, 2, 1]);
}

#[test]
fn trials_leave_a_tensor_that_is_updated_in_place_alone() {
    let (a, b, start): (Matrix, Matrix, Matrix) =
        (random([130, 20]), random([20, 150]), random([130, 150]));
    let wanted = tensor!([i, j] = start[i, j] + sum[k](a[i, k] * b[k, j]));
    // With small buffers, the tensor lies in three.
    for card in [gpu(), testing::with_small_buffers(&gpu(), 32_000)] {
        let (gpu, watch) = timing(&card, &favouring(1, 3));
        let (a, b, mut sums) = (a.to_device(&gpu), b.to_device(&gpu), start.to_device(&gpu));
        tensor!(sums[i, j] += a[i, k] * b[k, j];);
        assert_eq!(watch.record().launched, [0, 1, 2, 1], "the product itself does the update");
        assert!(sums.to_cpu() == wanted);
    }
}

#[test]
fn a_product_in_a_loop_is_timed_once() {
    let (gpu, watch) = timing(&gpu(), &[]);
    let (start, w): (Matrix, Matrix) = (random([130, 100]), random([100, 100]));
    let waits = [0, 1].map(|_| {
        let before = watch.record().waits;
        same!(gpu, 1e-3, [start, w],
            let mut h[i, j] = start[i, j];
            for t in 0..3 { h[i, j] = sum[k](h[i, k] * w[k, j]) / 16 + t as f32; }
            h
        );
        watch.record().waits - before
    });
    // One download; and at first a wait to start, and one for each of 3 tiles in each of 4 rounds.
    assert_eq!(waits, [1 + 1 + 3 * 4, 1]);
}

#[test]
fn only_the_failure_of_every_tile_fails_the_block() {
    for (refused, winner) in [(&[2][..], 1), (&[0], 2), (&[0, 2], 1), (&[1, 2], 0)] {
        let (gpu, watch) = timing(&gpu(), &[90_000, 80_000, 70_000]);
        watch.record().refused = refused.to_vec();
        multiply(&gpu);
        assert_eq!(last_launched(watch), winner);
        assert!(watch.record().launched.iter().all(|own| !refused.contains(own)));
    }
    let (gpu, watch) = timing(&gpu(), &[]);
    watch.record().refused = vec![0, 1, 2];
    let a = Matrix::<f32>::ones([130, 130]).to_device(&gpu);
    assert_fails(try_tensor!([i, j] = a[i, k] * a[k, j]), &["the compiler is broken"]);
}

#[test]
fn without_memory_for_trials_the_first_tile_runs() {
    let (gpu, watch) = timing(&gpu(), &favouring(1, 3));
    let ones = || Matrix::<f32>::ones([130, 130]).to_device(&gpu);
    let (a, mut sums) = (ones(), ones());
    watch.record().lacks_memory = true;
    let allocations = [0, 1].map(|_| {
        tensor!(sums[i, j] += a[i, k] * a[k, j];);
        watch.record().allocations
    });
    assert!(watch.record().launched == [0, 0] && allocations[0] == allocations[1]);
    assert!(sums.to_vec().iter().all(|&sum| sum == 261.0));
}

#[test]
fn small_and_vast_products_are_not_timed() {
    let is_timed = |least_timed, size| {
        let mut limits = testing::limits(&gpu()).clone();
        (limits.least_timed, limits.buffer_bytes, limits.turns) = (least_timed, 1 << 30, None);
        let (gpu, watch) = testing::offline(limits);
        let a = Matrix::<f32, _>::zeros_on(&gpu, [size, size]);
        let plan = explain!([i, j] = a[i, k] * a[k, j]);
        tensor!([i, j] = a[i, k] * a[k, j]);
        let has_waited = watch.record().waits > 0;
        assert!(plan.kernels() == 1 && plan.to_string().contains("timed") == has_waited, "{plan}");
        has_waited
    };
    assert_eq!([512, 1024, 8192].map(|size| is_timed(Some(1 << 30), size)), [false, true, false]);
    assert!(!is_timed(None, 1024));
    // Only a software adapter limits the turns of loops.
    let own = testing::limits(&gpu());
    assert_eq!(own.least_timed.is_none(), own.turns.is_some());
}
