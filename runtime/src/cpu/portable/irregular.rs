//! The loops that make strips from one value, and that gather and scatter them.

use indicial_ir::{ElementType, Function};
use num_complex::Complex;

use super::complex::{double_quotient, single_quotient};
use super::primitives::add_compensated;
use crate::cpu::Slot;
use crate::cpu::isa::vectorised;
use crate::element::{Stored, with_element};
use indicial_compiler::graph::{ComputeType, Primitive};
use indicial_compiler::math::Real;

/// Repeats the value at the second pointer.
pub type Fill = unsafe fn(*mut u8, *const u8, usize);
/// Writes a slot's count at each lane.
pub type Count = unsafe fn(*mut u8, Slot, usize);
/// Reads each lane of a slot, moved by its offset in bytes, which is an `i32` or an `i64`.
pub type Gather = unsafe fn(*mut u8, Slot, *const u8, usize);
/// Writes the values to each lane of a slot, moved by its offset, in order.
pub type Scatter = unsafe fn(Slot, *const i64, *const u8, usize);

pub fn fill(ty: ComputeType) -> Fill {
    fn of<T: Copy>() -> Fill {
        vectorised!(<T: Copy> |to: *mut u8, from: *const u8, count: usize| {
            let value = from.cast::<T>().read_unaligned();
            (0..count).for_each(|lane| to.cast::<T>().add(lane).write_unaligned(value));
        })
    }
    match ty.bytes() {
        1 => of::<u8>(),
        4 => of::<u32>(),
        8 => of::<u64>(),
        _ => of::<[u64; 2]>(),
    }
}

pub fn count(ty: ComputeType) -> Count {
    macro_rules! float {
        ($T:ty) => {
            vectorised!(|to: *mut u8, slot: Slot, count: usize| {
                let (start, step) = (slot.count as $T, slot.lane as $T);
                (0..count as i32).for_each(|lane| {
                    to.cast::<$T>().add(lane as usize).write(start + step * lane as $T)
                });
            })
        };
    }
    match ty {
        ComputeType::F32 => float!(f32),
        ComputeType::F64 => float!(f64),
        ComputeType::I32 | ComputeType::U32 => {
            vectorised!(|to: *mut u8, slot: Slot, count: usize| {
                let at = |lane: usize| slot.moved(0, lane).count as i32;
                (0..count).for_each(|lane| to.cast::<i32>().add(lane).write(at(lane)));
            })
        }
        ComputeType::I64 | ComputeType::U64 => {
            vectorised!(|to: *mut u8, slot: Slot, count: usize| {
                (0..count)
                    .for_each(|lane| to.cast::<i64>().add(lane).write(slot.moved(0, lane).count));
            })
        }
        _ => unreachable!("{ty:?} does not count"),
    }
}

/// The offsets have the type `ty`.
pub fn gather(element: ElementType, ty: ComputeType) -> Gather {
    unsafe fn of<T: Stored, O: Into<i64>>(
        to: *mut u8,
        slot: Slot,
        offsets: *const u8,
        count: usize,
    ) {
        for lane in 0..count {
            // SAFETY: the offsets are of clamped positions, so they stay in the slot's tensor.
            unsafe {
                let from =
                    slot.moved(0, lane).moved_by(offsets.cast::<O>().add(lane).read().into());
                // Scratch may hold any byte where a mask skips it, which would not be a valid `bool`.
                if T::ELEMENT_TYPE == ElementType::Bool {
                    to.add(lane).write(from.at.read());
                } else {
                    to.cast::<T::Compute>()
                        .add(lane)
                        .write(from.at.cast::<T>().read_unaligned().to_compute());
                }
            }
        }
    }
    with_element!(element, T => if ty == ComputeType::I32 { of::<T, i32> as Gather } else { of::<T, i64> })
}

/// # Safety
///
/// `row` is valid at each of the offsets, which count elements of `unit` bytes, and `to` for as many.
pub unsafe fn pick(to: *mut u8, row: *const u8, offsets: &[u8], unit: usize) {
    for (lane, &offset) in offsets.iter().enumerate() {
        let (from, to) =
            (row.wrapping_add(usize::from(offset) * unit), to.wrapping_add(lane * unit));
        for word in 0..unit / size_of::<u32>() {
            // SAFETY: as the caller promises.
            unsafe {
                to.cast::<u32>().add(word).write(from.cast::<u32>().add(word).read_unaligned())
            };
        }
    }
}

/// The compound operators, on one compute type.
trait Compound: Copy {
    fn compound(self, operator: Function, value: Self) -> Self;
}

macro_rules! compounds {
    ($($($T:ty),*: |$a:ident, $b:ident| $add:expr, $sub:expr, $mul:expr, $div:expr, $min:expr, $max:expr;)*) => {$($(
        impl Compound for $T {
            #[inline(always)]
            fn compound(self, operator: Function, $b: Self) -> Self {
                let $a = self;
                match operator {
                    Function::Add => $add,
                    Function::Sub => $sub,
                    Function::Mul => $mul,
                    Function::Min => $min,
                    Function::Max => $max,
                    _ => $div,
                }
            }
        }
    )*)*};
}

compounds! {
    f32, f64: |a, b| a + b, a - b, a * b, a / b, Real::minimum(a, b), Real::maximum(a, b);
    Complex<f32>: |a, b| a + b, a - b, a * b, single_quotient(a, b), unordered(), unordered();
    Complex<f64>: |a, b| a + b, a - b, a * b, double_quotient(a, b), unordered(), unordered();
    u8, i32, u32, i64, u64: |a, b| a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b),
        if b == 0 { 0 } else { a.wrapping_div(b) }, a.min(b), a.max(b);
}

fn unordered() -> ! {
    unreachable!("complex numbers have no order")
}

/// Writes `combine(old, value)` to each lane's element. `old` is read only if it is asked for.
#[inline(always)]
unsafe fn scatter_with<T: Stored>(
    slot: Slot,
    offsets: *const i64,
    values: *const u8,
    count: usize,
    combine: impl Fn(&dyn Fn() -> T::Compute, T::Compute) -> T::Compute,
) {
    for lane in 0..count {
        // SAFETY: as in `gather`; an operator reads only a tensor that has been written whole.
        unsafe {
            let at = slot.moved(0, lane).moved_by(offsets.add(lane).read()).at.cast::<T>();
            let value = values.cast::<T::Compute>().add(lane).read();
            at.write(T::from_compute(combine(&|| at.read().to_compute(), value)));
        }
    }
}

pub fn scatter(element: ElementType, operator: Option<Primitive>) -> Scatter {
    macro_rules! scatter {
        ($T:ty, |$old:pat_param, $value:ident| $new:expr) => {
            // SAFETY: the contract of `Scatter`.
            (|slot, offsets, values, count| unsafe {
                scatter_with::<$T>(slot, offsets, values, count, |$old, $value| $new)
            }) as Scatter
        };
    }
    macro_rules! compound {
        ($function:ident) => {
            with_element!(element, T => {
                scatter!(T, |old, value| old().compound(Function::$function, value))
            })
        };
    }
    match (operator, element) {
        (None, _) => with_element!(element, T => scatter!(T, |_, value| value)),
        (Some(Primitive::Function(Function::Add)), _) => compound!(Add),
        (Some(Primitive::Function(Function::Sub)), _) => compound!(Sub),
        (Some(Primitive::Function(Function::Mul)), _) => compound!(Mul),
        (Some(Primitive::Function(Function::Div)), _) => compound!(Div),
        (Some(Primitive::Function(Function::Min)), _) => compound!(Min),
        (Some(Primitive::Function(Function::Max)), _) => compound!(Max),
        (Some(Primitive::AddCompensated), ElementType::ComplexF32) => {
            scatter!(Complex<f32>, |old, value| add_compensated(old(), value))
        }
        (Some(Primitive::AddCompensated), ElementType::ComplexF64) => {
            scatter!(Complex<f64>, |old, value| add_compensated(old(), value))
        }
        _ => unreachable!("a write of `{element}` does not take {operator:?}"),
    }
}
