//! What runs as emitted code, and what `explain!` says of the rest.

use indicial::{Plan, explain, tensor};
use num_complex::Complex32;

use crate::support::*;

fn is_emitting() -> bool {
    let x = vector(&[1.0f32; 64]);
    let is_emitting = !explain!([i] = x[i] + 1).to_string().contains("portable");
    let is_asked = std::env::var_os("INDICIAL_CPU").is_some_and(|name| name == "portable");
    assert!(is_emitting || is_asked || !cfg!(all(target_arch = "aarch64", unix)));
    is_emitting
}

#[test]
fn every_kind_of_element_and_access_is_emitted_if_a_sum_of_floats_is() {
    let (bytes, longs) = (vector(&[3u8; 256]), vector(&[5i64; 256]));
    let (x, halves) = (vector(&[0.5f64; 256]), vector(&[half::f16::ONE; 256]));
    let z = vector(&[Complex32::I; 256]);
    let mut counts = vector(&[0u32; 256]);
    let plans: [Plan; 7] = [
        explain!([i] = (bytes[i] as u16 * 77 >> 8) as u8 / bytes[i]),
        explain!([i] = (longs[i] * longs[i] % 1_000_003) as f32 + count_ones(longs[i]) as f32),
        explain!([i] = pow(x[i], x[i]) + sin(x[i]) * tan(x[i]) + x[i] % 3),
        explain!([i] = halves[bytes[i]] * halves[longs[i]]),
        explain!([i] = z[i] * conj(z[i]) / exp(z[i])),
        explain!([i] = min[j](longs[i] + longs[j])),
        explain!(counts[bytes[i]] += 1;),
    ];
    let is_emitting = is_emitting();
    for plan in plans {
        assert_eq!(plan.to_string().contains("portable"), !is_emitting, "{plan}");
    }
}

#[test]
fn a_plan_says_why_it_is_not_emitted_or_threaded_or_stores_a_temporary() {
    let (x, twice) = (Matrix::from_fn([512, 512], |[i, j]| (i + j) as f32), |own: f32| 2.0 * own);
    let called = explain!([i, j] = { twice }(x[i, j])).to_string();
    assert_mentions(
        &called,
        &[if is_emitting() { "portable, because it calls Rust" } else { "portable, because" }],
    );
    in_pool(2, || {
        let small = explain!([j] = x[0, j] + 1).to_string();
        assert_mentions(&small, &["on 1 thread, because it is too small"]);
        let crossed = explain!(let y[i, j] = exp(x[i, j]); [i, j] = y[i, j] + y[j, i]).to_string();
        assert_mentions(&crossed, &["a temporary for `y` is stored, because"]);
    });
}

#[test]
fn a_shared_scatter_gives_the_same_bits_in_every_run() {
    let ids = Vector::<u16>::from_fn([THREADED], |[n]| (n * n % 5003) as u16);
    let x = Vector::from_fn([THREADED], |[n]| (n as f32).sin());
    let rows = Matrix::from_fn([20_000, 32], |[n, c]| (n as f32 + 0.1 * c as f32).sin());
    let scatters = || {
        let sums = tensor!(<b = 5003> let mut y[b] = 0.0; y[ids[n]] += x[n]; y);
        let wide =
            tensor!(<b = 5003, c = 32> let mut y[b, c] = 0.0; y[ids[n + 1], c] += rows[n, c]; y);
        [sums.to_vec(), wide.to_vec()]
    };
    let first = in_pool(3, scatters);
    (0..4).for_each(|_| assert_eq!(in_pool(3, scatters), first));
    for (shared, alone) in first.iter().zip(in_pool(1, scatters)) {
        assert_near(shared, &alone.into_iter().map(f64::from).collect::<Vec<_>>(), 1e-5);
    }
}
