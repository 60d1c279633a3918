//! Fixed, affine, split, edge and gathered positions, and the sizes that they give.

use indicial::{tensor, try_tensor};

use crate::support::*;

fn tens(n: i32) -> Vec<i32> {
    (1..=n).map(|i| 10 * i).collect()
}

#[test]
fn fixed_positions() {
    let (x, row) = (counting(3, 2), 1_usize);
    assert_eq!(tensor!([j] = x[0, j]).to_vec(), [0, 1]);
    assert_eq!(tensor!([j] = x[-1, j]).to_vec(), [4, 5]);
    assert_eq!(tensor!([] = x[{row}, -2]).item(), 2);
    assert_fails(try_tensor!([j] = x[3, j]), &["`x`", "3"]);
    assert_fails(try_tensor!([j] = x[-4, j]), &["`x`", "3"]);
    assert_fails(try_tensor!([j] = x[{-1}, j]), &["`x`", "-1"]);
}

#[test]
fn affine_positions_take_the_largest_size_in_range() {
    let (x, w, start, step) = (tens(6), [1, 2], 4_usize, 4_usize);
    assert_eq!(tensor!([i] = x[2 * i]).to_vec(), [10, 30, 50]);
    assert_eq!(tensor!([i] = x[i + { start }]).to_vec(), [50, 60]);
    assert_eq!(tensor!([i] = x[{ step } * i + 1]).to_vec(), [20, 60]);
    assert_eq!(tensor!([i] = x[2 * i + k] * w[k]).to_vec(), [50, 110, 170]);
    assert_eq!(tensor!([i] = x[i + 0] * w[i]).to_vec(), [10, 40]);
    assert_eq!(tensor!([i] = x[i + 1] - x[i]).to_vec(), [10; 5]);
    assert_eq!(tensor!([i] = x[i + 1] + x[3 * i]).to_vec(), [30, 70]);
    assert_eq!(tensor!([i] = x[3 - i]).to_vec(), [40, 30, 20, 10]);
    assert_eq!(tensor!([i] = x[rev(i)]).to_vec(), [60, 50, 40, 30, 20, 10]);
}

#[test]
fn a_window_past_the_end_is_empty_but_one_before_the_start_fails() {
    let (x, w, before) = (tens(2), tens(4), -1_i64);
    assert_eq!(tensor!([i] = x[i + k] * w[k]).shape(), [0]);
    assert_eq!(tensor!([i] = x[i + 5]).shape(), [0]);
    assert_fails(try_tensor!([i] = x[i + { before }]), &["`x`", "-1"]);
    assert_fails(try_tensor!([i] = w[i] + x[i + 0]), &["`x`"]);
    assert_fails(try_tensor!([i] = x[i + 1] + w[i + 1]), &["`i`", "1", "3"]);
    assert_fails(try_tensor!([i] = x[rev(i)] + w[i]), &["`i`", "2", "4"]);
}

#[test]
fn a_split_covers_its_axis_unless_it_is_offset() {
    let (x, start) = (tens(6), 1_usize);
    assert_eq!(tensor!(<h = 2> [d, h] = x[(h, d)]).to_vec(), [10, 40, 20, 50, 30, 60]);
    assert_eq!(tensor!(<d = 2> [h] = max[d](x[(h, d)])).to_vec(), [20, 40, 60]);
    let y = tensor!(<h = 2, d = 2> [d, h] = x[(h, d) + {start}]);
    assert_eq!(y.to_vec(), [20, 40, 30, 50]);
    assert_fails(try_tensor!(<h = 4> [h, d] = x[(h, d)]), &["6", "4"]);
    assert_fails(try_tensor!(<h = 2, d = 2> [h, d] = x[(h, d)]), &["6", "4"]);
    assert_fails(try_tensor!(<h = 2, d = 3> [h, d] = x[(h, d) + {start}]), &["`x`"]);
}

#[test]
fn padding_keeps_the_size_of_the_axis() {
    let (x, w) = (tens(5), [1, 10, 100]);
    assert_eq!(tensor!([i] = pad(x[i - 1], -7)).to_vec(), [-7, 10, 20, 30, 40]);
    assert_eq!(tensor!([i] = pad(x[i + 1], 0) - x[i]).to_vec(), [10, 10, 10, 10, -50]);
    assert_eq!(tensor!([i] = pad(x[2 * i + k - 1], 0) * w[k]).to_vec(), [2100, 4320, 540]);
    assert_eq!(tensor!(<i = 8> [i] = pad(x[i - 2], 1)).to_vec(), [1, 1, 10, 20, 30, 40, 50, 1]);
    let (ids, none) = ([-1, 4, 5], tens(0));
    assert_eq!(tensor!([n] = pad(x[ids[n]], 1)).to_vec(), [1, 50, 1]);
    assert_eq!(tensor!(<i = 2> [i] = pad(none[i + 0], 1)).to_vec(), [1, 1]);
}

#[test]
fn a_padded_convolution_is_right_at_every_edge() {
    let w = [[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]];
    for (m, n) in [(1, 1), (2, 7), (9, 16), (17, 65), (130, 64)] {
        let pixel = |i: usize, j: usize| ((3 * i + j) % 11) as f32;
        let wanted = table(m, n, |i, j| {
            let taps = table(3, 3, |k, l| {
                let (i, j) = ((i + k).wrapping_sub(1), (j + l).wrapping_sub(1));
                w[k][l] * if i < m && j < n { pixel(i, j) } else { 2.0 }
            });
            taps.iter().sum::<f32>()
        });
        for x in layouts(m, n, pixel) {
            let y = tensor!([i, j] = pad(x[i + k - 1, j + l - 1], 2) * w[k, l]);
            assert!(y.to_vec() == wanted, "{m} {n}");
        }
    }
}

#[test]
fn edge_forms_reach_any_distance() {
    let x = tens(3);
    assert_eq!(tensor!([i] = x[wrap(i + 1)]).to_vec(), [20, 30, 10]);
    assert_eq!(tensor!([i] = x[clamp(i - 1)]).to_vec(), [10, 10, 20]);
    assert_eq!(tensor!([i] = x[reflect(i - 1)]).to_vec(), [20, 10, 20]);
    assert_eq!(tensor!([i] = x[wrap(2 * i + 1)]).to_vec(), [20, 10]);
    for n in SIZES.map(|n| n as i64) {
        let (x, reach): (Vec<i64>, _) = ((0..n).collect(), 3 * n);
        let (wrapped, clamped, reflected) = tensor! {
            <i = {7 * n}>
            let wrapped[i] = x[wrap(i - {reach})];
            let clamped[i] = x[clamp(i - {reach})];
            let reflected[i] = x[reflect(i - {reach})];
            (wrapped, clamped, reflected)
        };
        let period = (2 * n - 2).max(1);
        for (i, at) in (-reach..4 * n).enumerate() {
            let phase = at.rem_euclid(period);
            let wanted = [at.rem_euclid(n), at.clamp(0, n - 1), phase.min(period - phase)];
            assert_eq!([wrapped[[i]], clamped[[i]], reflected[[i]]], wanted, "{at} of {n}");
        }
    }
}

#[test]
fn an_empty_axis_has_no_edge() {
    let (none, ids) = (tens(0), [0]);
    assert_fails(try_tensor!(<i = 2> [i] = none[wrap(i + 1)]), &["`none`"]);
    assert_fails(try_tensor!([n] = none[clamp(ids[n])]), &["`none`"]);
    assert_fails(try_tensor!([n] = none[ids[n]]), &["`none`"]);
    assert_eq!(tensor!([i] = none[reflect(i + 1)]).shape(), [0]);
}

#[test]
fn any_integer_expression_gathers() {
    let (x, rows) = (tens(4), counting(3, 2));
    each!(T in integers {
        let ids: [[T; 1]; 2] = [[2], [0]];
        assert_eq!(tensor!([b, t, d] = rows[ids[b, t], d]).to_vec(), [4, 5, 0, 1]);
        assert_eq!(tensor!([n] = x[ids[n, 0] + 1]).to_vec(), [40, 20]);
    });
    let ids = [3, 0, 1, 1];
    assert_eq!(tensor!(<h = 5> [h] = x[h / 2]).to_vec(), [10, 10, 20, 20, 30]);
    assert_eq!(tensor!(<h = 4> [h] = x[h % 3]).to_vec(), [10, 20, 30, 10]);
    assert_eq!(tensor!([n] = x[ids[ids[n]]]).to_vec(), [20, 40, 10, 10]);
    assert_fails(try_tensor!(<h = 9> [h] = x[h / 2]), &["`x`", "4"]);
}

#[test]
fn writes_take_positions() {
    let (mut cache, new, past) = ([[0; 4]; 2], counting(2, 2), 1_usize);
    tensor!(cache[h, t + {past}] = new[h, t] + 1; cache[-1, 0] = 9;);
    assert_eq!(cache, [[0, 1, 2, 0], [9, 3, 4, 0]]);
    let past = 3_usize;
    assert_fails(try_tensor!(cache[h, t + {past}] = new[h, t];), &["`cache`"]);
    let (mut square, mut flat) = (counting(2, 2), vec![0; 4]);
    tensor!(square[i, i] = 7; flat[(j, i)] = new[i, j];);
    assert_eq!((square.to_vec(), &flat[..]), (vec![7, 1, 2, 7], &[0, 2, 1, 3][..]));
    tensor!(flat[2 * i] = -1; square[rev(i), j] = new[i, j];);
    assert_eq!((square.to_vec(), &flat[..]), (vec![2, 3, 0, 1], &[-1, 2, -1, 3][..]));
}

#[test]
fn duplicates_all_count_under_a_compound_operator() {
    let (at, v) = ([1, 1, 0], [2, 3, 5]);
    let (mut less, mut times, mut over, mut count) = ([60; 3], [60; 3], [60; 3], [0; 3]);
    tensor!(less[at[n]] -= v[n]; times[at[n]] *= v[n]; over[at[n]] /= v[n]; count[at[n]] += 1;);
    assert_eq!([less, times, over, count], [[55, 55, 60], [300, 360, 60], [12, 10, 60], [1, 2, 0]]);
    let (mut ring, mut edge) = ([0; 2], [0; 2]);
    tensor!(ring[wrap(n + 1)] += v[n]; edge[clamp(n - 1)] += v[n];);
    assert_eq!([ring, edge], [[3, 7], [5, 5]]);
}

#[test]
fn the_last_duplicate_wins_an_assignment() {
    for n in [7, 65, THREADED] {
        let (at, mut y): (Vec<_>, _) = ((0..n).map(|i| (n - 1 - i) % 3).collect(), vec![-1_i64; 4]);
        tensor!(y[at[i]] = i;);
        assert_eq!(y, [n as i64 - 1, n as i64 - 2, n as i64 - 3, -1]);
    }
}

#[test]
fn a_scatter_reads_its_positions_before_it_writes() {
    let mut x = vec![1, 2, 0];
    tensor!(x[x[i]] = x[i] + 10;);
    assert_eq!(x, [10, 11, 12]);
}

#[test]
fn positions_apply_to_locals_as_to_operands() {
    let (x, ids) = (counting(2, 3), [5, 0]);
    let (padded, wrapped, gathered, split, window) = tensor! {
        <h = 2>
        let t[(j, i)] = x[i, j] + 1;
        let padded[m] = pad(t[2 * m - 1], -1);
        let wrapped[m] = t[wrap(m - 2)];
        let gathered[n] = t[ids[n]];
        let split[d, h] = t[(h, d)];
        let window[m] = sum[h](t[reflect(m + h)]);
        (padded, wrapped, gathered, split, window)
    };
    assert_eq!(padded.to_vec(), [-1, 4, 5]);
    assert_eq!(wrapped.to_vec(), [3, 6, 1, 4, 2, 5]);
    assert_eq!(gathered.to_vec(), [6, 1]);
    assert_eq!(split.to_vec(), [1, 5, 4, 3, 2, 6]);
    assert_eq!(window.to_vec(), [5, 6, 7, 8, 9, 9]);
    let none = counting(0, 3);
    let y = tensor!(<m = 2> let t[(j, i)] = none[i, j]; [m] = pad(t[m - 1], 7));
    assert_eq!(y.to_vec(), [7, 7]);
}
