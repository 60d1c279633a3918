//! The all-reduce of an agreement, and that by which a process leaves.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

/// How long a process that has panicked waits to tell the others, before it ends the job.
const LAST_WORDS: Duration = Duration::from_secs(10);

/// The greatest prevails.
#[derive(Clone, Copy)]
pub enum State {
    Ready,
    Failed,
    Leaving,
}

/// The greatest of each word tells whether all the fingerprints are equal, and which process is
/// the first in the greatest state.
fn ballot(communicator: &SimpleCommunicator, fingerprint: u64, state: State) -> [i64; 3] {
    let place = !communicator.rank().cast_unsigned();
    [fingerprint, !fingerprint, (state as u64) << 32 | u64::from(place)].map(u64::cast_signed)
}

/// Whether all have one fingerprint, and the greatest state with the first process that is in it.
pub fn vote(
    communicator: &SimpleCommunicator,
    fingerprint: u64,
    state: State,
) -> (bool, State, usize) {
    let (own, mut all) = (ballot(communicator, fingerprint, state), [0i64; 3]);
    // It must match a farewell, which cannot block.
    mpi::request::scope(|scope| {
        communicator
            .immediate_all_reduce_into(scope, &own[..], &mut all[..], SystemOperation::max())
            .wait_without_status()
    });
    let state = [State::Ready, State::Failed, State::Leaving][(all[2] >> 32) as usize];
    (all[0] == !all[1], state, !(all[2] as u32) as usize)
}

/// A last vote that the other processes have yet to meet.
struct Farewell {
    request: Option<Request<'static, [i64], StaticScope>>,
    _communicator: SimpleCommunicator,
}

// SAFETY: these are only handles, and only a thread that may call MPI uses them.
unsafe impl Send for Farewell {}

/// How many communicators this process has not left, and the farewells on the others.
static MEMBERSHIPS: Mutex<(usize, Vec<Farewell>)> = Mutex::new((0, Vec::new()));

pub fn join() {
    MEMBERSHIPS.lock().unwrap_or_else(PoisonError::into_inner).0 += 1;
}

/// Tells the others, unless they know of a loss already. It waits only when this process has left
/// every communicator, since they may be waiting for it on any.
pub fn leave(communicator: SimpleCommunicator, is_lost: bool) {
    let (count, farewells) = &mut *MEMBERSHIPS.lock().unwrap_or_else(PoisonError::into_inner);
    *count -= 1;
    if !is_lost {
        let [own, all] = Box::leak(Box::new([ballot(&communicator, 0, State::Leaving); 2]));
        let request = communicator.immediate_all_reduce_into(
            StaticScope,
            &own[..],
            &mut all[..],
            SystemOperation::max(),
        );
        farewells.push(Farewell { request: Some(request), _communicator: communicator });
    }
    farewells.retain_mut(|own| {
        own.request = own.request.take().and_then(|request| request.test().err());
        own.request.is_some()
    });
    if *count > 0 {
        return;
    }
    // The others may be in an MPI call of the program's own, where they would never hear.
    let (_until_done, done) = mpsc::channel::<()>();
    if std::thread::panicking() {
        _ = std::thread::Builder::new().spawn(move || {
            if done.recv_timeout(LAST_WORDS) == Err(RecvTimeoutError::Timeout) {
                std::process::abort();
            }
        });
    }
    for mut farewell in farewells.drain(..) {
        farewell.request.take().into_iter().for_each(Request::wait_without_status);
    }
}
