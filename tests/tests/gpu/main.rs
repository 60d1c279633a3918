//! What is particular to a GPU. These fail on a machine that has none.
//!
//! The tests of the language itself run on a GPU with `INDICIAL_DIVERT` set.

mod attention;
mod banks;
mod drivers;
mod failures;
mod imported;
mod kernels;
mod llama;
#[cfg(feature = "wgpu")]
mod metal_and_directx;
#[cfg(feature = "cuda")]
mod nvrtc;
mod pretrained;
mod properties;
mod support;
mod tensors;
mod training;
mod tuning;
