//! `for` loops.

use indicial::tensor;

fn no_in() {
    tensor!(for t 0..3 { y[t] = 1; });
}

fn no_range() {
    tensor!(for t in x { y[t] = 1; });
}

fn no_body() {
    tensor!(for t in 0..3);
}

fn stepped() {
    tensor!(for t in (0..8).step_by(2) { y[t] = 1; });
}

fn long_bound_in_braces() {
    tensor!(for t in 0..{n} + 1 { y[t] = 1; });
}

fn no_size() {
    tensor!(for t in .. { y[i] += 1; });
}

fn rebound() {
    tensor!(for t in .. { for t in .. { y[t] += 1; } });
}

fn summed() {
    tensor!(for t in .. { y[t] = sum[t](x[t]); });
}

fn value_not_kept() {
    tensor!(for t in .. { y[i] += x[t, i]; y[i] });
}

fn no_value() {
    tensor!(let all[t] = for t in .. { y[t] = 1; };);
}

fn step_not_on_the_left() {
    tensor!([i] = for t in .. { x[t, i] });
}

fn result_inside() {
    tensor!(for t in .. { [i] = x[t, i] });
}

fn part_of_a_right_side() {
    tensor!([t] = for t in 0..3 { x[t] } + 1);
}

fn state_not_mutable() {
    tensor!(let h = x[0]; for t in .. { h[] += x[t]; } h);
}

fn while_loop() {
    tensor!(while y[0] < 3 { y[0] += 1; });
}

fn breaks() {
    tensor!(for t in .. { y[t] = 1; break; });
}

fn continues() {
    tensor!(for t in .. { if x[t] > 0 { continue; } y[t] = 1; });
}

fn before_the_start() {
    tensor!(for t in 0..3 { y[t] = y[t - 1]; });
}

fn local_of_a_step() {
    tensor!(for t in .. { let s = x[t]; } s);
}

fn main() {}
