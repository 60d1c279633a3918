//! The instruction for each operation: on AVX-512 for `f32` and `f64`, then likewise on AVX2.

use iced_x86::Code::{self, *};

use indicial_compiler::cpu::vector::Binary;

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
        Binary::MulBits => [INVALID, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64, INVALID, INVALID],
        Binary::LesserBits => [INVALID, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64, INVALID, INVALID],
        Binary::GreaterBits => [INVALID, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64, INVALID, INVALID],
        Binary::Scale => [
            EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er,
            INVALID,
            INVALID,
        ],
    }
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
pub const TO_FLOAT: Codes = [INVALID, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er, INVALID, INVALID];
pub const COMPARE: Codes = [
    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
    EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
    VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
    VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
];
pub const EQUAL_BITS: Codes =
    [INVALID, EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64, INVALID, VEX_Vpcmpeqq_ymm_ymm_ymmm256];
pub const GREATER_BITS: Codes =
    [INVALID, EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64, INVALID, VEX_Vpcmpgtq_ymm_ymm_ymmm256];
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
