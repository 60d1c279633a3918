//! Copies of rows by lanes between any strides, with a change of width if need be.

use indicial_ir::ElementType;

use super::Slot;
use super::isa::vectorised;
use crate::element::{Stored, with_element};
use crate::graph::Lane;

/// Copies from the first slot to the second. Both must be valid over the rows and lanes, and be
/// the same elements or not overlap.
pub(crate) type Transfer = unsafe fn(Slot, Slot, usize, usize);

/// A copy, or a conversion between a type and its lane's; none if it would be anything else.
pub(crate) fn transfer(from: ElementType, to: ElementType) -> Option<Transfer> {
    let own = |element| Lane::of(element).element();
    match from.bytes() {
        bytes
            if from == to
                || bytes == to.bytes() && own(from) == own(to) && bytes == own(from).bytes() =>
        {
            Some(match bytes {
                1 => copy::<u8>(),
                2 => copy::<u16>(),
                4 => copy::<u32>(),
                8 => copy::<u64>(),
                _ => copy::<[u64; 2]>(),
            })
        }
        bytes if to == own(from) && bytes < to.bytes() => {
            Some(with_element!(from, T => widen::<T>()))
        }
        bytes if from == own(to) && to.bytes() < bytes => {
            Some(with_element!(to, T => narrow::<T>()))
        }
        _ => None,
    }
}

fn widen<T: Stored>() -> Transfer {
    if const { size_of::<T>() == size_of::<T::Lane>() } {
        unreachable!("it is its own lane");
    }
    vectorised!(<T: Stored> |from: Slot, to: Slot, rows: usize, lanes: usize| convert(from, to, rows, lanes, T::to_lane))
}

fn narrow<T: Stored>() -> Transfer {
    if const { size_of::<T>() == size_of::<T::Lane>() } {
        unreachable!("it is its own lane");
    }
    vectorised!(<T: Stored> |from: Slot, to: Slot, rows: usize, lanes: usize| convert(from, to, rows, lanes, T::from_lane))
}

fn copy<T: Copy>() -> Transfer {
    vectorised!(<T: Copy> |from: Slot, to: Slot, rows: usize, lanes: usize| {
        let unit = size_of::<T>() as i64;
        let flipped = |slot: Slot| Slot { row: slot.lane, lane: slot.row, ..slot };
        if from.lane == unit && to.lane == unit {
            (0..rows).for_each(|row| copy_row(from.moved(row, 0).at, to.moved(row, 0).at, lanes * size_of::<T>()));
        } else if from.row == unit && to.lane == unit {
            transpose::<T>(from, to, rows, lanes);
        } else if from.lane == unit && to.row == unit {
            transpose::<T>(flipped(from), flipped(to), lanes, rows);
        } else {
            convert(from, to, rows, lanes, |value: T| value);
        }
    })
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
unsafe fn convert<A: Copy, B: Copy>(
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
        // SAFETY: every position is in the row. A constant step lets the loop vectorise.
        unsafe {
            match step {
                1 => (0..lanes).for_each(|lane| {
                    target.add(lane).write_unaligned(change(source.add(lane).read_unaligned()))
                }),
                -1 => (0..lanes).for_each(|lane| {
                    target.add(lane).write_unaligned(change(source.sub(lane).read_unaligned()))
                }),
                2 => (0..lanes).for_each(|lane| {
                    target.add(lane).write_unaligned(change(source.add(2 * lane).read_unaligned()))
                }),
                _ => (0..lanes).for_each(|lane| {
                    to.moved(0, lane).at.cast::<B>().write_unaligned(change(
                        from.moved(0, lane).at.cast::<A>().read_unaligned(),
                    ))
                }),
            }
        }
    }
}

/// From a slot whose rows are contiguous to one whose lanes are, in squares of one cache line.
#[inline(always)]
unsafe fn transpose<T: Copy>(from: Slot, to: Slot, rows: usize, lanes: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as the caller promises.
    if unsafe { super::x86::transpose(size_of::<T>(), from, to, rows, lanes) } {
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
