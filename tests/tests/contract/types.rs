//! Dims, the types of results, and generic functions.

use indicial::{Cpu, Device, Dim, Dyn, Element, Fixed, Float, Tensor, TensorView};
use indicial::{dims, tensor, try_tensor};
use typenum::{Prod, Sum, U2, U3, U5, U6};

use crate::support::*;

dims! { pub Batch; pub Three = 3; pub Six = 2 * 3; }

#[test]
fn dims_know_their_sizes() {
    assert_eq!([Batch::SIZE, Dyn::SIZE], [None; 2]);
    assert_eq!([Six::SIZE, Fixed::<6>::SIZE, <Prod<U2, U3> as Dim>::SIZE], [Some(6); 3]);
}

#[test]
fn a_result_axis_takes_the_most_specific_dim() {
    let (named, fixed) = (Tensor::<(Three,)>::ones([3]), [1.0_f32; 3]);
    let (counted, any) = (Tensor::<(U3,)>::ones([3]), Vector::<f32>::ones([3]));
    let _: Tensor<(Three,)> = tensor!([i] = any[i] + counted[i] + fixed[i] + named[i]);
    let _: Tensor<(Fixed<3>,)> = tensor!([i] = counted[i] + fixed[i] + any[i]);
    let _: Tensor<(U3,)> = tensor!([i] = any[i] + counted[i]);
    let _: Tensor<(Batch,)> = tensor!([i: Batch] = fixed[i]);
    let _: Tensor<(Dyn,)> = tensor!([(i, j)] = named[i] * named[j]);
    let _: Tensor<(Dyn,)> = tensor!([i] = named[i + 1]);
    let _: Tensor<(Dyn,)> = tensor!([s] = cat[s](named[s], named[s]));
    let _: Tensor<(Fixed<1>, Dyn)> = tensor!(<h = 1> [h, d] = named[(h, d)]);
    let _: Tensor<(Six,)> = tensor!([s: Six] = cat[s](named[s], named[s]));
    let _: Tensor<(Batch,)> = tensor!([b: Batch] = named[b + 0]);
}

#[test]
fn run_time_sizes_must_match_their_dims() {
    let (a, b) = (Tensor::<(Batch,)>::ones([2]), Tensor::<(Batch,)>::ones([4]));
    assert_fails(try_tensor!([i] = a[i] + b[i]), &["`i`", "2", "4"]);
    let (any, n) = (Vector::<f32>::ones([2]), 4_usize);
    assert_fails(try_tensor!([i: Three] = any[i]), &["`i`", "2", "3"]);
    assert_fails(try_tensor!(<i: Three = {n}> [i] = i), &["`i`", "3", "4"]);
}

#[test]
fn a_float_function_needs_no_further_bounds() {
    fn normalise<B: Dim, M: Dim, T: Float, D: Device>(
        x: &Tensor<(B, M), T, D>,
        gain: T,
    ) -> Tensor<(B, M), T, D> {
        tensor! {
            let centred[b, m] = x[b, m] - mean[k](x[b, k]);
            let variance[b] = centred[b, m] * centred[b, m] / len(m) as T;
            [b, m] = gain * centred[b, m] / sqrt(variance[b]) + 0.5
        }
    }
    each!(T in floats {
        let x = Tensor::<(Batch, U2), T>::from_vec([2, 2], wholes([1, 5, 8, 0])).unwrap();
        assert_near(&normalise(&x, T::of(3)).to_vec(), &[-2.5, 3.5, 3.5, -2.5], 1e-6);
    });
}

#[test]
fn an_element_function_needs_no_further_bounds() {
    fn turn<A: Dim, B: Dim, T: Element, D: Device>(
        x: &Tensor<(A, B), T, D>,
    ) -> Tensor<(B, A), T, D> {
        tensor!([j, i] = x[rev(i), j])
    }
    fn check<T: Whole>() {
        for (m, n) in [(2, 3), (17, 65)] {
            let x = Matrix::from_fn([m, n], |[i, j]| T::of(3 * i + j));
            assert_eq!(turn(&x).to_vec(), table(n, m, |j, i| T::of(3 * (m - 1 - i) + j)));
        }
    }
    each!(T in numbers { check::<T>() });
    check::<bool>();
}

#[test]
fn a_signature_computes_with_typenum() {
    fn join<A: Dim + std::ops::Add<B, Output: Dim>, B: Dim>(
        a: &Tensor<(A,)>,
        b: &Tensor<(B,)>,
    ) -> Tensor<(Sum<A, B>,)> {
        tensor!([s: Sum<A, B>] = cat[s](a[s], b[s]))
    }
    let (a, b) = (Tensor::<(U2,)>::ones([2]), Tensor::<(U3,)>::full([3], 2.0));
    let joined: Tensor<(U5,)> = join(&a, &b);
    assert_eq!(joined.to_vec(), [1.0, 1.0, 2.0, 2.0, 2.0]);
    let merged: Tensor<(U6,)> = tensor!([(i, j): Prod<U2, U3>] = a[i] + b[j]);
    assert_eq!(merged.to_vec(), [3.0; 6]);
}

#[test]
fn arrays_may_have_generic_lengths() {
    fn row_sums<const M: usize, const N: usize>(x: &[[i32; N]; M]) -> Tensor<(Fixed<M>,), i32> {
        tensor!([i] = sum[j](x[i, j]))
    }
    fn indices<N: Dim>() -> Vec<i64> {
        tensor!(<i: N> [i] = i).to_vec()
    }
    assert_eq!(row_sums(&[[1, 2, 3], [4, 5, 6]]).to_vec(), [6, 15]);
    assert_eq!(row_sums(&[[1, 2]]).to_vec(), [3]);
    assert_eq!((indices::<U2>(), indices::<Three>()), (vec![0, 1], vec![0, 1, 2]));
}

#[test]
fn rank_twelve_works() {
    type Twelve = (Dyn, Dyn, Dyn, Dyn, Dyn, Dyn, Dyn, Dyn, Dyn, Dyn, Dyn, Dyn);
    let x = Tensor::<Twelve, usize>::from_vec([2; 12], (0..4096).collect()).unwrap();
    let y = tensor!([l, k, j, i, h, g, f, e, d, c, b, a] = x[a, b, c, d, e, f, g, h, i, j, k, l]);
    let reversed: Vec<_> = (0..4096_u16).map(|n| usize::from(n.reverse_bits() >> 4)).collect();
    assert_eq!(y.to_vec(), reversed);
    let _: ndarray::ArrayD<usize> = y.into_ndarray();
}

#[test]
fn public_types_cross_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    shared::<(Tensor<(Batch,), f32, Cpu>, TensorView<'static, (Six,)>)>();
    shared::<(indicial::AnyTensor, indicial::Plan, indicial::Weights, indicial::Error)>();
    let error = Vector::<f32>::from_vec([1], vec![]).unwrap_err();
    let _: Box<dyn std::error::Error + Send + Sync> = error.into();
}
