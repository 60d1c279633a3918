//! The names of the model's tensors in its safetensors file.

use indicial::{Device, Dim, Error, Shape, Tensor, Weights, tensor};

use super::{Attention, FeedForward, Layer, LayerNorm, Linear, MiniLm};

const LAYERS: usize = 6;

impl<D: Device> MiniLm<D> {
    /// Reads the model from its `model.safetensors`, onto a device.
    ///
    /// # Errors
    ///
    /// If a tensor is missing or has the wrong shape, or the device cannot hold it.
    pub fn load(weights: &Weights, device: &D) -> Result<Self, Error> {
        let has_layer = |n: &usize| {
            let prefix = format!("encoder.layer.{n}.");
            weights.names().iter().any(|name| name.starts_with(&prefix))
        };
        // The twelve-layer model has the same shapes: running only its first six would go unseen.
        let depth = (0..).take_while(has_layer).count().max(LAYERS);
        let file = Loader { weights, device };
        Ok(Self {
            word: file.get("embeddings.word_embeddings.weight")?,
            position: file.get("embeddings.position_embeddings.weight")?,
            segment: file.get("embeddings.token_type_embeddings.weight")?,
            norm: file.layer_norm("embeddings.LayerNorm")?,
            layers: (0..depth).map(|n| file.layer(n)).collect::<Result<_, _>>()?,
        })
    }
}

struct Loader<'a, D> {
    weights: &'a Weights,
    device: &'a D,
}

impl<D: Device> Loader<'_, D> {
    fn get<S: Shape>(&self, name: &str) -> Result<Tensor<S, f32, D>, Error> {
        self.weights.get::<S, f32>(name)?.try_to_device(self.device)
    }

    fn layer(&self, n: usize) -> Result<Layer<D>, Error> {
        let name = |part| format!("encoder.layer.{n}.{part}");
        Ok(Layer {
            attention: Attention {
                query: self.linear(&name("attention.self.query"))?,
                key: self.linear(&name("attention.self.key"))?,
                value: self.linear(&name("attention.self.value"))?,
                output: self.linear(&name("attention.output.dense"))?,
            },
            attention_norm: self.layer_norm(&name("attention.output.LayerNorm"))?,
            feed_forward: FeedForward {
                up: self.linear(&name("intermediate.dense"))?,
                down: self.linear(&name("output.dense"))?,
            },
            feed_forward_norm: self.layer_norm(&name("output.LayerNorm"))?,
        })
    }

    fn linear<In: Dim, Out: Dim>(&self, name: &str) -> Result<Linear<In, Out, D>, Error> {
        // PyTorch stores [out, in]; products run faster on [in, out].
        let stored: Tensor<(Out, In), f32, D> = self.get(&format!("{name}.weight"))?;
        Ok(Linear { w: tensor!([i, o] = stored[o, i]), bias: self.get(&format!("{name}.bias"))? })
    }

    fn layer_norm(&self, name: &str) -> Result<LayerNorm<D>, Error> {
        Ok(LayerNorm {
            gamma: self.get(&format!("{name}.weight"))?,
            beta: self.get(&format!("{name}.bias"))?,
        })
    }
}
