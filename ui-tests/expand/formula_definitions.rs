//! Each definition has one mistake, which its calls do not report again.

use indicial::{formula, tensor};

formula! {
    fn rust_variable(x) { x * scale }
    fn rust_tensor[i](x[i]) { x[i] * weights[i] }
    fn braces(x) { x * {2.0} }
    fn rust_function(x) { {f32::cbrt}(x) }
    fn dim[i](x[i]) { <i: Model> sum[i](x[i]) }
    fn generic_cast(x) { x as T }
    fn writes_a_parameter[i](x[i]) -> [i] { x[i] += 1; x[i] }
    fn itself(x) { itself!(x) }
    fn ping(x) { pong!(x) }
    fn pong(x) { ping!(x) }
    fn undeclared_index(x[i]) { x[i] }
    fn undeclared_result[i](x[i]) -> [j] { x[j] }
    fn repeated(x, x) { x }
    fn no_result(x) { let y = x; }
    fn unsummed[i](x[i]) { x[i] }
    fn typed(x: f32) { x }
    fn calls_a_broken_one(x) { rust_variable!(x) }
}

fn callers(x: [f32; 2]) {
    tensor!([i] = rust_variable!(x[i]));
    tensor!([i] = calls_a_broken_one!(x[i]) + itself!(x[i]));
}

fn main() {}
