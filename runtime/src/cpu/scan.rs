//! Running sums and sorts along one variable.

use indicial_ir::Scan;
use num_complex::Complex;
use smallvec::SmallVec;

use super::Slot;
use super::gemm::for_each_block;
use super::run::Worker;
use indicial_compiler::cpu::program::{Access, SORT_KEY_BYTES};
use indicial_compiler::graph::{ComputeType, Range, Var};
use indicial_compiler::math::two_sum;

/// How many neighbouring lines are summed together, so that memory is read in order.
const LINES: usize = 256;

/// An integer in the elements' order, then the element's position, which makes a sort stable.
type Key = (u64, i64);

const _: () = assert!(size_of::<Key>() == SORT_KEY_BYTES);

/// # Safety
///
/// Both accesses are valid over `ranges`; the input has `ty`, as has the output of a sum, and
/// that of a sort has `i64`. The worker's staging room holds a sort's keys.
pub(super) unsafe fn run(
    scan: Scan,
    along: Var,
    ty: ComputeType,
    [input, output]: [&Access; 2],
    ranges: &[Range],
    worker: &Worker<'_>,
) {
    let others = || (0..ranges.len()).filter(|&var| var != along);
    let step = |var: Var| output.strides[var].unsigned_abs();
    let across = others()
        .filter(|&var| ranges[var].len() > 1 && step(var) < step(along))
        .min_by_key(|&var| step(var));
    let loops: SmallVec<[_; 6]> =
        others().map(|var| (var, if Some(var) == across { LINES } else { 1 })).collect();
    let keys = worker.staging.cast::<Key>();
    for_each_block(ranges, &loops, |block| {
        // Rows go along the scan, and lanes across its lines.
        let [from, to] = [input, output].map(|access| {
            worker.slot(
                access,
                block,
                access.strides[along],
                across.map_or(0, |var| access.strides[var]),
            )
        });
        let lines = Lines {
            from,
            to,
            length: block[along].len(),
            count: across.map_or(1, |var| block[var].len()),
        };
        // SAFETY: the lines are inside `ranges`, and each arm names their type.
        unsafe {
            match (scan, ty) {
                (Scan::Cumsum, ComputeType::F32) => lines.sum::<f64>(),
                (Scan::Cumsum, ComputeType::F64) => lines.sum::<Compensated>(),
                (Scan::Cumsum, ComputeType::C32) => lines.sum::<Complex<f64>>(),
                (Scan::Cumsum, ComputeType::C64) => lines.sum::<Complex<Compensated>>(),
                (Scan::Cumsum, ComputeType::I64 | ComputeType::U64) => lines.sum::<i64>(),
                (Scan::Argsort, ComputeType::F32) => {
                    lines.sort(keys, |value: f32| float_key(value.into()))
                }
                (Scan::Argsort, ComputeType::F64) => lines.sort(keys, float_key),
                (Scan::Argsort, ComputeType::I64) => {
                    lines.sort(keys, |value: i64| value.cast_unsigned() ^ 1 << 63)
                }
                (Scan::Argsort, ComputeType::U64) => lines.sort(keys, |value: u64| value),
                _ => unreachable!("{scan:?} does not take {ty:?}"),
            }
        }
    });
}

/// An integer in the float's order, with both zeros equal and every NaN last.
fn float_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if value.is_nan() {
        u64::MAX
    } else if bits >> 63 == 1 {
        !bits
    } else {
        bits | 1 << 63
    }
}

/// A running sum that is more precise than its terms, so that a long one neither drifts nor stalls.
trait Total: Copy {
    type Term;
    /// Adding a term to this gives that term, even if it is -0.
    const EMPTY: Self;

    /// Adds a term, and gives the sum so far.
    fn add(&mut self, term: Self::Term) -> Self::Term;
}

impl Total for i64 {
    type Term = Self;
    const EMPTY: Self = 0;

    #[inline(always)]
    fn add(&mut self, term: Self) -> Self {
        *self = self.wrapping_add(term);
        *self
    }
}

impl Total for f64 {
    type Term = f32;
    const EMPTY: Self = -0.0;

    #[inline(always)]
    fn add(&mut self, term: f32) -> f32 {
        *self += Self::from(term);
        *self as f32
    }
}

#[derive(Clone, Copy)]
struct Compensated {
    sum: f64,
    lost: f64,
}

impl Total for Compensated {
    type Term = f64;
    const EMPTY: Self = Self { sum: -0.0, lost: 0.0 };

    #[inline(always)]
    fn add(&mut self, term: f64) -> f64 {
        let (sum, error) = two_sum(self.sum, term);
        *self = Self { sum, lost: self.lost + error };
        // Once the sum is not finite, what it lost is NaN.
        if self.lost.abs() > 0.0 { sum + self.lost } else { sum }
    }
}

impl<T: Total> Total for Complex<T> {
    type Term = Complex<T::Term>;
    const EMPTY: Self = Self { re: T::EMPTY, im: T::EMPTY };

    #[inline(always)]
    fn add(&mut self, term: Self::Term) -> Self::Term {
        Complex { re: self.re.add(term.re), im: self.im.add(term.im) }
    }
}

struct Lines {
    from: Slot,
    to: Slot,
    length: usize,
    count: usize,
}

impl Lines {
    unsafe fn sum<T: Total>(&self) {
        let at = |slot: Slot, step: usize, line: usize| slot.moved(step, line).at.cast::<T::Term>();
        let advance = |total: &mut T, step: usize, line: usize| {
            // SAFETY: every position is on one of the lines.
            unsafe { at(self.to, step, line).write(total.add(at(self.from, step, line).read())) }
        };
        if self.count == 1 {
            let mut total = T::EMPTY;
            return (0..self.length).for_each(|step| advance(&mut total, step, 0));
        }
        let totals = &mut [T::EMPTY; LINES][..self.count];
        let is_dense = [self.from.lane, self.to.lane] == [size_of::<T::Term>() as i64; 2];
        for step in 0..self.length {
            let (from, to) = (at(self.from, step, 0), at(self.to, step, 0));
            for (line, total) in totals.iter_mut().enumerate() {
                match is_dense {
                    // SAFETY: as above. With known steps, the loop is vectorised.
                    true => unsafe { to.add(line).write(total.add(from.add(line).read())) },
                    false => advance(total, step, line),
                }
            }
        }
    }

    /// `room` is aligned, holds a key for each step of a line, and is used by nothing else.
    unsafe fn sort<T: Copy>(&self, room: *mut Key, key: impl Fn(T) -> u64) {
        for line in 0..self.count {
            // SAFETY: every position is on one of the lines, and every key is written in the room.
            let keys = unsafe {
                for step in 0..self.length {
                    let value = self.from.moved(step, line).at.cast::<T>().read();
                    room.add(step).write((key(value), step as i64));
                }
                std::slice::from_raw_parts_mut(room, self.length)
            };
            keys.sort_unstable();
            for (step, &(_, position)) in keys.iter().enumerate() {
                // SAFETY: as above.
                unsafe { self.to.moved(step, line).at.cast::<i64>().write(position) };
            }
        }
    }
}
