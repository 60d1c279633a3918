//! The types that a block can index.

use ndarray::{ArrayBase, ArrayRef, ArrayView, Data, DataMut, Dimension, OwnedArcRepr, OwnedRepr};

use super::ladders::Dynamic;
use super::{Host, Input, Rank, Ty};
use crate::shape::{Axis, Described};
use crate::{Device, Dyn, Element, Fixed, Shape, Tensor, TensorView};

/// An operand's shape, element type and device.
pub type Parts<O> = Ty<(<O as Operand>::Shape, <O as Operand>::Element, <O as Operand>::Device)>;

pub trait Operand {
    type Shape;
    type Element;
    type Device;

    fn input(&self) -> Input<'_>;
}

/// A method, so that it borrows through a `&mut` whose binding is not `mut`.
pub trait Writable: Operand {
    fn as_writable_operand(&mut self) -> (Input<'_>, Parts<Self>);
}

/// A method, so that a view borrows from the data and not from a reference or view of it.
pub trait Viewable: Operand {
    type Borrowed<'s>
    where
        Self: 's;

    fn as_viewable_operand(&self) -> (Self::Borrowed<'_>, Parts<Self>);
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<O: Operand + ?Sized> Operand for $pointer {
            type Shape = O::Shape;
            type Element = O::Element;
            type Device = O::Device;

            #[inline(always)]
            fn input(&self) -> Input<'_> {
                O::input(self)
            }
        }
    )*};
}

pointers!(&O, &mut O, Box<O>, std::rc::Rc<O>, std::sync::Arc<O>);

macro_rules! readable {
    ([$($generics:tt)*] $ty:ty => $shape:ty, $device:ty, |$this:ident| $input:expr) => {
        impl<$($generics)*> Operand for $ty {
            type Shape = $shape;
            type Element = T;
            type Device = $device;

            #[inline(always)]
            fn input(&self) -> Input<'_> {
                let $this = self;
                $input
            }
        }
    };
}

macro_rules! writable {
    ([$($generics:tt)*] $ty:ty, |$this:ident| $input:expr) => {
        impl<$($generics)*> Writable for $ty {
            #[inline(always)]
            fn as_writable_operand(&mut self) -> (Input<'_>, Parts<Self>) {
                let $this = self;
                ($input, Ty)
            }
        }
    };
}

macro_rules! viewable {
    ([$($generics:tt)*] $ty:ty) => {
        viewable!([$($generics)*] $ty, 's, 's, |this| this.input());
    };
    ([$($generics:tt)*] $ty:ty, $own:lifetime, $data:lifetime, |$this:ident| $input:expr) => {
        impl<$($generics)*> Viewable for $ty {
            type Borrowed<$own> = Input<$data> where Self: $own;

            fn as_viewable_operand(&self) -> (Self::Borrowed<'_>, Parts<Self>) {
                let $this = self;
                ($input, Ty)
            }
        }
    };
}

readable!([S: Shape, T: Element, D: Device] Tensor<S, T, D> => S, D, |this| this.as_input());
writable!([S: Shape, T: Element, D: Device] Tensor<S, T, D>, |this| this.as_input_mut());
viewable!([S: Shape, T: Element, D: Device] Tensor<S, T, D>);
readable!(
    [S: Shape, T: Element, D: Device] TensorView<'_, S, T, D> => S, D,
    |this| this.as_input()
);
viewable!(
    ['a, S: Shape, T: Element, D: Device] TensorView<'a, S, T, D>, 's, 'a,
    |this| this.as_input()
);

/// The shape of an `IxDyn` array.
pub struct AnyRank;

/// One axis of unknown size stands for all, so that the small path is never taken.
impl Described for AnyRank {
    const AXES: &'static [Axis] = <(Dyn,)>::AXES;
    const IS_RANKED: bool = false;
}

pub trait NdShape: Dimension {
    type Shape;
}

impl NdShape for ndarray::IxDyn {
    type Shape = AnyRank;
}

impl<const N: usize> NdShape for ndarray::Dim<[usize; N]>
where
    Self: Dimension,
    Rank<N>: Dynamic,
{
    type Shape = <Rank<N> as Dynamic>::Shape;
}

readable!([T: Element, I: NdShape] ArrayRef<T, I> => I::Shape, Host, |this| Input::of_array(this));
writable!([T: Element, I: NdShape] ArrayRef<T, I>, |this| Input::of_array_mut(this));
viewable!([T: Element, I: NdShape] ArrayRef<T, I>);
readable!(
    [T: Element, S: Data<Elem = T>, I: NdShape] ArrayBase<S, I, T> => I::Shape, Host,
    |this| Input::of_array(this)
);
writable!(
    [T: Element, S: DataMut<Elem = T>, I: NdShape] ArrayBase<S, I, T>,
    |this| Input::of_array_mut(this)
);
viewable!([T: Element, I: NdShape] ArrayBase<OwnedRepr<T>, I, T>);
viewable!([T: Element, I: NdShape] ArrayBase<OwnedArcRepr<T>, I, T>);
viewable!(['a, T: Element, I: NdShape] ArrayView<'a, T, I>, 's, 'a, |this| Input::of_view(this));

/// Slices, vectors and arrays of `$item`, which nests arrays of the lengths `$inner`.
macro_rules! nested {
    ($item:ty; $($inner:ident)*) => {
        nested!(@one [] [$item], Dyn; $($inner)*);
        nested!(@one [] Vec<$item>, Dyn; $($inner)*);
        nested!(@one [const N: usize] [$item; N], Fixed<N>; $($inner)*);
    };
    (@one [$($extra:tt)*] $ty:ty, $outer:ty; $($inner:ident)*) => {
        readable!(
            [T: Element, $(const $inner: usize,)* $($extra)*]
            $ty => ($outer, $(Fixed<$inner>,)*), Host,
            |this| {
                let (shape, flat) = ([this.len(), $($inner),*], &this[..]);
                $(let (flat, _) = (flat.as_flattened(), $inner);)*
                Input::of_slice(flat, shape)
            }
        );
        writable!([T: Element, $(const $inner: usize,)* $($extra)*] $ty, |this| {
            let (shape, flat) = ([this.len(), $($inner),*], &mut this[..]);
            $(let (flat, _) = (flat.as_flattened_mut(), $inner);)*
            Input::of_slice_mut(flat, shape)
        });
        viewable!([T: Element, $(const $inner: usize,)* $($extra)*] $ty);
    };
}

nested!(T;);
nested!([T; A]; A);
nested!([[T; B]; A]; A B);
nested!([[[T; C]; B]; A]; A B C);
nested!([[[[T; D]; C]; B]; A]; A B C D);
nested!([[[[[T; E]; D]; C]; B]; A]; A B C D E);
