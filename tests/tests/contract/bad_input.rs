//! Sizes, positions and divisors that cannot work, and panics.

use std::cell::Cell;
use std::panic;

use indicial::{Dyn, Tensor, tensor, try_tensor, view};

use crate::support::*;

#[test]
fn a_size_that_overflows_or_cannot_be_allocated_is_an_error() {
    let (x, mut out) = ([1.0_f32], vec![0.0_f32]);
    for n in [1_usize << 29, 1 << 31, 1 << 32, 1 << 62, usize::MAX] {
        let size = n.to_string();
        let outcome = try_tensor!(<i = {n}, j = {n}> out[k] = x[k]; [i, j] = x[0]);
        assert_fails(outcome, &[&size]);
        assert_fails(try_tensor!(<i = {n}, j = {n}> [(i, j)] = x[0]), &[]);
        let outcome = try_tensor! {
            <i = {n}, j = {n}>
            out[k] = x[k];
            let mut t[i, j] = x[0];
            t[0, 0] = 2;
            [] = t[1, 1]
        };
        assert!(outcome.is_err_and(|_| out == [0.0]), "{n}");
        assert_mentions(&panic_text(|| Matrix::<f32>::zeros([n, n])), &[&size]);
        assert_fails(Matrix::<f32>::from_vec([n, n], vec![]), &[&size]);
    }
    assert_fails(try_tensor!(<i = {-1}> [i] = x[0]), &["`i`", "-1"]);
}

#[test]
fn an_empty_result_with_overflowing_axes_is_an_error() {
    let (x, n) = ([1_u8], 1_usize << 40);
    assert_fails(try_tensor!(<i = {n}, j = {n}, k = 0> [k, i, j] = x[0]), &[]);
    assert_fails(Tensor::<(Dyn, Dyn, Dyn)>::from_vec([0, n, n], vec![]), &[]);
    assert_eq!(tensor!(<i = {n}, k = 0> [i, k] = x[0]).shape(), [n, 0]);
}

#[test]
fn a_position_that_overflows_does_not_wrap_into_range() {
    let x = vec![1, 2, 3];
    for far in [1_i64 << 62, i64::MAX, i64::MIN] {
        assert_fails(try_tensor!(<i = 5> [i] = x[{far} * i]), &[]);
        assert_fails(try_tensor!(<i = 1> [i] = x[i + {far} + {far}]), &[]);
        if let Ok(y) = try_tensor!(<i = 5> [i] = pad(x[{far} * i], 0)) {
            assert_eq!(y.to_vec(), [1, 0, 0, 0, 0]);
        }
    }
    let ids = [u64::MAX];
    assert_fails(try_tensor!([] = x[{ usize::MAX }]), &["18446744073709551615"]);
    assert_fails(try_tensor!([n] = x[ids[n]]), &["18446744073709551615"]);
    assert_eq!(tensor!([n] = x[clamp(ids[n])]).to_vec(), [3]);
    assert_eq!(tensor!([n] = x[wrap(ids[n])]).to_vec(), [1]);
    assert_eq!(tensor!([n] = pad(x[ids[n]], 0)).to_vec(), [0]);
}

#[test]
fn a_statement_with_a_bad_id_writes_nothing() {
    for n in [1, 17, 65, THREADED] {
        let (x, mut ids, mut y) = (vec![1; n], wholes::<u32>(0..n), vec![0; n]);
        ids[n - 1] = n as u32 + 5;
        let id = (n + 5).to_string();
        assert_fails(try_tensor!(y[i] = x[ids[i]];), &["`x`", &id]);
        assert_fails(try_tensor!(y[ids[i]] = x[i];), &["`y`", &id]);
        assert_fails(try_tensor!(y[ids[i]] += x[i];), &["`y`", &id]);
        assert_fails(try_tensor!(let t[i] = x[ids[i]]; y[i] = t[i] + 1;), &["`x`", &id]);
        assert_fails(try_tensor!(let t[i] = x[i] + 1; y[i] = t[ids[i]];), &["`t`", &id]);
        assert!(y == vec![0; n], "{n}");
    }
}

#[test]
fn a_statement_that_divides_by_zero_writes_nothing() {
    each!(T in [i8, u32, i64, usize] {
        for n in [1, 17, THREADED] {
            let (mut d, mut y, zero): (Vec<T>, Vec<T>, T) = (vec![2; n], vec![8; n], 0);
            d[n - 1] = 0;
            assert_fails(try_tensor!(y[i] = 6 / d[i];), &["zero"]);
            assert_fails(try_tensor!(y[i] = 6 % d[i];), &["zero"]);
            assert_fails(try_tensor!(y[i] /= d[i];), &["zero"]);
            assert_fails(try_tensor!(y[i] = d[i] * (d[k] * d[k] / zero);), &["zero"]);
            assert!(y == vec![8; n], "{n}");
        }
    });
    assert_fails(try_tensor!(<i = 3> [i] = 6 / i), &["zero"]);
    let (none, zero) = (counting(0, 2), 0);
    assert_eq!(tensor!([i, j] = none[i, j] / zero).shape(), [0, 2]);
}

#[test]
fn a_check_sees_what_earlier_statements_wrote() {
    let (x, mut ids, mut y) = ([5, 6], vec![9, 9], vec![0; 2]);
    tensor!(ids[i] = i as i32; y[i] = x[ids[i]];);
    assert_eq!(y, [5, 6]);
    assert_fails(try_tensor!(ids[i] += 1; y[i] = x[ids[i]];), &["`x`", "2"]);
    assert_eq!((ids, y), (vec![1, 2], vec![5, 6]));
}

#[test]
fn a_branch_not_taken_cannot_fail() {
    let (x, d, ids) = ([10, 20], [0, 2, 0, 5], [1_i64, -1, 1 << 40, 0]);
    assert_eq!(tensor!([i] = if d[i] != 0 { 10 / d[i] } else { -1 }).to_vec(), [-1, 5, -1, 2]);
    assert_eq!(tensor!([i] = if d[i] == 0 { -1 } else { 11 % d[i] }).to_vec(), [-1, 1, -1, 1]);
    assert_eq!(tensor!([i] = d[i] != 0 && 10 / d[i] > 2).to_vec(), [false, true, false, false]);
    let y = tensor!([i] = if ids[i] >= 0 && ids[i] < 2 { x[ids[i]] } else { 0 });
    assert_eq!(y.to_vec(), [20, 0, 0, 10]);
    let y = tensor!([i] = if d[i] != 0 { sum[k](x[k] / d[i]) } else { 0 });
    assert_eq!(y.to_vec(), [0, 15, 0, 6]);
    assert_fails(try_tensor!([i] = if ids[i] >= 0 { x[ids[i]] } else { 0 }), &["1099511627776"]);
}

#[test]
fn a_panic_in_a_callback_reaches_the_caller() {
    let x = wholes::<u32>(0..THREADED);
    let total = |bad: u32| {
        let f = |x: u32| if x == bad { panic!("bad element") } else { u64::from(x) };
        tensor!([] = sum[i]({ f }(x[i]))).item()
    };
    for threads in [1, 3] {
        in_pool(threads, || {
            for bad in [0, THREADED as u32 - 1] {
                assert_eq!(panic_text(|| total(bad)), "bad element");
                assert_eq!(total(u32::MAX), (THREADED * (THREADED - 1) / 2) as u64);
            }
        });
    }
}

#[test]
fn a_panic_points_at_the_callers_line() {
    thread_local!(static LINE: Cell<Option<u32>> = const { Cell::new(None) });
    // The hook is shared with tests that run meanwhile, so it stays, and passes every panic on.
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        LINE.set(info.location().filter(|at| at.file() == file!()).map(|at| at.line()));
        previous(info);
    }));
    let (x, ids) = (counting(2, 3), [9]);
    panic_text(|| tensor!([i] = x[i, i]));
    assert_eq!(LINE.take(), Some(line!() - 1));
    panic_text(|| tensor!([n] = x[0, ids[n]]));
    assert_eq!(LINE.take(), Some(line!() - 1));
    panic_text(|| view!([i] = x[i, i]).shape());
    assert_eq!(LINE.take(), Some(line!() - 1));
    panic_text(|| Vector::<f32>::ones([usize::MAX]));
    assert_eq!(LINE.take(), Some(line!() - 1));
}

#[test]
fn positions_pass_two_to_the_thirty_two() {
    let (x, n) = ([1_i64, 2, 3], (1_usize << 33) + 1);
    let long = view!(<i = {n}> [i, k] = x[k]);
    assert_eq!(tensor!([k] = long[-1, k]).to_vec(), x);
    let at = [n - 1, 0];
    assert_eq!(tensor!(<i = {n}> let t[i] = i; [m] = t[at[m]]).to_vec(), [1 << 33, 0]);
}

#[test]
fn loops_pass_two_to_the_thirty_two() {
    // Windows of one short vector make a vast operand, with no index that could be factored out.
    const N: usize = 65_600;
    let x: Vec<f32> = (0..2 * N - 1).map(|i| (i % 2) as f32).collect();
    let windows = view!(<j = {N}> [i, j] = x[i + j]);
    let total = tensor!(let row[i] = sum[j](windows[i, j]); [] = sum[i](row[i] as u64));
    assert_eq!(total.item(), (N * N / 2) as u64);
}

#[test]
fn vast_empty_loops_end_at_once() {
    let (x, n) = ([1.0_f32], 1_usize << 62);
    assert_eq!(tensor!(<i = {n}, j = {n}, k = 0> [(i, j, k)] = x[0]).shape(), [0]);
    assert_eq!(tensor!(<i = {n}, j = {n}, k = 0> [(k, i, j)] = x[0]).shape(), [0]);
    assert_eq!(tensor!(<i = {n}, j = {n}, k = 0> [] = sum[i, j, k](x[0])).item(), 0.0);
    let (none, half) = (Matrix::<f32>::zeros([n, 0]), Matrix::<f32>::zeros([n / 2, 0]));
    assert_eq!(tensor!([k, i] = softmax[k](half[i, k])).shape(), [0, n / 2]);
    assert_fails(try_tensor!([i] = sum[k](none[i, k])), &[]);
    assert_fails(try_tensor!([s, k] = cat[s](none[s, k], none[s, k])), &[]);
    assert_fails(Tensor::concat::<(Dyn, Dyn)>(0, &[&none; 5]), &[]);
    assert_fails(try_tensor!(<i = {n}, j = {n}> [] = sum[i, j]((i * j) as f32)), &["`i`"]);
}

#[test]
fn sizes_of_zero_do_not_divide() {
    let (x, none, zero) = (vec![1, 2], vec![0; 0], 0_usize);
    assert_fails(try_tensor!(<h = {zero}> [h, d] = x[(h, d)]), &[]);
    assert_eq!(tensor!(<h = 2> [h, d] = none[(h, d)]).shape(), [2, 0]);
    assert_fails(try_tensor!([i] = x[{ zero } * i]), &["`i`"]);
    assert_fails(try_tensor!([i] = pad(x[{ zero } * i], 0)), &["`i`"]);
    assert_eq!(tensor!(<i = 3> [i] = x[{zero} * i + 1]).to_vec(), [2; 3]);
    assert_fails(try_tensor!([] = none[-1]), &["`none`"]);
    let (mut none, ids) = (none, [0]);
    assert_fails(try_tensor!(none[ids[n]] += 1;), &["`none`"]);
    assert_fails(try_tensor!(none[wrap(ids[n])] += 1;), &["`none`"]);
}

#[test]
fn faults_are_found_under_every_form() {
    let (x, ids, d) = ([1.0_f32, 2.0], [0, 7, 1], [0, 1, 1]);
    assert_fails(try_tensor!([n] = softmax[n](x[ids[n]])), &["7"]);
    assert_fails(try_tensor!([] = logsumexp[n](x[ids[n]])), &["7"]);
    assert_fails(try_tensor!([] = argmax[n](x[ids[n]])), &["7"]);
    assert_fails(try_tensor!([n] = cat[n](x[n], x[ids[n]])), &["7"]);
    assert_fails(try_tensor!([n] = pad(d[ids[ids[n]]], 0)), &["7"]);
    assert_fails(try_tensor!([n] = x[wrap(ids[n] / d[n])]), &["zero"]);
    // The entries that are kept depend on the one that is not.
    assert_fails(try_tensor!([n] = if n > 0 { cumsum[n](6 / d[n]) } else { 0 }), &["zero"]);
    assert_fails(try_tensor!([n] = if n != 1 { softmax[n](x[ids[n]]) } else { 0 }), &["7"]);
    let y = tensor!([n] = softmax[n](if ids[n] < 1 { x[ids[n]] } else { -INF }));
    assert_eq!(y.to_vec(), [1.0, 0.0, 0.0]);
    let y = tensor!([n] = if ids[n] > 9 { logsumexp[k](x[ids[k]]) } else { 0 });
    assert_eq!(y.to_vec(), [0.0; 3]);
}

#[test]
fn offsets_pass_two_to_the_thirty_two() {
    // Zeroed pages take no memory until they are touched.
    const FAR: usize = 1 << 32;
    let (mut x, at) = (vec![0_u8; FAR + 100], [FAR + 1, 1]);
    tensor!(<i = 70> x[i + {FAR}] = i as u8 + 1;);
    tensor!(x[at[n]] += 100;);
    assert_eq!(x[FAR - 1..FAR + 3], [0, 1, 102, 3]);
    assert_eq!(tensor!([n] = x[at[n]]).to_vec(), [102, 100]);
    assert_eq!(tensor!(<j = 20> [i] = sum[j](x[{FAR} * i + j] as u32)).to_vec(), [100, 310]);
    assert_eq!(view!([i] = x[{ FAR } * i + 1]).to_vec(), [100, 102]);
}
