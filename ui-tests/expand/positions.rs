//! Positions and ranks.

use indicial::tensor;

fn local_without_positions() {
    tensor!(let t[i] = x[i]; [i] = t + x[i]);
}

fn local_of_another_rank() {
    tensor!(let t[i] = x[i]; [i] = t[i, 0]);
}

fn operand_at_two_ranks() {
    tensor!([i] = x[i] + x[i, 0]);
}

fn index_and_local() {
    tensor!(let best = argmax[k](x[k]); [] = y[best]);
}

fn path_without_braces() {
    tensor!([j] = x[self.row, j]);
}

fn split_repeats_an_index() {
    tensor!([h] = x[(h, h)]);
}

fn split_of_a_position() {
    tensor!(<d = 2> [h, d] = x[(h + 1, d)]);
}

fn split_with_two_fixed_positions() {
    tensor!(<d = 2> [d] = x[(0, 1, d)]);
}

fn fixed_split_with_an_offset() {
    tensor!(<d = 2> [d] = x[(d, 1) + 2]);
}

fn fixed_split_without_a_size() {
    tensor!([d] = x[(1, d)]);
}

fn overwrites_a_window() {
    tensor!(y[i + k] = a[i] * b[k];);
}

fn overwrites_an_edge() {
    tensor!(y[wrap(i + 1)] = a[i];);
}

fn fractional_position() {
    tensor!([] = x[0.5]);
}

fn main() {}
