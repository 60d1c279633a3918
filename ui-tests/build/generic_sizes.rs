//! Static sizes that only the caller of a generic function supplies.

use indicial::{Dim, Tensor, dims, tensor};
use typenum::U3;

dims! { Model = 512; Heads = 12; Head = 64; }

fn lengths<const N: usize, const M: usize>(x: [f32; N], y: [f32; M]) {
    tensor!([] = x[i] * y[i]);
}

fn split<M: Dim>(x: &Tensor<(M,)>) {
    tensor!([h: Heads, d] = x[(h, d)]);
}

fn fixed_split<const N: usize>(x: [f32; N]) {
    tensor!([h: 2, d: 3] = x[(h, d)]);
}

fn merge<H: Dim, D: Dim>(x: &Tensor<(H, D)>) {
    tensor!([(h, d): Model] = x[h, d]);
}

fn generic_and_fixed<B: Dim>(x: &Tensor<(B,)>, y: [f32; 3]) {
    tensor!([] = x[i] * y[i]);
}

fn typenum<A: Dim>(x: &Tensor<(A,)>) {
    tensor!([] = x[5]);
}

fn large_unnamed(x: &[f32; 5003], y: &[f32; 5004]) {
    tensor!([] = x[i] * y[i]);
}

fn large_unnamed_and_named(x: &[f32; 5003], y: &Tensor<(Model,)>) {
    tensor!([] = x[i] * y[i]);
}

fn main() {
    lengths([0.0; 3], [0.0; 4]);
    split::<Model>(&Tensor::zeros([512]));
    fixed_split([0.0; 7]);
    merge::<Heads, Head>(&Tensor::zeros([12, 64]));
    generic_and_fixed::<Heads>(&Tensor::zeros([12]), [0.0; 3]);
    typenum::<U3>(&Tensor::zeros([3]));
    large_unnamed(&[0.0; 5003], &[0.0; 5004]);
    large_unnamed_and_named(&[0.0; 5003], &Tensor::zeros([512]));
}
