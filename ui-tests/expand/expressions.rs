//! Operators, literals and paths.

use indicial::tensor;

fn caret() {
    tensor!([i] = x[i] ^ 2);
}

fn double_star() {
    tensor!([i] = x[i] ** 2);
}

fn caret_before_a_fraction() {
    tensor!([i] = x[i] ^ 0.5);
}

fn caret_after_a_fraction() {
    tensor!([i] = 2.0 ^ x[i]);
}

fn shift_by_a_fraction() {
    tensor!([i] = x[i] << 1.5);
}

fn open_cast_of_data() {
    tensor!([i] = x[i] as _);
}

fn range() {
    tensor!([i] = x[1..3]);
}

fn chained_comparison() {
    tensor!([i] = 0 < x[i] < 1);
}

fn field_of_an_element() {
    tensor!([i] = x[i].re);
}

fn method_without_name() {
    tensor!([i] = x[i].0);
}

fn indexed_twice() {
    tensor!([i, j] = x[i][j]);
}

fn if_without_else() {
    tensor!([i] = if x[i] > 0 { 1 });
}

fn branch_without_braces() {
    tensor!([i] = if x[i] > 0 { 1 } else 0);
}

fn empty_parentheses() {
    tensor!([i] = x[i] + ());
}

fn empty_braces() {
    tensor!([i] = x[i] + {});
}

fn array_literal() {
    tensor!([i] = x[i] + [1, 2]);
}

fn dereference() {
    tensor!([i] = x[i] * *rate);
}

fn keyword() {
    tensor!([i] = x[i] + loop);
}

fn keyword_as_a_field() {
    tensor!([i] = self.type[i]);
}

fn turbofish() {
    tensor!([i] = x[i] * Config::<f32>::RATE);
}

fn string() {
    tensor!([i] = x[i] + "one");
}

fn infinite_literal() {
    tensor!([i] = x[i] + 1e999);
}

fn enormous_integer() {
    tensor!([i] = x[i] + 1000000000000000000000000000000000000000);
}

fn unknown_suffix() {
    tensor!([i] = x[i] + 1u128);
}

fn cast_to_nothing() {
    tensor!([i] = x[i] as &f32);
}

fn cast_without_a_type() {
    tensor!([i] = x[i] as);
}

fn tuple_as_value() {
    tensor!([i] = (x[i], y[i]));
}

fn integer_literal_division() {
    tensor!([i] = x[i] * (1 / 2));
}

fn main() {}
