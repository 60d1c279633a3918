//! The workloads on a GPU, where each result is checked against the CPU's.

use half::{bf16, f16};
use indicial::{Device, Dyn, Error, Gpu, Plan, Shape, Tensor, TensorView, tensor};
use ndarray::{Array, Array1, Array2, Array4, Dimension, Ix1, Ix2, Ix3, Ix4};

use crate::Workload;
use crate::harness::{Bench, Number, Work};

/// Calls are queued in batches of this many, and only a batch is waited for.
const QUEUED: usize = 10;

/// Those that only a GPU has. `copy` is the limit for the memory-bound ones.
pub const ALL: &[Workload] = &[
    ("copy", copy),
    ("matmul_f16", matmul::<f16>),
    ("matmul_bf16", matmul::<bf16>),
    ("matmul_tf32", matmul_tf32),
    ("attention_bf16", attention_bf16),
];

pub struct Card {
    /// One, unless they only compile.
    pub gpus: Vec<Gpu>,
    /// Whether sizes grow to fill a large card.
    pub is_filled: bool,
    pub only_compiles: bool,
}

impl Card {
    /// As `--gpu` names it.
    pub fn open(mode: &str) -> Result<Self, Box<dyn std::error::Error>> {
        Ok(match mode {
            "filled" | "plain" => {
                Self { gpus: vec![Gpu::new()?], is_filled: mode == "filled", only_compiles: false }
            }
            #[cfg(feature = "cuda")]
            "nvrtc" => Self {
                gpus: crate::ptxas::CARDS.iter().map(|own| own.1.clone()).collect(),
                is_filled: true,
                only_compiles: true,
            },
            _ => {
                return Err("`--gpu` takes filled, plain or, with the feature `cuda`, nvrtc".into());
            }
        })
    }

    pub fn copy<T: Number, I: Unnamed>(
        &self,
        gpu: &Gpu,
        array: &Array<T, I>,
    ) -> Result<Tensor<I::Shape, T, Gpu>, Error> {
        let view = TensorView::try_from(array.view())?;
        if self.only_compiles {
            Tensor::try_zeros_on(gpu, view.shape())
        } else {
            view.try_to_device(gpu)
        }
    }
}

pub trait Unnamed: Dimension {
    type Shape: Shape;
}

macro_rules! shapes {
    ($($ix:ty => $shape:ty),*) => {$(
        impl Unnamed for $ix {
            type Shape = $shape;
        }
    )*};
}

shapes!(Ix1 => (Dyn,), Ix2 => (Dyn, Dyn), Ix3 => (Dyn, Dyn, Dyn), Ix4 => (Dyn, Dyn, Dyn, Dyn));

/// Measures a block on the card: `on_card!(bench, work, [operands], { block })`.
macro_rules! on_card {
    ($bench:expr, $work:expr, [$($operand:ident),*], { $($block:tt)* }) => {{
        let (card, work) = ($bench.card.expect("there is a card"), $work);
        let on_cpu = || indicial::tensor!($($block)*);
        let shapes = [$($operand.shape().to_vec()),*];
        let outcome = card.gpus.iter().try_for_each(|gpu| {
            $(let $operand = card.copy(gpu, &$operand)?;)*
            let explain = || indicial::explain!($($block)*);
            let run = || indicial::try_tensor!($($block)*);
            $bench.measure_on_card(work, &shapes, explain, run, on_cpu)
        });
        outcome.unwrap_or_else(|error| $bench.fail(&error))
    }};
}
pub(crate) use on_card;

impl Bench {
    pub fn measure_on_card<S: Shape, T: Number, S2: Shape>(
        &self,
        work: Work,
        shapes: &[Vec<usize>],
        plan: impl Fn() -> Plan,
        ours: impl Fn() -> Result<Tensor<S, T, Gpu>, Error>,
        on_cpu: impl Fn() -> Tensor<S2, T>,
    ) -> Result<(), Error> {
        let (card, result) = (self.card.expect("there is a card"), ours());
        if card.only_compiles {
            // A block compiles all its kernels before the first check, which needs a real device.
            return result.map(drop).or_else(|error| {
                if error.to_string().contains("only compiles") { Ok(()) } else { Err(error) }
            });
        }
        let result = result?.try_to_cpu()?;
        if self.explains {
            eprintln!("{}: {}", self.name, plan());
        }
        if self.checks {
            self.check(&result, &on_cpu().into_ndarray());
        }
        let batch = || {
            (0..QUEUED).for_each(|_| drop(ours()));
            wait_for(&card.gpus[0]);
        };
        self.report("ms", self.time(batch) / QUEUED as f64);
        self.report("shapes", format_args!("{shapes:?}"));
        if let Work::Traffic(read) = work {
            self.report("bytes", read + result.as_ndarray().len() * size_of::<T>());
        }
        Ok(())
    }

    /// The other workloads still run, but the process fails.
    pub fn fail(&self, error: &Error) {
        eprintln!("{}: {error}", self.name);
        crate::FAILED.store(true, std::sync::atomic::Ordering::Relaxed);
    }
}

fn wait_for(device: &impl Device) {
    let zero = Tensor::<(), f32, _>::zeros_on(device, []);
    std::hint::black_box(tensor!([] = zero[]).item());
}

fn copy(bench: &Bench) {
    let x: Array1<f32> = bench.array(bench.grown(1 << 22, 64));
    on_card!(bench, Work::Traffic(4 * x.len()), [x], { [i] = x[i] });
}

fn matmul<T: Number + indicial::Float>(bench: &Bench) {
    let n = bench.grown(1024, 4);
    let (a, b): (Array2<T>, Array2<T>) = (bench.array([n, n]), bench.array([n, n]));
    on_card!(bench, Work::Arithmetic(n * n * n), [a, b], { [i, j] = a[i, k] * b[k, j] });
}

fn matmul_tf32(bench: &Bench) {
    let card = bench.card.expect("there is a card");
    let card =
        Box::leak(Box::new(Card { gpus: card.gpus.iter().map(Gpu::with_tf32).collect(), ..*card }));
    let (bench, n) = (&Bench { card: Some(card), ..*bench }, bench.grown(1024, 4));
    // With few bits in each factor, tf32 gives what f32 does.
    let [a, b]: [Array2<f32>; 2] = [0, 1].map(|_| bench.array::<f16, _>([n, n]).mapv(f32::from));
    on_card!(bench, Work::Arithmetic(n * n * n), [a, b], { [i, j] = a[i, k] * b[k, j] });
}

fn attention_bf16(bench: &Bench) {
    let length = bench.grown(1024, 8);
    let [q, k, v]: [Array4<bf16>; 3] = [0, 1, 2].map(|_| bench.array([1, 12, length, 64]));
    on_card!(bench, Work::Arithmetic(12 * length * (length + 1) * 64), [q, k, v], {
        let p[b, h, s, t] =
            softmax[t](if t <= s { q[b, h, s, d] * k[b, h, t, d] / 8 } else { -INF });
        [b, h, s, e] = p[b, h, s, t] * v[b, h, t, e]
    });
}
