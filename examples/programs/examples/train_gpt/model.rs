//! A transformer that predicts each character from those before it, and a step of its training.

use indicial::optim::{AdamW, clip_norm};
use indicial::{Cpu, Device, Fixed, Parameters, Tensor, dims, formula, gradient, tensor};
use ndarray::{ArrayView2, s};

dims! { pub Batch; pub Time; pub Symbol; pub Place; pub Model; pub Heads; pub Head; pub Wide; }

formula! {
    fn norm[m](x[m], gain[m]) -> [m] {
        let centred[m] = x[m] - mean[n](x[n]);
        centred[m] * rsqrt(mean[n](square(centred[n])) + 1e-5) * gain[m]
    }
}

#[derive(Parameters)]
pub struct Gpt<D: Device = Cpu> {
    pub symbols: Tensor<(Symbol, Model), f32, D>,
    pub places: Tensor<(Place, Model), f32, D>,
    pub layers: Vec<Layer<D>>,
    pub gain: Tensor<(Model,), f32, D>,
}

#[derive(Parameters)]
pub struct Layer<D: Device = Cpu> {
    pub gains: [Tensor<(Model,), f32, D>; 2],
    pub qkv: Tensor<(Model, Fixed<3>, Heads, Head), f32, D>,
    pub output: Tensor<(Heads, Head, Model), f32, D>,
    pub up: Tensor<(Model, Wide), f32, D>,
    pub down: Tensor<(Wide, Model), f32, D>,
}

impl<D: Device> Gpt<D> {
    /// At each place of each text, a score for each symbol that may come next.
    pub fn scores(&self, ids: ArrayView2<u32>) -> Tensor<(Batch, Time, Symbol), f32, D> {
        let Self { symbols, places, layers, gain } = self;
        let mut x = tensor!([b: Batch, t: Time, m] = symbols[ids[b, t], m] + places[t + 0, m]);
        for Layer { gains: [first, second], qkv, output, up, down } in layers {
            x = tensor! {
                let y[b, t, c, h, d] = norm![m](x[b, t, m], first[m]) * qkv[m, c, h, d];
                let score[b, h, t, j] = y[b, t, 0, h, d] * y[b, j, 1, h, d] / sqrt(len(d) as f32);
                let p[b, h, t, j] = softmax[j](if j <= t { score[b, h, t, j] } else { -INF });
                let heads[b, t, h, d] = p[b, h, t, j] * y[b, j, 2, h, d];
                let x[b, t, m] = x[b, t, m] + heads[b, t, h, d] * output[h, d, m];
                let wide[b, t, f] = gelu(norm![m](x[b, t, m], second[m]) * up[m, f]);
                [b, t, m] = x[b, t, m] + wide[b, t, f] * down[f, m]
            };
        }
        tensor!([b, t, s] = norm![m](x[b, t, m], gain[m]) * symbols[s, m])
    }

    /// The cross-entropy of each symbol after the first, given those before it.
    pub fn loss(&self, texts: ArrayView2<u32>) -> Tensor<(), f32, D> {
        let z = self.scores(texts.slice(s![.., ..-1]));
        tensor!([] = mean[b, t](logsumexp[s](z[b, t, s]) - z[b, t, texts[b, t + 1]]))
    }

    pub fn learn(&mut self, texts: ArrayView2<u32>, adam: &mut AdamW) -> f32 {
        let (loss, mut slopes) = gradient(self, |gpt, _| gpt.loss(texts));
        clip_norm(&mut slopes, 1.0);
        adam.step(self, &slopes);
        loss
    }
}
