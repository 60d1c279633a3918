//! The processes that `mpirun` has started.

use anyhow::{Context, Result};
use indicial::Cluster;
use mpi::environment::Universe;
use mpi::traits::Communicator;

/// One process's place among them.
pub struct Job {
    /// It splits no dim yet.
    pub cluster: Cluster,
    /// Whether this process is the one that prints and saves.
    pub is_first: bool,
    /// Fields are dropped in order, and MPI must outlast the cluster.
    _universe: Universe,
}

impl Job {
    /// None if this process is the only one.
    ///
    /// # Errors
    ///
    /// If MPI has been started before.
    pub fn join() -> Result<Option<Self>> {
        let universe = mpi::initialize().context("MPI has already been started")?;
        let world = universe.world();
        if world.size() == 1 {
            return Ok(None);
        }
        Ok(Some(Self {
            cluster: Cluster::new(&world)?,
            is_first: world.rank() == 0,
            _universe: universe,
        }))
    }
}
