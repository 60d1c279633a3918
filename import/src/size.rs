//! Integers that depend only on the sizes of the model's inputs, and on what it measures as it runs.
//!
//! A size is a polynomial in a normal form, so `b * s * 384` equals `384 * s * b`, and can be
//! divided by `s`.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};
use std::rc::Rc;

use crate::error::{Result, require};

/// The most terms and factors in one size. Past that, it is no longer worked out.
const MOST_PARTS: usize = 256;

/// The coefficient of each sorted product of factors. None is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(BTreeMap<Vec<Factor>, i128>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Factor {
    /// An axis of an input, by its number among the program's symbols.
    Symbol(usize),
    /// A size that is read from a tensor as the model runs, by its variable.
    Length(usize),
    /// Likewise, an element, which may be negative.
    Item(usize),
    /// How many times the model has run before.
    Draw,
    Least(Rc<[Size; 2]>),
    Greatest(Rc<[Size; 2]>),
    /// Rounded down, by a positive divisor.
    Quotient(Rc<[Size; 2]>),
    /// Of that quotient, by a constant.
    Remainder(Rc<[Size; 2]>),
    /// Stands for what grew too large, and spreads as NaN does.
    Overflow,
}

impl Factor {
    pub fn arguments(&self) -> &[Size] {
        match self {
            Self::Least(sides)
            | Self::Greatest(sides)
            | Self::Quotient(sides)
            | Self::Remainder(sides) => &sides[..],
            _ => &[],
        }
    }

    fn is_natural(&self) -> bool {
        match self {
            Self::Greatest(sides) => sides.iter().any(Size::is_natural),
            Self::Item(_) | Self::Overflow => false,
            _ => self.arguments().iter().all(Size::is_natural),
        }
    }
}

impl From<i64> for Size {
    fn from(value: i64) -> Self {
        Self::sum([(Vec::new(), value.into())])
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Self {
        size.clone()
    }
}

impl From<Factor> for Size {
    fn from(factor: Factor) -> Self {
        match factor.arguments().iter().all(Size::is_sound) {
            true => Self::sum([(vec![factor], 1)]),
            false => Factor::Overflow.into(),
        }
    }
}

impl Size {
    fn sum(terms: impl IntoIterator<Item = (Vec<Factor>, i128)>) -> Self {
        let (mut sum, mut is_sound) = (Self::default(), true);
        for (mut factors, coefficient) in terms {
            is_sound &= !factors.contains(&Factor::Overflow);
            factors.sort();
            let total = sum.0.entry(factors).or_default();
            *total = total.saturating_add(coefficient);
        }
        sum.0.retain(|_, coefficient| *coefficient != 0);
        let fits = sum.0.values().all(|&coefficient| i64::try_from(coefficient).is_ok());
        if is_sound && fits && sum.parts() <= MOST_PARTS {
            sum
        } else {
            Self([(vec![Factor::Overflow], 1)].into())
        }
    }

    fn parts(&self) -> usize {
        let own = |factor: &Factor| 1 + factor.arguments().iter().map(Self::parts).sum::<usize>();
        self.0.len() + self.0.keys().flatten().map(own).sum::<usize>()
    }

    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Self>) -> Self {
        sizes.into_iter().fold(1.into(), |product, size| product * size)
    }

    /// Each product of factors with its coefficient, the constant term last.
    pub fn terms(&self) -> impl Iterator<Item = (&[Factor], i64)> {
        let terms =
            || self.0.iter().map(|(factors, &coefficient)| (&factors[..], coefficient as i64));
        terms().filter(|term| !term.0.is_empty()).chain(terms().filter(|term| term.0.is_empty()))
    }

    /// The variables that it is measured from.
    pub fn variables(&self) -> Vec<usize> {
        let own = |factor: &Factor| match factor {
            Factor::Length(variable) | Factor::Item(variable) => vec![*variable],
            _ => factor.arguments().iter().flat_map(Self::variables).collect(),
        };
        self.0.keys().flatten().flat_map(own).collect()
    }

    /// Whether it comes from data, and so could be any integer.
    pub fn is_arbitrary(&self) -> bool {
        !self.is_natural() && !self.variables().is_empty()
    }

    /// Whether nothing in it has overflowed.
    pub fn is_sound(&self) -> bool {
        self.0.keys().all(|factors| !factors.contains(&Factor::Overflow))
    }

    pub fn constant(&self) -> Option<i64> {
        self.terms()
            .try_fold(0, |_, (factors, coefficient)| factors.is_empty().then_some(coefficient))
    }

    pub fn is(&self, value: i64) -> bool {
        self.constant() == Some(value)
    }

    pub fn symbol(&self) -> Option<usize> {
        match self.terms().collect::<Vec<_>>()[..] {
            [(&[Factor::Symbol(symbol)], 1)] => Some(symbol),
            _ => None,
        }
    }

    /// Whether it is certain not to be negative.
    pub fn is_natural(&self) -> bool {
        self.terms()
            .all(|(factors, coefficient)| coefficient > 0 && factors.iter().all(Factor::is_natural))
    }

    /// Whether it is certain to be no less than `other`.
    pub fn reaches(&self, other: impl Into<Self>) -> bool {
        let other = other.into();
        if let (Some(own), Some(other)) = (self.constant(), other.constant()) {
            return own >= other;
        }
        let by_parts = match other.terms().collect::<Vec<_>>()[..] {
            [([Factor::Least(sides)], 1)] => sides.iter().any(|side| self.reaches(side)),
            [([Factor::Greatest(sides)], 1)] => sides.iter().all(|side| self.reaches(side)),
            _ => false,
        };
        by_parts || (self - other).is_natural_without_a_least()
    }

    /// Subtracting either side of a `min` in its place can only lessen a sum. So a slice and the rest make up their axis.
    fn is_natural_without_a_least(&self) -> bool {
        self.is_natural()
            || self.terms().any(|term| match term {
                ([least @ Factor::Least(sides)], by @ ..0) => {
                    sides.iter().any(|side| (self + (side - least.clone()) * by).is_natural())
                }
                _ => false,
            })
    }

    pub fn at_most(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match (self.reaches(&other), other.reaches(self)) {
            (true, _) => other,
            (_, true) => self.clone(),
            _ => Factor::Least([self.clone(), other].into()).into(),
        }
    }

    pub fn at_least(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match (self.reaches(&other), other.reaches(self)) {
            (true, _) => self.clone(),
            (_, true) => other,
            _ => Factor::Greatest([self.clone(), other].into()).into(),
        }
    }

    /// 1 if it is below `other`, and else 0.
    pub fn one_if_below(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match (self.reaches(&other), other.reaches(self + 1)) {
            (true, _) => 0.into(),
            (_, true) => 1.into(),
            _ => (other - self).at_least(0).at_most(1),
        }
    }

    /// Rounds down. The divisor is positive.
    pub fn over(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        if let (Some(value), Some(divisor @ 1..)) = (self.constant(), divisor.constant()) {
            return value.div_euclid(divisor).into();
        }
        let [(below, by)] = divisor.terms().collect::<Vec<_>>()[..] else {
            return if *self == divisor {
                1.into()
            } else {
                Factor::Quotient([self.clone(), divisor].into()).into()
            };
        };
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for (factors, &coefficient) in &self.0 {
            let mut left = factors.clone();
            let cancels = |factor: &Factor| {
                left.iter().position(|own| own == factor).map(|at| left.remove(at)).is_some()
            };
            if coefficient % i128::from(by) == 0 && below.iter().all(cancels) {
                whole.push((left, coefficient / i128::from(by)));
            } else {
                rest.push((factors.clone(), coefficient));
            }
        }
        let (whole, rest) = (Self::sum(whole), Self::sum(rest));
        match (rest.constant(), divisor.constant()) {
            (Some(0), _) => whole,
            (Some(_), Some(1..)) => whole + rest.over(divisor),
            _ => whole + Factor::Quotient([rest, divisor].into()),
        }
    }

    /// Rounds up. The divisor is positive.
    pub fn steps_of(&self, divisor: i64) -> Self {
        match self.constant() {
            Some(_) => -(-self).over(divisor),
            None => (self + (divisor - 1)).over(divisor),
        }
    }
}

/// A shape for a message, with `?` for each run-time size.
pub fn shown(shape: &[Size]) -> String {
    let sizes: Vec<_> = shape
        .iter()
        .map(|size| size.constant().map_or("?".to_owned(), |size| size.to_string()))
        .collect();
    format!("[{}]", sizes.join(", "))
}

/// Fails if a size is a negative constant.
pub fn require_shape(shape: &[Size]) -> Result<()> {
    let is_possible = shape.iter().all(|size| size.constant().is_none_or(|size| size >= 0));
    require!(is_possible, "its shape would be {}", shown(shape));
    Ok(())
}

macro_rules! arithmetic {
    ($($size:ty),*) => {$(
        impl<T: Into<Size>> Add<T> for $size {
            type Output = Size;

            fn add(self, other: T) -> Size {
                Size::sum(self.0.clone().into_iter().chain(other.into().0))
            }
        }

        impl<T: Into<Size>> Sub<T> for $size {
            type Output = Size;

            fn sub(self, other: T) -> Size {
                let negated = other.into().0.into_iter().map(|(factors, by)| (factors, -by));
                Size::sum(self.0.clone().into_iter().chain(negated))
            }
        }

        impl<T: Into<Size>> Mul<T> for $size {
            type Output = Size;

            fn mul(self, other: T) -> Size {
                let other = other.into();
                Size::sum(self.0.iter().flat_map(|(a, m)| {
                    other.0.iter().map(move |(b, n)| ([&a[..], b].concat(), m * n))
                }))
            }
        }

        impl Neg for $size {
            type Output = Size;

            fn neg(self) -> Size {
                self * -1
            }
        }
    )*};
}

arithmetic!(Size, &Size);
