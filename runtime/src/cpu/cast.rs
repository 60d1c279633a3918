//! Transfers that are Rust's `as` between `f32` and a type that is computed in another.

use indicial_ir::ElementType::{self, *};

use super::Slot;
use super::isa::vectorised;
use super::transfer::{Transfer, convert};

macro_rules! transfer {
    (|$x:ident: $from:ty| $cast:expr) => {
        vectorised!(|from: Slot, to: Slot, rows: usize, lanes: usize| {
            convert(from, to, rows, lanes, |$x: $from| $cast)
        })
    };
}

/// `as` from a float, in steps that vectorise. An `f32` holds both ends of the type exactly.
macro_rules! saturating {
    ($to:ty) => {
        transfer!(|x: f32| {
            let number = if x.is_nan() { 0.0 } else { x };
            number.clamp(<$to>::MIN.into(), <$to>::MAX.into()).to_int_unchecked::<i32>() as $to
        })
    };
}

pub(crate) fn cast(from: ElementType, to: ElementType) -> Transfer {
    match (from, to) {
        (I8, F32) => transfer!(|x: i8| f32::from(x)),
        (U8, F32) => transfer!(|x: u8| f32::from(x)),
        (I16, F32) => transfer!(|x: i16| f32::from(x)),
        (U16, F32) => transfer!(|x: u16| f32::from(x)),
        (I32, F32) => transfer!(|x: i32| x as f32),
        (U32, F32) => transfer!(|x: u32| x as f32),
        (I64, F32) => transfer!(|x: i64| x as f32),
        (F64, F32) => transfer!(|x: f64| x as f32),
        (F32, F64) => transfer!(|x: f32| f64::from(x)),
        (F32, I8) => saturating!(i8),
        (F32, U8) => saturating!(u8),
        (F32, I16) => saturating!(i16),
        (F32, U16) => saturating!(u16),
        _ => unreachable!("no transfer casts `{from}` to `{to}`"),
    }
}
