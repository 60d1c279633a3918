//! Convolutions with their channels last, as the importer writes them.

use indicial::tensor;
use ndarray::{Array2, Array3, Array4, s};

fn small(number: usize) -> f32 {
    (number * 7919 % 5) as f32 - 2.0
}

#[test]
fn weights_in_panels_serve_every_width_of_image() {
    let w = Array4::from_shape_fn([3, 3, 80, 192], |(p, q, c, o)| small(p + 3 * q + c * o + o / 7));
    let wide = tensor!(<l = 64> [n, p, q, c, l] = w[p, q, c, (n, l)]);
    let narrow = tensor!(<l = 48> [n, p, q, c, l] = w[p, q, c, (n, l)]);
    for side in [1, 4, 7, 8, 14] {
        let x =
            Array3::from_shape_fn([side + 2, side + 2, 80], |(i, j, c)| small(i * j + i + c / 3));
        let wanted = Array3::from_shape_fn([side, side, 192], |(i, j, o)| {
            (&x.slice(s![i..i + 3, j..j + 3, ..]) * &w.slice(s![.., .., .., o])).sum()
        });
        for panels in [wide.as_ndarray(), narrow.as_ndarray()] {
            let y = tensor!([i, j, (n, l)] = x[i + p, j + q, c] * panels[n, p, q, c, l]);
            assert_eq!(y.as_ndarray(), wanted, "{side}");
        }
    }
}

#[test]
fn a_depthwise_convolution_feeds_a_product() {
    let x = Array3::from_shape_fn([24, 25, 72], |(i, j, c)| small(i * j + c));
    let w = Array3::from_shape_fn([5, 5, 72], |(p, q, c)| small(p + q * c));
    let u = Array2::from_shape_fn([72, 24], |(c, o)| small(c * o + o));
    let y = tensor! {
        let deep[i, j, c] = relu(x[i + p, j + q, c] * w[p, q, c] + 1);
        [i, j, o] = deep[i, j, c] * u[c, o]
    };
    let deep = Array3::from_shape_fn([20, 21, 72], |(i, j, c)| {
        ((&x.slice(s![i..i + 5, j..j + 5, c]) * &w.slice(s![.., .., c])).sum() + 1.0).max(0.0)
    });
    let wanted = Array3::from_shape_fn([20, 21, 24], |(i, j, o)| {
        (&deep.slice(s![i, j, ..]) * &u.slice(s![.., o])).sum()
    });
    assert_eq!(y.as_ndarray(), wanted);
}
