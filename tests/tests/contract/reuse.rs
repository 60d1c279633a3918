//! One call site, called with offsets and lengths that keep changing.

use indicial::{Dyn, Tensor, explain, tensor, try_tensor};
use ndarray::{Array1, Array2, Array3, Axis, s};

use crate::support::*;

fn whole(shape: [usize; 2]) -> Array2<f32> {
    Array2::from_shape_fn(shape, |(i, j)| ((7 * i + 3 * j) % 11) as f32 - 5.0)
}

/// Up, down, and then in jumps, so that each program is bound both ways.
fn lengths(most: usize) -> impl Iterator<Item = usize> {
    (1..=most).chain((1..most).rev()).chain((0..most).map(move |n| 1 + n * 37 % most))
}

#[test]
fn outer_products_of_one_row_after_another_add_up_to_the_product() {
    let (a, b, mut c) = (whole([32, 32]), whole([32, 40]), Array2::<f32>::zeros([32, 40]));
    for k in 0..32 {
        tensor!(c[i, j] += a[{k}, i] * b[{k}, j]);
    }
    assert_eq!(c, a.t().dot(&b));
}

#[test]
fn an_offset_that_leaves_its_axis_is_refused_after_others_were_taken() {
    let a = whole([8, 20]);
    for k in [0, 7, 8, 3, usize::MAX, 7] {
        let row = try_tensor!([j] = a[{k}, j]).map(|row| row.to_vec());
        assert_eq!(row.ok(), (k < 8).then(|| a.row(k).to_vec()), "{k}");
    }
}

#[test]
fn a_write_sees_the_old_values_whether_or_not_its_offsets_are_equal() {
    let (mut actual, mut wanted) = (whole([6, 300]), whole([6, 300]));
    for (m, n) in [(1, 1), (1, 2), (4, 4), (2, 1), (0, 0), (5, 0)] {
        tensor!(actual[{m}, j] = actual[{n}, rev(j)] - actual[{m}, j]);
        let row = &wanted.slice(s![n, ..;-1]) - &wanted.row(m);
        wanted.row_mut(m).assign(&row);
        assert_eq!(actual, wanted, "{m}, {n}");
    }
}

#[test]
fn a_window_slides_along_its_axis() {
    let x = whole([1, 500]).remove_axis(Axis(0));
    for start in (0..=460).chain([13, 0]) {
        let total = tensor!(<i = 40> [] = sum[i](x[i + {start}])).item();
        assert_eq!(total, x.slice(s![start..start + 40]).sum());
    }
}

#[test]
fn attention_over_a_growing_cache_sees_just_the_filled_part() {
    let cache = |phase: f32| {
        Array3::from_shape_fn([3, 300, 16], |(h, t, d)| ((h + 2 * t + 5 * d) as f32 + phase).sin())
    };
    let (q, keys, values) = (whole([3, 16]), cache(0.0), cache(1.0));
    for length in lengths(300) {
        let (k, v) = (keys.slice(s![.., ..length, ..]), values.slice(s![.., ..length, ..]));
        let wanted = (0..3).flat_map(|h| {
            let scores =
                k.index_axis(Axis(0), h).dot(&q.row(h)).mapv(|score| f64::from(score / 8.0).exp());
            (&scores / scores.sum()).dot(&v.index_axis(Axis(0), h).mapv(f64::from))
        });
        let wanted: Vec<f64> = wanted.collect();
        let attend = |k: ndarray::ArrayView3<f32>, v: ndarray::ArrayView3<f32>| {
            tensor!([h, d] = softmax[t](q[h, e] * k[h, t, e] / 8) * v[h, t, d]).to_vec()
        };
        let sized = tensor!(<t = {length}> [h, d] = softmax[t](q[h, e] * keys[h, t + 0, e] / 8) * values[h, t + 0, d]);
        for actual in
            [attend(k, v), attend(k.to_owned().view(), v.to_owned().view()), sized.to_vec()]
        {
            assert_near(&actual, &wanted, 1e-5);
        }
    }
}

#[test]
fn results_means_and_searches_follow_the_length() {
    let (x, w) = (whole([280, 280]), whole([280, 24]));
    for n in lengths(280) {
        let (square, tall) = (x.slice(s![..n, ..n]).to_owned(), w.slice(s![..n, ..]));
        assert_eq!(tensor!([i, j] = square[i, k] * tall[k, j]).into_ndarray(), square.dot(&tall));
        assert_eq!(tensor!([j, i] = square[i, j] + 1).into_ndarray(), &square.t() + 1.0);
        assert_eq!(
            tensor!([j] = mean[i](tall[i, j])).into_ndarray(),
            tall.sum_axis(Axis(0)) / n as f32
        );
        let rising = Array1::from_shape_fn(n, |i| i as f32);
        assert_eq!(tensor!([] = argmax[i](rising[i])).item(), n as i64 - 1);
        assert_eq!(tensor!([i] = rising[rev(i)]).into_ndarray(), rising.slice(s![..;-1]));
    }
}

#[test]
fn a_gather_is_checked_against_the_length_of_this_call() {
    let table = whole([1, 100]).remove_axis(Axis(0));
    for n in [70, 80, 75, 74, 100, 65] {
        let (part, ids) = (table.slice(s![..n]), [0, 74]);
        assert_eq!(try_tensor!([k] = part[ids[k]]).is_ok(), n > 74, "{n}");
    }
}

#[test]
fn a_call_gives_the_same_bits_whatever_came_before_it() {
    let x = Array1::from_shape_fn(5000, |i| (i as f32).sin());
    let total = |n: usize| tensor!([] = sum[i]({ x.slice(s![..n]) }[i])).item();
    let first = total(4500);
    (4097..5000).step_by(50).for_each(|n| _ = total(n));
    assert_eq!(total(4500).to_bits(), first.to_bits());
}

#[test]
fn threads_may_share_a_call_site_with_different_offsets() {
    let a = whole([64, 50]);
    let row = |k: usize| tensor!([j] = 2 * a[{k}, j]).into_ndarray();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (a, row) = (&a, &row);
            scope.spawn(move || {
                (0..2000)
                    .map(|n| (n * 7 + thread) % 64)
                    .for_each(|k| assert_eq!(row(k), &a.row(k) * 2.0))
            });
        }
    });
}

#[test]
fn a_plan_describes_this_call_and_not_the_longest_that_it_serves() {
    let x = Tensor::<(Dyn, Dyn)>::zeros([100, 300]);
    let plan = explain!([i, k] = x[i, j] * x[k, j]);
    assert_eq!(plan.multiply_adds(), 100 * 100 * 300);
    assert_mentions(&plan.to_string(), &["[100, 100, 300]"]);
}
