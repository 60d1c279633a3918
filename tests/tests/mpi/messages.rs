//! What blocks send: the bytes that `explain!` gives, and no more than a program by hand would.

use std::sync::atomic::Ordering;

use indicial::{Tensor, dims, explain, tensor};

use crate::counter::counted;
use crate::support::{Column, Row, as_planned, assert_near, on_rows, random, same};

dims! { Class; }

fn neighbours(process: usize, processes: usize) -> usize {
    usize::from(process > 0) + usize::from(process + 1 < processes)
}

#[test]
fn work_on_each_row_sends_nothing() {
    on_rows(&[2, 3], |cluster, _, _| {
        let (x, w) = (random::<(Row, Column)>([11, 6]), random::<(Column, Class)>([6, 4]));
        let ids = [3u32, 0, 5, 1, 1, 2, 4, 0, 3, 5, 2];
        let all = [
            same!(cluster, [x, w], [r, k] = softmax[k](x[r, c] * w[c, k])),
            same!(cluster, [x], [c, r] = x[r, c] + r as f32 + uniform(7, r, c)),
            same!(cluster, [w], [r: Row, k] = w[ids[r], k]),
            same!(cluster, [x], [(r, c): Row] = cumsum[c](x[r, c])),
            same!(cluster, [x, w], let mut h[r, k] = x[r, 0] * w[0, k]; for c in .. { h[r, k] = tanh(h[r, k] + x[r, c] * w[c, k]); } h),
        ];
        assert!(all.iter().all(|own| own.bytes == 0 && own.agreements == 1), "{all:?}");
    });
}

#[test]
fn a_reduction_sends_its_result_once() {
    on_rows(&[2, 5], |cluster, _, _| {
        let (x, y, w) =
            (random::<(Row, Column)>([4, 6]), random::<(Row,)>([4]), random::<(Column,)>([6]));
        let all = [
            (same!(cluster, [x, y, w], [] = mean[r](square(x[r, c] * w[c] - y[r]))), 4, 1),
            (same!(cluster, [x], [c, d] = x[r, c] * x[r, d]), 144, 1),
            (same!(cluster, [x, y], [c] = sum[r](x[r, c]) / sum[r](square(y[r]))), 28, 1),
            (same!(cluster, [x], [r, c] = softmax[r](x[r, c])), 48, 2),
            (same!(cluster, [x], [c] = argmax[r](x[r, c]) as f32), 72, 2),
            (
                same!(cluster, [x, y], <k = 3> let mut bins[k] = 1.0; bins[(abs(y[r]) as i32)] += x[r, 0]; bins),
                12,
                1,
            ),
        ];
        for (traffic, bytes, all_reduces) in all {
            assert_eq!(
                (traffic.bytes, traffic.all_reduces, traffic.gathers),
                (bytes, all_reduces, 0)
            );
        }
    });
}

#[test]
fn a_window_sends_its_halo_and_never_gathers() {
    on_rows(&[2, 3, 5], |cluster, process, processes| {
        let (u, k) = (random::<(Row, Column)>([23, 6]), random::<(Class,)>([5]));
        let (sides, row) = (neighbours(process, processes), 24);
        let all = [
            (same!(cluster, [u], [r in 1..-1, c] = u[r - 1, c] + u[r + 1, c] - 2 * u[r, c]), sides),
            (same!(cluster, [u], [r: Row, c] = u[wrap(r - 1), c] + u[wrap(r + 1), c]), 2),
            (same!(cluster, [u], [r: Row, c] = u[clamp(r - 1), c] * u[reflect(r + 1), c]), sides),
            (same!(cluster, [u, k], [r: Row, c] = pad(u[r + j - 2, c], 0) * k[j]), 2 * sides),
            (same!(cluster, [u], [r: Row, c] = u[r, c] * max[j in r - 1..=r + 1](u[j, c])), sides),
            (
                same!(cluster, [u], let d[r in 1.., c] = u[r, c] - u[r - 1, c]; [r in 1..-1, c] = d[r, c] * (u[r + 1, c] - u[r - 1, c])),
                sides,
            ),
        ];
        for (traffic, rows) in all {
            assert_eq!(
                (traffic.bytes, traffic.gathers, traffic.all_reduces),
                (rows * row, 0, 0),
                "{all:?}"
            );
        }
    });
}

#[test]
fn a_halo_may_be_wider_than_a_part() {
    on_rows(&[5], |cluster, _, _| {
        for rows in [4, 8] {
            let (u, k) = (random::<(Row,)>([rows]), random::<(Class,)>([3]));
            assert_eq!(
                same!(cluster, [u, k], [r: Row] = u[wrap(r + j + 1)] * k[j] + pad(u[r - 3], 1))
                    .gathers,
                0
            );
        }
    });
}

#[test]
fn a_loop_sends_a_row_to_each_neighbour_for_each_step() {
    on_rows(&[2, 3], |cluster, process, processes| {
        for (rows, steps) in [(9, 5), (100, 37)] {
            let mut wanted = random::<(Row, Column)>([rows, 8]);
            let mut u = wanted.to_device(cluster);
            macro_rules! heat {
                ($run:ident, $u:ident) => {
                    $run! {
                        for t in 0..{steps} {
                            $u[0, x] = $u[1, x];
                            $u[-1, x] = $u[-2, x];
                            $u[y in 1..-1, x in 1..-1] += 0.125 * ($u[y - 1, x] + $u[y + 1, x] + $u[y, x - 1] + $u[y, x + 1] - 4 * $u[y, x]);
                        }
                    }
                };
            }
            heat!(tensor, wanted);
            let ((), traffic) = as_planned(&heat!(explain, u), || heat!(tensor, u));
            assert_eq!(
                (traffic.bytes, traffic.gathers),
                (steps * neighbours(process, processes) * 32, 0)
            );
            assert!(traffic.agreements <= steps + 2, "{traffic:?}");
            assert_near(&u.to_vec(), &wanted.to_vec());
        }
    });
}

#[test]
fn a_long_stencil_takes_several_steps_between_exchanges_for_the_same_bytes() {
    on_rows(&[2, 3], |cluster, process, processes| {
        let (start, taps) = (random::<(Column, Row)>([4, 1900]), [0.125, 0.25, 0.25, 0.25, 0.125]);
        let (first, last) = (usize::from(process == 0), usize::from(process + 1 == processes));
        macro_rules! check {
            ($u:ident, $rows:expr, $in_rounds:literal, $($body:tt)*) => {{
                let (mut $u, mut wanted) = (start.to_device(cluster), start.clone());
                let plan = explain!(for t in 3..26 { $($body)* });
                let ((), traffic) = as_planned(&plan, || tensor!(for t in 3..26 { $($body)* }));
                let (found, $u) = ($u.to_vec(), &mut wanted);
                tensor!(for t in 3..26 { $($body)* });
                assert_near(&found, &wanted.to_vec());
                assert_eq!((traffic.bytes, traffic.agreements < 10), (23 * 16 * $rows, $in_rounds), "{plan}");
            }};
        }
        let sides = 2 - first - last;
        check!(u, sides, true, u[c, 0] = u[c, 1]; u[c, -1] = 2; u[0, r] = u[1, r] + sin(r as f32);
            u[c in 1.., r in 1..-1] = (u[c, r - 1] + u[c, r + 1] + u[c - 1, r]) / 3;);
        check!(u, 2 * sides, true, u[c, r] = pad(u[c, r + k - 2], 1) * taps[k] + 0 * u[c, r];);
        check!(u, 1 - last, true, u[c, r] += (u[c, clamp(r - 1)] - u[c, r]) / 2;);
        check!(u, sides, true, let flux[c, r in ..-1] = (u[c, r + 1] - u[c, r]) / 4;
            u[c, r in 1..] += flux[c, r] - flux[c, r - 1];);
        check!(u, 2 * sides, true, u[c, r in 1..-1] = (u[c, r - 1] + u[c, r + 1]) / 2;
            u[c, r in 2..-2] += tanh(u[c, r - 1] - u[c, r + 1]) / 8;);
        // These depend on the step, or fix a row beside a cut.
        check!(u, sides, false, u[c, r in 1..-1] = (u[c, r - 1] + u[c, r + 1]) / t as f32;);
        check!(u, sides, false, u[c, 640] = 1; u[c, 945] = 1; u[c, r in 1..-1] = (u[c, r - 1] + u[c, r + 1]) / 2;);
    });
}

#[test]
fn anything_else_gathers_once_and_says_so() {
    on_rows(&[3], |cluster, _, _| {
        let x = random::<(Row, Column)>([9, 2]);
        let order = [8, 3, 3, 0, 1, 7, 2, 6, 5];
        let all = [
            same!(cluster, [x], [r, c] = cumsum[r](x[r, c])),
            same!(cluster, [x], [r: Row, c] = x[order[r], c]),
            same!(cluster, [x], [r] = sum[s](exp(-sum[c](square(x[r, c] - x[s, c]))))),
            same!(cluster, [x], let mut y[r, c] = x[r, c]; for t in 0..4 { y[r, c] += x[order[r], c]; } y),
        ];
        assert!(all.iter().all(|own| (own.gathers, own.bytes) == (1, 24)), "{all:?}");
    });
}

#[test]
fn a_few_scattered_points_send_neither_a_grid_nor_a_table() {
    on_rows(&[3], |cluster, process, processes| {
        let (u, at) = (random::<(Row, Column)>([12, 4]), [[11, 0], [4, 3], [4, 3], [3, 1]]);
        let sources = same!(cluster, [u],
            let mut v[r, c] = u[r, c];
            for t in 0..5 { v[at[k, 0], at[k, 1]] += t as f32; v[r in 1..-1, c] = (v[r - 1, c] + v[r + 1, c]) / 2; }
            v
        );
        assert_eq!((sources.bytes, sources.gathers), (5 * 16 * neighbours(process, processes), 0));
        let rows = same!(cluster, [u], <w = 9000, c = 4> let mut table[w, c] = 0.0; table[at[r % 4, 0], c] -= u[r, c]; table);
        assert_eq!((rows.bytes, rows.all_reduces), (4 * 16, 0));
    });
}

#[test]
fn the_gradients_of_a_block_share_one_all_reduce() {
    on_rows(&[3], |cluster, _, _| {
        let x = random::<(Row, Column)>([10, 6]);
        let labels = [0, 3, 1, 2, 2, 0, 1, 3, 3, 0];
        let (mut w, mut bias) = (random::<(Column, Class)>([6, 4]), random::<(Class,)>([4]));
        let mut moved = (x.to_device(cluster), w.to_device(cluster), bias.to_device(cluster));
        macro_rules! step {
            ($run:ident, $x:ident, $w:ident, $bias:ident) => {
                $run! {
                    let z[r, k] = $x[r, c] * $w[c, k] + tanh(square($x[r, c]) * $w[c, k]) + $bias[k];
                    let loss = mean[r](logsumexp[k](z[r, k]) - z[r, labels[r]]);
                    $w[c, k] -= 0.5 * grad(loss, $w)[c, k];
                    $bias[k] -= 0.5 * grad(loss, $bias)[k];
                    loss
                }
            };
        }
        let wanted = step!(tensor, x, w, bias).item();
        let (ref x, ref mut found, ref mut bias) = moved;
        let (loss, traffic) =
            as_planned(&step!(explain, x, found, bias), || step!(tensor, x, found, bias));
        assert_eq!((traffic.all_reduces, traffic.bytes), (1, 4 * (24 + 4 + 1)));
        assert_near(
            &[found.to_vec(), loss.to_vec()].concat(),
            &[w.to_vec(), vec![wanted]].concat(),
        );
    });
}

#[test]
fn totals_follow_the_language() {
    on_rows(&[2, 5], |cluster, _, _| {
        let bytes = Tensor::<(Row, Column), i8>::full([4, 70], 100).to_device(cluster);
        assert_eq!(tensor!([c] = sum[r](bytes[r, c])).to_vec(), [-112; 70]);
        // Of 5 processes, one has no row.
        assert_eq!(tensor!([] = min[r, c](bytes[r, c])).item(), 100);
        assert_eq!(tensor!([] = max[r, c](-bytes[r, c])).item(), -100);
        for at in 0..4 {
            let x = Tensor::<(Row,)>::from_fn([4], |[r]| if r >= at { f32::NAN } else { r as f32 })
                .to_device(cluster);
            assert!(
                tensor!([] = max[r](x[r])).item().is_nan()
                    && tensor!([] = min[r](x[r])).item().is_nan()
            );
            assert_eq!(tensor!([] = argmin[r](x[r])).item(), at as i64);
        }
        let ties = Tensor::<(Row,)>::full([3], f32::NEG_INFINITY).to_device(cluster);
        assert_eq!(tensor!([] = argmax[r](ties[r])).item(), 0);
        // Each process's term is beyond what an `f16` holds.
        let halves =
            Tensor::<(Row,), indicial::f16>::full([40], indicial::f16::MAX).to_device(cluster);
        assert_eq!(tensor!([] = mean[r](halves[r])).item(), indicial::f16::MAX);
    });
}

#[test]
fn long_messages_are_split() {
    on_rows(&[3], |cluster, _, _| {
        indicial::__private::MESSAGE_LIMIT.store(40, Ordering::Relaxed);
        let u = random::<(Column, Row)>([25, 7]);
        assert_eq!(same!(cluster, [u], [c, r: Row] = u[c, wrap(r + 1)]).messages, 3);
        assert_eq!(same!(cluster, [u], [c] = sum[r](u[c, r])).all_reduces, 3);
    });
}

#[test]
#[ignore = "it needs 14 GB"]
fn messages_may_pass_two_gigabytes() {
    on_rows(&[2], |cluster, process, _| {
        let columns = (1 << 31) + 5;
        let mut x = Tensor::<(Row, Column), u8, _>::zeros_on(cluster, [2, columns]);
        tensor!(x[r, -1] = r as u8 + 1;);
        let (swapped, traffic) = counted(|| tensor!([r: Row, c] = x[wrap(r + 1), c]));
        assert_eq!(
            (swapped.local()[[0, columns - 1]], traffic.bytes),
            (2 - process as u8, columns)
        );
        drop(swapped);
        assert_eq!(x.to_cpu()[[1, columns - 1]], 2);
        let total = tensor!([c] = sum[r](x[r, c]));
        assert_eq!(total.local()[[columns - 1]], 3);
    });
}
