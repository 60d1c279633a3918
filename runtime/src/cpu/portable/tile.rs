//! The precompiled multiply-add tile: six rows of vectors that stay in registers over the depth.

#[cfg(target_arch = "x86_64")]
use crate::cpu::isa::Isa;
use crate::cpu::isa::choice;
use crate::cpu::{Block, Slot};
use indicial_compiler::graph::ComputeType;

/// Multiplies a block; the pointer is to `SPARE_BYTES` of aligned memory.
pub type Multiply = unsafe fn(&Block, *mut u8);

const ROWS: usize = 6;
/// The depth of the zero-padded copy that stands in for a ragged last vector.
const RAGGED_DEPTH: usize = 128;
pub const SPARE_BYTES: usize = (RAGGED_DEPTH + ROWS) * 64;

trait Vector: Copy {
    type Element: Copy + Default;
    const WIDTH: usize = size_of::<Self>() / size_of::<Self::Element>();

    unsafe fn splat(value: Self::Element) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
}

macro_rules! baseline {
    ($($T:ident $width:literal)*) => {$(
        impl Vector for [$T; $width] {
            type Element = $T;

            #[inline(always)]
            unsafe fn splat(value: $T) -> Self { [value; $width] }
            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self { std::array::from_fn(|n| self[n] + other[n]) }
            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                std::array::from_fn(|n| {
                    if cfg!(target_arch = "aarch64") {
                        self[n].mul_add(factor[n], term[n])
                    } else {
                        self[n] * factor[n] + term[n]
                    }
                })
            }
        }
    )*};
}

baseline!(f32 4 f64 2);

#[cfg(target_arch = "x86_64")]
macro_rules! intrinsic {
    ($(
        $name:ident $V:ident $T:ident $splat:ident $add:ident $mul_add:ident
        $features:literal $wide:literal;
    )*) => {$(
        impl Vector for std::arch::x86_64::$V {
            type Element = $T;

            #[inline(always)]
            // SAFETY: these are called only where the instruction set is enabled.
            unsafe fn splat(value: $T) -> Self { unsafe { std::arch::x86_64::$splat(value) } }
            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                // SAFETY: as above.
                unsafe { std::arch::x86_64::$add(self, other) }
            }
            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                // SAFETY: as above.
                unsafe { std::arch::x86_64::$mul_add(self, factor, term) }
            }
        }

        #[target_feature(enable = $features)]
        unsafe fn $name(block: &Block, spare: *mut u8) {
            // SAFETY: the contract of `Multiply`.
            unsafe { multiply::<std::arch::x86_64::$V, $wide>(block, spare) }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
intrinsic! {
    avx2_single __m256 f32 _mm256_set1_ps _mm256_add_ps _mm256_fmadd_ps "avx2,fma" 2;
    avx2_double __m256d f64 _mm256_set1_pd _mm256_add_pd _mm256_fmadd_pd "avx2,fma" 2;
    avx512_single __m512 f32 _mm512_set1_ps _mm512_add_ps _mm512_fmadd_ps "avx512f" 4;
    avx512_double __m512d f64 _mm512_set1_pd _mm512_add_pd _mm512_fmadd_pd "avx512f" 4;
}

pub fn find(ty: ComputeType) -> Multiply {
    /// NEON has 32 registers, and SSE2 has 16.
    const WIDE: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };
    match (choice().isa, ty == ComputeType::F32) {
        #[cfg(target_arch = "x86_64")]
        (Isa::Avx512, true) => avx512_single,
        #[cfg(target_arch = "x86_64")]
        (Isa::Avx512, false) => avx512_double,
        #[cfg(target_arch = "x86_64")]
        (Isa::Avx2, true) => avx2_single,
        #[cfg(target_arch = "x86_64")]
        (Isa::Avx2, false) => avx2_double,
        (_, true) => multiply::<[f32; 4], WIDE>,
        (_, false) => multiply::<[f64; 2], WIDE>,
    }
}

#[inline(always)]
unsafe fn multiply<V: Vector, const WIDE: usize>(block: &Block, spare: *mut u8) {
    let whole = block.lanes / V::WIDTH * V::WIDTH;
    // SAFETY: each tile is inside the block.
    unsafe {
        for row in (0..block.rows).step_by(ROWS) {
            let mut lane = 0;
            while lane < whole {
                let part = Block {
                    a: block.a.moved(row, 0),
                    b: block.b.moved(0, lane),
                    output: block.output.moved(row, lane),
                    rows: ROWS.min(block.rows - row),
                    ..*block
                };
                lane += V::WIDTH
                    * match (whole - lane) / V::WIDTH {
                        1 => tile::<V, 1>(&part),
                        left if left < WIDE => tile::<V, 2>(&part),
                        _ => tile::<V, WIDE>(&part),
                    };
            }
        }
        if whole < block.lanes {
            ragged::<V>(
                &Block {
                    b: block.b.moved(0, whole),
                    output: block.output.moved(0, whole),
                    lanes: block.lanes - whole,
                    ..*block
                },
                spare,
            );
        }
    }
}

/// Less than a vector of lanes, through copies that are a whole one wide.
#[inline(always)]
unsafe fn ragged<V: Vector>(block: &Block, spare: *mut u8) {
    let (bytes, padded) = (block.lanes * size_of::<V::Element>(), |at: *mut u8| {
        Slot::new(at, size_of::<V>() as i64, 0)
    });
    let (second, output) =
        (padded(spare), padded(spare.wrapping_add(RAGGED_DEPTH * size_of::<V>())));
    // SAFETY: the copies fit in the spare memory, and only the real lanes of the block are touched.
    unsafe {
        let copy = |from: Slot, to: Slot, rows: usize| {
            (0..rows).for_each(|row| {
                std::ptr::copy_nonoverlapping(from.moved(row, 0).at, to.moved(row, 0).at, bytes)
            })
        };
        spare.write_bytes(0, (RAGGED_DEPTH + ROWS) * size_of::<V>());
        let mut rest = *block;
        for step in (0..block.depth).step_by(RAGGED_DEPTH) {
            let (depth, accumulates) =
                (RAGGED_DEPTH.min(block.depth - step), block.accumulates != 0 || step > 0);
            copy(block.b.moved(step, 0), second, depth);
            for row in (0..block.rows).step_by(ROWS) {
                let (rows, real) = (ROWS.min(block.rows - row), block.output.moved(row, 0));
                copy(real, output, if accumulates { rows } else { 0 });
                tile::<V, 1>(&Block {
                    a: rest.a.moved(row, 0),
                    b: second,
                    output,
                    rows,
                    depth,
                    accumulates: accumulates.into(),
                    ..rest
                });
                copy(output, real, rows);
            }
            rest.a = rest.a.moved_by((0..depth).map(|step| rest.step_of_a(step)).sum());
            if !rest.uneven_steps.is_null() {
                rest.uneven_steps = rest.uneven_steps.add(depth);
            }
        }
    }
}

/// Returns `VECTORS`. Rows past the last repeat it, and are not stored.
#[inline(always)]
unsafe fn tile<V: Vector, const VECTORS: usize>(block: &Block) -> usize {
    // SAFETY: the caller passes a block of at most `ROWS` rows and at least `VECTORS` vectors.
    unsafe {
        let rows: [*mut u8; ROWS] =
            std::array::from_fn(|row| block.a.moved(row.min(block.rows - 1), 0).at);
        let mut totals = [[V::splat(V::Element::default()); VECTORS]; ROWS];
        let mut offset = 0;
        for step in 0..block.depth {
            let second = block.b.moved(step, 0).at.cast::<[V; VECTORS]>().read_unaligned();
            for (totals, row) in totals.iter_mut().zip(rows) {
                let first = V::splat(row.offset(offset as isize).cast::<V::Element>().read());
                for (total, second) in totals.iter_mut().zip(second) {
                    *total = first.mul_add(second, *total);
                }
            }
            offset += block.step_of_a(step);
        }
        for (row, totals) in totals.into_iter().enumerate() {
            let output = block.output.moved(row, 0).at.cast::<V>();
            for (vector, total) in totals.into_iter().enumerate().filter(|_| row < block.rows) {
                let at = output.add(vector);
                at.write_unaligned(if block.accumulates != 0 {
                    total.add(at.read_unaligned())
                } else {
                    total
                });
            }
        }
    }
    VECTORS
}
