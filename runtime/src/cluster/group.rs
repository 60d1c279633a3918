//! The communicator, and how its processes agree that a call can go on.
//!
//! An *agreement* is an all-reduce of three words: a fingerprint of the call, its complement, and
//! whether the process has failed or is leaving. One comes before every message and at the end of every
//! call. A process that fails goes straight to the next, so none ever waits for a message in vain.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, catch_unwind, resume_unwind};

use std::sync::{Mutex, OnceLock, TryLockError};

use mpi::environment::{is_finalized, threading_support};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Rank, Threading};

use super::vote::{self, State, vote};
use crate::Error;
use crate::error::Result;

/// Unless MPI allows more, one thread at a time may call it.
static TURN: Mutex<()> = Mutex::new(());

pub struct Group {
    pub process: usize,
    pub processes: usize,
    communicator: ManuallyDrop<SimpleCommunicator>,
    /// In place of `TURN`, if MPI allows calls from several threads.
    turn: Option<Mutex<()>>,
    /// Once a process has left.
    loss: OnceLock<Error>,
}

// SAFETY: the communicator is only a handle, and is used only by the thread that has the turn.
unsafe impl Send for Group {}
// SAFETY: likewise.
unsafe impl Sync for Group {}
impl RefUnwindSafe for Group {}

/// What a call depends on, as subjects and their values. It is needed only if processes disagree.
pub type Facts<'a> = &'a dyn Fn() -> Vec<(String, String)>;

/// One collective call.
pub struct Collective<'a> {
    pub group: &'a Group,
    pub fingerprint: u64,
    facts: Facts<'a>,
}

/// Why a call has stopped.
pub enum Stop {
    /// The other processes do not know yet.
    Own(Error),
    Shared(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}

pub type Outcome<T> = std::result::Result<T, Stop>;

impl Group {
    pub fn new(communicator: &impl Communicator) -> Result<Self> {
        require_running()?;
        if communicator.test_inter() {
            return Err(Error::new(
                "a cluster is one group of processes, but the communicator joins two",
            ));
        }
        vote::join();
        Ok(Self {
            process: communicator.rank() as usize,
            processes: communicator.size() as usize,
            communicator: ManuallyDrop::new(communicator.duplicate()),
            turn: (threading_support() == Threading::Multiple).then(Mutex::default),
            loss: OnceLock::new(),
        })
    }

    /// Gives every process the same error, if `call` fails on any or their `fingerprint`s differ.
    pub fn collectively<T>(
        &self,
        fingerprint: u64,
        facts: Facts<'_>,
        call: impl FnOnce(&mut Collective<'_>) -> Outcome<T>,
    ) -> Result<T> {
        let turn = self.turn.as_ref().unwrap_or(&TURN).try_lock();
        if matches!(turn, Err(TryLockError::WouldBlock)) {
            return Err(Error::new("a cluster takes one call at a time, but another is under way"));
        }
        require_running()?;
        if let Some(loss) = self.loss.get() {
            return Err(loss.clone());
        }
        let mut collective = Collective { group: self, fingerprint, facts };
        match catch_unwind(AssertUnwindSafe(|| call(&mut collective))) {
            Ok(Ok(value)) => collective.settle(None).map(|()| value),
            Ok(Err(Stop::Own(error))) => {
                Err(collective.settle(Some(&error)).expect_err("it failed"))
            }
            Ok(Err(Stop::Shared(error))) => Err(error),
            Err(panic) => {
                _ = collective
                    .settle(Some(&Error::new(format_args!("process {} panicked", self.process))));
                drop(turn);
                resume_unwind(panic)
            }
        }
    }

    /// The text of one process.
    fn text_of(&self, process: usize, own: &str) -> String {
        let (root, mut bytes) =
            (self.communicator.process_at_rank(process as Rank), own.as_bytes().to_vec());
        let mut length = bytes.len();
        root.broadcast_into(&mut length);
        bytes.resize(length, 0);
        if length > 0 {
            root.broadcast_into(&mut bytes[..]);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn require_running() -> Result<()> {
    match is_finalized() {
        true => Err(Error::new(
            "MPI has been finalized; keep the `Universe` for as long as the cluster",
        )),
        false => Ok(()),
    }
}

impl Collective<'_> {
    /// Fails unless every process has come this far.
    pub fn agree(&self) -> Outcome<()> {
        self.settle(None).map_err(Stop::Shared)
    }

    /// For one operation, which every process is then known to be about to start.
    pub fn communicator(&self) -> Outcome<&SimpleCommunicator> {
        self.agree().map(|()| &*self.group.communicator)
    }

    fn settle(&self, failure: Option<&Error>) -> Result<()> {
        let group = self.group;
        match vote(
            &group.communicator,
            self.fingerprint,
            failure.map_or(State::Ready, |_| State::Failed),
        ) {
            (true, State::Ready, _) => Ok(()),
            (false, State::Ready, _) => Err(self.disagreement()),
            (_, State::Failed, first) => Err(Error::new(
                group.text_of(first, &failure.map(Error::to_string).unwrap_or_default()),
            )),
            (_, State::Leaving, first) => {
                let loss = || {
                    Error::new(format_args!("process {first} has ended, or dropped the cluster"))
                };
                Err(group.loss.get_or_init(loss).clone())
            }
        }
    }

    /// The first fact on which a process differs from process 0.
    fn disagreement(&self) -> Error {
        let (group, mut all) = (self.group, vec![0u64; self.group.processes]);
        group.communicator.all_gather_into(&self.fingerprint, &mut all[..]);
        let odd = all.iter().position(|&own| own != all[0]).expect("some fingerprint differs");
        let own: String =
            (self.facts)().iter().map(|(subject, value)| format!("{subject}\0{value}\0")).collect();
        let [first, other] = [0, odd].map(|process| group.text_of(process, &own));
        let [first, other] = [&first, &other].map(|text| text.split('\0').collect::<Vec<_>>());
        match first.chunks_exact(2).zip(other.chunks_exact(2)).find(|(here, there)| here != there) {
            Some((here, there)) if here[0] == there[0] => Error::new(format_args!(
                "{} is {} on process 0 but {} on process {odd}",
                here[0], here[1], there[1]
            )),
            _ => Error::new(format_args!(
                "processes 0 and {odd} are out of step; all must make the same calls in the same \
                 order, and agree on every tensor that is not split"
            )),
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _turn = self.turn.as_ref().unwrap_or(&TURN).lock();
        if !is_finalized() {
            // SAFETY: nothing uses it after this.
            vote::leave(
                unsafe { ManuallyDrop::take(&mut self.communicator) },
                self.loss.get().is_some(),
            );
        }
    }
}
