//! Powers, as products where the exponent allows, and the complex exponential.

use indicial_ir::Function::*;

use super::Builder;
use crate::graph::{ExprId, Primitive};

/// `powi` multiplies out a constant exponent up to this, as Rust's does.
const MULTIPLIED: f64 = 64.0;

impl Builder<'_> {
    /// Beyond a cube, products would be less accurate than `pow` is.
    pub(super) fn power(&mut self, base: ExprId, exponent: ExprId) -> ExprId {
        match self.graph.exprs.as_number(exponent) {
            Some(whole @ (1.0 | 2.0 | 3.0)) => {
                let product = self.multiplied(base, whole as u32);
                let ty = self.graph.exprs[exponent].ty;
                if ty.is_complex() {
                    self.apply(Primitive::Convert(ty), &[product])
                } else {
                    product
                }
            }
            _ => self.promoted(Pow, base, exponent),
        }
    }

    /// A float to the power of any integer.
    pub(super) fn whole_power(&mut self, base: ExprId, exponent: ExprId) -> ExprId {
        let (ty, exprs) = (self.graph.exprs[base].ty, &mut self.graph.exprs);
        let (one, zero) = (exprs.number(ty, 1.0), exprs.number(ty, 0.0));
        match exprs.as_number(exponent).filter(|whole| whole.abs() <= MULTIPLIED) {
            Some(0.0) => return one,
            Some(whole) => {
                let product = self.multiplied(base, whole.abs() as u32);
                return if whole < 0.0 { self.apply(Div, &[one, product]) } else { product };
            }
            None => {}
        }
        let rounded = self.apply(Primitive::Convert(ty), &[exponent]);
        let power = self.apply(Pow, &[base, rounded]);
        if ty.is_complex() {
            return power;
        }
        // A vast odd exponent rounds to an even one. The reciprocal shows the sign of a zero.
        let lowest = self.apply_to(BitAnd, exponent, 1);
        let reciprocal = self.apply(Div, &[one, base]);
        let sign = self.apply(Add, &[base, reciprocal]);
        let tests = [self.apply_to(Ne, lowest, 0), self.apply(Lt, &[sign, zero])];
        let size = self.apply(Abs, &[power]);
        let choices = [self.apply(And, &tests), self.apply(Neg, &[size]), power];
        self.apply(Primitive::Select, &choices)
    }

    /// In real functions, which every back end has.
    pub(super) fn complex_exp(&mut self, z: ExprId) -> ExprId {
        let [re, im] = self.halves(z);
        let (size, zero) =
            (self.apply(Exp, &[re]), self.graph.exprs.number(self.graph.exprs[re].ty, 0.0));
        // The angle of a power of 0 may be undefined, and an infinite power may have none.
        let tests = [self.apply(Ne, &[size, zero]), self.apply(IsFinite, &[im])];
        let is_defined = self.apply(Or, &tests);
        let angle = self.apply(Primitive::Select, &[is_defined, im, zero]);
        let [across, up] = [Cos, Sin].map(|function| {
            let share = self.apply(function, &[angle]);
            self.apply(Mul, &[size, share])
        });
        let is_turned = self.apply(Ne, &[angle, zero]);
        let up = self.apply(Primitive::Select, &[is_turned, up, angle]);
        self.apply(Complex, &[across, up])
    }

    /// By repeated squaring, for an `exponent` of at least 1.
    fn multiplied(&mut self, base: ExprId, exponent: u32) -> ExprId {
        (0..exponent.ilog2()).rev().fold(base, |power, bit| {
            let square = self.apply(Mul, &[power, power]);
            if exponent >> bit & 1 == 1 { self.apply(Mul, &[square, base]) } else { square }
        })
    }
}
