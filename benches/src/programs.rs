//! Whole programs through the tape, and `einsum`.

#[path = "../../examples/programs/examples/train_gpt/model.rs"]
#[allow(unreachable_pub, reason = "it is the example's")]
mod model;
#[path = "../../examples/programs/examples/train/network.rs"]
#[allow(dead_code, reason = "only its training is timed")]
mod network;
#[path = "../../examples/programs/examples/train/pictures.rs"]
mod pictures;
#[path = "../../examples/programs/examples/train_gpt/sizes.rs"]
mod sizes;

use std::path::Path;

use fastrand::Rng;
use indicial::optim::AdamW;
use indicial::{Device, Dyn, Tensor, Weights, einsum, gradient, tensor};
use ndarray::{Array2, Array3, Array4};

use crate::Workload;
use crate::harness::Bench;

pub const ALL: &[Workload] =
    &[("gpt", gpt), ("classifier", classifier), ("tape", tape), ("einsum", einsums)];

/// The most memory that the process has had, where Linux says.
pub fn peak_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes: f64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1024.0)
}

fn gpt(bench: &Bench) {
    let [batch, context, head] = [16, 128, 64].map(|size| bench.size(size));
    let (sizes, random) = (
        sizes::Sizes { symbols: 65, context, layers: 4, width: 4 * head, heads: 4 },
        &mut Rng::with_seed(0),
    );
    let texts = Array2::from_shape_fn([batch, context + 1], |_| random.u32(..65));
    let (mut gpt, mut adam) = (sizes.model(random), AdamW::new(1e-3));
    bench.report("step", bench.time(|| gpt.learn(texts.view(), &mut adam)));
    peak_megabytes().inspect(|peak| bench.report("megabytes", peak));
    if !bench.folder.is_empty() {
        record(sizes.model(random), texts, Path::new(bench.folder))
            .expect("the folder takes files");
    }
}

/// Saves what `program_peers.py` checks against PyTorch.
fn record(mut gpt: model::Gpt, texts: Array2<u32>, folder: &Path) -> Result<(), indicial::Error> {
    let mut adam = AdamW::new(1e-3);
    gpt.save(folder.join("first"))?;
    gradient(&gpt, |gpt, _| gpt.loss(texts.view())).1.save(folder.join("slopes"))?;
    let losses = Tensor::<(Dyn,)>::from_fn([20], |_| gpt.learn(texts.view(), &mut adam));
    gpt.save(folder.join("last"))?;
    let texts = indicial::AnyTensor::from(tensor!([b, t] = texts[b, t] as i64));
    Weights::save(folder.join("run"), [("texts", texts), ("losses", losses.into())])
}

fn classifier(bench: &Bench) {
    let random = &mut Rng::with_seed(0);
    let (pictures, mut adam) = (pictures::Pictures::draw(bench.size(64), random), AdamW::new(1e-3));
    let mut network = network::Network::new(random);
    bench.report("step", bench.time(|| network.learn(&pictures, &mut adam)));
}

/// A chain of tiny blocks, so that its milliseconds are the microseconds of one.
fn tape(bench: &Bench) {
    fn chain<D: Device>(w: &Tensor<(Dyn,), f32, D>) -> Tensor<(), f32, D> {
        let y = (1..1000).fold(w.clone(), |y, _| tensor!([i] = y[i] * w[i]));
        tensor!([] = sum[i](y[i]))
    }
    let w = Tensor::ones([4]);
    bench.report("µs for a block, on the CPU", bench.time(|| chain(&w)));
    bench.report(
        "recorded",
        bench.time(|| {
            gradient(&w, |w, tape| (chain(w), Tensor::<(), f32, _>::zeros_on(tape, [])).1)
        }),
    );
    bench.report("recorded, and its gradient", bench.time(|| gradient(&w, |w, _| chain(w))));
}

fn einsums(bench: &Bench) {
    macro_rules! both {
        ($name:literal, $equation:literal, [$($operand:ident),*], $($block:tt)*) => {
            let operands = [$($operand.view().into_dyn()),*];
            let [at_run_time, written] = bench.time_in_turns(|| einsum($equation, &operands), || tensor!($($block)*));
            bench.report(concat!($name, ", over tensor!"), at_run_time / written);
        };
    }
    let [a, b]: [Array2<f32>; 2] = [0, 1].map(|_| bench.array([bench.size(1024); 2]));
    both!("matmul", "ik,kj", [a, b], [i, j] = a[i, k] * b[k, j]);
    let [a, b]: [Array3<f32>; 2] =
        [0, 1].map(|_| bench.array([512, 32, 32].map(|size| bench.size(size))));
    both!("bmm_small", "nik,nkj->nij", [a, b], [n, i, j] = a[n, i, k] * b[n, k, j]);
    let [v, o] = [48, 24].map(|size| bench.size(size));
    let [t, w, g]: [Array4<f64>; 3] =
        [[v, v, o, o], [o, v, v, o], [v; 4]].map(|shape| bench.array(shape));
    both!("ccsd", "aeim,mbej", [t, w], [a, b, i, j] = t[a, e, i, m] * w[m, b, e, j]);
    let c: Array2<f64> = bench.array([v, v]);
    both!("four_index", "pqrs,pi,qj,rk,sl", [g, c, c, c, c], [i, j, k, l] = g[p, q, r, s] * c[p, i] * c[q, j] * c[r, k] * c[s, l]);
    let small: Array2<f32> = bench.array([4, 4]);
    let operands = [small.view().into_dyn(), small.view().into_dyn()];
    bench.report("µs for 4 by 4", 1e3 * bench.time(|| einsum("ik,kj->ij", &operands)));
}
