//! Algorithms whose steps depend on each other: checksums, dynamic programs, filters and transforms.

use indicial::tensor;
use ndarray::{Array1, Array2};
use num_complex::Complex;

use crate::support::{assert_alike, wavy};

#[test]
fn crc_16_has_its_check_value() {
    let bytes = *b"123456789";
    let crc = tensor! {
        let mut crc = 0xffff as u16;
        for n in .. {
            crc[] = crc ^ bytes[n] as u16;
            for bit in 0..8 { crc[] = if (crc & 1) == 1 { (crc >> 1) ^ 0x8408 } else { crc >> 1 }; }
        }
        [] = !crc
    };
    assert_eq!(crc.item(), 0x906e);
}

#[test]
fn floyd_warshall_finds_the_way_round_a_ring() {
    let n = 37;
    let steps = |(i, j): (usize, usize)| ((n + j - i) % n) as i32;
    let mut d = Array2::from_shape_fn((n, n), |at| if steps(at) < 2 { steps(at) } else { 1000 });
    tensor! { for k in .. { d[i, j] min= d[i, k] + d[k, j]; } }
    assert_eq!(d, Array2::from_shape_fn((n, n), steps));
}

#[test]
fn nussinov_pairs_the_most_bases() {
    let n = 19;
    let (bases, mut best) =
        (Array1::from_shape_fn(n, |i| i * i * i % 7 % 4), Array2::<i32>::zeros((n, n)));
    tensor! {
        for i in (..).rev() {
            for j in i + 1.. {
                let pair = (bases[i] + bases[j] == 3 && j > i + 1) as i32;
                best[i, j] = max(best[i + 1, j - 1] + pair, max[k in i..j](best[i, k] + best[k + 1, j]));
            }
        }
    }
    let mut wanted = Array2::<i32>::zeros((n, n));
    for (i, j) in (0..n).rev().flat_map(|i| (i + 1..n).map(move |j| (i, j))) {
        let paired = wanted[[i + 1, j - 1]] + i32::from(bases[i] + bases[j] == 3 && j > i + 1);
        wanted[[i, j]] = (i..j).map(|k| wanted[[i, k]] + wanted[[k + 1, j]]).fold(paired, i32::max);
    }
    assert!(wanted[[0, n - 1]] > 2);
    assert_eq!(best, wanted);
}

/// As Deriche's does, it runs each way along the rows and then along the columns.
#[test]
fn a_recursive_filter_is_a_convolution_with_an_exponential() {
    let x = wavy((11, 19), 0.0);
    let smooth = tensor! {
        let mut ahead[i, j] = x[i, j];
        let mut behind[i, j] = x[i, j];
        for j in 1.. { ahead[i, j] += 0.5 * ahead[i, j - 1]; }
        for j in (..-1).rev() { behind[i, j] += 0.5 * behind[i, j + 1]; }
        let rows[i, j] = ahead[i, j] + behind[i, j] - x[i, j];
        ahead[i, j] = rows[i, j];
        behind[i, j] = rows[i, j];
        for i in 1.. { ahead[i, j] += 0.5 * ahead[i - 1, j]; }
        for i in (..-1).rev() { behind[i, j] += 0.5 * behind[i + 1, j]; }
        [i, j] = ahead[i, j] + behind[i, j] - rows[i, j]
    };
    let kernel = |n| Array2::from_shape_fn((n, n), |(i, j)| 0.5_f64.powi(i.abs_diff(j) as i32));
    assert_alike(&smooth.to_vec(), &kernel(11).dot(&x).dot(&kernel(19)));
}

#[test]
fn stockham_gives_the_fourier_transform() {
    let x = wavy(32, 0.0).mapv(|own| Complex::new(own, own * own));
    let spectrum = tensor! {
        <k = 32>
        let mut y[k] = x[k];
        for stage in 0..5 {
            let span = 1 << stage;
            let from[k] = k / (2 * span) * span + k % span;
            let angle[k] = -PI * (k % (2 * span)) as f64 / span as f64;
            y[k] = y[from[k]] + exp(complex(0, angle[k])) * y[from[k] + 16];
        }
        y
    };
    for (k, found) in spectrum.to_vec().into_iter().enumerate() {
        let turn = |n: usize| Complex::cis(-std::f64::consts::TAU * (k * n) as f64 / 32.0);
        let wanted: Complex<f64> = x.iter().enumerate().map(|(n, own)| own * turn(n)).sum();
        assert_alike(&[found.re, found.im], &[wanted.re, wanted.im]);
    }
}

#[test]
fn mandelbrot_counts_the_steps_to_escape() {
    let c =
        Array2::from_shape_fn((9, 21), |(i, j)| Complex::new(j as f64 / 7.3 - 2.1, i as f64 / 7.3));
    let counts = tensor! {
        let mut z[i, j] = c[i, j];
        let mut count[i, j] = (re(c[i, j]) > 9) as i32;
        for step in 0..20 {
            let is_near[i, j] = abs(z[i, j]) < 2;
            count[i, j] += is_near[i, j] as i32;
            z[i, j] = if is_near[i, j] { square(z[i, j]) + c[i, j] } else { z[i, j] };
        }
        count
    };
    let wanted = c.mapv(|c| {
        let orbit = std::iter::successors(Some(c), |z| Some(z * z + c));
        orbit.take(20).take_while(|z| z.norm() < 2.0).count() as i32
    });
    assert_eq!(counts.into_ndarray(), wanted);
}
