//! Indices with ranges.

use indicial::tensor;

fn no_dots() {
    tensor!([i in 3] = x[i]);
}

fn inclusive_without_end() {
    tensor!([i in 1..=] = x[i]);
}

fn ordered() {
    tensor!([i in (1..).rev()] = x[i]);
}

fn in_a_read() {
    tensor!([i] = x[i in 1..]);
}

fn bound_further_right() {
    tensor!([i in ..j, j] = x[i, j]);
}

fn bound_is_itself() {
    tensor!([i in ..i] = x[i]);
}

fn bound_is_a_rust_name() {
    tensor!([i in ..n] = x[i]);
}

fn float_bound() {
    tensor!([i in ..2.5] = x[i]);
}

fn before_the_start() {
    tensor!(<i = 4> [i in 1..] = x[i - 2]);
}

fn empty_maximum() {
    tensor!(<j = 4> [] = max[j in 2..2](x[j]));
}

fn in_a_scan() {
    tensor!([i] = cumsum[i in 1..](x[i]));
}

fn no_size() {
    tensor!([i in 1..] = i);
}

fn in_a_view() {
    indicial::view!([i in 1..] = x[i]);
}

fn main() {}
