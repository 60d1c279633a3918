//! Room on the stack for the compiler, whose passes recurse as deep as a block's expressions.

use indicial_compiler::Source;

/// Up to this depth, the passes fit a thread with a 128 kB stack, even in a dev build.
const SHALLOW: usize = 12;
const BASE_BYTES: usize = 1 << 20;
const BYTES_PER_LEVEL: usize = 32 << 10;

/// Runs `compile` on a thread of its own if the block is deep. The caller's may have any stack.
pub(crate) fn with_room_for<R: Send>(source: &Source, compile: impl Fn() -> R + Sync) -> R {
    if source.depth <= SHALLOW {
        return compile();
    }
    let builder = std::thread::Builder::new()
        .stack_size(BASE_BYTES + source.depth.min(1 << 13) * BYTES_PER_LEVEL);
    std::thread::scope(|scope| match builder.spawn_scoped(scope, &compile) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        // The platform has no threads, or none to spare.
        Err(_) => compile(),
    })
}
