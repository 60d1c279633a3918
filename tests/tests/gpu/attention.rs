//! Attention on a tape, whose forward pass keeps the totals of each row and not the scores.

use half::bf16;
use indicial::__private::testing;
use indicial::{Cpu, Device, Float, Gpu, Parameters, Tensor, explain, gradient, tensor};

use crate::support::{Block, Images, Matrix, assert_near, gpu, random};

#[derive(Parameters)]
struct Heads<D: Device = Cpu> {
    q: Block<f32, D>,
    k: Block<f32, D>,
    v: Block<f32, D>,
}

#[derive(Parameters)]
struct Layer<D: Device = Cpu> {
    qkv: Images<f32, D>,
    output: Block<f32, D>,
    up: Matrix<f32, D>,
    down: Matrix<f32, D>,
}

/// Causal attention in the precision of `T`. Only those of q, k and v that `vary` have gradients.
fn attention_slopes<T: Float, D: Device>(heads: &Heads<D>, vary: [bool; 3]) -> Heads<D> {
    let fixed = [&heads.q, &heads.k, &heads.v];
    let (_, slopes) = gradient(heads, |Heads { q, k, v }, tape| {
        let [q, k, v] = [(0, q), (1, k), (2, v)].map(|(n, varying)| {
            let x = if vary[n] { varying.clone() } else { fixed[n].to_device(tape) };
            tensor!([h, i, d] = x[h, i, d] as T)
        });
        let o = tensor! {
            let p[h, i, j] = softmax[j](if j <= i { q[h, i, d] * k[h, j, d] / 16 } else { -INF });
            [h, i, e] = p[h, i, j] * v[h, j, e]
        };
        tensor!([] = sum[h, i, e](square(o[h, i, e] as f32)))
    });
    slopes
}

/// A transformer's whole layer as one block.
fn layer_slopes<D: Device>(layer: &Layer<D>, x: &Block<f32, D>) -> Layer<D> {
    let (_, slopes) = gradient(layer, |Layer { qkv, output, up, down }, tape| {
        let x = x.to_device(tape);
        let x = tensor! {
            let y[b, t, c, h, d] = x[b, t, m] * qkv[m, c, h, d];
            let score[b, h, t, j] = y[b, t, 0, h, d] * y[b, j, 1, h, d] / sqrt(len(d) as f32);
            let p[b, h, t, j] = softmax[j](if j <= t { score[b, h, t, j] } else { -INF });
            let heads[b, t, h, d] = p[b, h, t, j] * y[b, j, 2, h, d];
            let x[b, t, m] = x[b, t, m] + heads[b, t, h, d] * output[h, d, m];
            let wide[b, t, f] = gelu(x[b, t, m] * up[m, f]);
            [b, t, m] = x[b, t, m] + wide[b, t, f] * down[f, m]
        };
        tensor!([] = mean[b, t](sum[m](square(x[b, t, m]))))
    });
    slopes
}

/// The bytes of the largest buffer that `work` allocates on a large card, which runs nothing.
fn largest_buffer(work: impl FnOnce(&Gpu)) -> usize {
    let mut limits = testing::limits(&testing::with_tensor_cores(&gpu())).clone();
    (limits.buffer_bytes, limits.turns) = (1 << 30, None);
    let (gpu, watch) = testing::offline(limits);
    watch.record().downloads_zeros = true;
    work(&gpu);
    watch.record().largest
}

#[test]
fn no_buffer_on_a_tape_is_as_large_as_the_scores() {
    for [length, width] in [[256, 64], [512, 64], [1024, 128], [4096, 64], [4096, 256]] {
        for vary in [[true; 3], [true, false, false], [false, true, false], [false, false, true]] {
            let largest = largest_buffer(|gpu| {
                let [q, k, v] = [0, 1, 2].map(|_| Tensor::zeros_on(gpu, [4, length, width]));
                let heads = Heads { q, k, v };
                attention_slopes::<f32, _>(&heads, vary);
                attention_slopes::<bf16, _>(&heads, vary);
            });
            assert_eq!(largest, 4 * length * width * 4, "{length} by {width}, {vary:?}");
        }
    }
}

#[test]
fn a_whole_layer_on_a_tape_stores_no_scores() {
    for [length, heads, width] in [[512, 4, 16], [1024, 4, 32], [2048, 12, 64], [4096, 8, 128]] {
        let model = heads * width;
        let largest = largest_buffer(|gpu| {
            let layer = Layer {
                qkv: Tensor::zeros_on(gpu, [model, 3, heads, width]),
                output: Tensor::zeros_on(gpu, [heads, width, model]),
                up: Tensor::zeros_on(gpu, [model, 4 * model]),
                down: Tensor::zeros_on(gpu, [4 * model, model]),
            };
            layer_slopes(&layer, &Tensor::zeros_on(gpu, [2, length, model]));
        });
        assert_eq!(largest, 2 * length * 4 * model * 4, "the hidden layer, at length {length}");
    }
}

#[test]
fn gradients_on_a_tape_agree_with_the_cpu() {
    // The values have more columns than one cube takes.
    let heads = Heads { q: random([2, 370, 9]), k: random([2, 370, 9]), v: random([2, 370, 132]) };
    let narrow = Heads { q: random([2, 370, 16]), k: random([2, 370, 16]), v: random([2, 370, 8]) };
    let check = |found: Heads<Gpu>, wanted: Heads, tolerance| {
        for (found, wanted) in [(found.q, wanted.q), (found.k, wanted.k), (found.v, wanted.v)] {
            assert_near(&found.to_vec(), &wanted.to_vec(), tolerance, "attention on a tape");
        }
    };
    for (heads, vary) in
        [(&heads, [true; 3]), (&narrow, [true; 3]), (&narrow, [false, false, true])]
    {
        let found = attention_slopes::<f32, _>(&heads.to_device(&gpu()), vary);
        check(found, attention_slopes::<f32, _>(heads, vary), 1e-3);
    }
    let on_cores = narrow.to_device(&testing::with_tensor_cores(&gpu()));
    let found = attention_slopes::<bf16, _>(&on_cores, [true; 3]);
    check(found, attention_slopes::<bf16, _>(&narrow, [true; 3]), 5e-2);
}

#[test]
fn gradients_of_a_whole_layer_agree_with_the_cpu() {
    let (qkv, output): (Images, Block) = (random([16, 3, 2, 8]), random([2, 8, 16]));
    let (up, down): (Matrix, Matrix) = (random([16, 64]), random([64, 16]));
    let layer = Layer {
        qkv: tensor!([m, c, h, d] = qkv[m, c, h, d] / 4),
        output: tensor!([h, d, m] = output[h, d, m] / 4),
        up: tensor!([m, f] = up[m, f] / 4),
        down: tensor!([f, m] = down[f, m] / 8),
    };
    let (x, (gpu, watch)): (Block, _) = (random([1, 370, 16]), testing::watching(&gpu()));
    let found = layer_slopes(&layer.to_device(&gpu), &x.to_device(&gpu));
    let wanted = layer_slopes(&layer, &x);
    assert_near(&found.qkv.to_vec(), &wanted.qkv.to_vec(), 1e-3, "the projections");
    assert_near(&found.up.to_vec(), &wanted.up.to_vec(), 1e-3, "the hidden layer");
    assert!(watch.record().largest < 2 * 370 * 370 * 4 / 2);
}

#[test]
fn a_sweep_stores_the_totals_that_are_needed_after_it() {
    let (q, k, v): (Matrix, Matrix, Matrix) =
        (random([70, 9]), random([131, 9]), random([131, 140]));
    macro_rules! attend {
        ($run:ident, $q:ident, $k:ident, $v:ident) => {
            $run! {
                let s[i, j] = $q[i, d] * $k[j, d];
                let top[i] = max[j](s[i, j]);
                let total[i] = sum[j](exp(s[i, j] - top[i]));
                let o[i, e] = exp(s[i, j] - top[i]) / total[i] * $v[j, e];
                let level[i] = top[i] + ln(total[i]);
                (o, top, level)
            }
        };
    }
    let wanted = attend!(tensor, q, k, v);
    let [q, k, v] = [q, k, v].map(|own| own.to_device(&gpu()));
    let (plan, found) = (attend!(explain, q, k, v), attend!(tensor, q, k, v));
    assert!(plan.scratch_bytes() < 70 * 131, "{plan}");
    assert_near(&found.0.to_vec(), &wanted.0.to_vec(), 1e-4, "the output");
    assert_eq!(found.1.to_vec(), wanted.1.to_vec());
    assert_near(&found.2.to_vec(), &wanted.2.to_vec(), 1e-5, "the level");
}
