//! Habits from Python and Rust, and lost semicolons.

use indicial::tensor;

fn field_of_an_item() {
    tensor!([i] = ps[0].w[i]);
}

fn field_of_a_chosen_item() {
    tensor!([i] = ps[n].w[i]);
}

fn field_of_a_complex_number() {
    tensor!([i] = z[i].re);
}

fn sum_of_an_index() {
    tensor!([] = sum[k](k));
}

fn whole_axis() {
    tensor!([b] = x[b, :]);
}

fn slice() {
    tensor!([b] = x[b, 1:3]);
}

fn ellipsis() {
    tensor!([b] = x[b, ...]);
}

fn if_as_a_statement() {
    tensor!(if x[i] > 0 { y[i] = 1; });
}

fn assignment_as_a_test() {
    tensor!(y[i] = if x[i] = 0 { 1 } else { 2 };);
}

fn no_semicolon_before_the_result() {
    tensor!(let t[i] = x[i] [i] = t[i]);
}

fn no_semicolon_before_a_tuple() {
    tensor!(let t[i] = x[i] (t, t));
}

fn no_semicolon_before_a_let() {
    tensor!(let t[i] = x[i] let u = 2; u);
}

fn no_semicolon_before_a_write() {
    tensor!(y[i] = x[i] z[i] = x[i];);
}

fn main() {}
