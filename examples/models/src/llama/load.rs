//! Reads a model's tensors, and checks their shapes against its settings.

use indicial::{Device, Dyn, ElementType, Float, Tensor, Weights, bf16};

use super::matrix::{BLOCK, Format, Matrix};
use super::{Config, Gain, Layer, Llama, LoadError};

struct Reader<'a, D> {
    weights: &'a Weights,
    format: Format,
    device: &'a D,
}

impl<D: Device> Llama<D> {
    /// Reads the model onto a device, and quantises it on the way.
    ///
    /// # Errors
    ///
    /// If the settings are not those of a Llama, a tensor is missing or has the wrong shape, the
    /// rows are not whole blocks, or the device cannot hold it.
    pub fn load(
        config: Config,
        weights: &Weights,
        format: Format,
        device: &D,
    ) -> Result<Self, LoadError> {
        let frequencies = config.check().and_then(|()| config.frequencies());
        let frequencies = frequencies.map_err(|cause| format!("cannot run this model: {cause}"))?;
        let deeper = format!("model.layers.{}.", config.num_hidden_layers);
        if let Some(name) =
            weights.names().iter().find(|name| name.starts_with(&deeper) || name.ends_with(".bias"))
        {
            return Err(
                format!("the model's settings leave no place for its tensor `{name}`").into()
            );
        }
        let reader = Reader { weights, format, device };
        let scorer =
            Reader { format: if format == Format::Q4 { Format::Q8 } else { format }, ..reader };
        let (width, tokens) = (config.hidden_size.get(), config.vocab_size.get());
        let table =
            |reader: &Reader<'_, D>, name: &str| reader.matrix("", &[(name, tokens)], width);
        // The largest come first, while there is room for them as the file has them.
        let (word, scores) = match config.tie_word_embeddings {
            true => (table(&scorer, "model.embed_tokens")?, None),
            false => (table(&reader, "model.embed_tokens")?, Some(table(&scorer, "lm_head")?)),
        };
        let layers = (0..config.num_hidden_layers)
            .map(|n| reader.layer(&config, &format!("model.layers.{n}.")));
        let (layers, norm) = (layers.collect::<Result<_, _>>()?, reader.gain("model.norm", width)?);
        Ok(Self { config, frequencies, word, layers, norm, scores })
    }
}

impl<D: Device> Reader<'_, D> {
    fn layer(&self, config: &Config, stem: &str) -> Result<Layer<D>, LoadError> {
        let (width, wide) = (config.hidden_size.get(), config.intermediate_size.get());
        let [queries, keys] = [config.num_attention_heads.get(), config.key_heads()]
            .map(|heads| heads.saturating_mul(config.head()));
        let qkv =
            [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        Ok(Layer {
            attention_norm: self.gain(&format!("{stem}input_layernorm"), width)?,
            qkv: self.matrix(stem, &qkv, width)?,
            output: self.matrix(stem, &[("self_attn.o_proj", width)], queries)?,
            mlp_norm: self.gain(&format!("{stem}post_attention_layernorm"), width)?,
            gate_and_up: self.matrix(
                stem,
                &[("mlp.gate_proj", wide), ("mlp.up_proj", wide)],
                width,
            )?,
            down: self.matrix(stem, &[("mlp.down_proj", width)], wide)?,
        })
    }

    fn gain(&self, name: &str, width: usize) -> Result<Gain<D>, LoadError> {
        let gain: Tensor<(Dyn,)> = self.weights.get(&format!("{name}.weight"))?;
        require_shape(name, &gain.shape(), &[width])?;
        Ok(gain.try_to_device(self.device)?)
    }

    /// Several matrices one below the other, given the rows of each.
    fn matrix(
        &self,
        stem: &str,
        parts: &[(&str, usize)],
        columns: usize,
    ) -> Result<Matrix<D>, LoadError> {
        if matches!(self.format, Format::Q8 | Format::Q4) && !columns.is_multiple_of(BLOCK) {
            return Err(
                format!("cannot quantise rows of {columns} weights in blocks of {BLOCK}").into()
            );
        }
        // Most files have `bf16`, which as `f32` would take twice the room meanwhile.
        let is_bf16 = self.weights.any("model.norm.weight")?.element_type() == ElementType::Bf16;
        if self.format == Format::Bf16 || is_bf16 && self.format != Format::F32 {
            self.stacked::<bf16>(stem, parts, columns)
        } else {
            self.stacked::<f32>(stem, parts, columns)
        }
    }

    fn stacked<T: Float>(
        &self,
        stem: &str,
        parts: &[(&str, usize)],
        columns: usize,
    ) -> Result<Matrix<D>, LoadError> {
        let each = parts.iter().map(|&(name, rows)| {
            let part: Tensor<(Dyn, Dyn), T> = self.weights.get(&format!("{stem}{name}.weight"))?;
            require_shape(&format!("{stem}{name}"), &part.shape(), &[rows, columns]).map(|()| part)
        });
        let mut parts = each.collect::<Result<Vec<_>, _>>()?;
        let whole = if parts.len() == 1 { parts.remove(0) } else { Tensor::concat(0, &parts)? };
        Ok(Matrix::new(whole, self.format, self.device)?)
    }
}

fn require_shape(name: &str, found: &[usize], wanted: &[usize]) -> Result<(), LoadError> {
    if found == wanted {
        return Ok(());
    }
    Err(format!(
        "`{name}.weight` has the shape {found:?}, but the model's settings give {wanted:?}"
    )
    .into())
}
