//! `for` loops.

use indicial::{explain, tensor, try_tensor};
use ndarray::{Array1, Array2, Array3, s};

use crate::support::{
    SIZES, assert_fails, assert_mentions, assert_near, in_pool, layouts, table, wavy,
};

#[test]
fn a_recurrent_network_keeps_every_step_and_its_state() {
    let (x, w, r, first) =
        (wavy((3, 5, 4), 0.0), wavy((4, 6), 1.0), wavy((6, 6), 2.0), wavy((3, 6), 3.0));
    let (all, last) = tensor! {
        let mut h[b, u] = first[b, u];
        let all[b, t, u] = for t in .. {
            h[b, u] = tanh(x[b, t, i] * w[i, u] + h[b, k] * r[k, u]);
            h[b, u]
        };
        (all, h)
    };
    let (mut h, mut wanted): (Array2<f64>, _) = (first.clone(), Array3::zeros((3, 5, 6)));
    for t in 0..5 {
        let step: Array2<f64> = x.slice(s![.., t, ..]).to_owned();
        h = (step.dot(&w) + h.dot(&r)).mapv(f64::tanh);
        wanted.slice_mut(s![.., t, ..]).assign(&h);
    }
    assert_near(&all.to_vec(), wanted.as_slice().unwrap(), 1e-13);
    assert_near(&last.to_vec(), h.as_slice().unwrap(), 1e-13);
}

#[test]
fn a_loop_runs_backwards_in_any_layout_and_at_any_size() {
    for (rows, columns) in SIZES.into_iter().zip(SIZES.into_iter().rev()).chain([(200, 150)]) {
        let factor = |i: usize, k: usize| ((i + k) % 3) as i32 - 1;
        for (c, mut d) in
            layouts(rows, columns, factor)
                .into_iter()
                .zip(layouts(rows, columns, |i, k| (i * k % 7) as i32))
        {
            let mut wanted = d.to_owned();
            for (i, k) in (0..rows).flat_map(|i| (0..columns - 1).rev().map(move |k| (i, k))) {
                wanted[[i, k]] -= c[[i, k]] * wanted[[i, k + 1]];
            }
            tensor! { for k in (..-1).rev() { d[i, k] -= c[i, k] * d[i, k + 1]; } }
            assert_eq!(d, wanted);
        }
    }
}

#[test]
fn step_t_is_stored_at_t_in_either_direction() {
    let x = [1_i64, 2, 3, 4];
    let sums =
        tensor!(let mut s = 0 as i64; [t] = for t in (1..).rev() { s[] += x[t]; 10 * s + t });
    assert_eq!(sums.to_vec(), [0, 91, 72, 43]);
}

#[test]
fn loops_nest_and_bound_each_other() {
    let mut a = ndarray::arr2(&[[4.0_f64, 2.0, 2.0], [2.0, 5.0, 3.0], [2.0, 3.0, 6.0]]);
    tensor! {
        for i in .. {
            for j in ..i {
                a[i, j] = (a[i, j] - sum[k in ..j](a[i, k] * a[j, k])) / a[j, j];
            }
            a[i, i] = sqrt(a[i, i] - sum[k in ..i](square(a[i, k])));
        }
    }
    assert_eq!(a.as_slice().unwrap(), [2.0, 2.0, 2.0, 1.0, 2.0, 3.0, 1.0, 1.0, 2.0]);
}

#[test]
fn a_loop_needs_no_size_if_it_has_an_end() {
    let fibonacci = |steps: i32| {
        let first = [0_u64, 1];
        let pair = tensor! {
            let mut f[k] = first[k];
            for t in 0..{steps} { let next = f[0] + f[1]; f[0] = f[1]; f[1] = next; }
            f
        };
        pair.to_vec()[0]
    };
    assert_eq!([-3, 0, 1, 2, 10, 90].map(fibonacci), [0, 0, 1, 1, 55, 2_880_067_194_370_816_120]);
}

#[test]
fn a_loop_of_no_steps_changes_nothing() {
    let (x, mut y) = (Array2::<f32>::zeros((0, 3)), vec![1.0_f32, 2.0, 3.0]);
    let all = tensor!([t, c] = for t in .. { y[c] += x[t, c]; y[c] });
    assert_eq!((all.shape(), &y[..]), ([0, 3], &[1.0, 2.0, 3.0][..]));
    tensor! { for t in 3..1 { y[t + 9] = 0; } }
    assert_eq!(y, [1.0, 2.0, 3.0]);
}

#[test]
fn a_step_that_leaves_an_axis_is_an_error_before_any_write() {
    let (mut y, steps) = (vec![1, 1, 1], 4);
    assert_fails(
        try_tensor! { y[0] = 9; for t in 0..{steps} { y[t] += 1; } },
        &["`t`", "`y`", "3"],
    );
    assert_fails(try_tensor! { for t in .. { y[t] += y[t - 1]; } }, &["`t - 1`", "-1", "`y`"]);
    assert_fails(
        try_tensor! { for i in .. { for j in ..=i { y[i] += y[j + 1]; } } },
        &["position 3", "j = 2"],
    );
    assert_eq!(y, [1, 1, 1]);
    let steps = u64::MAX;
    assert_fails(try_tensor! { for t in 0..{steps} { y[0] += 1; } }, &["`t`", "overflows"]);
}

#[test]
fn earlier_steps_keep_their_writes_after_a_data_error() {
    let x = [10, 20];
    let mut ids = Array2::zeros((3000, 4));
    ids[[2999, 2]] = 5;
    let mut y = Array2::<i32>::zeros((3000, 4));
    let outcome = in_pool(2, || try_tensor! { for t in .. { y[c, t] = x[ids[c, t]]; } });
    assert_fails(outcome, &["position 5", "t = 2", "c = 2999", "`x`"]);
    assert_eq!(y.as_slice().unwrap(), table(3000, 4, |_, t| if t < 2 { 10 } else { 0 }));
}

#[test]
fn a_bound_from_data_is_read_once_and_checked() {
    let (mut count, mut y) = (vec![2], vec![0; 3]);
    tensor! { for t in ..count[0] { count[0] += 1; y[t] = 1; } }
    assert_eq!((&count[..], &y[..]), (&[4][..], &[1, 1, 0][..]));
    assert_fails(
        try_tensor! { for t in ..count[0] { y[t] = 2; } },
        &["bound of index `t`", "is 4", "0..=3"],
    );
    assert_eq!(y, [1, 1, 0]);
}

#[test]
fn a_long_scalar_recurrence_is_that_of_a_rust_loop() {
    let x: Vec<f64> = (0..100_000).map(|t| f64::from(t % 17) / 7.0).collect();
    let smoothed = tensor!(let mut h = 0 as f64; [t] = for t in .. { h[] = 0.9 * h + x[t]; h });
    let wanted = x.iter().scan(0.0, |h, x| {
        *h = 0.9 * *h + x;
        Some(*h)
    });
    assert_near(&smoothed.to_vec(), &wanted.collect::<Vec<_>>(), 1e-14);
}

#[test]
fn the_gradient_of_a_recurrent_network_matches_differences() {
    let (x, w, r) = (wavy((3, 7, 4), 0.0), wavy((4, 5), 1.0), wavy((5, 5), 2.0));
    let run = |x: &Array3<f64>, r: &Array2<f64>| {
        tensor! {
            <b = 3, u = 5>
            let mut h[b, u] = 0 as f64;
            let all[b, t, u] = for t in .. { h[b, u] = tanh(x[b, t, i] * w[i, u] + h[b, k] * r[k, u]); h[b, u] };
            let loss = sum[b, t, u](square(all[b, t, u] - 0.3));
            (loss, grad(loss, x), grad(loss, r))
        }
    };
    let ((_, by_x, by_r), dx, dr, step) =
        (run(&x, &r), wavy((3, 7, 4), 5.0), wavy((5, 5), 6.0), 1e-6);
    let loss = |by: f64| run(&(&x + &dx * by), &(&r + &dr * by)).0.item();
    let slope = tensor!([] = by_x[b, t, i] * dx[b, t, i] + by_r[k, u] * dr[k, u]).item();
    assert_near(&[slope], &[(loss(step) - loss(-step)) / (2.0 * step)], 1e-7);
}

#[test]
fn a_loop_can_descend_its_own_gradient() {
    let mut w = Array1::from(vec![0.0_f64, 8.0]);
    tensor! {
        for step in 0..3 {
            let loss = sum[i](square(w[i] - 4));
            w[i] -= 0.25 * grad(loss, w)[i];
        }
    }
    assert_eq!(w.to_vec(), [3.5, 4.5]);
}

#[test]
fn plans_hoist_products_and_run_independent_recurrences_as_one_kernel() {
    let (x, w, r) = (
        Array3::<f32>::zeros((8, 50, 16)),
        Array2::<f32>::zeros((16, 32)),
        Array2::<f32>::zeros((32, 32)),
    );
    let mut h = Array2::<f32>::zeros((8, 32));
    let plan =
        explain! { for t in .. { h[b, u] = tanh(x[b, t, i] * w[i, u] + h[b, k] * r[k, u]); } };
    let text = plan.to_string();
    let (before, steps) = text.split_once("for `t`, 50 steps").unwrap();
    assert!(before.contains("x * w") && !steps.contains("x * w"), "{text}");
    assert_eq!(plan.multiply_adds(), 8 * 50 * 32 * (16 + 32));

    let mut y = Array2::<f32>::zeros((512, 4096));
    let plan = in_pool(
        2,
        || explain! { for t in 2.. { y[c, t] += 0.5 * y[c, t - 1] - 0.1 * y[c, t - 2]; } },
    );
    assert_eq!((plan.kernels(), plan.scratch_bytes() < 1 << 20), (1, true));
    assert_mentions(
        &plan.to_string(),
        &["along `c`, on 2 threads", "4094 steps", "carries 2 values"],
    );
}

/// Each step has a thousand times as many points as its state.
#[test]
fn a_gradient_stores_only_the_states() {
    let (a, first) = (Array2::<f32>::zeros((1000, 1000)), vec![0.0_f32; 1000]);
    let plan = in_pool(1, || {
        explain! {
            let mut s[j] = first[j];
            for t in 0..2000 { s[j] = logsumexp[i](s[i] + a[i, j]); }
            let loss = sum[j](s[j]);
            grad(loss, a)
        }
    });
    assert!(plan.scratch_bytes() < 50_000_000, "{plan}");
}

#[test]
fn a_gradient_reaches_the_start_of_a_local_that_only_an_inner_loop_writes() {
    let (start, x) = ([1.0, 2.0], [[3.0, 4.0], [5.0, 6.0]]);
    let (by_start, by_x) = tensor! {
        let mut total = 0 as f64;
        for s in .. {
            let mut product = start[s];
            for t in .. { product[] *= x[s, t]; }
            total[] += product;
        }
        (grad(total, start), grad(total, x))
    };
    assert_eq!((by_start.to_vec(), by_x.to_vec()), (vec![12.0, 30.0], vec![4.0, 3.0, 12.0, 10.0]));
}
