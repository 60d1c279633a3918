//! Whole simulations as one block, checked by a closed form or by plain loops.

use std::f64::consts::PI;

use indicial::{explain, tensor};
use ndarray::{Array1, Array2, Array3};

use crate::support::{assert_alike, assert_mentions, assert_near, in_pool, wavy};

const N: usize = 18;

/// It is 0 at both ends, and a second difference only scales it, by [`curvature`].
fn arch(i: usize) -> f64 {
    (PI * i as f64 / (N - 1) as f64).sin()
}

fn curvature() -> f64 {
    2.0 * (PI / (N - 1) as f64).cos() - 2.0
}

fn dome() -> Array2<f64> {
    Array2::from_shape_fn((N, N), |(i, j)| arch(i) * arch(j))
}

fn interior() -> impl Iterator<Item = (usize, usize)> {
    (1..N - 1).flat_map(|i| (1..N - 1).map(move |j| (i, j)))
}

#[test]
fn jacobi_damps_a_mode_in_each_number_of_dimensions() {
    let line = Array1::from_shape_fn(N, arch);
    let cube = Array3::from_shape_fn((N, N, N), |(i, j, k)| arch(i) * arch(j) * arch(k));
    let (mut a, mut b, mut c) = (line.clone(), dome(), cube.clone());
    tensor! {
        for t in 0..7 {
            a[i in 1..-1] = (a[i - 1] + a[i] + a[i + 1]) / 3;
            b[i in 1..-1, j in 1..-1] = (b[i, j] + b[i - 1, j] + b[i + 1, j] + b[i, j - 1] + b[i, j + 1]) / 5;
            c[i in 1..-1, j in 1..-1, k in 1..-1] += (
                c[i - 1, j, k] + c[i + 1, j, k] + c[i, j - 1, k] + c[i, j + 1, k] + c[i, j, k - 1] + c[i, j, k + 1]
                    - 6 * c[i, j, k]
            ) / 8;
        }
    }
    let decay = |rate: f64| (1.0 + rate * curvature()).powi(7);
    assert_alike(&a, &(line * decay(1.0 / 3.0)));
    assert_alike(&b, &(dome() * decay(2.0 / 5.0)));
    assert_alike(&c, &(cube * decay(3.0 / 8.0)));
}

/// It takes several steps at a time on each band of rows.
#[test]
fn a_grid_beyond_the_caches_ends_as_it_does_step_by_step() {
    let first = Array2::from_shape_fn((2500, 301), |(i, j)| (i * j % 251) as i32);
    macro_rules! run {
        ($macro:ident, $u:ident, $steps:expr) => {
            $macro! { for t in 0..{$steps} { $u[i in 1..-1, j in 1..-1] += $u[i - 1, j + 1] - $u[i + 1, j - 1]; } }
        };
    }
    let (mut at_once, mut singly) = (first.clone(), first);
    in_pool(2, || {
        assert_mentions(&run!(explain, at_once, 23).to_string(), &["along `band`"]);
        run!(tensor, at_once, 23);
        (0..23).for_each(|_| run!(tensor, singly, 1));
    });
    assert!(at_once == singly);
}

#[test]
fn gauss_seidel_reads_what_it_has_just_written() {
    let (mut u, mut wanted) = (wavy((N, N), 0.0), wavy((N, N), 0.0));
    tensor! {
        for t in 0..3 {
            for i in 1..-1 {
                for j in 1..-1 { u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4; }
            }
        }
    }
    for (i, j) in (0..3).flat_map(|_| interior()) {
        let near = [[i - 1, j], [i + 1, j], [i, j - 1], [i, j + 1]].map(|at| wanted[at]);
        wanted[[i, j]] = near.iter().sum::<f64>() / 4.0;
    }
    assert_alike(&u, &wanted);
}

#[test]
fn maxwell_on_a_staggered_grid() {
    let (source, first) = (wavy(5, 3.0), [0.0, 1.0, 2.0].map(|phase| wavy((N, N), phase)));
    let [mut ex, mut ey, mut hz] = first.clone();
    tensor! {
        for t in .. {
            ey[0, j] = source[t];
            ey[i in 1.., j] -= 0.5 * (hz[i, j] - hz[i - 1, j]);
            ex[i, j in 1..] -= 0.5 * (hz[i, j] - hz[i, j - 1]);
            hz[i in ..-1, j in ..-1] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j]);
        }
    }
    let ([mut x, mut y, mut z], all) = (first, || ndarray::indices((N, N)).into_iter());
    for drive in source {
        for (i, j) in all() {
            y[[i, j]] = if i == 0 { drive } else { y[[i, j]] - 0.5 * (z[[i, j]] - z[[i - 1, j]]) };
            x[[i, j]] -= 0.5 * (z[[i, j]] - z[[i, j.saturating_sub(1)]]);
        }
        for (i, j) in all().filter(|&(i, j)| i.max(j) < N - 1) {
            z[[i, j]] -= 0.7 * (x[[i, j + 1]] - x[[i, j]] + y[[i + 1, j]] - y[[i, j]]);
        }
    }
    assert_alike(ex.iter().chain(&ey).chain(&hz), x.iter().chain(&y).chain(&z));
}

/// Each half step is implicit along the rows, and then turns the plate over.
#[test]
fn alternating_directions_damp_a_mode() {
    let (mut u, r) = (dome(), 1.5_f64);
    tensor! {
        let mut p[i, j] = 0 * u[i, j];
        let mut q[i, j] = p[i, j];
        for half in 0..4 {
            for j in 1..-1 {
                let pivot[i] = 1 + 2 * r - r * p[i, j - 1];
                p[i, j] = r / pivot[i];
                q[i in 1..-1, j] =
                    (u[i, j] + r * (u[i - 1, j] - 2 * u[i, j] + u[i + 1, j]) + r * q[i, j - 1]) / pivot[i];
            }
            for j in (1..-1).rev() { u[i in 1..-1, j] = q[i, j] + p[i, j] * u[i, j + 1]; }
            u[i, j] = u[j, i];
        }
    }
    let decay = (1.0 + r * curvature()) / (1.0 - r * curvature());
    assert_alike(&u, &(dome() * decay.powi(4)));
}

#[test]
fn vertical_advection_solves_each_column() {
    let (wind, before) = (wavy((5, 7, N), 0.0), wavy((5, 7, N), 1.0));
    let after = tensor! {
        let mut upper[i, j, k] = wind[i, j, k];
        let mut x[i, j, k] = before[i, j, k];
        for k in 1.. {
            let scale[i, j] = 1 / (1 + wind[i, j, k] * upper[i, j, k - 1]);
            upper[i, j, k] *= scale[i, j];
            x[i, j, k] = (x[i, j, k] + wind[i, j, k] * x[i, j, k - 1]) * scale[i, j];
        }
        for k in (..-1).rev() { x[i, j, k] -= upper[i, j, k] * x[i, j, k + 1]; }
        x
    };
    let at = |i, j, k| after.as_ndarray().get([i, j, k]).copied().unwrap_or(0.0);
    let applied = Array3::from_shape_fn(wind.dim(), |(i, j, k)| {
        at(i, j, k) + wind[[i, j, k]] * (at(i, j, k + 1) - at(i, j, k.wrapping_sub(1)))
    });
    assert_alike(&applied, &before);
}

/// The inner loop of a driven cavity, with its boundary conditions.
#[test]
fn a_pressure_relaxes_inside_each_step() {
    let (mut u, mut p) = (wavy((N, N), 0.0), Array2::<f64>::zeros((N, N)));
    let (mut speed, mut pressure) = (u.clone(), p.clone());
    tensor! {
        for t in 0..3 {
            let source[i, j in 1..-1] = u[i, j + 1] - u[i, j - 1];
            for sweep in 0..4 {
                p[i in 1..-1, j in 1..-1] = (p[i - 1, j] + p[i + 1, j] + p[i, j - 1] + p[i, j + 1] - source[i, j]) / 4;
                p[i, -1] = p[i, -2];
                p[0, j] = p[1, j];
            }
            u[i in 1..-1, j in 1..-1] -= 0.1 * (u[i, j] * (u[i, j] - u[i, j - 1]) + p[i, j + 1] - p[i, j - 1]);
        }
    }
    for _ in 0..3 {
        let old = speed.clone();
        for _ in 0..4 {
            let last = pressure.clone();
            for (i, j) in interior() {
                let near = [[i - 1, j], [i + 1, j], [i, j - 1], [i, j + 1]].map(|at| last[at]);
                pressure[[i, j]] =
                    (near.iter().sum::<f64>() - old[[i, j + 1]] + old[[i, j - 1]]) / 4.0;
            }
            (0..N).for_each(|i| pressure[[i, N - 1]] = pressure[[i, N - 2]]);
            (0..N).for_each(|j| pressure[[0, j]] = pressure[[1, j]]);
        }
        for (i, j) in interior() {
            let push = pressure[[i, j + 1]] - pressure[[i, j - 1]];
            speed[[i, j]] -= 0.1 * (old[[i, j]] * (old[[i, j]] - old[[i, j - 1]]) + push);
        }
    }
    assert_alike(u.iter().chain(&p), speed.iter().chain(&pressure));
}

/// Their distance is 2, so they circle at a quarter of a radian in each unit of time.
#[test]
fn two_bodies_swap_places_in_half_an_orbit() {
    let (mut x, mut v) = ([[1.0_f64, 0.0], [-1.0, 0.0]], [[0.0_f64, 0.25], [0.0, -0.25]]);
    let (mass, dt) = ([0.25_f64; 2], 4.0 * PI / 500.0);
    tensor! {
        for t in 0..500 {
            x[i, c] += dt / 2 * v[i, c];
            let pull[i, j] = if i == j { 0 } else { mass[j] * powf(sum[c](square(x[j, c] - x[i, c])), -1.5) };
            v[i, c] += dt * pull[i, j] * (x[j, c] - x[i, c]);
            x[i, c] += dt / 2 * v[i, c];
        }
    }
    assert_near(x.as_flattened(), &[-1.0, 0.0, 1.0, 0.0], 1e-4);
}
