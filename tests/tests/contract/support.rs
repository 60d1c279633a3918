//! Inputs and assertions that the topics share.

use std::panic::{AssertUnwindSafe, catch_unwind};

use half::{bf16, f16};
use indicial::{Dyn, Element, Error, Tensor};
use ndarray::{Array, Array1, Array2, IntoDimension, ShapeBuilder, s};
use num_complex::Complex;

pub type Vector<T = f32> = Tensor<(Dyn,), T>;
pub type Matrix<T = f32> = Tensor<(Dyn, Dyn), T>;

/// Either side of the vector widths and of a tile.
pub const SIZES: [usize; 11] = [1, 2, 7, 8, 9, 15, 16, 17, 63, 64, 65];
/// Enough elements for a kernel to be shared among threads.
pub const THREADED: usize = 300_007;

/// An element that can be made from a whole number without the library's help.
pub trait Whole: Element {
    fn of(n: usize) -> Self;
}

macro_rules! whole {
    ($n:ident: $($($ty:ty),+ => $value:expr;)+) => {$($(
        impl Whole for $ty {
            fn of($n: usize) -> Self {
                $value
            }
        }
    )+)+};
}

whole! { n:
    f32, f64, i8, u8, i16, u16, i32, u32, i64, u64 => n as Self;
    usize => n;
    f16, bf16 => Self::from_f64(n as f64);
    Complex<f32>, Complex<f64> => Self::new(n as _, 0.0);
    bool => n % 2 == 1;
}

/// Repeats a block with `$T` as each type of a group.
macro_rules! each {
    ($T:ident in floats $body:block) => {
        each!($T in [f32, f64, half::f16, half::bf16] $body)
    };
    ($T:ident in integers $body:block) => {
        each!($T in [i8, u8, i16, u16, i32, u32, i64, u64, usize] $body)
    };
    ($T:ident in numbers $body:block) => {{
        each!($T in floats $body);
        each!($T in integers $body);
        each!($T in [num_complex::Complex<f32>, num_complex::Complex<f64>] $body);
    }};
    ($T:ident in [$($ty:ty),+] $body:block) => {{$({
        type $T = $ty;
        $body
    })+}};
}
pub(crate) use each;

pub fn wholes<T: Whole>(numbers: impl IntoIterator<Item = usize>) -> Vec<T> {
    numbers.into_iter().map(T::of).collect()
}

pub fn vector<T: Element>(elements: &[T]) -> Vector<T> {
    Tensor::from_vec([elements.len()], elements.to_vec()).unwrap()
}

/// 0, 1, 2 and so on, in row-major order.
pub fn counting(rows: usize, columns: usize) -> Matrix<i32> {
    Tensor::from_fn([rows, columns], |[i, j]| (i * columns + j) as i32)
}

/// Irregular numbers between -0.4 and 0.4.
pub fn wavy<I: IntoDimension>(shape: I, phase: f64) -> Array<f64, I::Dim> {
    let mut array = Array::zeros(shape.into_dimension());
    let element = |n: usize| 0.4 * (phase + 1.7 * (n * n % 101) as f64).sin();
    array.iter_mut().enumerate().for_each(|(n, own)| *own = element(n));
    array
}

/// One matrix stored row-major, column-major, backwards, and with gaps.
pub fn layouts<T: Element>(
    rows: usize,
    columns: usize,
    element: impl Fn(usize, usize) -> T,
) -> [Array2<T>; 4] {
    [
        Array2::default((rows, columns)),
        Array2::default((rows, columns).f()),
        Array2::default((rows, columns)).slice_move(s![..;-1, ..;-1]),
        Array2::default((2 * rows, 3 * columns)).slice_move(s![..;2, ..;3]),
    ]
    .map(|mut array: Array2<T>| {
        array.indexed_iter_mut().for_each(|((i, j), slot)| *slot = element(i, j));
        array
    })
}

/// One vector stored forwards, backwards, and with gaps.
pub fn strides<T: Element>(length: usize, element: impl Fn(usize) -> T) -> [Array1<T>; 3] {
    [
        Array1::default(length),
        Array1::default(length).slice_move(s![..;-1]),
        Array1::default(2 * length).slice_move(s![..;2]),
    ]
    .map(|mut array: Array1<T>| {
        array.indexed_iter_mut().for_each(|(i, slot)| *slot = element(i));
        array
    })
}

/// The elements of a matrix in row-major order.
pub fn table<T>(rows: usize, columns: usize, element: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..rows * columns).map(|n| element(n / columns, n % columns)).collect()
}

pub fn in_pool<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// NaN is near NaN, and an infinity is near only itself.
#[track_caller]
pub fn assert_near<T: Element + Into<f64>>(found: &[T], wanted: &[f64], tolerance: f64) {
    assert_eq!(found.len(), wanted.len());
    for (at, (&found, &wanted)) in found.iter().zip(wanted).enumerate() {
        let found: f64 = found.into();
        let is_close =
            wanted.is_finite() && (found - wanted).abs() <= tolerance * wanted.abs().max(1.0);
        assert!(
            is_close || found == wanted || (found.is_nan() && wanted.is_nan()),
            "element {at} is {found}, not {wanted}"
        );
    }
}

/// For sequences of `f64` that differ only by rounding.
#[track_caller]
pub fn assert_alike<'a>(
    found: impl IntoIterator<Item = &'a f64>,
    wanted: impl IntoIterator<Item = &'a f64>,
) {
    let [found, wanted]: [Vec<_>; 2] =
        [found.into_iter().copied().collect(), wanted.into_iter().copied().collect()];
    assert!(wanted.iter().all(|own| own.is_finite()));
    assert_near(&found, &wanted, 1e-10);
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{text:?} does not mention {part:?}");
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T, Error>, parts: &[&str]) {
    let Err(error) = outcome else { panic!("expected an error that mentions {parts:?}") };
    assert_mentions(&error.to_string(), parts);
}

#[track_caller]
pub fn panic_text<R>(work: impl FnOnce() -> R) -> String {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { panic!("expected a panic") };
    match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(payload) => payload.downcast_ref::<&str>().expect("a panic with text").to_string(),
    }
}
