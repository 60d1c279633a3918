//! Indices with ranges.

use indicial::{explain, tensor, try_tensor};
use ndarray::Array2;

use crate::support::{
    assert_fails, assert_near, counting, each, in_pool, layouts, strides, table, wholes,
};

#[test]
fn a_write_leaves_the_rest_alone() {
    for (a, mut b) in
        layouts(4, 5, |i, j| (i * i + j) as f32).into_iter().zip(layouts(4, 5, |_, _| -1.0))
    {
        tensor!(b[i in 1..-1, j in 1..-1] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]););
        let inside = |i, j| (1..3).contains(&i) && (1..4).contains(&j);
        let wanted = table(4, 5, |i, j| if inside(i, j) { a[[i, j]] + 0.5 } else { -1.0 });
        assert_eq!(b.iter().copied().collect::<Vec<_>>(), wanted);
    }
}

#[test]
fn an_index_keeps_its_size_and_its_coordinates() {
    let x = [5, 9, 2, 7];
    assert_eq!(tensor!([i in 1..3] = 10 * i + len(i) + x[i]).to_vec(), [0_i64, 23, 26, 0]);
    assert_eq!(tensor!([] = argmax[i in 2..](x[i])).item(), 3);
    assert_eq!(tensor!([i in 1..] = x[i] - x[i - 1]).to_vec(), [0, 4, -7, 5]);
    assert_eq!(tensor!(<j = 2> [(i in 1.., j)] = x[(i, j)]).to_vec(), [0, 0, 2, 7]);
    assert_eq!(tensor!([i in ..-1] = x[i + 1]).to_vec(), [9, 2, 7, 0]);
}

#[test]
fn affine_bounds_are_cut_to_the_size() {
    let (x, far) = ([1, 2, 3, 4], i64::MAX - 1);
    assert_eq!(tensor!(<t = 4> [t] = sum[j in t - 1..=t + 1](x[j])).to_vec(), [3, 6, 9, 7]);
    assert_eq!(tensor!([] = sum[j in 1..{far}](x[j])).item(), 9);
    assert_eq!(
        tensor!(<t = 4> [t] = mean[j in t - 2..=t](x[j] as f32)).to_vec(),
        [1.0, 1.5, 2.0, 3.0]
    );
}

#[test]
fn an_empty_range_reduces_nothing() {
    let x = [1.0_f32, 2.0, 3.0];
    assert_eq!(tensor!([] = sum[j in 2..1](x[j])).item(), 0.0);
    assert_eq!(tensor!(<i = 3> [i] = prod[j in ..i](x[j] + 1)).to_vec(), [1.0, 2.0, 6.0]);
    assert_eq!(tensor!([] = logsumexp[j in 3..](x[j])).item(), f32::NEG_INFINITY);
    assert!(tensor!([] = mean[j in 3..](x[j])).item().is_nan());
    assert_fails(
        try_tensor!(<i = 3> [i] = max[j in ..i](x[j])),
        &["`max`", "`j`", "i = 0", "empty"],
    );
    let x = x.to_vec();
    assert_fails(try_tensor!([] = argmin[j in 3..](x[j])), &["`argmin`", "empty"]);
}

#[test]
fn nothing_outside_a_range_is_read_or_checked() {
    let (ids, x, divisors) = ([99, 1, 0], [10, 20], [0, 2, 5]);
    assert_eq!(tensor!([n in 1..] = x[ids[n]] / divisors[n]).to_vec(), [0, 10, 2]);

    let a = Array2::from_shape_fn((40, 40), |(i, k)| if k <= i { 1.0 } else { f32::NAN });
    let b = Array2::from_shape_fn((40, 30), |(k, _)| if k == 39 { f32::INFINITY } else { 1.0 });
    let wanted = table(40, 30, |i, _| if i == 39 { f32::INFINITY } else { (i + 1) as f32 });
    assert_eq!(tensor!([i, j] = sum[k in ..=i](a[i, k] * b[k, j])).to_vec(), wanted);
}

#[test]
fn a_triangle_is_updated_alone() {
    let (a, mut c) = (counting(70, 9), counting(70, 70));
    let (whole, before) = (tensor!([i, j] = a[i, k] * a[j, k]).to_vec(), c.to_vec());
    tensor!(c[i, j in ..=i] += a[i, k] * a[j, k];);
    assert_eq!(
        c.to_vec(),
        table(70, 70, |i, j| before[70 * i + j] + if j <= i { whole[70 * i + j] } else { 0 })
    );
}

#[test]
fn a_softmax_is_zero_outside_and_its_logarithm_is_infinite() {
    let (score, used) = ([[0.0_f64, 0.0, f64::NAN], [1.0, 2.0, 3.0]], [2_usize, 0]);
    assert_eq!(
        tensor!([b, j] = softmax[j in ..used[b]](score[b, j])).to_vec(),
        [0.5, 0.5, 0.0, 0.0, 0.0, 0.0]
    );
    let (half, none) = (0.5_f64.ln(), f64::NEG_INFINITY);
    let logs = tensor!([b, j] = log_softmax[j in ..used[b]](score[b, j]));
    assert_near(&logs.to_vec(), &[half, half, none, none, none, none], 1e-15);
}

/// Its box has four thousand million points.
#[test]
fn a_sparse_matrix_costs_its_entries() {
    let rows = 30_000;
    let mut start = vec![0_u32];
    (0..rows).for_each(|i| start.push(start[i] + if i % 1000 == 0 { 2000 } else { i as u32 % 5 }));
    let column: Vec<usize> = (0..start[rows] as usize).map(|p| p * 7 % 100).collect();
    let value: Vec<f32> = (0..column.len()).map(|p| (p % 3) as f32).collect();
    let x: Vec<f32> = (0..100).map(|j| j as f32).collect();
    let row = |i: usize| {
        (start[i] as usize..start[i + 1] as usize).map(|p| value[p] * x[column[p]]).sum()
    };
    for threads in [1, 3] {
        let y = in_pool(
            threads,
            || tensor!([i] = sum[p in start[i]..start[i + 1]](value[p] * x[column[p]])),
        );
        assert_eq!(y.to_vec(), (0..rows).map(row).collect::<Vec<f32>>());
    }
}

#[test]
fn the_columns_of_a_sparse_matrix_may_be_any_integers() {
    let (start, value) = ([0, 6, 6, 7], [1.0_f64, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    for x in strides(3, |j| 100.0_f64.powi(j as i32)) {
        each!(T in integers {
            let column = wholes::<T>([0, 1, 2, 99, 0, 1, 2]);
            let nearest = tensor!([i] = sum[p in start[i]..start[i + 1]](value[p] * x[clamp(column[p])]));
            assert_eq!(nearest.to_vec(), [70_806.0, 0.0, 70_000.0]);
            let low = tensor!([i] = sum[p in start[i]..start[i + 1]](x[min(column[p], 1)] * value[p]));
            assert_eq!(low.to_vec(), [1506.0, 0.0, 700.0]);
            let outcome = try_tensor!([i] = sum[p in start[i]..start[i + 1]](value[p] * x[column[p]]));
            assert_fails(outcome, &["position 99", "i = 0", "p = 3"]);
        });
        let column = [-5, 1, 2, (1_i64 << 32) + 1, 0, 1, -1];
        let wrapped =
            tensor!([i] = sum[p in start[i]..start[i + 1]](value[p] * x[clamp(column[p] as i32)]));
        assert_eq!(wrapped.to_vec(), [31_206.0, 0.0, 7.0]);
    }
}

#[test]
fn reducers_over_sparse_rows_take_little_scratch() {
    let start: Vec<usize> = (0..=2000).map(|i| 10 * i).collect();
    let x: Vec<f32> = (0..20_000).map(|p| (p % 2 * 4) as f32).collect();
    macro_rules! statistics {
        ($macro:ident) => {
            $macro! {
                let a[i, p] = softmax[p in start[i]..start[i + 1]](ln(x[p] + 1));
                [i] = var[p in start[i]..start[i + 1]](x[p]) + sum[p in start[i]..start[i + 1]](a[i, p] * x[p])
            }
        };
    }
    assert!(in_pool(2, || statistics!(explain)).scratch_bytes() < 1 << 20);
    assert_near(&statistics!(tensor).to_vec(), &[4.0 + 4.0 * 5.0 / 6.0; 2000], 1e-6);
}

#[test]
fn a_long_sparse_row_does_not_drift() {
    let (start, x, w) = ([0, 2_000_000, 2_000_000], vec![0.1_f32; 2_000_000], [1.0_f32; 16]);
    let sums = tensor!([i] = sum[p in start[i]..start[i + 1]](x[p]));
    assert_near(&sums.to_vec(), &[200_000.0, 0.0], 2e-5);
    let sums = tensor!([i, c] = sum[p in start[i]..start[i + 1]](max(x[p], w[c] - 1)));
    assert_near(&sums.to_vec()[..16], &[200_000.0; 16], 5e-5);
}

#[test]
fn a_bound_from_data_is_checked() {
    let x = [1, 2, 3];
    let sums = |start: [i64; 3]| try_tensor!([i] = sum[p in start[i]..start[i + 1]](x[p]));
    assert_eq!(sums([2, 1, 3]).unwrap().to_vec(), [0, 5]);
    assert_fails(sums([0, 1, 4]), &["bound of index `p`", "i = 1", "is 4", "0..=3"]);
    assert_fails(sums([-1, 1, 3]), &["bound of index `p`", "i = 0", "is -1"]);
    let (last, huge) = ([3], [u64::MAX]);
    assert_fails(try_tensor!([i] = sum[p in ..=last[i]](x[p])), &["bound of index `p`", "is 3"]);
    assert_fails(try_tensor!([i] = sum[p in ..huge[i]](x[p])), &["18446744073709551615"]);
    assert_fails(
        try_tensor!([i] = sum[p in ..last[i]](x[p] * x[p + 1])),
        &["position 3", "p = 2", "`x`"],
    );
}

#[test]
fn a_visited_position_outside_its_axis_is_an_error_before_any_write() {
    let (mut y, x) = (vec![0; 4], vec![1; 4]);
    let outcome = try_tensor! { y[i] = 7; y[i] += sum[j in ..=i](x[j] * x[i - j + 1]); };
    assert_fails(outcome, &["position 4", "i = 3", "j = 0", "`x`"]);
    assert_eq!(y, [0; 4]);
    assert_eq!(tensor!([i] = y[i] + sum[j in ..=i](x[j] * x[i - j])).to_vec(), [1, 2, 3, 4]);
}

#[test]
fn gradients_pass_through_ranges() {
    let (start, column, value, x) =
        ([0, 2, 2, 3], [1, 0, 1], [2.0_f64, 3.0, 5.0], [10.0_f64, 100.0]);
    let (by_value, by_x) = tensor! {
        let y[i] = sum[p in start[i]..start[i + 1]](value[p] * x[column[p]]);
        let loss = sum[i](y[i] * (i + 1) as f64);
        (grad(loss, value), grad(loss, x))
    };
    assert_eq!((by_value.to_vec(), by_x.to_vec()), (vec![100.0, 10.0, 300.0], vec![3.0, 17.0]));

    let u = [1.0_f64, 4.0, 9.0, f64::NAN];
    let slope = tensor!(let loss = sum[i in 1..-1](square(u[i] - u[i - 1])); grad(loss, u));
    assert_eq!(slope.to_vec(), [-6.0, -4.0, 10.0, 0.0]);
}
