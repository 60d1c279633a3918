//! `argsort` and `argtop`.

use indicial_compiler::cpu::program::{NETWORK_LENGTH, SORT_KEY_BYTES, candidates};
use indicial_compiler::graph::{ComputeType, Scan};

use super::{Lines, network};

/// How many elements an `argtop` tests at once against the worst that it would keep.
const CHUNK: usize = 32;

/// An element, and an integer in the elements' order in which both zeros are equal and NaN is last.
pub(super) trait Ranked: Copy + PartialOrd {
    fn rank(self) -> u64;
}

macro_rules! floats {
    ($($float:ty, $bits:ty;)*) => {$(
        impl Ranked for $float {
            #[inline(always)]
            fn rank(self) -> u64 {
                const SIGN: $bits = 1 << (<$bits>::BITS - 1);
                let bits = (self + 0.0).to_bits();
                let ordered = if bits & SIGN != 0 { !bits } else { bits | SIGN };
                let rank = if self.is_nan() { <$bits>::MAX } else { ordered };
                u64::from(rank) << (u64::BITS - <$bits>::BITS)
            }
        }
    )*};
}

floats! { f32, u32; f64, u64; }

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Ranked for $integer {
            #[inline(always)]
            fn rank(self) -> u64 {
                u64::from(self.abs_diff(Self::MIN)) << (u64::BITS - Self::BITS)
            }
        }
    )*};
}

integers!(i32 u32 i64 u64);

/// A rank and then a position, which makes a sort stable.
trait Key: Copy + Ord {
    fn new(rank: u64, position: usize) -> Self;
    fn position(self) -> usize;
}

/// For ranks whose low half is unused, and positions that fit there.
impl Key for u64 {
    #[inline(always)]
    fn new(rank: u64, position: usize) -> Self {
        rank >> 32 << 32 | position as u64
    }

    #[inline(always)]
    fn position(self) -> usize {
        self as u32 as usize
    }
}

impl Key for u128 {
    #[inline(always)]
    fn new(rank: u64, position: usize) -> Self {
        Self::from(rank) << 64 | position as Self
    }

    #[inline(always)]
    fn position(self) -> usize {
        self as usize
    }
}

const _: () = assert!(size_of::<u128>() == SORT_KEY_BYTES);

/// # Safety
///
/// The lines are valid, and go from `ty` to `i64`. `room` is aligned, holds the scan's keys, and is
/// used by nothing else.
pub(super) unsafe fn run(lines: &Lines, ty: ComputeType, scan: Scan, room: *mut u8) {
    let is_short = u32::try_from(lines.length).is_ok();
    let takes_network = scan == Scan::Argsort && lines.count > 2 && lines.length <= NETWORK_LENGTH;
    // SAFETY: each arm names the lines' type.
    unsafe {
        match ty {
            ComputeType::F32 if takes_network => network::argsort::<f32>(lines, room),
            ComputeType::I32 if takes_network => network::argsort::<i32>(lines, room),
            ComputeType::U32 if takes_network => network::argsort::<u32>(lines, room),
            ComputeType::F32 if is_short => lines.order::<f32, u64>(scan, room.cast()),
            ComputeType::I32 if is_short => lines.order::<i32, u64>(scan, room.cast()),
            ComputeType::U32 if is_short => lines.order::<u32, u64>(scan, room.cast()),
            ComputeType::I32 => lines.order::<i32, u128>(scan, room.cast()),
            ComputeType::U32 => lines.order::<u32, u128>(scan, room.cast()),
            ComputeType::F32 => lines.order::<f32, u128>(scan, room.cast()),
            ComputeType::F64 => lines.order::<f64, u128>(scan, room.cast()),
            ComputeType::I64 => lines.order::<i64, u128>(scan, room.cast()),
            ComputeType::U64 => lines.order::<u64, u128>(scan, room.cast()),
            _ => unreachable!("{scan:?} does not take {ty:?}"),
        }
    }
}

impl Lines {
    unsafe fn order<T: Ranked, K: Key>(&self, scan: Scan, room: *mut K) {
        let held = if scan == Scan::Argtop { candidates(self.written) } else { self.length };
        // SAFETY: the room holds this many keys, which are written before they are borrowed.
        let keys = unsafe {
            room.write_bytes(0, held);
            std::slice::from_raw_parts_mut(room, held)
        };
        for line in 0..self.count {
            // SAFETY: every step that is asked for is less than the length.
            let element =
                |step: usize| unsafe { self.from.moved(step, line).at.cast::<T>().read() };
            let start = self.from.moved(0, line).at.cast::<T>();
            let found = match scan {
                Scan::Argtop if self.from.row == size_of::<T>() as i64 => {
                    // SAFETY: as above. With a known step, the tests are vectorised.
                    let element = |step: usize| unsafe { start.add(step).read() };
                    greatest(element, self.length, self.written, keys)
                }
                Scan::Argtop => greatest(element, self.length, self.written, keys),
                _ => {
                    let each = keys.iter_mut().enumerate();
                    each.for_each(|(step, key)| *key = K::new(element(step).rank(), step));
                    &mut *keys
                }
            };
            found.sort_unstable();
            for (step, key) in found[..self.written].iter().enumerate() {
                // SAFETY: the position is on one of the lines.
                unsafe { self.to.moved(step, line).at.cast::<i64>().write(key.position() as i64) };
            }
        }
    }
}

/// Keys in which the greatest element is least, among them those of the `wanted` greatest.
///
/// Whenever the `keys` fill up, the best are kept, and the last of those becomes a bar that later
/// elements must clear. Few do, so most of the line is only compared with it.
#[inline(always)]
fn greatest<T: Ranked, K: Key>(
    element: impl Fn(usize) -> T,
    length: usize,
    wanted: usize,
    keys: &mut [K],
) -> &mut [K] {
    let (mut held, mut bar) = (0, None);
    // Beside a NaN this lets too much by, which the keys then put right.
    let falls_short = |step: usize, bar: Option<T>| bar.is_some_and(|bar| element(step) <= bar);
    for start in (0..length).step_by(CHUNK) {
        let is_whole = start + CHUNK <= length;
        if is_whole && (0..CHUNK).fold(true, |all, step| all & falls_short(start + step, bar)) {
            continue;
        }
        for step in start..length.min(start + CHUNK) {
            if falls_short(step, bar) {
                continue;
            }
            keys[held] = K::new(!element(step).rank(), step);
            held += 1;
            if held == keys.len() {
                let (_, last, _) = keys.select_nth_unstable(wanted - 1);
                (held, bar) = (wanted, Some(element(last.position())));
            }
        }
    }
    &mut keys[..held]
}
