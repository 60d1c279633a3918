//! What the AMX instructions do, for tests on a processor that lacks them. It panics where they fault.

use super::amx::{Configuration, HALVES, SIDE, SIGNED_BY_UNSIGNED, Tiles};
use crate::cpu::Slot;

type Row = [u32; SIDE];

pub struct Model([[Row; SIDE]; 8]);

impl Tiles for Model {
    unsafe fn configure(
        &Configuration { palette, reserved, row_bytes, rows }: &Configuration,
    ) -> Self {
        assert!(
            palette == 1 && reserved == [0; 15] && row_bytes[8..] == [0; 8] && rows[8..] == [0; 8]
        );
        assert!(row_bytes[..8] == [size_of::<Row>() as u16; 8] && rows[..8] == [SIDE as u8; 8]);
        Self([[[0; SIDE]; SIDE]; 8])
    }

    unsafe fn zero<const TILE: usize>(&mut self) {
        self.0[TILE] = [[0; SIDE]; SIDE];
    }

    unsafe fn load<const TILE: usize>(&mut self, from: Slot) {
        // SAFETY: as the caller promises.
        self.0[TILE] = std::array::from_fn(|row| unsafe {
            from.moved(row, 0).at.cast::<Row>().read_unaligned()
        });
    }

    unsafe fn store<const TILE: usize>(&mut self, to: Slot) {
        for (row, words) in self.0[TILE].into_iter().enumerate() {
            // SAFETY: as the caller promises.
            unsafe { to.moved(row, 0).at.cast::<Row>().write_unaligned(words) };
        }
    }

    unsafe fn multiply<const KIND: u8, const TOTAL: usize, const A: usize, const B: usize>(
        &mut self,
    ) {
        let [totals, a, b] = self.0.get_disjoint_mut([TOTAL, A, B]).expect("the tiles differ");
        for (totals, a) in totals.iter_mut().zip(*a) {
            for (a, b) in a.into_iter().zip(*b) {
                totals
                    .iter_mut()
                    .zip(b)
                    .for_each(|(total, b)| *total = add_products(KIND, *total, a, b));
            }
        }
    }
}

fn add_products(kind: u8, total: u32, a: u32, b: u32) -> u32 {
    if kind == HALVES {
        let flushed = |value: f32| if value.is_subnormal() { 0.0 } else { value };
        let half = |word: u32, shift: u32| flushed(f32::from_bits(word >> shift << 16));
        let add = |total, shift| flushed(half(a, shift).mul_add(half(b, shift), total));
        return [0, 16].into_iter().fold(f32::from_bits(total), add).to_bits();
    }
    let (unsigned, signed) = if kind == SIGNED_BY_UNSIGNED { (b, a) } else { (a, b) };
    let pairs = unsigned.to_le_bytes().into_iter().zip(signed.to_le_bytes());
    pairs.fold(total, |total, (a, b)| total.wrapping_add_signed(i32::from(a) * i32::from(b as i8)))
}
