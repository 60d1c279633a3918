//! Sizes as a straight-line integer program.
//!
//! The same program runs at every stage, on whatever is known there: on literals at expansion,
//! on static dims in const evaluation, and on the operands' shapes at run time.

use nanoserde::{DeBin, SerBin};

use crate::SizeId;
use crate::message::Message;

/// What one stage knows about an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Its value.
    Known(i128),
    /// Only a later stage can tell.
    Unknown,
    /// It has no value, as the static size of a dim that is sized at run time has none.
    Absent,
}

/// An operation on two extents. Arithmetic saturates, far beyond any valid size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
pub enum SizeOp {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`, rounded towards zero; absent if `b` is 0.
    Div,
    /// `a / b`, rounded down; absent unless `b` is positive.
    FloorDiv,
    /// The lesser.
    Min,
    /// The greater.
    Max,
    /// Whichever is known, of two that must be equal.
    Either,
    /// `a`, or `b` if that is absent.
    Or,
    /// `b` if `a` is absent, else absent.
    IfAbsent,
    /// `b`, or absent if `a` is known to be 0.
    UnlessZero,
}

impl SizeOp {
    /// Applies the operation as far as its arguments are known.
    #[inline(always)]
    pub const fn apply(self, a: Extent, b: Extent) -> Extent {
        use Extent::{Absent, Known, Unknown};
        match (self, a, b) {
            (Self::Either, Known(_), _) | (Self::Either, _, Absent) => a,
            (Self::Either, ..) | (Self::Or | Self::IfAbsent, Absent, _) => b,
            (Self::Or, ..) => a,
            (Self::IfAbsent, Unknown, _) => Unknown,
            (Self::IfAbsent, ..) | (Self::UnlessZero, Known(0), _) => Absent,
            (Self::UnlessZero, ..) => b,
            (_, Absent, _) | (_, _, Absent) => Absent,
            (_, Unknown, _) | (_, _, Unknown) => Unknown,
            (Self::Add, Known(a), Known(b)) => Known(a.saturating_add(b)),
            (Self::Sub, Known(a), Known(b)) => Known(a.saturating_sub(b)),
            (Self::Mul, Known(a), Known(b)) => Known(a.saturating_mul(b)),
            (Self::Div, Known(a), Known(b)) if b != 0 => Known(a.saturating_div(b)),
            (Self::FloorDiv, Known(a), Known(b)) if b > 0 => Known(a.div_euclid(b)),
            (Self::Div | Self::FloorDiv, ..) => Absent,
            (Self::Min, Known(a), Known(b)) => Known(if a < b { a } else { b }),
            (Self::Max, Known(a), Known(b)) => Known(if a > b { a } else { b }),
        }
    }
}

/// One step of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
pub enum Size {
    /// A number in the source.
    Literal(i128),
    /// The length of an operand's axis: `Axis(operand, axis)`.
    Axis(usize, usize),
    /// The number of tuples in an operand's `..`. An index of just this size stands for those axes.
    Run(usize),
    /// A size that is not yet known, while a block is being built.
    Later(usize),
    /// The value of an integer operand of rank 0.
    Value(usize),
    /// The static size of one of the dims that the block names.
    Dim(usize),
    /// An operation on earlier steps.
    Op(SizeOp, SizeId, SizeId),
}

/// One of several sizes that must be equal.
#[derive(Clone, Debug, SerBin, DeBin)]
pub struct Source {
    /// The size.
    pub size: SizeId,
    /// Where it comes from, as in "in `a`".
    pub place: String,
    /// If it is an axis: which, and the whole shape.
    pub axis: Option<(usize, Vec<SizeId>)>,
}

/// Something that the sizes must satisfy. Unknown and absent values pass.
#[derive(Clone, Debug, SerBin, DeBin)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Rule {
    /// All `sources` give the same size to `subject`, as in "index `k`".
    Agree { subject: String, sources: Vec<Source> },
    /// `value` is not negative. In `message`, each `#` stands for one of the `arguments`.
    NonNegative { value: SizeId, message: String, arguments: Vec<SizeId> },
}

/// The sizes of a block.
#[derive(Clone, Debug, Default, SerBin, DeBin)]
pub struct Sizes {
    /// The program.
    pub steps: Vec<Size>,
    /// Its conditions, in the order in which they are reported.
    pub rules: Vec<Rule>,
}

/// The first rule that the sizes break.
#[derive(Debug)]
pub struct Violation {
    /// Its position in `Sizes::rules`.
    pub rule: usize,
    /// The source that disagrees with an earlier one, or 0.
    pub source: usize,
    /// What the user reads.
    pub message: String,
}

impl Sizes {
    /// Runs the program; `input` gives each axis, value and dim.
    pub(crate) fn evaluate(&self, mut input: impl FnMut(Size) -> Extent) -> Vec<Extent> {
        let mut values: Vec<Extent> = Vec::with_capacity(self.steps.len());
        for &step in &self.steps {
            values.push(match step {
                Size::Literal(value) => Extent::Known(value),
                Size::Op(op, a, b) => op.apply(values[a.get()], values[b.get()]),
                _ => input(step),
            });
        }
        values
    }

    /// Runs the program, given each axis, value and dim, and checks the rules.
    pub fn solve(&self, input: impl FnMut(Size) -> Extent) -> Result<Vec<Extent>, Violation> {
        let values = self.evaluate(input);
        for (rule, condition) in self.rules.iter().enumerate() {
            if let Some((source, message)) = condition.broken(&values) {
                return Err(Violation { rule, source, message });
            }
        }
        Ok(values)
    }
}

impl Rule {
    pub(crate) fn sizes_mut(&mut self) -> Vec<&mut SizeId> {
        match self {
            Self::NonNegative { value, arguments, .. } => {
                arguments.iter_mut().chain([value]).collect()
            }
            Self::Agree { sources, .. } => {
                let each = sources.iter_mut().flat_map(|Source { size, axis, .. }| {
                    axis.iter_mut().flat_map(|axis| &mut axis.1).chain([size])
                });
                each.collect()
            }
        }
    }

    fn broken(&self, values: &[Extent]) -> Option<(usize, String)> {
        match self {
            Self::NonNegative { value, message, arguments } => {
                matches!(values[value.get()], Extent::Known(..0)).then(|| {
                    let arguments: Vec<_> = arguments.iter().map(|id| values[id.get()]).collect();
                    (0, Message::filled(message, &arguments).as_str().to_owned())
                })
            }
            Self::Agree { subject, sources } => {
                let mut known = sources.iter().enumerate().filter_map(|(n, source)| {
                    match values[source.size.get()] {
                        Extent::Known(size) => Some((n, size)),
                        _ => None,
                    }
                });
                let (first, size) = known.next()?;
                let (second, other) = known.find(|&(_, other)| other != size)?;
                let [here, there] = [first, second].map(|n| sources[n].describe(values));
                Some((second, format!("{subject} is {size} {here} but {other} {there}")))
            }
        }
    }
}

impl Source {
    fn describe(&self, values: &[Extent]) -> String {
        let lengths = |shape: &[SizeId]| -> Option<Vec<i128>> {
            let length = |id: &SizeId| match values[id.get()] {
                Extent::Known(length) => Some(length),
                _ => None,
            };
            shape.iter().map(length).collect()
        };
        match self.axis.as_ref().and_then(|(axis, shape)| Some((axis, lengths(shape)?))) {
            Some((axis, shape)) => format!("{} (axis {axis} of {shape:?})", self.place),
            None => self.place.clone(),
        }
    }
}
