//! Memory between pages that fault, so that any access past it stops the test.

/// Zeroed bytes that touch a guard page at one end, on systems that have them.
pub struct Guarded {
    pub start: *mut u8,
    #[cfg(unix)]
    mapping: (*mut libc::c_void, usize),
    #[cfg(not(unix))]
    _words: Vec<u128>,
}

#[cfg(unix)]
impl Guarded {
    pub fn new(bytes: usize, guards_the_end: bool) -> Self {
        // SAFETY: these calls make a fresh mapping and change only its own pages.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let inner = bytes.max(1).next_multiple_of(page);
            let mapping = libc::mmap(
                std::ptr::null_mut(),
                inner + 2 * page,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANON,
                -1,
                0,
            );
            assert!(
                mapping != libc::MAP_FAILED
                    && libc::mprotect(
                        mapping.byte_add(page),
                        inner,
                        libc::PROT_READ | libc::PROT_WRITE
                    ) == 0
            );
            Self {
                start: mapping
                    .cast::<u8>()
                    .add(page + if guards_the_end { inner - bytes } else { 0 }),
                mapping: (mapping, inner + 2 * page),
            }
        }
    }
}

#[cfg(unix)]
impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: `new` made this mapping.
        unsafe { libc::munmap(self.mapping.0, self.mapping.1) };
    }
}

#[cfg(not(unix))]
impl Guarded {
    pub fn new(bytes: usize, _: bool) -> Self {
        let mut words = vec![0; bytes.div_ceil(16)];
        Self { start: words.as_mut_ptr().cast(), _words: words }
    }
}
