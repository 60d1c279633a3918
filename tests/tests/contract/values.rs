//! Building, reading, joining and erasing tensors.

use indicial::{AnyTensor, Dyn, ElementType, Tensor, TensorView, dims, tensor};
use ndarray::array;

use crate::support::*;

dims! { Batch; Pair = 2; Four = 4; }
type Pairs = Tensor<(Batch, Pair), i32>;

#[test]
fn constructors_check_their_sizes() {
    assert_eq!(Pairs::from_vec([2, 2], vec![1, 2, 3, 4]).unwrap()[[1, 0]], 3);
    assert_fails(Pairs::from_vec([2, 2], vec![1; 3]), &["4", "3"]);
    assert_fails(Pairs::from_vec([1, 3], vec![1; 3]), &["Pair", "2", "3"]);
    assert_mentions(&panic_text(|| Pairs::zeros([1, 3])), &["Pair"]);
    assert_mentions(&panic_text(|| Pairs::from_fn([1, 3], |_| 0)), &["Pair"]);
    each!(T in numbers {
        assert_eq!(Vector::<T>::zeros([2]).to_vec(), wholes::<T>([0; 2]));
        assert_eq!(Vector::<T>::ones([2]).to_vec(), wholes::<T>([1; 2]));
    });
    assert_eq!(Tensor::<(), u8>::full([], 7).item(), 7);
}

#[test]
fn from_fn_visits_in_row_major_order() {
    let mut seen = Vec::new();
    Pairs::from_fn([2, 2], |at| {
        seen.push(at);
        0
    });
    assert_eq!(seen, [[0, 0], [0, 1], [1, 0], [1, 1]]);
    assert_eq!(Pairs::from_fn([0, 2], |_| unreachable!()).shape(), [0, 2]);
}

#[test]
fn ndarray_crosses_without_a_copy() {
    for (number, array) in layouts(3, 2, |i, j| (2 * i + j) as i32).into_iter().enumerate() {
        let start = array.as_ptr();
        let view = TensorView::<(Batch, Pair), i32>::try_from(array.view()).unwrap();
        assert_eq!(view.as_ndarray().as_ptr(), start);
        assert_eq!(view.to_owned().as_slice(), Some(&[0, 1, 2, 3, 4, 5][..]));
        let mut x = Pairs::try_from(array).unwrap();
        assert_eq!([x.as_slice().is_some(), x.as_mut_slice().is_some()], [number == 0; 2]);
        x.as_ndarray_mut()[[2, 0]] = 9;
        assert_eq!((x.shape(), x.to_vec()), ([3, 2], vec![0, 1, 2, 3, 9, 5]));
        assert_eq!(x.clone(), x.view());
        assert_eq!(x.into_ndarray().as_ptr(), start);
    }
    assert_fails(Pairs::try_from(array![[1, 2, 3]]), &["Pair", "3"]);
    assert_fails(Pairs::try_from(array![1, 2].into_dyn()), &["rank"]);
}

#[test]
fn a_position_outside_the_shape_panics() {
    assert_mentions(&panic_text(|| counting(2, 3)[[0, 3]]), &["[0, 3]", "[2, 3]"]);
}

#[test]
fn dims_are_renamed_where_sizes_allow() {
    assert_eq!(counting(3, 2).try_into_dims::<(Batch, Pair)>().unwrap().shape(), [3, 2]);
    assert_fails(counting(3, 2).try_into_dims::<(Pair, Batch)>(), &["Pair", "3"]);
    assert_fails(counting(3, 2).view().try_into_dims::<(Batch,)>(), &["rank"]);
}

#[test]
fn text_names_dims_and_elides_long_axes() {
    let x = Pairs::from_fn([10_000, 2], |[b, _]| b as i32);
    for text in [format!("{x}"), format!("{x:#?}"), AnyTensor::from(x).to_string()] {
        assert_mentions(&text, &["Batch", "10000", "Pair", "...", "9999"]);
        assert!(text.len() < 1000);
    }
    assert_mentions(&format!("{:.2}", vector(&[0.5_f32])), &["0.50"]);
}

#[test]
fn concat_joins_tensors_or_references() {
    let (a, b, none) = (counting(1, 2), counting(2, 2), counting(0, 2));
    let rows = Tensor::concat::<(Batch, Pair)>(0, &[&a, &none, &b]).unwrap();
    assert_eq!(rows.to_vec(), [0, 1, 0, 1, 2, 3]);
    let columns = Tensor::concat::<(Dyn, Four)>(1, &[b.clone(), b.clone()]).unwrap();
    assert_eq!(columns.to_vec(), [0, 1, 0, 1, 2, 3, 2, 3]);
    assert_fails(Tensor::concat::<(Dyn, Dyn)>(1, &[&a, &b]), &["[1, 2]", "[2, 2]"]);
    assert_fails(Tensor::concat::<(Dyn, Dyn)>(2, &[&a]), &["axis 2"]);
    assert_fails(Tensor::concat::<(Four, Dyn)>(0, &[&a, &b]), &["Four", "3"]);
    assert_fails(Tensor::concat::<(Dyn, Dyn)>(0, &[&a; 0]), &["concat"]);
}

#[test]
fn nonzero_selects_by_mask() {
    let mut x = vector(&[5, -1, 7, -2]);
    let at = tensor!([i] = x[i] < 0).nonzero();
    assert_eq!(at.to_vec(), [1_i64, 3]);
    assert_eq!(tensor!([n] = x[at[n]]).to_vec(), [-1, -2]);
    tensor!(x[at[n]] = 0;);
    assert_eq!(x.to_vec(), [5, 0, 7, 0]);
    let none = tensor!([i] = x[i] < 0).nonzero();
    assert_eq!(tensor!([n] = x[none[n]]).shape(), [0]);
}

#[test]
fn an_erased_tensor_gives_back_only_what_it_holds() {
    let any = AnyTensor::from(counting(3, 2));
    assert_eq!((any.shape(), any.element_type()), (&[3, 2][..], ElementType::I32));
    assert_eq!(any.typed::<(Batch, Pair), i32>().unwrap().to_vec(), [0, 1, 2, 3, 4, 5]);
    assert_fails(any.typed::<(Dyn, Dyn), u32>(), &["i32", "u32"]);
    assert_fails(any.typed::<(Dyn,), i32>(), &["rank"]);
    assert_fails(any.typed::<(Pair, Dyn), i32>(), &["Pair", "3"]);
}

#[test]
fn any_shape_can_be_shown() {
    assert_mentions(&Tensor::<(), i32>::full([], 7).to_string(), &["7"]);
    assert_mentions(&counting(0, 3).to_string(), &["[0, 3]"]);
    let (x, n) = ([5], 1_usize << 20);
    let vast = indicial::view!(<i = {n}, j = {n}, k = {n}> [i, j, k] = x[0]);
    assert!(format!("{vast} {vast:#?}").len() < 20_000);
    assert_mentions(&panic_text(|| vast.to_owned()), &["1048576"]);
}
