//! Works out the floats in shape arithmetic, as in `ceil(length / 8.0)`. It takes only the steps at which an
//! `f32` would give the same integer in the end, for sizes up to millions.

use indicial_ir::Function::{Add, Ceil, Div, Floor, Max, Min, Mul, Neg, Sub};

use super::evaluate::Scope;
use super::{Expr, Kind};
use crate::element::{Element, Onnx};
use crate::size::Size;

/// A float constant is a whole number of these parts of 1.
const PARTS: i64 = 16;

pub struct Fraction {
    numerator: Size,
    /// Positive.
    denominator: i64,
}

impl Fraction {
    fn new(numerator: Size, denominator: i64) -> Option<Self> {
        let common = (1..=denominator.min(PARTS)).rev().find(|own| {
            denominator % own == 0 && numerator.terms().all(|term| term.1 % own == 0)
        })?;
        let (numerator, denominator) = (numerator.over(common), denominator / common);
        let is_small = numerator
            .terms()
            .map(|term| term.1)
            .chain([denominator])
            .all(|own| own.unsigned_abs() < 1 << f32::MANTISSA_DIGITS);
        (numerator.is_sound() && is_small).then_some(Self { numerator, denominator })
    }

    /// Whether a float holds it exactly.
    fn is_exact(&self) -> bool {
        self.denominator.count_ones() == 1
    }

    pub fn truncated(self) -> Size {
        let Self { numerator, denominator } = self;
        if denominator == 1 {
            numerator
        } else {
            numerator.at_least(0).over(denominator) - (-numerator).at_least(0).over(denominator)
        }
    }
}

impl Expr {
    pub(super) fn fraction(&self, scope: &Scope) -> Option<Fraction> {
        if !matches!(self.element, Element::F32 | Element::F64) {
            return None;
        }
        let function = match &self.kind {
            Kind::Number(number) => {
                let parts = Some(number.float() * PARTS as f64)
                    .filter(|parts| parts.fract() == 0.0 && parts.abs() < 1e15)?;
                return Fraction::new((parts as i64).into(), PARTS);
            }
            Kind::Cast if self.arguments[0].element.is_float() => {
                return self.arguments[0].fraction(scope);
            }
            Kind::Cast => return Fraction::new(self.arguments[0].evaluate(scope)?, 1),
            Kind::Apply(function) => *function,
            _ => return None,
        };
        let arguments = self
            .arguments
            .iter()
            .map(|argument| argument.fraction(scope))
            .collect::<Option<Vec<_>>>()?;
        match (function, &arguments[..]) {
            (Neg, [a]) => Fraction::new(-&a.numerator, a.denominator),
            (Floor, [a]) => Fraction::new(a.numerator.over(a.denominator), 1),
            (Ceil, [a]) => Fraction::new(a.numerator.steps_of(a.denominator), 1),
            (_, [a, b]) => {
                let (left, right, both) = (
                    &a.numerator * b.denominator,
                    &b.numerator * a.denominator,
                    a.denominator * b.denominator,
                );
                let exact = [a, b].iter().filter(|own| own.is_exact()).count();
                match (function, exact) {
                    (Min, _) => Fraction::new(left.at_most(right), both),
                    (Max, _) => Fraction::new(left.at_least(right), both),
                    (Add, 1..) => Fraction::new(left + right, both),
                    (Sub, 1..) => Fraction::new(left - right, both),
                    (Mul, 2) => Fraction::new(&a.numerator * &b.numerator, both),
                    (Div, 2) => Fraction::new(left, right.constant()?),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}
