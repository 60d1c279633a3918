//! Arguments whose dims or types do not suit a formula.

use indicial::{Tensor, dims, formula, tensor};

dims! { Batch; Model; }

formula! {
    fn dot[k](a[k], b[k]) { a[k] * b[k] }
    fn norm[k](x[k]) { sqrt(dot![k](x[k], x[k])) }
}

fn names(x: &Tensor<(Batch,)>, y: &Tensor<(Model,)>) {
    tensor!([] = dot![i](x[i], y[i]));
}

fn sizes(x: [f32; 2], y: [f32; 3]) {
    tensor!([] = dot![i](x[i], y[i]));
}

fn types(x: &[f32], y: &[f64]) {
    tensor!([] = dot![i](x[i], y[i]));
}

fn class(x: &[i32]) {
    tensor!([] = norm![i](x[i]));
}

fn main() {}
