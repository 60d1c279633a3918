//! Loop variables: sets of them, and their ranges.

use std::ops::{BitAnd, BitOr};

use smallvec::SmallVec;

pub type Var = usize;

/// A set of variables below [`VarSet::CAPACITY`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct VarSet([u128; 2]);

impl VarSet {
    pub const CAPACITY: usize = 256;
    pub const EMPTY: Self = Self([0; 2]);

    pub fn insert(&mut self, var: Var) {
        self.0[var / 128] |= 1 << (var % 128);
    }

    #[inline]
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
pub struct Range {
    pub start: usize,
    pub end: usize,
    /// Whether it is planned for the greatest count, and so ends earlier in most calls.
    pub is_counted: bool,
}

impl Range {
    #[inline]
    pub const fn new(start: usize, end: usize) -> Self {
        Self { start, end, is_counted: false }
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
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// Consecutive ranges of at most `step` values.
    #[inline]
    pub fn chunks(self, step: usize) -> impl Iterator<Item = Self> {
        (self.start..self.end)
            .step_by(step)
            .map(move |start| Self::new(start, self.end.min(start.saturating_add(step))))
    }
}

/// A box: one range for each variable.
pub type Ranges = SmallVec<[Range; 8]>;

pub fn ranges_of(extents: &[usize]) -> Ranges {
    extents.iter().map(|&end| Range::new(0, end)).collect()
}
