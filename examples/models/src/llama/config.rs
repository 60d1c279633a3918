//! The sizes and settings in a model's `config.json`.

use std::f64::consts::TAU;
use std::num::NonZeroUsize;

use serde::Deserialize;

/// What is missing has the default of Hugging Face's `LlamaConfig`.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    model_type: String,
    hidden_act: Option<String>,
    pub(super) hidden_size: NonZeroUsize,
    pub(super) intermediate_size: NonZeroUsize,
    pub(super) num_hidden_layers: usize,
    pub(super) num_attention_heads: NonZeroUsize,
    num_key_value_heads: Option<NonZeroUsize>,
    head_dim: Option<NonZeroUsize>,
    pub(super) vocab_size: NonZeroUsize,
    max_position_embeddings: Option<usize>,
    sliding_window: Option<usize>,
    rms_norm_eps: Option<f32>,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
    #[serde(default)]
    rope_interleaved: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default)]
    pub(super) tie_word_embeddings: bool,
    /// The token that starts a text.
    pub bos_token_id: Option<u32>,
    eos_token_id: Option<Tokens>,
}

/// One token, or several.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Tokens {
    /// Written as a number.
    One(u32),
    /// Written as a list.
    Several(Vec<u32>),
}

impl Tokens {
    /// Either as a list.
    pub fn ids(&self) -> &[u32] {
        match self {
            Self::One(id) => std::slice::from_ref(id),
            Self::Several(ids) => ids,
        }
    }
}

/// How positions become angles.
#[derive(Clone, Debug, Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Config {
    /// The most tokens that a text can have.
    pub fn context(&self) -> usize {
        self.max_position_embeddings.unwrap_or(2048).min(self.sliding_window.unwrap_or(usize::MAX))
    }

    /// The tokens that end a text.
    pub fn end_tokens(&self) -> &[u32] {
        self.eos_token_id.as_ref().map_or(&[], Tokens::ids)
    }

    pub(super) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads).get()
    }

    pub(super) fn head(&self) -> usize {
        self.head_dim.map_or(self.hidden_size.get() / self.num_attention_heads, NonZeroUsize::get)
    }

    pub(super) fn epsilon(&self) -> f32 {
        self.rms_norm_eps.unwrap_or(1e-6)
    }

    /// Names the first setting that would make this code compute another model.
    pub(super) fn check(&self) -> Result<(), String> {
        let refusals = [
            (
                !matches!(&*self.model_type, "llama" | "mistral"),
                "`model_type` must be `llama` or `mistral`",
            ),
            (
                self.hidden_act.as_ref().is_some_and(|name| name != "silu"),
                "`hidden_act` must be `silu`",
            ),
            (self.attention_bias || self.mlp_bias, "`attention_bias` and `mlp_bias` must be false"),
            (self.rope_interleaved, "`rope_interleaved` must be false"),
            (self.head() == 0 || self.head() % 2 == 1, "the size of a head must be even"),
            (
                !self.num_attention_heads.get().is_multiple_of(self.key_heads()),
                "`num_key_value_heads` must divide `num_attention_heads`",
            ),
        ];
        refusals.into_iter().find(|own| own.0).map_or(Ok(()), |own| Err(own.1.to_owned()))
    }

    /// The radians by which each pair of a head's features turns from one token to the next.
    pub(super) fn frequencies(&self) -> Result<Vec<f64>, String> {
        let rope = self.rope_parameters.clone().or(self.rope_scaling.clone()).unwrap_or_default();
        let (base, pairs) = (rope.rope_theta.or(self.rope_theta).unwrap_or(1e4), self.head() / 2);
        let plain = (0..pairs).map(|pair| base.powf(-(pair as f64) / pairs as f64));
        let kind = rope.rope_type.as_deref().or(rope.r#type.as_deref()).unwrap_or("default");
        let bands =
            (rope.low_freq_factor, rope.high_freq_factor, rope.original_max_position_embeddings);
        match (kind, rope.factor, bands) {
            ("default", ..) => Ok(plain.collect()),
            ("linear", Some(factor), _) => Ok(plain.map(|own| own / factor).collect()),
            // Only the pairs that turn a few times within the trained length are slowed.
            ("llama3", Some(factor), (Some(low), Some(high), Some(length))) => {
                let kept = |own: f64| ((own * length / TAU - low) / (high - low)).clamp(0.0, 1.0);
                Ok(plain.map(|own| own * (kept(own) + (1.0 - kept(own)) / factor)).collect())
            }
            _ => Err(format!(
                "its rope must be `default`, or `linear` or `llama3` with their factors, but is `{kind}`"
            )),
        }
    }
}
