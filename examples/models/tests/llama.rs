//! The Llama of the `generate` example: a small one against plain loops, and SmolLM2 against PyTorch.

#[path = "../examples/support/hub.rs"]
mod hub;
mod reference;
mod tiny;

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use indicial::{Cpu, Dyn, Weights, tensor};
use indicial_models::llama::{Format, Llama};
use indicial_run_example::{error, output, output_given};
use serde_json::{Value, from_slice, from_str, from_value, json};

// Shared, so that parallel tests make one download.
static SMOLLM2: LazyLock<PathBuf> = LazyLock::new(|| {
    let files = &["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"];
    hub::Repository { owner: "HuggingFaceTB", name: "SmolLM2-135M-Instruct", files }
        .folder(None)
        .unwrap()
});

fn smollm2(format: Format) -> Llama {
    let config = from_slice(&fs::read(SMOLLM2.join("config.json")).unwrap()).unwrap();
    Llama::load(config, &Weights::open(SMOLLM2.join("model.safetensors")).unwrap(), format, &Cpu)
        .unwrap()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn round_to_4_bits(block: &mut [f64]) {
    let step = block.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap() / -8.0;
    block.iter_mut().for_each(|w| *w = (*w / step).round().min(7.0) * step);
}

/// The small model's scores after a text. Only 4 bits round so coarsely that this must do the same.
fn plain_scores(weights: &Weights, format: Format, ids: &[u32]) -> Vec<f32> {
    let matrix = |name: &str| {
        let mut rows = weights.get::<(Dyn, Dyn), f64>(&format!("{name}.weight")).unwrap().to_vec();
        if format == Format::Q4 && name != "lm_head" {
            rows.chunks_mut(32).for_each(round_to_4_bits);
        }
        rows
    };
    let times = |name: &str, all: &[Vec<f64>]| -> Vec<Vec<f64>> {
        let rows = matrix(name);
        all.iter().map(|x| rows.chunks(x.len()).map(|row| dot(row, x)).collect()).collect()
    };
    let norm = |name: &str, all: &[Vec<f64>]| -> Vec<Vec<f64>> {
        let gain = weights.get::<(Dyn,), f64>(&format!("{name}.weight")).unwrap().to_vec();
        let each = |x: &Vec<f64>| {
            x.iter()
                .zip(&gain)
                .map(|(own, gain)| own * gain / (dot(x, x) / 64.0 + 1e-5).sqrt())
                .collect()
        };
        all.iter().map(each).collect()
    };
    // The first pair is as it was, the second is between the bands, and the others are slowed.
    let second = 0.1_f64.sqrt();
    let kept = (second * 40.0 / std::f64::consts::TAU - 1.0) / 3.0;
    let frequencies = [1.0, second * (kept + (1.0 - kept) / 4.0), 0.1 / 4.0, 0.1 * second / 4.0];
    let turned = |mut all: Vec<Vec<f64>>| {
        for (t, head) in
            all.iter_mut().enumerate().flat_map(|(t, x)| x.chunks_mut(8).map(move |head| (t, head)))
        {
            for (f, (sin, cos)) in
                frequencies.map(|own| (own * t as f64).sin_cos()).into_iter().enumerate()
            {
                (head[f], head[f + 4]) =
                    (head[f] * cos - head[f + 4] * sin, head[f + 4] * cos + head[f] * sin);
            }
        }
        all
    };
    let add = |x: &mut [Vec<f64>], y: Vec<Vec<f64>>| {
        x.iter_mut().flatten().zip(y.concat()).for_each(|(x, y)| *x += y)
    };

    let words = matrix("model.embed_tokens");
    let mut x: Vec<_> = ids.iter().map(|&id| words[64 * id as usize..][..64].to_vec()).collect();
    for layer in 0..2 {
        let name = |part: &str| format!("model.layers.{layer}.{part}");
        let y = norm(&name("input_layernorm"), &x);
        let [q, k, v] =
            ["q", "k", "v"].map(|own| times(&name(&format!("self_attn.{own}_proj")), &y));
        let (q, k) = (turned(q), turned(k));
        let heard = |t: usize, feature: usize| {
            let (head, shared) = (feature / 8 * 8, feature / 16 * 8);
            let odds: Vec<_> = k[..=t]
                .iter()
                .map(|key| (dot(&q[t][head..][..8], &key[shared..]) / 8f64.sqrt()).exp())
                .collect();
            odds.iter().zip(&v).map(|(odds, value)| odds * value[shared + feature % 8]).sum::<f64>()
                / odds.iter().sum::<f64>()
        };
        let heads: Vec<Vec<_>> =
            (0..x.len()).map(|t| (0..32).map(|feature| heard(t, feature)).collect()).collect();
        add(&mut x, times(&name("self_attn.o_proj"), &heads));
        let y = norm(&name("post_attention_layernorm"), &x);
        let [mut gate, up] = ["gate", "up"].map(|own| times(&name(&format!("mlp.{own}_proj")), &y));
        gate.iter_mut()
            .flatten()
            .zip(up.concat())
            .for_each(|(gate, up)| *gate *= up / (1.0 + (-*gate).exp()));
        add(&mut x, times(&name("mlp.down_proj"), &gate));
    }
    times("lm_head", &norm("model.norm", &x[x.len() - 1..]))[0]
        .iter()
        .map(|&score| score as f32)
        .collect()
}

#[test]
fn each_format_is_as_near_to_plain_loops_as_its_bits_allow() {
    let (folder, ids) = (tiny::folder(), (0..270).map(|n| n * n % 67).collect::<Vec<u32>>());

    for (format, errors) in [
        (Format::F32, 0.0..1e-4),
        (Format::Bf16, 1e-4..0.02),
        (Format::Q8, 1e-3..0.05),
        (Format::Q4, 1e-3..0.05),
    ] {
        let wanted = plain_scores(&tiny::weights(folder.path()), format, &ids);
        let model = tiny::load(folder.path(), tiny::settings(), format, &Cpu).unwrap();
        // The second way outgrows the cache's first room.
        for piece in [270, 7] {
            let mut cache = model.cache();
            let scores = ids
                .chunks(piece)
                .map(|ids| model.read(ids, &mut cache).unwrap())
                .collect::<Vec<_>>();
            let error = tiny::distance(&scores[scores.len() - 1].to_vec(), &wanted);
            assert!(errors.contains(&error), "{format:?} in pieces of {piece} is {error} off");
        }
        for ids in [&[][..], &[tiny::TOKENS as u32], &[u32::MAX]] {
            assert!(model.read(ids, &mut model.cache()).is_err());
        }
    }
}

#[test]
fn settings_of_another_model_are_refused() {
    let folder = tiny::folder();
    for (key, value, cause) in [
        ("model_type", json!("qwen2"), "`model_type` must be"),
        ("hidden_act", json!("gelu"), "`hidden_act` must be"),
        ("num_hidden_layers", json!(1), "no place for its tensor `model.layers.1."),
        (
            "num_key_value_heads",
            json!(4),
            "k_proj.weight` has the shape [16, 64], but the model's settings give [32, 64]",
        ),
        ("num_key_value_heads", json!(3), "must divide"),
        ("hidden_size", json!(48), "cannot quantise rows of 48"),
        ("hidden_size", json!(0), "nonzero"),
        ("rope_parameters", json!({ "rope_type": "yarn" }), "is `yarn`"),
    ] {
        let mut settings = tiny::settings();
        settings[key] = value;
        let refusal =
            tiny::load(folder.path(), settings, Format::Q8, &Cpu).err().unwrap().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_conversation_is_the_text_that_its_template_gives() {
    let folder = tiny::folder();
    let flags = ["--model", folder.path().to_str().unwrap(), "--weights", "q8", "--tokens", "3"];
    let run =
        |more: &[&str], input: &str| output_given("generate", &[&flags[..], more].concat(), input);
    assert!(error("generate", &[&flags[..], &["--chat"]].concat()).contains("no `chat_template`"));
    let template = "{{ bos_token }}{% for m in messages %} {{ 'w1' if m.role == 'user' else 'w2' }} {{ m.content.strip() }}{% endfor %} w2";
    let settings = json!({ "chat_template": template, "bos_token": { "content": "w3" } });
    fs::write(folder.path().join("tokenizer_config.json"), settings.to_string()).unwrap();

    let replies = run(&["--chat", "w10 w11"], "\u{feff}\r\nw12\r\n");
    let [first, second] = replies.lines().collect::<Vec<_>>()[..] else { panic!("{replies}") };
    let text = format!("w3 w1 w10 w11 w2 {first} w1 w12 w2");
    assert_eq!(run(&["w3 w1 w10 w11 w2"], ""), format!("w3 w1 w10 w11 w2 {first}\n"));
    assert_eq!(run(&[&text], ""), format!("{text} {second}\n"));
}

#[test]
fn options_that_need_a_llama_say_so() {
    assert!(error("generate", &["--chat"]).contains("need a Llama"));
    assert!(error("generate", &["--weights", "q4", "Rain"]).contains("need a Llama"));
    assert!(error("generate", &["--weights", "q5", "Rain"]).contains("f32, bf16, q8 or q4"));
}

#[test]
#[ignore = "downloads the model, and reads $INDICIAL_REFERENCE/models.json"]
fn smollm2_gives_the_reference() {
    let model = smollm2(Format::F32);
    for case in reference::cases("smollm2") {
        let ids: Vec<u32> = from_value(case["token_ids"].clone()).unwrap();
        let best: Vec<i64> = from_value(case["top5_ids"].clone()).unwrap();
        let scores: Vec<f32> = from_value(case["top5_logits"].clone()).unwrap();
        let logits = model.read(&ids, &mut model.cache()).unwrap();
        assert_eq!(tensor!(<n = 5> [n] = argtop[v -> n](logits[v])).to_vec(), best);
        assert!(tensor!([] = max[n](abs(logits[best[n]] - scores[n]))).item() < 1e-3);
        let printed = output(
            "generate",
            &["--model", "smollm2", "--tokens", "20", "--json", case["prompt"].as_str().unwrap()],
        );
        assert_eq!(from_str::<Value>(&printed).unwrap(), case["greedy_ids"]);
    }
}

#[test]
#[ignore = "downloads the model"]
fn smollm2_in_4_bits_answers_a_question() {
    LazyLock::force(&SMOLLM2);
    let reply = output(
        "generate",
        &[
            "--model",
            "smollm2",
            "--weights",
            "q4",
            "--tokens",
            "12",
            "--chat",
            "What is the capital of France?",
        ],
    );
    assert!(reply.contains("Paris"), "{reply}");
}
