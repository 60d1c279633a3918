//! Transposition in registers, of squares one vector wide.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use super::Slot;
#[cfg(target_arch = "x86_64")]
use super::isa::{Isa, choice};

/// Copies from a slot whose rows are contiguous to one whose lanes are. Gives `false`, having done
/// nothing, if the elements or the plane do not suit the vectors.
///
/// # Safety
///
/// Both slots are valid over the plane, and do not overlap.
#[inline]
pub unsafe fn transpose(unit: usize, from: Slot, to: Slot, rows: usize, lanes: usize) -> bool {
    let bytes = rows.min(lanes) * unit;
    let squares = match unit {
        #[cfg(target_arch = "x86_64")]
        4 if choice().isa == Isa::Avx512 && bytes >= 64 => wide::<16>,
        #[cfg(target_arch = "x86_64")]
        8 if choice().isa == Isa::Avx512 && bytes >= 64 => wide::<8>,
        #[cfg(target_arch = "x86_64")]
        4 if choice().isa >= Isa::Avx2 && bytes >= 32 => narrow::<8>,
        #[cfg(target_arch = "x86_64")]
        8 if choice().isa >= Isa::Avx2 && bytes >= 32 => narrow::<4>,
        1 if bytes >= 16 => baseline::<16>,
        2 if bytes >= 16 => baseline::<8>,
        4 if bytes >= 16 => baseline::<4>,
        8 if bytes >= 16 => baseline::<2>,
        _ => return false,
    };
    // SAFETY: the processor has the instructions, and the plane holds a square.
    unsafe { squares(from, to, rows, lanes) };
    true
}

/// Zipping the two halves of the list of vectors, once for each bit of a position, transposes it.
/// The last square on each side overlaps the one before.
#[inline(always)]
unsafe fn squares<V: Copy, const SIDE: usize>(
    from: Slot,
    to: Slot,
    rows: usize,
    lanes: usize,
    zip: impl Fn(V, V) -> [V; 2],
) {
    let starts =
        |length: usize| (0..length).step_by(SIDE).map(move |start| start.min(length - SIDE));
    for row in starts(rows) {
        for lane in starts(lanes) {
            // SAFETY: the square is inside the plane.
            let mut vectors: [V; SIDE] = std::array::from_fn(|n| unsafe {
                from.moved(row, lane + n).at.cast::<V>().read_unaligned()
            });
            for _ in 0..SIDE.ilog2() {
                let before = vectors;
                for n in 0..SIDE / 2 {
                    [vectors[2 * n], vectors[2 * n + 1]] = zip(before[n], before[n + SIDE / 2]);
                }
            }
            for (n, vector) in vectors.into_iter().enumerate() {
                // SAFETY: as above.
                unsafe { to.moved(row + n, lane).at.cast::<V>().write_unaligned(vector) };
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse2")]
unsafe fn baseline<const SIDE: usize>(from: Slot, to: Slot, rows: usize, lanes: usize) {
    let zip = |a: __m128i, b: __m128i| match SIDE {
        16 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
        8 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
        4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
        _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
    };
    // SAFETY: the caller vouches for the plane.
    unsafe { squares::<__m128i, SIDE>(from, to, rows, lanes, zip) }
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
unsafe fn baseline<const SIDE: usize>(from: Slot, to: Slot, rows: usize, lanes: usize) {
    macro_rules! zips {
        ($($zip:ident)*) => {
            // SAFETY: the caller vouches for the plane.
            unsafe { squares::<_, SIDE>(from, to, rows, lanes, |a, b| [$($zip(a, b)),*]) }
        };
    }
    match SIDE {
        16 => zips!(vzip1q_u8 vzip2q_u8),
        8 => zips!(vzip1q_u16 vzip2q_u16),
        4 => zips!(vzip1q_u32 vzip2q_u32),
        _ => zips!(vzip1q_u64 vzip2q_u64),
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn wide<const SIDE: usize>(from: Slot, to: Slot, rows: usize, lanes: usize) {
    let words = 16 / SIDE;
    let order = |half: usize| -> [u32; 16] {
        std::array::from_fn(|word| {
            (8 * half + word / (2 * words) * words + word % words + 16 * (word / words % 2)) as u32
        })
    };
    // SAFETY: an order is a vector's worth of integers; the caller vouches for the plane.
    unsafe {
        let orders = [0, 1].map(|half| std::mem::transmute::<[u32; 16], __m512i>(order(half)));
        squares::<__m512, SIDE>(from, to, rows, lanes, |a, b| {
            [_mm512_permutex2var_ps(a, orders[0], b), _mm512_permutex2var_ps(a, orders[1], b)]
        });
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn narrow<const SIDE: usize>(from: Slot, to: Slot, rows: usize, lanes: usize) {
    let zip = |a: __m256, b: __m256| {
        let (wide_a, wide_b) = (_mm256_castps_pd(a), _mm256_castps_pd(b));
        let (low, high) = match SIDE {
            8 => (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)),
            _ => (
                _mm256_castpd_ps(_mm256_unpacklo_pd(wide_a, wide_b)),
                _mm256_castpd_ps(_mm256_unpackhi_pd(wide_a, wide_b)),
            ),
        };
        [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
    };
    // SAFETY: the caller vouches for the plane.
    unsafe { squares::<__m256, SIDE>(from, to, rows, lanes, zip) }
}
