//! Each form of kernel, at sizes that cross its tiles and the device's limits.

use std::sync::Arc;

use half::{bf16, f16};
use indicial::__private::testing;
use indicial::__private::testing::shader::{Op, Shader, Statement};
use indicial::{Plan, tensor};
use num_complex::Complex;

use crate::support::{Block, Images, Matrix, Vector, gpu, random, same, statements};

#[track_caller]
fn assert_one_kernel(plan: &Plan, form: &str) {
    assert!(plan.kernels() == 1 && plan.to_string().contains(&format!("; {form})")), "{plan}");
    assert!(plan.scratch_bytes() < 1000, "{plan}");
}

#[test]
fn softmax_and_layer_norm_are_one_kernel_each() {
    for shape @ [_, width] in [[1, 7], [300, 768], [5, 1001], [70, 9000]] {
        let (x, g): (Matrix, Vector) = (random(shape), random([width]));
        assert_one_kernel(&same!(gpu(), 1e-5, [x], [i, j] = softmax[j](x[i, j])), "rows");
        let plan = same!(gpu(), 1e-4, [x, g],
            let mu[i] = mean[j](x[i, j]);
            let var[i] = mean[j](square(x[i, j] - mu[i]));
            [i, j] = (x[i, j] - mu[i]) * rsqrt(var[i] + 1e-5) * g[j]
        );
        assert_one_kernel(&plan, "rows");
    }
    let x: Matrix = random([300, 72]);
    assert_one_kernel(&same!(gpu(), 1e-5, [x], [i, j] = log_softmax[i](x[i, j])), "rows");
    assert_one_kernel(&same!(gpu(), 0.0, [x], [i] = argmax[j](x[i, j])), "rows");
}

#[test]
fn long_folds_take_several_stages_and_stay_accurate() {
    let one = Vector::<f32>::ones([1]).to_device(&gpu());
    assert_eq!(tensor!(<n = 18_000_000> [] = sum[n](one[n / 18_000_000])).item(), 18e6);
    let x: Matrix = random([150_001, 30]);
    assert!(same!(gpu(), 0.0, [x], [j] = sum[i](x[i, j])).kernels() > 1);
    same!(gpu(), 0.0, [x], [j] = argmin[i](x[i, j]));
    same!(gpu(), 0.0, [x], [j, k] = x[i, j] * sign(x[i, k]));
}

#[test]
fn maps_go_past_the_widest_launch() {
    let one = Vector::<f32>::ones([1]).to_device(&gpu());
    // Each row is a cube of its own.
    let x = tensor!(<i = 66_000, j = 16, k = 16> [i, j, k] = (i as f32) + one[0] * (j as f32) - (k as f32));
    let turned = tensor!([i, k, j] = x[i, j, k]);
    assert!(tensor!([] = all[i, j, k](turned[i, k, j] == (i + j - k) as f32)).item());
}

#[test]
fn permutes_are_tiled() {
    let (x, y): (Block, Block) = (random([37, 3, 70]), random([70, 3, 37]));
    assert_one_kernel(&same!(gpu(), 0.0, [x], [k, j, i] = x[i, j, k]), "transposed map");
    assert_one_kernel(
        &same!(gpu(), 0.0, [x, y], [k, j, i] = x[i, j, k] - y[k, j, i]),
        "transposed map",
    );
}

#[test]
fn products_are_tiled_with_their_epilogues() {
    for [rows, depth, columns] in [[8, 8, 8], [65, 33, 70], [128, 64, 192], [1540, 20, 1412]] {
        let (x, w, bias): (Matrix, Matrix, Vector) =
            (random([rows, depth]), random([depth, columns]), random([columns]));
        assert_one_kernel(
            &same!(gpu(), 0.0, [x, w, bias], [b, o] = relu(x[b, i] * w[i, o] + bias[o])),
            "product",
        );
        assert_one_kernel(
            &same!(gpu(), 0.0, [x, w], [o, b] = min[i](x[b, i] + w[i, o])),
            "product",
        );
    }
    let (x, f): (Images, Images) = (random([2, 5, 11, 12]), random([9, 5, 3, 3]));
    let plan = same!(gpu(), 0.0, [x, f], [n, k, h, w] = pad(x[n, c, h + r - 1, w + s - 1], 0) * f[k, c, r, s]);
    assert_one_kernel(&plan, "product");
    let (a, b): (Block, Block) = (random([3, 20, 17]), random([3, 9, 17]));
    same!(gpu(), 0.0, [a, b], [n, i, j] = sum[k](square(a[n, i, k] - b[n, j, k])));
    same!(gpu(), 0.0, [a, b], [n, i, j] = (a[n, i, k] as f64) * (b[n, j, k] as f64));
    same!(gpu(), 0.0, [a, b], [n, i, j] = ((8 * a[n, i, k]) as i32) * ((8 * b[n, j, k]) as i32));
    same!(gpu(), 0.0, [a, b], [n, i, j] = complex(a[n, i, k], 1) * complex(2, b[n, j, k]));
}

#[test]
fn attention_does_not_store_its_scores() {
    for [length, width] in [[20, 8], [200, 64], [67, 90]] {
        let [q, k, v]: [Block; 3] = [0, 1, 2].map(|_| random([2, length, width]));
        let plan = same!(gpu(), 1e-5, [q, k, v],
            let s[h, i, j] = q[h, i, d] * k[h, j, d] / sqrt(len(d) as f32);
            let p[h, i, j] = softmax[j](if j <= i { s[h, i, j] } else { -INF });
            [h, i, d] = p[h, i, j] * v[h, j, d]
        );
        assert_one_kernel(&plan, "sweep");
    }
    let (q, k, w): (Block, Block, Block) =
        (random([4, 30, 16]), random([2, 130, 16]), random([4, 16, 24]));
    let kept = tensor!(<j = 130> [j] = j % 3 != 0);
    let plan = same!(gpu(), 1e-4, [q, k, w, kept],
        let p[h, i, j] = softmax[j](if kept[j] { q[h, i, d] * k[h / 2, j, d] } else { -INF });
        let heads[h, i, d] = p[h, i, j] * k[h / 2, j, d];
        [i, m] = heads[h, i, d] * w[h, d, m]
    );
    assert!(plan.kernels() == 2 && plan.scratch_bytes() < 4 * 4 * 30 * 130, "{plan}");
    let (x, c): (Matrix, Matrix) = (random([150, 12]), random([70, 12]));
    assert_one_kernel(
        &same!(gpu(), 0.0, [x, c], [i] = argmin[j](sum[k](square(x[i, k] - c[j, k])))),
        "sweep",
    );
}

#[test]
fn halves_use_tensor_cores_and_f32_only_when_allowed() {
    let cores = testing::with_tensor_cores(&gpu());
    let (a, b): (Matrix, Matrix) = (random([70, 40]), random([40, 33]));
    let plan = same!(cores.with_tf32(), 0.0, [a, b], [i, j] = a[i, k] * b[k, j]);
    assert_one_kernel(&plan, "product on tensor cores");
    let a = tensor!([i, k] = a[i, k] + 1.0 / 4096);
    assert_one_kernel(&same!(cores, 1e-6, [a, b], [i, j] = a[i, k] * b[k, j]), "product");
    for [rows, depth, columns] in [[70, 40, 33], [1540, 20, 1412]] {
        let (a, b): (Matrix, Matrix) = (random([rows, depth]), random([depth, columns]));
        let (a, b) = (tensor!([i, k] = a[i, k] as f16), tensor!([k, j] = b[k, j] as f16));
        let plan = same!(cores, 0.0, [a, b], [i, j] = a[i, k] * b[k, j]);
        assert_one_kernel(&plan, "product on tensor cores");
    }
    let q = tensor!([i, k] = (a[i, k] / 4) as bf16);
    let plan = same!(cores, 2e-2, [q],
        let p[i, j] = softmax[j](q[i, d] * q[j, d]);
        [i, d] = p[i, j] * q[j, d]
    );
    assert_one_kernel(&plan, "sweep on tensor cores");
}

#[test]
fn scans_and_sorts_take_lines_of_any_length() {
    for shape in [[3, 5], [300, 70], [2, 9001], [1, 70_000]] {
        let x: Matrix = random(shape);
        same!(gpu(), 0.0, [x], [i, j] = cumsum[j](x[i, j]));
        same!(gpu(), 0.0, [x], [j, i] = cumsum[j](x[i, j]));
        same!(gpu(), 0.0, [x], [i, j] = argsort[j](if x[i, j] == 1 { 0.0 * INF } else { -x[i, j] }));
        same!(gpu(), 0.0, [x], [i, j] = argsort[i]((8 * x[i, j]) as i64));
    }
}

#[test]
fn every_duplicate_of_a_scatter_counts() {
    let x: Vector = random([100_000]);
    let bins = tensor!(<n = 100_000> [n] = n * n % 7);
    same!(gpu(), 0.0, [x, bins], <b = 7> let mut h[b] = 0.5; h[bins[n]] += x[n]; h);
    same!(gpu(), 0.0, [x, bins], <b = 7> let mut h[b] = 0; h[bins[n]] -= (x[n] * 1e12) as i64; h);
    same!(gpu(), 0.0, [x, bins], <b = 7> let mut h[b] = 0 as i8; h[bins[n]] += (x[n] * 50) as i8; h);
    same!(gpu(), 0.0, [x, bins], <b = 7> let mut h[b] = 0 as f64; h[bins[n]] += x[n] as f64; h);
    same!(gpu(), 0.0, [x, bins], <b = 7> let mut h[b] = 1.0; h[bins[n]] *= if x[n] < 0 { -1.0 } else { 1.0 }; h);
    same!(gpu(), 0.0, [x, bins], <b = 7> let mut h[b] = 0 as Complex<f32>; h[bins[n]] = complex(x[n], n as f32); h);
}

#[test]
fn a_block_may_read_more_buffers_than_a_kernel_binds() {
    let parts: Vec<_> = (0..40).map(|n| Vector::full([9], n as f32).to_device(&gpu())).collect();
    macro_rules! total {
        ($($n:literal)*) => { tensor!([i] = 0 $(+ { parts[$n] }[i])*) };
    }
    let total = total!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39);
    assert_eq!(total.to_vec(), [780.0; 9]);
}

#[test]
fn a_kernel_serves_other_sizes() {
    // Its own count, which other tests cannot move.
    let counted = testing::watching(&gpu());
    let run = |rows: usize, width: usize| {
        let (x, w): (Matrix, Matrix) = (random([rows, width]), random([width, 50]));
        same!(counted.0, 1e-4, [x, w], let y[b, o] = x[b, i] * w[i, o] / (len(i) as f32); [b, o] = y[b, o] - mean[k](y[b, k]));
        counted.1.record().shaders.len()
    };
    let compiled = run(21, 35);
    assert_ne!(compiled, 0);
    assert_eq!([run(23, 37), run(59, 301)], [compiled; 2]);
}

#[test]
fn a_tensor_may_be_larger_than_a_buffer() {
    let gpu = testing::with_small_buffers(&gpu(), 6400);
    let (table, x): (Matrix, Matrix) = (random([101, 48]), random([9, 48]));
    let ids = Vector::from_fn([90], |[n]| (n * n % 101) as u32);
    same!(gpu, 0.0, [table, ids], [n, m] = table[ids[n], m]);
    same!(gpu, 0.0, [table, x], [b, v] = x[b, m] * table[v, m]);
    same!(gpu, 0.0, [table, ids],
        let mut sums[v, m] = table[v, m];
        sums[ids[n], m] += table[n + 0, m];
        sums
    );
    let there = table.to_device(&gpu);
    let tail = indicial::view!([v, m] = there[v + 70, rev(m)]);
    assert_eq!(tail.to_vec(), tensor!([v, m] = table[v + 70, rev(m)]).to_vec());
}

#[test]
fn two_words_stand_in_for_a_long_integer() {
    let short = testing::altered(&gpu(), |limits| limits.types.retain(|ty| ty.bytes() < 8));
    let edges = [
        0,
        1,
        -1,
        7,
        31,
        32,
        33,
        -63,
        1 << 31,
        (1 << 32) - 1,
        1 << 32,
        (1 << 40) + (1 << 16) + 1,
        -987_654_321_987,
        i64::MAX,
        i64::MIN,
        i64::MIN + 1,
    ];
    let x = Vector::from_vec([16], edges.into()).unwrap();
    let (u, ids) = (tensor!([i] = x[i] as u64), Vector::from_vec([3], vec![15_i64, 0, 9]).unwrap());
    same!(short, 0.0, [x], [i, j] = x[i] * x[j] + x[i] - max(x[i], x[j]));
    same!(short, 0.0, [x], [i, j] = if x[j] == 0 { 0 } else { x[i] / x[j] });
    same!(short, 0.0, [u], [i, j] = if u[j] == 0 { 0 } else { u[i] % u[j] });
    same!(short, 0.0, [x], [i, j] = (x[i] << x[j]) ^ (x[i] >> x[j]));
    same!(short, 0.0, [u], [i, j] = min(u[i] >> u[j], u[j]));
    same!(short, 0.0, [x, u], [i] = (x[i] as f32) - (u[i] as f32) / 4);
    same!(short, 0.0, [x], [i] = ((x[i] as f32) * 0.7) as i64);
    same!(short, 0.0, [x, ids], [n] = x[ids[n]] + argmax[i](x[i]));
    same!(short, 0.0, [x], [i] = argsort[i](x[i]) + cumsum[i](x[i]));
    same!(short, 0.0, [x], [i] = uniform(x[i], i));
}

#[test]
fn planes_and_shared_memory_give_the_same_totals() {
    let (with, watch) = testing::watching(&gpu());
    for gpu in [with, testing::cramped(&gpu())] {
        for width in [3, 8, 30, 200, 1000] {
            let x: Matrix = random([5, width]);
            same!(gpu, 0.0, [x], [i] = sum[j](x[i, j]) + argmax[j](x[i, j]) as f32);
            same!(gpu, 0.0, [x], [i, j] = cumsum[j]((x[i, j] * 1e12) as i64));
        }
    }
    let shuffles = |own: &&Statement| matches!(own, Statement::Let(_, _, Op::Shuffle(..)));
    assert!(
        watch.record().shaders.iter().any(|own| statements(&own.body).iter().any(shuffles)),
        "it has no planes"
    );
}

#[test]
fn attention_computes_each_score_once_whatever_its_maximum_does() {
    let (gpu, watch) = testing::watching(&testing::with_tensor_cores(&gpu()));
    let [q, v]: [Matrix; 2] = [random([20, 8]), random([300, 8])];
    // The first tiles are masked, the last row is wholly so, and the maximum starts far below 0 and keeps rising.
    let bias =
        tensor!(<i = 20, j = 300> [i, j] = if j < 16 * i { -INF } else { (j as f32) / 4 - 500 });
    same!(gpu, 1e-4, [q, v, bias], let p[i, j] = softmax[j](q[i, d] * v[j, d] + bias[i, j]); [i, d] = p[i, j] * v[j, d]);
    same!(gpu, 1e-4, [q, v, bias], [i] = logsumexp[j](q[i, d] * v[j, d] + bias[i, j]));
    let (q, v) = (tensor!([i, d] = (q[i, d] / 4) as f16), tensor!([j, d] = v[j, d] as f16));
    let plan = same!(gpu, 4e-3, [q, v], let p[i, j] = softmax[j](if j > 16 * i { q[i, d] * v[j, d] } else { -INF }); [i, d] = p[i, j] * v[j, d]);
    assert_one_kernel(&plan, "sweep on tensor cores");
    let sweeps = |shader: &Arc<Shader>| {
        let Some(Statement::If(_, body)) = shader.body.last() else {
            panic!("a cube first asks whether it has work")
        };
        body.iter().filter(|own| matches!(own, Statement::For(..))).count()
    };
    assert_eq!(watch.record().shaders.iter().map(sweeps).collect::<Vec<_>>(), [1; 3]);
}

#[test]
fn float_sums_into_few_bins_are_merged_before_they_meet() {
    let gpu = testing::altered(&gpu(), |limits| limits.has_float_atomics = false);
    let (x, bins): (Vector, _) = (random([3001]), tensor!(<n = 3001> [n] = n * n % 5));
    let plan = same!(gpu, 0.0, [x, bins], <b = 5> let mut h[b] = 0.5; h[bins[n]] -= x[n]; h);
    assert!(plan.to_string().contains("merging scatter add"), "{plan}");
}

#[test]
fn the_gradient_of_attention_stores_no_scores() {
    let [q, k, v, seed]: [Block; 4] = [0, 1, 2, 3].map(|_| random([2, 400, 16]));
    // A reach of the whole length masks nothing, and one of zero is causal.
    for reach in [400_i32, 0] {
        let plan = same!(gpu(), 1e-3, [q, k, v, seed],
            let s[h, i, j] = q[h, i, d] * k[h, j, d] / 4;
            let p[h, i, j] = softmax[j](if j <= i + reach { s[h, i, j] } else { -INF });
            let o[h, i, d] = p[h, i, j] * v[h, j, d];
            let loss = o[h, i, d] * seed[h, i, d];
            [h, i, d] = grad(loss, q)[h, i, d] + 2 * grad(loss, k)[h, i, d]
                + 3 * grad(loss, v)[h, i, d]
        );
        assert!(plan.scratch_bytes() < 2 * 400 * 400 * 4 / 2, "{plan}");
    }
}

#[test]
fn gradients_of_uneven_attention_agree() {
    let (q, seed): (Block, Block) = (random([2, 333, 9]), random([2, 333, 21]));
    let (k, v): (Block, Block) = (random([2, 451, 9]), random([2, 451, 21]));
    let gpu = gpu();
    same!(gpu, 1e-3, [q, k, v, seed],
        let p[h, i, j] = softmax[j](tanh(q[h, i, d] * k[h, j, d] / 4) * 3 - abs(i - j) as f32 / 50);
        let o[h, i, e] = p[h, i, j] * v[h, j, e];
        let loss = sum[h, i, e](square(o[h, i, e] - seed[h, i, e]));
        [h, j, e] = grad(loss, v)[h, j, e] + sum[d](grad(loss, k)[h, j, d])
    );
    // The scores are read along both axes, with no softmax.
    same!(gpu, 1e-3, [q, k, v, seed],
        let s[h, i, j] = q[h, i, d] * k[h, j, d];
        let a[h, i, e] = sigmoid(s[h, i, j]) * v[h, j, e];
        let b[h, j, e] = relu(s[h, i, j]) * seed[h, i, e];
        [h, e] = max[i](a[h, i, e]) + mean[j](b[h, j, e])
    );
}
