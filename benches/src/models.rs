//! The pretrained models of the examples. Each is read from a folder that a variable names.

use std::path::PathBuf;

use indicial::{Cpu, Error, Tensor, Weights};
use indicial_models::{Gpt2, MiniLm, choose};

use crate::harness::Bench;

/// "To bake a loaf of bread, you first need to", as in `scenario_peers.py`.
const PROMPT: [u32; 11] = [2514, 28450, 257, 40134, 286, 8509, 11, 345, 717, 761, 284];

fn open<Model>(
    variable: &str,
    load: fn(&Weights, &Cpu) -> Result<Model, Error>,
) -> Option<(Model, PathBuf)> {
    let Some(folder) = std::env::var_os(variable).map(PathBuf::from) else {
        eprintln!("skipping a model: {variable} names no folder");
        return None;
    };
    let model = Weights::open(folder.join("model.safetensors")).and_then(|file| load(&file, &Cpu));
    Some((model.expect("the model loads"), folder))
}

/// The forward pass of the `embed` example.
pub fn sentence_model(bench: &Bench) {
    let Some((model, _folder)) = open("INDICIAL_MINILM", MiniLm::load) else { return };
    for shape @ [batch, length] in [[1, 16], [32, 128]] {
        let (ids, mask) =
            (Tensor::from_fn(shape, |_| fastrand::u32(1000..30_000)), Tensor::ones(shape));
        let key = format!("{batch}x{length}");
        bench.report(&key, bench.time(|| model.embed(&ids, &mask).expect("the ids are valid")));
        #[cfg(feature = "rust-peers")]
        {
            let ms = crate::candle::time_bert(bench, &_folder, &ids.to_vec(), batch);
            bench.report(&format!("{key} in candle"), ms.expect("candle runs the model"));
        }
    }
}

/// The loop of the `generate` example, from an empty cache: prompt tokens + new tokens.
pub fn generation(bench: &Bench) {
    let Some((model, _folder)) = open("INDICIAL_GPT2", Gpt2::load) else { return };
    for (length, count) in [(11, 32), (256, 32)] {
        let prompt: Vec<u32> = PROMPT.into_iter().cycle().take(length).collect();
        let generate = || -> Result<Vec<u32>, Error> {
            let (mut cache, mut ids) = (model.cache()?, prompt.clone());
            for start in [0].into_iter().chain(length..).take(count) {
                ids.push(choose::greedy(&model.read(&ids[start..], &mut cache)?));
            }
            Ok(ids)
        };
        let key = format!("{length}+{count}");
        let ours = || generate().expect("the ids are valid");
        #[cfg(not(feature = "rust-peers"))]
        bench.report(&key, bench.time(ours));
        #[cfg(feature = "rust-peers")]
        {
            let peer = crate::candle::Gpt2::load(&_folder).expect("candle loads the model");
            let theirs = || peer.generate(&prompt, count).expect("candle runs the model");
            assert_eq!(theirs(), ours(), "candle chooses the same tokens");
            let [ours, theirs] = bench.time_in_turns(ours, theirs);
            bench.report(&key, ours);
            bench.report(&format!("{key} in candle"), theirs);
        }
    }
}
