//! Measurements beside the main table: skinny products, planning, small blocks, padding, scaling.

use std::hint::black_box;
use std::time::Instant;

use indicial::{explain, tensor};
use ndarray::{Array2, Array3, Array4, s};

use crate::harness::Bench;
use crate::products::convolved;
use crate::{Workload, models, rust_peers};

pub const ALL: &[Workload] = &[
    ("skinny", skinny),
    ("sentence_model", models::sentence_model),
    ("generation", models::generation),
    ("planning", planning),
    ("network", network),
    ("small_static", small_static),
    ("padding", padding),
    ("scaling", scaling),
    ("scratch", scratch),
];

/// A few rows by 768x3072, with the weights stored either way round.
fn skinny(bench: &Bench) {
    let (plain, flipped): (Array2<f32>, Array2<f32>) =
        (bench.array([768, 3072]), bench.array([3072, 768]));
    for (layout, w) in [("io", plain.view()), ("oi", flipped.t())] {
        for rows in [1, 2, 4, 8, 16] {
            let x: Array2<f32> = bench.array([rows, 768]);
            if bench.explains {
                eprintln!("{}", explain!([b, o] = x[b, i] * w[i, o]));
            }
            let product = || tensor!([b, o] = x[b, i] * w[i, o]);
            bench.check(&product(), &x.dot(&w));
            bench.report(&format!("{layout} {rows}"), bench.time(product));
        }
    }
}

/// What a call costs beyond a repeated one, if only an offset or a length has changed.
fn planning(bench: &Bench) {
    const LENGTHS: std::ops::Range<usize> = 16..272;
    let (q, keys, values): (Array2<f32>, Array3<f32>, Array3<f32>) = (
        bench.array([12, 64]),
        bench.array([12, LENGTHS.end, 64]),
        bench.array([12, LENGTHS.end, 64]),
    );
    let attend = |length: usize| {
        let (k, v) = (keys.slice(s![.., ..length, ..]), values.slice(s![.., ..length, ..]));
        tensor! {
            let p[h, t] = softmax[t](q[h, d] * k[h, t, d] / 8);
            [h, d] = p[h, t] * v[h, t, d]
        }
    };
    bench.report("attention", first_call_cost(LENGTHS, |length| drop(black_box(attend(length)))));

    let x = &keys.slice(s![0, .., ..]);
    let multiply = |length: usize| tensor!([t] = { x.slice(s![..length, ..]) }[t, d] * q[0, d]);
    bench.report("product", first_call_cost(LENGTHS, |length| drop(black_box(multiply(length)))));

    let [a, b, mut c]: [Array2<f32>; 3] = [(); 3].map(|()| bench.array([32, 32]));
    let mut add = |k: usize| tensor!(c[i, j] += a[{k}, i] * b[{k}, j]);
    let moving = bench.time(|| (0..32).for_each(&mut add));
    bench
        .report("offset", (moving - bench.time(|| (0..32).for_each(|_| add(black_box(7))))) / 32.0);
}

/// The mean, in milliseconds, of how much longer each first call with a length takes than a second.
/// The site starts with no programs, so this includes all of its planning.
fn first_call_cost(lengths: std::ops::Range<usize>, call: impl Fn(usize)) -> f64 {
    let time = |length: usize| {
        let start = Instant::now();
        call(length);
        start.elapsed().as_secs_f64()
    };
    // This starts the threads and makes the machine code, which no later length needs again.
    time(2 * lengths.start / 3);
    let extra: f64 = lengths.clone().map(|length| time(length) - time(length)).sum();
    1e3 * extra / lengths.len() as f64
}

/// Plans a ring of 100 matrices of mixed sizes.
fn network(bench: &Bench) {
    let sizes: Vec<usize> = (0..100).map(|n| 5 + n * 37 % 29).collect();
    let m: Vec<Array2<f32>> =
        (0..100).map(|n| Array2::zeros([sizes[n], sizes[(n + 1) % 100]])).collect();
    macro_rules! ring {
        ($($n:literal $i:ident $j:ident)*) => { explain!([] = 1 $(* { m[$n] }[$i, $j])*) };
    }
    #[rustfmt::skip]
    let plan = || ring!(
        0 i0 i1 1 i1 i2 2 i2 i3 3 i3 i4 4 i4 i5 5 i5 i6 6 i6 i7
        7 i7 i8 8 i8 i9 9 i9 i10 10 i10 i11 11 i11 i12 12 i12 i13 13 i13 i14
        14 i14 i15 15 i15 i16 16 i16 i17 17 i17 i18 18 i18 i19 19 i19 i20 20 i20 i21
        21 i21 i22 22 i22 i23 23 i23 i24 24 i24 i25 25 i25 i26 26 i26 i27 27 i27 i28
        28 i28 i29 29 i29 i30 30 i30 i31 31 i31 i32 32 i32 i33 33 i33 i34 34 i34 i35
        35 i35 i36 36 i36 i37 37 i37 i38 38 i38 i39 39 i39 i40 40 i40 i41 41 i41 i42
        42 i42 i43 43 i43 i44 44 i44 i45 45 i45 i46 46 i46 i47 47 i47 i48 48 i48 i49
        49 i49 i50 50 i50 i51 51 i51 i52 52 i52 i53 53 i53 i54 54 i54 i55 55 i55 i56
        56 i56 i57 57 i57 i58 58 i58 i59 59 i59 i60 60 i60 i61 61 i61 i62 62 i62 i63
        63 i63 i64 64 i64 i65 65 i65 i66 66 i66 i67 67 i67 i68 68 i68 i69 69 i69 i70
        70 i70 i71 71 i71 i72 72 i72 i73 73 i73 i74 74 i74 i75 75 i75 i76 76 i76 i77
        77 i77 i78 78 i78 i79 79 i79 i80 80 i80 i81 81 i81 i82 82 i82 i83 83 i83 i84
        84 i84 i85 85 i85 i86 86 i86 i87 87 i87 i88 88 i88 i89 89 i89 i90 90 i90 i91
        91 i91 i92 92 i92 i93 93 i93 i94 94 i94 i95 95 i95 i96 96 i96 i97 97 i97 i98
        98 i98 i99 99 i99 i0
    );
    bench.report("ms", bench.time(plan));
}

fn small_static(bench: &Bench) {
    let [a, b] = [0, 1].map(|_| [[0.0f32; 4]; 4].map(|row| row.map(|_| fastrand::f32())));
    let mut c = [[0.0; 4]; 4];
    let ms = bench.time(|| {
        let (a, b, c) = (black_box(&a), black_box(&b), black_box(&mut c));
        tensor!(c[i, j] = a[i, k] * b[k, j]);
    });
    bench.check(&tensor!([i, j] = c[i, j]), &ndarray::arr2(&a).dot(&ndarray::arr2(&b)));
    bench.report("ms", ms);
    rust_peers::small_product(bench, a, b);
}

/// The same convolution of a tensor that is padded in the block, and of one padded beforehand.
fn padding(bench: &Bench) {
    let (x, f): (Array4<f32>, Array4<f32>) =
        (bench.array([8, 64, 56, 56]), bench.array([64, 64, 3, 3]));
    let mut framed = Array4::zeros([8, 64, 58, 58]);
    framed.slice_mut(s![.., .., 1..57, 1..57]).assign(&x);
    let padded = || tensor!([n, k, h, w] = pad(x[n, c, h + r - 1, w + s - 1], 0) * f[k, c, r, s]);
    bench.check(&padded(), &convolved(&framed, &f));
    bench.report("padded", bench.time(padded));
    bench.report(
        "unpadded",
        bench.time(|| tensor!([n, k, h, w] = framed[n, c, h + r, w + s] * f[k, c, r, s])),
    );
}

/// Time and scratch at one size and at ten times the work.
fn scaling(bench: &Bench) {
    for scale in [1, 10] {
        macro_rules! measure {
            ($name:literal, $($block:tt)*) => {
                bench.report(&format!("{} {scale} ms", $name), bench.time(|| tensor!($($block)*)));
                let scratch = explain!($($block)*).scratch_bytes();
                bench.report(&format!("{} {scale} scratch", $name), scratch);
            };
        }
        let (x, f): (Array4<f32>, Array4<f32>) =
            (bench.array([16 * scale, 64, 56, 56]), bench.array([64, 64, 3, 3]));
        measure!(
            "padded convolution",
            [n, k, h, w] = pad(x[n, c, h + r - 1, w + s - 1], 0) * f[k, c, r, s]
        );
        let x: Array2<f32> = bench.array([10_000 * scale, 1024]);
        measure!("cat and cumsum", [i, j] = cumsum[j](cat[j](x[i, j], 1)));
        let bins: Vec<u8> = (0..4_000_000 * scale).map(|_| fastrand::u8(..)).collect();
        measure!("histogram", <b = 256> let mut counts[b] = 0; counts[bins[n]] += 1; counts);
    }
}

/// The scratch of blocks that name a temporary of gigabytes. They are planned and not run.
fn scratch(bench: &Bench) {
    for shape in [[8, 4096, 64], [8, 4097, 64], [32, 8192, 128], [8, 20_000, 64]] {
        let [mut q, mut k, mut v, mut out] = [(); 4].map(|()| Array3::<f32>::zeros(shape));
        let forward = explain! {
            let p[h, i, j] = softmax[j](q[h, i, e] * k[h, j, e] / 8);
            out[h, i, d] = p[h, i, j] * v[h, j, d];
        };
        let trained = explain! {
            let p[h, i, j] = softmax[j](q[h, i, e] * k[h, j, e] / 8);
            let loss = p[h, i, j] * v[h, j, d] * out[h, i, d];
            q[h, i, e] -= grad(loss, q)[h, i, e];
            k[h, j, e] -= grad(loss, k)[h, j, e];
            v[h, j, d] -= grad(loss, v)[h, j, d];
        };
        bench.report(&format!("attention {shape:?}"), forward.scratch_bytes());
        bench.report(&format!("its gradients {shape:?}"), trained.scratch_bytes());
    }
    let (x, w) = (Array2::<f32>::zeros([8192, 768]), Array2::<f32>::zeros([768, 50_257]));
    let label = vec![0i64; 8192];
    let plan = explain! {
        let score[n, c] = log_softmax[c](x[n, i] * w[i, c]);
        [] = -mean[n](score[n, label[n]])
    };
    bench.report("cross-entropy", plan.scratch_bytes());
}
