//! `einsum`.

use indicial::{Element, Error, einsum, tensor};
use ndarray::{ArrayD, IxDyn, array, s};

use crate::support::{Whole, assert_alike, assert_fails, each, wavy};

fn counted<T: Whole>(shape: &[usize]) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape, (0..shape.iter().product()).map(T::of).collect()).unwrap()
}

fn on<T: Element + Whole>(
    equation: &str,
    shapes: &[&[usize]],
) -> Result<(Vec<usize>, Vec<T>), Error> {
    let arrays: Vec<_> = shapes.iter().map(|shape| counted::<T>(shape)).collect();
    let result = einsum(equation, &arrays.iter().map(|own| own.view()).collect::<Vec<_>>())?;
    Ok((result.shape().to_vec(), result.into_iter().collect()))
}

#[test]
fn it_agrees_with_numpy() {
    type Case = (&'static str, &'static [&'static [usize]], &'static [usize], &'static [i64]);
    let cases: [Case; 17] = [
        ("", &[&[]], &[], &[0]),
        ("ii", &[&[3, 3]], &[], &[12]),
        ("ii->i", &[&[3, 3]], &[3], &[0, 4, 8]),
        ("ba", &[&[2, 3]], &[3, 2], &[0, 3, 1, 4, 2, 5]),
        ("aB", &[&[2, 3]], &[3, 2], &[0, 3, 1, 4, 2, 5]),
        (" i j , j -> i ", &[&[2, 3], &[3]], &[2], &[5, 14]),
        ("ij->", &[&[2, 3]], &[], &[15]),
        ("αβ,β字", &[&[2, 2], &[2, 1]], &[2, 1], &[1, 3]),
        ("i...", &[&[2, 3]], &[3, 2], &[0, 3, 1, 4, 2, 5]),
        ("...i,...i", &[&[2, 1, 2], &[3, 2]], &[2, 3], &[1, 3, 5, 3, 13, 23]),
        ("i...i->...i", &[&[2, 2, 2]], &[2, 2], &[0, 5, 2, 7]),
        ("...ij->ji", &[&[1, 2]], &[2, 1], &[0, 1]),
        ("ij->...j", &[&[2, 2]], &[2], &[2, 4]),
        ("ij,ij->i", &[&[2, 1], &[2, 3]], &[2], &[0, 12]),
        ("iij,i->ij", &[&[1, 1, 2], &[3]], &[3, 2], &[0, 0, 0, 1, 0, 2]),
        ("ij,jk", &[&[2, 0], &[0, 1]], &[2, 1], &[0, 0]),
        ("i,i->i", &[&[1], &[0]], &[0], &[]),
    ];
    for (equation, shapes, shape, values) in cases {
        assert_eq!(on(equation, shapes).unwrap(), (shape.to_vec(), values.to_vec()), "{equation}");
    }
}

#[test]
fn it_takes_every_element_type() {
    each!(T in numbers {
        assert_eq!(on::<T>("ij,j", &[&[2, 3], &[3]]).unwrap().1, [5, 14].map(T::of));
    });
    let (a, b) = (array![[true, false], [false, true]].into_dyn(), array![false, true].into_dyn());
    assert_eq!(einsum("ij,j", &[a.view(), b.view()]).unwrap(), b);
}

#[test]
fn it_orders_a_chain_and_reads_any_strides() {
    let (a, b, v) = (wavy([300, 600], 0.0), wavy([300, 300], 1.0), wavy(300, 2.0));
    let (a, b) = (a.slice(s![..;-1, ..;2]), b.t());
    let operands = [a.into_dyn(), b.into_dyn(), b.into_dyn(), v.view().into_dyn()];
    let wanted = tensor!([i] = a[i, j] * b[j, k] * b[k, l] * v[l]).to_vec();
    assert_alike(&einsum("ij,jk,kl,l", &operands).unwrap(), &wanted);
}

#[test]
fn a_bad_equation_points_at_its_character() {
    let error = on::<f32>("αj,j1->α", &[&[2, 2], &[2, 2]]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "einsum: '1' is not a letter, at character 5\n  αj,j1->α\n      ^"
    );
    let cases = [
        ("i..j", "one of three", 2),
        ("...i...", "only one `...`", 5),
        ("ij-j", "expected `->`", 3),
        ("ij->i,j", "only one result", 6),
        ("ij->i->j", "only one result", 6),
        ("ij->k", "no operand has the label `k`", 5),
        ("ij->jj", "`j` twice", 6),
        ("i...->i", "needs a `...`", 7),
        ("ij,k", "2 operands, but is given 1", 4),
        ("ijk", "rank 2, but is given 3 labels", 1),
        ("i", "rank 2, but is given 1 label", 1),
    ];
    for (equation, cause, place) in cases {
        assert_fails(on::<f32>(equation, &[&[2, 2]]), &[cause, &format!("at character {place}\n")]);
    }
    assert_fails(on::<f32>("", &[]), &["1 operand, but is given 0"]);
    assert_fails(on::<f32>("...", &[&[1; 13]]), &["rank 13"]);
}

#[test]
fn sizes_must_agree() {
    assert_fails(
        on::<f32>("ij,j", &[&[2, 3], &[4]]),
        &["label `j` is 3 in operand 0", "4 in operand 1"],
    );
    assert_fails(on::<f32>("ii", &[&[1, 3]]), &["label `i` is 1", "but 3"]);
    assert_fails(on::<f32>("...,...", &[&[2], &[3]]), &["`...`"]);
    let one = ArrayD::<u8>::ones(IxDyn(&[1]));
    let long = one.broadcast(IxDyn(&[1 << 40])).unwrap();
    assert_fails(einsum("i,j", &[long.clone(), long]), &["the result"]);
}

/// More equations than are kept, so some are planned again.
#[test]
fn any_text_gives_a_result_or_an_error() {
    let pieces =
        ["a", "b", "c", "a", "b", "é", ",", ",", "->", "...", ".", "-", ">", " ", "\n", "1"];
    let (random, mut accepted) = (&mut fastrand::Rng::with_seed(0), 0);
    for _ in 0..12_000 {
        let equation: String =
            (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let arrays: Vec<_> = (0..random.usize(1..3))
            .map(|_| ArrayD::<i32>::ones(vec![2; random.usize(..3)]))
            .collect();
        match einsum(&equation, &arrays.iter().map(|own| own.view()).collect::<Vec<_>>()) {
            Ok(result) => {
                assert!(result.iter().all(|sum| [1, 2, 4, 8, 16].contains(sum)), "{equation:?}");
                accepted += 1;
            }
            Err(error) => assert!(error.to_string().ends_with('^'), "{equation:?}: {error}"),
        }
    }
    assert!(accepted > 300, "{accepted}");
}
