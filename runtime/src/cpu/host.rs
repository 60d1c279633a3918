//! This machine, as the compiler sees it.

use indicial_compiler::graph::Dots;
use std::sync::LazyLock;

use indicial_compiler::cpu::Target;

use super::isa;
use crate::error::Result;

/// Fails if `INDICIAL_CPU` asks for what cannot be had.
pub(crate) fn host(threads: usize) -> Result<Target> {
    static HOST: LazyLock<Target> = LazyLock::new(|| {
        let usual = Target::new(isa::vector_bytes(), 1);
        // The cost model was fitted within these bounds, and a virtual machine may report anything.
        let l1_bytes =
            cache_bytes(1).map_or(usual.l1_bytes, |bytes| bytes.clamp(32 << 10, 64 << 10));
        let l2_bytes =
            cache_bytes(2).map_or(usual.l2_bytes, |bytes| bytes.clamp(256 << 10, 2 << 20));
        let isa::Choice { isa, emits, .. } = *isa::choice();
        let dots = isa::native_dots(isa).union(if isa >= isa::Isa::Avx2 {
            Dots::AVX2
        } else {
            Dots::NONE
        });
        Target {
            l1_bytes,
            l2_bytes,
            dots,
            registers: if emits { usual.registers } else { 0 },
            ..usual
        }
    });
    isa::check_choice().map(|()| Target { threads, ..*HOST })
}

/// The size of a core's data cache at this level.
#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe, reason = "`cpuid` is safe to call from Rust 1.94")]
fn cache_bytes(level: u32) -> Option<usize> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    const INSTRUCTIONS: u32 = 2;
    // Intel and AMD describe their caches alike, under different leaves.
    // SAFETY: every x86-64 processor has `cpuid`.
    let leaves =
        [4, 0x8000_001d].into_iter().filter(|&leaf| unsafe { __cpuid(leaf & 1 << 31) }.eax >= leaf);
    // SAFETY: as above.
    let mut caches =
        leaves.flat_map(|leaf| (0..4).map(move |cache| unsafe { __cpuid_count(leaf, cache) }));
    let cache = caches.find(|cache| {
        ![0, INSTRUCTIONS].contains(&(cache.eax & 31)) && cache.eax >> 5 & 7 == level
    })?;
    let [ways, partitions, line, sets] =
        [cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff, cache.ecx];
    [ways, partitions, line, sets]
        .into_iter()
        .try_fold(1usize, |bytes, less_one| bytes.checked_mul(less_one as usize + 1))
}

/// Linux lists the data cache of level 1 first, then its instruction cache, and then level 2.
#[cfg(not(target_arch = "x86_64"))]
fn cache_bytes(level: u32) -> Option<usize> {
    let path = format!("/sys/devices/system/cpu/cpu0/cache/index{}/size", 2 * (level - 1));
    std::fs::read_to_string(path)
        .ok()?
        .trim()
        .strip_suffix('K')?
        .parse::<usize>()
        .ok()?
        .checked_mul(1024)
}
