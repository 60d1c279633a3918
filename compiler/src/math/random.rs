//! Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
//! easy as 1, 2, 3" (2011).

use std::ops::{Add, BitOr, BitXor, Shl, Shr};

const ROTATIONS: [[usize; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
const PARITY: u32 = 0x1bd1_1bda;

/// Each pair is a low and a high word of 32 bits, which wrap. `word` makes a constant one.
#[inline(always)]
pub fn threefry<W>(key: [W; 2], counter: [W; 2], word: impl Fn(u32) -> W) -> [W; 2]
where
    W: Copy + Add<Output = W> + BitOr<Output = W> + BitXor<Output = W>,
    W: Shl<usize, Output = W> + Shr<usize, Output = W>,
{
    let keys = [key[0], key[1], key[0] ^ key[1] ^ word(PARITY)];
    let (mut low, mut high) = (counter[0] + keys[0], counter[1] + keys[1]);
    for injection in 1..6 {
        for rotation in ROTATIONS[(injection - 1) % 2] {
            low = low + high;
            high = (high << rotation | high >> (32 - rotation)) ^ low;
        }
        low = low + keys[injection % 3];
        high = high + keys[(injection + 1) % 3] + word(injection as u32);
    }
    [low, high]
}

#[cfg(test)]
mod tests {
    use std::num::Wrapping;

    /// The known answers that its authors publish.
    #[test]
    fn it_is_the_published_function() {
        let threefry = |key: [u32; 2], counter: [u32; 2]| {
            super::threefry(key.map(Wrapping), counter.map(Wrapping), Wrapping).map(|word| word.0)
        };
        assert_eq!(threefry([0; 2], [0; 2]), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(threefry([u32::MAX; 2], [u32::MAX; 2]), [0x1cb9_96fc, 0xbb00_2be7]);
        assert_eq!(
            threefry([0x1319_8a2e, 0x0370_7344], [0x243f_6a88, 0x85a3_08d3]),
            [0xc492_3a9c, 0x483d_f7a0]
        );
    }
}
