//! Runs that disagree.

use indicial::{Shape, Tensor, dims, tensor};
use ndarray::ArrayD;

dims! { Batch; Seq; Model = 512; }

fn names(x: &Tensor<(Batch, Model)>, y: &Tensor<(Seq, Model)>) {
    tensor!([..] = x[..] + y[..]);
}

fn lengths(x: &Tensor<(Batch, Model)>, y: &Tensor<(Model,)>) {
    tensor!([..] = x[..] + y[..]);
}

fn sizes(x: &Tensor<(Batch, Model)>, y: &[[f32; 3]]) {
    tensor!([..] = x[..] + y[..]);
}

fn too_few_axes(x: &Tensor<(Model,)>) {
    tensor!([.., i, j] = x[.., i, j]);
}

fn no_shape_from_an_array(x: &ArrayD<f32>) {
    tensor!([..] = 2 * x[..]);
}

fn no_shape_from_a_generic<S: Shape>(x: &Tensor<S>) {
    tensor!([..] = sum[m](x[.., m]));
}

fn main() {}
