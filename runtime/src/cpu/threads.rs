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

/// The latest job from outside any pool, and how many have been posted.
static POSTED: Mutex<Option<Arc<Job>>> = Mutex::new(None);
static POSTS: AtomicUsize = AtomicUsize::new(0);
/// The helpers of the global pool that are watching for a post, working on one, or on their way.
static AWAKE: AtomicUsize = AtomicUsize::new(0);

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
        for _ in 1..workers {
            let job = job.clone();
            rayon::spawn(move || job.help());
        }
    } else {
        *lock(&POSTED) = Some(job.clone());
        POSTS.fetch_add(1, Ordering::SeqCst);
        while AWAKE
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |awake| {
                (awake + 1 < workers).then_some(awake + 1)
            })
            .is_ok()
        {
            rayon::spawn(linger);
        }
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
    let mut seen = POSTS.load(Ordering::SeqCst);
    for _ in 0..MOST_JOBS {
        let job = lock(&POSTED).clone();
        job.inspect(|job| job.help());
        let since = Instant::now();
        while POSTS.load(Ordering::SeqCst) == seen && since.elapsed() < LINGER {
            (0..8).for_each(|_| std::hint::spin_loop());
        }
        if std::mem::replace(&mut seen, POSTS.load(Ordering::SeqCst)) == seen {
            break;
        }
    }
    AWAKE.fetch_sub(1, Ordering::SeqCst);
    // A job posted just now counted on us.
    let job = lock(&POSTED).clone();
    job.inspect(|job| job.help());
}
