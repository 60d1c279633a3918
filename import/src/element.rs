//! The element types that ONNX and indicial share.

use half::{bf16, f16};
use indicial_ir::Class;
pub use indicial_ir::ElementType as Element;
use indicial_ir::ElementType::{Bf16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use safetensors::Dtype;

use crate::error::{Result, fail};

/// Each with its number in ONNX and its type in safetensors.
const ALL: [(Element, i64, Dtype); 13] = [
    (F32, 1, Dtype::F32),
    (F64, 11, Dtype::F64),
    (F16, 10, Dtype::F16),
    (Bf16, 16, Dtype::BF16),
    (I8, 3, Dtype::I8),
    (I16, 5, Dtype::I16),
    (I32, 6, Dtype::I32),
    (I64, 7, Dtype::I64),
    (U8, 2, Dtype::U8),
    (U16, 4, Dtype::U16),
    (U32, 12, Dtype::U32),
    (U64, 13, Dtype::U64),
    (Bool, 9, Dtype::BOOL),
];

/// One element of any type. A `bool` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Float(value) => value as i128,
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// What the importer asks of an element type, beyond what the language does.
pub trait Onnx: Copy {
    fn from_onnx(number: i64) -> Result<Self>;
    fn dtype(self) -> Dtype;
    fn is_float(self) -> bool;
    fn is_signed(self) -> bool;
    /// Its least and its greatest value.
    fn extremes(self) -> [Number; 2];
    /// The element in these little-endian bytes.
    fn decode(self, bytes: &[u8]) -> Number;
}

impl Onnx for Element {
    fn from_onnx(number: i64) -> Result<Self> {
        let name = match (ALL.iter().find(|row| row.1 == number), number) {
            (Some(row), _) => return Ok(row.0),
            (_, 8) => " (string)",
            (_, 14 | 15) => " (complex)",
            (_, 17..=26) => " (8 bits or fewer)",
            _ => "",
        };
        fail!("element type {number}{name} is not supported")
    }

    fn dtype(self) -> Dtype {
        ALL.iter().find(|row| row.0 == self).expect("it came from ONNX").2
    }

    fn is_float(self) -> bool {
        Class::Float.contains(self)
    }

    fn is_signed(self) -> bool {
        self.extremes()[0].float() < 0.0
    }

    fn extremes(self) -> [Number; 2] {
        match self.integer_range() {
            Some((least, greatest)) => [least, greatest].map(Number::Integer),
            None if self == Bool => [0, 1].map(Number::Integer),
            None => [f64::NEG_INFINITY, f64::INFINITY].map(Number::Float),
        }
    }

    fn decode(self, bytes: &[u8]) -> Number {
        let bits = bytes.iter().rev().fold(0u64, |high, &byte| high << 8 | u64::from(byte));
        let spare = 64 - 8 * self.bytes();
        match self {
            F32 => Number::Float(f32::from_bits(bits as u32).into()),
            F64 => Number::Float(f64::from_bits(bits)),
            F16 => Number::Float(f16::from_bits(bits as u16).into()),
            Bf16 => Number::Float(bf16::from_bits(bits as u16).into()),
            Bool => Number::Integer((bits != 0).into()),
            _ if self.is_signed() => Number::Integer(((bits << spare) as i64 >> spare).into()),
            _ => Number::Integer(bits.into()),
        }
    }
}
