//! Checks that a program which is bound to a second call gives that call's values.

use fastrand::Rng;
use indicial::{ElementType, Gpu};
use ndarray::{ArrayD, Slice};

use crate::case::Case;
use crate::dense::Dense;
use crate::generate::{self, Operand, Program};
use crate::scalar::Scalar;
use crate::tracked::FRESH;
use crate::values::compare_case;
use crate::verdict::Verdict;

/// Runs the program that `seed` generates with its longest index sized by `{length}`, and then at
/// the same call site with a shorter length and smaller offsets.
///
/// # Errors
///
/// A description of the program and of the first difference.
pub fn compare_reuse(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    let mut random = Rng::with_seed(seed);
    let (program, length) = with_given_length(generate::program(&mut random, points, false));
    let mut case = Case::lower(seed, program, random)?;
    let (original, verdict) = (case.operands.clone(), compare_case(&case, gpu)?);
    for (shorter, lower) in [(1, 0), (0, 1), (3, 1), (0, 0)] {
        let shorter = length.saturating_sub(shorter);
        let operands =
            original.iter().zip(&case.block.operands).map(|(dense, operand)| {
                match dense.values[..] {
                    _ if operand.name == "length" => integer(shorter),
                    [Scalar::Integer(offset)]
                        if dense.element == ElementType::Usize && dense.shape.is_empty() =>
                    {
                        integer((offset as usize).saturating_sub(lower))
                    }
                    _ => cut(dense, length, shorter),
                }
            });
        case.operands = operands.collect();
        if case.has_consistent_sizes() {
            compare_case(&case, gpu)?;
        }
    }
    Ok(verdict)
}

fn integer(value: usize) -> Dense {
    Dense {
        element: ElementType::Usize,
        shape: Vec::new(),
        values: vec![Scalar::Integer(value as i128)],
    }
}

/// Each index that has the greatest size in the header takes it from an operand instead.
fn with_given_length(mut program: Program) -> (Program, usize) {
    let (header, body) = program.source.split_once(">\n").expect("it has a header");
    let entries =
        header[1..].split(", ").map(|entry| entry.split_once(" = ").expect("it gives a size"));
    let entries: Vec<(&str, usize)> =
        entries.map(|(name, size)| (name, size.parse().expect("it is a number"))).collect();
    let length = entries.iter().map(|entry| entry.1).max().expect("there is an index");
    let entry = |&(name, size): &(&str, usize)| match size == length {
        true => format!("{name} = {{length}}"),
        false => format!("{name} = {size}"),
    };
    program.source =
        format!("<{}>\n{body}", entries.iter().map(entry).collect::<Vec<_>>().join(", "));
    program.operands.push(Operand {
        name: "length".to_owned(),
        dense: integer(length),
        tracked: FRESH,
    });
    (program, length)
}

/// Shortens each axis that has this `length`.
fn cut(dense: &Dense, length: usize, shorter: usize) -> Dense {
    let whole =
        ArrayD::from_shape_vec(&dense.shape[..], dense.values.clone()).expect("it is dense");
    let part = whole
        .slice_each_axis(|axis| Slice::from(..if axis.len == length { shorter } else { axis.len }));
    Dense {
        element: dense.element,
        shape: part.shape().to_vec(),
        values: part.iter().copied().collect(),
    }
}
