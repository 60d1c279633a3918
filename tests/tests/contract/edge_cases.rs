//! Kinds of fault that other tensor libraries have had, over types, layouts and sizes.

use half::{bf16, f16};
use indicial::{Dyn, Tensor, explain, tensor, try_tensor};
use ndarray::{Array2, ShapeBuilder};

use crate::support::*;

#[test]
fn a_bias_is_added_once() {
    each!(T in numbers {
        for (inputs, outputs) in [(3, 1), (8, 17), (17, 64), (65, 7)] {
            let (x, b) = (wholes::<T>((0..inputs).map(|i| i % 3 + 1)), vec![T::of(10); outputs]);
            let wanted = T::of((0..inputs).map(|i| i % 3 + 1).sum::<usize>() + 10);
            for w in layouts(inputs, outputs, |_, _| T::of(1)) {
                assert_eq!(tensor!([o] = x[i] * w[i, o] + b[o]).to_vec(), vec![wanted; outputs]);
            }
        }
    });
    let (x, w, b) = (Matrix::ones([70, 1100]), Matrix::ones([1100, 70]), [10.0_f32; 70]);
    assert_eq!(tensor!([n, o] = x[n, i] * w[i, o] + b[o]).to_vec(), [1110.0; 70 * 70]);
}

#[test]
fn overlapping_writes_all_land() {
    each!(T in numbers {
        let (a, b, mut y) = (wholes::<T>([2, 3]), wholes::<T>([5, 7]), wholes::<T>([0; 3]));
        tensor!(y[i + k] += a[i] * b[k];);
        assert_eq!(y, wholes::<T>([10, 29, 21]));
    });
    for (m, n) in [(7, 9), (16, 16), (65, 17), (3, 64), (THREADED, 3)] {
        let (a, b) = (vec![1.0_f32; m], vec![1.0_f32; n]);
        for mut y in strides(m + n - 1, |_| 0.0_f32) {
            in_pool(3, || tensor!(y[i + k] += a[i] * b[k];));
            let overlap = |at: usize| (at + 1).min(m).min(n).min(m + n - 1 - at) as f32;
            assert!(y.indexed_iter().all(|(at, &value)| value == overlap(at)), "{m} {n}");
        }
    }
}

#[test]
fn an_output_is_read_before_it_is_overwritten() {
    each!(T in numbers {
        let (m, mut v) = ([[0, 1], [1, 0]].map(|row| row.map(T::of)), [2, 5].map(T::of));
        tensor!(v[i] = m[i, j] * v[j] + v[i];);
        assert_eq!(v, [T::of(7); 2]);
    });
    for n in SIZES.into_iter().chain([300]) {
        for m in layouts(n, n, |i, j| f32::from(i + j == n - 1)) {
            let (mut v, mut a) = (wholes::<f32>(0..n), m.clone());
            tensor!(v[i] = m[i, j] * v[j] + v[i]; a[i, j] += a[i, k] * a[k, j];);
            assert_eq!(v, vec![(n - 1) as f32; n]);
            assert!(a == m + Array2::<f32>::eye(n), "{n}");
        }
    }
}

#[test]
fn size_one_does_not_stretch() {
    let (a, mut b) = (vec![1.0_f32], vec![1.0_f32; 3]);
    assert_fails(try_tensor!([] = a[i] * b[i]), &["`i`", "1", "3"]);
    assert_fails(try_tensor!([i] = b[i] + a[i]), &["`i`", "1", "3"]);
    assert_fails(try_tensor!(b[i] = a[i];), &["`i`", "1", "3"]);
}

#[test]
fn an_empty_sum_is_zero_in_dirty_memory() {
    each!(T in floats {
        for (m, n) in [(2, 3), (17, 9), (65, 64), (600, 600)] {
            drop(std::hint::black_box(vec![T::NAN; m * n]));
            let (a, b) = (Matrix::<T>::zeros([m, 0]), Matrix::<T>::zeros([0, n]));
            let bias: Vec<_> = (0..n).map(|j| [T::of(1), -T::of(1), T::of(2)][j % 3]).collect();
            let y = tensor!([i, j] = relu(a[i, k] * b[k, j] + bias[j]));
            assert!(y.to_vec() == table(m, n, |_, j| T::of([1, 0, 2][j % 3])), "{m} {n}");
        }
    });
}

#[test]
fn old_contents_do_not_leak_through_an_edge_tile() {
    each!(T in floats {
        for (m, k, n) in [(7, 3, 5), (9, 0, 17), (15, 16, 63), (65, 17, 65), (130, 200, 70)] {
            let (a, b) = (Matrix::<T>::ones([m, k]), Matrix::<T>::ones([k, n]));
            for mut c in layouts(m, n, |_, _| T::NAN) {
                tensor!(c[i, j] = a[i, k] * b[k, j];);
                assert!(c.iter().all(|&value| value == T::of(k)), "{m} {k} {n}");
            }
        }
    });
}

#[test]
fn extremes_keep_nan_in_every_lane() {
    each!(T in floats {
        for n in SIZES {
            // Row `i` has its first NaN at `i`.
            let element = |i, j| if j == i || j == i + 2 { T::NAN } else { T::of(j % 10) };
            for x in layouts(n, n, element) {
                let (high, low, first, least) = tensor! {
                    let high[i] = max[j](x[i, j]);
                    let low[i] = min[j](x[i, j]);
                    let first[i] = argmax[j](x[i, j]);
                    let least[i] = argmin[j](x[i, j]);
                    (high, low, first, least)
                };
                assert!(high.to_vec().iter().chain(&low.to_vec()).all(|x| x.is_nan()), "{n}");
                assert_eq!([first.to_vec(), least.to_vec()], [0; 2].map(|_| wholes::<i64>(0..n)));
            }
        }
    });
    for at in [0, THREADED / 2, THREADED - 1] {
        let mut x = wholes::<f32>(0..THREADED);
        (x[at], x[THREADED - 1]) = (f32::NAN, f32::NAN);
        assert!(in_pool(3, || tensor!([] = max[i](x[i]))).item().is_nan());
        assert_eq!(in_pool(3, || tensor!([] = argmax[i](x[i]))).item(), at as i64);
    }
}

#[test]
fn a_masked_softmax_has_no_nan() {
    each!(T in floats {
        for n in SIZES.into_iter().chain([5000]) {
            let element = |i, j| match (i, j) {
                (1, 0) => T::of(0),
                (2, _) => -T::of(30000),
                _ => T::NEG_INFINITY,
            };
            let wanted = table(3, n, |i, j| [0.0, f64::from(j == 0), 1.0 / n as f64][i]);
            for x in layouts(3, n, element) {
                let p = tensor!([i, j] = softmax[j](x[i, j])).to_vec();
                assert_near(&p[..2 * n], &wanted[..2 * n], 0.0);
                assert_near(&p, &wanted, Into::<f64>::into(T::EPSILON) / n as f64);
            }
        }
    });
}

#[test]
fn activations_do_not_overflow_inside() {
    each!(T in floats {
        for n in [2, 17, 65] {
            let large = [-T::of(25), T::of(25), T::MIN, T::MAX];
            let x: Vec<_> = (0..n).map(|i| large[i % 4]).collect();
            let wanted: Vec<_> = x.iter().map(|&x| Into::<f64>::into(x).max(0.0)).collect();
            assert_near(&tensor!([i] = gelu(x[i])).to_vec(), &wanted, 1e-7);
            assert_near(&tensor!([i] = gelu_tanh(x[i])).to_vec(), &wanted, 1e-7);
            assert_near(&tensor!([i] = silu(x[i])).to_vec(), &wanted, 1e-7);
            assert_near(&tensor!([i] = softplus(x[i])).to_vec(), &wanted, 1e-7);
        }
    });
}

#[test]
fn a_long_sum_does_not_stall_on_either_axis() {
    const ROWS: usize = 18_000_000;
    let ones = vec![1.0_f32; 2 * ROWS];
    for column_major in [false, true] {
        let x = ndarray::ArrayView2::from_shape((ROWS, 2).set_f(column_major), &ones).unwrap();
        for threads in [1, 2] {
            in_pool(threads, || {
                assert_eq!(tensor!([j] = sum[i](x[i, j])).to_vec(), [18e6; 2]);
                assert_eq!(tensor!([j] = mean[i](x[i, j])).to_vec(), [1.0; 2]);
                assert_eq!(tensor!([j] = x[i, j] * x[i, j]).to_vec(), [18e6; 2]);
            });
        }
    }
}

#[test]
fn half_sums_neither_overflow_nor_stall() {
    each!(T in [f16, bf16] {
        for x in layouts(512, 3, |_, _| T::of(256)) {
            assert_eq!(tensor!([j] = mean[i](x[i, j])).to_vec(), [T::of(256); 3]);
        }
        for x in layouts(8192, 9, |_, _| T::of(1)) {
            assert_eq!(tensor!([j] = sum[i](x[i, j])).to_vec(), [T::of(8192); 9]);
            assert_eq!(tensor!([j, k] = x[i, j] * x[i, k]).to_vec(), [T::of(8192); 81]);
            assert_eq!(tensor!([i] = cumsum[i](x[i, 0]))[[8191]], T::of(8192));
        }
    });
}

#[test]
fn narrow_integers_wrap() {
    let (a, b) = ([200_u8, 100], [2_u8, 3]);
    assert_eq!(tensor!([] = a[i] * b[i]).item(), 188);
    assert_eq!(tensor!([] = a[i] as u32 * b[i] as u32).item(), 700);
    assert_eq!(tensor!([] = (a[i] * b[i]) as u32).item(), 188);
    assert_eq!(tensor!([] = a[i] * b[i] / 2).item(), 94);
    each!(T in integers {
        for n in SIZES.into_iter().chain([THREADED]) {
            let x = vec![T::MAX; n];
            assert_eq!(tensor!([] = x[i] * x[i]).item(), T::of(n));
            assert_eq!(tensor!([] = sum[i](x[i])).item(), T::MAX.wrapping_mul(T::of(n)));
        }
    });
}

#[test]
fn an_id_outside_its_axis_is_named() {
    let x = [10, 20, 30, 40];
    each!(T in [i8, i16, i32, i64] {
        for n in [1, 17, 65, THREADED] {
            for (id, wrapped) in [(-1, 40), (4, 10)] {
                let mut ids: Vec<T> = vec![0; n];
                ids[n - 1] = id;
                let (id, at) = (id.to_string(), (n - 1).to_string());
                assert_fails(try_tensor!([n] = x[ids[n]]), &[&id, &at, "`x`", "4"]);
                assert_eq!(tensor!([n] = x[wrap(ids[n])])[[n - 1]], wrapped);
            }
        }
    });
    let ids = [-1];
    assert_fails(try_tensor!([n] = x[ids[n]]), &["wrap"]);
}

#[test]
fn duplicate_ids_lose_no_update() {
    each!(T in numbers {
        let (ix, v, mut y) = ([2, 0, 2, 2], wholes::<T>([1, 10, 100, 1000]), wholes::<T>([0; 3]));
        tensor!(y[ix[n]] += v[n];);
        assert_eq!(y, wholes::<T>([10, 0, 1101]));
    });
    for (n, width) in [(7, 1), (17, 9), (65, 64), (THREADED, 1), (5000, 65)] {
        let (ix, v) = (wholes::<u32>((0..n).map(|i| i % 2 * 2)), Matrix::<f32>::ones([n, width]));
        for mut y in layouts(3, width, |_, _| 0.0_f32) {
            in_pool(3, || tensor!(y[ix[n], d] += v[n, d];));
            let counts = [n.div_ceil(2), 0, n / 2];
            assert!(y.indexed_iter().all(|((i, _), &sum)| sum == counts[i] as f32), "{n} {width}");
        }
    }
}

#[test]
fn a_grid_network_is_contracted_in_a_cheap_order() {
    let corner = Matrix::<f64>::ones([8; 2]);
    let side = Tensor::<(Dyn, Dyn, Dyn), f64>::ones([8; 3]);
    let centre = Tensor::<(Dyn, Dyn, Dyn, Dyn), f64>::ones([8; 4]);
    macro_rules! grid {
        ($run:ident) => {
            $run!([] = corner[a, g] * side[a, b, h] * corner[b, i]
                * side[c, g, j] * centre[c, d, h, k] * side[d, i, l]
                * corner[e, j] * side[e, f, k] * corner[f, l])
        };
    }
    assert!(grid!(explain).multiply_adds() < 8_u128.pow(7));
    assert_eq!(grid!(tensor).item(), 8_f64.powi(12));
}

#[test]
fn half_sums_stay_wide_until_they_are_divided() {
    let x = vec![f16::from_f32(16.0); 1 << 17];
    assert_eq!(tensor!([] = x[k] * x[k] / 1024).item(), f16::from_f32(32768.0));
    assert_eq!(tensor!([] = mean[k](square(x[k] * 4))).item(), f16::from_f32(4096.0));
    assert_eq!(tensor!([k] = softmax[k](x[k]))[[5]], f16::from_f32(1.0 / 131072.0));
    let log = 131072_f64.ln();
    assert_near(&tensor!([] = logsumexp[k](x[k])).to_vec(), &[16.0 + log], 1e-3);
    assert_near(&[tensor!([k] = log_softmax[k](x[k]))[[5]]], &[-log], 1e-3);
}
