//! Element types, and the classes of them that operations ask for.

use std::fmt;

use nanoserde::{DeBin, SerBin};

/// The type of a tensor's elements, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
#[non_exhaustive]
pub enum ElementType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `half::f16`
    F16,
    /// `half::bf16`
    Bf16,
    /// `i8`
    I8,
    /// `u8`
    U8,
    /// `i16`
    I16,
    /// `u16`
    U16,
    /// `i32`
    I32,
    /// `u32`
    U32,
    /// `i64`
    I64,
    /// `u64`
    U64,
    /// `usize`
    Usize,
    /// `bool`
    Bool,
    /// `num_complex::Complex<f32>`
    ComplexF32,
    /// `num_complex::Complex<f64>`
    ComplexF64,
}

#[doc(hidden)]
impl ElementType {
    pub const ALL: [Self; 16] = [
        Self::F32,
        Self::F64,
        Self::F16,
        Self::Bf16,
        Self::I8,
        Self::U8,
        Self::I16,
        Self::U16,
        Self::I32,
        Self::U32,
        Self::I64,
        Self::U64,
        Self::Usize,
        Self::Bool,
        Self::ComplexF32,
        Self::ComplexF64,
    ];

    pub const fn name(self) -> &'static str {
        const NAMES: [&str; 16] = [
            "f32",
            "f64",
            "f16",
            "bf16",
            "i8",
            "u8",
            "i16",
            "u16",
            "i32",
            "u32",
            "i64",
            "u64",
            "usize",
            "bool",
            "Complex<f32>",
            "Complex<f64>",
        ];
        NAMES[self as usize]
    }

    pub const fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 | Self::ComplexF32 => 8,
            Self::Usize => size_of::<usize>(),
            Self::ComplexF64 => 16,
        }
    }

    /// The least and greatest values of an integer type.
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        let values = 1i128 << if self.bytes() > 8 { 0 } else { 8 * self.bytes() };
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some((-values / 2, values / 2 - 1)),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::Usize => Some((0, values - 1)),
            _ => None,
        }
    }

    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    pub const fn is_complex(self) -> bool {
        matches!(self, Self::ComplexF32 | Self::ComplexF64)
    }

    /// The type of its parts if it is complex, and else itself.
    pub const fn real(self) -> Self {
        match self {
            Self::ComplexF32 => Self::F32,
            Self::ComplexF64 => Self::F64,
            real => real,
        }
    }

    /// The type of arithmetic on this one and `other`, of which one may be the other's real type.
    pub const fn mixed(self, other: Self) -> Self {
        if other.is_complex() { other } else { self }
    }

    /// The type in which values of this one accumulate.
    pub const fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of element types that an operation accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Every element type.
    Any,
    /// All but `bool`.
    Number,
    /// Integers and real floats.
    Ordered,
    /// Real and complex floats.
    Fractional,
    /// The four real float types.
    Float,
    /// `f32` and `f64`, the parts of a complex number.
    Part,
    /// Signed and unsigned integers.
    Integer,
    /// Integers and `bool`.
    Bits,
    /// `bool` alone.
    Bool,
}

impl Class {
    /// Whether `element` belongs to the class.
    pub const fn contains(self, element: ElementType) -> bool {
        let part = matches!(element, ElementType::F32 | ElementType::F64);
        let float = part || element.is_half();
        let integer = element.integer_range().is_some();
        match self {
            Self::Any => true,
            Self::Number => !matches!(element, ElementType::Bool),
            Self::Ordered => float || integer,
            Self::Fractional => float || element.is_complex(),
            Self::Float => float,
            Self::Part => part,
            Self::Integer => integer,
            Self::Bits => integer || matches!(element, ElementType::Bool),
            Self::Bool => matches!(element, ElementType::Bool),
        }
    }

    /// The class in words, to follow "needs".
    pub const fn description(self) -> &'static str {
        match self {
            Self::Any => "a scalar",
            Self::Number => "a number",
            Self::Ordered => "a real number",
            Self::Fractional => "a float",
            Self::Float => "a real float",
            Self::Part => "`f32` or `f64`",
            Self::Integer => "an integer",
            Self::Bits => "an integer or a `bool`",
            Self::Bool => "a `bool`",
        }
    }
}
