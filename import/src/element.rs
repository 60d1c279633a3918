//! The element types that ONNX and indicial share.

use std::fmt;

use half::{bf16, f16};
use safetensors::Dtype;

use crate::error::{Result, fail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    F32,
    F64,
    F16,
    Bf16,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
}

use Element::*;

/// Each with its number in ONNX, its name in Rust, and its type in safetensors.
const ALL: [(Element, i64, &str, Dtype); 13] = [
    (F32, 1, "f32", Dtype::F32),
    (F64, 11, "f64", Dtype::F64),
    (F16, 10, "f16", Dtype::F16),
    (Bf16, 16, "bf16", Dtype::BF16),
    (I8, 3, "i8", Dtype::I8),
    (I16, 5, "i16", Dtype::I16),
    (I32, 6, "i32", Dtype::I32),
    (I64, 7, "i64", Dtype::I64),
    (U8, 2, "u8", Dtype::U8),
    (U16, 4, "u16", Dtype::U16),
    (U32, 12, "u32", Dtype::U32),
    (U64, 13, "u64", Dtype::U64),
    (Bool, 9, "bool", Dtype::BOOL),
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

impl Element {
    pub fn from_onnx(number: i64) -> Result<Self> {
        let name = match (ALL.iter().find(|row| row.1 == number), number) {
            (Some(row), _) => return Ok(row.0),
            (_, 8) => " (string)",
            (_, 14 | 15) => " (complex)",
            (_, 17..=26) => " (8 bits or fewer)",
            _ => "",
        };
        fail!("element type {number}{name} is not supported")
    }

    pub fn dtype(self) -> Dtype {
        ALL[self as usize].3
    }

    pub fn bytes(self) -> usize {
        self.dtype().bitsize() / 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64 | F16 | Bf16)
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, U8 | U16 | U32 | U64 | Bool)
    }

    /// The type in which to work out a formula of several steps.
    pub fn widened(self) -> Self {
        if matches!(self, F16 | Bf16) { F32 } else { self }
    }

    /// Its least and its greatest value.
    pub fn extremes(self) -> [Number; 2] {
        let bits = if self == Bool { 1 } else { 8 * self.bytes() };
        match (self.is_float(), self.is_signed()) {
            (true, _) => [f64::NEG_INFINITY, f64::INFINITY].map(Number::Float),
            (_, true) => [-1 << (bits - 1), (1 << (bits - 1)) - 1].map(Number::Integer),
            (_, false) => [0, (1 << bits) - 1].map(Number::Integer),
        }
    }

    /// The element in these little-endian bytes.
    pub fn decode(self, bytes: &[u8]) -> Number {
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

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(ALL[*self as usize].2)
    }
}
