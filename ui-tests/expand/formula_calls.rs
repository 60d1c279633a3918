//! Calls that do not fit their formulas.

use indicial::{formula, tensor};

formula! {
    fn dot[k](a[k], b[k]) { a[k] * b[k] }
    fn scaled[m](x[m], by) -> [m] { x[m] * by }
    fn mix[i, j](x[i], w[i, j]) -> [j] { x[i] * w[i, j] }
}

fn too_few_arguments() {
    tensor!([] = dot![i](x[i]));
}

fn no_indices() {
    tensor!([] = dot!(x[i], y[i]));
}

fn a_repeated_index() {
    tensor!([j] = mix![j, j](x[j], w[j, j]));
}

fn an_index_that_the_parameter_lacks() {
    tensor!([i] = scaled![i](x[i], y[i]));
}

fn a_bound_index_on_the_left() {
    tensor!([i] = dot![i](x[i], y[i]));
}

fn no_bang() {
    tensor!([] = scaled[i](x[i], 2));
}

fn unknown() {
    tensor!([i] = missing!(x[i]));
}

fn outside_a_block() {
    dot!(1, 2);
}

fn main() {}
