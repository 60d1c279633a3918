//! Trains a small convolutional network to tell six shapes apart.
//!
//! ```text
//! cargo run --release --example train
//! ```

mod network;
mod pictures;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use fastrand::Rng;
use indicial::Weights;
use indicial::optim::AdamW;

use crate::network::Network;
use crate::pictures::Pictures;

const BATCH: usize = 64;
const HELD_OUT: usize = 2000;
const STEPS_PER_REPORT: usize = 50;

/// Trains a convolutional classifier with AdamW on generated pictures, then saves and reloads it.
#[derive(Parser)]
#[command(name = "train")]
struct Arguments {
    /// How many batches to train on
    #[arg(long, default_value_t = 600)]
    steps: usize,

    /// Seeds the first weights and the pictures
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Keep the weights in this safetensors file, instead of a temporary one
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { steps, seed, out } = Arguments::parse();
    let random = &mut Rng::with_seed(seed);
    let held_out = Pictures::draw(HELD_OUT, random);
    let (mut network, mut adam) = (Network::new(random), AdamW::new(0.01));

    let mut recent_loss = 0.0;
    for step in 1..=steps {
        let loss = network.learn(&Pictures::draw(BATCH, random), &mut adam);
        recent_loss += loss / STEPS_PER_REPORT as f32;
        if step % STEPS_PER_REPORT == 0 {
            println!("step {step:4} of {steps}: loss {:.4}", std::mem::take(&mut recent_loss));
        }
    }
    let accuracy = network.accuracy(&held_out);
    println!("accuracy on {HELD_OUT} held-out pictures: {:.1}%", 100.0 * accuracy);

    let folder = tempfile::tempdir()?;
    let path = out.unwrap_or_else(|| folder.path().join("shapes.safetensors"));
    network.save(&path)?;
    let mut fresh = Network::new(random);
    fresh.load(&Weights::open(&path)?)?;
    let reloaded = fresh.accuracy(&held_out);
    println!("accuracy after saving and reloading {}: {:.1}%", path.display(), 100.0 * reloaded);
    ensure!(reloaded == accuracy, "the reloaded weights differ");
    Ok(())
}
