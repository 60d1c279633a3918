//! Intel's AMX: eight registers, each a tile of 16 rows of 16 words.
//!
//! Tiles 0 to 3 hold totals, 4 and 5 hold A, and 6 and 7 hold B.

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::sync::LazyLock;

use indicial_compiler::graph::{Dot, Range, WORD_BYTES};

use super::Unit;
use crate::cpu::isa::{self, Isa};
use crate::cpu::{Block, Slot};

pub const SIDE: usize = 16;

/// `tdpbusd`, `tdpbsud` and `tdpbf16ps`.
pub const UNSIGNED_BY_SIGNED: u8 = 0;
pub const SIGNED_BY_UNSIGNED: u8 = 1;
pub const HALVES: u8 = 2;

/// What `ldtilecfg` reads.
#[repr(C, align(64))]
pub struct Configuration {
    pub palette: u8,
    pub reserved: [u8; 15],
    pub row_bytes: [u16; 16],
    pub rows: [u8; 16],
}

/// The instructions, which a test replaces with a model. A slot must be valid for a tile.
pub trait Tiles {
    unsafe fn configure(configuration: &Configuration) -> Self;
    unsafe fn zero<const TILE: usize>(&mut self);
    unsafe fn load<const TILE: usize>(&mut self, from: Slot);
    unsafe fn store<const TILE: usize>(&mut self, to: Slot);
    unsafe fn multiply<const KIND: u8, const TOTAL: usize, const A: usize, const B: usize>(
        &mut self,
    );
}

struct Hardware;

// No code that rustc makes uses a tile, so they keep their contents from one `asm!` to the next.
impl Tiles for Hardware {
    #[inline(always)]
    unsafe fn configure(configuration: &Configuration) -> Self {
        // SAFETY: the caller knows that this process may use the tiles.
        unsafe { asm!("ldtilecfg [{}]", in(reg) configuration, options(nostack, readonly)) };
        Self
    }

    #[inline(always)]
    unsafe fn zero<const TILE: usize>(&mut self) {
        // SAFETY: the tiles are configured.
        unsafe { asm!("tilezero tmm{}", const TILE, options(nostack, nomem)) }
    }

    #[inline(always)]
    unsafe fn load<const TILE: usize>(&mut self, from: Slot) {
        // SAFETY: as the caller promises.
        unsafe {
            asm!("tileloadd tmm{}, [{} + {} * 1]", const TILE, in(reg) from.at, in(reg) from.row, options(nostack, readonly))
        }
    }

    #[inline(always)]
    unsafe fn store<const TILE: usize>(&mut self, to: Slot) {
        // SAFETY: as the caller promises.
        unsafe {
            asm!("tilestored [{} + {} * 1], tmm{}", in(reg) to.at, in(reg) to.row, const TILE, options(nostack))
        }
    }

    #[inline(always)]
    unsafe fn multiply<const KIND: u8, const TOTAL: usize, const A: usize, const B: usize>(
        &mut self,
    ) {
        macro_rules! product {
            ($name:literal) => {
                // SAFETY: the tiles are configured alike.
                unsafe { asm!(concat!($name, " tmm{}, tmm{}, tmm{}"), const TOTAL, const A, const B, options(nostack, nomem)) }
            };
        }
        match KIND {
            UNSIGNED_BY_SIGNED => product!("tdpbusd"),
            SIGNED_BY_UNSIGNED => product!("tdpbsud"),
            _ => product!("tdpbf16ps"),
        }
    }
}

impl Drop for Hardware {
    /// Tiles in use make each switch of threads slower.
    fn drop(&mut self) {
        // SAFETY: they were configured.
        unsafe { asm!("tilerelease", options(nostack, nomem)) }
    }
}

/// Whether the processor has AMX for bytes and `bf16`, and Linux lets this process use it.
#[allow(unused_unsafe, reason = "`cpuid` is safe to call from Rust 1.94")]
fn is_allowed() -> bool {
    const BF16_TILE_INT8: u32 = 1 << 22 | 1 << 24 | 1 << 25;
    const REQUEST_PERMISSION: libc::c_ulong = 0x1023;
    const TILE_DATA: libc::c_ulong = 18;
    // SAFETY: a processor with AVX-512 has this leaf, and the request touches no memory.
    static IS_ALLOWED: LazyLock<bool> = LazyLock::new(|| unsafe {
        isa::choice().isa == Isa::Avx512
            && __cpuid_count(7, 0).edx & BF16_TILE_INT8 == BF16_TILE_INT8
            && libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0
    });
    *IS_ALLOWED
}

pub fn find(dot: Dot, is_a_first: bool) -> Option<Unit> {
    #[cfg(feature = "__testing")]
    if std::env::var_os("INDICIAL_MODEL_AMX").is_some() {
        return unit::<super::amx_model::Model>(dot, is_a_first);
    }
    unit::<Hardware>(dot, is_a_first).filter(|_| is_allowed())
}

fn unit<T: Tiles>(dot: Dot, is_a_first: bool) -> Option<Unit> {
    let multiply = match dot {
        Dot::MixedBytes | Dot::SmallBytes if is_a_first => multiply::<T, UNSIGNED_BY_SIGNED>,
        Dot::MixedBytes | Dot::SmallBytes => multiply::<T, SIGNED_BY_UNSIGNED>,
        Dot::Bf16 => multiply::<T, HALVES>,
        Dot::SignedBytes | Dot::Shorts => return None,
    };
    Some(Unit { name: "amx", granule: [SIDE; 3], multiply })
}

/// Two tiles by two at a time, so that each load serves two products.
unsafe fn multiply<T: Tiles, const KIND: u8>(block: &Block) {
    let configuration = Configuration {
        palette: 1,
        reserved: [0; 15],
        row_bytes: std::array::from_fn(
            |tile| if tile < 8 { (SIDE * WORD_BYTES) as u16 } else { 0 },
        ),
        rows: std::array::from_fn(|tile| if tile < 8 { SIDE as u8 } else { 0 }),
    };
    // SAFETY: the unit exists only where the tiles do, and each tile is inside the block.
    let mut tiles = unsafe { T::configure(&configuration) };
    for rows in Range::new(0, block.rows).chunks(2 * SIDE) {
        for lanes in Range::new(0, block.lanes).chunks(2 * SIDE) {
            let (is_high, is_wide) = (rows.len() > SIDE, lanes.len() > SIDE);
            let (a, b) = (block.a.moved(rows.start, 0), block.b.moved(0, lanes.start));
            let output = |total: usize| {
                block.output.moved(rows.start + total / 2 * SIDE, lanes.start + total % 2 * SIDE)
            };
            macro_rules! each_total {
                (|$total:ident| $body:expr) => {
                    each_total!($total, $body, 0 true, 1 is_wide, 2 is_high, 3 is_high && is_wide)
                };
                ($total:ident, $body:expr, $($number:literal $is_used:expr),*) => {$(
                    if $is_used {
                        const $total: usize = $number;
                        $body
                    }
                )*};
            }
            // SAFETY: as above.
            unsafe {
                each_total!(|TOTAL| if block.accumulates == 0 {
                    tiles.zero::<TOTAL>()
                } else {
                    tiles.load::<TOTAL>(output(TOTAL))
                });
                for step in (0..block.depth).step_by(SIDE) {
                    tiles.load::<4>(a.moved(0, step));
                    tiles.load::<6>(b.moved(step, 0));
                    if is_wide {
                        tiles.load::<7>(b.moved(step, SIDE));
                    }
                    if is_high {
                        tiles.load::<5>(a.moved(SIDE, step));
                    }
                    each_total!(|TOTAL| tiles
                        .multiply::<KIND, TOTAL, { 4 + TOTAL / 2 }, { 6 + TOTAL % 2 }>());
                }
                each_total!(|TOTAL| tiles.store::<TOTAL>(output(TOTAL)));
            }
        }
    }
}
