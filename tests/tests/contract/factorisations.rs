//! Linear algebra with triangles and loops, each checked by the equation that defines it.

use indicial::tensor;
use ndarray::{Array1, Array2};
use num_complex::Complex;

use crate::support::{assert_alike, wavy};

const N: usize = 23;

/// Its diagonal dominates, so it needs no pivots.
fn dominant() -> Array2<f64> {
    wavy((N, N), 0.0) + Array2::<f64>::eye(N) * 12.0
}

fn lower(a: &Array2<f64>) -> Array2<f64> {
    Array2::from_shape_fn(a.dim(), |(i, j)| if j <= i { a[[i, j]] } else { 0.0 })
}

#[test]
fn cholesky_by_columns() {
    let a = dominant().dot(&dominant().t());
    let l = tensor! {
        let mut l[i, j in ..=i] = a[i, j];
        for k in .. {
            l[k, k] = sqrt(l[k, k] - sum[p in ..k](square(l[k, p])));
            l[i in k + 1.., k] = (l[i, k] - sum[p in ..k](l[i, p] * l[k, p])) / l[k, k];
        }
        l
    };
    let l = l.into_ndarray();
    assert_eq!(l, lower(&l));
    assert_alike(&l.dot(&l.t()), &a);
}

#[test]
fn lu_and_both_triangular_solves() {
    let (a, b) = (dominant(), wavy(N, 1.0));
    let x = tensor! {
        let mut f[i, j] = a[i, j];
        for k in .. {
            f[i in k + 1.., k] /= f[k, k];
            f[i in k + 1.., j in k + 1..] -= f[i, k] * f[k, j];
        }
        let mut x[i] = b[i];
        for i in .. { x[i] -= sum[j in ..i](f[i, j] * x[j]); }
        for i in (..).rev() { x[i] = (x[i] - sum[j in i + 1..](f[i, j] * x[j])) / f[i, i]; }
        x
    };
    assert_alike(&a.dot(&x.into_ndarray()), &b);
}

#[test]
fn gram_schmidt() {
    let a = dominant();
    let (q, r) = tensor! {
        let mut q[i, j] = a[i, j];
        let mut r[k, j] = 0 * a[k, j];
        for k in .. {
            r[k, k] = sqrt(sum[i](square(q[i, k])));
            q[i, k] /= r[k, k];
            r[k, j in k + 1..] = q[i, k] * q[i, j];
            q[i, j in k + 1..] -= q[i, k] * r[k, j];
        }
        (q, r)
    };
    let (q, r) = (q.into_ndarray(), r.into_ndarray());
    assert_alike(&q.dot(&r), &a);
    assert_alike(&q.t().dot(&q), &Array2::eye(N));
}

#[test]
fn durbin_solves_a_toeplitz_system() {
    let r = Array1::from_shape_fn(N, |k| 0.6 / (k + 2) as f64);
    let y = tensor! {
        let mut y[k] = -r[k];
        let mut alpha = -r[0];
        let mut beta = 1 as f64;
        for k in 1.. {
            beta[] *= 1 - square(alpha);
            alpha[] = -(r[k] + sum[i in ..k](r[k - 1 - i] * y[i])) / beta;
            y[i in ..k] += alpha * y[k - 1 - i];
            y[k] = alpha;
        }
        y
    };
    let toeplitz =
        Array2::from_shape_fn((N, N), |(i, j)| if i == j { 1.0 } else { r[i.abs_diff(j) - 1] });
    assert_alike(&toeplitz.dot(&y.into_ndarray()), &-r);
}

#[test]
fn symmetric_and_triangular_products() {
    let (a, b, mut c) = (wavy((N, N), 0.0), wavy((N, N), 1.0), Array2::<f64>::zeros((N, N)));
    tensor!(c[i, j in ..=i] += a[i, k] * b[j, k] + b[i, k] * a[j, k];);
    assert_alike(&c, &lower(&(a.dot(&b.t()) + b.dot(&a.t()))));

    let mirrored = Array2::from_shape_fn((N, N), |(i, j)| a[[i.max(j), i.min(j)]]);
    let product =
        tensor!([i, j] = sum[k in ..=i](a[i, k] * b[k, j]) + sum[k in i + 1..](a[k, i] * b[k, j]));
    assert_alike(&product.to_vec(), &mirrored.dot(&b));

    let mut updated = b.clone();
    tensor!(updated[i, j] += sum[k in i..](a[k, i] * updated[k, j]););
    assert_alike(&updated, &(&b + lower(&a).t().dot(&b)));
}

/// The circle holds every eigenvalue, so the mean of `z (z - a)^-1 y` round it is `y`.
#[test]
fn a_contour_integral_solves_a_complex_system_at_each_point() {
    let (a, y) = (wavy((6, 6), 0.0), wavy(6, 1.0));
    let z: Vec<_> = (0..32)
        .map(|p| Complex::from_polar(8.0, std::f64::consts::TAU * f64::from(p) / 32.0))
        .collect();
    let projected = tensor! {
        let mut f[p, i, j] = z[p] * (i == j) as f64 - a[i, j];
        let mut x[p, i] = z[p] * y[i];
        for k in .. {
            let ratio[p, i] = if i == k { 0 } else { f[p, i, k] / f[p, k, k] };
            x[p, i] -= ratio[p, i] * x[p, k];
            f[p, i, j in k..] -= ratio[p, i] * f[p, k, j];
        }
        [i] = re(mean[p](x[p, i] / f[p, i, i]))
    };
    assert_alike(&projected.to_vec(), &y);
}
