//! A block runs on one device.

use indicial::{Device, Gpu, Tensor, dims, tensor};

dims! { Batch; }

fn cpu_and_gpu(x: &Tensor<(Batch,)>, y: &Tensor<(Batch,), f32, Gpu>) {
    tensor!([b] = x[b] + y[b]);
}

fn two_generic<D: Device, E: Device>(x: &Tensor<(Batch,), f32, D>, y: &Tensor<(Batch,), f32, E>) {
    tensor!([b] = x[b] + y[b]);
}

fn across_a_slice<D: Device>(x: &Tensor<(Batch,), f32, D>, s: &[f32], y: &Tensor<(Batch,)>) {
    tensor!([b] = x[b] + s[b] + y[b]);
}

fn written<D: Device>(out: &mut Tensor<(Batch,)>, x: &Tensor<(Batch,), f32, D>) {
    tensor!(out[b] = x[b];);
}

fn main() {}
