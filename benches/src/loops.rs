//! The workloads of `loops.py`, which have ranges and loops.

use indicial::{explain, tensor};
use ndarray::{Array, Array1, Ix1, Ix2, Ix3};

use crate::Workload;
use crate::applications::applications;
use crate::harness::Bench;

applications! {
    csr_vector(start: i32, Ix1; column: i32, Ix1; value: f32, Ix1; x: f32, Ix1) {
        [i] = sum[p in start[i]..start[i + 1]](value[p] * x[column[p]])
    }
    csr_matrix(start: i32, Ix1; column: i32, Ix1; value: f32, Ix1; x: f32, Ix2) {
        [i, c] = sum[p in start[i]..start[i + 1]](value[p] * x[column[p], c])
    }
    tridiagonal(a: f32, Ix2; b: f32, Ix2; c: f32, Ix2; d: f32, Ix2) {
        let mut e[i] = 0 * b[i, 0];
        let mut f[i] = e[i];
        let mut upper[i, k] = c[i, k];
        let mut x[i, k] = for k in .. {
            let m[i] = 1 / (b[i, k] - a[i, k] * e[i]);
            e[i] = c[i, k] * m[i];
            f[i] = (d[i, k] - a[i, k] * f[i]) * m[i];
            upper[i, k] = e[i];
            f[i]
        };
        for k in (..-1).rev() { x[i, k] -= upper[i, k] * x[i, k + 1]; }
        x
    }
    biquad(x: f32, Ix2) {
        let mut p[c] = 0 * x[c, 0];
        let mut q[c] = p[c];
        [c, t] = for t in .. {
            let y[c] = 0.2 * x[c, t] + p[c];
            p[c] = 0.4 * x[c, t] + 0.5 * y[c] + q[c];
            q[c] = 0.2 * x[c, t] - 0.3 * y[c];
            y[c]
        }
    }
    selective_scan(x: f32, Ix3; step: f32, Ix3; a: f32, Ix2; p: f32, Ix3; q: f32, Ix3) {
        let mut h[b, d, n] = 0 * x[b, 0, d] * a[d, n];
        [b, t, d] = for t in .. {
            h[b, d, n] = exp(step[b, t, d] * a[d, n]) * h[b, d, n] + step[b, t, d] * x[b, t, d] * p[b, t, n];
            h[b, d, n] * q[b, t, n]
        }
    }
    heat(x: f32, Ix2) {
        let mut u[i, j] = x[i, j];
        for t in 0..100 {
            u[i in 1..-1, j in 1..-1] += 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]);
        }
        u
    }
    wave(x: f32, Ix2) {
        let mut u[i, j] = x[i, j];
        let mut v[i, j] = 0 * x[i, j];
        for t in 0..100 {
            v[i in 1..-1, j in 1..-1] += 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]);
            u[i, j] += v[i, j];
        }
        u
    }
    floyd_warshall(x: f32, Ix2) {
        let mut d[i, j] = x[i, j];
        for k in .. { d[i, j] min= d[i, k] + d[k, j]; }
        d
    }
    viterbi(a: f32, Ix2; e: f32, Ix3) {
        let mut score[b, j] = 0 * e[b, 0, j];
        let back[b, t, j] = for t in .. {
            let from[b, j] = argmax[i](score[b, i] + a[i, j]);
            score[b, j] = max[i](score[b, i] + a[i, j]) + e[b, t, j];
            from[b, j]
        };
        let mut state[b] = argmax[j](score[b, j]);
        [b, t] = for t in (..).rev() {
            let here[b] = state[b];
            state[b] = back[b, t, here[b]];
            here[b]
        }
    }
    forward(a: f32, Ix2; e: f32, Ix3) {
        let mut s[b, j] = 0 * e[b, 0, j];
        for t in .. { s[b, j] = logsumexp[i](s[b, i] + a[i, j]) + e[b, t, j]; }
        s
    }
    dense_attention(q: f32, Ix3; k: f32, Ix3; v: f32, Ix3) {
        let p[h, i, j] = softmax[j](q[h, i, d] * k[h, j, d] / 8);
        [h, i, e] = p[h, i, j] * v[h, j, e]
    }
    window_attention(q: f32, Ix3; k: f32, Ix3; v: f32, Ix3) {
        let p[h, i, j] = softmax[j in i - 255..=i](q[h, i, d] * k[h, j, d] / 8);
        [h, i, e] = p[h, i, j] * v[h, j, e]
    }
    ragged_attention(q: f32, Ix3; k: f32, Ix3; v: f32, Ix3; used: i64, Ix1) {
        let p[h, i in ..used[h], j] = softmax[j in ..=i](q[h, i, d] * k[h, j, d] / 8);
        [h, i, e] = p[h, i, j] * v[h, j, e]
    }
}

/// A GRU or an LSTM with PyTorch's layout of weights, and then `$ending`.
macro_rules! recurrent {
    (gru $bench:ident $(.$first:tt)?, $x:ident $w:ident $r:ident $p:ident $q:ident $all:ident, $($ending:tt)*) => {
        recurrent!($bench $(.$first)?, $x $w $r $p $q {
            <g = 3>
            let mut h[b, u] = 0 * $x[0, b, 0] * $r[0, u];
            let $all[t, b, u] = for t in .. {
                let a[b, g, u] = $x[t, b, i] * $w[(g, u), i] + $p[(g, u)];
                let c[b, g, u] = h[b, k] * $r[(g, u), k] + $q[(g, u)];
                let keep[b, u] = sigmoid(a[b, 1, u] + c[b, 1, u]);
                let new[b, u] = tanh(a[b, 2, u] + sigmoid(a[b, 0, u] + c[b, 0, u]) * c[b, 2, u]);
                h[b, u] = new[b, u] + keep[b, u] * (h[b, u] - new[b, u]);
                h[b, u]
            };
            $($ending)*
        })
    };
    (lstm $bench:ident $(.$first:tt)?, $x:ident $w:ident $r:ident $p:ident $q:ident $all:ident, $($ending:tt)*) => {
        recurrent!($bench $(.$first)?, $x $w $r $p $q {
            <g = 4>
            let mut h[b, u] = 0 * $x[0, b, 0] * $r[0, u];
            let mut c[b, u] = h[b, u];
            let $all[t, b, u] = for t in .. {
                let a[b, g, u] = $x[t, b, i] * $w[(g, u), i] + h[b, k] * $r[(g, u), k] + $p[(g, u)] + $q[(g, u)];
                c[b, u] = sigmoid(a[b, 1, u]) * c[b, u] + sigmoid(a[b, 0, u]) * tanh(a[b, 2, u]);
                h[b, u] = sigmoid(a[b, 3, u]) * tanh(c[b, u]);
                h[b, u]
            };
            $($ending)*
        })
    };
    ($bench:ident $(.$first:tt)?, $x:ident $w:ident $r:ident $p:ident $q:ident { $($block:tt)* }) => {{
        let $x: Array<f32, Ix3> = $bench.input(0);
        let [$w, $r]: [Array<f32, Ix2>; 2] = [1, 2].map(|number| $bench.input(number));
        let [$p, $q]: [Array1<f32>; 2] = [3, 4].map(|number| $bench.input(number));
        $bench.measure_application(&explain!($($block)*), || tensor!($($block)*)$(.$first)?);
    }};
    ($cell:ident) => {
        [
            |bench: &Bench| recurrent!($cell bench, x w r p q all, all),
            |bench: &Bench| recurrent!($cell bench.0, x w r p q all,
                let loss = sum[t, b, u](square(all[t, b, u]));
                (grad(loss, r), grad(loss, w), grad(loss, p), grad(loss, q), grad(loss, x))
            ),
        ]
    };
}

/// Its peer is a plain loop.
fn scalar_recurrence(bench: &Bench) {
    let x: Array1<f32> = bench.input(0);
    let plan = explain!(let mut h = 0 as f32; [t] = for t in .. { h[] = 0.9 * h + x[t]; h });
    bench.measure_application(
        &plan,
        || tensor!(let mut h = 0 as f32; [t] = for t in .. { h[] = 0.9 * h + x[t]; h }),
    );
    let plain = || {
        let mut h = 0.0;
        x.mapv(|x| {
            h = 0.9 * h + x;
            h
        })
    };
    bench.report("plain", bench.time(plain));
}

pub fn all() -> Vec<Workload> {
    let [[gru, gru_both], [lstm, lstm_both]]: [[fn(&Bench); 2]; 2] =
        [recurrent!(gru), recurrent!(lstm)];
    let others: [Workload; 9] = [
        ("gru_1", gru),
        ("gru_32", gru),
        ("gru_1_gradients", gru_both),
        ("gru_32_gradients", gru_both),
        ("lstm_1", lstm),
        ("lstm_32", lstm),
        ("lstm_1_gradients", lstm_both),
        ("lstm_32_gradients", lstm_both),
        ("scalar_recurrence", scalar_recurrence),
    ];
    [ALL, &others].concat()
}
