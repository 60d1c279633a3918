//! Checks and times two versions of one computation.

use std::hint::black_box;
use std::time::{Duration, Instant};

use indicial::{Shape, Tensor};
use ndarray::Array;

/// Prints the heading of the table to which [`race`] adds rows.
pub fn heading() {
    if cfg!(debug_assertions) {
        println!("This build leaves ndarray unoptimised: add `--release` for fair timings.");
    }
    println!("Best of up to {RUNS} runs. `tensor!` may use every core; plain ndarray uses one.\n");
    println!("{:18}{:>12}{:>12}{:>13}", "", "tensor!", "ndarray", "difference");
}

/// Prints both versions' times, and the largest difference between their results.
///
/// # Panics
///
/// If the results differ by more than rounding explains.
pub fn race<S: Shape>(
    name: &str,
    ours: impl Fn() -> Tensor<S>,
    plain: impl Fn() -> Array<f32, S::Ix>,
) {
    let ((found, our_time), (expected, plain_time)) = (best_time(ours), best_time(plain));
    let found = found.into_ndarray();
    assert_eq!(found.shape(), expected.shape(), "{name}: the shapes differ");

    let mut difference = 0.0_f32;
    for (found, expected) in found.iter().zip(&expected) {
        let gap = (found - expected).abs();
        assert!(gap <= 1e-4 * (1.0 + expected.abs()), "{name}: {found} should be {expected}");
        difference = difference.max(gap);
    }
    let [ours, plain] = [our_time, plain_time].map(|time| time.as_secs_f64() * 1e3);
    println!("{name:18}{ours:9.2} ms{plain:9.2} ms{difference:13.1e}");
}

const RUNS: usize = 10;
/// Keeps an unoptimised build's tour short.
const PATIENCE: Duration = Duration::from_millis(500);

fn best_time<T>(work: impl Fn() -> T) -> (T, Duration) {
    let began = Instant::now();
    let result = work();
    let mut best = began.elapsed();
    for _ in (1..RUNS).take_while(|_| began.elapsed() < PATIENCE) {
        let start = Instant::now();
        black_box(work());
        best = best.min(start.elapsed());
    }
    (result, best)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    #[test]
    #[should_panic(expected = "NaN should be 2")]
    fn a_wrong_result_stops_the_tour() {
        let found = array![1.0, f32::NAN];
        super::race("wrong", || indicial::tensor!([i] = found[i]), || array![1.0, 2.0]);
    }
}
