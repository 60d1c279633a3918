//! Indices that no rule sums.

use indicial::tensor;

fn lone_index() {
    tensor!([i] = a[i, k]);
}

fn typo() {
    tensor!([i, j] = a[i, k] * b[l, j]);
}

fn outside_the_product() {
    tensor!([] = x[k] * y[k] + z[k]);
}

fn sum_inside_a_sum() {
    tensor!([] = x[k] * y[k] * exp(x[k] * y[k]));
}

fn in_a_divisor() {
    tensor!([] = x[k] * y[k] / z[k]);
}

fn as_a_value() {
    tensor!([] = x[d] * y[d] * (d as f32));
}

fn len_is_no_mention() {
    tensor!([] = x[k] * len(k) as f32);
}

fn rebinds_the_left() {
    tensor!([i] = x[i] / sum[i](x[i]));
}

fn rebinds_an_outer_reducer() {
    tensor!([] = max[k](x[k] - mean[k](x[k])));
}

fn softmax_keeps_its_index() {
    tensor!([i] = softmax[j](x[i, j]));
}

fn in_a_write() {
    tensor!(out[i] += a[i, k];);
}

fn variable_as_a_position() {
    tensor!([j] = x[row, j]);
}

fn gate_without_parentheses() {
    tensor!([f] = silu(x[m] * g[f, m]) * x[m] * u[f, m]);
}

fn value_outside_its_sum() {
    tensor!([] = x[k] * y[k] + k as f32);
}

fn max_with_an_axis() {
    tensor!([b] = max(x[b, d], d));
}

fn main() {}
