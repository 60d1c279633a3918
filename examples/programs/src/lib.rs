//! What the programs share.

#[cfg(feature = "mpi")]
mod job;
pub mod pictures;

#[cfg(feature = "mpi")]
pub use self::job::Job;
