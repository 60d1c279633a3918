//! Blocks on a cluster. Each test starts this program again under `mpirun`, with a time limit.

mod counter;
mod failures;
#[cfg(feature = "gpu")]
mod gpu;
mod messages;
mod properties;
mod support;
mod tensors;
mod training;
