//! The special paths of large products and reductions, against plain loops.

use indicial::{explain, tensor};
use ndarray::{Array2, Array4, ShapeBuilder};

use crate::support::*;

/// Small whole numbers, whose sums are exact in any order.
fn digit(seed: usize) -> f32 {
    (seed.wrapping_mul(2_654_435_761) >> 7) as u8 as f32 % 7.0 - 3.0
}

#[test]
fn convolutions_read_their_windows_in_place() {
    for (channels, filters, side, stride) in [(3, 64, 20, 2), (70, 37, 11, 1), (130, 64, 9, 1)] {
        let x = Array4::from_shape_fn([2, channels, side, side], |(n, c, h, w)| {
            digit(n + 3 * c + 17 * h + 401 * w)
        });
        let f = Array4::from_shape_fn([filters, channels, 3, 3], |(k, c, r, s)| {
            digit(k + 5 * c + 701 * r + 83 * s)
        });
        let out = (side - 3) / stride + 1;
        let wanted = Array4::from_shape_fn([2, filters, out, out], |(n, k, h, w)| {
            let window =
                x.slice(ndarray::s![n, .., stride * h..stride * h + 3, stride * w..stride * w + 3]);
            (&window * &f.index_axis(ndarray::Axis(0), k)).sum()
        });
        let found =
            tensor!([n, k, h, w] = x[n, c, { stride } * h + r, { stride } * w + s] * f[k, c, r, s]);
        assert_eq!(found.into_ndarray(), wanted);
    }
}

#[test]
fn large_products_pack_a_transposed_matrix_as_it_lies() {
    for (depth, rows, columns, threads) in
        [(1100, 301, 530, 1), (1031, 700, 263, 3), (130, 257, 900, 2)]
    {
        let x = Array2::from_shape_fn([depth, rows], |(k, i)| digit(k + 997 * i));
        let seed = Array2::from_shape_fn([depth, columns], |(k, o)| digit(31 * k + o));
        let gate = Array2::from_shape_fn([depth, columns], |(k, o)| digit(k + 13 * o));
        let masked = &seed * &gate.mapv(|own| f32::from(own > 0.0));
        let (plain, gated, wide) = in_pool(threads, || {
            (
                tensor!([i, o] = x[k, i] * seed[k, o]),
                tensor!([i, o] = sum[k](x[k, i] * if gate[k, o] > 0 { seed[k, o] } else { 0 }) / 8),
                tensor!([i, o] = x[k, i] as f64 * seed[k, o] as f64),
            )
        });
        let wanted = x.t().dot(&seed);
        assert_eq!(wide.into_ndarray(), wanted.mapv(f64::from));
        assert_eq!(plain.into_ndarray(), wanted);
        assert_eq!(gated.into_ndarray(), x.t().dot(&masked) / 8.0);
    }
}

#[test]
fn threads_share_a_streamed_matrix_by_its_rows() {
    let w = Array2::from_shape_fn([701, 333], |(i, o)| digit(i + 997 * o));
    for (rows, threads) in [(2, 1), (5, 2), (16, 3), (24, 4)] {
        let x = Array2::from_shape_fn([rows, 701], |(b, i)| digit(31 * b + i));
        let found = in_pool(threads, || tensor!([b, o] = relu(x[b, i] * w[i, o])));
        assert_eq!(found.into_ndarray(), x.dot(&w).mapv(|y| y.max(0.0)));
    }
}

#[test]
fn few_rows_meet_weights_of_any_layout() {
    let (inputs, outputs) = (301, 530);
    for w in layouts(inputs, outputs, |i, o| digit(i + 997 * o)) {
        for rows in [1, 2, 3, 4, 7, 8, 9, 16, 25] {
            let x = Array2::from_shape_fn([rows, inputs], |(b, i)| digit(31 * b + i));
            assert_eq!(tensor!([b, o] = x[b, i] * w[i, o]).into_ndarray(), x.dot(&w));
        }
    }
}

#[test]
fn a_vector_meets_large_weights_on_any_number_of_threads() {
    // Each is over a megabyte, and leaves rows over from its parts and its strands.
    for (inputs, outputs) in [(1050, 301), (2310, 259), (315, 1027)] {
        let x = Array2::from_shape_fn([1, inputs], |(_, i)| digit(7 * i));
        for w in layouts(inputs, outputs, |i, o| digit(i + 997 * o)) {
            for threads in [1, 2, 3, 16] {
                let (whole, split) = in_pool(threads, || {
                    let heads = tensor!(<h = 5> [d, h] = x[0, (h, d)]);
                    let split = tensor!([o] = heads[d, h] * w[(h, d), o]);
                    (tensor!([o] = x[0, i] * w[i, o]), split)
                });
                assert_eq!(whole.as_ndarray(), x.dot(&w).row(0));
                assert_eq!(split, whole);
            }
        }
    }
}

#[test]
fn a_large_fold_sees_each_row_at_its_own_position() {
    let x = Array2::from_shape_fn([1003, 300], |(i, j)| digit(i + 997 * j));
    let weighted = Array2::from_shape_fn(x.dim(), |(i, j)| x[[i, j]] * i as f32);
    let down = tensor!([j] = sum[i](x[i, j] * i as f32));
    assert_eq!(down.into_ndarray(), weighted.sum_axis(ndarray::Axis(0)));
    let along = tensor!([i] = sum[j](x[i, j] * i as f32));
    assert_eq!(along.into_ndarray(), weighted.sum_axis(ndarray::Axis(1)));
    let peaks = tensor!([j] = argmax[i](x[i, j] + (i == 3 * j) as f32 * 100));
    assert_eq!(peaks.to_vec(), Vec::from_iter((0..900).step_by(3)));
}

#[test]
fn extreme_products_keep_every_nan() {
    const INF: f32 = f32::INFINITY;
    let size = 70;
    let specials =
        [(1.0, 1.0), (INF, INF), (INF, -INF), (f32::NAN, 1.0), (1.0, f32::NAN), (INF, 0.0)];
    for ((left, right), is_transposed) in
        specials.into_iter().flat_map(|pair| [(pair, false), (pair, true)])
    {
        let mut a =
            Array2::from_shape_fn((size, size).set_f(is_transposed), |(i, k)| digit(i + 97 * k));
        let mut b = Array2::from_shape_fn((size, size), |(k, j)| digit(k + 89 * j));
        (a[[5, 67]], b[[67, 69]]) = (left, right);
        let check = |found: Matrix, term: fn(f32, f32) -> f32, best: fn(f32, f32) -> f32| {
            let keeping_nan =
                |x: f32, y: f32| if x.is_nan() || y.is_nan() { f32::NAN } else { best(x, y) };
            let wanted = table(size, size, |i, j| {
                f64::from(
                    (0..size).map(|k| term(a[[i, k]], b[[k, j]])).reduce(keeping_nan).unwrap(),
                )
            });
            assert_near(&found.to_vec(), &wanted, 0.0);
        };
        check(tensor!([i, j] = min[k](a[i, k] + b[k, j])), |x, y| x + y, f32::min);
        check(tensor!([i, j] = max[k](a[i, k] - b[k, j])), |x, y| x - y, f32::max);
        check(tensor!([i, j] = max[k](a[i, k] * b[k, j])), |x, y| x * y, f32::max);
    }
}

#[test]
fn a_large_softmax_is_right_in_any_layout() {
    let (rows, columns) = (701, 403);
    let element = |i: usize, j: usize| digit(i + 1009 * j);
    let totals: Vec<f64> =
        (0..rows).map(|i| (0..columns).map(|j| f64::from(element(i, j)).exp()).sum()).collect();
    let wanted = table(rows, columns, |i, j| f64::from(element(i, j)).exp() / totals[i]);
    for x in layouts(rows, columns, element) {
        assert_near(&tensor!([i, j] = softmax[j](x[i, j])).to_vec(), &wanted, 1e-8);
        assert_eq!(in_pool(2, || explain!([i, j] = softmax[j](x[i, j]))).kernels(), 1);
    }
}

#[test]
fn a_permutation_fills_pages_that_threads_share() {
    let x = Array4::from_shape_fn([40, 40, 40, 41], |(i, j, k, l)| {
        (((i * 40 + j) * 40 + k) * 41 + l) as f32
    });
    assert_eq!(in_pool(2, || tensor!([l, k, j, i] = x[i, j, k, l])).into_ndarray(), x.t());
}

#[test]
fn rows_that_choose_a_padded_matrix_differ_from_those_that_choose_the_last() {
    let (x, w) =
        (ndarray::Array2::<f32>::ones([512, 64]), ndarray::Array3::<f32>::ones([2, 64, 64]));
    let chosen = ndarray::Array1::from_shape_fn(512, |t| t as i64 % 4 - 1);
    let y = tensor!([t, o] = x[t, i] * pad(w[chosen[t], i, o], 2));
    let wanted =
        ndarray::Array2::from_shape_fn([512, 64], |(t, _)| [128.0, 64.0, 64.0, 128.0][t % 4]);
    assert_eq!(y.as_ndarray(), wanted);
}
