//! Where an implicit sum stands, and how accurate sums are.

use indicial::{Tensor, tensor};
use num_complex::Complex;

use crate::support::*;

#[test]
fn a_sum_covers_only_the_product_that_repeats_its_index() {
    let (w, x, y, b) = ([[1, 2], [-3, 1]], [1, 2], [10, 20], [100, 200]);
    assert_eq!(tensor!([i] = w[i, k] * x[k] + b[i]).to_vec(), [105, 199]);
    assert_eq!(tensor!([i] = b[i] - w[i, k] * x[k]).to_vec(), [95, 201]);
    assert_eq!(tensor!([i] = w[i, k] * (x[k] + y[k])).to_vec(), [55, -11]);
    assert_eq!(tensor!([] = x[k] * y[k] + x[k] * b[k]).item(), 550);
    assert_eq!(tensor!([] = x[k] * y[k] * b[k]).item(), 9000);
    assert_eq!(tensor!([] = (x[k] * y[k]) * (x[k] * x[k])).item(), 250);
}

#[test]
fn a_sum_stays_inside_its_function() {
    let (w, u, x) = ([[1.0_f64, 2.0], [-3.0, 1.0]], [[1.0, 1.0], [2.0, 0.0]], [1.0, 2.0]);
    assert_eq!(tensor!([i] = relu(w[i, k] * x[k])).to_vec(), [5.0, 0.0]);
    let silu = |z: f64| z / (1.0 + (-z).exp());
    let y = tensor!([f] = silu(x[m] * w[f, m]) * (x[m] * u[f, m]));
    assert_near(&y.to_vec(), &[silu(5.0) * 3.0, silu(-1.0) * 2.0], 1e-12);
}

#[test]
fn an_index_twice_in_one_access_is_a_trace() {
    let t = counting(3, 3);
    assert_eq!(tensor!([] = t[i, i]).item(), 12);
    assert_eq!(tensor!([] = t[i, i] + 1).item(), 13);
    assert_eq!(tensor!([i] = t[i, i]).to_vec(), [0, 4, 8]);
}

#[test]
fn divisors_apply_after_the_sum() {
    let (x, y) = ([1_i64, 1, 1], [1_i64, 1, 5]);
    assert_eq!(tensor!([] = x[k] * y[k] / 2).item(), 3);
    assert_eq!(tensor!([] = x[k] / 2 * y[k]).item(), 3);
    assert_eq!(tensor!([] = x[k] * y[k] / len(k)).item(), 2);
    assert_eq!(tensor!([] = sum[k](x[k] * y[k] / 2)).item(), 2);
}

#[test]
fn leaving_an_index_out_broadcasts() {
    let (a, b) = ([1, 2], [10, 20, 30]);
    assert_eq!(tensor!([i, j] = a[i] * b[j]).to_vec(), [10, 20, 30, 20, 40, 60]);
    assert_eq!(tensor!(<j = 2> [i, j] = a[i]).to_vec(), [1, 1, 2, 2]);
    assert_eq!(tensor!(<j = 3> [i] = sum[j](a[i])).to_vec(), [3, 6]);
}

#[test]
fn products_are_exact_for_every_type_and_layout() {
    let shapes = [(1, 1, 1), (7, 9, 17), (16, 8, 16), (65, 63, 15), (1, 65, 64), (64, 17, 1)];
    each!(T in numbers {
        for (m, k, n) in shapes {
            let (left, right) = (|i, k| (i + k) % 3, |k: usize, j: usize| (k * j + j / 2) % 2);
            let dot = |i, j| T::of((0..k).map(|k| left(i, k) * right(k, j)).sum());
            let wanted = table(m, n, dot);
            let bs = layouts(k, n, |k, j| T::of(right(k, j)));
            for (a, b) in layouts(m, k, |i, k| T::of(left(i, k))).iter().zip(bs.iter().rev()) {
                let found = tensor!([i, j] = a[i, k] * b[k, j]).to_vec();
                assert!(found == wanted, "{} {m} {k} {n}", std::any::type_name::<T>());
            }
        }
    });
}

#[test]
fn complex_products_do_not_conjugate() {
    let a = Matrix::full([33, 40], Complex::new(1.0_f32, 2.0));
    let b = Matrix::full([40, 35], Complex::new(3.0_f32, -1.0));
    let wanted = |re, im| Matrix::full([33, 35], Complex::new(re, im));
    assert_eq!(tensor!([i, j] = a[i, k] * b[k, j]), wanted(200.0, 200.0));
    assert_eq!(tensor!([i, j] = conj(a[i, k]) * b[k, j]), wanted(40.0, -280.0));
}

#[test]
fn a_written_difference_is_not_expanded() {
    let x = Matrix::from_fn([40, 32], |[i, _]| 1e6 + i as f32);
    let distances = tensor!([i, j] = sum[d](square(x[i, d] - x[j, d])));
    assert_eq!(distances.to_vec(), table(40, 40, |i, j| (32 * i.abs_diff(j).pow(2)) as f32));
}

#[test]
fn the_error_of_a_long_sum_grows_slowly() {
    let x: Vector = Tensor::full([4_000_000], 0.1);
    let tenth = f64::from(0.1_f32);
    assert_near(&[tensor!([] = sum[i](x[i])).item()], &[4e6 * tenth], 1e-5);
    assert_near(&[tensor!([] = mean[i](x[i])).item()], &[tenth], 1e-6);
}

#[test]
fn the_same_call_gives_the_same_bits() {
    let x = Matrix::from_fn([700, 500], |[i, j]| ((i * 31 + j * 17) % 1009) as f32 / 7.0 - 70.0);
    let run = || tensor!(let a[j] = sum[i](x[i, j]); let s = x[i, j] * x[i, j]; (a, s));
    in_pool(3, || {
        let first = run();
        assert!((0..10).all(|_| run() == first));
    });
}
