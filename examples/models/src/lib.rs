//! Pretrained models, with all of their arithmetic in [`tensor!`](indicial::tensor).
//!
//! A model takes token ids. The `embed` and `generate` examples add the download and the tokenizer.

pub mod choose;
pub mod gpt2;
mod layers;
pub mod llama;
pub mod minilm;

pub use crate::gpt2::Gpt2;
pub use crate::llama::Llama;
pub use crate::minilm::MiniLm;
