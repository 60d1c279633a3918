//! A tensor whose types are erased, such as a block's result.

use std::marker::PhantomData;

use indicial_compiler::element_count;
use indicial_ir::ElementType;
use indicial_ir::limits::RANK;
use ndarray::{Array, ArrayD};

use crate::arguments::Input;
use crate::device::{Buffer, misplaced, transfer};
use crate::error::{Result, expect};
use crate::memory::{Allocation, cannot_allocate};
use crate::{Device, Element, Shape, Tensor, shape};

/// Row-major elements, every one of which has been written.
pub struct Output(Place);

enum Place {
    Host { elements: Allocation, element: ElementType, sizes: [usize; RANK], rank: usize },
    Remote(Buffer),
}

impl Output {
    /// Room in main memory. It must not leave the runtime until it has been written.
    #[inline]
    pub(super) fn blank(name: &str, element: ElementType, shape: &[usize]) -> Result<Self> {
        let count = shape.iter().fold(1usize, |count, &size| count.wrapping_mul(size));
        let elements = Allocation::for_elements(element, count)
            .ok_or_else(|| cannot_allocate(name, shape, element))?;
        Ok(Self::on_host(elements, element, shape))
    }

    #[inline]
    fn on_host(elements: Allocation, element: ElementType, shape: &[usize]) -> Self {
        let sizes = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
        Self(Place::Host { elements, element, sizes, rank: shape.len() })
    }

    pub(crate) fn zeros(element: ElementType, shape: &[usize]) -> Result<Self> {
        let elements = element_count(shape).and_then(|count| Allocation::zeroed(element, count));
        let elements = elements.ok_or_else(|| cannot_allocate("a tensor", shape, element))?;
        Ok(Self::on_host(elements, element, shape))
    }

    /// Panics unless the input is row-major and in main memory.
    pub(crate) fn copy_of(input: &Input<'_>) -> Result<Self> {
        Self::end_to_end(std::slice::from_ref(input), input.shape())
    }

    /// The elements of each part in turn. Panics unless they have one type, fill the shape, and
    /// are row-major in main memory.
    pub(crate) fn end_to_end(parts: &[Input<'_>], shape: &[usize]) -> Result<Self> {
        let element = parts[0].element();
        let is_plain = |part: &Input<'_>| {
            part.element() == element && part.is_row_major() && part.remote().is_none()
        };
        assert!(parts.iter().all(is_plain), "each is contiguous");
        let copy = Self::blank("a tensor", element, shape)?;
        assert!(
            parts.iter().map(Input::count).sum::<usize>() == copy.input().count(),
            "they fill it"
        );
        let mut end = copy.input().start();
        for part in parts {
            let bytes = part.count() * element.bytes();
            // SAFETY: both have this many bytes, and nothing else refers to the copy.
            unsafe { end.copy_from_nonoverlapping(part.start(), bytes) };
            end = end.wrapping_add(bytes);
        }
        Ok(copy)
    }

    /// Borrows it as an operand.
    pub fn input(&self) -> Input<'_> {
        match &self.0 {
            // SAFETY: it has these elements.
            Place::Host { elements, element, sizes, rank } => unsafe {
                Input::row_major(elements.as_ptr(), *element, &sizes[..*rank], false)
            },
            Place::Remote(buffer) => Input::of_buffer(buffer),
        }
    }

    /// Borrows it as a target.
    pub fn input_mut(&mut self) -> Input<'_> {
        match &mut self.0 {
            // SAFETY: it has these elements, and nothing else borrows them.
            Place::Host { elements, element, sizes, rank } => unsafe {
                Input::row_major(elements.as_ptr(), *element, &sizes[..*rank], true)
            },
            Place::Remote(buffer) => Input::of_buffer_mut(buffer),
        }
    }

    /// Panics unless the `shape` has as many elements.
    pub(crate) fn reshaped(self, shape: &[usize]) -> Self {
        assert!(element_count(shape) == Some(self.input().count()), "it keeps its elements");
        match self.0 {
            Place::Host { elements, element, .. } => Self::on_host(elements, element, shape),
            Place::Remote(buffer) => Buffer { shape: shape.to_vec(), ..buffer }.into(),
        }
    }

    pub(crate) fn into_buffer(self) -> Buffer {
        let Place::Remote(buffer) = self.0 else { misplaced() };
        buffer
    }

    /// The first element of one that is in main memory.
    #[inline]
    pub(super) fn start(output: &Option<Self>) -> *mut u8 {
        match output {
            Some(Self(Place::Host { elements, .. })) => elements.as_ptr(),
            _ => std::ptr::null_mut(),
        }
    }

    /// Panics unless the types are the result's, which the macro's checks ensure.
    #[inline]
    pub fn into_tensor<S: Shape, T: Element, D: Device>(
        self,
        _: PhantomData<(S, T, D)>,
    ) -> Tensor<S, T, D> {
        let (elements, element, sizes, rank) = match self.0 {
            Place::Host { elements, element, sizes, rank } => (elements, element, sizes, rank),
            Place::Remote(buffer) => return expect(Tensor::of_buffer(buffer)),
        };
        assert!(
            element == T::ELEMENT_TYPE && rank == S::AXES.len(),
            "a result has the type that rustc inferred"
        );
        let shape = shape::dimension::<S::Ix>(&sizes[..S::AXES.len()]);
        // SAFETY: the type was just checked, `run` wrote every element, and it allocated as many
        // as these sizes have.
        Tensor::wrap(unsafe { Array::from_shape_vec_unchecked(shape, elements.into_vec()) })
    }

    /// The result in main memory, for callers that learn its type at run time.
    pub fn into_array<T: Element>(self) -> ArrayD<T> {
        match self.0 {
            Place::Host { elements, element, sizes, rank } => {
                assert!(element == T::ELEMENT_TYPE, "the result is `{element}`");
                // SAFETY: as in `into_tensor`.
                unsafe { Array::from_shape_vec_unchecked(&sizes[..rank], elements.into_vec()) }
            }
            Place::Remote(buffer) => {
                expect(transfer::copy(None, &Input::of_buffer(&buffer))).into_array()
            }
        }
    }
}

impl From<Buffer> for Output {
    fn from(buffer: Buffer) -> Self {
        Self(Place::Remote(buffer))
    }
}

#[cfg(feature = "mpi")]
impl Output {
    /// Takes over the memory of an array, unless that is not just its elements in row-major order.
    pub(crate) fn of_array<T: Element, I: ndarray::Dimension>(
        array: Array<T, I>,
    ) -> std::result::Result<Self, Array<T, I>> {
        if !array.is_standard_layout() {
            return Err(array);
        }
        let (shape, count) = (array.raw_dim(), array.len());
        let (mut elements, start) = array.into_raw_vec_and_offset();
        elements.drain(..start.unwrap_or(0));
        elements.truncate(count);
        Ok(Self::on_host(
            Allocation::of(elements.into_boxed_slice()),
            T::ELEMENT_TYPE,
            shape.slice(),
        ))
    }

    /// The start and the bytes of its elements. Panics unless they are in main memory.
    fn memory(&self) -> (*mut u8, usize) {
        let input = self.input();
        (input.start(), input.count() * input.element().bytes())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        let (start, bytes) = self.memory();
        // SAFETY: it owns so many, which have been written.
        unsafe { std::slice::from_raw_parts(start, bytes) }
    }

    /// # Safety
    ///
    /// They are left as elements of its type.
    pub(crate) unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        let (start, bytes) = self.memory();
        // SAFETY: it owns so many, and is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(start, bytes) }
    }

    /// Panics unless they have this type.
    pub(crate) fn elements<T: Element>(&self) -> &[T] {
        assert!(self.input().element() == T::ELEMENT_TYPE, "it has that type");
        // SAFETY: as was just checked.
        unsafe { std::slice::from_raw_parts(self.memory().0.cast(), self.input().count()) }
    }

    pub(crate) fn elements_mut<T: Element>(&mut self) -> &mut [T] {
        let count = self.elements::<T>().len();
        // SAFETY: it has so many of this type, and is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.memory().0.cast(), count) }
    }
}
