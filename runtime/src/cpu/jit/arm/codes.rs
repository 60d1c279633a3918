//! Instructions with 0 in their registers' fields. The destination goes at bit 0, and the sources
//! at bits 5 and 16.

use indicial_compiler::cpu::vector::Binary;
use indicial_compiler::graph::Dot;
use indicial_compiler::math::Rounding;

/// For lanes of 32 bits, and of 64.
pub type Codes = [u32; 2];

/// In most vector instructions, one bit makes the lanes long.
const fn sized(code: u32) -> Codes {
    [code, code | 1 << 22]
}

/// None if it takes several instructions.
pub fn binary(binary: Binary) -> Option<Codes> {
    Some(match binary {
        Binary::Add => sized(0x4e20_d400),
        Binary::Sub => sized(0x4ea0_d400),
        Binary::Mul => sized(0x6e20_dc00),
        Binary::Div => sized(0x6e20_fc00),
        Binary::And => [0x4e20_1c00; 2],
        Binary::Or => [ORR; 2],
        Binary::Xor => [0x6e20_1c00; 2],
        Binary::AddBits => sized(0x4ea0_8400),
        Binary::SubBits => sized(0x6ea0_8400),
        Binary::ShiftLeft => USHL,
        Binary::LookUpBytes => [0x4e00_0000; 2],
        // Without `has_longs`, these take only 32 bits.
        Binary::MulBits => [0x4ea0_9c00; 2],
        Binary::LesserBits => [0x4ea0_6c00; 2],
        Binary::GreaterBits => [0x4ea0_6400; 2],
        _ => return None,
    })
}

/// With a whole second factor, and with the first lane of that.
pub fn dot(dot: Dot) -> Option<[u32; 2]> {
    match dot {
        Dot::SignedBytes => Some([0x4e80_9400, 0x4f80_e000]),
        Dot::Bf16 => Some([0x6e40_fc00, 0x4f40_f000]),
        _ => None,
    }
}

pub fn round(rounding: Rounding) -> Codes {
    sized(match rounding {
        Rounding::NearestEven => 0x4e21_8800,
        Rounding::Down => 0x4e21_9800,
        Rounding::Up => 0x4ea1_8800,
        Rounding::TowardZero => 0x4ea1_9800,
    })
}

pub const FMIN: Codes = sized(0x4ea0_f400);
pub const FMAX: Codes = sized(0x4e20_f400);
pub const FMLA: Codes = sized(0x4e20_cc00);
/// Its second factor is the first lane of its register.
pub const FMLA_BY_ELEMENT: Codes = sized(0x4f80_1000);
pub const FSQRT: Codes = sized(0x6ea1_f800);
pub const FCMEQ: Codes = sized(0x4e20_e400);
pub const FCMGE: Codes = sized(0x6e20_e400);
pub const FCMGT: Codes = sized(0x6ea0_e400);
pub const CMEQ: Codes = sized(0x6ea0_8c00);
pub const CMGT: Codes = sized(0x4ea0_3400);
pub const NEG: Codes = sized(0x6ea0_b800);
pub const USHL: Codes = sized(0x6ea0_4400);
pub const SSHL: Codes = sized(0x4ea0_4400);
pub const UZP: [Codes; 2] = [sized(0x4e80_1800), sized(0x4e80_5800)];
pub const ZIP: [Codes; 2] = [sized(0x4e80_3800), sized(0x4e80_7800)];
pub const SCVTF: Codes = sized(0x4e21_d800);
/// From a general register: to every lane, and as a float to the first.
pub const DUP: Codes = [0x4e04_0c00, 0x4e08_0c00];
pub const SCVTF_SCALAR: Codes = sized(0x9e22_0000);
pub const DUP_FIRST: Codes = [0x4e04_0400, 0x4e08_0400];
pub const LD1R: Codes = [0x4d40_c800, 0x4d40_cc00];

pub const ORR: u32 = 0x4ea0_1c00;
pub const NOT: u32 = 0x6e20_5800;
pub const BSL: u32 = 0x6e60_1c00;
pub const BIT: u32 = 0x6ea0_1c00;
pub const BIF: u32 = 0x6ee0_1c00;
pub const MOVI_ZERO: u32 = 0x6f00_e400;
/// These hold the width and the amount at bit 16.
pub const SHL: u32 = 0x4f00_5400;
pub const USHR: u32 = 0x6f00_0400;
pub const CNT: u32 = 0x4e20_5800;
pub const UMULL: u32 = 0x2ea0_c000;
pub const REV64: u32 = 0x4ea0_0800;
pub const EXT_HALF: u32 = 0x6e00_4000;
pub const UMINV: u32 = 0x6eb1_a800;
pub const FCVTZS: u32 = 0x4ea1_b800;

/// Changes of width, by the logarithm of the shorter lanes' bytes.
pub const SXTL: [u32; 3] = [0x0f08_a400, 0x0f10_a400, 0x0f20_a400];
pub const UXTL: [u32; 3] = [0x2f08_a400, 0x2f10_a400, 0x2f20_a400];
pub const XTN: [u32; 3] = [0x0e21_2800, 0x0e61_2800, 0x0ea1_2800];
pub const UADDLP: [u32; 3] = [0x6e20_2800, 0x6e60_2800, 0x6ea0_2800];
/// Between halves and singles, and between singles and doubles.
pub const FCVTL: Codes = sized(0x0e21_7800);
pub const FCVTN: Codes = sized(0x0e21_6800);

/// Stores of a vector's low bytes at an unscaled offset, by the logarithm of their number.
pub const STUR: [u32; 5] = [0x3c00_0000, 0x7c00_0000, 0xbc00_0000, 0xfc00_0000, 0x3c80_0000];
pub const STUR_GENERAL: u32 = 0xf800_0000;
pub const LDURB_GENERAL: u32 = 0x3840_0000;
pub const PRFUM: u32 = 0xf880_0000;
/// What makes a store a load, an offset scaled, or an offset a register.
pub const LOADS: u32 = 1 << 22;
pub const SCALED: u32 = 1 << 24;
pub const BY_REGISTER: u32 = 0x0020_6800;
/// Stores of one lane, likewise.
pub const ST1_LANE: [u32; 4] = [0x0d00_0000, 0x0d00_4000, 0x0d00_8000, 0x0d00_8400];
pub const LDR_LITERAL: u32 = 0x9c00_0000;
pub const STP_DOUBLES: u32 = 0x6d00_0000;
/// From a lane to a general register. These hold the lane and its size at bit 16.
pub const SMOV: u32 = 0x4e00_2c00;
pub const UMOV_LONG: u32 = 0x4e00_3c00;

/// On general registers. The first two may shift their second source by the amount at bit 10.
pub const ADD: u32 = 0x8b00_0000;
pub const SUB: u32 = 0xcb00_0000;
pub const AND: u32 = 0x8a00_0000;
pub const MOV: u32 = 0xaa00_0000;
pub const MUL: u32 = 0x9b00_7c00;
pub const ADD_IMMEDIATE: u32 = 0x9100_0000;
pub const SUB_IMMEDIATE: u32 = 0xd100_0000;
pub const SETS_FLAGS: u32 = 1 << 29;
pub const MOVZ: u32 = 0xd280_0000;
pub const MOVK: u32 = 0xf280_0000;
/// All ones unless the last comparison found its sides equal.
pub const CSETM_NE: u32 = 0xda9f_03e0;

/// These hold their distance in words at bit 5.
pub const B_ALWAYS: u32 = 0x5400_000e;
pub const B_NE: u32 = 0x5400_0001;
pub const B_HS: u32 = 0x5400_0002;
pub const B_LS: u32 = 0x5400_0009;
pub const CBZ: u32 = 0xb400_0000;
pub const CBNZ: u32 = 0xb500_0000;
pub const BLR: u32 = 0xd63f_0000;
pub const RET: u32 = 0xd65f_03c0;
