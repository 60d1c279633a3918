//! `var`, `std` and `detach`.

use indicial::tensor;

use crate::support::{assert_near, layouts};

#[test]
fn the_variance_is_the_populations() {
    for x in layouts(2, 4, |i, j| [[2.0, 4.0, 4.0, 6.0], [5.0; 4]][i][j]) {
        assert_near(&tensor!([i] = var[j](x[i, j])).to_vec(), &[2.0, 0.0], 1e-15);
        assert_near(&tensor!([j] = std[i](x[i, j])).to_vec(), &[1.5, 0.5, 0.5, 0.5], 1e-15);
        assert_near::<f64>(&[tensor!([] = var[i, j](x[i, j])).item()], &[1.25], 1e-15);
    }
    let none = Vec::<f32>::new();
    assert!(tensor!([] = var[k](none[k])).item().is_nan());
}

#[test]
fn a_large_mean_loses_no_digits() {
    let x: Vec<f32> = (0..3001).map(|n| 1e7 + (n % 4) as f32).collect();
    let mean = x.iter().map(|&x| f64::from(x)).sum::<f64>() / 3001.0;
    let wanted = x.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / 3001.0;
    assert_near(&[tensor!([] = var[k](x[k])).item()], &[wanted], 1e-5);

    let halves = [300.0, 900.0].map(half::f16::from_f32);
    assert_eq!(tensor!([] = std[k](halves[k])).item().to_f32(), 300.0);
}

#[test]
fn spreads_have_gradients_even_where_they_are_zero() {
    let x = [[1.0_f64, 5.0], [2.0, 2.0]];
    let slope = tensor!(let loss = sum[i](var[j](x[i, j])); grad(loss, x));
    assert_near(&slope.to_vec(), &[-2.0, 2.0, 0.0, 0.0], 1e-15);
    let slope = tensor!(let loss = sum[i](std[j](x[i, j])); grad(loss, x));
    assert_near(&slope.to_vec(), &[-0.5, 0.5, 0.0, 0.0], 1e-15);
}

#[test]
fn detach_keeps_a_value_and_drops_its_gradient() {
    let (x, opaque) = ([1.25_f32, 2.5], |x: f32| 2.0 * x);
    let (loss, slope) = tensor! {
        let rounded[i] = x[i] + detach(floor(x[i]) - x[i]);
        let loss = rounded[i] * {opaque}(x[i]).detach();
        (loss, grad(loss, x))
    };
    assert_eq!((loss.item(), slope.to_vec()), (12.5, vec![2.5, 5.0]));
}
