//! Operands follow Rust's borrow rules.

use indicial::{Dyn, Tensor, TensorView, dims, tensor, view};

dims! { Model = 512; }

fn shared_reference(out: &Tensor<(Model,)>) {
    tensor!(out[i] = 0;);
}

fn immutable_binding(out: Vec<f32>) {
    tensor!(out[i] = 0;);
}

fn overlapping_braces(rows: &mut [Vec<f32>]) {
    tensor!({rows[0]}[i] = {rows[1]}[i];);
}

fn view_outlives_its_operand(x: Vec<f32>) -> TensorView<'static, (Dyn,)> {
    view!([i] = x[rev(i)])
}

fn main() {}
