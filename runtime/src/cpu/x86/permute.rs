//! The operations that move bits between lanes: swaps, zips and changes of width.

use iced_x86::{Code, Register};
use indicial_compiler::graph::ComputeType;

use super::assembler::{Assembler, emit};
use super::codes;
use super::encode::{SPARE_VECTOR, half};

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
    fn choose(
        &mut self,
        [to, a, b]: [Register; 3],
        ty: ComputeType,
        source: impl Fn(usize) -> usize,
    ) -> Option<()> {
        self.load_table(SPARE_VECTOR, ty, |lane| source(lane) as u64)?;
        emit!(self, self.code(codes::ZIP_LOW, ty)?, SPARE_VECTOR, a, b);
        self.copy(to, SPARE_VECTOR)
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
