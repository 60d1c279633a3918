//! What `grad` cannot derive.

use indicial::tensor;

fn loss_with_axes() {
    tensor!(let loss[i] = x[i] * x[i]; grad(loss, x));
}

fn loss_is_no_local() {
    tensor!([i] = grad(loss, x)[i]);
}

fn no_dependence() {
    tensor!(let loss = x[i] * x[i]; [i] = w[i] - grad(loss, w)[i]);
}

fn rust_on_the_path() {
    tensor!(let loss = sum[i]({f}(x[i])); grad(loss, x));
}

fn through_complex() {
    tensor!(let loss = sum[i](abs(complex(x[i], y[i]))); grad(loss, x));
}

fn integer_local() {
    tensor!(let n[i] = argmax[j](x[i, j]); let loss = sum[i](n[i] as f32); grad(loss, n));
}

fn positions_inside() {
    tensor!(let loss = x[i] * x[i]; [i] = grad(loss, x[i]));
}

fn expression_as_loss() {
    tensor!([i] = grad(x[j] * x[j], x)[i]);
}

fn wrong_rank() {
    tensor!(let loss = x[i, j] * x[i, j]; [i] = grad(loss, x)[i]);
}

fn by_a_struct() {
    tensor!(let l = p.w[i] * x[i]; grad(l, p));
}

fn ninth_derivative() {
    tensor!(let y = 1 / (1 + x * x); grad(grad(grad(grad(grad(grad(grad(grad(grad(y, x), x), x), x), x), x), x), x), x));
}

fn steps_from_data() {
    tensor!(let mut y = w; for t in 0..count[0] { y *= w; } grad(y, w));
}

fn main() {}
