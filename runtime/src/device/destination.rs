//! How a new tensor is to be placed, which matters only on a cluster.

use std::marker::PhantomData;

use indicial_compiler::Split;

use crate::Shape;
use crate::shape::Axis;

/// Where a tensor is wanted.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// Wherever its elements already are.
    Any,
    /// As these dims say.
    Typed(&'static [Axis]),
    /// As a tensor with this split is, or whole.
    Like(Option<&'a Split>),
    /// The same, but each process may keep its own terms of a whole one, to be summed later.
    GradientOf(Option<&'a Split>),
}

/// That of a result.
#[inline(always)]
pub fn destination<S: Shape, T, D>(_: PhantomData<(S, T, D)>) -> Destination<'static> {
    Destination::Typed(S::AXES)
}
