//! Data errors that checks find at run time, and their messages.

use super::{Affine, ValueId};

/// A data error that a statement may meet.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The row-major number of the first point at fault, or `i64::MAX`.
    pub first: ValueId,
    /// The offending integer at that point.
    pub culprit: ValueId,
    /// The indices that the points range over, after those of the loops round them.
    pub domain: Vec<Coordinate>,
    pub cause: Cause,
}

#[derive(Clone, Debug)]
pub struct Coordinate {
    pub name: String,
    /// Its first value, which has no variables, and how many it has.
    pub start: Affine,
    pub count: usize,
}

#[derive(Clone, Debug)]
pub enum Cause {
    OutOfRange {
        tensor: String,
        axis: usize,
        size: usize,
    },
    DivisionByZero {
        divisor: String,
    },
    NegativePower,
    /// A bound is outside `0..=size`.
    Bound {
        index: String,
        size: usize,
    },
    NoTerm {
        reducer: &'static str,
        index: String,
    },
}

impl Fault {
    /// `arguments` are the values of the program's parameters.
    pub fn message(&self, first: i64, culprit: i128, arguments: &[i64]) -> String {
        let (mut rest, mut point) = (first as usize, Vec::new());
        for Coordinate { name, start, count } in self.domain.iter().rev() {
            point.insert(
                0,
                (name.clone(), i128::from(start.origin(arguments)) + (rest % count) as i128),
            );
            rest /= count;
        }
        self.cause.message(&point, culprit)
    }
}

impl Cause {
    /// At a `point`, which has a value for each of some indices.
    pub fn message(&self, point: &[(String, i128)], culprit: i128) -> String {
        let coordinates: Vec<_> =
            point.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        let at = if coordinates.is_empty() {
            String::new()
        } else {
            format!(", at {},", coordinates.join(", "))
        };
        match self {
            Cause::OutOfRange { tensor, axis, size } => {
                let advice =
                    if culprit < 0 { "; to count from the end, use `wrap(..)`" } else { "" };
                format!(
                    "position {culprit}{at} is outside axis {axis} of `{tensor}`, \
                     which has size {size}{advice}"
                )
            }
            Cause::DivisionByZero { divisor } => {
                format!("integer division by zero: {divisor}{at} is 0")
            }
            Cause::Bound { index, size } => {
                format!(
                    "a bound of index `{index}`{at} is {culprit}, which is outside `0..={size}`"
                )
            }
            Cause::NoTerm { reducer, index } => format!(
                "`{reducer}` over index `{index}`{at} has no value, because its range is empty"
            ),
            Cause::NegativePower => format!(
                "the exponent of an integer `pow`{at} is {culprit}; convert to a float first"
            ),
        }
    }
}
