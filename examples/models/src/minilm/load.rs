//! The names of the model's tensors in its safetensors file.

use indicial::{Dim, Error, Tensor, Weights, tensor};

use super::{Attention, FeedForward, Layer, LayerNorm, Linear, MiniLm};

const LAYERS: usize = 6;

impl MiniLm {
    /// Reads the model from its `model.safetensors`.
    ///
    /// # Errors
    ///
    /// If a tensor is missing or has the wrong shape.
    pub fn load(weights: &Weights) -> Result<Self, Error> {
        let has_layer = |n: &usize| {
            let prefix = format!("encoder.layer.{n}.");
            weights.names().iter().any(|name| name.starts_with(&prefix))
        };
        // The twelve-layer model has the same shapes: running only its first six would go unseen.
        let depth = (0..).take_while(has_layer).count().max(LAYERS);
        Ok(Self {
            word: weights.get("embeddings.word_embeddings.weight")?,
            position: weights.get("embeddings.position_embeddings.weight")?,
            segment: weights.get("embeddings.token_type_embeddings.weight")?,
            norm: layer_norm(weights, "embeddings.LayerNorm")?,
            layers: (0..depth).map(|n| layer(weights, n)).collect::<Result<_, _>>()?,
        })
    }
}

fn layer(weights: &Weights, n: usize) -> Result<Layer, Error> {
    let name = |part| format!("encoder.layer.{n}.{part}");
    Ok(Layer {
        attention: Attention {
            query: linear(weights, &name("attention.self.query"))?,
            key: linear(weights, &name("attention.self.key"))?,
            value: linear(weights, &name("attention.self.value"))?,
            output: linear(weights, &name("attention.output.dense"))?,
        },
        attention_norm: layer_norm(weights, &name("attention.output.LayerNorm"))?,
        feed_forward: FeedForward {
            up: linear(weights, &name("intermediate.dense"))?,
            down: linear(weights, &name("output.dense"))?,
        },
        feed_forward_norm: layer_norm(weights, &name("output.LayerNorm"))?,
    })
}

fn linear<In: Dim, Out: Dim>(weights: &Weights, name: &str) -> Result<Linear<In, Out>, Error> {
    // PyTorch stores [out, in]; products run faster on [in, out].
    let stored: Tensor<(Out, In)> = weights.get(&format!("{name}.weight"))?;
    Ok(Linear { w: tensor!([i, o] = stored[o, i]), bias: weights.get(&format!("{name}.bias"))? })
}

fn layer_norm(weights: &Weights, name: &str) -> Result<LayerNorm, Error> {
    Ok(LayerNorm {
        gamma: weights.get(&format!("{name}.weight"))?,
        beta: weights.get(&format!("{name}.bias"))?,
    })
}
