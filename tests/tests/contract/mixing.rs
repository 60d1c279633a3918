//! The types that may meet without `as`, and the functions that take two.

use indicial::{Float, tensor, try_tensor};
use num_complex::{Complex, Complex32, Complex64};

use crate::support::{Vector, assert_fails, assert_near, each, vector};

#[test]
fn a_complex_number_meets_its_own_real_type() {
    each!(T in [f32, f64] {
        let (z, x) = ([Complex::<T>::new(1.0, 2.0), Complex::new(-4.0, 0.0)], [2.0 as T, 8.0]);
        let found = tensor!([i, n] = cat[n](
            z[i] + x[i], x[i] + z[i], z[i] - x[i], x[i] - z[i], z[i] * x[i], x[i] * z[i], z[i] / x[i]
        ));
        let wanted = z.iter().zip(x).flat_map(|(z, x)| [z + x, x + z, z - x, x - z, z * x, x * z, z / x]);
        assert_eq!(found.to_vec(), wanted.collect::<Vec<_>>());
        assert_eq!(tensor!([] = x[1] / z[1]).item(), Complex::new(-2.0, 0.0));
        assert_eq!(tensor!([] = x[k] * x[k] * z[k]).item(), Complex::new(-252.0, 8.0));

        let (mut y, dt) = (z, 0.5);
        tensor! { y[i] += dt * z[i] * dt; y[i] *= x[i]; y[0] -= x[1]; }
        assert_eq!(y, [Complex::new(-5.5, 5.0), Complex::new(-40.0, 0.0)]);
    });
}

#[test]
fn a_real_factor_leaves_an_infinite_part_alone() {
    let (z, dt) = ([Complex32::new(f32::INFINITY, 1.0)], 2.0);
    assert_eq!(tensor!([i] = z[i] * dt).to_vec(), [Complex::new(f32::INFINITY, 2.0)]);
}

#[test]
fn a_real_matrix_multiplies_a_complex_one() {
    let a = ndarray::Array2::from_shape_fn((40, 50), |(i, k)| ((i + 2 * k) % 7) as f64);
    let z = ndarray::Array2::from_shape_fn((50, 60), |(k, j)| Complex64::new(k as f64, j as f64));
    let wanted = a.mapv(Complex64::from).dot(&z);
    assert_eq!(tensor!([i, j] = a[i, k] * z[k, j]).into_ndarray(), wanted);
}

#[test]
fn a_rust_integer_of_any_type_meets_an_index() {
    let x = [1, 2, 3, 4];
    each!(T in integers {
        let (k, past): (T, T) = (2, 1);
        assert_eq!(tensor!([i] = if i < k { x[i] } else { 0 }).to_vec(), [1, 2, 0, 0]);
        assert_eq!(tensor!([t] = sum[j](if j <= t + past { x[j] } else { 0 }) + 0 * x[t]).to_vec(), [3, 6, 10, 10]);
    });
    let (none, one) = (0_usize, 1_u8);
    assert_eq!(tensor!(<i = 2> [i] = min(i, none - one) + len(i) * one).to_vec(), [1, 1]);
    assert_eq!(tensor!(<i = 3> [i] = x[min(i, { one })]).to_vec(), [1, 2, 2]);
}

#[test]
fn a_rust_integer_that_is_still_open_is_an_i64() {
    let far = 5_000_000_000;
    assert_eq!(tensor!(<i = 2> [i] = i + far).to_vec(), [5_000_000_000, 5_000_000_001]);
}

#[test]
fn an_integer_too_large_for_an_index_is_an_error_in_any_call() {
    let mut y = [7; 2];
    let mut fill = |k: u64| try_tensor!(y[i] = if i < k { 1 } else { 0 };);
    fill(i64::MAX as u64).unwrap();
    assert_fails(fill(1 << 63), &["`k`", "i64", "9223372036854775808"]);
    assert_eq!(y, [1; 2]);
}

#[test]
fn a_length_takes_the_type_that_it_meets() {
    fn scaled<T: Float>(x: &Vector<T>) -> Vector<T> {
        tensor!([d] = x[d] / sqrt(len(d) as _))
    }
    assert_eq!(scaled(&vector(&[2.0_f64; 4])).to_vec(), [1.0; 4]);
    assert_eq!(scaled(&vector(&[half::f16::ONE; 4])).to_vec(), [half::f16::from_f32(0.5); 4]);
    let x = [9_u8; 3];
    assert_eq!(tensor!([i] = x[i] / len(i) as _ + i as _).to_vec(), [3, 4, 5]);
    assert_eq!(tensor!(<i = 4> [] = sqrt(len(i) as _)).item(), 2.0_f32);
}

#[test]
fn powi_takes_any_integer() {
    let (x, n) = ([2.0_f32, -2.0, -0.5, 0.0], [3_i8, -3, 0, -1]);
    assert_eq!(tensor!([i] = powi(x[i], n[i])).to_vec(), [8.0, -0.125, 1.0, f32::INFINITY]);
    assert_eq!(tensor!([i] = x[i].powi(-2)).to_vec(), [0.25, 0.25, 4.0, f32::INFINITY]);
    assert_eq!(tensor!([i] = powi(x[i], 0) + powi(x[i], 5)).to_vec(), [33.0, -31.0, 0.96875, 1.0]);
    let odd = (1_u64 << 40) + 1;
    assert_eq!(tensor!([] = powi(x[1] + 1, odd)).item(), -1.0);

    let (one, unit) = (Complex32::ONE, Complex32::I);
    assert_eq!(tensor!(<k = 4> [k] = powi(unit, k - 1)).to_vec(), [-unit, one, unit, -one]);
}

#[test]
fn powf_and_arg_are_num_complexs() {
    let (z, p) = (Complex64::new(-3.0, 4.0), 0.5);
    assert!((tensor!([] = z.powf(p)).item() - z.powf(p)).norm() < 1e-14);
    assert_near(&[tensor!([] = arg(z)).item()], &[z.arg()], 1e-15);
    let x = [4.0_f64, -1.0];
    assert_near(&tensor!([i] = x[i].powf(p)).to_vec(), &[2.0, f64::NAN], 0.0);
    assert_near(&tensor!([i] = arg(x[i])).to_vec(), &[0.0, std::f64::consts::PI], 1e-15);
}

#[test]
fn a_split_may_fix_one_position() {
    let x = [0, 1, 2, 3, 4, 5];
    assert_eq!(tensor!(<r = 3> [r] = 10 * x[(0, r)] + x[(1, r)]).to_vec(), [3, 14, 25]);
    assert_eq!(tensor!(<r = 3> [r] = x[(r, -1)]).to_vec(), [1, 3, 5]);
    assert_eq!(indicial::view!(<r = 2> [r] = x[(1, rev(r))]).to_vec(), [3, 2]);
    let (long, w) = (&x[..], [1, 1]);
    let part = |part: i32| try_tensor!([d] = long[({ part }, d)] * w[d]);
    assert_eq!([0, 2].map(|n| part(n).unwrap().to_vec()), [[0, 1], [4, 5]]);
    assert_fails(part(3), &["is 3", "size 3"]);
    assert_fails(part(-1), &["is -1"]);
    assert_fails(try_tensor!(<d = 4> [d] = long[(0, d)]), &["is 6", "no multiple"]);

    let mut y = [0.0_f32; 4];
    let slope = tensor! { <r = 2> y[(r, 1)] = 3; let loss = sum[r](square(y[(r, 1)] + y[(0, r)])); grad(loss, y) };
    assert_eq!((y, slope.to_vec()), ([0.0, 3.0, 0.0, 3.0], vec![6.0, 18.0, 0.0, 12.0]));
}
