//! The examples' models against their references. They are read from the folders that
//! `INDICIAL_MINILM` and `INDICIAL_GPT2` name, which spares this build the download client.

#[path = "../../../examples/models/tests/reference/mod.rs"]
mod reference;

use std::env;
use std::path::Path;

use indicial::{Tensor, Weights, tensor};
use indicial_models::{Gpt2, MiniLm, choose};
use serde_json::from_value;

use crate::support::gpu;

fn weights(variable: &str) -> Weights {
    let folder = env::var_os(variable).expect("the variable names a model's folder");
    Weights::open(Path::new(&folder).join("model.safetensors")).unwrap()
}

#[test]
#[ignore = "reads $INDICIAL_MINILM and $INDICIAL_REFERENCE/models.json"]
fn a_padded_batch_embeds_as_the_reference() {
    let cases = reference::cases("minilm");
    let rows: Vec<Vec<u32>> =
        cases.iter().map(|case| from_value(case["token_ids"].clone()).unwrap()).collect();
    let shape = [rows.len(), rows.iter().map(Vec::len).max().unwrap()];
    let ids = Tensor::from_fn(shape, |[b, t]| rows[b].get(t).copied().unwrap_or(0));
    let mask = Tensor::from_fn(shape, |[b, t]| t < rows[b].len());
    let model = MiniLm::load(&weights("INDICIAL_MINILM"), &gpu()).unwrap();
    let found = model.embed(&ids, &mask).unwrap();
    for (b, case) in cases.iter().enumerate() {
        let wanted: Vec<f32> = from_value(case["embedding"].clone()).unwrap();
        assert!(tensor!([] = max[m](abs(found[{b}, m] - wanted[m]))).item() <= 1e-4);
    }
}

#[test]
#[ignore = "reads $INDICIAL_GPT2 and $INDICIAL_REFERENCE/models.json"]
fn a_text_continues_as_the_reference() {
    let case = &reference::cases("distilgpt2")[0];
    let [mut unread, wanted]: [Vec<u32>; 2] =
        ["token_ids", "greedy_ids"].map(|key| from_value(case[key].clone()).unwrap());
    let model = Gpt2::load(&weights("INDICIAL_GPT2"), &gpu()).unwrap();
    let mut cache = model.cache().unwrap();
    for &id in &wanted[..4] {
        let logits = model.read(&unread, &mut cache).unwrap();
        assert_eq!(choose::greedy(&logits), id);
        assert_eq!(choose::top_k(&logits, 5.try_into().unwrap(), 1.0, 0.0), id);
        unread = vec![id];
    }
}
