//! The types that kernels compute in, and their constants.

use indicial_ir::ElementType;

/// Halves are computed in `F32` and short integers in `I32`, and narrowed after each operation.
/// `C32` and `C64` are pairs of floats: complex numbers, or the totals of a reduction that has two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComputeType {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    C32,
    C64,
}

impl ComputeType {
    pub fn of(element: ElementType) -> Self {
        match element {
            ElementType::Bool => Self::Bool,
            ElementType::U32 => Self::U32,
            ElementType::I64 => Self::I64,
            ElementType::U64 | ElementType::Usize => Self::U64,
            ElementType::F32 | ElementType::F16 | ElementType::Bf16 => Self::F32,
            ElementType::F64 => Self::F64,
            ElementType::ComplexF32 => Self::C32,
            ElementType::ComplexF64 => Self::C64,
            _ => Self::I32,
        }
    }

    /// The element type that stores it unchanged.
    #[inline]
    pub fn element(self) -> ElementType {
        use ElementType::{Bool, ComplexF32, ComplexF64, F32, F64, I32, I64, U32, U64};
        [Bool, I32, U32, I64, U64, F32, F64, ComplexF32, ComplexF64][self as usize]
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.element().bytes()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Self::U32 | Self::U64)
    }

    /// Whether it is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    pub fn is_complex(self) -> bool {
        self.real() != self
    }

    /// How many real numbers it is.
    pub fn parts(self) -> usize {
        1 + usize::from(self.is_complex())
    }

    /// The compute type of its parts.
    pub fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            real => real,
        }
    }

    /// Whether a float compute type holds every integer in the interval, and every difference of two.
    pub fn counts(self, (least, greatest): (i128, i128)) -> bool {
        let exact =
            if self == Self::F32 { 1 << f32::MANTISSA_DIGITS } else { 1 << f64::MANTISSA_DIGITS };
        self.is_float() && -exact <= least && greatest <= exact && greatest - least <= exact
    }
}

/// The bytes of a real constant in its compute type's layout. As a complex, its imaginary part is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C, align(16))]
pub struct Scalar([u8; 16]);

impl Scalar {
    fn of_bytes<const N: usize>(bytes: [u8; N]) -> Self {
        let mut scalar = Self::default();
        scalar.0[..N].copy_from_slice(&bytes);
        scalar
    }

    fn first<const N: usize>(self) -> [u8; N] {
        std::array::from_fn(|n| self.0[n])
    }

    pub fn integer(value: i64) -> Self {
        Self::of_bytes(value.to_ne_bytes())
    }

    /// `value as ty`, which wraps, for an integer type.
    pub fn wrapped(ty: ComputeType, value: i128) -> Self {
        match ty.bytes() {
            4 => Self::of_bytes((value as u32).to_ne_bytes()),
            _ => Self::integer(value as i64),
        }
    }

    /// `value as ty`.
    pub fn number(ty: ComputeType, value: f64) -> Self {
        match ty.real() {
            ComputeType::Bool => Self::of_bytes([u8::from(value != 0.0)]),
            ComputeType::I32 => Self::of_bytes((value as i32).to_ne_bytes()),
            ComputeType::U32 => Self::of_bytes((value as u32).to_ne_bytes()),
            ComputeType::I64 => Self::integer(value as i64),
            ComputeType::U64 => Self::integer(value as u64 as i64),
            ComputeType::F32 => Self::of_bytes((value as f32).to_ne_bytes()),
            _ => Self::of_bytes(value.to_ne_bytes()),
        }
    }

    /// Its bits as an unsigned integer of the compute type's width.
    pub fn bits(self, ty: ComputeType) -> u64 {
        match ty.real().bytes() {
            1 => self.0[0].into(),
            4 => u32::from_ne_bytes(self.first()).into(),
            _ => u64::from_ne_bytes(self.first()),
        }
    }

    /// Its value, if `ty` is an integer type.
    pub fn as_integer(self, ty: ComputeType) -> Option<i128> {
        match ty {
            ComputeType::I32 => Some(i32::from_ne_bytes(self.first()).into()),
            ComputeType::I64 => Some(i64::from_ne_bytes(self.first()).into()),
            _ => ty.is_integer().then(|| self.bits(ty).into()),
        }
    }

    /// Its value, unless it is an integer that `f64` would round.
    pub fn exact_f64(self, ty: ComputeType) -> Option<f64> {
        let exact = |integer: i128| Some(integer as f64).filter(|&float| float as i128 == integer);
        match ty.real() {
            ComputeType::Bool => Some(self.0[0].into()),
            ComputeType::F32 => Some(f32::from_ne_bytes(self.first()).into()),
            ComputeType::F64 => Some(f64::from_ne_bytes(self.first())),
            _ => self.as_integer(ty).and_then(exact),
        }
    }
}
