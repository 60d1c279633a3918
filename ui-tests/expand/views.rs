//! Blocks that are no view.

use indicial::{try_view, view};

fn arithmetic() {
    view!([i] = x[i] + 1);
}

fn local() {
    view!(let t[i] = x[i]; t);
}

fn write() {
    view!(out[i] = x[i];);
}

fn gather() {
    try_view!([i] = x[ids[i]]);
}

fn edge() {
    view!([i] = x[wrap(i + 1)]);
}

fn trace() {
    view!([] = x[i, i]);
}

fn empty() {
    view!();
}

fn hidden_macro() {
    indicial::__private::expand!();
}

fn unknown_hidden_macro() {
    indicial::__private::expand!([indicial] matrix);
}

fn main() {}
