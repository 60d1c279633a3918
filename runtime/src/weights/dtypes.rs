//! Element types as safetensors names them.

use indicial_ir::ElementType;
use safetensors::tensor::Dtype;

const DTYPES: [(Dtype, ElementType); 14] = [
    (Dtype::F32, ElementType::F32),
    (Dtype::F64, ElementType::F64),
    (Dtype::F16, ElementType::F16),
    (Dtype::BF16, ElementType::Bf16),
    (Dtype::I8, ElementType::I8),
    (Dtype::U8, ElementType::U8),
    (Dtype::I16, ElementType::I16),
    (Dtype::U16, ElementType::U16),
    (Dtype::I32, ElementType::I32),
    (Dtype::U32, ElementType::U32),
    (Dtype::I64, ElementType::I64),
    (Dtype::U64, ElementType::U64),
    (Dtype::BOOL, ElementType::Bool),
    (Dtype::C64, ElementType::ComplexF32),
];

/// The type that a file holds for this one.
pub(super) fn stored_as(element: ElementType) -> ElementType {
    if element == ElementType::Usize { ElementType::U64 } else { element }
}

pub(super) fn element_of(dtype: Dtype) -> Option<ElementType> {
    DTYPES.iter().find(|pair| pair.0 == dtype).map(|pair| pair.1)
}

/// The type that stores `element` byte for byte, if the format has one.
pub(super) fn dtype_of(element: ElementType) -> Option<Dtype> {
    let stored = Some(stored_as(element)).filter(|stored| stored.bytes() == element.bytes())?;
    DTYPES.iter().find(|pair| pair.1 == stored).map(|pair| pair.0)
}

/// The value of each byte, for an 8-bit float. These convert, but are no elements.
pub(super) fn byte_values(dtype: Dtype) -> Option<[f64; 256]> {
    let value: fn(u8) -> f64 = match dtype {
        // It is the high byte of an `f16`.
        Dtype::F8_E5M2 => |byte| half::f16::from_bits(u16::from(byte) << 8).into(),
        Dtype::F8_E4M3 => e4m3,
        _ => return None,
    };
    Some(std::array::from_fn(|byte| value(byte as u8)))
}

/// A sign, 4 bits of exponent with a bias of 7, and 3 of fraction. There is no infinity.
fn e4m3(byte: u8) -> f64 {
    let (exponent, eighths) = (i32::from(byte >> 3 & 15), f64::from(byte & 7));
    let size = match exponent {
        15 if eighths == 7.0 => f64::NAN,
        0 => eighths * 2f64.powi(-9),
        _ => (8.0 + eighths) * 2f64.powi(exponent - 10),
    };
    if byte >> 7 == 1 { -size } else { size }
}
