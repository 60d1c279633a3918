//! Products in 16, 8 and 4 bits, and a Llama in each format.

use std::path::Path;
use std::time::Instant;

use half::{bf16, f16};
use indicial::{Cpu, Dyn, Element, Plan, Shape, Tensor, Weights, explain, tensor};
use indicial_models::llama::{Format, Llama};
use ndarray::Array2;

use crate::harness::Bench;
use crate::programs::peak_megabytes;
use crate::{Workload, limits};

pub const ALL: &[Workload] = &[
    ("i8", integers),
    ("bf16", halves),
    ("vector", vectors),
    ("blocks", blocks),
    ("llama_f32", |bench| llama(bench, Format::F32)),
    ("llama_bf16", |bench| llama(bench, Format::Bf16)),
    ("llama_q8", |bench| llama(bench, Format::Q8)),
    ("llama_q4", |bench| llama(bench, Format::Q4)),
];

/// As in `low_precision.py`.
const ROWS: [usize; 6] = [1, 4, 16, 64, 256, 1024];
const SIDE: usize = 2048;
/// A matrix for a vector has this many bytes, which no cache holds.
const STREAMED_BYTES: usize = 128 << 20;

type Matrix<T = f32> = Tensor<(Dyn, Dyn), T>;

fn bytes<S: Shape, T: Element>(shape: S::Sizes, element: impl Fn(u8) -> T) -> Tensor<S, T> {
    let mut tensor = Tensor::zeros(shape);
    let (elements, mut random) = (tensor.as_mut_slice().expect("it is new"), fastrand::Rng::new());
    let first = elements.len().min(100_003);
    elements[..first].fill_with(|| element(random.u8(..)));
    (first..elements.len())
        .step_by(first)
        .for_each(|at| elements.copy_within(..first.min(elements.len() - at), at));
    tensor
}

fn small(byte: u8) -> f32 {
    f32::from(byte % 9) - 4.0
}

/// Times a block, after checking some of its elements against `term` summed over the `depth`.
fn measure<T: Element + Into<f64>>(
    bench: &Bench,
    key: &str,
    (plan, block): (Plan, impl Fn() -> Matrix<T>),
    depth: usize,
    term: impl Fn(usize, usize, usize) -> f64,
) {
    if bench.explains {
        eprintln!("{} {key}: {plan}", bench.name);
    }
    let result = block();
    for _ in 0..20 {
        let [row, column] = result.shape().map(|size| fastrand::usize(..size));
        let terms = (0..depth).map(|k| term(row, column, k));
        let error = (result[[row, column]].into() - terms.clone().sum::<f64>()).abs();
        assert!(error <= 1e-8 * terms.map(f64::abs).sum::<f64>(), "{} {key} is wrong", bench.name);
    }
    bench.report(key, bench.time(block));
}

macro_rules! block {
    ($($block:tt)*) => { (explain!($($block)*), || tensor!($($block)*)) };
}

/// Each layout of a product, whose factors are cast to `$Total`.
macro_rules! products { ($bench:expr, $key:expr, $x:expr, $w:expr, $Total:ty, in panels) => {{
        products!($bench, $key, $x, $w, $Total);
        let (x, w, [_, depth]) = ($x, $w, $x.shape());
        let fields = 4 / size_of_val(&w[[0, 0]]);
        if depth % 64 == 0 {
            let v = tensor!(<o = 64, r = {fields}> [p, q, o, r] = w[(p, o), (q, r)]);
            let panels = block!([t, (p, o)] = x[t, (q, r)] as $Total * v[p, q, o, r] as $Total);
            let term = |t, o, i| f64::from(x[[t, i]]) * f64::from(w[[o, i]]);
            measure($bench, &format!("{} by panels", $key), panels, depth, term);
        }
    }};
    ($bench:expr, $key:expr, $x:expr, $w:expr, $Total:ty) => {{
        let (x, w, depth) = ($x, $w, $x.shape()[1]);
        let term = |x: f32, w: f32| f64::from(x) * f64::from(w);
        let rows = block!([t, o] = x[t, i] as $Total * w[o, i] as $Total);
        measure($bench, &format!("{} by rows", $key), rows, depth, |t, o, i| term(x[[t, i]].into(), w[[o, i]].into()));
        let w = &tensor!([i, o] = w[o, i]);
        let columns = block!([t, o] = x[t, i] as $Total * w[i, o] as $Total);
        measure($bench, &format!("{} by columns", $key), columns, depth, |t, o, i| term(x[[t, i]].into(), w[[i, o]].into()));
    }};
}

fn integers(bench: &Bench) {
    let (side, element) = (bench.size(SIDE), |byte| byte as i8);
    let w: Matrix<_> = bytes([side; 2], element);
    for rows in ROWS {
        let x: Matrix<_> = bytes([rows, side], element);
        products!(bench, rows, &x, &w, i32, in panels);
    }
}

fn halves(bench: &Bench) {
    let (side, element) = (bench.size(SIDE), |byte| bf16::from_f32(small(byte)));
    let w: Matrix<_> = bytes([side; 2], element);
    for rows in ROWS {
        let x: Matrix<_> = bytes([rows, side], element);
        products!(bench, rows, &x, &w, f32, in panels);
    }
}

fn vectors(bench: &Bench) {
    let depth = bench.size(2 * SIDE);
    macro_rules! vector {
        ($key:literal, $of_x:expr, $T:ty, $of_w:expr, $Total:ty) => {
            let x: Matrix<_> = bytes([1, depth], $of_x);
            let w: Matrix<$T> = bytes([STREAMED_BYTES / size_of::<$T>() / depth, depth], $of_w);
            products!(bench, $key, &x, &w, $Total);
        };
    }
    let half = |byte| bf16::from_f32(small(byte));
    vector!("f32", small, f32, small, f32);
    vector!("f16, f32", small, f16, |byte| f16::from_f32(small(byte)), f32);
    vector!("bf16, f32", small, bf16, half, f32);
    vector!("bf16", half, bf16, half, f32);
    vector!("i8, f32", small, i8, |byte| byte as i8, f32);
    vector!("i8", |byte| byte as i8, i8, |byte| byte as i8, i32);
    bench.report("memory", limits::traffic(bench, STREAMED_BYTES, 0));
}

/// Formats with a scale for each 32 weights. For one row, the codes take `STREAMED_BYTES`.
fn blocks(bench: &Bench) {
    let table: [i8; 16] = std::array::from_fn(|code| (code * code / 3) as i8 - 40);
    let levels = table.map(f32::from);
    for rows in [1, 4, 16, 256] {
        let (blocks, depth) = (SIDE / 32, SIDE);
        let columns =
            |bits: usize| if rows == 1 { STREAMED_BYTES * 8 / bits / depth } else { SIDE };
        let x: Matrix<i8> = bytes([rows, depth], |byte| byte as i8 / 4);
        let (y, step): (Matrix, Matrix) =
            (bytes([rows, depth], small), bytes([rows, blocks], |byte| f32::from(byte % 2)));
        let scales = |bits| -> Matrix<f16> {
            bytes([columns(bits), blocks], |byte| f16::from_f32(f32::from(byte % 3) - 1.0))
        };
        let time = |key: &str,
                    block: (Plan, &dyn Fn() -> Matrix),
                    is_whole: bool,
                    weight: &dyn Fn(usize, usize) -> f32| {
            let other = |t, k: usize| {
                if is_whole { f32::from(x[[t, k]]) * step[[t, k / 32]] } else { y[[t, k]] }
            };
            measure(bench, &format!("{rows} by {key}"), block, depth, |t, o, k| {
                f64::from(other(t, k) * weight(o, k))
            });
        };
        macro_rules! time {
            ($key:literal, $is_whole:literal, $weight:expr, $($block:tt)*) => {
                time($key, (explain!($($block)*), &|| tensor!($($block)*)), $is_whole, &$weight)
            };
        }

        let (w, scale): (Matrix<i8>, _) =
            (bytes([columns(8), depth], |byte| byte as i8), scales(8));
        let weight = |o, k: usize| f32::from(w[[o, k]]) * scale[[o, k / 32]].to_f32();
        time!("8 bits", true, weight, <r = 32>
            [t, o] = sum[g](scale[o, g] as f32 * step[t, g] * (w[o, (g, r)] as i32 * x[t, (g, r)] as i32) as f32));
        time!("8 bits, f32", false, weight, [t, o] = sum[k](y[t, k] * (w[o, k] as f32 * scale[o, k / 32] as f32)));

        let (w, scale): (Matrix<u8>, _) = (bytes([columns(4), depth / 2], |byte| byte), scales(4));
        let code = |o, k: usize| usize::from(w[[o, k / 2]] >> (4 * (k % 2)) & 15);
        let weight = |o, k: usize| (code(o, k) as f32 - 8.0) * scale[[o, k / 32]].to_f32();
        time!("4 bits", true, weight, <r = 16, h = 2>
            [t, o] = sum[g](scale[o, g] as f32 * step[t, g] * sum[r, h](((w[o, (g, r)] >> 4 * h & 15) as i32 - 8) * x[t, (g, r, h)] as i32) as f32));
        time!("4 bits, f32", false, weight, <k = {depth}>
            [t, o] = sum[k](y[t, k] * (((w[o, k / 2] >> 4 * (k % 2) & 15) as f32 - 8) * scale[o, k / 32] as f32)));
        let weight = |o, k: usize| levels[code(o, k)] * scale[[o, k / 32]].to_f32();
        time!("a table", true, weight, <r = 16, h = 2>
            [t, o] = sum[g](scale[o, g] as f32 * step[t, g] * sum[r, h](table[w[o, (g, r)] >> 4 * h & 15] as i32 * x[t, (g, r, h)] as i32) as f32));
        time!("a table, f32", false, weight, <r = 16, h = 2>
            [t, o] = sum[g, r, h](y[t, (g, r, h)] * levels[w[o, (g, r)] >> 4 * h & 15] * scale[o, g] as f32));
    }
}

/// As `llama-bench -p 256 -n 64` does, in tokens a second. If the folder has the `texts.npy` that
/// `low_precision.py` makes, also the perplexity of the second half of each, as `llama-perplexity` has it.
fn llama(bench: &Bench, format: Format) {
    let Some(folder) = std::env::var_os("INDICIAL_LLAMA") else {
        return eprintln!("skipping a model: INDICIAL_LLAMA names no folder");
    };
    let folder = Path::new(&folder);
    let config = std::fs::read(folder.join("config.json")).expect("the model has settings");
    let weights = Weights::open(folder.join("model.safetensors")).expect("the model has weights");
    let config = serde_json::from_slice(&config).expect("the settings are a Llama's");
    let model = Llama::load(config, &weights, format, &Cpu).expect("the model loads");
    let mut cache = model.cache();
    for (key, count, piece) in [("prompt", 256, 256), ("decoding", 64, 1)] {
        let ids: Vec<u32> = (0..count).map(|_| fastrand::u32(..256)).collect();
        let rates = (0..=bench.rounds).map(|_| {
            let start = Instant::now();
            cache.truncate(0);
            ids.chunks(piece)
                .for_each(|ids| drop(model.read(ids, &mut cache).expect("the ids are valid")));
            count as f64 / start.elapsed().as_secs_f64()
        });
        bench.report(key, rates.skip(1).sum::<f64>() / bench.rounds as f64);
    }
    peak_megabytes().inspect(|peak| bench.report("megabytes", peak));
    if let Ok(texts) =
        ndarray_npy::read_npy::<_, Array2<u32>>(Path::new(bench.folder).join("texts.npy"))
    {
        let each = texts.rows().into_iter().flat_map(|ids| {
            model.surprises(&ids.to_vec()).expect("the ids are valid").split_off(ids.len() / 2)
        });
        let all: Vec<f32> = each.collect();
        bench.report("perplexity", tensor!([] = exp(mean[n](all[n]))).item());
    }
}
