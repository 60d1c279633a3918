//! Continues a text with distilgpt2 or a Llama, or holds a conversation.
//!
//! ```text
//! cargo run --release --example generate -- "To bake a loaf of bread, you first need to"
//! cargo run --release --example generate -- --model smollm2 --weights q4 --chat
//! ```

mod chat;
#[path = "../support/exit.rs"]
mod exit;
#[path = "../support/hub.rs"]
mod hub;
mod model;
mod writer;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use indicial::{Cpu, Device, Gpu};
use indicial_models::llama::Format;

use crate::chat::Template;
use crate::model::Folder;
use crate::writer::Writer;

/// Continues a text with distilgpt2, which is a download of 350 MB, or with another model.
#[derive(Parser)]
#[command(name = "generate")]
struct Arguments {
    /// The start of the text; with `--chat`, the first message
    #[arg(required_unless_present = "chat")]
    prompt: Option<String>,

    /// How many tokens to add, unless the model ends the text first [default: 40, or 512 for a reply]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,

    /// Print the ids of the new tokens instead, as one JSON array
    #[arg(long)]
    json: bool,

    /// Draw each token from the K likeliest, instead of taking the likeliest
    #[arg(long, value_name = "K")]
    top_k: Option<NonZeroUsize>,

    /// Above 1 makes the draws bolder, and below 1 tamer
    #[arg(long, value_name = "T", default_value_t = 1.0, requires = "top_k")]
    temperature: f32,

    /// Makes the draws repeatable
    #[arg(long, requires = "top_k")]
    seed: Option<u64>,

    /// Run on a GPU; build with `--features wgpu` or `--features cuda`
    #[arg(long)]
    gpu: bool,

    /// `smollm2`, a download of 270 MB, or a folder that holds distilgpt2 or any Llama
    #[arg(long, value_name = "smollm2|DIR")]
    model: Option<PathBuf>,

    /// How a Llama's matrices are held
    #[arg(long, value_name = "f32|bf16|q8|q4", default_value = "f32")]
    weights: Format,

    /// Hold a conversation by the model's template: each line of standard input is a message
    #[arg(long)]
    chat: bool,
}

fn main() -> ExitCode {
    exit::report(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    ensure!(arguments.temperature > 0.0, "`--temperature` must be above 0");
    if !arguments.gpu {
        return generate(arguments, &Cpu);
    }
    let gpu = Gpu::new()?;
    eprintln!("running on {gpu}");
    generate(arguments, &gpu)
}

fn generate(arguments: &Arguments, device: &impl Device) -> Result<()> {
    let folder = Folder::find(arguments)?;
    let template = arguments.chat.then(|| Template::read(&folder)).transpose()?;
    let tokenizer = folder.tokenizer()?;
    let mut writer = Writer::new(arguments, &tokenizer, folder.load(arguments.weights, device)?);
    match template {
        Some(template) => chat::converse(&template, arguments.prompt.clone(), &mut writer),
        None => writer.continue_text(arguments.prompt.as_deref().unwrap_or_default()),
    }
}
