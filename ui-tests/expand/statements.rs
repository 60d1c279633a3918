//! The shape of a block and of its statements.

use indicial::tensor;

fn result_with_semicolon() {
    tensor!([i] = x[i];);
}

fn result_then_more() {
    tensor!([i] = x[i] y[i]);
}

fn missing_semicolon() {
    tensor!(let t[i] = x[i] let u[i] = t[i]; u);
}

fn let_without_name() {
    tensor!(let [i] = x[i];);
}

fn let_without_value() {
    tensor!(let t[i];);
}

fn comparison_for_definition() {
    tensor!([i] == x[i]);
}

fn compound_result() {
    tensor!([i] += x[i]);
}

fn bare_expression() {
    tensor!(x[i] * y[i]);
}

fn nothing_on_the_right() {
    tensor!([i] =);
}

fn stray_token() {
    tensor!(3);
}

fn tuple_of_expressions() {
    tensor!(let t = 1; (t, 2));
}

fn position_on_the_left() {
    tensor!([i + 1] = x[i]);
}

fn literal_on_the_left() {
    tensor!(let t[0, j] = x[j];);
}

fn empty_merge() {
    tensor!([()] = x[i]);
}

fn index_twice_on_the_left() {
    tensor!([i, i] = x[i]);
}

fn missing_comma() {
    tensor!([i] = x[i k] * y[k]);
}

fn returns_an_operand() {
    tensor!(let t[i] = x[i]; x);
}

fn immutable_local() {
    tensor!(let t[i] = x[i]; t[0] = 1; t);
}

fn keyword_as_local() {
    tensor!(let fn = 1; let t[i] = x[i]; t);
}

fn main() {}
