//! Sorting, selecting, running extremes, and writes that keep an extreme.

use std::cmp::Ordering;

use indicial::{explain, tensor, try_tensor};

use crate::support::{assert_fails, assert_near, each, layouts};

const NAN: f64 = f64::NAN;

fn ascending(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

#[test]
fn sort_orders_as_argsort_does() {
    let x = [NAN, 0.0, 3.0, -0.0, f64::NEG_INFINITY];
    let sorted = tensor!([i] = sort[i](x[i])).to_vec();
    assert_near(&sorted, &[f64::NEG_INFINITY, 0.0, 0.0, 3.0, NAN], 0.0);
    assert!(sorted[1].is_sign_positive() && sorted[2].is_sign_negative());
    let m = [[3_u8, 1], [2, 200]];
    assert_eq!(tensor!([i, j] = sort[i](m[i, j])).to_vec(), [2, 1, 3, 200]);
}

#[test]
fn top_ranks_as_argmax_does_in_any_layout_and_at_any_length() {
    let mut random = fastrand::Rng::with_seed(1);
    for (rows, columns, count) in [(3, 5, 5), (4, 100, 1), (70, 1000, 10), (2, 5000, 700)] {
        let mut values: Vec<f32> =
            (0..rows * columns).map(|_| random.i32(-300..300) as f32).collect();
        (0..rows).for_each(|_| values[random.usize(columns..rows * columns)] = f32::NAN);
        values[..columns].sort_by(f32::total_cmp);
        let wanted = values.chunks(columns).flat_map(|row| {
            let mut order: Vec<usize> = (0..columns).collect();
            order.sort_by(|&a, &b| ascending(row[b].into(), row[a].into()));
            order.into_iter().take(count).map(|at| (at as i64, f64::from(row[at])))
        });
        let (positions, greatest): (Vec<_>, Vec<_>) = wanted.unzip();
        for x in layouts(rows, columns, |i, j| values[i * columns + j]) {
            let (at, top) = tensor! {
                <k = {count}>
                let at[i, k] = argtop[j -> k](x[i, j]);
                let top[i, k] = top[j -> k](x[i, j]);
                (at, top)
            };
            assert_eq!(at.to_vec(), positions);
            assert_near(&top.to_vec(), &greatest, 0.0);
        }
    }
}

#[test]
fn top_takes_integers_and_stands_in_any_expression() {
    each!(T in [i8, u32, u64] {
        let (x, w): ([T; 4], [T; 2]) = ([5, T::MAX, T::MIN, 5], [0, 3]);
        assert_eq!(tensor!(<k = 3> [k] = argtop[j -> k](x[j])).to_vec(), [1, 0, 3]);
        assert_eq!(tensor!([] = top[j -> k](x[j]) * w[k]).item(), 15);
    });
    let (top, var) = ([1, 2], [3, 4]);
    assert_eq!(tensor!([k] = top[k] + var[k]).to_vec(), [4, 6]);
}

#[test]
fn top_needs_enough_values_and_reports_their_faults() {
    let (x, d) = (vec![4, 6, 8], vec![1, 2, 0]);
    let take = |count: usize| try_tensor!(<k = {count}> [k] = top[j -> k](x[j]));
    assert_eq!(take(0).unwrap().shape(), [0]);
    assert_fails(take(4), &["`top`", "4", "`j`", "size 3"]);
    assert_fails(try_tensor!(<k = 2> [k] = top[j -> k](x[j] / d[j])), &["zero"]);
    assert_fails(try_tensor!([j] = if j < 1 { sort[j](x[j] / d[j]) } else { 0 }), &["zero"]);
}

#[test]
fn top_of_a_long_line_takes_little_memory() {
    let x = vec![0.0_f32; 1 << 22];
    assert!(explain!(<k = 10> [k] = top[j -> k](x[j])).scratch_bytes() < 1 << 16);
}

#[test]
fn running_extremes_and_products_keep_their_index() {
    let x = [2.0, 1.0, 3.0, NAN, 0.5];
    assert_near(&tensor!([i] = cummax[i](x[i])).to_vec(), &[2.0, 2.0, 3.0, NAN, NAN], 0.0);
    assert_near(&tensor!([i] = cummin[i](x[i])).to_vec(), &[2.0, 1.0, 1.0, NAN, NAN], 0.0);
    assert_near(&tensor!([i] = cumprod[i](x[i])).to_vec(), &[2.0, 2.0, 6.0, NAN, NAN], 0.0);
    let (n, big) = ([16_u8, 15, 2], [1, u64::MAX, 2]);
    assert_eq!(tensor!([i] = cumprod[i](n[i])).to_vec(), [16, 240, 224]);
    assert_eq!(tensor!([i] = cummax[i](big[i])).to_vec(), [1, u64::MAX, u64::MAX]);

    let long: Vec<i32> = (0..5000).map(|n| -(n % 1700) - 1).collect();
    let wanted: Vec<i32> = (0..5000).map(|n| -n.min(1699) - 1).collect();
    assert_eq!(tensor!([i] = cummin[i](long[i])).to_vec(), wanted);
    assert_eq!(tensor!([i] = cummax[i](long[i])).to_vec(), [-1; 5000]);
}

#[test]
fn a_scan_may_overwrite_its_own_input() {
    let mut x: Vec<i64> = (0..5000).collect();
    tensor!(x[rev(i)] = cummax[i](x[i]););
    assert!(x.iter().copied().eq((0..5000).rev()));
    tensor!(x[i] = argsort[i](x[i]); x[i] = sort[i](x[i]););
    assert!(x.iter().copied().eq(0..5000));
}

#[test]
fn a_write_may_keep_the_extreme_of_its_duplicates() {
    let (bin, x) = ([0, 2, 0, 2, 1], [5.0, -1.0, 7.0, -3.0, NAN]);
    let (mut most, mut least) = ([0.0; 3], [0.0; 3]);
    tensor! { most[bin[n]] max= x[n]; least[bin[n]] min= x[n]; }
    assert_near(&most, &[7.0, NAN, 0.0], 0.0);
    assert_near(&least, &[0.0, NAN, -3.0], 0.0);

    let (mut max, min) = ([1, 9], [5, 5]);
    tensor!(max[i] max= min[i];);
    assert_eq!(max, [5, 9]);
}

#[test]
fn gradients_follow_the_order() {
    let (x, w) = ([3.0_f32, 1.0, 2.0], [1.0_f32, 10.0, 100.0]);
    let slope = tensor!(let loss = sort[i](x[i]) * w[i]; grad(loss, x));
    assert_eq!(slope.to_vec(), [100.0, 1.0, 10.0]);
    let slope = tensor!(<k = 2> let loss = top[j -> k](x[j]) * w[k + 0]; grad(loss, x));
    assert_eq!(slope.to_vec(), [1.0, 0.0, 10.0]);
}

#[test]
fn ties_share_a_gradient_equally() {
    let (x, w) = ([0.0_f32, 0.0, -1.0, 0.0, 4.0], [1.0_f32, 2.0, 4.0, 3.0, 1e9]);
    let slope = tensor!(let loss = cummax[i](x[i]) * w[i]; grad(loss, x));
    assert_eq!(slope.to_vec(), [5.0, 4.0, 0.0, 1.0, 1e9]);

    let (floor, bin) = ([0.0_f32, 9.0], [0, 0, 0, 1, 1]);
    let (by_x, by_floor) = tensor! {
        let mut best[b] = floor[b];
        best[bin[n]] max= x[n];
        let loss = sum[b](6 * best[b]);
        (grad(loss, x), grad(loss, floor))
    };
    assert_eq!((by_x.to_vec(), by_floor.to_vec()), (vec![2.0, 2.0, 0.0, 0.0, 0.0], vec![2.0, 6.0]));
}

#[test]
fn a_running_product_has_exact_gradients_at_zeros() {
    let x = [2.0_f32, 0.0, 3.0, 0.0, 5.0];
    let (first, second) = tensor! {
        let loss = sum[i](cumprod[i](x[i]));
        let along = grad(loss, x)[1];
        (grad(loss, x), grad(along, x))
    };
    assert_eq!(first.to_vec(), [1.0, 8.0, 0.0, 0.0, 0.0]);
    assert_eq!(second.to_vec(), [4.0, 0.0, 2.0, 36.0, 0.0]);

    let x = [2.0_f32, 3.0, f32::NAN];
    let slope = tensor!(let p[i] = cumprod[i](x[i]); let loss = p[1]; grad(loss, x));
    assert_eq!(slope.to_vec(), [3.0, 2.0, 0.0]);

    let ones = vec![1.0_f32; 3000];
    let slope = tensor!(let loss = sum[i](cumprod[i](ones[i])); grad(loss, ones));
    assert_eq!(slope.to_vec(), (0..3000).map(|n| (3000 - n) as f32).collect::<Vec<_>>());
}
