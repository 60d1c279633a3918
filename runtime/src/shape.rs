//! Shapes: tuples of dims.

use std::any::TypeId;
use std::fmt::Debug;
use std::marker::PhantomData;

use ndarray::Dimension;

use crate::error::Result;
use crate::{Dim, Error};

/// A tuple of up to 12 [`Dim`]s. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    label = "a shape is a tuple of up to 12 dims; one axis is `(A,)`"
)]
pub trait Shape: Described + Send + Sync + 'static {
    /// `[usize; RANK]`.
    type Sizes: Copy + Debug + Default + Eq + AsRef<[usize]> + AsMut<[usize]>;
    /// The ndarray dimension: of fixed rank up to 6, and `IxDyn` above.
    type Ix: Dimension;
}

/// What a dim says about its axis.
#[derive(Clone, Copy)]
pub struct Axis {
    pub name: Option<&'static str>,
    pub size: Option<usize>,
    /// Tells apart two dims of one name.
    pub id: fn() -> TypeId,
}

/// The hidden half of [`Shape`].
pub trait Described {
    const AXES: &'static [Axis];
    const IS_RANKED: bool = true;
}

/// A number of axes, as a type.
pub struct Rank<const N: usize>;

/// A tuple whose length rustc can see, which a generic `S: Shape` is not.
pub trait Tuple {
    type Rank;
    /// A `PhantomData` for each dim.
    type Parts: Default;
}

macro_rules! shapes {
    ($($rank:literal $ix:ident ($($dim:ident)*);)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($dim: Dim),*> Shape for ($($dim,)*) {
            type Sizes = [usize; $rank];
            type Ix = ndarray::$ix;
        }

        impl<$($dim: Dim),*> Described for ($($dim,)*) {
            const AXES: &'static [Axis] = &[$(Axis { name: $dim::NAME, size: $dim::SIZE, id: TypeId::of::<$dim> }),*];
        }

        impl<$($dim),*> Tuple for ($($dim,)*) {
            type Rank = Rank<$rank>;
            type Parts = ($(PhantomData<$dim>,)*);
        }
    )*};
}

shapes! {
    0 Ix0 ();
    1 Ix1 (A);
    2 Ix2 (A B);
    3 Ix3 (A B C);
    4 Ix4 (A B C D);
    5 Ix5 (A B C D E);
    6 Ix6 (A B C D E F);
    7 IxDyn (A B C D E F G);
    8 IxDyn (A B C D E F G H);
    9 IxDyn (A B C D E F G H I);
    10 IxDyn (A B C D E F G H I J);
    11 IxDyn (A B C D E F G H I J K);
    12 IxDyn (A B C D E F G H I J K L);
}

/// Fails unless `sizes` has the rank and the static sizes of `S`.
pub(crate) fn check<S: Shape>(sizes: &[usize]) -> Result<()> {
    check_axes(S::AXES, sizes)
}

fn check_axes(axes: &[Axis], sizes: &[usize]) -> Result<()> {
    if axes.len() != sizes.len() {
        let (found, wanted) = (sizes.len(), axes.len());
        return Err(Error::new(format_args!(
            "shape {sizes:?} has rank {found}, but the type has rank {wanted}"
        )));
    }
    for (number, (axis, &size)) in axes.iter().zip(sizes).enumerate() {
        if let Some(wanted) = axis.size.filter(|&wanted| wanted != size) {
            let dim = axis.name.map_or("its dim".to_owned(), |name| format!("`{name}`"));
            return Err(Error::new(format_args!(
                "axis {number} of {sizes:?} is {size}, but {dim} is {wanted}"
            )));
        }
    }
    Ok(())
}

/// The values as an ndarray dimension, which must be able to have that many.
#[inline]
pub(crate) fn dimension<I: Dimension>(values: &[usize]) -> I {
    let mut dimension = I::zeros(values.len());
    for (axis, &value) in values.iter().enumerate() {
        dimension[axis] = value;
    }
    dimension
}

/// The number of elements, if ndarray can hold a shape with these sizes.
pub(crate) fn element_count(sizes: &[usize]) -> Option<usize> {
    let nonzero = sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)))?;
    isize::try_from(nonzero).ok()?;
    Some(if sizes.contains(&0) { 0 } else { nonzero })
}
