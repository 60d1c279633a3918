//! The model and its tokenizer, read from a folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result};
use indicial::{Device, Weights};
use indicial_models::MiniLm;
use indicial_models::minilm::{Ids, Mask};
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};

use crate::hub::Repository;

const CONFIG: &str = "sentence_bert_config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";

pub const MINILM: Repository = Repository {
    owner: "sentence-transformers",
    name: "all-MiniLM-L6-v2",
    files: &[CONFIG, TOKENIZER, WEIGHTS],
};

pub struct Encoder<D: Device> {
    pub model: MiniLm<D>,
    tokenizer: Tokenizer,
}

impl<D: Device> Encoder<D> {
    pub fn open(local: Option<&Path>, device: &D) -> Result<Self> {
        let folder = MINILM.folder(local)?;
        let (config, tokenizer) = (folder.join(CONFIG), folder.join(TOKENIZER));
        let unreadable = |path: &Path| format!("cannot read `{}`", path.display());
        let max_length = read_max_length(&config).with_context(|| unreadable(&config))?;
        let tokenizer = read_tokenizer(&tokenizer, max_length)
            .map_err(Error::from_boxed)
            .with_context(|| unreadable(&tokenizer))?;
        Ok(Self { model: MiniLm::load(&Weights::open(folder.join(WEIGHTS))?, device)?, tokenizer })
    }

    /// One batch: each sentence is cut to the model's limit, and padded to the longest.
    pub fn tokenize(&self, sentences: &[impl AsRef<str>]) -> Result<(Ids, Mask)> {
        let sentences: Vec<&str> = sentences.iter().map(AsRef::as_ref).collect();
        let rows = self.tokenizer.encode_batch(sentences, true).map_err(Error::from_boxed)?;
        let shape = [rows.len(), rows.first().map_or(0, |row| row.len())];
        Ok((
            Ids::from_fn(shape, |[b, t]| rows[b].get_ids()[t]),
            Mask::from_fn(shape, |[b, t]| rows[b].get_attention_mask()[t] == 1),
        ))
    }
}

fn read_max_length(path: &Path) -> Result<usize> {
    let config: serde_json::Value = serde_json::from_slice(&fs::read(path)?)?;
    // The tokenizer's opening and closing marks count towards the limit.
    let length = config["max_seq_length"].as_u64().filter(|&length| length > 2);
    Ok(length.context("`max_seq_length` must be a whole number above 2")?.try_into()?)
}

fn read_tokenizer(path: &Path, max_length: usize) -> tokenizers::Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_file(path)?;
    // The file pads and cuts to a fixed 128 tokens, which sentence-transformers overrides too.
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer.with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
    Ok(tokenizer)
}
