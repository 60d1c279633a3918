//! External data, the output folder and the command.

use std::fs;

use indicial::{Dyn, Weights};

use crate::proto::{Entry, Tensor};
use crate::snapshots::{attention, convolution};
use crate::support::{F32, Folder, contents, encoded, graph, input, node};

/// A model whose weight is described by these entries, beside a file that holds 9, 1 and 2.
fn external(entries: &[(&str, &str)]) -> Folder {
    let external_data = entries
        .iter()
        .map(|&(key, value)| Entry { key: key.into(), value: value.into() })
        .collect();
    let weight = Tensor {
        name: "w".into(),
        dims: vec![2],
        data_type: F32,
        data_location: 1,
        external_data,
        ..Default::default()
    };
    let folder =
        Folder::of(graph(&[input("x", F32, &["2"])], &[weight], &[node("y", "Add", &["x", "w"])]));
    for path in ["in/data", "outside"] {
        fs::write(folder.path(path), [9f32, 1.0, 2.0].map(f32::to_le_bytes).concat()).unwrap();
    }
    folder
}

#[test]
fn external_data_loads_from_the_models_folder() {
    let folder = external(&[("location", "./data"), ("offset", "4"), ("length", "8")]);
    folder.import().unwrap();
    let weights = Weights::open(folder.path("out/model.safetensors")).unwrap();
    assert_eq!(weights.get::<(Dyn,), f32>("w").unwrap().to_vec(), [1.0, 2.0]);

    external(&[("location", "data")])
        .assert_refused(&["needs 8 bytes at offset 0, but there are 12"]);
    external(&[("location", "data"), ("offset", "8"), ("length", "8")])
        .assert_refused(&["there are 4"]);
    external(&[("location", "data"), ("offset", "-1")]).assert_refused(&["offset"]);
    external(&[("location", "absent")]).assert_refused(&["external data `absent`"]);
    external(&[("location", ".")]).assert_refused(&["not a file"]);
}

#[test]
fn external_data_stays_in_the_models_folder() {
    let elsewhere = external(&[]).path("outside");
    for location in ["../outside", "../in/data", elsewhere.to_str().unwrap()] {
        external(&[("location", location), ("offset", "4")])
            .assert_refused(&["outside the model's folder"]);
    }
    #[cfg(unix)]
    {
        let folder = external(&[("location", "link"), ("offset", "4")]);
        std::os::unix::fs::symlink(folder.path("outside"), folder.path("in/link")).unwrap();
        folder.assert_refused(&["outside the model's folder"]);
    }
}

#[test]
fn the_output_is_the_same_at_every_run() {
    let folders = [0, 1].map(|_| Folder::of(convolution()));
    let [first, second] =
        folders.map(|folder| folder.import().map(|()| contents(&folder.path("out"))).unwrap());
    assert_eq!(
        first.iter().map(|file| &file.0).collect::<Vec<_>>(),
        ["model.rs", "model.safetensors"]
    );
    assert!(first == second);
}

#[test]
fn a_failure_leaves_earlier_output_whole() {
    let folder = Folder::of(convolution());
    folder.import().unwrap();
    let before = contents(&folder.path("out"));
    fs::write(folder.path("in/model.onnx"), b"\xff").unwrap();
    assert!(folder.import().is_err() && contents(&folder.path("out")) == before);

    fs::write(folder.path("in/model.onnx"), encoded(attention(), 18)).unwrap();
    fs::remove_file(folder.path("out/model.rs")).unwrap();
    fs::create_dir(folder.path("out/model.rs")).unwrap();
    let before = contents(&folder.path("out"));
    assert!(folder.import().unwrap_err().to_string().contains("`model.rs` is a folder"));
    assert!(contents(&folder.path("out")) == before);
}

#[test]
fn the_command_reports_success_and_failure() {
    let folder = Folder::of(attention());
    let run = |model: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_indicial-import"));
        command
            .current_dir(folder.path("in"))
            .args([model, "--out", "new/folder"])
            .output()
            .unwrap()
    };
    let failed = run("absent.onnx");
    assert!(
        !failed.status.success()
            && failed.stderr.starts_with(b"error: cannot import `absent.onnx`")
    );
    assert!(!folder.path("in/new").exists());
    assert!(run("model.onnx").status.success() && folder.path("in/new/folder/model.rs").is_file());
}
