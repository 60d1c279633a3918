//! All that the compiler knows about one call.

use indicial_ir::{ElementType, Extent};

/// The arguments of a call, without their data. An operand that is written aliases no other.
#[derive(Clone, Copy)]
pub struct Signature<'a> {
    /// Tensors and scalars, as the block numbers them.
    pub operands: &'a [OperandType<'a>],
    /// What `Type::Given` refers to.
    pub types: &'a [ElementType],
    /// What `Size::Dim` refers to.
    pub dims: &'a [Option<usize>],
    /// For each Rust function, the types of its parameters and then of its result.
    pub callees: &'a [&'a [ElementType]],
}

#[derive(Clone, Copy)]
pub struct OperandType<'a> {
    pub element: ElementType,
    /// If this is more than any block has, the shape and the strides may be cut short.
    pub rank: usize,
    pub shape: &'a [usize],
    /// In elements.
    pub strides: &'a [isize],
    pub is_writable: bool,
    /// An earlier operand that reads the same elements, as another use of its name usually does.
    pub same_as: Option<usize>,
    /// Its value, if it is an integer of rank 0.
    pub integer: Extent,
}

impl OperandType<'_> {
    /// The length and the stride of each axis that has more than one element.
    pub fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|axis| axis.0 > 1)
    }

    pub fn is_row_major(&self) -> bool {
        let follows = |inner: usize, (length, stride): (usize, isize)| {
            (stride == inner as isize).then(|| inner.saturating_mul(length))
        };
        self.long_axes().rev().try_fold(1, follows).is_some()
    }
}

/// The number of elements, if an array can have a shape with these sizes.
pub fn element_count(sizes: &[usize]) -> Option<usize> {
    let nonzero = sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)))?;
    isize::try_from(nonzero).ok()?;
    Some(if sizes.contains(&0) { 0 } else { nonzero })
}
