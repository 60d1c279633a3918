//! Pretrained models, with all of their arithmetic in [`tensor!`](indicial::tensor).
//!
//! A model takes token ids. The `embed` example adds the download and the tokenizer.

pub mod minilm;

pub use crate::minilm::MiniLm;
