//! The workloads of `applications.py`, on the inputs that it saved, and checked against its results.

use std::path::Path;

use indicial::{Element, Plan, Shape, Tensor, explain, tensor};
use ndarray::{Array, ArrayD, Dimension, Ix1, Ix2, Ix3, Ix4};
use ndarray_npy::{ReadableElement, read_npy};
use num_complex::Complex32;

use crate::harness::{Bench, Variant};
use crate::{Workload, limits};

pub trait Checked: Element + ReadableElement {
    /// Relative to the largest element.
    const TOLERANCE: f64;
    fn distance(self, other: Self) -> f64;
}

macro_rules! checked {
    ($($($ty:ty),*: $tolerance:expr, |$a:ident, $b:ident| $distance:expr;)*) => {$($(
        impl Checked for $ty {
            const TOLERANCE: f64 = $tolerance;
            fn distance(self, $b: Self) -> f64 {
                let $a = self;
                $distance
            }
        }
    )*)*};
}

checked! {
    u8, i32, u32, i64: 0.0, |a, b| a.abs_diff(b) as f64;
    f32: 2e-4, |a, b| (a - b).abs().into();
    f64: 1e-11, |a, b| (a - b).abs();
    Complex32: 2e-4, |a, b| (a - b).norm().into();
}

impl Bench {
    fn saved<T: Checked, I: Dimension>(&self, suffix: &str) -> Array<T, I> {
        let path = Path::new(self.folder).join(format!("{}{suffix}.npy", self.name));
        read_npy(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn input<T: Checked, I: Dimension>(&self, number: usize) -> Array<T, I> {
        let mut saved: Array<T, I> = self.saved(&format!(".{number}"));
        let swapped = saved.ndim().checked_sub(2).filter(|_| self.variant == Variant::Transposed);
        swapped.inspect(|&axis| saved.swap_axes(axis, axis + 1));
        let mut elements = limits::huge_vec(saved.len());
        elements.extend(saved.iter().copied());
        let mut array = Array::from_shape_vec(saved.raw_dim(), elements).expect("it has them all");
        swapped.inspect(|&axis| array.swap_axes(axis, axis + 1));
        array
    }

    pub fn measure_application<S: Shape, T: Checked>(
        &self,
        plan: &Plan,
        ours: impl Fn() -> Tensor<S, T>,
    ) {
        if self.explains {
            eprintln!("{}: {plan}", self.name);
        }
        let (found, wanted): (_, ArrayD<T>) = (ours(), self.saved(""));
        assert_eq!(found.shape().as_ref(), wanted.shape(), "{}", self.name);
        let largest = wanted.iter().map(|own| own.distance(T::default())).fold(0.0, f64::max);
        let is_near = |(found, wanted): (T, &T)| found.distance(*wanted) <= T::TOLERANCE * largest;
        assert!(found.to_vec().into_iter().zip(&wanted).all(is_near), "{} is wrong", self.name);
        self.report("ms", self.time(ours));
        self.report("work", plan.multiply_adds().max(wanted.len() as u128));
    }
}

/// Each is `name(input: element, dimension; ..) [Rust statements] { block }`, and then `.0` if the
/// block has several results, of which the first is checked.
macro_rules! applications {
    ($($name:ident($($input:ident: $T:ty, $I:ty);*) $([$($setup:tt)*])? { $($block:tt)* } $(.$first:tt)?)*) => {
        pub const ALL: &[Workload] = &[$((stringify!($name), |bench| {
            let mut numbers = 0..;
            $(let $input: Array<$T, $I> = bench.input(numbers.next().expect("they never end"));)*
            $($($setup)*)?
            bench.measure_application(&explain!($($block)*), || tensor!($($block)*)$(.$first)?);
        })),*];
    };
}
pub(crate) use applications;

applications! {
    grey(x: u8, Ix3) {
        [i, j] = ((77 * x[i, j, 0] as u16 + 150 * x[i, j, 1] as u16 + 29 * x[i, j, 2] as u16) >> 8) as u8
    }
    box_blur(x: u8, Ix2) {
        <p = 3, q = 3> [i, j] = (sum[p, q](x[clamp(i + p - 1), clamp(j + q - 1)] as u16) / 9) as u8
    }
    levels(x: u8, Ix2; table: u8, Ix1) { [i, j] = table[x[i, j]] }
    gamma(x: f32, Ix2) { [i, j] = pow(x[i, j], 2.2) }
    resize(x: f32, Ix2) [let (rows, columns) = (x.nrows() * 3 / 2, x.ncols() * 3 / 2);] {
        <i = {rows}, j = {columns}>
        let y[i] = i as f32 * 0.625;
        let z[j] = j as f32 * 0.625;
        let row[i] = y[i] as i64;
        let column[j] = z[j] as i64;
        let down[i] = y[i] - floor(y[i]);
        let across[j] = z[j] - floor(z[j]);
        [i, j] = (1 - down[i]) * ((1 - across[j]) * x[row[i], column[j]] + across[j] * x[row[i], column[j] + 1])
            + down[i] * ((1 - across[j]) * x[row[i] + 1, column[j]] + across[j] * x[row[i] + 1, column[j] + 1])
    }
    sobel(x: f32, Ix2) {
        let down[i, j] = x[i + 2, j] - x[i, j];
        let across[i, j] = x[i, j + 2] - x[i, j];
        [i, j] = hypot(
            down[i, j] + 2 * down[i, j + 1] + down[i, j + 2],
            across[i, j] + 2 * across[i + 1, j] + across[i + 2, j],
        )
    }
    histogram(x: u8, Ix1) { <b = 256> let mut counts[b] = 0; counts[x[n]] += 1; counts }
    depthwise(x: f32, Ix4; f: f32, Ix4) {
        [n, c, h, w] = pad(x[n, c, h + r - 3, w + s - 3], 0) * f[c, 0, r, s]
    }
    small_conv(x: f32, Ix4; f: f32, Ix4) {
        [n, k, h, w] = pad(x[n, c, h + r - 1, w + s - 1], 0) * f[k, c, r, s]
    }
    hamming(a: i64, Ix2; b: i64, Ix2) { [i, j] = sum[k](count_ones(a[i, k] ^ b[j, k])) }
    walks(a: i32, Ix2) { [i, j] = a[i, k] * a[k, j] }
    shortest_step(d: i32, Ix2) [let k = 7;] { [i, j] = min(d[i, j], d[i, {k}] + d[{k}, j]) }
    sparse_product(value: f32, Ix1; row: i64, Ix1; column: i64, Ix1; x: f32, Ix1) {
        <i = {x.len()}> let mut y[i] = 0.0; y[row[p]] += value[p] * x[column[p]]; y
    }
    messages(x: f32, Ix2; source: i64, Ix1; target: i64, Ix1) {
        <i = {x.nrows()}, c = {x.ncols()}>
        let mut y[i, c] = 0.0; y[target[e], c] += x[source[e], c]; y
    }
    segment_max(least: f32, Ix1; bin: i64, Ix1; x: f32, Ix1) {
        let mut best[b] = least[b]; best[bin[n]] max= x[n]; best
    }
    experts(x: f32, Ix2; w: f32, Ix3; chosen: i64, Ix1) { [t, o] = x[t, i] * w[chosen[t], i, o] }
    top_ten(x: f32, Ix2) { <k = 10> [i, k] = top[j -> k](x[i, j]) }
    sort_rows(x: f32, Ix2) { [i, j] = sort[j](x[i, j]) }
    correlate(a: Complex32, Ix1; b: Complex32, Ix1; c: Complex32, Ix1) { [i] = a[i] * conj(b[i]) + c[i] }
    mix_down(z: Complex32, Ix1; phase: f32, Ix1) { [i] = z[i] * exp(complex(0, phase[i])) }
    magnitude(z: Complex32, Ix1) { [i] = abs(z[i]) }
    gates(a: Complex32, Ix3; b: Complex32, Ix3) { [n, i, j] = a[n, i, k] * b[n, k, j] }
    black_scholes(spot: f64, Ix1; strike: f64, Ix1; years: f64, Ix1) {
        let spread[i] = 0.3 * sqrt(years[i]);
        let d[i] = (ln(spot[i] / strike[i]) + 0.095 * years[i]) / spread[i];
        [i] = spot[i] * (0.5 + 0.5 * erf(d[i] / sqrt(2)))
            - strike[i] * exp(-0.05 * years[i]) * (0.5 + 0.5 * erf((d[i] - spread[i]) / sqrt(2)))
    }
    covariance(c: f32, Ix2) { [i, j] = c[n, i] * c[n, j] }
    volatility(x: f32, Ix2) { [i] = std[t](x[i, t]) }
    drawdown(x: f32, Ix2) { [i] = max[t](1 - x[i, t] / cummax[t](x[i, t])) }
    hash(x: i64, Ix1) {
        let y[i] = (x[i] ^ (x[i] >> 30)) * 0x3f58_476d_1ce4_e5b9;
        [i] = y[i] ^ (y[i] >> 27)
    }
    rotate(m: f32, Ix3; v: f32, Ix2) { [n, i] = m[n, i, j] * v[n, j] }
    biharmonic(x: f32, Ix2) {
        let y[i, j] = x[i, j + 1] + x[i + 2, j + 1] + x[i + 1, j] + x[i + 1, j + 2] - 4 * x[i + 1, j + 1];
        [i, j] = y[i, j + 1] + y[i + 2, j + 1] + y[i + 1, j] + y[i + 1, j + 2] - 4 * y[i + 1, j + 1]
    }
    life(x: u8, Ix2) {
        <p = 3, q = 3>
        let near[i, j] = sum[p, q](x[wrap(i + p - 1), wrap(j + q - 1)]);
        [i, j] = (near[i, j] == 3 || near[i, j] == 4 && x[i, j] == 1) as u8
    }
    triangle(a: f32, Ix2; b: f32, Ix2) { [i, j] = sum[k](if k > i { a[k, i] * b[k, j] } else { 0 }) }
    band(q: f32, Ix2; k: f32, Ix2; v: f32, Ix2) {
        let s[i, j] = if j <= i && j > i - 128 { q[i, d] * k[j, d] } else { 0 };
        [i, d] = s[i, j] * v[j, d]
    }
    great_circle(a: f32, Ix2; b: f32, Ix2) {
        [i, j] = sqrt(
            square(sin((a[i, 0] - b[j, 0]) / 2))
                + cos(a[i, 0]) * cos(b[j, 0]) * square(sin((a[i, 1] - b[j, 1]) / 2))
        )
    }
}
