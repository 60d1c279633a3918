//! Room on the stack for the compiler, whose passes recurse as deep as a block's expressions.

use indicial_compiler::Source;

/// Twice what the passes take in a dev build: at the least, and for each level of a block.
const BASE_BYTES: usize = 96 << 10;
const BYTES_PER_LEVEL: usize = 8 << 10;
/// What a caller is taken to have left where that cannot be found out.
const ASSUMED_BYTES: usize = 256 << 10;

/// Runs `compile` on a thread of its own if the caller's stack may be too small for the block.
/// That can cost more than compiling does.
pub(crate) fn with_room_for<R: Send>(source: &Source, compile: impl Fn() -> R + Sync) -> R {
    let needed = BASE_BYTES + source.depth.min(1 << 15) * BYTES_PER_LEVEL;
    if needed <= remaining_bytes().unwrap_or(ASSUMED_BYTES) {
        return compile();
    }
    let builder = std::thread::Builder::new().stack_size(needed + ASSUMED_BYTES);
    std::thread::scope(|scope| match builder.spawn_scoped(scope, &compile) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        // The platform has no threads, or none to spare.
        Err(_) => compile(),
    })
}

/// None in a coroutine, whose stack is not its thread's.
#[cfg(all(target_os = "linux", not(miri)))]
fn remaining_bytes() -> Option<usize> {
    thread_local! {
        static STACK: Option<(usize, usize)> = thread_stack();
    }
    let (lowest, bytes) = STACK.try_with(|stack| *stack).ok()??;
    (&raw const bytes).addr().checked_sub(lowest).filter(|&remaining| remaining < bytes)
}

/// Its lowest address, and its size.
#[cfg(all(target_os = "linux", not(miri)))]
fn thread_stack() -> Option<(usize, usize)> {
    let (mut attributes, mut lowest, mut bytes) =
        (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they are filled in, and are then destroyed.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        let status =
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut lowest, &raw mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        (status == 0).then_some((lowest.addr(), bytes))
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn remaining_bytes() -> Option<usize> {
    None
}
