//! Built-in functions, reducers and calls.

use indicial::tensor;

fn misspelt() {
    tensor!([i] = sqr(x[i]));
}

fn misspelt_method() {
    tensor!([i] = x[i].sigmod());
}

fn name_from_numpy() {
    tensor!([i] = log(x[i]));
}

fn rust_path() {
    tensor!([i] = f32::sqrt(x[i]));
}

fn too_many_arguments() {
    tensor!([i] = exp(x[i], 2));
}

fn too_few_arguments() {
    tensor!([i] = pow(x[i]));
}

fn max_of_one() {
    tensor!([i] = max(x[i]));
}

fn reducer_without_index() {
    tensor!([i] = softmax(x[i]));
}

fn unknown_reducer() {
    tensor!([i] = summ[k](x[i, k]));
}

fn reducer_with_no_index() {
    tensor!([] = sum[](x[0]));
}

fn search_with_two_indices() {
    tensor!([] = argmax[i, j](x[i, j]));
}

fn reducer_index_twice() {
    tensor!([] = sum[i, i](x[i]));
}

fn reducer_over_a_position() {
    tensor!([] = sum[0](x[0]));
}

fn reducer_with_two_arguments() {
    tensor!([] = sum[i](x[i], y[i]));
}

fn empty_cat() {
    tensor!([i] = cat[i]());
}

fn len_of_a_tensor() {
    tensor!([i] = x[i] / len(x) as f32);
}

fn pad_of_an_expression() {
    tensor!([i] = pad(x[i - 1] + 1, 0));
}

fn pad_without_a_value() {
    tensor!([i] = pad(x[i - 1]));
}

fn rev_as_a_value() {
    tensor!([i] = rev(x[i]));
}

fn rev_of_an_offset() {
    tensor!([i] = x[rev(i + 1)]);
}

fn wrap_inside_a_position() {
    tensor!([i] = x[wrap(i) + 1]);
}

fn call_without_arguments() {
    tensor!([i] = x[i] * {f}());
}

fn reducer_with_another_spelling() {
    tensor!([i] = topk[j](x[i, j]));
}

fn function_that_we_lack() {
    tensor!([i] = erfinv(x[i]));
}

fn one_letter_from_another_function() {
    tensor!([i] = asinh(x[i]));
}

fn function_of_the_users() {
    tensor!([i] = wiggle(x[i]));
}

fn function_that_is_a_form() {
    tensor!([i] = where(x[i] > 0, x[i], 0));
}

fn reducer_from_numpy() {
    tensor!([i] = concatenate[i](x[i], y[i]));
}

fn function_with_indices() {
    tensor!([] = abs[i](x[i]));
}

fn reducer_as_a_method() {
    tensor!([b] = x[b, d].sum(d));
}

fn max_with_a_keyword() {
    tensor!([b] = max(x[b, d], dim = 1));
}

fn random_numbers() {
    tensor!([i] = x[i] + {rand}());
}

fn random_without_a_seed() {
    tensor!([i] = x[i] + normal());
}

fn random_with_a_range() {
    tensor!([i] = x[i] + uniform(0.0, 1.0));
}

fn top_with_one_index() {
    tensor!([j] = top[j](x[j]));
}

fn top_of_its_own_index() {
    tensor!([k] = top[j -> k](x[k, j]));
}

fn top_of_too_few() {
    tensor!(<j = 2, k = 3> [k] = argtop[j -> k](x[j]));
}

fn top_without_a_size() {
    tensor!([k] = top[j -> k](x[j]));
}

fn main() {}
