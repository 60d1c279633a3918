//! Several processes as one device. The compiler's `cluster` pass decides what each does. `run` finds
//! that program, `frame` takes its steps, and `messages` sends them once `group` has had all agree.
//! `shard` is what a process holds of a tensor.

mod combine;
mod frame;
mod group;
mod messages;
mod run;
mod shard;
pub(crate) mod transfer;
mod vote;

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use indicial_compiler::cluster::Wanted;
use mpi::traits::Communicator;

use self::group::Group;
#[cfg(feature = "__testing")]
pub use self::messages::MESSAGE_LIMIT;
pub(crate) use self::run::Programs;
pub(crate) use self::shard::part;
use crate::device::{Destination, Remote, Sealed, misplaced};
use crate::error::Result;
use crate::{Cpu, Device, Dim, Error, Gpu};

/// The processes of an MPI job, as one [`Device`]. Each runs its blocks on a `D`.
///
/// Every process runs the same program. A tensor's first axis of the [split](Self::split) dim is
/// shared out among them, and every other tensor and array is whole on each. A block means what it
/// means on one machine, and [`explain!`](crate::explain) shows its messages.
///
/// ```
/// use indicial::{Cluster, Tensor, dims, tensor};
///
/// dims! { Batch; In; }
///
/// let universe = mpi::initialize().unwrap();
/// let cluster = Cluster::new(&universe.world())?.split::<Batch>();
/// let x = Tensor::<(Batch, In)>::ones([1000, 3]).to_device(&cluster);
/// let w = [0.5, 1.0, 1.5];
/// assert_eq!(tensor!([] = mean[b](x[b, i] * w[i])).item(), 3.0);
/// # Ok::<(), indicial::Error>(())
/// ```
///
/// Blocks, [`from_local`](crate::Tensor::from_local) and every read of elements but
/// [`local`](crate::Tensor::local) are collective: all processes call them in the same order, from
/// one thread. An error in one of them is the same error on every process.
///
/// Clones are handles to the same cluster, and each tensor holds one. To drop the last is collective
/// too: if one process does so early, as when it panics, the next call of the others is an error.
pub struct Cluster<D = Cpu> {
    member: Arc<Member>,
    base: PhantomData<D>,
}

/// A cluster with its types erased, as one of its processes sees it.
#[derive(Clone)]
pub struct Member {
    group: Arc<Group>,
    /// Where its blocks run. None is the CPU.
    base: Option<Remote>,
    dim: Option<(TypeId, &'static str)>,
}

impl Cluster {
    /// A cluster of a communicator's processes, which all call this. It splits no dim.
    ///
    /// It duplicates the communicator, so its messages never meet the program's own.
    ///
    /// # Errors
    ///
    /// If MPI has been finalized, or the communicator joins two groups.
    pub fn new(communicator: &impl Communicator) -> Result<Self> {
        Ok(Self::of(Member { group: Arc::new(Group::new(communicator)?), base: None, dim: None }))
    }

    /// The same processes, each of which runs its blocks on a GPU. Messages go through main memory.
    #[must_use]
    pub fn on(&self, gpu: &Gpu) -> Cluster<Gpu> {
        Cluster::of(Member { base: gpu.to_remote(), ..Member::clone(&self.member) })
    }
}

impl<D> Cluster<D> {
    /// The same processes, which share out the dim `A`.
    #[must_use]
    pub fn split<A: Dim>(&self) -> Self {
        let dim = Some((TypeId::of::<A>(), A::NAME.unwrap_or("an unnamed dim")));
        Self::of(Member { dim, ..Member::clone(&self.member) })
    }

    fn of(member: Member) -> Self {
        Self { member: Arc::new(member), base: PhantomData }
    }

    pub(crate) fn member(&self) -> &Arc<Member> {
        &self.member
    }
}

impl<D: Device> Device for Cluster<D> {}

impl<D: Device> Sealed for Cluster<D> {
    fn to_remote(&self) -> Option<Remote> {
        Some(Remote::Cluster(self.member.clone()))
    }

    fn from_remote(remote: Option<&Remote>) -> Self {
        let Some(Remote::Cluster(member)) = remote else { misplaced() };
        Self { member: member.clone(), base: PhantomData }
    }
}

impl<D> Clone for Cluster<D> {
    fn clone(&self) -> Self {
        Self { member: self.member.clone(), base: PhantomData }
    }
}

impl<D> fmt::Debug for Cluster<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.member.fmt(f)
    }
}

impl Member {
    pub(crate) fn base(&self) -> Option<&Remote> {
        self.base.as_ref()
    }

    fn wanted(&self, destination: Destination<'_>) -> Wanted {
        match destination {
            Destination::Any => Wanted::Any,
            Destination::Typed(axes) => {
                let axis =
                    axes.iter().position(|axis| self.dim.is_some_and(|dim| dim.0 == (axis.id)()));
                axis.map_or(Wanted::Whole, Wanted::Along)
            }
            Destination::Like(Some(split)) | Destination::GradientOf(Some(split)) => {
                Wanted::Exactly(split.clone())
            }
            Destination::Like(None) => Wanted::Whole,
            Destination::GradientOf(None) => Wanted::WholeOrTerms,
        }
    }

    /// Has a call that failed here before it began fail alike on the others.
    pub(crate) fn share(&self, error: Error) -> Error {
        self.group.collectively::<()>(0, &Vec::new, |_| Err(error.into())).expect_err("it failed")
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.group, &other.group) && (&self.base, self.dim) == (&other.base, other.dim)
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = f.debug_struct("Cluster");
        text.field("process", &self.group.process).field("processes", &self.group.processes);
        if let Some((_, name)) = self.dim {
            text.field("split", &name);
        }
        if let Some(Remote::Gpu(gpu)) = &self.base {
            text.field("on", &gpu.name());
        }
        text.finish()
    }
}
