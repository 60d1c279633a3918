//! The instruction for each operation: on AVX-512 for lanes of 32 and 64 bits, then likewise on AVX2.

use iced_x86::Code::{self, *};
use indicial_compiler::graph::Dot;

use indicial_compiler::cpu::vector::Binary;
use indicial_compiler::graph::ComputeType;
use indicial_ir::ElementType;

pub type Codes = [Code; 4];

pub fn binary(binary: Binary) -> Codes {
    match binary {
        Binary::Add => [
            EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
            VEX_Vaddps_ymm_ymm_ymmm256,
            VEX_Vaddpd_ymm_ymm_ymmm256,
        ],
        Binary::Sub => [
            EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
            VEX_Vsubps_ymm_ymm_ymmm256,
            VEX_Vsubpd_ymm_ymm_ymmm256,
        ],
        Binary::Mul => [
            EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
            VEX_Vmulps_ymm_ymm_ymmm256,
            VEX_Vmulpd_ymm_ymm_ymmm256,
        ],
        Binary::Div => [
            EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
            VEX_Vdivps_ymm_ymm_ymmm256,
            VEX_Vdivpd_ymm_ymm_ymmm256,
        ],
        Binary::Lesser => [
            EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
            EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
            VEX_Vminps_ymm_ymm_ymmm256,
            VEX_Vminpd_ymm_ymm_ymmm256,
        ],
        Binary::Greater => [
            EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
            EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
            VEX_Vmaxps_ymm_ymm_ymmm256,
            VEX_Vmaxpd_ymm_ymm_ymmm256,
        ],
        Binary::And => [
            EVEX_Vandps_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vandpd_zmm_k1z_zmm_zmmm512b64,
            VEX_Vandps_ymm_ymm_ymmm256,
            VEX_Vandpd_ymm_ymm_ymmm256,
        ],
        Binary::Or => [
            EVEX_Vorps_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vorpd_zmm_k1z_zmm_zmmm512b64,
            VEX_Vorps_ymm_ymm_ymmm256,
            VEX_Vorpd_ymm_ymm_ymmm256,
        ],
        Binary::Xor => [
            EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vxorpd_zmm_k1z_zmm_zmmm512b64,
            VEX_Vxorps_ymm_ymm_ymmm256,
            VEX_Vxorpd_ymm_ymm_ymmm256,
        ],
        Binary::AddBits => [
            EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpaddd_ymm_ymm_ymmm256,
            VEX_Vpaddq_ymm_ymm_ymmm256,
        ],
        Binary::SubBits => [
            EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpsubd_ymm_ymm_ymmm256,
            VEX_Vpsubq_ymm_ymm_ymmm256,
        ],
        Binary::MulBits => [
            EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpmulld_ymm_ymm_ymmm256,
            INVALID,
        ],
        Binary::LesserBits => [
            EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpminsd_ymm_ymm_ymmm256,
            INVALID,
        ],
        Binary::GreaterBits => [
            EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpmaxsd_ymm_ymm_ymmm256,
            INVALID,
        ],
        Binary::MulHalves => {
            [INVALID, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64, INVALID, VEX_Vpmuludq_ymm_ymm_ymmm256]
        }
        Binary::ShiftLeft => [
            EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpsllvd_ymm_ymm_ymmm256,
            VEX_Vpsllvq_ymm_ymm_ymmm256,
        ],
        Binary::ShiftRight => [
            EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpsrlvd_ymm_ymm_ymmm256,
            VEX_Vpsrlvq_ymm_ymm_ymmm256,
        ],
        Binary::ShiftRightSigned => [
            EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64,
            VEX_Vpsravd_ymm_ymm_ymmm256,
            INVALID,
        ],
        Binary::LookUpBytes => {
            let [wide, narrow] = [EVEX_Vpshufb_zmm_k1z_zmm_zmmm512, VEX_Vpshufb_ymm_ymm_ymmm256];
            [wide, wide, narrow, narrow]
        }
        Binary::MulBytes => {
            [EVEX_Vpmaddubsw_zmm_k1z_zmm_zmmm512, INVALID, VEX_Vpmaddubsw_ymm_ymm_ymmm256, INVALID]
        }
        Binary::MulShorts => {
            [EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512, INVALID, VEX_Vpmaddwd_ymm_ymm_ymmm256, INVALID]
        }
        Binary::Choose => PERMUTE,
        Binary::SumBytes => {
            [INVALID, EVEX_Vpsadbw_zmm_zmm_zmmm512, INVALID, VEX_Vpsadbw_ymm_ymm_ymmm256]
        }
        Binary::Scale => [
            EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er,
            INVALID,
            INVALID,
        ],
    }
}

pub fn dot(dot: Dot) -> Codes {
    let [wide, narrow] = match dot {
        Dot::MixedBytes => [EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32, VEX_Vpdpbusd_ymm_ymm_ymmm256],
        Dot::Shorts => [EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32, VEX_Vpdpwssd_ymm_ymm_ymmm256],
        Dot::Bf16 => [EVEX_Vdpbf16ps_zmm_k1z_zmm_zmmm512b32, INVALID],
        Dot::SignedBytes | Dot::SmallBytes => [INVALID; 2],
    };
    [wide, INVALID, narrow, INVALID]
}

/// These overwrite the term, and one of the factors.
pub const MUL_ADD_TO_TERM: Codes = [
    EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
    VEX_Vfmadd231ps_ymm_ymm_ymmm256,
    VEX_Vfmadd231pd_ymm_ymm_ymmm256,
];
pub const MUL_ADD_TO_FACTOR: Codes = [
    EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
    VEX_Vfmadd213ps_ymm_ymm_ymmm256,
    VEX_Vfmadd213pd_ymm_ymm_ymmm256,
];
pub const SQRT: Codes = [
    EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
    EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
    VEX_Vsqrtps_ymm_ymmm256,
    VEX_Vsqrtpd_ymm_ymmm256,
];
pub const ROUND: Codes = [
    EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
    EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
    VEX_Vroundps_ymm_ymmm256_imm8,
    VEX_Vroundpd_ymm_ymmm256_imm8,
];
pub const SHIFT_UP: Codes = [
    EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
    EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8,
    VEX_Vpslld_ymm_ymm_imm8,
    VEX_Vpsllq_ymm_ymm_imm8,
];
pub const SHIFT_DOWN: Codes = [
    EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
    EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8,
    VEX_Vpsrld_ymm_ymm_imm8,
    VEX_Vpsrlq_ymm_ymm_imm8,
];
pub const COMPARE: Codes = [
    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
    EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
    VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
    VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
];
pub const EQUAL_BITS: Codes = [
    EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32,
    EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64,
    VEX_Vpcmpeqd_ymm_ymm_ymmm256,
    VEX_Vpcmpeqq_ymm_ymm_ymmm256,
];
pub const GREATER_BITS: Codes = [
    EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32,
    EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64,
    VEX_Vpcmpgtd_ymm_ymm_ymmm256,
    VEX_Vpcmpgtq_ymm_ymm_ymmm256,
];
pub const BLEND: Codes = [
    EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
    VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
    VEX_Vblendvpd_ymm_ymm_ymmm256_ymm,
];
pub const SPLAT: Codes = [
    EVEX_Vbroadcastss_zmm_k1z_xmmm32,
    EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
    VEX_Vbroadcastss_ymm_m32,
    VEX_Vbroadcastsd_ymm_m64,
];
pub const SPLAT_FIRST: Codes = [
    EVEX_Vbroadcastss_zmm_k1z_xmmm32,
    EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
    VEX_Vbroadcastss_ymm_xmm,
    VEX_Vbroadcastsd_ymm_xmm,
];
pub const FROM_INTEGER: Codes = [
    EVEX_Vcvtsi2ss_xmm_xmm_rm64_er,
    EVEX_Vcvtsi2sd_xmm_xmm_rm64_er,
    VEX_Vcvtsi2ss_xmm_xmm_rm64,
    VEX_Vcvtsi2sd_xmm_xmm_rm64,
];
pub const FROM_BITS: Codes =
    [EVEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64, VEX_Vmovq_xmm_rm64, VEX_Vmovq_xmm_rm64];
pub const LOAD: Codes = [
    EVEX_Vmovups_zmm_k1z_zmmm512,
    EVEX_Vmovupd_zmm_k1z_zmmm512,
    VEX_Vmovups_ymm_ymmm256,
    VEX_Vmovupd_ymm_ymmm256,
];
pub const STORE: Codes = [
    EVEX_Vmovups_zmmm512_k1z_zmm,
    EVEX_Vmovupd_zmmm512_k1z_zmm,
    VEX_Vmovups_ymmm256_ymm,
    VEX_Vmovupd_ymmm256_ymm,
];
pub const STORE_FIRST: Codes =
    [EVEX_Vmovss_m32_k1_xmm, EVEX_Vmovsd_m64_k1_xmm, VEX_Vmovss_m32_xmm, VEX_Vmovsd_m64_xmm];
/// The masked forms of AVX2; AVX-512 masks the plain ones.
pub const LOAD_SOME: Codes =
    [INVALID, INVALID, VEX_Vmaskmovps_ymm_ymm_m256, VEX_Vmaskmovpd_ymm_ymm_m256];
pub const STORE_SOME: Codes =
    [INVALID, INVALID, VEX_Vmaskmovps_m256_ymm_ymm, VEX_Vmaskmovpd_m256_ymm_ymm];
pub const SWAP_IN_QUARTER: Codes = [
    EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8,
    EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8,
    VEX_Vpermilps_ymm_ymmm256_imm8,
    VEX_Vpermilps_ymm_ymmm256_imm8,
];
pub const SWAP_QUARTERS: Codes = [
    EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8,
    EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8,
    VEX_Vperm2f128_ymm_ymm_ymmm256_imm8,
    VEX_Vperm2f128_ymm_ymm_ymmm256_imm8,
];
/// For 32-bit lanes that fill half of a vector.
pub const LOAD_HALF: Codes =
    [EVEX_Vmovups_ymm_k1z_ymmm256, INVALID, VEX_Vmovups_xmm_xmmm128, INVALID];
pub const STORE_HALF: Codes =
    [EVEX_Vmovups_ymmm256_k1z_ymm, INVALID, VEX_Vmovups_xmmm128_xmm, INVALID];
pub const LOAD_SOME_OF_HALF: Codes = [INVALID, INVALID, VEX_Vmaskmovps_xmm_xmm_m128, INVALID];
pub const STORE_SOME_OF_HALF: Codes = [INVALID, INVALID, VEX_Vmaskmovps_m128_xmm_xmm, INVALID];
pub const COUNT_ONES: Codes =
    [EVEX_Vpopcntd_zmm_k1z_zmmm512b32, EVEX_Vpopcntq_zmm_k1z_zmmm512b64, INVALID, INVALID];
pub const PERMUTE: Codes = [
    EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpermpd_zmm_k1z_zmm_zmmm512b64,
    VEX_Vpermps_ymm_ymm_ymmm256,
    INVALID,
];
/// These move 128 bits.
pub const STORE_QUARTER: Codes = [
    EVEX_Vmovups_xmmm128_k1z_xmm,
    EVEX_Vmovups_xmmm128_k1z_xmm,
    VEX_Vmovups_xmmm128_xmm,
    VEX_Vmovups_xmmm128_xmm,
];
pub const INSERT_QUARTER: Codes = [
    EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8,
    EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8,
    VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
    VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
];
/// AVX-512 chooses among two vectors' lanes by a table, which it overwrites; AVX2 interleaves.
pub const ZIP_LOW: Codes = [
    EVEX_Vpermi2ps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpermi2pd_zmm_k1z_zmm_zmmm512b64,
    VEX_Vunpcklps_ymm_ymm_ymmm256,
    VEX_Vunpcklpd_ymm_ymm_ymmm256,
];
pub const ZIP_HIGH: Codes =
    [ZIP_LOW[0], ZIP_LOW[1], VEX_Vunpckhps_ymm_ymm_ymmm256, VEX_Vunpckhpd_ymm_ymm_ymmm256];
pub const SIGNS: Codes = [INVALID, INVALID, VEX_Vmovmskps_r32_ymm, VEX_Vmovmskpd_r32_ymm];

/// On AVX-512, then on AVX2, which has no instruction to narrow an integer.
pub fn convert(from: ComputeType, to: ComputeType) -> [Code; 2] {
    use ComputeType::{F32, F64, I32, I64, U32};
    match (from, to) {
        (I32, F32) => [EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er, VEX_Vcvtdq2ps_ymm_ymmm256],
        (I32, F64) => [EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er, VEX_Vcvtdq2pd_ymm_xmmm128],
        (I64, F32) => [EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er, INVALID],
        (I64, F64) => [EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er, INVALID],
        (F32, I32) => [EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae, VEX_Vcvttps2dq_ymm_ymmm256],
        (F64, I64) => [EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae, INVALID],
        (F32, F64) => [EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae, VEX_Vcvtps2pd_ymm_xmmm128],
        (F64, F32) => [EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er, VEX_Vcvtpd2ps_xmm_ymmm256],
        (I32, _) => [EVEX_Vpmovsxdq_zmm_k1z_ymmm256, VEX_Vpmovsxdq_ymm_xmmm128],
        (U32, _) => [EVEX_Vpmovzxdq_zmm_k1z_ymmm256, VEX_Vpmovzxdq_ymm_xmmm128],
        _ => [EVEX_Vpmovqd_ymmm256_k1z_zmm, INVALID],
    }
}

/// From a run of short elements to 32-bit lanes: on AVX-512, then on AVX2.
pub fn widen(element: ElementType) -> [Code; 2] {
    match element {
        ElementType::I8 => [EVEX_Vpmovsxbd_zmm_k1z_xmmm128, VEX_Vpmovsxbd_ymm_xmmm64],
        ElementType::U8 => [EVEX_Vpmovzxbd_zmm_k1z_xmmm128, VEX_Vpmovzxbd_ymm_xmmm64],
        ElementType::I16 => [EVEX_Vpmovsxwd_zmm_k1z_ymmm256, VEX_Vpmovsxwd_ymm_xmmm128],
        ElementType::U16 => [EVEX_Vpmovzxwd_zmm_k1z_ymmm256, VEX_Vpmovzxwd_ymm_xmmm128],
        _ => [EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae, VEX_Vcvtph2ps_ymm_xmmm128],
    }
}

/// Into one lane of 128 bits, for lanes of 1, 2, 4 and 8 bytes: on AVX-512, then on AVX2.
pub const INSERT_LANE: [[Code; 2]; 4] = [
    [EVEX_Vpinsrb_xmm_xmm_r32m8_imm8, VEX_Vpinsrb_xmm_xmm_r32m8_imm8],
    [EVEX_Vpinsrw_xmm_xmm_r32m16_imm8, VEX_Vpinsrw_xmm_xmm_r32m16_imm8],
    [EVEX_Vpinsrd_xmm_xmm_rm32_imm8, VEX_Vpinsrd_xmm_xmm_rm32_imm8],
    [EVEX_Vpinsrq_xmm_xmm_rm64_imm8, VEX_Vpinsrq_xmm_xmm_rm64_imm8],
];
