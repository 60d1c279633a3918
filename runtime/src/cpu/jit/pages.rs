//! The constants of a function, and the pages that it runs from.

use memmap2::{Mmap, MmapMut};

/// The constants come first, so that their addresses are known while encoding.
pub const POOL_BYTES: usize = 3072;

#[derive(Default)]
pub struct Pool(Vec<u8>);

impl Pool {
    /// Where these bytes are, aligned to their number.
    pub fn offset(&mut self, bytes: &[u8]) -> usize {
        let known = self.0.chunks(bytes.len()).position(|known| known == bytes);
        known.map(|found| found * bytes.len()).unwrap_or_else(|| {
            let at = self.0.len().next_multiple_of(bytes.len());
            self.0.resize(at, 0);
            self.0.extend_from_slice(bytes);
            at
        })
    }
}

/// A function in pages that are executable and no longer writable. Dropping it unmaps them.
pub struct Executable(Mmap);

impl Executable {
    /// Gives nothing if the pool is overfull, or the system refuses executable memory.
    pub fn new(Pool(constants): &Pool, code: &[u8]) -> Option<Self> {
        let mut pages = MmapMut::map_anon(POOL_BYTES + code.len()).ok()?;
        pages[..POOL_BYTES].get_mut(..constants.len())?.copy_from_slice(constants);
        pages[POOL_BYTES..].copy_from_slice(code);
        let pages = pages.make_exec().ok()?;
        #[cfg(target_arch = "aarch64")]
        invalidate(&pages);
        Some(Self(pages))
    }

    pub fn entry(&self) -> *const u8 {
        self.0[POOL_BYTES..].as_ptr()
    }
}

/// Whether the system lets pages be made executable.
pub fn are_executable() -> bool {
    Executable::new(&Pool::default(), &[]).is_some()
}

/// Arm's instruction caches do not follow stores.
#[cfg(target_arch = "aarch64")]
fn invalidate(code: &[u8]) {
    unsafe extern "C" {
        #[cfg(target_vendor = "apple")]
        fn sys_icache_invalidate(start: *const u8, bytes: usize);
        #[cfg(not(target_vendor = "apple"))]
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    // SAFETY: the range is mapped, and neither function changes it.
    unsafe {
        #[cfg(target_vendor = "apple")]
        sys_icache_invalidate(code.as_ptr(), code.len());
        #[cfg(not(target_vendor = "apple"))]
        __clear_cache(code.as_ptr(), code.as_ptr_range().end);
    }
}

/// Lets this thread run code that another has written, by dropping what it has fetched ahead.
#[inline]
pub fn synchronise() {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier changes no state.
    unsafe {
        std::arch::asm!("isb", options(nostack, preserves_flags))
    };
}
