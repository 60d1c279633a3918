//! `gradient`, and the tape that it records on.

use indicial::{
    Cpu, Device, Dyn, Tape, Tensor, explain, gradient, tensor, try_gradient, try_tensor, view,
};

use crate::support::{
    Matrix, Vector, assert_alike, assert_fails, assert_mentions, each, panic_text, vector, wavy,
};

type Taped = Tensor<(Dyn,), f64, Tape>;

fn total<D: Device>(x: &Tensor<(Dyn,), f64, D>) -> Tensor<(), f64, D> {
    tensor!([] = sum[i](x[i]))
}

/// The gradient at 1, 2 and 3.
fn slopes(loss: impl FnOnce(&Taped, &Tape) -> Tensor<(), f64, Tape>) -> Vec<f64> {
    gradient(&vector(&[1.0, 2.0, 3.0]), loss).1.to_vec()
}

#[test]
fn several_blocks_have_the_gradient_of_one() {
    let (x, labels) = (wavy([8, 5], 0.0), [0, 2, 1, 1, 0, 2, 2, 0]);
    let net = [[5, 7], [7, 3]].map(|shape| Matrix::<f64>::try_from(wavy(shape, 1.0)).unwrap());
    let (value, found) = gradient(&net, |[up, down], _| {
        let h = tensor!([n, j] = gelu(x[n, i] * up[i, j]));
        let z = tensor!([n, c] = h[n, j] * down[j, c]);
        tensor!([] = mean[n](logsumexp[c](z[n, c]) - z[n, labels[n]]))
    });
    let [up, down] = &net;
    let (loss, by_up, by_down) = tensor! {
        let z[n, c] = gelu(x[n, i] * up[i, j]) * down[j, c];
        let loss = mean[n](logsumexp[c](z[n, c]) - z[n, labels[n]]);
        (loss, grad(loss, up), grad(loss, down))
    };
    assert_alike(&[value], &[loss.item()]);
    assert_alike(found[0].as_ndarray(), by_up.as_ndarray());
    assert_alike(found[1].as_ndarray(), by_down.as_ndarray());
}

#[test]
fn a_tensor_used_twice_gets_the_sum() {
    let found = slopes(|w, tape| {
        let (alias, copy, moved) = (w, w.clone(), w.to_device(tape));
        let renamed = w.view().to_owned().try_into_dims::<(indicial::Fixed<3>,)>().unwrap();
        tensor!(
            [] = w[i] * w[i] + sum[i](alias[i] + 10 * copy[i] + 100 * moved[i] + 1000 * renamed[i])
        )
    });
    assert_eq!(found, [1113.0, 1115.0, 1117.0]);
}

#[test]
fn gradients_pass_through_views_and_concat() {
    let weights = [1.0, 10.0, 100.0, 1000.0, 10_000.0];
    let weighed = |x: &Taped| tensor!([] = x[i] * weights[i + 0]);
    assert_eq!(slopes(|w, _| weighed(&view!([i] = w[rev(i)]).to_owned())), [100.0, 10.0, 1.0]);
    assert_eq!(slopes(|w, _| weighed(&view!([i] = w[2 * i]).to_owned())), [1.0, 0.0, 10.0]);
    let overlapping = slopes(|w, _| {
        let windows = view!(<b = 5, k = 2> [b, i, k] = w[i + k]);
        tensor!([] = sum[b, i, k](windows[b, i, k]))
    });
    assert_eq!(overlapping, [5.0, 10.0, 5.0]);
    let joined = slopes(|w, tape| {
        let (last, constant) = (view!([i] = w[i + 2]).to_owned(), Tensor::zeros_on(tape, [1]));
        weighed(&Tensor::concat(0, &[&last, &constant, w]).unwrap())
    });
    assert_eq!(joined, [100.0, 1000.0, 10_001.0]);
}

#[test]
fn a_write_changes_neither_a_copy_nor_what_an_earlier_block_read() {
    let found = slopes(|w, _| {
        let mut y = w.clone();
        let (squares, before) = (tensor!([i] = square(y[i])), y.clone());
        tensor!(y[0] = 0; y[i] *= y[i] * w[i];);
        assert_eq!((before.to_vec(), w.to_vec()), (vec![1.0, 2.0, 3.0], vec![1.0, 2.0, 3.0]));
        tensor!([] = sum[i](squares[i] + y[i]))
    });
    assert_eq!(found, [2.0, 16.0, 33.0]);
}

#[test]
fn what_is_not_on_the_tape_is_a_constant() {
    let found = slopes(|w, tape| {
        let (mut scales, mut array) = (vec![2.0; 3], [0.0; 3]);
        let y = tensor!([i] = scales[i] * square(w[i]));
        scales.fill(f64::NAN);
        tensor!(array[i] = w[i];);
        let (back, sum) = (w.to_cpu().to_device(tape), total(w).item());
        tensor!([] = sum[i](y[i] + array[i] + back[i] * w[i] + sum + detach(w[i])))
    });
    assert_eq!(found, [5.0, 10.0, 15.0]);
    assert_eq!(slopes(|_, tape| Tensor::zeros_on(tape, [])), [0.0; 3]);
}

#[test]
fn unused_tensors_and_integers_get_zeros() {
    let net = (vector(&[2.0f32]), vector(&[5.0f64; 2]), vector(&[3]));
    let (value, found) = gradient(&net, |(w, _, count), _| tensor!([] = w[i] * (count[i] as f32)));
    assert_eq!((value, found), (6.0, (vector(&[3.0]), vector(&[0.0; 2]), vector(&[0]))));
}

#[test]
fn an_unused_result_spoils_nothing() {
    let found = slopes(|w, _| {
        let (used, _) = tensor!(let a[i] = 2 * w[i]; let b[i] = sqrt(w[i] - 1); (a, b));
        let _metric = tensor!([i] = { f64::cbrt }(w[i]));
        total(&used)
    });
    assert_eq!(found, [2.0; 3]);
}

#[test]
fn every_float_type_and_layout_is_differentiated() {
    each!(T in floats {
        let mut stored = tensor!(<i = 2, j = 3> [i, j] = (3 * i + j) as T).into_ndarray();
        stored.swap_axes(0, 1);
        let (_, found) = gradient(&Matrix::<T>::try_from(stored).unwrap(), |w, _| tensor!([] = w[..] * w[..]));
        assert_eq!(tensor!([j, i] = found[j, i] as i32).to_vec(), [0, 6, 2, 8, 4, 10]);
    });
}

#[test]
fn a_long_program_fits_a_small_stack() {
    let run = || {
        let chain = |w: &Taped| (0..20_000).fold(w.clone(), |y, _| tensor!([i] = y[i] + w[i]));
        slopes(|w, _| {
            drop(chain(w));
            total(&chain(w))
        })
    };
    let thread = std::thread::Builder::new().stack_size(512 << 10).spawn(run);
    assert_eq!(thread.unwrap().join().unwrap(), [20_001.0; 3]);
}

#[test]
fn offsets_and_lengths_may_change_from_call_to_call() {
    for length in [1, 2, 3, 9] {
        let (_, found) = gradient(&Vector::<f64>::ones([length]), |w, tape| {
            (0..length)
                .fold(Tensor::zeros_on(tape, []), |h, t| tensor!([] = 2 * h[] + square(w[{t}])))
        });
        assert_eq!(
            found.to_vec(),
            (1..=length).rev().map(|t| f64::from(1 << t)).collect::<Vec<_>>()
        );
    }
}

#[test]
fn threads_may_share_a_tape() {
    let found = slopes(|w, _| {
        let work = |scale: f64| move || tensor!([] = sum[i](scale * square(w[i])));
        let (a, b) = rayon::join(work(1.0), work(2.0));
        tensor!([] = a[] + b[])
    });
    assert_eq!(found, [6.0, 12.0, 18.0]);
}

#[test]
fn a_gradient_has_a_gradient() {
    let second = slopes(|w, _| {
        let (_, first) = gradient(w, |w, _| {
            let (squares, back) = (tensor!([i] = square(w[i])), view!([i] = w[rev(i)]));
            tensor!([] = squares[i] * w[i] + sum[i](square(back[i])))
        });
        total(&first)
    });
    assert_eq!(second, [8.0, 14.0, 20.0]);
}

#[test]
fn a_step_with_no_derivative_is_an_error_that_names_its_block() {
    let w = vector(&[1.0, 2.0]);
    let (line, outcome) =
        (line!(), try_gradient(&w, |w, _| Ok(total(&tensor!([i] = { f64::cbrt }(w[i]))))));
    let error = outcome.unwrap_err().to_string();
    let named = error.split("tape.rs:").nth(1).and_then(|rest| rest.split(':').next()).unwrap();
    assert!((line..line + 2).contains(&named.parse().unwrap()), "{error}");
    assert_mentions(&error, &["Rust function"]);
    let through_complex = try_gradient(&w, |w, _| {
        let z = tensor!([i] = complex(w[i], w[i]));
        try_tensor!([] = sum[i](abs(z[i])))
    });
    assert_fails(through_complex, &["tape.rs", "complex"]);
}

#[test]
fn the_closures_errors_are_returned() {
    let (w, three, ids) = (vector(&[1.0, 2.0]), vec![1.0; 3], [0, 7]);
    assert_fails(
        try_gradient(&w, |w, _| try_tensor!([] = w[i] * three[i])),
        &["2 in `w`", "3 in `three`"],
    );
    let ignored = |is_partial: bool| {
        try_gradient(&w, |w, _| {
            let mut y = w.clone();
            assert!(try_tensor!(y[i] *= 2; y[i] += three[i];).is_err());
            assert!(try_tensor!(y[ids[i]] += w[i];).is_err());
            assert!(!is_partial || try_tensor!(y[i] *= 2; y[ids[i]] += w[i];).is_err());
            Ok(total(&y))
        })
    };
    assert_eq!(ignored(false).unwrap().1.to_vec(), [1.0; 2]);
    assert_fails(ignored(true), &["failed as it wrote", "position 7"]);
}

#[test]
fn a_finished_tape_and_another_tape_are_errors() {
    let mut escaped = None;
    gradient(&vector(&[1.0]), |w, tape| {
        assert_eq!(explain!([i] = 2 * w[i]).kernels(), 1);
        assert_eq!(format!("{tape:?}"), "Tape(Cpu)");
        total(escaped.insert(w.clone()))
    });
    let old: Taped = escaped.unwrap();
    assert_fails(try_tensor!([i] = 2 * old[i]), &["finished"]);
    assert_fails(old.try_to_device(&Cpu), &["finished"]);
    assert_fails(vector(&[1.0]).try_to_device(old.device()), &["finished"]);
    assert_mentions(&panic_text(|| old.to_vec()), &["finished"]);
    slopes(|outer, _| {
        let w = vector(&[1.0; 3]);
        assert_fails(
            try_gradient(&w, |w, _| try_tensor!([] = w[i] * outer[i])),
            &["`w` and `outer`", "different tapes"],
        );
        assert_fails(
            try_gradient(&w, |_, tape| Ok(total(&outer.try_to_device(tape)?))),
            &["another tape"],
        );
        assert_fails(try_gradient(&w, |_, _| Ok(total(outer))), &["another tape"]);
        total(outer)
    });
}

#[test]
fn a_panic_finishes_the_tape() {
    let mut escaped: Option<Taped> = None;
    panic_text(|| {
        slopes(|w, _| {
            escaped = Some(w.clone());
            panic!("the loss gave up")
        })
    });
    assert_fails(escaped.unwrap().try_to_cpu(), &["finished"]);
}
