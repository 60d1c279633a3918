//! A package cannot depend on one crate under two names, so this check has a package of its own.

#![cfg(test)]

maths::dims! { Row; Column = 2; }

#[test]
fn every_macro_works_under_another_name() {
    let x: maths::Tensor<(Row, Column)> = maths::Tensor::ones([3, 2]);
    let mut out = [0.0f32; 2];
    maths::tensor!(out[j] = sum[i](x[i, j]));
    assert_eq!(out, [3.0; 2]);
    assert!(maths::try_tensor!([j: Column] = x[3, j]).is_err());
    assert_eq!(maths::view!([j, i] = x[i, j]).shape(), [2, 3]);
    assert!(maths::try_view!([(i, j)] = x[i, j]).is_ok());
    assert_eq!(maths::explain!([i] = x[i, j] * out[j]).multiply_adds(), 6);
}
