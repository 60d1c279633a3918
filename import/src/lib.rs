//! Turns an ONNX model into readable, shape-checked source for `indicial`.
//!
//! Call [`import`] from a `build.rs`, or run `indicial-import model.onnx --out DIR`.

// `onnx` reads the file. `translate` has `operators` turn each `node` into a `formula`, of which
// `builder` makes a `program`. `optimise` lays it out, `source` prints it, and `output` writes it.
mod builder;
mod element;
mod error;

mod formula;
mod node;
mod onnx;
mod operators;
mod optimise;
mod output;
mod program;
mod size;
mod source;
mod translate;

use std::path::Path;

pub use crate::error::Error;

/// Writes `model.rs` and `model.safetensors` in the folder `out`, which is created if need be.
///
/// The module needs `indicial` with its feature `safetensors`. It has `Model::load(path)`, and
/// `forward`, which takes a `&Tensor` for each input of the graph.
///
/// ```no_run
/// // In `build.rs`. Then: `mod model { include!(concat!(env!("OUT_DIR"), "/model.rs")); }`
/// println!("cargo::rerun-if-changed=model.onnx");
/// indicial_import::import("model.onnx", std::env::var("OUT_DIR")?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If the model is unreadable, invalid or unsupported, or `out` cannot be written. What was in
/// `out` is then unchanged.
pub fn import(model: impl AsRef<Path>, out: impl AsRef<Path>) -> Result<(), Error> {
    let (model, out) = (model.as_ref(), out.as_ref());
    let program = onnx::read(model).and_then(|graph| translate::translate(&graph));
    let mut program = program
        .map_err(|error| error.within(format_args!("cannot import `{}`", model.display())))?;
    optimise::optimise(&mut program);
    output::write(out, &source::module(&program), &program)
        .map_err(|error| error.within(format_args!("cannot write to `{}`", out.display())))
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/import.md")]
struct Manual;
