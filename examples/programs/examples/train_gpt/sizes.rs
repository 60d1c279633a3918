//! A new model, with random weights.

use fastrand::Rng;
use indicial::{Shape, Tensor};

use super::model::{Gpt, Layer};

pub struct Sizes {
    pub symbols: usize,
    pub context: usize,
    pub layers: usize,
    /// A multiple of `heads`.
    pub width: usize,
    pub heads: usize,
}

/// The standard deviation that GPT-2 starts from.
const SPREAD: f32 = 0.02;

fn uniform<S: Shape>(shape: S::Sizes, spread: f32, random: &mut Rng) -> Tensor<S> {
    Tensor::from_fn(shape, |_| (random.f32() - 0.5) * 12f32.sqrt() * spread)
}

impl Sizes {
    pub fn model(&self, random: &mut Rng) -> Gpt {
        let Self { symbols, context, layers, width, heads } = *self;
        // What is added to the residual stream starts smaller, the more such terms there are.
        let (head, residual) = (width / heads, SPREAD / (2.0 * layers as f32).sqrt());
        let layers = (0..layers).map(|_| Layer {
            gains: [Tensor::ones([width]), Tensor::ones([width])],
            qkv: uniform([width, 3, heads, head], SPREAD, random),
            output: uniform([heads, head, width], residual, random),
            up: uniform([width, 4 * width], SPREAD, random),
            down: uniform([4 * width, width], residual, random),
        });
        Gpt {
            layers: layers.collect(),
            symbols: uniform([symbols, width], SPREAD, random),
            places: uniform([context, width], SPREAD, random),
            gain: Tensor::ones([width]),
        }
    }
}
