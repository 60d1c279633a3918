//! The generic functions of `../generic_sizes.rs`, at sizes that agree.

use indicial::{Dim, Tensor, dims, tensor};

dims! { Heads = 12; Model = 768; }

fn dot<const N: usize, const M: usize>(x: [f32; N], y: [f32; M]) -> f32 {
    tensor!([] = x[i] * y[i]).item()
}

fn split<M: Dim>(x: &Tensor<(M,)>) -> [usize; 2] {
    tensor!([h: Heads, d] = x[(h, d)]).shape()
}

fn main() {
    assert_eq!(dot([1.0; 5003], [1.0; 5003]), 5003.0);
    assert_eq!(split::<Model>(&Tensor::zeros([768])), [12, 64]);
}
