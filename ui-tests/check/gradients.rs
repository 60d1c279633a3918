//! A gradient is taken by real floats, and has its variable's dims.

use indicial::{Tensor, dims, tensor};
use num_complex::Complex;

dims! { In; Out; }

fn integer(w: &[i32]) {
    tensor!(let loss = sum[i](w[i] as f32); grad(loss, w));
}

fn complex(w: &[Complex<f32>]) {
    tensor!(let loss = sum[i](abs(w[i])); grad(loss, w));
}

fn through_mixed_arithmetic(w: &[f32], z: &[Complex<f32>]) {
    tensor!(let loss = sum[i](im(w[i] * z[i])); grad(loss, w));
}

fn through_a_complex_local(w: &[f32], z: &[Complex<f32>]) {
    tensor!(let mut t[i] = z[i]; t[i] *= w[i]; let loss = sum[i](re(t[i])); grad(loss, w));
}

fn through_an_imaginary_part(w: &[f32]) {
    tensor!(let loss = sum[i](im(complex(1, w[i]))); grad(loss, w));
}

fn integer_throughout(w: &[i32]) {
    tensor!(let loss = w[i] * w[i]; grad(loss, w));
}

fn transposed(w: &mut Tensor<(In, Out)>) {
    tensor!(let loss = w[i, o] * w[i, o]; w[i, o] -= grad(loss, w)[o, i];);
}

fn two_of_one_spelling(w: &[f32]) {
    macro_rules! with_another {
        ($other:ident) => {{
            let w = [1.0f32];
            tensor!(let loss = w[i] * $other[i]; grad(loss, w))
        }};
    }
    with_another!(w);
}

fn main() {}
