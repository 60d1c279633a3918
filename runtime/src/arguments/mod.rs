//! What a call site passes, with its types erased.
//!
//! The constructors here are the boundary of the unsafe code. They guarantee that:
//!
//! 1. every in-range position of an [`Input`] is an initialised element of its type, in its
//!    buffer if it has one and else in main memory;
//! 2. a writable input's elements are distinct, and borrowed by nothing else;
//! 3. a [`Callee`] takes and gives the types that it lists.

mod layout;

use std::marker::PhantomData;

use indicial_compiler::{Bound, OperandType, Signature, Source};
use indicial_ir::limits::RANK;
use indicial_ir::{ElementType, Extent};
use ndarray::{ArrayRef, Dimension};
use smallvec::SmallVec;

pub(crate) use self::layout::Layout;
use crate::callee::Callee;
use crate::device::{Buffer, Destination, Remote};
use crate::error::Result;
use crate::{Element, Error};

/// The arguments of one call.
pub struct Arguments<'a> {
    /// Tensors and scalars, as the block numbers them.
    pub operands: &'a [Input<'a>],
    /// What `Type::Given` refers to.
    pub types: &'a [ElementType],
    /// What `Size::Dim` refers to.
    pub dims: &'a [Option<usize>],
    /// What `Op::Call` refers to.
    pub callees: &'a [Callee<'a>],
    /// Where the first results go. Any others may go anywhere.
    pub results: &'a [Destination<'a>],
}

impl<'a> Arguments<'a> {
    /// For a block that needs nothing else.
    pub fn of(operands: &'a [Input<'a>]) -> Self {
        Self { operands, types: &[], dims: &[], callees: &[], results: &[] }
    }
}

impl Arguments<'_> {
    #[inline(always)]
    pub(crate) fn are_in_main_memory(&self) -> bool {
        self.operands.iter().all(|operand| operand.buffer.is_none())
    }

    /// For an error that comes before a call has begun. On a cluster, the other processes get it too.
    #[cold]
    pub(crate) fn refuse(&self, error: Error) -> Error {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = self.operands.iter().find_map(|input| input.remote()?.cluster()) {
            return cluster.share(error);
        }
        error
    }

    /// Shows `then` a block bound to these arguments, unless they break one of its rules.
    pub(crate) fn bound<R>(
        &self,
        source: &Source,
        then: impl FnOnce(Bound<'_>) -> Result<R>,
    ) -> Result<R> {
        let operands = self.operands.iter().map(|input| OperandType {
            element: input.element,
            rank: input.rank,
            shape: input.shape(),
            strides: input.strides(),
            is_writable: input.writable,
            same_as: None,
            integer: input.integer(),
        });
        let mut operands: SmallVec<[_; 8]> = operands.collect();
        for &(later, first) in &source.namesakes {
            operands[later].same_as =
                self.operands[later].is_same(&self.operands[first]).then_some(first);
        }
        let callees: SmallVec<[_; 2]> = self.callees.iter().map(Callee::signature).collect();
        let signature = Signature {
            operands: &operands,
            types: self.types,
            dims: self.dims,
            callees: &callees,
        };
        then(Bound::new(source, signature).map_err(Error::new)?)
    }
}

/// A borrowed strided array.
pub struct Input<'a> {
    /// With a buffer, this is no pointer: its address counts the elements before the first.
    start: *mut u8,
    buffer: Option<&'a Buffer>,
    element: ElementType,
    writable: bool,
    /// Above `RANK` the sizes are not kept; no block has such an operand.
    rank: usize,
    shape: [usize; RANK],
    /// In elements.
    strides: [isize; RANK],
    borrow: PhantomData<&'a ()>,
}

// SAFETY: it stands for a `&` or a `&mut` of elements, which are `Send` and `Sync`. It is not
// itself `Sync`, because a block writes through a shared reference to it.
unsafe impl Send for Input<'_> {}

impl<'a> Input<'a> {
    /// # Safety
    ///
    /// The arguments uphold invariants 1 and 2 for `'a`.
    #[inline(always)]
    unsafe fn new<T: Element>(
        start: *const T,
        shape: &[usize],
        strides: &[isize],
        writable: bool,
    ) -> Self {
        let (element, rank) = (T::ELEMENT_TYPE, shape.len());
        let mut input = Self {
            start: start.cast_mut().cast(),
            buffer: None,
            element,
            writable,
            rank,
            shape: [0; RANK],
            strides: [0; RANK],
            borrow: PhantomData,
        };
        if rank <= RANK {
            input.shape[..rank].copy_from_slice(shape);
            input.strides[..rank].copy_from_slice(strides);
        }
        input
    }

    /// Borrows an array.
    #[inline(always)]
    pub fn of_array<T: Element, I: Dimension>(array: &'a ArrayRef<T, I>) -> Self {
        // SAFETY: ndarray upholds invariant 1.
        unsafe { Self::new(array.as_ptr(), array.shape(), array.strides(), false) }
    }

    /// Borrows what a view borrows.
    #[inline(always)]
    pub fn of_view<T: Element, I: Dimension>(view: &ndarray::ArrayView<'a, T, I>) -> Self {
        // SAFETY: ndarray upholds invariant 1 for as long as the view could live.
        unsafe { Self::new(view.as_ptr(), view.shape(), view.strides(), false) }
    }

    /// Borrows an array for writing.
    #[inline(always)]
    pub fn of_array_mut<T: Element, I: Dimension>(array: &'a mut ArrayRef<T, I>) -> Self {
        // SAFETY: ndarray upholds invariant 1, and invariant 2 for a mutable reference.
        unsafe { Self::new(array.as_mut_ptr(), array.shape(), array.strides(), true) }
    }

    /// Row-major elements. Panics unless there are as many as `shape` has.
    #[inline(always)]
    pub fn of_slice<T: Element, const N: usize>(elements: &'a [T], shape: [usize; N]) -> Self {
        // SAFETY: `row_major` checks that the strides stay inside the slice.
        unsafe { Self::new(elements.as_ptr(), &shape, &row_major(shape, elements.len()), false) }
    }

    /// Likewise, for writing.
    #[inline(always)]
    pub fn of_slice_mut<T: Element, const N: usize>(
        elements: &'a mut [T],
        shape: [usize; N],
    ) -> Self {
        // SAFETY: `row_major` checks that the strides stay inside the slice, and none repeats.
        unsafe { Self::new(elements.as_mut_ptr(), &shape, &row_major(shape, elements.len()), true) }
    }

    /// Borrows a whole buffer.
    pub(crate) fn of_buffer(buffer: &'a Buffer) -> Self {
        // SAFETY: a buffer is row-major, and with one the pointer is not used.
        let whole =
            unsafe { Self::row_major(std::ptr::null_mut(), buffer.element, &buffer.shape, false) };
        Self { buffer: Some(buffer), ..whole }
    }

    /// # Safety
    ///
    /// Row-major elements at `start` uphold invariants 1 and 2 for `'a`.
    pub(crate) unsafe fn row_major(
        start: *mut u8,
        element: ElementType,
        sizes: &[usize],
        writable: bool,
    ) -> Self {
        let (mut shape, mut strides, mut inner) = ([0; RANK], [0; RANK], 1usize);
        for (axis, &size) in sizes.iter().enumerate().rev() {
            (shape[axis], strides[axis]) = (size, inner as isize);
            inner = inner.wrapping_mul(size);
        }
        Self {
            start,
            buffer: None,
            element,
            writable,
            rank: sizes.len(),
            shape,
            strides,
            borrow: PhantomData,
        }
    }

    /// Borrows a whole buffer for writing.
    pub(crate) fn of_buffer_mut(buffer: &'a mut Buffer) -> Self {
        Self { writable: true, ..Self::of_buffer(buffer) }
    }

    /// `within_buffer`, for the tests of strided targets.
    ///
    /// # Safety
    ///
    /// If a block writes to it, its elements are distinct.
    pub unsafe fn restrided(self, offset: usize, shape: &[usize], strides: &[isize]) -> Self {
        self.within_buffer(offset, shape, strides)
    }

    /// Other elements of the same buffer. Panics unless there is one and they are inside it.
    pub(crate) fn within_buffer(self, offset: usize, shape: &[usize], strides: &[isize]) -> Self {
        let count = self.buffer.expect("it is on a GPU or a tape").shape.iter().product();
        Self { start: std::ptr::null_mut(), ..self }.moved(count, offset, shape, strides)
    }

    /// Whether both read the same elements.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        !(self.writable || other.writable)
            && self.starts_with(other)
            && (self.element, self.shape(), self.strides())
                == (other.element, other.shape(), other.strides())
    }

    /// Whether both have their first elements in one place.
    #[inline(always)]
    pub(crate) fn starts_with(&self, other: &Self) -> bool {
        let place = |input: &Self| (input.start, input.buffer.map(std::ptr::from_ref));
        place(self) == place(other)
    }

    /// A second, read-only description. Panics if this one is writable.
    #[inline]
    pub fn reborrow(&self) -> Self {
        assert!(!self.writable, "a writable operand cannot be shared");
        Self { ..*self }
    }

    /// Its first element in main memory. Panics if it is in a buffer.
    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        assert!(self.buffer.is_none(), "the CPU reads only main memory");
        self.start
    }

    #[inline(always)]
    pub(crate) fn buffer(&self) -> Option<&'a Buffer> {
        self.buffer
    }

    #[inline(always)]
    pub(crate) fn remote(&self) -> Option<&'a Remote> {
        self.buffer.map(|buffer| &buffer.remote)
    }

    /// How many elements of its buffer come before its first.
    #[inline(always)]
    pub(crate) fn offset(&self) -> usize {
        self.buffer.map_or(0, |_| self.start.addr())
    }

    #[inline(always)]
    pub(crate) fn element(&self) -> ElementType {
        self.element
    }

    #[inline(always)]
    pub(crate) fn is_writable(&self) -> bool {
        self.writable
    }

    #[inline(always)]
    pub(crate) fn rank(&self) -> usize {
        self.rank
    }

    #[inline(always)]
    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape[..self.rank.min(RANK)]
    }

    #[inline(always)]
    pub(crate) fn strides(&self) -> &[isize] {
        &self.strides[..self.rank.min(RANK)]
    }

    /// Its value, if it is an integer of rank 0.
    pub(crate) fn integer(&self) -> Extent {
        if self.rank != 0 || self.buffer.is_some() || self.element.integer_range().is_none() {
            return Extent::Absent;
        }
        // SAFETY: by invariant 1, a rank-0 input has one element.
        Extent::Known(unsafe { read_integer(self.element, self.start) })
    }
}

#[inline(always)]
fn row_major<const N: usize>(shape: [usize; N], count: usize) -> [isize; N] {
    let mut strides = [0; N];
    let mut inner = 1usize;
    for axis in (0..N).rev() {
        strides[axis] = inner as isize;
        inner = inner.saturating_mul(shape[axis]);
    }
    assert!(inner == count, "the shape must cover the slice");
    strides
}

/// # Safety
///
/// `at` points to a value of the integer type `element`.
#[inline]
pub(crate) unsafe fn read_integer(element: ElementType, at: *const u8) -> i128 {
    // SAFETY: each arm reads the type that the caller names.
    unsafe {
        match element {
            ElementType::I8 => at.cast::<i8>().read().into(),
            ElementType::U8 => at.read().into(),
            ElementType::I16 => at.cast::<i16>().read().into(),
            ElementType::U16 => at.cast::<u16>().read().into(),
            ElementType::I32 => at.cast::<i32>().read().into(),
            ElementType::U32 => at.cast::<u32>().read().into(),
            ElementType::I64 => at.cast::<i64>().read().into(),
            ElementType::U64 => at.cast::<u64>().read().into(),
            ElementType::Usize => at.cast::<usize>().read() as i128,
            _ => unreachable!("`{element}` is not an integer"),
        }
    }
}
