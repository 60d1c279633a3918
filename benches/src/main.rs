//! Times the workloads in `tensor!`, and prints one JSON object for each.
//!
//! `benches/run.py` runs this beside the peers. Threads follow `RAYON_NUM_THREADS`.

mod applications;
#[cfg(feature = "rust-peers")]
mod candle;
mod gpu;
mod gradients;
mod harness;
mod limits;
mod loops;
mod low_precision;
mod memory_bound;
mod models;
mod products;
mod programs;
#[cfg(feature = "cuda")]
mod ptxas;
mod rust_peers;
mod scenarios;

use std::sync::atomic::{AtomicBool, Ordering};

use harness::{Bench, Variant};

const USAGE: &str = "indicial-bench [--only NAME,..] [--variant plain|odd|transposed] [--rounds N] \
[--gpu filled|plain|nvrtc] [--applications FOLDER [--loops]] [--scenarios] [--gradients] \
[--programs FOLDER] [--low-precision FOLDER] [--baselines] [--unchecked] [--explain]";

static FAILED: AtomicBool = AtomicBool::new(false);

type Workload = (&'static str, fn(&Bench));

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let only: Option<String> = arguments.opt_value_from_str("--only")?;
    let variant = match arguments.opt_value_from_str::<_, String>("--variant")?.as_deref() {
        None | Some("plain") => Variant::Plain,
        Some("odd") => Variant::Odd,
        Some("transposed") => Variant::Transposed,
        Some(_) => return Err(USAGE.into()),
    };
    let mode: Option<String> = arguments.opt_value_from_str("--gpu")?;
    let card = mode.map(|mode| gpu::Card::open(&mode)).transpose()?;
    card.iter()
        .filter(|card| !card.only_compiles)
        .for_each(|card| eprintln!("running on {:?}", card.gpus[0]));
    let folder: Option<String> = arguments.opt_value_from_str("--applications")?;
    let records: Option<String> = arguments.opt_value_from_str("--programs")?;
    let texts: Option<String> = arguments.opt_value_from_str("--low-precision")?;
    let mut bench = Bench {
        folder: folder.clone().or(records.clone()).or(texts.clone()).unwrap_or_default().leak(),
        card: card.map(|card| &*Box::leak(Box::new(card))),
        name: "",
        variant,
        rounds: arguments.opt_value_from_str("--rounds")?.unwrap_or(3),
        times_baselines: arguments.contains("--baselines"),
        checks: !arguments.contains("--unchecked"),
        explains: arguments.contains("--explain"),
    };
    let workloads = if folder.is_some() {
        if arguments.contains("--loops") { loops::all() } else { applications::ALL.to_vec() }
    } else if records.is_some() {
        programs::ALL.to_vec()
    } else if texts.is_some() {
        low_precision::ALL.to_vec()
    } else if arguments.contains("--scenarios") {
        scenarios::ALL.to_vec()
    } else if arguments.contains("--gradients") {
        gradients::ALL.to_vec()
    } else {
        [products::ALL, memory_bound::ALL, if bench.card.is_some() { gpu::ALL } else { &[] }]
            .concat()
    };
    if !arguments.finish().is_empty() {
        return Err(USAGE.into());
    }
    for (name, workload) in workloads {
        if only.as_ref().is_none_or(|only| only.split(',').any(|wanted| wanted == name)) {
            bench.name = name;
            workload(&bench);
            // At its plain size, a product has smaller tiles among its candidates.
            if let Some(card) = bench.card.filter(|card| card.only_compiles) {
                let plain = gpu::Card { gpus: card.gpus.clone(), is_filled: false, ..*card };
                workload(&Bench { card: Some(Box::leak(Box::new(plain))), ..bench });
            }
        }
    }
    #[cfg(feature = "cuda")]
    if bench.card.is_some_and(|card| card.only_compiles) {
        ptxas::report()?;
    }
    if FAILED.load(Ordering::Relaxed) { Err("a workload failed".into()) } else { Ok(()) }
}
