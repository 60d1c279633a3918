//! Loop variables: sets of them, their ranges, and affine functions of them.

use std::ops::{BitAnd, BitOr};

use smallvec::SmallVec;

pub(crate) type Var = usize;

/// A set of variables below [`VarSet::CAPACITY`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct VarSet([u128; 2]);

impl VarSet {
    pub const CAPACITY: usize = 256;
    pub const EMPTY: Self = Self([0; 2]);

    pub fn insert(&mut self, var: Var) {
        self.0[var / 128] |= 1 << (var % 128);
    }

    pub fn contains(self, var: Var) -> bool {
        self.0[var / 128] >> (var % 128) & 1 == 1
    }

    pub fn without(self, other: Self) -> Self {
        Self([self.0[0] & !other.0[0], self.0[1] & !other.0[1]])
    }

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub fn len(self) -> usize {
        (self.0[0].count_ones() + self.0[1].count_ones()) as usize
    }

    /// In ascending order.
    pub fn iter(self) -> impl Iterator<Item = Var> + Clone {
        let Self([mut low, mut high]) = self;
        std::iter::from_fn(move || {
            let (word, base) = if low != 0 { (&mut low, 0) } else { (&mut high, 128) };
            let bit = (*word != 0).then(|| word.trailing_zeros())?;
            *word &= *word - 1;
            Some(base + bit as usize)
        })
    }
}

impl BitOr for VarSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }
}

impl BitAnd for VarSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }
}

impl FromIterator<Var> for VarSet {
    fn from_iter<I: IntoIterator<Item = Var>>(vars: I) -> Self {
        let mut set = Self::EMPTY;
        vars.into_iter().for_each(|var| set.insert(var));
        set
    }
}

/// `start..end`, as a `Copy` type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Range {
    pub start: usize,
    pub end: usize,
}

impl Range {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.end.saturating_sub(self.start)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    #[inline]
    pub fn intersect(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// Consecutive ranges of at most `step` values.
    pub fn chunks(self, step: usize) -> impl Iterator<Item = Self> {
        (self.start..self.end)
            .step_by(step)
            .map(move |start| Self { start, end: self.end.min(start.saturating_add(step)) })
    }
}

/// A box: one range for each variable.
pub(crate) type Ranges = SmallVec<[Range; 8]>;

pub(crate) fn ranges_of(extents: &[usize]) -> Ranges {
    extents.iter().map(|&end| Range { start: 0, end }).collect()
}

/// `offset + Σ coefficient * variable`, with the variables ascending and no coefficient 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub terms: SmallVec<[(Var, i64); 2]>,
    pub offset: i64,
}

impl Affine {
    pub fn constant(offset: i64) -> Self {
        Self { terms: SmallVec::new(), offset }
    }

    pub fn var(var: Var) -> Self {
        Self { terms: smallvec::smallvec![(var, 1)], offset: 0 }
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
            [(var, 1)] if self.offset == 0 => Some(var),
            _ => None,
        }
    }

    pub fn vars(&self) -> VarSet {
        self.terms.iter().map(|term| term.0).collect()
    }

    /// `self + factor * other`, unless that overflows.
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
        Some(self)
    }

    /// Its least and greatest values over a box; an empty range counts as its start.
    pub fn interval(&self, ranges: &[Range]) -> (i128, i128) {
        self.terms.iter().fold(
            (self.offset.into(), self.offset.into()),
            |(least, greatest): (i128, i128), &(var, coefficient)| {
                let Range { start, end } = ranges[var];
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

    /// Shrinks a box to the least one that holds every point at which this is not negative.
    pub fn narrow(&self, ranges: &mut [Range]) {
        let (_, greatest) = self.interval(ranges);
        for &(var, coefficient) in &self.terms {
            let range = &mut ranges[var];
            // How many values, from the end that makes it greatest, can keep it at 0 or above.
            let count = if greatest < 0 {
                0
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
