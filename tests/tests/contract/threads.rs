//! One call site on many threads, and inside rayon.

use indicial::tensor;
use rayon::prelude::*;

use crate::support::*;

/// Checks a fused product, whose plan and scratch depend on `n`.
fn check(n: usize) {
    let a = Matrix::from_fn([n, n], |[i, _]| i as f32);
    let y = tensor!(let t[i, j] = a[i, k] * a[k, j]; [i] = max[j](t[i, j]) - t[i, 0] + t[1, i]);
    assert_eq!(y.to_vec(), vec![(n * (n - 1) / 2) as f32; n]);
}

#[test]
fn threads_share_a_call_site() {
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                (0..40).for_each(|round| check(2 + (7 * round + 13 * thread) % 150))
            });
        }
    });
}

#[test]
fn blocks_nest_inside_pools_of_any_size() {
    for threads in [1, 2, 5] {
        in_pool(threads, || (0..24).into_par_iter().for_each(|n| check(200 + n % 4)));
    }
}

#[test]
fn a_block_stays_in_its_callers_pool() {
    let x = vec![0_usize; THREADED];
    let pool_size = |x: usize| x + rayon::current_num_threads();
    assert!(in_pool(7, || tensor!([] = all[i]({ pool_size }(x[i]) == 7))).item());
}

#[test]
fn a_callback_may_run_its_own_call_site() {
    fn leaves(depth: i64) -> i64 {
        if depth == 0 {
            return 1;
        }
        let below = [depth - 1; 3];
        tensor!(let t[i] = cumsum[i]({leaves}(below[i])); [] = t[-1]).item()
    }
    assert_eq!(leaves(4), 81);
}
