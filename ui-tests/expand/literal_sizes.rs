//! Sizes that the tokens alone show to be wrong.

use indicial::tensor;

fn no_size() {
    tensor!([i, j] = x[i]);
}

fn two_unsized_in_a_window() {
    tensor!([i, k] = x[i + k]);
}

fn two_unsized_in_a_split() {
    tensor!([h, d] = x[(h, d)]);
}

fn header_disagrees_with_itself() {
    tensor!(<i: 3 = 4> [i] = x[i]);
}

fn header_disagrees_with_the_left() {
    tensor!(<i = 3> [i: 4] = x[i]);
}

fn locals_disagree() {
    tensor!(let a[i: 2] = 1; let b[i: 3] = 1; [i] = a[i] + b[i]);
}

fn merge_disagrees() {
    tensor!(<h = 2, d = 3> [(h, d): 7] = x[h, d]);
}

fn split_leaves_a_remainder() {
    tensor!(<d = 2> let t[i: 5] = 1; [h, d] = t[(h, d)]);
}

fn cat_disagrees() {
    tensor!(let t[i: 2] = 1; [s: 5] = cat[s](t[s], t[s]));
}

fn before_the_start() {
    tensor!([i] = x[i - 1]);
}

fn past_the_end() {
    tensor!(let t[i: 3] = 1; [i: 3] = t[i + 1]);
}

fn fixed_past_the_end() {
    tensor!(let t[i: 3] = 1; [] = t[3]);
}

fn fixed_before_the_start() {
    tensor!(let t[i: 3] = 1; [] = t[-4]);
}

fn maximum_of_nothing() {
    tensor!(<k = 0> [] = max[k](x[k]));
}

fn edge_of_nothing() {
    tensor!(let t[i: 0] = 1; [i: 2] = t[wrap(i)]);
}

fn position_divides_by_zero() {
    tensor!(<i = 2> [i] = x[i + 1 / 0]);
}

fn split_by_zero() {
    tensor!(<d = 0> let t[i: 4] = 1; [h, d] = t[(h, d)]);
}

fn step_of_zero() {
    tensor!(let t[i: 3] = 1; [i] = t[0 * i]);
}

fn main() {}
