//! Affine functions of loop variables: positions, and the conditions that make masks.

use smallvec::SmallVec;

use super::{Range, Var, VarSet};

/// `step` times one of the program's parameters, which is in `0..=most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shift {
    pub parameter: usize,
    pub step: i64,
    pub most: i64,
}

/// `offset + Σ coefficient * variable + shift`, with the variables ascending and no coefficient 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    pub terms: SmallVec<[(Var, i64); 2]>,
    pub offset: i64,
    pub shift: Option<Shift>,
}

impl Affine {
    pub fn new(terms: impl IntoIterator<Item = (Var, i64)>, offset: i64) -> Self {
        Self { terms: terms.into_iter().collect(), offset, shift: None }
    }

    pub fn constant(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn var(var: Var) -> Self {
        Self::new([(var, 1)], 0)
    }

    /// Its value, if that is the same at every point and in every call.
    pub fn as_constant(&self) -> Option<i64> {
        (self.terms.is_empty() && self.shift.is_none()).then_some(self.offset)
    }

    /// Its value where every variable is 0, in a call with these `parameters`.
    pub fn origin(&self, parameters: &[i64]) -> i64 {
        let shift = self.shift.map_or(0, |shift| shift.step * parameters[shift.parameter]);
        self.offset.wrapping_add(shift)
    }

    /// Its value at a point, if it has no shift.
    #[inline]
    pub fn at(&self, point: &[i64]) -> i64 {
        self.terms.iter().fold(self.offset, |sum, &(var, step)| sum + step * point[var])
    }

    /// The function that is at least 0 just where this one is not.
    pub fn opposite(&self) -> Option<Self> {
        Self::constant(-1).plus(-1, self)
    }

    /// The row-major number of a point of these variables.
    pub fn row_major(vars: VarSet, ranges: &[Range]) -> Self {
        let mut number = Self::default();
        for var in vars.iter() {
            number.terms.iter_mut().for_each(|term| term.1 *= ranges[var].len() as i64);
            number.terms.push((var, 1));
        }
        number
    }

    /// The variable, if that is all it is.
    pub fn as_var(&self) -> Option<Var> {
        match self.terms[..] {
            [(var, 1)] if self.offset == 0 && self.shift.is_none() => Some(var),
            _ => None,
        }
    }

    pub fn vars(&self) -> VarSet {
        self.terms.iter().map(|term| term.0).collect()
    }

    /// `self + factor * other`, unless that overflows or has two parameters.
    pub fn plus(mut self, factor: i64, other: &Self) -> Option<Self> {
        self.offset = self.offset.checked_add(other.offset.checked_mul(factor)?)?;
        for &(var, coefficient) in &other.terms {
            let added = coefficient.checked_mul(factor)?;
            match self.terms.binary_search_by_key(&var, |term| term.0) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.checked_add(added)?,
                Err(at) => self.terms.insert(at, (var, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        if let Some(added) = other.shift {
            let own = self.shift.unwrap_or(Shift { step: 0, ..added });
            if own.parameter != added.parameter {
                return None;
            }
            let step = own.step.checked_add(added.step.checked_mul(factor)?)?;
            self.shift = (step != 0).then_some(Shift { step, ..own });
        }
        Some(self)
    }

    /// Its least and greatest values over a box and all calls; an empty range counts as its start.
    #[inline]
    pub fn interval(&self, ranges: &[Range]) -> (i128, i128) {
        let reach = self.shift.map_or(0, |shift| i128::from(shift.step) * i128::from(shift.most));
        let offset = i128::from(self.offset);
        self.terms.iter().fold(
            (offset + reach.min(0), offset + reach.max(0)),
            |(least, greatest): (i128, i128), &(var, coefficient)| {
                let Range { start, end, .. } = ranges[var];
                let [a, b] = [start, end.max(start + 1) - 1]
                    .map(|value| i128::from(coefficient) * value as i128);
                (least.saturating_add(a.min(b)), greatest.saturating_add(a.max(b)))
            },
        )
    }

    /// Whether it stays on an axis of this length.
    pub fn is_within(&self, length: usize, ranges: &[Range]) -> bool {
        let (least, greatest) = self.interval(ranges);
        least >= 0 && greatest < length as i128
    }

    /// Whether neither has a variable, and they differ in every call.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        self.terms.is_empty()
            && other.terms.is_empty()
            && self.shift == other.shift
            && self.offset != other.offset
    }

    /// Whether different points of the box certainly give different values.
    pub fn is_injective(&self, ranges: &[Range]) -> bool {
        let mut steps: SmallVec<[_; 4]> = self
            .terms
            .iter()
            .map(|&(var, step)| (u128::from(step.unsigned_abs()), ranges[var].len() as u128))
            .collect();
        steps.sort_unstable();
        let reach = steps.into_iter().try_fold(0u128, |reach, (step, count)| {
            (step > reach).then(|| reach.saturating_add(step * count.saturating_sub(1)))
        });
        reach.is_some()
    }

    /// Shrinks a box to the least one that holds every point at which this may be 0 or more.
    #[inline]
    pub fn narrow(&self, ranges: &mut [Range]) {
        let (_, greatest) = self.interval(ranges);
        for &(var, coefficient) in &self.terms {
            let range = &mut ranges[var];
            // How many values, from the end that makes it greatest, can keep it at 0 or above.
            let count = if greatest < 0 {
                0
            } else if coefficient.unsigned_abs() == 1 {
                (greatest + 1).min(range.len() as i128) as usize
            } else {
                (greatest / i128::from(coefficient).abs() + 1).min(range.len() as i128) as usize
            };
            if coefficient > 0 {
                range.start = range.end - count
            } else {
                range.end = range.start + count
            }
        }
    }
}
