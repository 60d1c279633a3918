//! Reference cases from NumPy and opt_einsum, which are not part of this repository.
//!
//! The tests are ignored unless `INDICIAL_REFERENCE` names the folder that holds them.

use indicial::Plan;
use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};

/// Operand `n` of an einsum case, by the formula that the expected values were made with.
pub fn operand(n: usize, shape: &[usize]) -> ArrayD<f64> {
    let elements = (0..shape.iter().product())
        .map(|p: usize| ((p * p * 3 + p * 7 + n * 5 + 1) % 11) as f64 - 5.0);
    ArrayD::from_shape_vec(shape, elements.collect()).expect("the count is the shape's")
}

/// An operand that takes no memory, for a case that is only planned.
pub fn shaped(_: usize, shape: &[usize]) -> ArrayViewD<'static, f64> {
    ArrayViewD::from_shape(IxDyn(shape).strides(IxDyn(&vec![0; shape.len()])), &[0.0])
        .expect("any shape can repeat one element")
}

/// A case's name, and a function that gives our answer and the reference's.
pub type Case<Ours, Theirs> = (&'static str, fn() -> (Ours, Theirs));

/// The results of the macro and of `einsum`, and the expected one as a JSON list.
pub const EINSUM: &[Case<[Vec<f64>; 2], &str>] = include!(concat!(env!("OUT_DIR"), "/einsum.rs"));

/// The plan, and the multiply-adds of the best order.
pub const PATHS: &[Case<Plan, u128>] = include!(concat!(env!("OUT_DIR"), "/paths.rs"));
