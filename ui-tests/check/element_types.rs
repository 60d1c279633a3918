//! Nothing is promoted.

use half::{bf16, f16};
use indicial::{Float, Tensor, dims, tensor};
use num_complex::Complex;

dims! { Batch; }

fn operands(x: &[f32], y: &[f64]) {
    tensor!([i] = x[i] * y[i] + y[i]);
}

fn scalar(x: &[f32], rate: f64) {
    tensor!([i] = x[i] * rate);
}

fn branches(c: &[bool], x: &[f32], y: &[i32]) {
    tensor!([i] = if c[i] { x[i] } else { y[i] });
}

fn written(out: &mut [f32], x: &[f64]) {
    tensor!(out[i] = x[i];);
}

fn padding(x: &[f32], fill: i32) {
    tensor!([i] = pad(x[i - 1], fill));
}

fn cat(x: &[f32], y: &[f64]) {
    tensor!([s] = cat[s](x[s], y[s]));
}

fn length(x: &[f32]) {
    tensor!([] = sum[i](x[i]) / len(i));
}

fn halves(x: &[f16], y: &[bf16]) {
    tensor!([i] = x[i] + y[i]);
}

fn complex_and_another_real(z: &[Complex<f32>], x: &[f64]) {
    tensor!([i] = z[i] * x[i]);
}

fn complex_into_real(z: &[Complex<f32>], x: &mut [f32]) {
    tensor!(x[i] += z[i];);
}

fn caret_on_floats(x: &[f32], n: i32) {
    tensor!([i] = x[i] ^ n);
}

fn index_and_float(x: &[f32], limit: f32) {
    tensor!([i] = if i < limit { x[i] } else { 0 });
}

fn random_integers(x: &[i32]) {
    tensor!([i] = x[i] + uniform(1, i));
}

fn generic<T: Float>(x: &[T], y: &[f32]) {
    tensor!([i] = x[i] + y[i]);
}

fn parameter(x: &[f64]) {
    tensor!([i] = {f32::cbrt}(x[i]));
}

fn returned(x: &Tensor<(Batch,), f64>) -> Tensor<(Batch,)> {
    tensor!([b] = x[b])
}

fn unsuffixed_integer(x: &[f32]) {
    let count = 3;
    tensor!([i] = x[i] / count);
}

fn main() {}
