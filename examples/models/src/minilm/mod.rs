//! `sentence-transformers/all-MiniLM-L6-v2`: a six-layer BERT encoder that turns a sentence into
//! a unit vector.

use indicial::{Cpu, Device, Error, Parameters, Tensor, Weights, dims, tensor, try_tensor};

use crate::layers::{self, LayerNorm, Table, attend, depth, layer_norm, linear, norm, table};

dims! {
    /// The sentences of one call.
    pub Batch;
    /// The tokens of a sentence, padded to the longest in its batch.
    pub Seq;
    /// The features of a token, and of a sentence.
    pub Model = 384;
    Heads = 12;
    Head = 32;
    Ffn = 4 * 384;
    Vocab = 30_522;
    Position = 512;
    Segment = 2;
}

/// Token ids.
pub type Ids = Tensor<(Batch, Seq), u32>;
/// `true` at tokens and `false` at padding.
pub type Mask = Tensor<(Batch, Seq), bool>;
/// One unit vector for each sentence.
pub type Embeddings = Tensor<(Batch, Model)>;

type Hidden<D> = Tensor<(Batch, Seq, Model), f32, D>;
type Present<D> = Tensor<(Batch, Seq), bool, D>;
type Linear<In, Out, D> = layers::Linear<Out, In, Out, D>;

/// The sentence encoder, with its weights on a device.
///
/// ```no_run
/// use indicial::{Cpu, Tensor, Weights};
/// use indicial_models::MiniLm;
///
/// let model = MiniLm::load(&Weights::open("model.safetensors")?, &Cpu)?;
/// let ids = Tensor::from_vec([1, 4], vec![101, 4542, 1012, 102])?; // "Rain."
/// let embeddings = model.embed(&ids, &Tensor::ones([1, 4]))?;
/// assert_eq!(embeddings.shape(), [1, 384]);
/// # Ok::<(), indicial::Error>(())
/// ```
pub struct MiniLm<D: Device = Cpu>(Encoder<D>);

#[derive(Parameters)]
struct Encoder<D: Device> {
    #[parameters(rename = "embeddings.word_embeddings.weight")]
    word: Table<Vocab, Model, D>,
    #[parameters(rename = "embeddings.position_embeddings.weight")]
    position: Table<Position, Model, D>,
    #[parameters(rename = "embeddings.token_type_embeddings.weight")]
    segment: Table<Segment, Model, D>,
    #[parameters(rename = "embeddings.LayerNorm")]
    norm: LayerNorm<Model, D>,
    #[parameters(rename = "encoder.layer")]
    layers: Vec<Layer<D>>,
}

impl<D: Device> MiniLm<D> {
    /// Reads the model from its `model.safetensors`, onto a device.
    ///
    /// # Errors
    ///
    /// If a tensor is missing or has the wrong shape, or the device cannot hold it.
    pub fn load(weights: &Weights, device: &D) -> Result<Self, Error> {
        let layers = (0..depth(weights, "encoder.layer", 6)).map(|_| Layer::new(device));
        let (word, position, segment) = (table(device)?, table(device)?, table(device)?);
        let layers = layers.collect::<Result<_, _>>()?;
        let mut encoder = Encoder { word, position, segment, norm: norm(device)?, layers };
        encoder.load(weights).map(|()| Self(encoder))
    }

    /// Embeds a padded batch. The dot product of two rows is their sentences' similarity.
    ///
    /// # Errors
    ///
    /// If an id is outside the vocabulary, a row is longer than 512 tokens, or the device fails.
    ///
    /// # Panics
    ///
    /// If `ids` and `mask` differ in shape.
    pub fn embed(&self, ids: &Ids, mask: &Mask) -> Result<Embeddings, Error> {
        let Encoder { word, position, segment, norm, layers } = &self.0;
        let (ids, mask) = (ids.try_to_device(word.device())?, &mask.try_to_device(word.device())?);
        // `t + 0` reads only as many positions as there are tokens.
        let x = try_tensor!([b, t, m] = word[ids[b, t], m] + position[t + 0, m] + segment[0, m])?;
        let x = layers.iter().fold(normalise(&x, norm), |x, layer| layer.apply(&x, mask));

        tensor! {
            let tokens[b] = sum[t](mask[b, t] as f32);
            let pooled[b, m] = (mask[b, t] as f32) * x[b, t, m] / max(tokens[b], 1);
            let length[b] = sqrt(pooled[b, m] * pooled[b, m]);
            [b, m] = pooled[b, m] / max(length[b], 1e-12)
        }
        .try_to_cpu()
    }
}

#[derive(Parameters)]
struct Layer<D: Device> {
    #[parameters(rename = "attention.self.query")]
    query: Linear<Model, Model, D>,
    #[parameters(rename = "attention.self.key")]
    key: Linear<Model, Model, D>,
    #[parameters(rename = "attention.self.value")]
    value: Linear<Model, Model, D>,
    #[parameters(rename = "attention.output.dense")]
    output: Linear<Model, Model, D>,
    #[parameters(rename = "attention.output.LayerNorm")]
    attention_norm: LayerNorm<Model, D>,
    #[parameters(rename = "intermediate.dense")]
    up: Linear<Model, Ffn, D>,
    #[parameters(rename = "output.dense")]
    down: Linear<Ffn, Model, D>,
    #[parameters(rename = "output.LayerNorm")]
    feed_forward_norm: LayerNorm<Model, D>,
}

impl<D: Device> Layer<D> {
    fn new(device: &D) -> Result<Self, Error> {
        let (query, key, value, output) =
            (linear(device)?, linear(device)?, linear(device)?, linear(device)?);
        let (attention_norm, feed_forward_norm) = (norm(device)?, norm(device)?);
        let (up, down) = (linear(device)?, linear(device)?);
        Ok(Self { query, key, value, output, attention_norm, up, down, feed_forward_norm })
    }

    // Each sub-layer adds its own residual, where the sum fuses into its last product.
    fn apply(&self, x: &Hidden<D>, mask: &Present<D>) -> Hidden<D> {
        let x = normalise(&self.attend(x, mask), &self.attention_norm);
        normalise(&self.feed_forward(&x), &self.feed_forward_norm)
    }

    fn attend(&self, x: &Hidden<D>, mask: &Present<D>) -> Hidden<D> {
        let Self { query, key, value, output, .. } = self;
        tensor! {
            <h: Heads, d: Head, e: Head>
            let q[b, t, h, d] = x[b, t, m] * query.weight[(h, d), m] + query.bias[(h, d)];
            let k[b, t, h, d] = x[b, t, m] * key.weight[(h, d), m] + key.bias[(h, d)];
            let v[b, t, h, e] = x[b, t, m] * value.weight[(h, e), m] + value.bias[(h, e)];
            let heads[b, t, h, e] = attend![j, d](q[b, t, h, d], k[b, j, h, d], v[b, j, h, e], mask[b, j]);
            [b, t, m] = x[b, t, m] + heads[b, t, h, e] * output.weight[m, (h, e)] + output.bias[m]
        }
    }

    fn feed_forward(&self, x: &Hidden<D>) -> Hidden<D> {
        let Self { up, down, .. } = self;
        tensor! {
            let wide[b, t, f] = gelu(x[b, t, m] * up.weight[f, m] + up.bias[f]);
            [b, t, m] = x[b, t, m] + wide[b, t, f] * down.weight[m, f] + down.bias[m]
        }
    }
}

fn normalise<D: Device>(x: &Hidden<D>, norm: &LayerNorm<Model, D>) -> Hidden<D> {
    tensor!([.., m] = layer_norm![m](x[.., m], norm.weight[m], norm.bias[m], 1e-12))
}
