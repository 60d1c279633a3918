//! `distilbert/distilgpt2`: a six-layer decoder that scores the next token of a text.

use indicial::{Cpu, Device, Error, Parameters, Tensor, Weights, dims, tensor, try_tensor};

use crate::layers::{self, LayerNorm, Table, attend, depth, layer_norm, linear, norm, table};

/// The most tokens that a text can have.
pub const CONTEXT: usize = 1024;
/// The token that stands between texts.
pub const END_OF_TEXT: u32 = 50_256;

dims! {
    /// The tokens that the model knows.
    pub Vocab = 50_257;
    Position = CONTEXT;
    New;
    Model = 768;
    Heads = 12;
    Head = 64;
    Qkv = 3 * 768;
    Ffn = 4 * 768;
}

/// A score for each token that may come next.
pub type Logits<D = Cpu> = Tensor<(Vocab,), f32, D>;

type Hidden<D> = Tensor<(New, Model), f32, D>;
type Linear<In, Out, D> = layers::Linear<In, Out, Out, D>;

/// The language model, with its weights on a device.
///
/// ```no_run
/// use indicial::{Cpu, Weights};
/// use indicial_models::{Gpt2, choose};
///
/// let model = Gpt2::load(&Weights::open("model.safetensors")?, &Cpu)?;
/// let mut cache = model.cache()?;
/// let first = choose::greedy(&model.read(&[818, 12923, 11], &mut cache)?); // "In 1987,"
/// let second = choose::greedy(&model.read(&[first], &mut cache)?);
/// # Ok::<(), indicial::Error>(())
/// ```
pub struct Gpt2<D: Device = Cpu>(Decoder<D>);

#[derive(Parameters)]
struct Decoder<D: Device> {
    #[parameters(rename = "transformer.wte.weight")]
    word: Table<Vocab, Model, D>,
    #[parameters(rename = "transformer.wpe.weight")]
    position: Table<Position, Model, D>,
    #[parameters(rename = "transformer.h")]
    layers: Vec<Layer<D>>,
    #[parameters(rename = "transformer.ln_f")]
    norm: LayerNorm<Model, D>,
}

/// The keys and values of the tokens that a model has read.
pub struct Cache<D = Cpu> {
    length: usize,
    layers: Vec<Memory<D>>,
}

struct Memory<D> {
    keys: Tensor<(Heads, Position, Head), f32, D>,
    values: Tensor<(Heads, Position, Head), f32, D>,
}

impl<D: Device> Gpt2<D> {
    /// Reads the model from its `model.safetensors`, onto a device.
    ///
    /// # Errors
    ///
    /// If a tensor is missing or has the wrong shape, or the device cannot hold it.
    pub fn load(weights: &Weights, device: &D) -> Result<Self, Error> {
        let layers = (0..depth(weights, "transformer.h", 6)).map(|_| Layer::new(device));
        let layers = layers.collect::<Result<_, _>>()?;
        let mut decoder =
            Decoder { word: table(device)?, position: table(device)?, layers, norm: norm(device)? };
        decoder.load(weights).map(|()| Self(decoder))
    }

    /// The cache of an empty text.
    ///
    /// # Errors
    ///
    /// If the device cannot hold it.
    pub fn cache(&self) -> Result<Cache<D>, Error> {
        let empty = || Tensor::try_zeros_on(self.0.position.device(), [12, CONTEXT, 64]);
        let layers = self.0.layers.iter().map(|_| Ok(Memory { keys: empty()?, values: empty()? }));
        Ok(Cache { length: 0, layers: layers.collect::<Result<_, Error>>()? })
    }

    /// Adds tokens to the text in `cache`, and scores the token after them.
    ///
    /// # Errors
    ///
    /// If `ids` is empty or has an unknown id, or the text would be longer than [`CONTEXT`].
    pub fn read(&self, ids: &[u32], cache: &mut Cache<D>) -> Result<Logits<D>, Error> {
        let (Decoder { word, position, layers, norm }, past) = (&self.0, cache.length);
        let mut x = try_tensor!([t: New, m] = word[ids[t], m] + position[t + {past}, m])?;
        for (layer, memory) in layers.iter().zip(&mut cache.layers) {
            x = layer.feed_forward(&layer.attend(&x, memory, past));
        }
        cache.length += ids.len();

        try_tensor!([v] = layer_norm![m](x[-1, m], norm.weight[m], norm.bias[m], 1e-5) * word[v, m])
    }
}

#[derive(Parameters)]
struct Layer<D: Device> {
    ln_1: LayerNorm<Model, D>,
    #[parameters(rename = "attn.c_attn")]
    qkv: Linear<Model, Qkv, D>,
    #[parameters(rename = "attn.c_proj")]
    output: Linear<Model, Model, D>,
    ln_2: LayerNorm<Model, D>,
    #[parameters(rename = "mlp.c_fc")]
    up: Linear<Model, Ffn, D>,
    #[parameters(rename = "mlp.c_proj")]
    down: Linear<Ffn, Model, D>,
}

impl<D: Device> Layer<D> {
    fn new(device: &D) -> Result<Self, Error> {
        let (ln_1, qkv, output) = (norm(device)?, linear(device)?, linear(device)?);
        Ok(Self {
            ln_1,
            qkv,
            output,
            ln_2: norm(device)?,
            up: linear(device)?,
            down: linear(device)?,
        })
    }

    fn attend(&self, x: &Hidden<D>, memory: &mut Memory<D>, past: usize) -> Hidden<D> {
        let (Self { ln_1, qkv, output, .. }, Memory { keys, values }) = (self, memory);
        let y = tensor!([t, m] = layer_norm![m](x[t, m], ln_1.weight[m], ln_1.bias[m], 1e-5));
        tensor! {
            <h: Heads, d: Head, e: Head, j = {past + x.shape()[0]}>
            let parts[t, c, h, d] = y[t, m] * qkv.weight[m, (c, h, d)] + qkv.bias[(c, h, d)];
            keys[h, t + {past}, d] = parts[t, 1, h, d];
            values[h, t + {past}, d] = parts[t, 2, h, d];
            let heads[t, h, e] = attend![j, d](
                parts[t, 0, h, d], keys[h, j + 0, d], values[h, j + 0, e], j <= len(j) - len(t) + t
            );
            [t, m] = x[t, m] + heads[t, h, e] * output.weight[(h, e), m] + output.bias[m]
        }
    }

    fn feed_forward(&self, x: &Hidden<D>) -> Hidden<D> {
        let Self { ln_2, up, down, .. } = self;
        tensor! {
            let y[t, m] = layer_norm![m](x[t, m], ln_2.weight[m], ln_2.bias[m], 1e-5);
            let wide[t, f] = gelu_tanh(y[t, m] * up.weight[m, f] + up.bias[f]);
            [t, m] = x[t, m] + wide[t, f] * down.weight[f, m] + down.bias[m]
        }
    }
}
