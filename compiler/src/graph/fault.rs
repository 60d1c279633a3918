//! Data errors that checks find at run time, and their messages.

use super::ValueId;

/// A data error that a statement may meet.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The row-major number of the first point at fault, or `i64::MAX`.
    pub first: ValueId,
    /// The offending integer at that point.
    pub culprit: ValueId,
    /// The names and sizes of the indices that the points range over.
    pub domain: Vec<(String, usize)>,
    pub cause: Cause,
}

#[derive(Clone, Debug)]
pub enum Cause {
    OutOfRange { tensor: String, axis: usize, size: usize },
    DivisionByZero { divisor: String },
    NegativePower,
}

impl Fault {
    pub fn message(&self, first: i64, culprit: i128) -> String {
        let mut rest = first as usize;
        let mut coordinates = Vec::new();
        for (name, size) in self.domain.iter().rev() {
            coordinates.insert(0, format!("{name} = {}", rest % size));
            rest /= size;
        }
        let at = if coordinates.is_empty() {
            String::new()
        } else {
            format!(", at {},", coordinates.join(", "))
        };
        match &self.cause {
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
            Cause::NegativePower => format!(
                "the exponent of an integer `pow`{at} is {culprit}; convert to a float first"
            ),
        }
    }
}
