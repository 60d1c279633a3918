//! Trains a character-level transformer on a text, and has it write some more.
//!
//! ```text
//! cargo run --release --example train_gpt
//! cargo run --release --example train_gpt -- book.txt --steps 5000 --width 256 --layers 4
//! ```
//!
//! Built with `--features mpi`, it runs under `mpirun`, whose processes share out each batch. All must
//! see the folder of checkpoints.

mod checkpoint;
mod curve;
mod model;
mod sizes;
mod text;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::RangedU64ValueParser;
use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};
use indicial::optim::AdamW;
use indicial::{Cpu, Device, tensor};
use indicial_programs::pictures;
use ndarray::{Axis, aview1};

use crate::checkpoint::Training;
use crate::model::Gpt;
use crate::sizes::Sizes;
use crate::text::Text;

const STEPS_PER_CHECKPOINT: usize = 500;
/// The learning rate grows over so many steps, and then falls as the root of their number.
const WARM_UP: f64 = 100.0;
/// Below 1, a sample favours the likelier characters.
const TEMPERATURE: f32 = 0.7;

/// Trains a character-level transformer on a text, then draws its loss and samples from it.
///
/// It saves a checkpoint as it goes. Run it again with more steps to go on from there.
#[derive(Parser)]
#[command(name = "train_gpt")]
struct Arguments {
    /// A text file [default: sums, written in words]
    text: Option<PathBuf>,

    /// The folder for the checkpoint and `loss.png` [default: NAME-gpt, after the text]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Train until this many batches have been seen, counting those of the checkpoint
    #[arg(long, default_value_t = 2000, value_parser = from_one_to(100_000_000))]
    steps: usize,

    /// The passages in a batch
    #[arg(long, default_value_t = 16, value_parser = from_one_to(4096))]
    batch: usize,

    /// The most characters that the model looks back on
    #[arg(long, default_value_t = 64, value_parser = from_one_to(4096))]
    context: usize,

    /// The model's layers
    #[arg(long, default_value_t = 2, value_parser = from_one_to(64))]
    layers: usize,

    /// The features of each character
    #[arg(long, default_value_t = 64, value_parser = from_one_to(4096))]
    width: usize,

    /// The heads of attention, which share the features equally
    #[arg(long, default_value_t = 4, value_parser = from_one_to(4096))]
    heads: usize,

    /// The greatest learning rate
    #[arg(long, default_value_t = 0.005)]
    rate: f64,

    /// Seeds the first weights, the batches and the sample
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// How the sample starts [default: with a new line]
    #[arg(long, default_value = "", hide_default_value = true)]
    prompt: String,

    /// The characters to add to the sample
    #[arg(long, default_value_t = 300)]
    length: usize,
}

fn from_one_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    #[cfg(feature = "mpi")]
    if let Some(job) = indicial_programs::Job::join()? {
        return run(&arguments, &job.cluster.split::<model::Batch>(), job.is_first);
    }
    run(&arguments, &Cpu, true)
}

/// Of several processes, only one `reports`, and saves.
fn run<D: Device>(arguments: &Arguments, device: &D, reports: bool) -> Result<()> {
    let &Arguments { batch, context, layers, width, heads, rate, seed, .. } = arguments;
    ensure!(width % heads == 0, "`--width {width}` is no multiple of `--heads {heads}`");
    ensure!(rate > 0.0 && rate.is_finite(), "`--rate` must be a positive number");
    let text = arguments.text.as_deref().map_or_else(|| Ok(Text::sums()), Text::read)?;
    let count = text.ids.len();
    ensure!(
        count > context,
        "the text must be longer than `--context {context}`, but its length is {count}"
    );
    let prompt =
        text.encode(&format!("\n{}", arguments.prompt)).context("cannot use the prompt")?;

    let stem = arguments.text.as_ref().and_then(|path| path.file_stem()).unwrap_or("sums".as_ref());
    let folder = arguments.out.clone().unwrap_or_else(|| format!("{}-gpt", stem.display()).into());
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot make `{}`", folder.display()))?;
    let sizes = Sizes { symbols: text.alphabet.len(), context, layers, width, heads };
    let shared = [
        ("batch", batch),
        ("context", context),
        ("layers", layers),
        ("width", width),
        ("heads", heads),
    ];
    let shared = shared.map(|(name, value)| (name, value as u64));
    let mut training = Training {
        gpt: sizes.model(&mut Rng::with_seed(seed)).try_to_device(device)?,
        adam: AdamW::new(rate),
        losses: Vec::new(),
        settings: [&[("text", text.fingerprint()), ("seed", seed)], &shared[..]].concat(),
        folder,
    };
    training.resume()?;
    if !reports {
        return train(&mut training, &text, arguments, false).map(drop);
    }

    let mut out = std::io::stdout();
    writeln!(
        out,
        "{count} characters of {} kinds; starting from step {}",
        sizes.symbols,
        training.losses.len()
    )?;
    if let Some(checkpoint) = train(&mut training, &text, arguments, true)? {
        writeln!(out, "saved {}", checkpoint.display())?;
    }
    let (chart, losses) = (training.folder.join("loss.png"), &training.losses);
    pictures::write(&chart, &curve::chart(losses))?;
    writeln!(
        out,
        "loss {:.4} after {} steps; see {}\n",
        recent(losses),
        losses.len(),
        chart.display()
    )?;
    let ids = sample(&training.gpt.try_to_device(&Cpu)?, prompt, arguments);
    Ok(writeln!(
        out,
        "{}",
        ids[1..].iter().map(|&id| text.alphabet[id as usize]).collect::<String>()
    )?)
}

/// The mean of the last few.
fn recent(losses: &[f32]) -> f32 {
    let last = &losses[losses.len().saturating_sub(20)..];
    last.iter().sum::<f32>() / last.len() as f32
}

/// Returns the checkpoint that it saved last, unless there were no steps left to take.
fn train<D: Device>(
    training: &mut Training<D>,
    text: &Text,
    arguments: &Arguments,
    reports: bool,
) -> Result<Option<PathBuf>> {
    let (&Arguments { steps, batch, context, rate, seed, .. }, taken) =
        (arguments, training.losses.len());
    let style =
        ProgressStyle::with_template("{wide_bar} step {pos}/{len}, loss {msg}, {eta} left")?;
    let bar = if reports { ProgressBar::new(steps as u64) } else { ProgressBar::hidden() };
    let (bar, mut saved) = (bar.with_style(style).with_position(taken as u64), None);
    for step in taken + 1..=steps {
        // A step depends only on its number, so a run that resumes gives the same bits.
        let random = &mut Rng::with_seed(Rng::with_seed(seed).u64(..) ^ step as u64).fork();
        training.adam.lr = rate * (step as f64 / WARM_UP).min((WARM_UP / step as f64).sqrt());
        let loss = training
            .gpt
            .learn(text.passages(batch, context + 1, random).view(), &mut training.adam);
        ensure!(loss.is_finite(), "the loss is {loss} at step {step}; try a lower `--rate`");
        training.losses.push(loss);
        bar.set_message(format!("{:.4}", recent(&training.losses)));
        bar.inc(1);
        if reports && (step == steps || step % STEPS_PER_CHECKPOINT == 0) {
            saved = Some(training.save()?);
        }
    }
    bar.finish_and_clear();
    Ok(saved)
}

fn sample(
    gpt: &Gpt,
    mut ids: Vec<u32>,
    &Arguments { length, context, seed, .. }: &Arguments,
) -> Vec<u32> {
    for n in 0..length {
        let z = gpt.scores(aview1(&ids[ids.len().saturating_sub(context)..]).insert_axis(Axis(0)));
        // The greatest of the scores plus Gumbel noise is a draw from their softmax.
        let next =
            tensor!([] = argmax[s](z[0, -1, s] / TEMPERATURE - ln(-ln(uniform(seed, n, s)))));
        ids.push(next.item() as u32);
    }
    ids
}
