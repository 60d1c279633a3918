//! Runs the compiler's programs on a GPU, through cubecl.
//!
//! `engine` is the way in, and `run` launches a program through a `driver`, the only part that
//! knows cubecl.

mod driver;
mod engine;
mod host;
mod layout;
mod routine;
mod run;
#[cfg(feature = "__testing")]
pub mod testing;
mod tune;

pub(crate) use self::engine::discover;
