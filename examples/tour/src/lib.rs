//! What the `tour` example is checked and timed against: the same work in plain ndarray.

pub mod plain;
mod race;

pub use crate::race::{heading, race};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/idioms.md")]
struct Idioms;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/gradients.md")]
struct Gradients;
