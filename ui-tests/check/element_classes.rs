//! Operations on types that lack them.

use half::f16;
use indicial::{Element, tensor};
use num_complex::Complex;

fn fraction_of_integers(n: &[i32]) {
    tensor!([i] = n[i] * 0.5);
}

fn infinite_integer(n: &[i32]) {
    tensor!([i] = min(n[i], INF));
}

fn root_of_integers(n: &[i32]) {
    tensor!([i] = sqrt(n[i]));
}

fn mean_of_integers(n: &[u8]) {
    tensor!([] = mean[i](n[i]));
}

fn softmax_of_integers(n: &[i64]) {
    tensor!([i] = softmax[i](n[i]));
}

fn sum_of_masks(m: &[bool]) {
    tensor!([] = sum[i](m[i]));
}

fn compound_write_to_a_mask(m: &mut [bool]) {
    tensor!(m[i] += true;);
}

fn number_into_a_mask(m: &mut [bool]) {
    tensor!(m[i] = 0;);
}

fn number_as_a_condition(x: &[f32]) {
    tensor!([i] = if x[i] { 1 } else { 0 });
}

fn any_of_numbers(x: &[f32]) {
    tensor!([] = any[i](x[i]));
}

fn ordered_complex(z: &[Complex<f32>]) {
    tensor!([] = max[i](z[i]));
}

fn complex_of_halves(x: &[f16]) {
    tensor!([i] = complex(x[i], 0));
}

fn generic_element<T: Element>(x: &[T]) {
    tensor!([i] = exp(x[i]));
}

fn gathers_with_floats(x: &[f32], ids: &[f32]) {
    tensor!([i] = x[ids[i]]);
}

fn fractional_position(x: &[f32], at: f32) {
    tensor!([] = x[{at}]);
}

fn fractional_size(n: f64) {
    tensor!(<i = {n}> [i] = i);
}

fn literal_too_large(n: &[u8]) {
    tensor!([i] = n[i] + 256);
}

fn negative_unsigned(n: &[usize]) {
    tensor!([i] = n[i] * -1);
}

fn cast_to_bool(x: &[f32]) {
    tensor!([i] = x[i] as bool);
}

fn complex_to_real(z: &[Complex<f64>]) {
    tensor!([i] = z[i] as f64);
}

fn cast_to_no_element(x: &[f32]) {
    tensor!([i] = x[i] as u128);
}

fn unsuffixed_integers(x: &[f32]) {
    let n = [1, 2];
    tensor!([i] = x[i] * n[i] as f32 + sqrt(n[i]));
}

fn cast_to_an_unknown_type(x: &[f32]) {
    tensor!([i] = x[i] as float);
}

fn main() {}
