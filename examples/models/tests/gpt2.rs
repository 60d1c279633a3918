//! The `generate` example and its model, against PyTorch in `f64`.

#[path = "../examples/support/hub.rs"]
mod hub;
mod reference;

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use indicial::{Cpu, Weights, tensor};
use indicial_models::choose;
use indicial_models::gpt2::{CONTEXT, Gpt2, Logits};
use indicial_run_example::{error, output};
use serde_json::{Value, from_str, from_value};

// Shared, so that parallel tests make one download.
static MODEL: LazyLock<Gpt2> = LazyLock::new(|| {
    let files = &["model.safetensors", "tokenizer.json"];
    let folder = hub::Repository { owner: "distilbert", name: "distilgpt2", files }.folder(None);
    Gpt2::load(&Weights::open(folder.unwrap().join(files[0])).unwrap(), &Cpu).unwrap()
});

fn generate(arguments: &[&str]) -> String {
    LazyLock::force(&MODEL);
    output("generate", arguments)
}

#[test]
#[ignore = "downloads the model, and reads $INDICIAL_REFERENCE/models.json"]
fn the_scores_match_the_reference_however_the_prompt_is_cut() {
    for case in reference::cases("distilgpt2") {
        let ids: Vec<u32> = from_value(case["token_ids"].clone()).unwrap();
        let best: Vec<i64> = from_value(case["top5_ids"].clone()).unwrap();
        let scores: Vec<f32> = from_value(case["top5_logits"].clone()).unwrap();
        for piece in [1, 4, ids.len()] {
            let (mut cache, mut logits) = (MODEL.cache().unwrap(), Logits::zeros([50_257]));
            ids.chunks(piece).for_each(|ids| logits = MODEL.read(ids, &mut cache).unwrap());
            assert_eq!(tensor!([v] = argsort[v](-logits[v])).to_vec()[..5], best);
            let gap = tensor!([] = max[n](abs(logits[best[n]] - scores[n]))).item();
            assert!(gap < 1e-3, "{gap} in pieces of {piece}");
        }
    }
}

#[test]
#[ignore = "downloads the model, and reads $INDICIAL_REFERENCE/models.json"]
fn the_program_prints_the_reference() {
    for case in reference::cases("distilgpt2") {
        let [prompt, text] = ["prompt", "greedy_text"].map(|key| case[key].as_str().unwrap());
        assert_eq!(generate(&["--tokens", "20", prompt]), format!("{prompt}{text}\n"));
        let ids: Value = from_str(&generate(&["--tokens", "20", "--json", prompt])).unwrap();
        assert_eq!(ids, case["greedy_ids"]);
    }
}

#[test]
#[ignore = "downloads the model"]
fn a_seed_decides_the_draws() {
    let draw = |seed| generate(&["--tokens", "8", "--top-k", "40", "--seed", seed, ""]);
    let first = draw("1");
    assert_eq!(first, draw("1"));
    assert_ne!(first, draw("2"));
}

#[test]
#[ignore = "downloads the model"]
fn what_the_model_cannot_read_is_an_error() {
    let mut cache = MODEL.cache().unwrap();
    for ids in [&[][..], &[50_257], &[0; CONTEXT + 1]] {
        assert!(MODEL.read(ids, &mut cache).is_err());
    }
    assert!(error("generate", &["--tokens", "1024", "Rain"]).contains("holds 1024 in all"));
}

#[test]
fn draws_follow_the_odds_of_the_likeliest() {
    let mut logits = Logits::zeros([50_257]);
    (logits[[7]], logits[[3]], logits[[9]]) = (1.0 + 9f32.ln(), 1.0, 0.5);
    let draw = |k, heat, at| choose::top_k(&logits, NonZeroUsize::new(k).unwrap(), heat, at);
    assert_eq!([0.0, 0.89, 0.91, 0.9999].map(|at| draw(2, 1.0, at)), [7, 7, 3, 3]);
    assert_eq!([0.74, 0.76].map(|at| draw(2, 2.0, at)), [7, 3]);
    assert_eq!([draw(1, 1.0, 0.99), draw(usize::MAX, 1.0, 0.0), choose::greedy(&logits)], [7; 3]);
}

#[test]
fn bad_options_are_errors() {
    assert!(error("generate", &["--model", "absent", "Rain"]).contains("no folder `absent`"));
    assert!(error("generate", &["--top-k", "0", "Rain"]).contains("--top-k"));
    assert!(error("generate", &["--top-k", "2", "--temperature", "0", "a"]).contains("above 0"));
}
