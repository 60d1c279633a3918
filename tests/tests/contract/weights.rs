//! Loading and saving safetensors files.

use std::fs;
use std::path::{Path, PathBuf};

use indicial::{AnyTensor, Dyn, ElementType, Fixed, Tensor, Weights};
use num_complex::Complex;
use tempfile::TempDir;

use crate::support::*;

/// A file laid out from the format's description, with `w = [1.5, -2]` in `f16` and `ids = [7]`.
fn model() -> (TempDir, PathBuf) {
    let header = br#"{"__metadata__":{"format":"pt"},
        "w":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},
        "ids":{"dtype":"I32","shape":[1],"data_offsets":[4,8]}}"#;
    let data = [0, 0x3e, 0, 0xc0, 7, 0, 0, 0];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    fs::write(&path, [&(header.len() as u64).to_le_bytes()[..], header, &data].concat()).unwrap();
    (folder, path)
}

#[test]
fn floats_convert_and_integers_do_not() {
    let (_folder, path) = model();
    let weights = Weights::open(path).unwrap();
    assert_eq!(weights.names(), ["ids", "w"]);
    assert_eq!(weights.any("w").unwrap().element_type(), ElementType::F16);
    each!(T in floats {
        assert_near(&weights.get::<(Dyn,), T>("w").unwrap().to_vec(), &[1.5, -2.0], 0.0);
    });
    assert_eq!(weights.get::<(Dyn,), i32>("ids").unwrap().to_vec(), [7]);
    assert_fails(weights.get::<(Dyn,), f32>("ids"), &["`ids`", "i32", "f32"]);
}

#[test]
fn errors_name_the_file_and_the_tensor() {
    let (folder, path) = model();
    let (weights, file) = (Weights::open(path).unwrap(), "model.safetensors");
    assert_fails(weights.get::<(Dyn,), f32>("bias"), &[file, "`bias`"]);
    assert_fails(weights.any("bias"), &[file, "`bias`"]);
    assert_fails(weights.get::<(Fixed<3>,), f32>("w"), &[file, "`w`", "[2]", "3"]);
    assert_fails(weights.get::<(Dyn, Dyn), f32>("w"), &[file, "`w`", "[2]"]);
    assert_fails(Weights::open(folder.path().join("absent")), &["absent"]);
}

#[test]
fn a_file_cut_anywhere_is_an_error() {
    let (_folder, path) = model();
    let (whole, opened) = (fs::read(&path).unwrap(), Weights::open(&path).unwrap());
    for length in 0..whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        assert_fails(Weights::open(&path), &["model.safetensors", "truncated"]);
    }
    assert_fails(Weights::open(&path), &["`ids`"]);
    assert_fails(opened.any("ids"), &["model.safetensors", "`ids`"]);
}

#[test]
fn every_storable_type_and_layout_comes_back() {
    let (_folder, path) = model();
    fn check<T: Whole>(path: &Path) {
        let tensors = layouts(3, 2, |i, j| T::of(2 * i + j)).map(|x| Matrix::try_from(x).unwrap());
        Weights::save(path, ["a", "b", "c", "d"].iter().zip(&tensors)).unwrap();
        let weights = Weights::open(path).unwrap();
        for name in ["a", "b", "c", "d"] {
            assert_eq!(weights.get::<(Dyn, Dyn), T>(name).unwrap().to_vec(), wholes::<T>(0..6));
        }
    }
    each!(T in floats { check::<T>(&path) });
    each!(T in integers { check::<T>(&path) });
    each!(T in [bool, Complex<f32>] { check::<T>(&path) });

    let (one, none) = (Tensor::<(), f64>::ones([]), counting(0, 3));
    let named = [("one", AnyTensor::from(one)), ("none", none.into())];
    Weights::save(&path, &named).unwrap();
    let weights = Weights::open(&path).unwrap();
    assert!(named.iter().all(|(name, tensor)| weights.any(name).unwrap() == *tensor));
}

#[test]
fn a_failed_save_leaves_the_old_file_whole() {
    let (folder, path) = model();
    let (old, x) = (fs::read(&path).unwrap(), counting(1, 1));
    assert_fails(Weights::save(&path, [("x", &x), ("x", &x)]), &["model.safetensors", "`x`"]);
    assert_fails(Weights::save(&path, [("z", Vector::<Complex<f64>>::ones([1]))]), &["`z`"]);
    assert_fails(Weights::save(path.join("below"), [("x", &x)]), &["below"]);
    let taken = folder.path().join("taken");
    fs::create_dir(&taken).unwrap();
    assert_fails(Weights::save(&taken, [("x", &x)]), &["taken"]);
    assert_eq!(fs::read(&path).unwrap(), old);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "nothing is left behind");
}

#[test]
fn a_header_that_contradicts_itself_is_an_error() {
    let (_folder, path) = model();
    for entry in [
        r#""dtype":"F32","shape":[3],"data_offsets":[0,8]"#,
        r#""dtype":"F32","shape":[2],"data_offsets":[8,0]"#,
        r#""dtype":"F32","shape":[1],"data_offsets":[4,8]"#,
        r#""dtype":"F32","shape":[4611686018427387906],"data_offsets":[0,8]"#,
        r#""dtype":"F31","shape":[2],"data_offsets":[0,8]"#,
        r#""dtype":"F8_E5M2","shape":[8],"data_offsets":[0,8]"#,
    ] {
        write_raw(&path, &format!(r#"{{"w":{{{entry}}}}}"#), &[0; 8]);
        assert_fails(Weights::open(&path).and_then(|file| file.any("w")), &["model.safetensors"]);
    }
}

#[test]
fn a_conversion_rounds_once() {
    let (_folder, path) = model();
    Weights::save(&path, [("w", vector(&[1.0 + 0.5_f64.powi(11) + 0.5_f64.powi(40)]))]).unwrap();
    let w = Weights::open(&path).unwrap().get::<(Dyn,), half::f16>("w").unwrap();
    assert_eq!(w[[0]].to_f64(), 1.0 + 0.5_f64.powi(10));
}

fn write_raw(path: &Path, header: &str, data: &[u8]) {
    let length = (header.len() as u64).to_le_bytes();
    fs::write(path, [&length[..], header.as_bytes(), data].concat()).unwrap();
}

#[test]
fn a_file_that_is_overwritten_in_place_is_an_error() {
    let (_folder, path) = model();
    for _ in 0..5 {
        let mut bytes = fs::read(&path).unwrap();
        fs::write(&path, &bytes).unwrap();
        let weights = Weights::open(&path).unwrap();
        *bytes.last_mut().unwrap() += 1;
        fs::write(&path, &bytes).unwrap();
        assert_fails(weights.any("ids"), &["`ids`", "model.safetensors", "changed"]);
    }
}

#[test]
#[cfg(unix)]
fn a_file_that_is_renamed_or_replaced_keeps_its_tensors() {
    let (folder, path) = model();
    let weights = Weights::open(&path).unwrap();
    fs::hard_link(&path, folder.path().join("previous")).unwrap();
    Weights::save(&path, [("ids", vector(&[8]))]).unwrap();
    fs::rename(folder.path().join("previous"), folder.path().join("older")).unwrap();
    assert_eq!(weights.get::<(Dyn,), i32>("ids").unwrap().to_vec(), [7]);
}

#[test]
fn a_sharded_checkpoint_opens_by_its_index() {
    let (folder, _) = model();
    Weights::save(folder.path().join("second.safetensors"), [("bias", vector(&[4.0_f32]))])
        .unwrap();
    let index = folder.path().join("model.safetensors.index.json");
    let open = |bias: &str| {
        let map = format!(r#"{{"w": "model.safetensors", "bias": "{bias}"}}"#);
        let text = format!("{{\r\n\"metadata\": {{\"total_size\": 8}}, \"weight_map\": {map}}}");
        fs::write(&index, text).unwrap();
        Weights::open(&index)
    };
    let weights = open("second.safetensors").unwrap();
    assert_eq!(weights.names(), ["bias", "w"]);
    assert_eq!(weights.metadata()["format"], "pt");
    assert_eq!(weights.get::<(Dyn,), f32>("w").unwrap().to_vec(), [1.5, -2.0]);
    assert_eq!(weights.get::<(Dyn,), f64>("bias").unwrap().to_vec(), [4.0]);
    assert_fails(weights.get::<(Dyn,), u8>("bias"), &["second.safetensors", "`bias`"]);
    assert_fails(weights.any("ids"), &["index.json", "no tensor `ids`"]);

    assert_fails(open("absent.safetensors"), &["index.json", "shard `absent.safetensors`"]);
    assert_fails(open("model.safetensors"), &["shard `model.safetensors`", "no tensor `bias`"]);
    assert_fails(open("../second.safetensors"), &["outside its folder"]);
    fs::write(&index, r#"{"hidden_size": 768}"#).unwrap();
    assert_fails(Weights::open(&index), &["index.json", "`weight_map`"]);
    fs::write(&index, "<!DOCTYPE html>").unwrap();
    assert_fails(Weights::open(&index), &["not the index", "starts with `<!DOCTYPE html>`"]);
}

#[test]
fn floats_of_eight_bits_convert_and_other_types_stop_nothing() {
    let (_folder, path) = model();
    let header = r#"{"e4":{"dtype":"F8_E4M3","shape":[6],"data_offsets":[0,6]},
        "e5":{"dtype":"F8_E5M2","shape":[5],"data_offsets":[6,11]},
        "packed":{"dtype":"F4","shape":[2],"data_offsets":[11,12]},
        "future":{"dtype":"F3_NEW","shape":[5],"data_offsets":[12,14]}}"#;
    write_raw(
        &path,
        header,
        &[0x01, 0x08, 0x38, 0xc4, 0x7e, 0x7f, 0x01, 0x3c, 0x7b, 0xfc, 0x7e, 0, 0, 0],
    );
    let weights = Weights::open(&path).unwrap();
    assert!(weights.metadata().is_empty());
    each!(T in floats {
        let [e4, e5] = ["e4", "e5"].map(|name| weights.get::<(Dyn,), T>(name).unwrap().to_vec());
        assert_near(&e4, &[1.0 / 512.0, 1.0 / 64.0, 1.0, -3.0, 448.0, f64::NAN], 0.0);
        assert_near(&e5, &[1.0 / 65536.0, 1.0, 57344.0, f64::NEG_INFINITY, f64::NAN], 0.0);
    });
    assert_fails(weights.get::<(Dyn,), u8>("e4"), &["F8_E4M3", "`u8`"]);
    assert_fails(weights.any("e5"), &["F8_E5M2", "`get`"]);
    assert_fails(weights.get::<(Dyn,), f32>("packed"), &["`packed`", "F4 is not supported"]);
    assert_fails(weights.any("future"), &["`future`", "F3_NEW is not supported"]);
}

#[test]
fn a_file_of_another_kind_is_quoted() {
    let (_folder, path) = model();
    for (start, quoted) in [
        (&b"version https://git-lfs.github.com/spec/v1\noid"[..], "`version https://git-lfs"),
        (b"PK\x03\x04\0\0\x08\x08\0\0\0\0archive/data.pkl", r"`PK\x03\x04"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", r"`\x80\x02"),
        (b"GGUF\x03\0\0\0\x23\x01\0\0", "`GGUF"),
        (b"<!DOCTYPE html>\n<html>", "`<!DOCTYPE html>"),
        (&[0; 64], r"`\x00"),
    ] {
        fs::write(&path, start).unwrap();
        assert_fails(Weights::open(&path), &["is not a safetensors file: it starts with", quoted]);
    }
}

#[test]
fn a_file_that_the_first_release_saved_still_opens() {
    let weights = crate::parameters::stored("first-release");
    macro_rules! holds {
        ($($name:literal: $values:expr,)*) => {
            $(assert_eq!(weights.any($name).unwrap(), Tensor::<(Dyn,), _>::from_vec([2], $values.into()).unwrap().into());)*
        };
    }
    holds! {
        "f64": [0.1, f64::NEG_INFINITY],
        "f16": [indicial::f16::MAX, indicial::f16::ONE],
        "bf16": [indicial::bf16::MAX, indicial::bf16::ONE],
        "i8": [i8::MIN, 1], "i16": [i16::MIN, 1], "i32": [i32::MIN, 1], "i64": [i64::MIN, 1],
        "u8": [u8::MAX, 1], "u16": [u16::MAX, 1], "u32": [u32::MAX, 1], "u64": [u64::MAX, 1],
        "bool": [true, false],
        "complex": [Complex::new(1f32, -2.0), Complex::new(0.0, 0.5)],
    }
    assert_eq!(weights.get::<(Dyn,), usize>("usize").unwrap().to_vec(), [7, 1]);
    assert_eq!(
        weights.get::<(Fixed<2>, Dyn), f32>("f32").unwrap().to_vec(),
        [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
    );
    assert_eq!(weights.get::<(), f32>("scalar").unwrap().item(), 2.5);
    assert_eq!(weights.any("empty").unwrap().shape(), [0, 3]);
}
