//! A small Llama with random weights, which differs from SmolLM2 wherever a Llama can.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use indicial::{AnyTensor, Device, Dyn, Tensor, Weights};
use indicial_models::llama::{Format, Llama, LoadError};
use serde_json::{Value, json};
use tempfile::TempDir;

/// No multiple of a panel.
pub const TOKENS: usize = 70;

pub fn settings() -> Value {
    json!({
        "model_type": "llama", "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "vocab_size": TOKENS,
        "max_position_embeddings": 400, "rms_norm_eps": 1e-5, "eos_token_id": [68, 69],
        "rope_parameters": {
            "rope_type": "llama3", "rope_theta": 100, "factor": 4, "low_freq_factor": 1, "high_freq_factor": 4,
            "original_max_position_embeddings": 40
        }
    })
}

/// Its weights are in two shards, and its tokenizer has the words `w0` to `w69`.
pub fn folder() -> TempDir {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(0));
    let mut shapes = vec![
        ("model.embed_tokens".to_owned(), [TOKENS, 64]),
        ("lm_head".into(), [TOKENS, 64]),
        ("model.norm".into(), [0, 64]),
    ];
    for layer in 0..2 {
        let own = [
            ("input_layernorm", [0, 64]),
            ("post_attention_layernorm", [0, 64]),
            ("self_attn.q_proj", [32, 64]),
            ("self_attn.k_proj", [16, 64]),
            ("self_attn.v_proj", [16, 64]),
            ("self_attn.o_proj", [64, 32]),
            ("mlp.gate_proj", [96, 64]),
            ("mlp.up_proj", [96, 64]),
            ("mlp.down_proj", [64, 96]),
        ];
        shapes.extend(own.map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape)));
    }
    let mut places = BTreeMap::new();
    for (part, file) in shapes.chunks(11).zip(["first.safetensors", "second.safetensors"]) {
        let tensors = part.iter().map(|(name, [rows, columns])| {
            places.insert(format!("{name}.weight"), file);
            let tensor = match rows {
                0 => AnyTensor::from(Tensor::<(Dyn,)>::from_fn([*columns], |_| 0.5 + random.f32())),
                _ => {
                    Tensor::<(Dyn, Dyn)>::from_fn([*rows, *columns], |_| 0.5 * random.f32() - 0.25)
                        .into()
                }
            };
            (format!("{name}.weight"), tensor)
        });
        Weights::save(folder.path().join(file), tensors).unwrap();
    }
    let words: BTreeMap<_, _> = (0..TOKENS).map(|id| (format!("w{id}"), id)).collect();
    let tokenizer = json!({
        "pre_tokenizer": { "type": "WhitespaceSplit" },
        "model": { "type": "WordLevel", "vocab": words, "unk_token": "w0" }
    });
    let files = [
        ("model.safetensors.index.json", json!({ "weight_map": places })),
        ("config.json", settings()),
        ("tokenizer.json", tokenizer),
    ];
    files
        .iter()
        .for_each(|(name, value)| fs::write(folder.path().join(name), value.to_string()).unwrap());
    folder
}

pub fn weights(folder: &Path) -> Weights {
    Weights::open(folder.join("model.safetensors.index.json")).unwrap()
}

pub fn load<D: Device>(
    folder: &Path,
    settings: Value,
    format: Format,
    device: &D,
) -> Result<Llama<D>, LoadError> {
    Llama::load(serde_json::from_value(settings)?, &weights(folder), format, device)
}

/// The length of the difference, over that of what is wanted.
pub fn distance(found: &[f32], wanted: &[f32]) -> f32 {
    assert_eq!(found.len(), wanted.len());
    let squares = found.iter().zip(wanted).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
    (squares / wanted.iter().map(|own| own * own).sum::<f32>()).sqrt()
}
