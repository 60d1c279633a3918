//! Running reductions and recurrences.

use indicial_compiler::graph::{ComputeType, Reduction, Scan};
use indicial_compiler::math::{self, Real, two_sum};
use num_complex::Complex;

use super::{LINES, Lines};
use crate::cpu::Slot;

/// # Safety
///
/// The lines are valid, are not empty, and hold `ty`.
pub(super) unsafe fn run(lines: &Lines, ty: ComputeType, scan: Scan) {
    use ComputeType::{C32, C64, F32, F64, I32, I64, U32, U64};
    use Reduction::{Max, Min, Prod, Sum};
    use Scan::{Recurrence, Running};
    // SAFETY: each arm names the lines' type.
    unsafe {
        match (scan, ty) {
            (Running(Sum), F32) => lines.sum::<f64>(),
            (Running(Sum), F64) => lines.sum::<Compensated>(),
            (Running(Sum), C32) => lines.sum::<Complex<f64>>(),
            (Running(Sum), C64) => lines.sum::<Complex<Compensated>>(),
            (Running(Sum), I32 | U32) => lines.fold(i32::wrapping_add),
            (Running(Sum), I64 | U64) => lines.fold(i64::wrapping_add),
            (Running(Prod), F32) => lines.fold(|a: f32, b| a * b),
            (Running(Prod), F64) => lines.fold(|a: f64, b| a * b),
            (Running(Prod), C32) => lines.fold(|a: Complex<f32>, b| a * b),
            (Running(Prod), C64) => lines.fold(|a: Complex<f64>, b| a * b),
            (Running(Prod), I32 | U32) => lines.fold(i32::wrapping_mul),
            (Running(Prod), I64 | U64) => lines.fold(i64::wrapping_mul),
            (Running(Max), F32) => lines.fold(<f32 as Real>::maximum),
            (Running(Max), F64) => lines.fold(<f64 as Real>::maximum),
            (Running(Max), I32) => lines.fold(i32::max),
            (Running(Max), U32) => lines.fold(u32::max),
            (Running(Max), I64) => lines.fold(i64::max),
            (Running(Max), U64) => lines.fold(u64::max),
            (Running(Min), F32) => lines.fold(<f32 as Real>::minimum),
            (Running(Min), F64) => lines.fold(<f64 as Real>::minimum),
            (Running(Min), I32) => lines.fold(i32::min),
            (Running(Min), U32) => lines.fold(u32::min),
            (Running(Min), I64) => lines.fold(i64::min),
            (Running(Min), U64) => lines.fold(u64::min),
            (Recurrence, C32) => lines.fold(compose::<f32>),
            (Recurrence, C64) => lines.fold(compose::<f64>),
            _ => unreachable!("{scan:?} does not take {ty:?}"),
        }
    }
}

#[inline(always)]
fn compose<R: Real>(first: Complex<R>, then: Complex<R>) -> Complex<R> {
    let (re, im) = math::compose((first.re, first.im), (then.re, then.im));
    Complex { re, im }
}

/// A running sum that is more precise than its terms, so that a long one neither drifts nor stalls.
trait Total: Copy {
    type Term: Copy;
    /// Adding a term to this gives that term, even if it is -0.
    const EMPTY: Self;

    /// Adds a term, and gives the sum so far.
    fn add(&mut self, term: Self::Term) -> Self::Term;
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

impl Lines {
    unsafe fn sum<T: Total>(&self) {
        let start = |term| {
            let mut total = T::EMPTY;
            total.add(term);
            total
        };
        // SAFETY: as the caller promises.
        unsafe { self.scan(start, T::add) }
    }

    unsafe fn fold<T: Copy>(&self, combine: impl Fn(T, T) -> T) {
        let advance = |total: &mut T, term| {
            *total = combine(*total, term);
            *total
        };
        // SAFETY: as the caller promises.
        unsafe { self.scan(|term| term, advance) }
    }

    /// A line's first term is its own prefix, and starts a state, which gives each later one.
    #[inline(always)]
    unsafe fn scan<T: Copy, S: Copy>(&self, start: impl Fn(T) -> S, next: impl Fn(&mut S, T) -> T) {
        let at = |slot: Slot, step: usize, line: usize| slot.moved(step, line).at.cast::<T>();
        // SAFETY: every position here is on one of the lines.
        let open = |line: usize| unsafe {
            let term = at(self.from, 0, line).read();
            at(self.to, 0, line).write(term);
            start(term)
        };
        // SAFETY: as above.
        let advance = |state: &mut S, step: usize, line: usize| unsafe {
            at(self.to, step, line).write(next(state, at(self.from, step, line).read()))
        };
        if self.count == 1 || self.to.row.abs() < self.to.lane.abs() {
            // Each step waits for the last, so a few lines take turns.
            const TOGETHER: usize = 4;
            let whole = self.count / TOGETHER * TOGETHER;
            for line in (0..whole).step_by(TOGETHER) {
                let mut states: [S; TOGETHER] = std::array::from_fn(|n| open(line + n));
                for step in 1..self.length {
                    (0..TOGETHER).for_each(|n| advance(&mut states[n], step, line + n));
                }
            }
            for line in whole..self.count {
                let mut state = open(line);
                (1..self.length).for_each(|step| advance(&mut state, step, line));
            }
            return;
        }
        let states = &mut [open(0); LINES][..self.count];
        (1..self.count).for_each(|line| states[line] = open(line));
        let is_dense = [self.from.lane, self.to.lane] == [size_of::<T>() as i64; 2];
        for step in 1..self.length {
            let (from, to) = (at(self.from, step, 0), at(self.to, step, 0));
            for (line, state) in states.iter_mut().enumerate() {
                match is_dense {
                    // SAFETY: as above. With known steps, the loop is vectorised.
                    true => unsafe { to.add(line).write(next(state, from.add(line).read())) },
                    false => advance(state, step, line),
                }
            }
        }
    }
}
