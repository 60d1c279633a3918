//! Static sizes that disagree.

use indicial::{Dim, Fixed, Float, Tensor, dims, tensor};
use ndarray::Array1;
use typenum::{Prod, Sum, U3, U4, U1024};

dims! { Batch; Model = 512; }

fn fixed(x: &Tensor<(Fixed<3>,)>, y: &Tensor<(Fixed<4>,)>) {
    tensor!([] = x[i] * y[i]);
}

fn arrays(a: [[f32; 3]; 2], b: [[f32; 5]; 4]) {
    tensor!([i, j] = a[i, k] * b[k, j]);
}

fn small_write(out: &mut [f32; 3], x: [f32; 4]) {
    tensor!(out[i] = x[i];);
}

fn one_does_not_stretch(x: [f32; 1], y: [f32; 5]) {
    tensor!([i] = x[i] + y[i]);
}

fn named_and_fixed(x: &Tensor<(Model,)>, y: [f32; 3]) {
    tensor!([i] = x[i] + y[i]);
}

fn typenum(x: &Tensor<(U3,)>, y: &Tensor<(U4,)>) {
    tensor!([] = x[i] * y[i]);
}

fn typenum_product(x: &Tensor<(Prod<U3, U4>,)>, y: &Tensor<(Model,)>) {
    tensor!([] = x[i] * y[i]);
}

fn large_typenum(x: &Tensor<(Sum<U1024, U3>,)>, y: &Tensor<(Model,)>) {
    tensor!([] = x[i] * y[i]);
}

fn across_a_run_time_dim(x: [f32; 3], b: &Tensor<(Batch,)>, y: [f32; 4]) {
    tensor!([i] = x[i] + b[i] + y[i]);
}

fn across_ndarray(x: [f32; 3], a: &Array1<f32>, y: [f32; 4]) {
    tensor!([i] = x[i] + a[i] + y[i]);
}

fn header(x: &Tensor<(Model,)>) {
    tensor!(<i = 3> [i] = x[i]);
}

fn header_dim_and_size(x: &[f32]) {
    tensor!(<i: Model = 3> [i] = x[i]);
}

fn left_side(x: [f32; 3]) {
    tensor!([i: Model] = x[i]);
}

fn beside_a_generic_dim<B: Dim, T: Float>(x: &Tensor<(B, Model), T>, y: [T; 3]) {
    tensor!([b] = x[b, i] * y[i]);
}

fn main() {}
