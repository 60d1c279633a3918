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
        let header = format!(r#"{{"w":{{{entry}}}}}"#);
        let length = (header.len() as u64).to_le_bytes();
        fs::write(&path, [&length[..], header.as_bytes(), &[0; 8]].concat()).unwrap();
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
