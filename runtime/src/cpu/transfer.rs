//! Copies of rows by lanes between any strides, with a change of width if need be.

use indicial_compiler::cpu::program;

use super::Slot;
use super::isa::vectorised;
use crate::element::{Stored, with_element};
use indicial_compiler::graph::Range;

/// Copies from the first slot to the second. Both must be valid over the rows and lanes, and be
/// the same elements or not overlap.
pub(crate) type Transfer = unsafe fn(Slot, Slot, usize, usize);

pub(super) fn find(transfer: program::Transfer) -> Transfer {
    match transfer {
        program::Transfer::Copy(1) => copy::<u8>(),
        program::Transfer::Copy(2) => copy::<u16>(),
        program::Transfer::Copy(4) => copy::<u32>(),
        program::Transfer::Copy(8) => copy::<u64>(),
        program::Transfer::Copy(_) => copy::<[u64; 2]>(),
        program::Transfer::Widen(short) => with_element!(short, T => widen::<T>()),
        program::Transfer::Narrow(short) => with_element!(short, T => narrow::<T>()),
        program::Transfer::Cast(from, to) => super::cast::cast(from, to),
    }
}

fn widen<T: Stored>() -> Transfer {
    if const { size_of::<T>() == size_of::<T::Compute>() } {
        unreachable!("it is computed as it is");
    }
    vectorised!(<T: Stored> |from: Slot, to: Slot, rows: usize, lanes: usize| {
        const SIDE: usize = 64;
        let unit = size_of::<T>() as i64;
        let is_across = from.row == unit && from.lane > 4 * unit && rows.min(lanes) >= 16;
        // Short elements are transposed in vectors only as they are.
        let mut buffer = std::mem::MaybeUninit::<[[T; SIDE]; SIDE]>::uninit();
        let dense = Slot::new(buffer.as_mut_ptr().cast(), unit * SIDE as i64, unit);
        let side = if is_across { SIDE } else { usize::MAX };
        for along in Range::new(0, lanes).chunks(side) {
            for down in Range::new(0, rows).chunks(side) {
                let [mut from, to] = [from, to].map(|own| own.moved(down.start, along.start));
                if is_across {
                    transpose::<T>(std::mem::replace(&mut from, dense), dense, down.len(), along.len());
                }
                convert(from, to, down.len(), along.len(), T::to_compute);
            }
        }
    })
}

fn narrow<T: Stored>() -> Transfer {
    if const { size_of::<T>() == size_of::<T::Compute>() } {
        unreachable!("it is computed as it is");
    }
    vectorised!(<T: Stored> |from: Slot, to: Slot, rows: usize, lanes: usize| {
        convert(from, to, rows, lanes, T::from_compute)
    })
}

fn copy<T: Copy>() -> Transfer {
    vectorised!(<T: Copy> |from: Slot, to: Slot, rows: usize, lanes: usize| {
        let unit = size_of::<T>() as i64;
        let flipped = |slot: Slot| Slot { row: slot.lane, lane: slot.row, ..slot };
        let is_across = rows > 4 && from.row == unit && to.lane == unit;
        let is_interleaved = (2..=4).contains(&rows) && to.lane == unit * rows as i64;
        if from.lane == unit && to.lane == unit {
            let bytes = lanes * size_of::<T>();
            for row in 0..rows {
                // The hardware finds a stream only after several lines of it.
                let is_far = from.row.unsigned_abs() >= 2 * bytes.max(1024) as u64;
                if is_far && (256..=2048).contains(&bytes) {
                    prefetch(from.moved(row + 8, 0), bytes);
                }
                copy_row(from.moved(row, 0).at, to.moved(row, 0).at, bytes);
            }
        } else if from.lane == 0 && to.lane == unit {
            for row in 0..rows {
                let value = from.moved(row, 0).at.cast::<T>().read_unaligned();
                let start = to.moved(row, 0).at.cast::<T>();
                (0..lanes).for_each(|lane| start.add(lane).write_unaligned(value));
            }
        } else if from.lane == unit && to.row == unit && is_interleaved {
            match rows {
                2 => interleave::<T, 2>(from, to, lanes),
                3 => interleave::<T, 3>(from, to, lanes),
                _ => interleave::<T, 4>(from, to, lanes),
            }
        } else if is_across || from.lane == unit && to.row == unit {
            // One call, so that its buffers are on the stack once, in a dev build too.
            let (from, to, rows, lanes) =
                if is_across { (from, to, rows, lanes) } else { (flipped(from), flipped(to), lanes, rows) };
            transpose_in_blocks::<T>(from, to, rows, lanes);
        } else {
            convert(from, to, rows, lanes, |value: T| value);
        }
    })
}

/// Zips a few rows into one run, as planes of colour become pixels.
#[inline(always)]
unsafe fn interleave<T: Copy, const ROWS: usize>(from: Slot, to: Slot, lanes: usize) {
    let rows: [*mut T; ROWS] = std::array::from_fn(|row| from.moved(row, 0).at.cast());
    for lane in 0..lanes {
        for (number, row) in rows.iter().enumerate() {
            // SAFETY: both positions are in the plane.
            unsafe {
                let value = row.add(lane).read_unaligned();
                to.at.cast::<T>().add(lane * ROWS + number).write_unaligned(value);
            }
        }
    }
}

/// A short row is not worth a call of `memmove`.
#[inline(always)]
unsafe fn copy_row(from: *const u8, to: *mut u8, bytes: usize) {
    type Line = std::mem::MaybeUninit<[u8; 64]>;
    // SAFETY: every line is inside the row; the last may overlap the one before.
    unsafe {
        if !(64..=2048).contains(&bytes) {
            return std::ptr::copy(from, to, bytes);
        }
        let mut start = 0;
        loop {
            let at = start.min(bytes - 64);
            to.add(at).cast::<Line>().write_unaligned(from.add(at).cast::<Line>().read_unaligned());
            start += 64;
            if start >= bytes {
                return;
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn convert<A: Copy, B: Copy>(
    from: Slot,
    to: Slot,
    rows: usize,
    lanes: usize,
    change: impl Fn(A) -> B,
) {
    for row in 0..rows {
        let (from, to) = (from.moved(row, 0), to.moved(row, 0));
        let (source, target) = (from.at.cast::<A>(), to.at.cast::<B>());
        let step = if to.lane == size_of::<B>() as i64 && from.lane % size_of::<A>() as i64 == 0 {
            from.lane / size_of::<A>() as i64
        } else {
            0
        };
        // A constant step lets the loop vectorise.
        macro_rules! by {
            ($step:literal) => {{
                const STEP: isize = $step;
                for lane in 0..lanes {
                    let value = source.offset(STEP * lane as isize).read_unaligned();
                    target.add(lane).write_unaligned(change(value));
                }
            }};
        }
        // SAFETY: every position is in the row.
        unsafe {
            match step {
                -1 => by!(-1),
                1 => by!(1),
                2 => by!(2),
                3 => by!(3),
                4 => by!(4),
                _ => (0..lanes).for_each(|lane| {
                    to.moved(0, lane).at.cast::<B>().write_unaligned(change(
                        from.moved(0, lane).at.cast::<A>().read_unaligned(),
                    ))
                }),
            }
        }
    }
}

/// Lines that are a multiple of a page apart evict each other, so where the strides are long, each
/// side is moved in whole runs to or from a dense buffer, and only the buffers are transposed.
#[inline(always)]
unsafe fn transpose_in_blocks<T: Copy>(from: Slot, to: Slot, rows: usize, lanes: usize) {
    const RUN_BYTES: usize = 256;
    const LANES: usize = 64;
    const STRIP: usize = 16;
    // More lines than the cache has ways would evict each other before they are read.
    const AHEAD: usize = 8;
    #[repr(align(64))]
    struct Buffers([u8; LANES * RUN_BYTES + STRIP * LANES * 8]);

    let (unit, is_far) = (size_of::<T>(), |step: i64| step.unsigned_abs() >= 2048);
    // SAFETY: every run is inside the plane or a buffer, and a buffer is written before it is read.
    unsafe {
        if !is_far(from.lane) && !is_far(to.row) || rows.min(lanes) < STRIP || unit > 8 {
            return transpose::<T>(from, to, rows, lanes);
        }
        let mut buffers = const { std::mem::MaybeUninit::<Buffers>::uninit() };
        let start = (&raw mut (*buffers.as_mut_ptr()).0).cast::<u8>();
        let read = Slot::new(start, unit as i64, RUN_BYTES as i64);
        let written = Slot::new(start.add(LANES * RUN_BYTES), (LANES * unit) as i64, unit as i64);
        for along in Range::new(0, lanes).chunks(LANES) {
            for down in Range::new(0, rows).chunks(RUN_BYTES / unit) {
                let (from, to) =
                    (from.moved(down.start, along.start), to.moved(down.start, along.start));
                for lane in 0..along.len() {
                    prefetch(
                        if lane + AHEAD < along.len() {
                            from.moved(0, lane + AHEAD)
                        } else {
                            from.moved(down.len(), lane + AHEAD - along.len())
                        },
                        RUN_BYTES,
                    );
                    copy_row(from.moved(0, lane).at, read.moved(0, lane).at, down.len() * unit);
                }
                for strip in Range::new(0, down.len()).chunks(STRIP) {
                    if !is_far(to.row) {
                        transpose::<T>(
                            read.moved(strip.start, 0),
                            to.moved(strip.start, 0),
                            strip.len(),
                            along.len(),
                        );
                        continue;
                    }
                    transpose::<T>(read.moved(strip.start, 0), written, strip.len(), along.len());
                    for row in 0..strip.len() {
                        prefetch(to.moved(strip.start + row + AHEAD / 2, 0), along.len() * unit);
                        copy_row(
                            written.moved(row, 0).at,
                            to.moved(strip.start + row, 0).at,
                            along.len() * unit,
                        );
                    }
                }
            }
        }
    }
}

/// Any address is allowed.
#[inline(always)]
fn prefetch(slot: Slot, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..=bytes).step_by(64) {
        // SAFETY: a prefetch reads nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(
                slot.at.wrapping_add(line).cast(),
            )
        };
    }
    let _ = (slot, bytes);
}

/// From a slot whose rows are contiguous to one whose lanes are, in squares of one cache line.
#[inline(always)]
unsafe fn transpose<T: Copy>(from: Slot, to: Slot, rows: usize, lanes: usize) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: as the caller promises.
    if unsafe { super::squares::transpose(size_of::<T>(), from, to, rows, lanes) } {
        return;
    }
    const SIDE: usize = 16;
    for lane in (0..lanes).step_by(SIDE) {
        for row in (0..rows).step_by(SIDE) {
            // SAFETY: the square is inside the plane.
            unsafe {
                convert(
                    from.moved(row, lane),
                    to.moved(row, lane),
                    SIDE.min(rows - row),
                    SIDE.min(lanes - lane),
                    |value: T| value,
                )
            };
        }
    }
}
