//! A constant has the value that its type gives its digits, whatever it passes through.

use std::f64::consts::PI;

use indicial::{bf16, tensor};
use ndarray::Array2;
use num_complex::Complex;

use crate::support::*;

#[test]
fn a_masked_long_integer_is_exact() {
    each!(T in [i64, u64] {
        for x in layouts(300, 300, |i, j| T::of(i + j)) {
            let (rows, columns) = tensor! {
                let m[i, j] = if j >= i { x[i, j] % 5 } else { 999_999_999_999_999_999 };
                let rows[i] = max[j](m[i, j]);
                let columns[j] = max[i](m[i, j]);
                (rows, columns)
            };
            assert_eq!(rows.to_vec()[1..], [999_999_999_999_999_999; 299]);
            assert_eq!(columns.to_vec()[..299], [999_999_999_999_999_999; 299]);
        }
    });
}

#[test]
fn a_long_integer_is_a_constant_of_a_product() {
    let a = Array2::<i64>::ones((40, 40));
    let y = tensor!([i, j] = max[k](a[i, k] - a[k, j] + 9_007_199_254_740_993));
    assert_eq!(y.to_vec(), [9_007_199_254_740_993; 1600]);
}

#[test]
fn literals_under_a_cast_are_double() {
    let z = [Complex::new(1.0_f64, 0.0); 2];
    assert_eq!(tensor!([i] = z[i] * complex(0.1, PI) as Complex<f64>)[[0]], Complex::new(0.1, PI));
    let nested = tensor! {
        [i] = z[i] * (if i == 0 { -complex(0.1, 0) * 3 } else { conj(complex(0, PI)) }) as Complex<f64>
    };
    assert_eq!(nested.to_vec(), [Complex::new(-0.1 * 3.0, 0.0), Complex::new(0.0, -PI)]);
    assert_eq!(tensor!([] = re(complex(0.1, 0)) as f64).item(), 0.1);
    assert_eq!(tensor!(<k = 1> [] = logsumexp[k](0.1) as f64).item(), 0.1);
}

#[test]
fn literals_that_meet_a_single_are_single() {
    let z = [Complex::new(1.0_f32, 0.0)];
    let met = tensor!([i] = (z[i] * complex(0.1, 0)) as Complex<f64>);
    assert_eq!(met[[0]].re, f64::from(0.1_f32));
    assert_eq!(tensor!([] = complex(0.1, 0)).item(), Complex::new(0.1_f32, 0.0));
}

/// Each of these is just past a tie, and its nearest `f64` is the tie itself.
#[test]
fn a_literal_is_rounded_once() {
    let (mut small, x) = ([0.0_f32], vector(&[0.0_f32]));
    tensor!(small[i] = 1.000_000_059_604_644_775_4;);
    assert_eq!(small, [1.0 + f32::EPSILON]);
    assert_eq!(tensor!([i] = x[i] + 1.000_000_059_604_644_775_4)[[0]], 1.0 + f32::EPSILON);

    let wanted = 1_152_921_573_326_323_713_u64 as f32;
    assert_eq!(tensor!([i] = x[i] + 1_152_921_573_326_323_713)[[0]], wanted);
    let half = [bf16::ZERO];
    let wanted = bf16::from_f32(2f32.powi(60) + 2f32.powi(53));
    assert_eq!(tensor!([i] = half[i] + 1_157_425_104_234_217_473)[[0]], wanted);
}
