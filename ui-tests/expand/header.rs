//! Headers and dims.

use indicial::tensor;

fn not_an_index() {
    tensor!(<3> [i] = x[i]);
}

fn index_twice() {
    tensor!(<i = 3, i = 4> [i] = x[i]);
}

fn no_dim_or_size() {
    tensor!(<i> [i] = x[i]);
}

fn unclosed() {
    tensor!(<i = 3 [i] = x[i]);
}

fn variable_without_braces() {
    tensor!(<i = rows> [i] = x[i]);
}

fn negative_size() {
    tensor!(<i = -1> [i] = x[i]);
}

fn negative_in_parentheses() {
    tensor!(<i = (2 - 3)> [i] = x[i]);
}

fn fractional_size() {
    tensor!(<i = 2.5> [i] = x[i]);
}

fn huge_size() {
    tensor!(<i = 18446744073709551615> [i] = x[i]);
}

fn huge_dim() {
    tensor!([i: 18446744073709551616] = x[i]);
}

fn missing_dim() {
    tensor!([i:] = x[i]);
}

fn not_a_type() {
    tensor!([i: 1 + 2] = x[i]);
}

fn main() {}
