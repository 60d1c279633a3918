//! Counts the bytes that this process gives MPI to send, through MPI's profiling interface: these
//! functions stand in for the library's, which they then call under their other names.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request};

/// What has been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Of elements.
    pub bytes: usize,
    pub messages: usize,
    pub all_reduces: usize,
    pub gathers: usize,
    /// All-reduces of three words, by which the processes agree to go on.
    pub agreements: usize,
}

static BYTES: AtomicUsize = AtomicUsize::new(0);
static MESSAGES: AtomicUsize = AtomicUsize::new(0);
static ALL_REDUCES: AtomicUsize = AtomicUsize::new(0);
static GATHERS: AtomicUsize = AtomicUsize::new(0);
static AGREEMENTS: AtomicUsize = AtomicUsize::new(0);

/// What `run` gives, and what it sends.
pub fn counted<R>(run: impl FnOnce() -> R) -> (R, Traffic) {
    let all = [&BYTES, &MESSAGES, &ALL_REDUCES, &GATHERS, &AGREEMENTS];
    all.iter().for_each(|count| count.store(0, Relaxed));
    let value = run();
    let [bytes, messages, all_reduces, gathers, agreements] = all.map(|count| count.load(Relaxed));
    (value, Traffic { bytes, messages, all_reduces, gathers, agreements })
}

fn note(calls: &AtomicUsize, count: c_int, datatype: MPI_Datatype) {
    let mut size = 0;
    // SAFETY: the caller is about to give MPI the same datatype.
    unsafe { ffi::MPI_Type_size(datatype, &mut size) };
    BYTES.fetch_add(count as usize * size as usize, Relaxed);
    calls.fetch_add(1, Relaxed);
}

macro_rules! stand_ins {
    ($($name:ident for $real:ident($($argument:ident: $ty:ty),*) $note:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> c_int {
            $note
            // SAFETY: the arguments are the caller's, for the same function.
            unsafe { ffi::$real($($argument),*) }
        }
    )*};
}

stand_ins! {
    MPI_Isend for PMPI_Isend(
        from: *const c_void, count: c_int, datatype: MPI_Datatype,
        peer: c_int, tag: c_int, communicator: MPI_Comm, request: *mut MPI_Request
    ) {
        note(&MESSAGES, count, datatype);
    }
    MPI_Allreduce for PMPI_Allreduce(
        from: *const c_void, to: *mut c_void, count: c_int, datatype: MPI_Datatype,
        operation: MPI_Op, communicator: MPI_Comm
    ) {
        note(&ALL_REDUCES, count, datatype);
    }
    MPI_Iallreduce for PMPI_Iallreduce(
        from: *const c_void, to: *mut c_void, count: c_int, datatype: MPI_Datatype,
        operation: MPI_Op, communicator: MPI_Comm, request: *mut MPI_Request
    ) {
        assert_eq!(count, 3, "only an agreement is started like this");
        AGREEMENTS.fetch_add(1, Relaxed);
    }
    MPI_Allgatherv for PMPI_Allgatherv(
        from: *const c_void, count: c_int, datatype: MPI_Datatype, to: *mut c_void,
        counts: *const c_int, starts: *const c_int, wanted: MPI_Datatype, communicator: MPI_Comm
    ) {
        note(&GATHERS, count, datatype);
    }
}
