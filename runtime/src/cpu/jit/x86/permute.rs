//! The operations that move bits between lanes: swaps, zips and changes of width.

use iced_x86::{Code, Register};
use indicial_compiler::cpu::vector::Binary;
use indicial_compiler::graph::ComputeType;
use indicial_ir::ElementType;

use super::assembler::{Assembler, emit};
use super::codes;
use super::encode::{SPARE_VECTOR, half, low};

/// For `vshufps`: the even lanes of each source, and the odd ones.
const EVEN: i32 = 0x88;
const ODD: i32 = 0xdd;

impl Assembler {
    pub fn swap(&mut self, [to, from]: [Register; 2], bytes: usize) -> Option<()> {
        let (ty, order) = (ComputeType::F32, if bytes == 4 || bytes == 16 { 0xb1 } else { 0x4e });
        if bytes <= 8 {
            emit!(self, self.code(codes::SWAP_IN_QUARTER, ty)?, to, from, order);
        } else {
            let order = if self.target.has_avx512 { order } else { 1 };
            emit!(self, self.code(codes::SWAP_QUARTERS, ty)?, to, from, from, order);
        }
        Some(())
    }

    /// On AVX2.
    pub fn spread(&mut self, to: Register, from: Register) {
        emit!(self, Code::VEX_Vpermpd_ymm_ymmm256_imm8, to, from, 0xd8);
    }

    pub fn zip(
        &mut self,
        [to, a, b]: [Register; 3],
        is_second: bool,
        ty: ComputeType,
    ) -> Option<()> {
        if self.target.has_avx512 {
            let lanes = self.target.vector_bytes() / ty.bytes();
            let first = usize::from(is_second) * lanes / 2;
            return self.choose([to, a, b], ty, |lane| first + lane / 2 + lane % 2 * lanes);
        }
        emit!(
            self,
            self.code(if is_second { codes::ZIP_HIGH } else { codes::ZIP_LOW }, ty)?,
            to,
            a,
            b
        );
        Some(())
    }

    pub fn unzip(
        &mut self,
        [to, a, b]: [Register; 3],
        is_odd: bool,
        ty: ComputeType,
    ) -> Option<()> {
        if self.target.has_avx512 {
            return self.choose([to, a, b], ty, |lane| 2 * lane + usize::from(is_odd));
        } else if ty.bytes() == 8 {
            self.zip([to, a, b], is_odd, ty)?;
        } else {
            emit!(
                self,
                Code::VEX_Vshufps_ymm_ymm_ymmm256_imm8,
                to,
                a,
                b,
                if is_odd { ODD } else { EVEN }
            );
        }
        self.spread(to, to);
        Some(())
    }

    /// On AVX-512: each lane from its `source` among those of both vectors.
    pub fn choose(
        &mut self,
        [to, a, b]: [Register; 3],
        ty: ComputeType,
        source: impl Fn(usize) -> usize,
    ) -> Option<()> {
        self.load_table(SPARE_VECTOR, ty, |lane| source(lane) as u64)?;
        if a == b {
            emit!(self, self.code(codes::PERMUTE, ty)?, to, SPARE_VECTOR, a);
            return Some(());
        }
        emit!(self, self.code(codes::ZIP_LOW, ty)?, SPARE_VECTOR, a, b);
        self.copy(to, SPARE_VECTOR)
    }

    /// 32-bit lanes as a run of short elements.
    pub fn pack(&mut self, [to, from]: [Register; 2], element: ElementType) {
        const NEAREST: i32 = 0;
        match (self.target.has_avx512, element) {
            (true, ElementType::F16) => {
                emit!(self, Code::EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae, half(to), from, NEAREST)
            }
            (true, ElementType::U16) => {
                emit!(self, Code::EVEX_Vpmovdw_ymmm256_k1z_zmm, half(to), from)
            }
            (true, _) => emit!(self, Code::EVEX_Vpmovdb_xmmm128_k1z_zmm, low(to), from),
            (false, ElementType::F16) => {
                emit!(self, Code::VEX_Vcvtps2ph_xmmm128_ymm_imm8, low(to), from, NEAREST)
            }
            (false, _) => {
                self.shuffle_bytes([to, from], |_, byte| Some(byte % 8 / 2 * 4 + byte % 2));
                self.spread(to, to);
                if element == ElementType::U8 {
                    self.shuffle_bytes([to, to], |_, byte| Some(byte % 8 * 2));
                }
            }
        }
    }

    /// Within each 128 bits. `source` is given their number and a byte's, and gives none for a 0.
    pub fn shuffle_bytes(
        &mut self,
        [to, from]: [Register; 2],
        source: impl Fn(usize, usize) -> Option<usize>,
    ) {
        let sources = (0..self.target.vector_bytes()).map(|byte| source(byte / 16, byte % 16));
        let table: Vec<u8> = sources.map(|own| own.map_or(0x80, |own| own as u8)).collect();
        let code = codes::binary(Binary::LookUpBytes)[2 * usize::from(!self.target.has_avx512)];
        emit!(self, code, to, from, self.constant(&table));
    }

    pub fn convert(
        &mut self,
        [to, from]: [Register; 2],
        taken: ComputeType,
        ty: ComputeType,
    ) -> Option<()> {
        let code = codes::convert(taken, ty)[usize::from(!self.target.has_avx512)];
        match (code, self.lane_bytes(taken), self.lane_bytes(ty)) {
            (Code::INVALID, ..) if ty.is_integer() => self.unzip([to, from, from], false, ty)?,
            (Code::INVALID, ..) => return None,
            (_, 4, 8) => emit!(self, code, to, half(from)),
            (_, 8, 4) => emit!(self, code, half(to), from),
            _ => emit!(self, code, to, from),
        }
        Some(())
    }
}
