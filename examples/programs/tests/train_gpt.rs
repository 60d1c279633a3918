//! `train_gpt`, run as a user runs it.

use std::fs;
use std::path::Path;

use indicial_run_example::{error, output};

const SMALL: [&str; 6] = ["--width", "16", "--context", "8", "--length", "20"];
const TEXT: &str = "Une pâte à crêpes,\ndeux œufs et du lait.\n";

fn arguments<'a>(out: &'a Path, more: &[&'a str]) -> Vec<&'a str> {
    [&["--out", out.to_str().unwrap()], &SMALL[..], more].concat()
}

#[test]
fn it_learns_its_own_text() {
    let folder = tempfile::tempdir().unwrap();
    let printed =
        output("train_gpt", &["--out", folder.path().to_str().unwrap(), "--steps", "400"]);
    let loss = printed.split("\nloss ").nth(1).unwrap().split(' ').next().unwrap();
    assert!(loss.parse::<f32>().unwrap() < 0.35, "{printed}");
    let is_a_sum =
        |line: &&str| matches!(line.split(' ').collect::<Vec<_>>()[..], [_, "plus", _, "is", _]);
    assert!(printed.lines().filter(is_a_sum).count() >= 4, "{printed}");
    let chart = indicial_programs::pictures::read(&folder.path().join("loss.png")).unwrap();
    assert!(chart.rows().into_iter().filter(|pixel| pixel[2] > 2.0 * pixel[0]).count() > 1200);
}

#[test]
fn it_resumes_to_the_same_bits() {
    let [whole, parts] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    output("train_gpt", &arguments(whole.path(), &["--steps", "12"]));
    output("train_gpt", &arguments(parts.path(), &["--steps", "5"]));
    assert!(
        output("train_gpt", &arguments(parts.path(), &["--steps", "12"])).contains("from step 5")
    );
    for file in [
        "step-12/model.safetensors",
        "step-12/adamw.safetensors",
        "step-12/run.safetensors",
        "loss.png",
    ] {
        let [a, b] = [&whole, &parts].map(|folder| fs::read(folder.path().join(file)).unwrap());
        assert!(a == b, "{file} differs");
    }
    assert!(!parts.path().join("step-5").exists());
    assert!(
        error("train_gpt", &arguments(parts.path(), &["--heads", "2"])).contains("`--heads 4`")
    );
}

#[test]
fn it_reads_a_text_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (file, out) = (folder.path().join("text.txt"), folder.path().join("out"));
    let arguments = arguments(&out, &[file.to_str().unwrap(), "--steps", "2"]);
    let windows = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    // Each run after the first resumes, which it does only on the same text.
    for (n, bytes) in [
        TEXT.into(),
        windows.into_bytes(),
        utf16,
        TEXT.trim().replace('\n', " \r").replace('ê', "e\u{302}").into(),
    ]
    .iter()
    .enumerate()
    {
        fs::write::<_, &Vec<u8>>(&file, bytes).unwrap();
        assert!(output("train_gpt", &arguments).starts_with(&format!(
            "41 characters of 23 kinds; starting from step {}",
            2 * n.min(1)
        )));
    }
    let refused: [(&[u8], &str); 3] = [
        (b"cr\xeapes et du lait", "save it as UTF-8"),
        (b"", "must be longer"),
        (b"something else", "another text"),
    ];
    for (bytes, cause) in refused {
        fs::write(&file, bytes).unwrap();
        assert!(error("train_gpt", &arguments).contains(cause));
    }
}

#[test]
fn it_resumes_from_a_stored_checkpoint() {
    let (folder, stored) = (tempfile::tempdir().unwrap(), Path::new("tests/stored/step-2"));
    fs::create_dir(folder.path().join("step-2")).unwrap();
    for file in ["model.safetensors", "adamw.safetensors", "run.safetensors"] {
        fs::copy(stored.join(file), folder.path().join("step-2").join(file)).unwrap();
    }
    let tiny = ["--width", "2", "--heads", "1", "--layers", "1", "--context", "2", "--length", "1"];
    let printed = output(
        "train_gpt",
        &[&tiny[..], &["--steps", "3", "--out", folder.path().to_str().unwrap()]].concat(),
    );
    assert!(printed.contains("from step 2") && printed.contains("after 3 steps"), "{printed}");
}
