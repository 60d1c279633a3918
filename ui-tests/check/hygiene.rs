//! Two variables of one spelling, from different macro scopes.

use indicial::tensor;

fn written_and_read(x: &[f32]) {
    macro_rules! doubled {
        ($source:ident) => {{
            let mut x = [0.0f32; 3];
            tensor!(x[i] = 2 * $source[i]);
        }};
    }
    doubled!(x);
}

fn local_and_operand(t: &[f32]) {
    macro_rules! shifted {
        ($source:ident) => {
            tensor!(let t[i: 3] = 1; [i] = t[i] + $source[i])
        };
    }
    shifted!(t);
}

fn main() {}
