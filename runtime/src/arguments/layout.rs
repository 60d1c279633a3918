//! Other arrangements of an input's elements.

use indicial_ir::ElementType;
use indicial_ir::limits::RANK;
use smallvec::SmallVec;

use super::Input;

/// It is large and aligned enough for an element of any type.
static ZERO: [u64; 2] = [0; 2];

/// Where the elements of a view are among row-major ones.
#[derive(Clone)]
pub(crate) struct Layout {
    pub element: ElementType,
    pub offset: usize,
    pub shape: SmallVec<[usize; 4]>,
    pub strides: SmallVec<[isize; 4]>,
}

impl Layout {
    /// Zeros of this type and shape, which take no memory.
    pub fn zeros(&self) -> Input<'static> {
        // SAFETY: it has one element, which is not written.
        let zero =
            unsafe { Input::row_major(ZERO.as_ptr().cast_mut().cast(), self.element, &[], false) };
        zero.moved(1, 0, &self.shape, &[0; RANK][..self.shape.len()])
    }
}

impl Input<'_> {
    pub(crate) fn layout(&self) -> Layout {
        let (shape, strides) =
            (SmallVec::from_slice(self.shape()), SmallVec::from_slice(self.strides()));
        Layout { element: self.element, offset: self.offset(), shape, strides }
    }

    pub(crate) fn count(&self) -> usize {
        self.shape().iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// Whether its elements are contiguous and in order.
    pub(crate) fn is_row_major(&self) -> bool {
        let mut inner = 1usize;
        let mut axes = self.shape().iter().zip(self.strides()).rev();
        self.rank <= RANK
            && axes.all(|(&size, &stride)| {
                let fits = size == 1 || stride.cast_unsigned() == inner;
                inner = inner.wrapping_mul(size);
                fits
            })
    }

    /// Whether it is the whole of a buffer, in order, whatever its shape.
    pub(crate) fn fills_buffer(&self) -> bool {
        self.is_row_major()
            && self
                .buffer
                .is_some_and(|buffer| buffer.shape.iter().product::<usize>() == self.count())
    }

    /// A view, for reading, of one that is row-major. Panics unless it stays inside.
    pub(crate) fn viewed(self, offset: usize, shape: &[usize], strides: &[isize]) -> Self {
        let count = self.count();
        assert!(count == 0 || self.is_row_major(), "only whole tensors are viewed");
        Self { writable: false, ..self }.moved(count, offset, shape, strides)
    }

    /// One that is row-major, with another shape of as many elements.
    pub(crate) fn reshaped(self, shape: &[usize]) -> Self {
        // SAFETY: it is checked to have the same elements, each once.
        let other = unsafe { Self::row_major(self.start, self.element, shape, self.writable) };
        assert!(
            self.count() == other.count() && (self.count() == 0 || self.is_row_major()),
            "it keeps its elements"
        );
        Self { buffer: self.buffer, ..other }
    }

    /// The part of one that is row-major that has this `shape` and begins at `start` along `axis`.
    /// It moves `start` past that part.
    pub(crate) fn slab(self, axis: usize, start: &mut usize, shape: &[usize]) -> Self {
        let (count, strides) = (self.count(), self.strides);
        let is_inside =
            |own: usize| shape[own] + if own == axis { *start } else { 0 } <= self.shape[own];
        assert!(
            (count == 0 || self.is_row_major())
                && shape.len() == self.rank
                && (0..self.rank).all(is_inside),
            "a part is inside the whole"
        );
        let offset = *start * strides[axis].cast_unsigned();
        *start += shape.get(axis).unwrap_or(&0);
        self.moved(count, offset, shape, &strides[..shape.len()])
    }

    /// For reading, with each axis of size 1 repeated to the size in `shape`.
    pub(crate) fn stretched(mut self, shape: impl IntoIterator<Item = usize>) -> Self {
        self.writable = false;
        for (axis, size) in shape.into_iter().enumerate() {
            if self.shape[axis] == 1 && size != 1 {
                (self.shape[axis], self.strides[axis]) = (size, 0);
            }
        }
        self
    }

    /// For reading, with one element of each axis that only repeats it.
    pub(crate) fn unstretched(&self) -> Self {
        let mut shape = self.shape;
        shape
            .iter_mut()
            .zip(self.strides())
            .filter(|own| *own.1 == 0)
            .for_each(|own| *own.0 = (*own.0).min(1));
        Self { shape, ..self.shared() }
    }

    /// The same elements, for reading. They must not be written while this is in use.
    pub(crate) fn shared(&self) -> Self {
        Self { writable: false, ..*self }
    }

    /// Panics unless the view is among the `count` elements from this one's first.
    pub(super) fn moved(
        mut self,
        count: usize,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        let reaches =
            shape.iter().zip(strides).map(|(&size, &stride)| (size as i128 - 1) * stride as i128);
        let end = |side: fn(i128, i128) -> i128| {
            reaches.clone().fold(offset as i128, |end, reach| end.saturating_add(side(reach, 0)))
        };
        if !shape.contains(&0) {
            assert!(
                end(i128::min) >= 0 && end(i128::max) < count as i128,
                "a view stays inside its tensor"
            );
            self.start =
                self.start.wrapping_add(offset * self.buffer.map_or(self.element.bytes(), |_| 1));
        }
        self.rank = shape.len();
        self.shape[..shape.len()].copy_from_slice(shape);
        self.strides[..shape.len()].copy_from_slice(strides);
        self
    }

    /// A second description, through which a block may write in this one's stead.
    ///
    /// # Safety
    ///
    /// Only one of the two is used at a time.
    pub(crate) unsafe fn delegate(&self) -> Self {
        Self { ..*self }
    }
}

#[cfg(feature = "mpi")]
impl Input<'_> {
    /// For the plan of a call whose operand does not exist yet.
    ///
    /// # Safety
    ///
    /// No element but the first is read, and none is written.
    pub(crate) unsafe fn stand_in(element: ElementType, shape: &[usize]) -> Self {
        // SAFETY: it has that one.
        unsafe { Self::row_major(ZERO.as_ptr().cast_mut().cast(), element, shape, false) }
    }

    /// Some positions of one axis. Panics unless it has them.
    pub(crate) fn narrowed(mut self, axis: usize, rows: std::ops::Range<usize>) -> Self {
        assert!(
            rows.start <= rows.end && rows.end <= self.shape()[axis],
            "the rows are on the axis"
        );
        self.shape[axis] = rows.len();
        if self.count() > 0 {
            let unit = self.buffer.map_or(self.element.bytes(), |_| 1) as isize;
            self.start =
                self.start.wrapping_offset(rows.start as isize * self.strides[axis] * unit);
        }
        self
    }

    /// # Safety
    ///
    /// If it is made writable, its elements are distinct, and nothing else uses them meanwhile.
    pub(crate) unsafe fn writable_if(self, writable: bool) -> Self {
        Self { writable, ..self }
    }

    /// Its elements, if they are row-major in main memory.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        (self.buffer.is_none() && self.is_row_major()).then(|| match self.count() {
            0 => &[][..],
            // SAFETY: by invariant 1 they are initialised, and no element type has padding.
            count => unsafe {
                std::slice::from_raw_parts(self.start, count * self.element.bytes())
            },
        })
    }
}
