//! What the programs share.

pub mod pictures;
