//! Allocation that fails with an error: results, and reusable working memory.

mod spare;

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, PoisonError};

use indicial_compiler::cpu::program::ALIGN;
use indicial_compiler::element_count;
use indicial_ir::ElementType;

use crate::element::with_element;
use crate::error::Result;
use crate::{Element, Error};

/// Memory from the global allocator.
pub(crate) struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
    /// Whether it joins the spare ones when it is dropped.
    is_recycled: bool,
}

// SAFETY: it owns its bytes, as a `Box` would.
unsafe impl Send for Allocation {}
// SAFETY: likewise.
unsafe impl Sync for Allocation {}

impl Allocation {
    #[inline]
    fn new(layout: Layout, zeroed: bool) -> Option<Self> {
        let start = match (layout.size(), zeroed) {
            (0, _) => ptr::without_provenance_mut(layout.align()),
            // SAFETY: the size is not zero.
            (_, true) => unsafe { alloc::alloc_zeroed(layout) },
            // SAFETY: the size is not zero.
            (_, false) => unsafe { alloc::alloc(layout) },
        };
        let start = NonNull::new(start)?;
        advise_huge_pages(start.as_ptr(), layout.size());
        Some(Self { start, layout, is_recycled: false })
    }

    /// Uninitialised room for `count` elements, laid out as a `Vec` would be.
    #[inline]
    pub fn for_elements(element: ElementType, count: usize) -> Option<Self> {
        let layout = with_element!(element, T => Layout::array::<T>(count)).ok()?;
        if !spare::SIZES.contains(&layout.size()) {
            return Self::new(layout, false);
        }
        let mut allocation = spare::take(layout).or_else(|| Self::new(layout, false))?;
        allocation.is_recycled = true;
        Some(allocation)
    }

    /// Likewise, with every element 0.
    pub fn zeroed(element: ElementType, count: usize) -> Option<Self> {
        Self::new(with_element!(element, T => Layout::array::<T>(count)).ok()?, true)
    }

    /// Takes over some elements, which are then as from `for_elements`.
    #[cfg(feature = "mpi")]
    pub fn of<T: Element>(elements: Box<[T]>) -> Self {
        let layout = Layout::for_value(&*elements);
        Self { start: NonNull::from(Box::leak(elements)).cast(), layout, is_recycled: false }
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// # Safety
    ///
    /// It came from `for_elements` with the type of `T`, and every element has been written.
    #[inline]
    pub unsafe fn into_vec<T: Element>(self) -> Vec<T> {
        let this = ManuallyDrop::new(self);
        if this.is_recycled {
            spare::note_departure(this.layout.size());
        }
        let count = this.layout.size() / size_of::<T>();
        // SAFETY: the layout is that of `count` elements, which the caller has initialised.
        unsafe { Vec::from_raw_parts(this.as_ptr().cast(), count, count) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.is_recycled {
            spare::keep(Self { is_recycled: false, ..*self });
        } else if self.layout.size() != 0 {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.as_ptr(), self.layout) }
        }
    }
}

/// Faulting in 4 KB pages costs more than most kernels do.
#[inline]
fn advise_huge_pages(start: *mut u8, bytes: usize) {
    #[cfg(all(target_os = "linux", not(miri)))]
    if bytes >= 2 * indicial_compiler::cpu::program::HUGE_PAGE {
        const PAGE: usize = 4096;
        let skipped = start.align_offset(PAGE);
        // SAFETY: the range is inside the allocation, and the advice does not change its contents.
        unsafe {
            libc::madvise(
                start.add(skipped).cast(),
                (bytes - skipped) / PAGE * PAGE,
                libc::MADV_HUGEPAGE,
            )
        };
    }
    let _ = (start, bytes);
}

pub(crate) fn cannot_allocate(what: &str, sizes: &[usize], element: ElementType) -> Error {
    Error::new(indicial_compiler::Error::cannot_allocate(what, sizes, element))
}

/// An empty vector with room for a tensor of these sizes, and the number of its elements.
pub(crate) fn reserve<T: Element>(sizes: &[usize]) -> Result<(Vec<T>, usize)> {
    let mut elements = Vec::<T>::new();
    let count = element_count(sizes).filter(|&count| elements.try_reserve_exact(count).is_ok());
    let count = count.ok_or_else(|| cannot_allocate("a tensor", sizes, T::ELEMENT_TYPE))?;
    advise_huge_pages(elements.as_mut_ptr().cast(), count * size_of::<T>());
    Ok((elements, count))
}

/// The elements of a tensor of zeros. A large one takes no memory until it is written.
pub(crate) fn zeros<T: Element>(sizes: &[usize]) -> Result<Vec<T>> {
    let zeroed = element_count(sizes).and_then(|count| Allocation::zeroed(T::ELEMENT_TYPE, count));
    let zeroed = zeroed.ok_or_else(|| cannot_allocate("a tensor", sizes, T::ELEMENT_TYPE))?;
    // SAFETY: the layout is that of `for_elements`, and zero bytes are every element type's zero.
    Ok(unsafe { zeroed.into_vec() })
}

/// The most that a thread keeps between blocks.
const KEPT_BYTES: usize = 64 << 20;

thread_local! {
    static KEPT: RefCell<Option<Allocation>> = const { RefCell::new(None) };
}

/// One workspace that is too large for that, as a model's may be, for whichever thread next needs one.
static KEPT_LARGE: Mutex<Option<Allocation>> = Mutex::new(None);

fn swap_large(other: Option<Allocation>) -> Option<Allocation> {
    std::mem::replace(&mut KEPT_LARGE.lock().unwrap_or_else(PoisonError::into_inner), other)
}

/// Aligned, initialised memory with arbitrary contents, which returns to its thread when dropped.
pub(crate) struct Workspace(Option<Allocation>);

impl Workspace {
    #[inline]
    pub fn take(bytes: usize) -> Option<Self> {
        if bytes == 0 {
            return Some(Self(None));
        }
        let padded = bytes.checked_add(ALIGN)?;
        let roomy = padded.checked_add(padded / 8)?;
        let kept = if roomy > KEPT_BYTES {
            swap_large(None)
        } else {
            KEPT.try_with(RefCell::take).ok().flatten()
        };
        let kept = kept.filter(|kept| kept.layout.size() >= padded);
        // Aligning by hand lets the allocator hand out fresh zero pages without touching them.
        let fresh = || Allocation::new(Layout::from_size_align(roomy, 1).ok()?, true);
        kept.or_else(fresh).map(|allocation| Self(Some(allocation)))
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        let start = self.0.as_ref().map_or(ptr::null_mut(), Allocation::as_ptr);
        start.map_addr(|address| address.next_multiple_of(ALIGN))
    }
}

impl Drop for Workspace {
    #[inline]
    fn drop(&mut self) {
        let Some(allocation) = self.0.take() else { return };
        if allocation.layout.size() <= KEPT_BYTES {
            // The thread may be exiting, in which case the memory is simply freed.
            let _ = KEPT.try_with(|kept| kept.replace(Some(allocation)));
        } else if spare::SIZES.contains(&allocation.layout.size()) {
            swap_large(Some(allocation));
        }
    }
}
