//! The running total of a reducer, a `cumsum` or a compound write.

use indicial::ElementType;
use indicial_ir::Function;
use num_complex::Complex64;

use crate::scalar::{Scalar, apply};

/// When a `cumsum` or a compound write rounds to its type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    /// At the end, as the language says.
    Once,
    /// After each term. This is wrong, and is here to show that the tolerances would catch it.
    Always,
}

pub struct Total {
    value: Scalar,
    /// What adding floats has rounded away, so that even an `f64` sum is a reference.
    lost: Complex64,
    element: ElementType,
    rounding: Rounding,
}

impl Total {
    pub fn new(value: Scalar, element: ElementType, rounding: Rounding) -> Self {
        Self { value, lost: Complex64::ZERO, element, rounding }
    }

    pub fn apply(&mut self, function: Function, term: Scalar) -> Result<(), String> {
        let (old, new) = (self.value, apply(function, &[self.value, term])?);
        if self.rounding == Rounding::Always || matches!(new, Scalar::Integer(_)) {
            self.value = new.cast(self.element);
            return Ok(());
        }
        self.value = new;
        if matches!(function, Function::Add | Function::Sub) {
            let term = if function == Function::Add { term.complex() } else { -term.complex() };
            let (old, new) = (old.complex(), new.complex());
            let taken = new - old;
            self.lost += (old - (new - taken)) + (term - taken);
        }
        Ok(())
    }

    pub fn value(&self) -> Scalar {
        match self.value {
            value if !self.lost.is_finite() => value,
            Scalar::Float(value) => Scalar::Float(value + self.lost.re),
            Scalar::Complex(value) => Scalar::Complex(value + self.lost),
            value => value,
        }
    }
}
