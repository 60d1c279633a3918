//! Runs one job on the calling thread and on helpers from rayon's pool.
//!
//! Waking a sleeping thread takes longer than many kernels do, so the caller starts at once and
//! never waits for a helper that has not begun. Outside a user's pool, a helper also lingers for a
//! moment after its job, so that the next kernel finds it awake.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const LINGER: Duration = Duration::from_micros(200);

/// Where callers outside any pool post their jobs, for helpers from the global pool.
static GLOBAL: Board = Board::new();

thread_local! {
    /// Where this thread of a pool posts its jobs, for helpers from the same pool.
    static OWN: Arc<Board> = Arc::new(Board::new());
}

/// Helpers are sent to a board and not to a job. In a busy pool they may arrive thousands of jobs
/// later, and one sent for each job would pile up in rayon's queue.
struct Board {
    latest: Mutex<Option<Arc<Job>>>,
    posts: AtomicUsize,
    /// The helpers that are on their way, or that will look again before they leave.
    expected: AtomicUsize,
}

impl Board {
    const fn new() -> Self {
        Self { latest: Mutex::new(None), posts: AtomicUsize::new(0), expected: AtomicUsize::new(0) }
    }

    /// Posts a job, and calls `send` for each helper that it still lacks.
    fn post(&self, job: &Arc<Job>, send: impl Fn()) {
        *lock(&self.latest) = Some(job.clone());
        self.posts.fetch_add(1, Ordering::SeqCst);
        let expected = self.expected.fetch_max(job.workers - 1, Ordering::SeqCst);
        (expected..job.workers - 1).for_each(|_| send());
    }

    fn help(&self) {
        let job = lock(&self.latest).clone();
        job.inspect(|job| job.help());
    }

    /// A job that was posted before this call counted on the caller.
    fn help_and_leave(&self) {
        self.expected.fetch_sub(1, Ordering::SeqCst);
        self.help();
    }
}

type Work<'a> = dyn Fn(usize) + Sync + 'a;

struct Job {
    /// Valid until the job is closed and its helpers have left.
    work: *const Work<'static>,
    workers: usize,
    /// The number for the next helper; `workers` or more once the job is closed.
    next: AtomicUsize,
    finished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `work` points to a `Sync` function.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Job {
    fn help(&self) {
        let worker = self.next.fetch_add(1, Ordering::AcqRel);
        if worker < self.workers {
            // SAFETY: we took a number before the job closed, so its caller waits for `finished`.
            let work = unsafe { &*self.work };
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| work(worker))) {
                *lock(&self.panic) = Some(payload);
            }
            self.finished.fetch_add(1, Ordering::Release);
        }
    }
}

/// Calls `work(0)` here, and `work(n)` for as many `n` in `1..workers` as helpers arrive in time.
/// A panic in any call continues here, after all have ended.
pub fn share(workers: usize, work: &Work<'_>) {
    // SAFETY: only the lifetime changes, and no helper uses the pointer after we return.
    let erased = unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) };
    let job = Arc::new(Job {
        work: erased,
        workers,
        next: AtomicUsize::new(1),
        finished: AtomicUsize::new(1),
        panic: Mutex::new(None),
    });
    if rayon::current_thread_index().is_some() {
        // A thread that is exiting has no board, and works alone.
        let _ = OWN.try_with(|board| {
            board.post(&job, || {
                let board = board.clone();
                rayon::spawn(move || board.help_and_leave());
            });
        });
    } else {
        GLOBAL.post(&job, || rayon::spawn(linger));
    }

    let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(0)));
    let started = job.next.swap(workers, Ordering::AcqRel).min(workers);
    let mut spins = 0u32;
    while job.finished.load(Ordering::Acquire) < started {
        spins = spins.saturating_add(1);
        if spins < 1 << 12 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
    let helpers = lock(&job.panic).take();
    if let Some(payload) = outcome.err().or(helpers) {
        panic::resume_unwind(payload);
    }
}

/// Helps with each posted job until none comes for a while.
fn linger() {
    // The pool's other work must not wait for a long run of our kernels.
    const MOST_JOBS: usize = 256;
    let posts = || GLOBAL.posts.load(Ordering::SeqCst);
    let mut seen = posts();
    for _ in 0..MOST_JOBS {
        GLOBAL.help();
        let since = Instant::now();
        while posts() == seen && since.elapsed() < LINGER {
            (0..8).for_each(|_| std::hint::spin_loop());
        }
        if std::mem::replace(&mut seen, posts()) == seen {
            break;
        }
    }
    GLOBAL.help_and_leave();
}
