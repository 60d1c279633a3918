//! All-reduces that follow the language: integers wrap, and `max` and `min` keep NaN. MPI's own
//! operations promise neither, so they serve only for sums of floats.

use std::ffi::{c_int, c_void};

use indicial_ir::{ElementType, Reducer};
use mpi::collective::{SystemOperation, UnsafeUserOperation};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{CommunicatorCollectives, Equivalence};
use num_complex::Complex;

use super::messages::most_bytes;
use crate::Element;
use crate::site::Output;

trait Combine: Element + Equivalence {
    /// It gives the same bits whichever way round its arguments are, so every process gets one total.
    fn combine(self, other: Self, reducer: Reducer) -> Self;
}

macro_rules! combinations {
    ($($($name:ident $ty:ty),*: |$a:ident, $b:ident| { $($reducer:ident => $value:expr,)* })*) => {
        $(combinations!(@each [$($ty),*] |$a, $b| { $($reducer => $value,)* });)*

        /// Both are in main memory, and have one type and size. Halves are widened before they come here.
        pub fn all_reduce(communicator: &SimpleCommunicator, reducer: Reducer, own: &Output, total: &mut Output) {
            match own.input().element() {
                $($(ElementType::$name => all_reduce_as::<$ty>(communicator, reducer, own.elements(), total.elements_mut()),)*)*
                element => unreachable!("no total is `{element}`"),
            }
        }
    };
    (@each [$($ty:ty),*] |$a:ident, $b:ident| $arms:tt) => {
        $(combinations!(@one $ty, |$a, $b| $arms);)*
    };
    (@one $ty:ty, |$a:ident, $b:ident| { $($reducer:ident => $value:expr,)* }) => {
        impl Combine for $ty {
            #[inline]
            fn combine(self, $b: Self, reducer: Reducer) -> Self {
                let $a = self;
                match reducer {
                    $(Reducer::$reducer => $value,)*
                    _ => unreachable!("the type has no such total"),
                }
            }
        }
    };
}

combinations! {
    F32 f32, F64 f64: |a, b| {
        Prod => a * b,
        Max => if a.is_nan() || b.is_nan() { Self::NAN } else { std::cmp::max_by(a, b, Self::total_cmp) },
        Min => if a.is_nan() || b.is_nan() { Self::NAN } else { std::cmp::min_by(a, b, Self::total_cmp) },
    }
    ComplexF32 Complex<f32>, ComplexF64 Complex<f64>: |a, b| {
        Prod => a * b,
    }
    I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, Usize usize: |a, b| {
        Sum => a.wrapping_add(b),
        Prod => a.wrapping_mul(b),
        Max => a.max(b),
        Min => a.min(b),
    }
    Bool bool: |a, b| {
        Any => a | b,
        All => a & b,
    }
}

fn all_reduce_as<T: Combine>(
    communicator: &SimpleCommunicator,
    reducer: Reducer,
    own: &[T],
    total: &mut [T],
) {
    let function = match reducer {
        Reducer::Sum if T::ELEMENT_TYPE.integer_range().is_none() => None,
        Reducer::Sum => Some(apply::<T, { Reducer::Sum as usize }> as _),
        Reducer::Prod => Some(apply::<T, { Reducer::Prod as usize }> as _),
        Reducer::Max => Some(apply::<T, { Reducer::Max as usize }> as _),
        Reducer::Min => Some(apply::<T, { Reducer::Min as usize }> as _),
        Reducer::Any => Some(apply::<T, { Reducer::Any as usize }> as _),
        Reducer::All => Some(apply::<T, { Reducer::All as usize }> as _),
        Reducer::Mean | Reducer::Argmax | Reducer::Argmin => {
            unreachable!("those are made of the others")
        }
    };
    // SAFETY: the operation is used only below, on elements of the type that its function takes.
    let operation = function.map(|function| unsafe { UnsafeUserOperation::commutative(function) });
    let most = most_bytes() / size_of::<T>();
    for (own, total) in own.chunks(most).zip(total.chunks_mut(most)) {
        match &operation {
            Some(operation) => communicator.all_reduce_into(own, total, operation),
            None => communicator.all_reduce_into(own, total, SystemOperation::sum()),
        }
    }
}

/// # Safety
///
/// Both point to `count` elements of `T`, which need not be aligned.
unsafe extern "C" fn apply<T: Combine, const REDUCER: usize>(
    terms: *mut c_void,
    totals: *mut c_void,
    count: *mut c_int,
    _: *mut mpi::ffi::MPI_Datatype,
) {
    let (terms, totals) = (terms.cast::<T>(), totals.cast::<T>());
    // SAFETY: as the caller promises.
    unsafe {
        for at in 0..*count as usize {
            let total = terms
                .add(at)
                .read_unaligned()
                .combine(totals.add(at).read_unaligned(), Reducer::ALL[REDUCER]);
            totals.add(at).write_unaligned(total);
        }
    }
}
