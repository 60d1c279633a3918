//! Admits operands and dims, or refuses them with one error.
//!
//! A plain bound would report `Vec<String>` and then go on with `String` as the element type, to
//! more errors. So a ladder sends what fails to a trait that nothing implements. The type that it
//! would give is never inferred, which keeps the later checks silent.

use std::ops::Deref;

use super::operand::{Operand, Parts};
use super::{Input, Ty};
use crate::{Device, Dim, Element, Shape, TensorView};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be indexed in a block",
    label = "not a `Tensor`, an ndarray array, or a slice, `Vec` or array of elements"
)]
pub trait Indexable<Parts> {}

#[diagnostic::on_unimplemented(
    message = "a block cannot write to `{Self}`",
    label = "not a `Tensor`, an ndarray array, or a slice, `Vec` or array of elements"
)]
pub trait Target {
    type Parts;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a dim",
    label = "declare it with `dims!`"
)]
pub trait IsDim<D> {}

/// A rung of a ladder, which dereferences to the next. Rung `N` admits an operand that is behind
/// `N` of the user's own `Deref`s.
pub struct Rung<const N: usize, T, Next>(T, Next);
pub struct Refused<T>(T);

impl<const N: usize, T, Next> Deref for Rung<N, T, Next> {
    type Target = Next;

    fn deref(&self) -> &Next {
        &self.1
    }
}

macro_rules! ladder {
    ($T:ty;) => { Refused<$T> };
    ($T:ty; $first:literal $($later:literal)*) => { Rung<$first, $T, ladder!($T; $($later)*)> };
}

#[inline(always)]
pub fn operand<O: ?Sized>(operand: &O) -> ladder!(&O; 0 1 2 3 4 5 6) {
    let later = Rung(operand, Rung(operand, Rung(operand, Refused(operand))));
    Rung(operand, Rung(operand, Rung(operand, Rung(operand, later))))
}

/// `$Inner` is what the `$Pointer`s lead to, each being the `$Target` of the one before.
macro_rules! rungs {
    ($($n:literal: $Outer:ident $(-> $Target:ident)*, $Inner:ident, $($Pointer:ident)*;)*) => {$(
        impl<'a, $Outer: ?Sized, $($Target: ?Sized + 'a,)* Next> Rung<$n, &'a $Outer, Next>
        where
            $($Pointer: Deref<Target = $Target>,)*
            $Inner: Operand,
        {
            #[inline(always)]
            pub fn checked(&self) -> (Input<'a>, Parts<$Inner>) {
                let operand = self.0;
                $(let operand = $Pointer::deref(operand);)*
                ($Inner::input(operand), Ty)
            }
        }
    )*};
}

rungs! {
    0: A, A, ;
    1: A -> B, B, A;
    2: A -> B -> C, C, A B;
    3: A -> B -> C -> D, D, A B C;
    4: A -> B -> C -> D -> E, E, A B C D;
    5: A -> B -> C -> D -> E -> F, F, A B C D E;
    6: A -> B -> C -> D -> E -> F -> G, G, A B C D E F;
}

impl<'a, O: ?Sized> Refused<&'a O> {
    pub fn checked<P>(&self) -> (Input<'a>, Ty<P>)
    where
        O: Indexable<P>,
    {
        unreachable!("nothing is `Indexable`")
    }
}

#[inline(always)]
pub fn dim<D>() -> ladder!(Ty<D>; 0) {
    Rung(Ty, Refused(Ty))
}

impl<D: Dim, Next> Rung<0, Ty<D>, Next> {
    #[inline(always)]
    pub fn checked(&self) -> (Ty<D>, Option<usize>) {
        (Ty, D::SIZE)
    }
}

impl<D> Refused<Ty<D>> {
    pub fn checked<E>(&self) -> (Ty<E>, Option<usize>)
    where
        D: IsDim<E>,
    {
        unreachable!("nothing is `IsDim`")
    }
}

/// What is often mistaken for the target of a write. Other types get rustc's "no method" error.
pub trait Unwritable {
    fn as_writable_operand(&self) -> (Input<'_>, Ty<Self::Parts>)
    where
        Self: Target,
    {
        unreachable!("nothing is a `Target`")
    }
}

impl<T: Element> Unwritable for T {}
impl<T> Unwritable for [Vec<T>] {}
impl<S: Shape, T: Element, D: Device> Unwritable for TensorView<'_, S, T, D> {}

/// Likewise for the operand of a view.
pub trait Unviewable {
    fn as_viewable_operand<P>(&self) -> (Input<'_>, Ty<P>)
    where
        Self: Indexable<P>,
    {
        unreachable!("nothing is `Indexable`")
    }
}

impl<T: Element> Unviewable for T {}
impl<T> Unviewable for [Vec<T>] {}
