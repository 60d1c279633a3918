//! `..` where it cannot stand.

use indicial::tensor;

fn twice() {
    tensor!([..] = x[.., ..]);
}

fn with_no_size() {
    tensor!([..] = 0);
}

fn unsummed() {
    tensor!([m] = x[.., m]);
}

fn in_a_merge() {
    tensor!([(.., m)] = x[.., m]);
}

fn scanned() {
    tensor!([..] = cumsum[..](x[..]));
}

fn main() {}
