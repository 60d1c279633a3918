//! The loops that reduce a strip into the output.

use num_complex::Complex;

use crate::cpu::isa::vectorised;
use indicial_compiler::graph::{ComputeType, Reduction};
use indicial_compiler::math::{Found, Real, position_if_best};

/// Reduces `count` lanes into the output, which they do not overlap. A fused sum of products takes
/// both arguments; the others take the first.
pub type Reduce = unsafe fn(*mut u8, *const u8, *const u8, usize);

/// Likewise for a search, whose output and whose arguments are the values and then the positions.
pub type Search = unsafe fn([*mut u8; 2], *const u8, *const u8, usize);

trait Reducing {
    type Compute: Copy;
    const IDENTITY: Self::Compute;

    fn combine(total: Self::Compute, value: Self::Compute) -> Self::Compute;

    #[inline(always)]
    fn step(total: Self::Compute, first: Self::Compute, _second: Self::Compute) -> Self::Compute {
        Self::combine(total, first)
    }
}

/// Reduces a strip into one element.
pub fn along_lanes(reduction: Reduction, ty: ComputeType, is_fused: bool) -> Reduce {
    find(reduction, ty, is_fused)[0]
}

/// Reduces a strip into as many elements.
pub fn into_lanes(reduction: Reduction, ty: ComputeType, is_fused: bool) -> Reduce {
    find(reduction, ty, is_fused)[1]
}

fn both<F: Reducing>() -> [Reduce; 2] {
    use std::slice::{from_raw_parts, from_raw_parts_mut};
    [
        vectorised!(<F: Reducing> |to: *mut u8, a: *const u8, b: *const u8, count: usize| {
            let (a, b) = (from_raw_parts(a.cast(), count), from_raw_parts(b.cast(), count));
            let total = total::<F>(a, b);
            to.cast::<F::Compute>().write(F::combine(to.cast::<F::Compute>().read(), total));
        }),
        vectorised!(<F: Reducing> |to: *mut u8, a: *const u8, b: *const u8, count: usize| {
            let (a, b) = (from_raw_parts(a.cast(), count), from_raw_parts(b.cast(), count));
            accumulate::<F>(from_raw_parts_mut(to.cast(), count), a, b);
        }),
    ]
}

#[inline(always)]
fn accumulate<F: Reducing>(totals: &mut [F::Compute], first: &[F::Compute], second: &[F::Compute]) {
    for ((total, &first), &second) in totals.iter_mut().zip(first).zip(second) {
        *total = F::step(*total, first, second);
    }
}

#[inline(always)]
fn total<F: Reducing>(first: &[F::Compute], second: &[F::Compute]) -> F::Compute {
    const WIDTH: usize = 32;
    let mut totals = [F::IDENTITY; WIDTH];
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<WIDTH>(), second.as_chunks::<WIDTH>());
    for (first, second) in first.iter().zip(second) {
        accumulate::<F>(&mut totals, first, second);
    }
    // A copy takes the ragged end, so that the totals above can stay in registers.
    let mut totals = std::hint::black_box(totals);
    accumulate::<F>(&mut totals, first_rest, second_rest);
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            totals[lane] = F::combine(totals[lane], totals[lane + half]);
        }
    }
    totals[0]
}

/// Plain x86-64 has no FMA, and emulating one is far slower than rounding twice.
fn has_multiply_add() -> bool {
    !cfg!(target_arch = "x86_64") || crate::cpu::isa::vector_bytes() > 16
}

fn find(reduction: Reduction, ty: ComputeType, is_fused: bool) -> [Reduce; 2] {
    macro_rules! reducing {
        (
            $T:ty, $identity:expr, |$total:ident, $value:ident| $combine:expr
            $(, |$second:ident| $step:expr)?
        ) => {{
            struct This;
            impl Reducing for This {
                type Compute = $T;
                const IDENTITY: $T = $identity;

                #[inline(always)]
                fn combine($total: $T, $value: $T) -> $T { $combine }
                $(#[inline(always)]
                fn step($total: $T, $value: $T, $second: $T) -> $T { $step })?
            }
            both::<This>()
        }};
    }
    macro_rules! float {
        ($T:ident) => {
            match reduction {
                Reduction::Sum if is_fused && has_multiply_add() => {
                    reducing!($T, 0.0, |a, b| a + b, |c| b.mul_add(c, a))
                }
                Reduction::Sum if is_fused => reducing!($T, 0.0, |a, b| a + b, |c| b * c + a),
                Reduction::Sum => reducing!($T, 0.0, |a, b| a + b),
                Reduction::Prod => reducing!($T, 1.0, |a, b| a * b),
                Reduction::Max | Reduction::ArgMax => {
                    reducing!($T, $T::NEG_INFINITY, |a, b| Real::maximum(a, b))
                }
                Reduction::Min | Reduction::ArgMin => {
                    reducing!($T, $T::INFINITY, |a, b| Real::minimum(a, b))
                }
            }
        };
    }
    match (ty, reduction) {
        (ComputeType::F32, _) => float!(f32),
        (ComputeType::F64, _) => float!(f64),
        (ComputeType::I64 | ComputeType::U64, Reduction::Sum) => {
            reducing!(u64, 0, |a, b| a.wrapping_add(b))
        }
        (ComputeType::I64 | ComputeType::U64, Reduction::Prod) => {
            reducing!(u64, 1, |a, b| a.wrapping_mul(b))
        }
        (ComputeType::I32 | ComputeType::U32, Reduction::Sum) => {
            reducing!(u32, 0, |a, b| a.wrapping_add(b))
        }
        (ComputeType::I32 | ComputeType::U32, Reduction::Prod) => {
            reducing!(u32, 1, |a, b| a.wrapping_mul(b))
        }
        (ComputeType::I32, Reduction::Max) => reducing!(i32, i32::MIN, |a, b| a.max(b)),
        (ComputeType::I32, Reduction::Min) => reducing!(i32, i32::MAX, |a, b| a.min(b)),
        (ComputeType::U32, Reduction::Max) => reducing!(u32, 0, |a, b| a.max(b)),
        (ComputeType::U32, Reduction::Min) => reducing!(u32, u32::MAX, |a, b| a.min(b)),
        (ComputeType::I64, Reduction::Max) => reducing!(i64, i64::MIN, |a, b| a.max(b)),
        (ComputeType::I64, Reduction::Min) => reducing!(i64, i64::MAX, |a, b| a.min(b)),
        (ComputeType::U64, Reduction::Max) => reducing!(u64, 0, |a, b| a.max(b)),
        (ComputeType::U64, Reduction::Min) => reducing!(u64, u64::MAX, |a, b| a.min(b)),
        (ComputeType::Bool, Reduction::Max) => reducing!(u8, 0, |a, b| a | b),
        (ComputeType::Bool, Reduction::Min) => reducing!(u8, 1, |a, b| a & b),
        (ComputeType::C32, Reduction::Sum) => {
            reducing!(Complex<f32>, Complex::new(0.0, 0.0), |a, b| a + b)
        }
        (ComputeType::C32, Reduction::Prod) => {
            reducing!(Complex<f32>, Complex::new(1.0, 0.0), |a, b| a * b)
        }
        (ComputeType::C64, Reduction::Sum) => {
            reducing!(Complex<f64>, Complex::new(0.0, 0.0), |a, b| a + b)
        }
        (ComputeType::C64, Reduction::Prod) => {
            reducing!(Complex<f64>, Complex::new(1.0, 0.0), |a, b| a * b)
        }
        _ => unreachable!("{reduction:?} does not take {ty:?}"),
    }
}

/// Which end a search looks for, in which type.
trait Searching {
    type Float: Real;
    const IS_MAX: bool;
    const WORST: Self::Float;
    const NOWHERE: Self::Float;
}

/// The best value so far.
struct Best<S>(S);

impl<S: Searching> Reducing for Best<S> {
    type Compute = S::Float;
    const IDENTITY: S::Float = S::WORST;

    #[inline(always)]
    fn combine(total: S::Float, value: S::Float) -> S::Float {
        if S::IS_MAX { total.maximum(value) } else { total.minimum(value) }
    }
}

/// Merges what was `found` into one lane of the output.
#[inline(always)]
unsafe fn merge_into<S: Searching>(to: [*mut u8; 2], lane: usize, found: Found<S::Float>) {
    let [value, position] = to.map(|plane| plane.cast::<S::Float>().wrapping_add(lane));
    // SAFETY: the contract of `Search`.
    unsafe {
        let merged =
            Found { value: value.read(), position: position.read() }.merged(found, S::IS_MAX);
        value.write(merged.value);
        position.write(merged.position);
    }
}

/// A strip is in the first-level cache, so two loops that vectorise beat one that does not.
#[inline(always)]
fn search_strip<S: Searching>(values: &[S::Float], positions: &[S::Float]) -> Found<S::Float> {
    const WIDTH: usize = 16;
    let (best, mut least) = (total::<Best<S>>(values, values), [S::NOWHERE; WIDTH]);
    for (values, positions) in values.chunks(WIDTH).zip(positions.chunks(WIDTH)) {
        for ((least, &value), &position) in least.iter_mut().zip(values).zip(positions) {
            *least = least.lesser(position_if_best(Found { value, position }, best));
        }
    }
    Found { value: best, position: least.into_iter().fold(S::NOWHERE, Real::lesser) }
}

pub fn search(reduction: Reduction, ty: ComputeType, is_along_lanes: bool) -> Search {
    fn both<S: Searching>() -> [Search; 2] {
        use std::slice::from_raw_parts;
        [
            vectorised!(<S: Searching> |to: [*mut u8; 2], a: *const u8, b: *const u8, count: usize| {
                for lane in 0..count {
                    let [value, position] = [a, b].map(|from| from.cast::<S::Float>().add(lane).read());
                    merge_into::<S>(to, lane, Found { value, position });
                }
            }),
            vectorised!(<S: Searching> |to: [*mut u8; 2], a: *const u8, b: *const u8, count: usize| {
                merge_into::<S>(to, 0, search_strip::<S>(from_raw_parts(a.cast(), count), from_raw_parts(b.cast(), count)))
            }),
        ]
    }
    macro_rules! searching {
        ($T:ident, $is_max:literal) => {{
            struct This;
            impl Searching for This {
                type Float = $T;
                const IS_MAX: bool = $is_max;
                const WORST: $T = if $is_max { $T::NEG_INFINITY } else { $T::INFINITY };
                const NOWHERE: $T = $T::INFINITY;
            }
            both::<This>()[usize::from(is_along_lanes)]
        }};
    }
    match (ty, reduction) {
        (ComputeType::F32, Reduction::ArgMax) => searching!(f32, true),
        (ComputeType::F32, Reduction::ArgMin) => searching!(f32, false),
        (ComputeType::F64, Reduction::ArgMax) => searching!(f64, true),
        (ComputeType::F64, Reduction::ArgMin) => searching!(f64, false),
        _ => unreachable!("{reduction:?} does not search {ty:?}"),
    }
}
