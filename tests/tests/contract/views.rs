//! `view!` and `try_view!`.

use indicial::{Dyn, Fixed, TensorView, tensor, try_view, view};

use crate::support::*;

#[test]
fn a_view_re_indexes() {
    let (x, start) = (counting(2, 4), 1_usize);
    assert_eq!(view!([j, i] = x[i, j]).to_vec(), [0, 4, 1, 5, 2, 6, 3, 7]);
    assert_eq!(view!([j] = x[-1, j + {start}]).to_vec(), [5, 6, 7]);
    assert_eq!(view!([i, j] = x[i, 2 * j + 1]).to_vec(), [1, 3, 5, 7]);
    assert_eq!(view!([i, j] = x[rev(i), rev(j)]).to_vec(), [7, 6, 5, 4, 3, 2, 1, 0]);
    assert_eq!(view!(<h = 2> [d, h] = x[0, (h, d)]).to_vec(), [0, 2, 1, 3]);
    assert_eq!(view!([(i, j)] = x[i, j]).as_slice(), x.as_slice());
    assert_eq!(view!(<k = 2> [i, k] = x[0, i + k]).to_vec(), [0, 1, 1, 2, 2, 3]);
    assert_eq!(view!([] = x[1, 2]).item(), 6);
    assert_eq!(view!([i, j] = x[i, j + 9]).shape(), [2, 0]);
    let stretched: TensorView<(Dyn, Fixed<3>), i32> = view!(<k = 3> [i, k] = x[i, 1]);
    assert_eq!(stretched.to_vec(), [1, 1, 1, 5, 5, 5]);
}

#[test]
fn a_view_shares_memory_in_any_layout() {
    for x in layouts(3, 3, |i, j| 3 * i + j) {
        let (diagonal, turned) = (view!([i] = x[i, i]), view!([j, i] = x[rev(i), j]));
        assert_eq!(diagonal.to_vec(), [0, 4, 8]);
        assert!(std::ptr::eq(&diagonal[[1]], &x[[1, 1]]));
        assert!(std::ptr::eq(&turned[[1, 0]], &x[[2, 1]]));
        assert_eq!(tensor!([j] = turned[j, i] * diagonal[i]).to_vec(), [12, 24, 36]);
    }
}

#[test]
fn a_view_lives_as_long_as_what_it_borrows() {
    fn tail(x: &[i32]) -> TensorView<'_, (Dyn,), i32> {
        view!([i] = x[i + 1])
    }
    assert_eq!(tail(&[1, 2, 3]).to_owned(), vector(&[2, 3]));
}

#[test]
fn a_merge_needs_strides_that_can_express_it() {
    let x = counting(2, 4);
    assert_fails(try_view!([(j, i)] = x[i, j]), &["tensor!"]);
    assert_fails(try_view!([(i, j)] = x[i, j + 1]), &["tensor!"]);
    assert_mentions(&panic_text(|| view!([(j, i)] = x[i, j]).shape()), &["tensor!"]);
    assert_eq!(view!([(i, j)] = x[i, 2 * j]).to_vec(), [0, 2, 4, 6]);
    assert_eq!(view!([(i, j)] = x[rev(i), rev(j)]).to_vec(), [7, 6, 5, 4, 3, 2, 1, 0]);
    let (row, none) = (counting(1, 3), counting(0, 3));
    assert_eq!(view!([(j, i)] = row[i, j]).to_vec(), [0, 1, 2]);
    assert_eq!(view!([(j, i)] = none[i, j]).shape(), [0]);
}

#[test]
fn a_view_checks_its_sizes() {
    let (x, huge) = (counting(2, 4), 1_usize << 40);
    assert_fails(try_view!([i] = x[i, i]), &["`i`", "2", "4"]);
    assert_fails(try_view!([j] = x[2, j]), &["`x`", "2"]);
    assert_fails(try_view!(<j = 4> [j] = x[0, j + 1]), &["`x`", "4"]);
    assert_fails(try_view!(<i = {huge}, j = {huge}> [i, j] = x[0, 0]), &[]);
    assert_eq!(view!([i] = x[{usize::MAX / 2} * i, 1]).to_vec(), [1]);
}
