//! Static sizes, followed through splits, merges, windows and `cat`.

use indicial::{Tensor, dims, tensor, view};
use typenum::{Sum, U3, U4};

dims! { Batch; Model = 512; Heads = 12; Head = 64; }

fn split(x: &Tensor<(Model,)>) {
    tensor!([h: Heads, d: Head] = x[(h, d)]);
}

fn inferred_split(x: &Tensor<(Model,)>) {
    tensor!([h: Heads, d] = x[(h, d)]);
}

fn merge(x: &Tensor<(Heads, Head)>) {
    tensor!([(h, d): Model] = x[h, d]);
}

fn typenum_merge(x: &Tensor<(U3, U4)>) {
    tensor!([(h, d): Sum<U3, U4>] = x[h, d]);
}

fn cat(a: [f32; 2], b: [f32; 3]) {
    tensor!([s: 6] = cat[s](a[s], b[s]));
}

fn through_a_merged_local(x: &Tensor<(Heads, Head)>, y: &Tensor<(Model,)>) {
    tensor!(let t[(h, d)] = x[h, d]; [] = t[m] * y[m]);
}

fn through_a_window(x: [f32; 8], w: [f32; 3]) {
    tensor!(let y[i] = x[i + k] * w[k]; [i] = y[i] + x[i]);
}

fn windows_written_alike(x: [f32; 8], y: [f32; 9]) {
    tensor!([i] = x[i + 1] + y[i + 1]);
}

fn past_the_end(x: [f32; 8], y: [f32; 8]) {
    tensor!([i] = x[i + 1] + y[i]);
}

fn fixed_position(x: &Tensor<(Heads,)>) {
    tensor!([] = x[12]);
}

fn from_the_end(x: [f32; 3]) {
    tensor!([] = x[-4]);
}

fn maximum_of_nothing(x: [f32; 0]) {
    tensor!([] = max[i](x[i]));
}

fn edge_of_nothing(x: [f32; 0]) {
    tensor!(<i = 2> [i] = x[clamp(i)]);
}

fn run_time_dim_without_a_size(x: &[f32]) {
    tensor!([b: Batch, i] = x[i]);
}

fn viewed(x: &Tensor<(Model,)>) {
    view!(<h = 5> [h, d] = x[(h, d)]);
}

fn stencil_of_one_shape(hz: &mut [[f32; 4]; 4], ex: &[[f32; 4]; 4]) {
    tensor!(hz[i, j] -= ex[i, j + 1] - ex[i, j];);
}

fn main() {}
