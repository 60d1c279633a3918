//! Element types that the tokens alone show to be wrong.

use indicial::tensor;

fn index_times_a_fraction() {
    tensor!(<i = 3> [i] = i * 0.5);
}

fn index_times_a_float() {
    tensor!(<i = 3> [i] = i * 2f32);
}

fn root_of_a_length() {
    tensor!([i] = x[i] / sqrt(len(i)));
}

fn mean_of_integers() {
    tensor!(<k = 3> [] = mean[k](k));
}

fn number_as_a_condition() {
    tensor!([i] = if 1 { x[i] } else { 0 });
}

fn index_as_a_condition() {
    tensor!([i] = if i { x[i] } else { 0 });
}

fn adds_comparisons() {
    tensor!([] = sum[i](x[i] > 0));
}

fn literal_too_large() {
    tensor!([] = 256u8);
}

fn negative_unsigned() {
    tensor!([] = -1u32);
}

fn fraction_with_an_integer_suffix() {
    tensor!([] = 1.5i32);
}

fn cast_to_bool() {
    tensor!(<i = 3> [i] = i as bool);
}

fn main() {}
