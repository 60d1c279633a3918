//! Inputs, timing and checking, by the same rules as `peers.py`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use indicial::{Element, Plan, Shape, Tensor};
use ndarray::{Array, Dimension, IntoDimension};

use crate::gpu::Card;
use crate::limits;

const SAMPLED: Duration = Duration::from_millis(300);
/// Faster calls are timed in batches.
const SHORTEST_SAMPLE: f64 = 2e-4;

#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Plain,
    /// Sizes that are no multiple of a vector or a tile.
    Odd,
    /// Each operand of two or more axes has its last two swapped in memory.
    Transposed,
}

pub struct Bench {
    pub name: &'static str,
    /// Where the peers left the applications' inputs and results.
    pub folder: &'static str,
    pub variant: Variant,
    pub rounds: usize,
    /// Whether to time ndarray, faer and the machine's limits too.
    pub times_baselines: bool,
    pub checks: bool,
    pub explains: bool,
    pub card: Option<&'static Card>,
}

/// What a workload must at least do.
#[derive(Clone, Copy)]
pub enum Work {
    /// This many vector operations on single elements, each counted as one multiply-add.
    Arithmetic(usize),
    /// Read this many bytes, and write its result.
    Traffic(usize),
}

pub trait Number: Element {
    /// Relative to the largest element; for positions, the share that may differ.
    const TOLERANCE: f64;
    fn of(value: f64) -> Self;
    fn value(self) -> f64;
}

macro_rules! numbers {
    ($($ty:ty: $tolerance:expr),*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "one pattern serves each type")]
        impl Number for $ty {
            const TOLERANCE: f64 = $tolerance;
            fn of(value: f64) -> Self { value as Self }
            fn value(self) -> f64 { self as f64 }
        }
    )*};
}

numbers!(f32: 2e-4, f64: 1e-11, i64: 1e-3);

macro_rules! halves {
    ($($ty:ty),*) => {$(
        impl Number for $ty {
            const TOLERANCE: f64 = 1e-2;
            fn of(value: f64) -> Self { Self::from_f64(value) }
            fn value(self) -> f64 { self.into() }
        }
    )*};
}

halves!(half::f16, half::bf16);

/// Measures a block against an ndarray closure:
/// `workload!(bench, work, [operands], { block }, || ..)`.
macro_rules! workload {
    ($bench:expr, $work:expr, $operands:tt, { $($block:tt)* }, $plain:expr) => {
        match $bench.card {
            Some(_) => $crate::gpu::on_card!($bench, $work, $operands, { $($block)* }),
            None => {
                let plan = indicial::explain!($($block)*);
                $bench.measure($work, &plan, || indicial::tensor!($($block)*), $plain)
            }
        }
    };
}
pub(crate) use workload;

impl Bench {
    pub fn size(&self, size: usize) -> usize {
        if self.variant == Variant::Odd && size >= 16 { (size - size / 37 - 1) | 1 } else { size }
    }

    /// A size that is `factor` times as large on a card that is to be filled.
    pub fn grown(&self, size: usize, factor: usize) -> usize {
        self.size(if self.card.is_some_and(|card| card.is_filled) { size * factor } else { size })
    }

    /// Standard-normal elements.
    pub fn array<T: Number, I: IntoDimension>(&self, shape: I) -> Array<T, I::Dim> {
        let mut shape = shape.into_dimension();
        if self.card.is_some_and(|card| card.only_compiles) {
            return Array::from_elem(shape, T::default());
        }
        let last = shape.ndim().checked_sub(2).filter(|_| self.variant == Variant::Transposed);
        last.inspect(|&axis| shape.slice_mut().swap(axis, axis + 1));
        let mut random = fastrand::Rng::new();
        let mut elements = limits::huge_vec(shape.size());
        elements.extend(
            (0..shape.size())
                .map(|_| T::of((0..3).map(|_| 2.0 * f64::from(random.f32()) - 1.0).sum())),
        );
        let mut array = Array::from_shape_vec(shape, elements).expect("the count is the shape's");
        last.inspect(|&axis| array.swap_axes(axis, axis + 1));
        array
    }

    /// The least of the rounds' median times, in milliseconds.
    pub fn time<R>(&self, mut call: impl FnMut() -> R) -> f64 {
        let mut sample = |batch: usize| {
            let start = Instant::now();
            (0..batch).for_each(|_| drop(black_box(call())));
            start.elapsed().as_secs_f64() / batch as f64
        };
        let medians = (0..self.rounds).map(|_| {
            let (start, mut estimate) = (Instant::now(), sample(1));
            while start.elapsed() < SAMPLED / 3 {
                estimate = estimate.min(sample(1));
            }
            let (start, mut samples) = (Instant::now(), Vec::new());
            while samples.len() < 5 || start.elapsed() < SAMPLED {
                samples.push(sample((SHORTEST_SAMPLE / estimate).ceil() as usize));
            }
            samples.sort_by(f64::total_cmp);
            samples[samples.len() / 2]
        });
        1e3 * medians.fold(f64::INFINITY, f64::min)
    }

    /// Taking turns gives both the same share of a noisy machine's quiet moments.
    pub fn time_in_turns<A, B>(&self, first: impl Fn() -> A, second: impl Fn() -> B) -> [f64; 2] {
        let once = Self { rounds: 1, ..*self };
        let turns = (0..3 * self.rounds).map(|_| [once.time(&first), once.time(&second)]);
        turns.reduce(|a, b| [0, 1].map(|n| a[n].min(b[n]))).expect("there is a round")
    }

    pub fn report(&self, key: &str, value: impl std::fmt::Display) {
        println!(r#"{{"name": "{}", "key": "{key}", "value": {value}}}"#, self.name);
    }

    pub fn measure<S: Shape, T: Number, I: Dimension>(
        &self,
        work: Work,
        plan: &Plan,
        ours: impl Fn() -> Tensor<S, T>,
        plain: impl Fn() -> Array<T, I>,
    ) {
        if self.explains {
            eprintln!("{}: {plan}", self.name);
        }
        let written = {
            let result = ours();
            if self.checks {
                self.check(&result, &plain());
            }
            result.as_ndarray().len() * size_of::<T>()
        };
        self.report("ms", self.time(&ours));
        self.report("scratch", plan.scratch_bytes() as f64);
        let (Work::Arithmetic(amount) | Work::Traffic(amount)) = work;
        self.report("work", amount as f64);
        if self.times_baselines {
            self.report("ndarray", Self { rounds: 1, ..*self }.time(&plain));
            match work {
                Work::Arithmetic(count) => self.report(
                    "arithmetic",
                    limits::arithmetic(
                        self,
                        count,
                        size_of::<T>() == 8 && T::of(0.5) != T::of(0.0),
                    ),
                ),
                Work::Traffic(read) => {
                    self.report("bandwidth", limits::traffic(self, read, written))
                }
            }
        }
    }

    pub fn check<S: Shape, T: Number, I: Dimension>(
        &self,
        ours: &Tensor<S, T>,
        expected: &Array<T, I>,
    ) {
        assert_eq!(ours.shape().as_ref(), expected.shape(), "{}", self.name);
        let ours = ours.as_slice().expect("a result is row-major");
        let differences = ours
            .iter()
            .zip(expected)
            .map(|(ours, expected)| (ours.value() - expected.value()).abs());
        let is_positions = T::of(0.5) == T::of(0.0);
        let largest = expected.iter().map(|value| value.value().abs()).fold(0.0, f64::max);
        let allowed = if is_positions { 0.0 } else { T::TOLERANCE * largest };
        let wrong =
            differences.filter(|difference| difference.is_nan() || *difference > allowed).count();
        assert!(
            wrong as f64 <= if is_positions { T::TOLERANCE * ours.len() as f64 } else { 0.0 },
            "{}: {wrong} elements differ from ndarray's",
            self.name
        );
    }
}
