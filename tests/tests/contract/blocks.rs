//! Headers, locals, writes and results.

use indicial::{Dyn, Fixed, Tensor, dims, tensor, try_tensor};

use crate::support::*;

dims! { Heads = 2; Seq; Model = 6; }

#[test]
fn a_header_gives_dims_and_sizes() {
    let (rows, n) = (2_usize, 3_usize);
    let y: Tensor<(Heads, Fixed<3>, Dyn, Seq), i64> = tensor! {
        <h: Heads, k = 3, r = {rows}, t: Seq = {n + 1}>
        [h, k, r, t] = 1000 * h + 100 * k + 10 * r + t
    };
    let wanted = |[h, k, r, t]: [usize; 4]| (1000 * h + 100 * k + 10 * r + t) as i64;
    assert_eq!(y, Tensor::from_fn([2, 3, 2, 4], wanted));
}

#[test]
fn a_header_holds_for_every_statement() {
    let y = tensor!(<i = 4> let a[i] = i * i; let total = sum[i](i); [i] = a[i] + total);
    assert_eq!(y.to_vec(), [6, 7, 10, 15]);
    let x = vector(&[1, 2, 3]);
    assert_fails(try_tensor!(<i = 4> [i] = x[i]), &["`i`", "4", "3"]);
}

#[test]
fn index_names_belong_to_their_statement_and_keep_their_case() {
    let (a, b) = (vector(&[1, 2]), vector(&[10, 20, 30]));
    let y = tensor!(let s = sum[i](a[i]); [i] = b[i] + s);
    assert_eq!(y.to_vec(), [13, 23, 33]);
    assert_eq!(tensor!([i, I] = a[i] + b[I]).to_vec(), [11, 21, 31, 12, 22, 32]);
    assert_eq!(tensor!([größe, r#type] = a[größe] * a[r#type]).to_vec(), [1, 2, 2, 4]);
}

#[test]
fn locals_shadow_locals_and_operands() {
    let x = vector(&[1, 2, 3]);
    let y = tensor!(let x[i] = x[i] + 1; let x[i] = x[i] * x[i]; let x = sum[i](x[i]); x);
    assert_eq!(y.item(), 29);
}

#[test]
fn every_operator_writes() {
    let x = [2.0_f32, 4.0];
    let mut y = vector(&[f32::NAN; 2]);
    let (): () = tensor!(y[i] = x[i] + 1;);
    assert_eq!(y.to_vec(), [3.0, 5.0]);
    tensor!(y[i] += x[i];);
    assert_eq!(y.to_vec(), [5.0, 9.0]);
    tensor!(y[i] *= x[i];);
    assert_eq!(y.to_vec(), [10.0, 36.0]);
    tensor!(y[i] -= x[i];);
    assert_eq!(y.to_vec(), [8.0, 32.0]);
    tensor!(y[i] /= x[i];);
    assert_eq!(y.to_vec(), [4.0, 8.0]);
}

#[test]
fn a_mutable_local_takes_writes() {
    let x = vector(&[1, 2, 3]);
    let (before, t) = tensor! {
        let mut t[i] = x[i];
        let before[i] = t[i];
        t[0] = 10;
        t[i] *= t[rev(i)];
        (before, t)
    };
    assert_eq!((before.to_vec(), t.to_vec()), (vec![1, 2, 3], vec![30, 4, 30]));
    assert_eq!(x.to_vec(), [1, 2, 3]);
}

#[test]
fn results_are_row_major_whatever_the_operands() {
    for a in layouts(3, 2, |i, j| 10 * i + j) {
        assert_eq!(tensor!([j, i] = a[i, j]).as_slice(), Some(&[0, 10, 20, 1, 11, 21][..]));
        assert_eq!(tensor!([i, j] = a[i, j]).as_slice(), Some(&[0, 1, 10, 11, 20, 21][..]));
    }
}

#[test]
fn returned_locals_are_independent() {
    let x = vector(&[1, 2]);
    let (mut t, u, s) = tensor!(let t[i] = x[i]; let u[i] = t[i]; let s = t[i] * u[i]; (t, u, s));
    t[[0]] = 9;
    assert_eq!((t.to_vec(), u.to_vec(), s.item()), (vec![9, 2], vec![1, 2], 5));
}

#[test]
fn the_left_merges_indices() {
    let x = counting(3, 2);
    let y: Tensor<(Model,), i32> = tensor!([(h, d): Model] = x[d, h]);
    assert_eq!(y.to_vec(), [0, 2, 4, 1, 3, 5]);
    assert_eq!(tensor!(let t[(h, d)] = x[d, h]; [m] = t[m + 2]).to_vec(), [4, 1, 3, 5]);
    let x = counting(2, 2);
    assert_fails(try_tensor!([(h, d): Model] = x[d, h]), &["6", "4"]);
}

#[test]
fn a_right_side_is_read_before_its_statement() {
    for n in SIZES.into_iter().chain([600]) {
        for mut a in layouts(n, n, |i, j| (i * n + j) as f32) {
            tensor!(a[i, j] = a[j, i];);
            assert!(a.indexed_iter().all(|((i, j), &value)| value == (j * n + i) as f32), "{n}");
        }
    }
    for n in SIZES.into_iter().chain([THREADED]) {
        let mut x: Vec<usize> = (1..=n).collect();
        tensor!(x[i + 1] = x[i];);
        assert!(x.iter().enumerate().all(|(i, &value)| value == i.max(1)), "{n}");
        tensor!(x[i] += x[0];);
        assert!(x.iter().enumerate().all(|(i, &value)| value == i.max(1) + 1), "{n}");
        tensor!(x[i] = x[rev(i)];);
        assert!(x.iter().rev().enumerate().all(|(i, &value)| value == i.max(1) + 1), "{n}");
    }
}

#[test]
fn a_local_keeps_the_values_it_was_given() {
    for n in [3, 65, THREADED] {
        let (mut a, mut b) = (vec![1; n], vec![2; n]);
        let old = tensor! {
            let first[i] = a[i];
            let old[i] = a[i] + 10 * b[i];
            a[i] = b[i];
            b[i] = first[i];
            [i] = old[i] + 100 * a[i] + 1000 * b[i]
        };
        assert!(a == vec![2; n] && b == vec![1; n] && old.to_vec() == vec![1221; n], "{n}");
    }
}

#[test]
fn a_size_error_stops_the_block_before_any_write() {
    let (mut out, a, b) = (vec![0; 2], vector(&[1, 2]), vector(&[1, 2, 3]));
    assert_fails(try_tensor!(out[i] = a[i]; [k] = a[k] + b[k]), &["`k`"]);
    assert_eq!(out, [0, 0]);
}

#[test]
fn errors_read_as_documented() {
    let (a, b) = (counting(2, 3), counting(4, 5));
    let text = "index `k` is 3 in `a` (axis 1 of [2, 3]) but 4 in `b` (axis 0 of [4, 5])";
    assert_eq!(try_tensor!([i, j] = a[i, k] * b[k, j]).unwrap_err().to_string(), text);
    assert_eq!(panic_text(|| tensor!([i, j] = a[i, k] * b[k, j])), text);
}

#[test]
fn a_reduction_keeps_its_value_across_a_write_to_its_operand() {
    for (m, n) in [(2, 3), (17, 65), (600, 500)] {
        for mut a in layouts(m, n, |i, j| (i + j) as i64) {
            let (rows, columns) = tensor! {
                let rows[i] = sum[j](a[i, j]);
                let columns[j] = max[i](a[i, j]);
                a[i, j] -= min[k](a[k, j]);
                a[i, j] += rows[i] + columns[j] + sum[k](a[i, k]);
                let rows[i] = rows[i] + 1;
                (rows, columns)
            };
            let (row, column) = (|i| n * i + n * (n - 1) / 2, |j| m - 1 + j);
            assert_eq!(rows.to_vec(), wholes::<i64>((0..m).map(|i| row(i) + 1)));
            assert_eq!(columns.to_vec(), wholes::<i64>((0..n).map(column)));
            let wanted = table(m, n, |i, j| (i + row(i) + column(j) + n * i) as i64);
            assert!(a.iter().eq(&wanted), "{m} {n}");
        }
    }
}

#[test]
fn a_product_combines_with_its_target_once() {
    for (m, k) in [(3, 0), (7, 9), (65, 1100)] {
        let a = Matrix::<f32>::ones([m, k]);
        for mut c in layouts(m, m, |_, _| 2.0_f32) {
            tensor!(c[i, j] += a[i, k] * a[j, k]; c[i, j] *= a[i, k] * a[j, k];);
            tensor!(c[i, j] -= a[i, k] * a[j, k]; c[i, j] = 2 * c[i, j] + a[i, k] * a[j, k];);
            assert!(c.iter().all(|&value| value == (2 * k * k + 3 * k) as f32), "{m} {k}");
        }
    }
}
