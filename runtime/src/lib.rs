//! Tensor maths as on paper: checked while you compile, and run as fused kernels.
//!
//! ```
//! use indicial::{Tensor, dims, tensor};
//!
//! dims! { Batch; In = 3; Out = 2; }
//!
//! let x: Tensor<(Batch, In)> = Tensor::from_fn([4, 3], |[b, i]| (b + i) as f32);
//! let w: Tensor<(In, Out)> = Tensor::ones([3, 2]);
//! let bias = [0.5, -100.0];
//!
//! let y = tensor!([b, o] = relu(x[b, i] * w[i, o] + bias[o]));
//! assert_eq!(y.shape(), [4, 2]);
//! assert_eq!([y[[0, 0]], y[[0, 1]]], [3.5, 0.0]);
//! ```
//!
//! [`tensor!`] holds the language reference. [`Tensor`] is what a block returns; its operands may
//! also be ndarray arrays, slices, vectors and arrays. [`formula!`] defines functions for blocks, and
//! [`gradient`] differentiates a whole program for the optimisers in [`optim`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `safetensors` | `Weights`, to load and save tensors, models and optimisers. |
//! | `wgpu`, `cuda` | Back ends for [`Gpu`]. They need Rust 1.92. |
//! | `mpi` | `Cluster`, to run on several machines. It needs an MPI library and libclang. |
//! | `burn` | `Tensor::try_from` and `try_to_burn`, for Burn 0.22. It needs Rust 1.95. |
//!
//! The kernels are in this crate, so `opt-level = 3` under `[profile.dev.package.indicial]` gives a
//! dev build about the speed of a release, on all but tiny blocks. The same line for
//! `indicial-compiler` speeds up the calls that plan a block, or change its offsets or lengths.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod arguments;
mod cache;
mod callee;
#[cfg(feature = "mpi")]
mod cluster;
mod cpu;
mod device;
mod dim;
mod einsum;
mod element;
mod error;
mod explain;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod macros;
mod memory;
pub mod optim;
mod parameters;
mod shape;
mod site;
mod stack;
mod tape;
mod tensor;
#[cfg(feature = "safetensors")]
mod weights;

#[doc(hidden)]
#[path = "private/mod.rs"]
pub mod __private;

pub use half::{bf16, f16};
pub use indicial_ir::ElementType;
pub use indicial_macros::Parameters;

#[cfg(feature = "mpi")]
pub use crate::cluster::Cluster;
pub use crate::device::{Cpu, Device, Gpu};
pub use crate::dim::{Dim, Dyn, Fixed};
pub use crate::einsum::einsum;
pub use crate::element::{Element, Float};
pub use crate::error::Error;
pub use crate::explain::Plan;
pub use crate::parameters::{Parameters, Visitor};
pub use crate::shape::Shape;
pub use crate::tape::{Tape, gradient, try_gradient};
pub use crate::tensor::{AnyTensor, Tensor, TensorView};
#[cfg(feature = "safetensors")]
pub use crate::weights::Weights;
