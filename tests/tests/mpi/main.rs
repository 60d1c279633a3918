//! Blocks on a cluster. Each test starts this program again under `mpirun`, with a time limit.

mod properties;
mod support;
