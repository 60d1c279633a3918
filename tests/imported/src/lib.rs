//! Runs imported models on recorded inputs.
//!
//! ```text
//! python tests/imported/cases.py target/onnx
//! INDICIAL_ONNX=$PWD/target/onnx cargo test -p indicial-imported
//! ```
//!
//! With the feature `wgpu` they run on a GPU. `INDICIAL_TIME=1` prints the time of each run.

#![cfg(test)]
#![allow(dead_code, unused_macros, reason = "without `$INDICIAL_ONNX` there is no case")]

use std::path::Path;
use std::time::Instant;

use indicial::{Element, Error, Shape, Tensor, Weights};

#[cfg(feature = "wgpu")]
fn device() -> indicial::Gpu {
    indicial::Gpu::new().unwrap()
}

#[cfg(not(feature = "wgpu"))]
fn device() -> indicial::Cpu {
    indicial::Cpu
}

/// The inputs of each run, with its outputs unless it should fail.
fn runs(folder: &str) -> Vec<Weights> {
    let paths = (0..).map(|n| Path::new(folder).join(format!("run{n}.safetensors")));
    let runs: Vec<_> =
        paths.take_while(|path| path.exists()).map(|path| Weights::open(path).unwrap()).collect();
    assert!(!runs.is_empty());
    runs
}

fn compare<S: Shape, T: Element>(found: &Tensor<S, T>, run: &Weights, name: &str) {
    assert_eq!(
        run.any(name).unwrap().element_type(),
        indicial::AnyTensor::from(found.clone()).element_type(),
        "{name}"
    );
    let wanted: Tensor<S, T> = run.get(name).unwrap();
    assert_eq!(found.shape(), wanted.shape(), "{name}");
    let tolerance = run.get::<(indicial::Dyn,), f64>("tolerance").unwrap();
    for (at, (found, wanted)) in
        found.to_vec().into_iter().zip(wanted.to_vec()).enumerate().filter(|(_, (a, b))| a != b)
    {
        let [a, b] =
            [found, wanted].map(|value| value.to_string().parse::<f64>().unwrap_or(f64::INFINITY));
        let is_near = b.is_finite() && (a - b).abs() <= tolerance[[0]] * b.abs() + tolerance[[1]];
        assert!(is_near || a.is_nan() && b.is_nan(), "{name} has {found} at {at}, not {wanted}");
    }
}

/// Runs the model once, and then again for a second if it is to be timed.
fn outputs<R>(run: &Weights, forward: impl Fn() -> Result<R, Error>) -> Option<R> {
    let outcome = forward();
    if !run.names().contains(&"output0") {
        assert!(outcome.is_err(), "the run should fail");
        return None;
    }
    let (start, mut times) = (Instant::now(), Vec::new());
    while std::env::var_os("INDICIAL_TIME").is_some()
        && (times.len() < 5 || start.elapsed().as_secs() < 1)
    {
        let call = Instant::now();
        forward().unwrap();
        times.push(call.elapsed());
    }
    times.sort();
    if let Some(median) = times.get(times.len() / 2) {
        println!("time {:?} {}", run.any("input0").unwrap().shape(), 1e3 * median.as_secs_f64());
    }
    Some(outcome.unwrap())
}

macro_rules! case {
    (
        $name:ident, $source:literal, $weights:literal, $folder:literal,
        [$($input:ident),*], [$($output:ident),*]
    ) => {
        mod $name {
            include!($source);
        }

        #[test]
        #[allow(unused_parens, reason = "one output is no tuple")]
        fn $name() {
            let device = device();
            let model = $name::Model::load($weights).unwrap().to_device(&device);
            for run in runs($folder) {
                $(let $input = run.get(stringify!($input)).unwrap().to_device(&device);)*
                if let Some(($($output),*)) = outputs(&run, || model.forward($(&$input),*)) {
                    $(compare(&$output.to_cpu(), &run, stringify!($output));)*
                }
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/cases.rs"));
