//! Valid programs that the checks could easily reject, or make a lint fire in.

#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic)]
#![allow(clippy::float_cmp, reason = "the values are exact")]

use std::ops::Mul;

use half::{bf16, f16};
use indicial::{Device, Dim, Dyn, Element, Fixed, Float, Tensor, TensorView, dims, tensor, view};
use indicial::{explain, try_tensor, try_view};
use ndarray::{Array2, ArrayD, ArrayView2};
use num_complex::Complex;
use typenum::{Prod, U2, U3, U6};

dims! { Batch; Model = 3; }

#[test]
fn unsuffixed_scalars_take_the_type_that_they_meet() {
    let (x, y, n) = ([2.0f32, 4.0], [2.0f64, 4.0], [2u8, 4]);
    let rate = 0.5;
    assert_eq!(tensor!([i] = rate * x[i]).to_vec(), [1.0, 2.0]);
    let rate = 0.5;
    assert_eq!(tensor!([i] = y[i] * rate).to_vec(), [1.0, 2.0]);
    let step = 1;
    assert_eq!(tensor!([i] = n[i] + step).to_vec(), [3, 5]);
    let (rate, decay) = (0.25, 0.25);
    assert_eq!(tensor!([i] = (1 - rate - decay) * x[i]).to_vec(), [1.0, 2.0]);
    let variance = 4.0;
    assert_eq!(tensor!([i] = x[i] / sqrt(variance)).to_vec(), [1.0, 2.0]);
    let offset = -1.0;
    assert_eq!(tensor!([i] = x[i] - abs(offset)).to_vec(), [1.0, 3.0]);
    assert_eq!(tensor!([i] = x[i] * { 0.25 + 0.25 }).to_vec(), [1.0, 2.0]);
}

#[test]
fn unsuffixed_sizes_positions_and_arrays() {
    let (rows, start, count) = (2, 1, 2);
    let x = [1.0, 2.0, 3.0];
    let y = tensor!(<i = {rows}> [i] = x[i + {start}] / count as f64);
    assert_eq!(y.to_vec(), [1.0, 1.5]);
    let (table, ids) = (vec![10, 20, 30], [2, 0]);
    assert_eq!(tensor!([n] = table[ids[n]] + 1000).to_vec(), [1030, 1010]);
    let mut out = [0.0; 3];
    let ones = [1.0f32; 3];
    tensor!(out[i] = ones[i]);
    assert_eq!(out, ones);
}

#[test]
fn scalars_behind_references() {
    let x = [2.0f32];
    let (shared, twice, unique) = (&0.5f32, &&0.5f32, &mut 0.5f32);
    assert_eq!(tensor!([] = x[0] * shared * twice * unique).item(), 0.25);
    for rate in &[0.5, 0.5] {
        assert_eq!(tensor!([] = x[0] * rate).item(), 1.0);
    }
    assert_eq!(tensor!([] = min(x[0], f32::MAX)).item(), 2.0);
}

#[test]
fn mutable_references_are_reborrowed() {
    fn twice(out: &mut [f32], other: &mut Tensor<(Model,)>) {
        tensor!(out[i] += other[i]);
        tensor!(other[i] *= 2; out[i] += other[i]);
        tensor!(out[i] /= { out[0] });
    }
    let mut out = vec![0.0; 3];
    twice(&mut out, &mut Tensor::ones([3]));
    assert_eq!(out, [1.0; 3]);
}

struct Layer {
    w: Tensor<(Model,)>,
    rate: f32,
    pair: (Vec<f32>, f32),
}

impl Layer {
    fn step(&mut self) -> f32 {
        tensor!(self.w[i] -= self.rate * self.pair.0[i] * self.pair.1);
        tensor!([] = self.w[i] * self.w[i]).item()
    }

    fn reversed(&self) -> TensorView<'_, (Model,)> {
        view!([i] = self.w[rev(i)])
    }
}

#[test]
fn fields_and_braces() {
    let mut layers = [Layer { w: Tensor::ones([3]), rate: 0.5, pair: (vec![1.0; 3], 4.0) }];
    assert_eq!(layers[0].step(), 3.0);
    tensor!({ layers[0].w }[i] *= { layers[0].w }[i] * { layers[0].rate });
    assert_eq!(layers[0].reversed().to_vec(), [0.5; 3]);
}

#[test]
fn fragments_of_macro_rules() {
    macro_rules! scaled {
        ($x:expr, $by:expr, $dim:ty, $to:ty, $size:literal, $index:ident) => {
            tensor!(<$index: $dim = $size> [$index] = ($x[$index] * $by) as $to)
        };
    }
    macro_rules! with_own_x {
        ($other:ident, $by:expr) => {{
            let x = [10.0f32; 3];
            tensor!([i] = x[i] + $other[i] * $by)
        }};
    }
    macro_rules! fill {
        ($out:expr, $value:expr) => {
            tensor!($out[i] = $value)
        };
    }
    let (mut x, rows, two) = ([1.0f32; 3], [[1.0f32; 3]], 2.0f32);
    assert_eq!(scaled!(x, 1.0 + 2.0, Model, i32, 3, k).to_vec(), [3; 3]);
    assert_eq!(scaled!(&rows[0], two, Fixed<3>, f64, 3, k).to_vec(), [2.0; 3]);
    assert_eq!(with_own_x!(x, two + 1.0).to_vec(), [13.0; 3]);
    fill!(x, -two);
    assert_eq!(x, [-2.0; 3]);
}

#[test]
fn views_outlive_the_references_that_they_came_through() {
    fn transposed<B: Dim>(x: &Tensor<(B, Model)>) -> TensorView<'_, (Model, B)> {
        view!([m, b] = x[b, m])
    }
    fn row<'a>(x: &TensorView<'a, (Model, Batch)>, at: usize) -> TensorView<'a, (Batch,)> {
        view!([b] = x[{at}, b])
    }
    #[allow(clippy::needless_pass_by_value, reason = "the view outlives `x`")]
    fn diagonal(x: ArrayView2<'_, f32>) -> TensorView<'_, (Dyn,)> {
        view!([i] = x[i, i])
    }
    fn tail(x: &[f32]) -> TensorView<'_, (Dyn,)> {
        view!([i] = x[i + 1])
    }
    let x = Tensor::ones([2, 3]);
    let first = row(&transposed(&x), 0);
    assert_eq!(first.shape(), [2]);
    assert_eq!(diagonal(Array2::eye(2).view()).to_vec(), [1.0; 2]);
    assert_eq!(tail(&[1.0, 2.0]).to_vec(), [2.0]);
}

#[test]
fn generic_functions_need_no_further_bounds() {
    type Rows<B, T, D> = Tensor<(B, Model), T, D>;
    fn normalised<B: Dim, T: Float, D: Device>(x: &Rows<B, T, D>, eps: T) -> Rows<B, T, D> {
        tensor! {
            let scale[b] = rsqrt(x[b, m] * x[b, m] / len(m) as T + eps);
            [b, m] = abs(x[b, m]) * scale[b] * 1000 * 0.001
        }
    }
    fn doubled<T: Element, const N: usize>(x: [T; N]) -> Tensor<(Fixed<N>,), T> {
        tensor!([i] = 2 * x[i])
    }
    fn halves<const N: usize>(x: [f32; N], out: &mut [f32; 2]) {
        tensor!(out[h] = sum[d](x[(h, d)]));
    }
    assert_eq!(normalised::<Batch, f64, _>(&Tensor::ones([1, 3]), 0.0).shape(), [1, 3]);
    assert_eq!(doubled([1, 2]).to_vec(), [2, 4]);
    let mut out = [0.0; 2];
    halves([1.0; 6], &mut out);
    assert_eq!(out, [3.0; 2]);
}

#[test]
fn a_signature_computes_a_dim_with_typenum() {
    fn flat<A: Dim + Mul<B, Output: Dim>, B: Dim>(x: &Tensor<(A, B)>) -> Tensor<(Prod<A, B>,)> {
        tensor!([(a, b): Prod<A, B>] = x[a, b])
    }
    let x: Tensor<(U6,)> = flat::<U2, U3>(&Tensor::ones([2, 3]));
    assert_eq!(x.shape(), [6]);
}

#[test]
fn a_result_has_the_most_specific_dim() {
    let (named, fixed) = (Tensor::<(Model,)>::ones([3]), [1.0f32; 3]);
    let (unsigned, plain) = (Tensor::<(U3,)>::ones([3]), ArrayD::<f32>::ones(vec![3]));
    let _: Tensor<(Model,)> = tensor!([i] = plain[i] + unsigned[i] + fixed[i] + named[i]);
    let _: Tensor<(Fixed<3>,)> = tensor!([i] = unsigned[i] + plain[i] + fixed[i]);
    let _: Tensor<(U3,)> = tensor!([i] = plain[i] + unsigned[i]);
    let _: Tensor<(Dyn,)> = tensor!([i] = named[i + 1]);
    let _: Tensor<(Batch,)> = tensor!([i: Batch] = fixed[i]);
}

#[test]
fn the_users_names_do_not_clash_with_the_expansion() {
    type Sizes = f64;
    type A = Model;
    let (gate0, input0, x) = ([1.0f32; 3], 2.0f32, [Complex::new(3.0f32, 4.0); 3]);
    let y = tensor!([i: A] = (gate0[i] * input0 + abs(x[i])) as Sizes);
    assert_eq!(y.to_vec(), [7.0; 3]);
}

#[test]
fn closures_and_functions_are_called_per_element() {
    let (x, shift) = ([8.0f32], 1.0f32);
    assert_eq!(tensor!([] = { f32::cbrt }(x[0])).item(), 2.0);
    assert_eq!(tensor!([] = { |v: f32| v + shift }(x[0])).item(), 9.0);
    assert_eq!(tensor!([] = { |v| v * shift }(x[0])).item(), 8.0);
}

#[test]
fn every_macro_and_result_is_free_of_warnings() -> Result<(), indicial::Error> {
    let (x, mut out) = ([1.0f32, 2.0], [0.0f32; 2]);
    try_tensor! { out[i] = x[rev(i)]; }?;
    let (sums, best) = try_tensor! {
        let mut sums[i] = cumsum[i](out[i]);
        sums[0] += 10;
        let Unused = 1;
        let best = argmax[i](sums[i]);
        (sums, best)
    }?;
    assert_eq!((sums.to_vec(), best.item()), (vec![12.0, 3.0], 0));
    assert_eq!(try_view! { [i] = x[i + 1] }?.to_vec(), [2.0]);
    assert_eq!(explain! { [] = x[i] * out[i] }.multiply_adds(), 2);
    assert_eq!(tensor! { [] = x[0] * { let two = 2.0; two * two } }.item(), 4.0);
    Ok(())
}

#[test]
fn a_short_write_compares_an_index_with_an_operand() {
    let (x, kept, mut out) = ([1.0f32, 2.0, 3.0], 2i64, [9.0f32; 3]);
    tensor! { out[i] = if i < kept { x[i] } else { 0 }; }
    assert_eq!(out, [1.0, 2.0, 0.0]);
    let (label, mut hot) = ([1i64, 0], [[9i64; 2]; 2]);
    tensor! { hot[n, c] = if c == label[n] { 1 } else { 0 }; }
    assert_eq!(hot, [[0, 1], [1, 0]]);
    tensor! { hot[n, c] = if label[n] == 1i64 { 5 } else { 0 }; }
    assert_eq!(hot, [[5, 5], [0, 0]]);
}

#[test]
fn a_gradient_keeps_a_huge_literal() {
    let x = 3.0f64;
    let slope = tensor! { let loss = x / 1e60; grad(loss, x) }.item();
    assert!((slope * 1e60 - 1.0).abs() < 1e-15, "{slope:e}");
}

#[test]
fn a_literal_may_have_the_suffix_of_a_half() {
    let (x, y) = ([f16::ONE], [bf16::ONE; 2]);
    assert_eq!(tensor!([i] = x[i] * 1.5f16).to_vec(), [f16::from_f32(1.5)]);
    let slopes = tensor! { let loss = mean[i](square(1.5bf16 * y[i])); grad(loss, y) };
    assert_eq!(slopes.to_vec(), [bf16::from_f32(2.25); 2]);
}

/// What the messages of `expand/` suggest.
#[test]
fn suggested_spellings() {
    struct Layer {
        w: [f32; 2],
    }
    let (x, g, ps) = ([1.0_f32, 2.0], [[1.0_f32; 2]], [Layer { w: [3.0, 4.0] }]);
    let (p, rand) = (&ps[0], || 0.5_f32);
    assert_eq!(tensor!([f] = relu(x[m] * g[f, m]) * (x[m] * g[f, m])).to_vec(), [9.0]);
    assert_eq!(tensor!([f] = relu(x[m] * g[f, m]) * sum[m](x[m] * g[f, m])).to_vec(), [9.0]);
    assert_eq!(tensor!(let l = p.w[i] * x[i]; grad(l, p.w)).to_vec(), x);
    assert_eq!(tensor!([i] = { ps[0].w }[i] + { rand() }).to_vec(), [3.5, 4.5]);
    assert_eq!(tensor!(<k = 3> [] = sum[k](k)).item(), 3);

    let (mut hz, ex) = (ndarray::Array2::<f32>::zeros((1, 3)), ndarray::array![[1.0, 3.0, 7.0]]);
    let error = indicial::try_tensor!(hz[i, j] -= ex[i, j + 1] - ex[i, j];).unwrap_err();
    assert!(error.to_string().contains("write `j + 0` for `j` in `hz`"), "{error}");
    tensor!(hz[i, j + 0] -= ex[i, j + 1] - ex[i, j];);
    assert_eq!(hz, ndarray::array![[-2.0, -4.0, 0.0]]);
}
