//! Operands that are given the wrong number of positions.

use indicial::{Dim, Float, Tensor, dims, tensor, view};
use ndarray::Array2;
use typenum::{U3, U4};

dims! { Batch; Model = 512; }

fn too_few(x: &Tensor<(Batch, Model)>) {
    tensor!([i] = x[i]);
}

fn too_many(x: &Tensor<(Model,)>, y: &Tensor<(Batch,)>) {
    tensor!([i, j] = x[i, j] * y[i]);
}

fn with_a_return_type(x: &Tensor<(Batch, Model)>) -> Tensor<(Batch,)> {
    tensor!([b] = x[b] + x[b])
}

fn generic<B: Dim, T: Float>(x: &Tensor<(B, Model), T>) {
    tensor!([i] = x[i]);
}

fn typenum(x: &Tensor<(U3, U4)>) {
    tensor!([i] = x[i]);
}

fn ndarray(x: &Array2<f32>) {
    tensor!([i, j, k] = x[i, j, k]);
}

fn nested_array(x: [[f32; 3]; 3]) {
    tensor!([i] = x[i]);
}

fn written(out: &mut Array2<f32>, x: &[f32]) {
    tensor!(out[i] = x[i];);
}

fn viewed(x: &Tensor<(Batch, Model)>) {
    view!([i] = x[i]);
}

fn main() {}
