//! The limits that a line can reach. The front end's own tests have the others.

use indicial::tensor;

fn rank_on_the_left() {
    tensor!([a, b, c, d, e, f, g, h, i, j, k, l, m] = 1);
}

fn rank_of_an_operand() {
    tensor!([] = x[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
}

fn call_arguments() {
    tensor!([] = {f}(1, 2, 3, 4, 5, 6, 7));
}

fn nesting() {
    tensor!([] = !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!true);
}

fn main() {}
