//! Blocks that are one long sum, in each of the forms that the language has for one.
//!
//! Their terms are alike and of one sign, so that rounding errors add up where those of other
//! generated programs cancel, and so that each result can be held to a relative tolerance. Some
//! have an infinity or a NaN, which must reach only the elements that it is a term of.

use fastrand::Rng;
use indicial::ElementType::{self, *};
use num_complex::Complex64;

use super::{Operand, Program};
use crate::dense::Dense;
use crate::scalar::Scalar;
use crate::tracked::Tracked;

/// Each block, and the sizes of its operands. `N` is long, `B` counts bins, `D` is a short row,
/// `K` counts taps and `S` is a stride; `W` and `V` are what `N` windows, and `N` strides, reach.
/// `ids` holds positions below `B`.
const WRITES: [(&str, &str); 11] = [
    ("[n] = cumsum[n](x[n])", "x N"),
    ("[n, d] = cumsum[n](x[n, d])", "x ND"),
    ("[d] = sum[n](x[n, d])", "x ND"),
    ("y[ids[n]] += x[n];", "y B,ids N,x N"),
    ("y[ids[n]] -= -x[n];", "y B,ids N,x N"),
    ("y[ids[n], d] += x[n, d];", "y BD,ids N,x ND"),
    ("y[d, ids[n, d]] += x[n, d];", "y DB,ids ND,x ND"),
    ("y[ids[d, n]] += x[d, n];", "y B,ids DN,x DN"),
    ("y[n + k] += x[n] * w[k];", "y W,x N,w K"),
    ("y[clamp(n - 3)] += x[n];", "y B,x N"),
    ("y[wrap(n + 1), d] += x[n, d];", "y BD,x ND"),
];

/// Likewise, with the loss that is differentiated by `y`.
const LOSSES: [(&str, &str); 9] = [
    ("sum[n, d](y[ids[n], d])", "y BD,ids N"),
    ("y[ids[n], d] * x[n, d]", "y BD,ids N,x ND"),
    ("y[n + k] * w[k] * x[n]", "y W,x N,w K"),
    ("y[S * n + k] * w[k] * x[n]", "y V,x N,w K"),
    ("pad(y[S * n + k - 1], 0) * w[k] * x[n]", "y N,x N,w K"),
    ("y[c, S * n + k] * w[d, c, k] * x[d, n]", "y DV,x DN,w DDK"),
    ("y[wrap(n - k)] * w[k] * x[n]", "y N,x N,w K"),
    ("sum[n](y[0] * x[n] + y[-1])", "y B,x N"),
    ("cumsum[n](y[n]) * x[n]", "y N,x N"),
];

/// A block with about `points` loop points.
pub fn long_sum(random: &mut Rng, points: usize) -> Program {
    let form = random.usize(..WRITES.len() + LOSSES.len());
    let (source, operands, elements): (String, &str, &[ElementType]) = match WRITES.get(form) {
        Some(&(text, operands)) => {
            (text.into(), operands, &[F32, F64, F16, Bf16, ComplexF32, ComplexF64])
        }
        None => {
            let (text, operands) = LOSSES[form - WRITES.len()];
            (format!("let loss = {text}; grad(loss, y)"), operands, &[F32, F64, F16, Bf16])
        }
    };
    let element = elements[random.usize(..elements.len())];
    let mut size = |letter: char, options: &[usize]| match operands.contains(letter) {
        true => options[random.usize(..options.len())],
        false => 1,
    };
    let (row, taps) = (size('D', &[2, 5, 16]), size('K', &[2, 3, 3, 7, 300]));
    let inner = taps * if operands.contains("DD") { row * row } else { row };
    let (long, stride) = ((points / inner).max(8) + random.usize(..3), random.usize(2..=3));
    let bins = [1, 3, 50, long / 2, 3 * long][random.usize(..5)];
    let size = |letter: char| match letter {
        'N' => long,
        'B' => bins,
        'D' => row,
        'K' => taps,
        'W' => long + taps - 1,
        _ => stride * (long - 1) + taps,
    };

    let is_spoilt = !element.is_complex() && random.u8(..3) == 0;
    let spoilt = if operands.contains('w') && random.bool() { "w" } else { "x" };
    let operands = operands.split(',').map(|operand| {
        let (name, letters) = operand.split_once(' ').expect("it has a name and sizes");
        let shape: Vec<_> = letters.chars().map(size).collect();
        let mut dense = match name {
            "ids" => crowded(random, shape, bins),
            _ => positive(random, element, shape),
        };
        if is_spoilt && name == spoilt {
            let at = random.usize(..dense.values.len());
            dense.values[at] = Scalar::Float([f64::INFINITY, f64::NAN][random.usize(..2)]);
        }
        Operand { name: name.to_owned(), dense, tracked: Tracked::default() }
    });
    let source = source.replace('S', &stride.to_string());
    Program { operands: operands.collect(), source, results: Vec::new() }
}

/// Positions of which most, or at times no more than by chance, are one and the same.
fn crowded(random: &mut Rng, shape: Vec<usize>, bins: usize) -> Dense {
    let (popular, eighths) = (random.usize(..bins), if random.u8(..4) == 0 { 0 } else { 7 });
    let mut position = |_| if random.u8(..8) < eighths { popular } else { random.usize(..bins) };
    let values = (0..shape.iter().product()).map(|n| Scalar::Integer(position(n) as i128));
    Dense { element: I32, values: values.collect(), shape }
}

/// One value throughout, or values of up to twice that. An `f16` total stays finite.
fn positive(random: &mut Rng, element: ElementType, shape: Vec<usize>) -> Dense {
    let least = if element == F16 { 0.1 } else { [0.1, 0.7, 1.0][random.usize(..3)] };
    let spread = if random.u8(..4) == 0 { least } else { 0.0 };
    let values = (0..shape.iter().product()).map(|_: usize| {
        let value = least + spread * random.f64();
        Scalar::Complex(Complex64::new(value, value / 16.0)).cast(element)
    });
    Dense { element, values: values.collect(), shape }
}
