//! Every rule of differentiation, at tiny, huge, zero and infinite arguments, and terms of weight 0.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, SQRT_2};

use indicial::tensor;
use ndarray::{Array1, Array2, Array3};

use crate::support::*;

const INFINITY: f64 = f64::INFINITY;

/// Arguments of both signs for `f32`. Their squares and cubes are exact enough in `f64`.
fn arguments() -> Vec<f32> {
    let sizes = [0.0, 1e-37, 1e-30, 1e-20, 1e-9, 0.3, 1.0, 3.0, 12.0, 1e9, 1e20, 1e30, 3e38];
    sizes.into_iter().chain([f32::INFINITY]).flat_map(|size| [size, -size]).collect()
}

/// Lists each slope that is not the `wanted` one, as `f32` holds that. A NaN wants nothing.
fn mistakes(name: &str, at: &[String], found: &[f32], wanted: &[f64]) -> Vec<String> {
    let is_wrong = |found: f32, wanted: f64| {
        let error = (f64::from(found) - wanted).abs();
        let is_near = wanted.is_finite() && error <= 3e-5 * wanted.abs() + 1e-37;
        !(wanted.is_nan() || found == wanted as f32 || is_near)
    };
    let all = at.iter().zip(found).zip(wanted);
    all.filter(|((_, found), wanted)| is_wrong(**found, **wanted))
        .map(|((at, found), wanted)| format!("{name} at {at} is {found:e}, not {wanted:e}"))
        .collect()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// A gate's slope is 0 or 1 far out, where its formula has no value; the manual says how far.
fn gate(x: f64, limit: f64, slope: f64) -> f64 {
    if x.abs() > limit { f64::from(u8::from(x > 0.0)) } else { slope }
}

fn positive(x: f64, slope: f64) -> f64 {
    if x.is_sign_positive() { slope } else { f64::NAN }
}

#[test]
fn functions_of_one_argument() {
    let x = arguments();
    let at: Vec<_> = x.iter().map(|x| format!("{x:e}")).collect();
    let mut wrong = Vec::new();
    macro_rules! rules {
        ($($function:ident: $slope:expr;)*) => {$(
            let found = tensor!(let loss = sum[i]($function(x[i])); grad(loss, x));
            let wanted: Vec<f64> = x.iter().map(|&x| f64::from(x)).map($slope).collect();
            wrong.extend(mistakes(stringify!($function), &at, &found.to_vec(), &wanted));
        )*};
    }
    rules! {
        abs: |x| if x == 0.0 { 0.0 } else { x.signum() };
        sqrt: |x| positive(x, 0.5 / x.sqrt());
        rsqrt: |x| positive(x, -0.5 * x.powf(-1.5));
        square: |x| 2.0 * x;
        recip: |x| -1.0 / (x * x);
        exp: f64::exp;
        exp2: |x| LN_2 * x.exp2();
        exp_m1: f64::exp;
        ln: |x| positive(x, 1.0 / x);
        log2: |x| positive(x, 1.0 / (x * LN_2));
        log10: |x| positive(x, 1.0 / (x * LN_10));
        ln_1p: |x| positive(1.0 + x, 1.0 / (1.0 + x));
        sin: f64::cos;
        cos: |x| -x.sin();
        tan: |x| x.cos().powi(-2);
        asin: |x| 1.0 / (1.0 - x * x).sqrt();
        acos: |x| -1.0 / (1.0 - x * x).sqrt();
        atan: |x| 1.0 / (1.0 + x * x);
        sinh: f64::cosh;
        cosh: f64::sinh;
        tanh: |x| x.cosh().powi(-2);
        erf: |x| FRAC_2_SQRT_PI * (-x * x).exp();
        erfc: |x| -FRAC_2_SQRT_PI * (-x * x).exp();
        cbrt: |x| x.cbrt().powi(-2) / 3.0;
        trunc: |_| 0.0;
        arg: |_| 0.0;
        relu: |x| f64::from(u8::from(x > 0.0));
        sigmoid: |x| sigmoid(x) * sigmoid(-x);
        softplus: sigmoid;
        silu: |x| gate(x, 54.0, sigmoid(x) * (1.0 + x * sigmoid(-x)));
        gelu: |x| {
            let density = (-0.5 * x * x).exp() * FRAC_2_SQRT_PI / (2.0 * SQRT_2);
            gate(x, 10.0, 0.5 * libm::erfc(-x / SQRT_2) + x * density)
        };
        gelu_tanh: |x| {
            let (linear, cubic) = (FRAC_2_SQRT_PI * SQRT_2 * x, 0.044715 * x * x);
            let u = linear * (1.0 + cubic);
            gate(x, 8.5, sigmoid(u) * (1.0 + linear * (1.0 + 3.0 * cubic) * sigmoid(-u)))
        };
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// `factor * power`, where a power that is 0 wins over an infinite factor.
fn dominated(factor: f64, power: f64) -> f64 {
    if power == 0.0 { 0.0 } else { factor * power }
}

#[test]
fn functions_of_two_arguments() {
    let pairs = arguments().into_iter().flat_map(|a| arguments().into_iter().map(move |b| (a, b)));
    let (a, b): (Vec<f32>, Vec<f32>) = pairs.unzip();
    let at: Vec<_> = a.iter().zip(&b).map(|(a, b)| format!("({a:e}, {b:e})")).collect();
    let mut wrong = Vec::new();
    macro_rules! rules {
        ($a:ident, $b:ident: $($name:literal, $value:expr, $slopes:expr;)*) => {$(
            let found = tensor!(let loss = sum[i]($value); (grad(loss, $a), grad(loss, $b)));
            let slopes: fn(f64, f64) -> (f64, f64) = $slopes;
            let wanted = a.iter().zip(&b).map(|(&a, &b)| slopes(a.into(), b.into()));
            let wanted: (Vec<_>, Vec<_>) = wanted.unzip();
            wrong.extend(mistakes(concat!($name, " by a"), &at, &found.0.to_vec(), &wanted.0));
            wrong.extend(mistakes(concat!($name, " by b"), &at, &found.1.to_vec(), &wanted.1));
        )*};
    }
    rules! {
        a, b:
        "a * b", a[i] * b[i], |a, b| (b, a);
        "a / b", a[i] / b[i], |a, b| (1.0 / b, -a / (b * b));
        "a % b", a[i] % b[i], |a, b| (1.0, if a.is_finite() && b != 0.0 { -(a / b).trunc() } else { f64::NAN });
        "atan2", atan2(a[i], b[i]), |a, b| match a * a + b * b {
            0.0 | INFINITY => (0.0, 0.0),
            norm => (b / norm, -a / norm),
        };
        "hypot", hypot(a[i], b[i]), |a, b| {
            let [a, b] = [a, b].map(|side| side.clamp(-1e150, 1e150));
            if a == 0.0 && b == 0.0 { (0.0, 0.0) } else { (a / a.hypot(b), b / a.hypot(b)) }
        };
        "pow", pow(a[i], b[i]), |a, b| {
            // Below 0 the power is smooth only in the base, and where `f32` overflows, so may its slopes.
            let (power, is_odd) = (a.powf(b), b % 2.0 != 0.0 && b.is_finite());
            let lowered = a.abs().powf(b - 1.0) * if a < 0.0 && !is_odd { -1.0 } else { 1.0 };
            let is_held = |x: f64| x == 0.0 || x.is_infinite() || (x as f32).is_normal();
            let by_a = match () {
                () if b == 0.0 => 0.0,
                () if power.is_nan() || a.is_sign_negative() && (b.fract() != 0.0 || a == 0.0) => f64::NAN,
                () if is_held(lowered) => dominated(b, lowered),
                () => f64::NAN,
            };
            let by_b = match () {
                () if a == 0.0 && b == 0.0 => 0.0,
                () if a.is_sign_positive() && is_held(power) => dominated(a.ln(), power),
                () => f64::NAN,
            };
            (by_a, by_b)
        };
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_angle_of_a_tiny_or_huge_point() {
    each!(T in [f32, half::bf16] {
        let x = [1e-30, 0.0, 1e30].map(|x| tensor!([] = (x as f64) as T).item());
        let y = x;
        let by_x = tensor!(let loss = sum[i](atan2(y[i], x[i])); grad(loss, x)).to_vec();
        let scaled = [f64::from(by_x[0]) * 1e-30, by_x[1].into(), f64::from(by_x[2]) * 1e30];
        assert_near(&scaled, &[-0.5, 0.0, -0.5], 1e-2);
    });
    let (x, y) = ([1e-200_f64, 1e200], [1e-200, 1e200]);
    let by_x = tensor!(let loss = sum[i](atan2(y[i], x[i])); grad(loss, x));
    assert_near(&[by_x[[0]] * 1e-200, by_x[[1]] * 1e200], &[-0.5; 2], 1e-15);
}

#[test]
fn a_product_that_overflows_or_vanishes_has_finite_slopes() {
    let rows = [
        [1e-30, -1e-30, 2.0],
        [1e30, 1e30, -1e-3],
        [f32::INFINITY, -2.0, 3.0],
        [1e30, 1e30, 0.0],
        [1e-30, 1e-30, 1e30],
    ];
    let at: Vec<_> = (0..15).map(|n| format!("factor {} of {:?}", n % 3, rows[n / 3])).collect();
    let other = |row: usize, n: usize| f64::from(rows[row][n % 3]);
    let wanted = table(5, 3, |row, n| other(row, n + 1) * other(row, n + 2));
    let reduced = tensor!(let loss = sum[r](prod[n](rows[r, n])); grad(loss, rows));
    let written = tensor! {
        <r = 5>
        let mut product[r] = 1.0;
        product[r + 0 * n] *= rows[r, n];
        let loss = sum[r](product[r]);
        grad(loss, rows)
    };
    let wrong = [("prod", reduced), ("*=", written)]
        .map(|(name, found)| mistakes(name, &at, &found.to_vec(), &wanted));
    assert_eq!(wrong.concat(), [""; 0]);
}

#[test]
fn a_row_of_no_weight_has_no_gradient() {
    each!(T in floats {
        for x in layouts(2, 2, |i, _| tensor!([] = (if {i} == 0 { 0 } else { -INF }) as T).item()) {
            let nested = tensor!(let loss = logsumexp[i](logsumexp[j](x[i, j])); grad(loss, x));
            assert_near(&nested.to_vec(), &[0.5, 0.5, 0.0, 0.0], 0.0);
            let summed = tensor!(let loss = sum[i](logsumexp[j](x[i, j])); grad(loss, x));
            assert_near(&summed.to_vec(), &[0.5, 0.5, 0.0, 0.0], 0.0);
        }
    });
}

#[test]
fn a_value_that_the_loss_passes_over_has_no_gradient() {
    let (x, ids) = ([0.0_f32, 4.0], [1]);
    let found = [
        tensor!(let y[i] = sqrt(x[i]); let loss = y[1]; grad(loss, x)),
        tensor!(let y[i] = sqrt(x[i]); let loss = sum[i](y[i + 1]); grad(loss, x)),
        tensor!(let y[i] = sqrt(x[i]); let loss = sum[n](y[ids[n]]); grad(loss, x)),
        tensor!(let loss = max[i](sqrt(x[i])); grad(loss, x)),
        tensor!(let loss = sum[i](max(sqrt(x[i]), 1)); grad(loss, x)),
        tensor!(let loss = sum[i](relu(ln(x[i]))); grad(loss, x)),
    ];
    assert_eq!(found.map(|by_x| by_x.to_vec()), [[0.0, 0.25]; 6]);

    let (rows, w) = ([[1.0_f32, 2.0], [f32::NAN, 0.0]], [[1.0_f32; 2]; 2]);
    let by_w =
        tensor!(let z[n, c] = rows[n, i] * w[i, c]; let loss = sum[c](z[0, c]); grad(loss, w));
    assert_eq!(by_w.to_vec(), [1.0, 1.0, 2.0, 2.0]);
}

#[test]
fn a_window_has_only_the_terms_that_exist() {
    each!(T in floats {
        let of = |value: f64| tensor!([] = value as T).item();
        for taps in [3, 9] {
            let w = Array1::from_shape_fn(taps, |k| of(if k == 1 { INFINITY } else { 1.0 }));
            for x in strides(40, |_| of(1.0)) {
                let by_x = tensor!(let loss = sum[i](x[i + k] * w[k]); grad(loss, x)).to_vec();
                assert_near(&[by_x[0], by_x[1], by_x[39]], &[1.0, INFINITY, 1.0], 0.0);
            }
        }
        let (x, w) = (vec![of(1.0); 41], [of(1.0); 3]);
        let g = Array1::from_shape_fn(20, |i| of(if i == 10 { f64::NAN } else { 1.0 }));
        let by_x = tensor!(let loss = x[2 * i + k] * w[k] * g[i]; grad(loss, x));
        assert_eq!(tensor!([i] = is_nan(by_x[i])).nonzero().to_vec(), [20, 21, 22]);
    });
}

#[test]
fn a_blocked_convolution_has_only_the_terms_that_exist() {
    let (x, mut w) = (Array2::<f32>::ones((24, 201)), Array3::<f32>::ones((32, 24, 3)));
    let mut g = Array2::<f32>::ones((32, 100));
    (g[[5, 10]], w[[7, 2, 2]]) = (f32::NAN, f32::INFINITY);
    let by_x = tensor!(let loss = x[c, 2 * i + k] * w[o, c, k] * g[o, i]; grad(loss, x));
    let wanted = table(24, 201, |c, at| match at {
        20..=22 => f64::NAN,
        2.. if c == 2 && at % 2 == 0 => INFINITY,
        1..200 if at % 2 == 0 => 64.0,
        _ => 32.0,
    });
    assert_near(&by_x.to_vec(), &wanted, 0.0);
}

#[test]
fn an_eighth_derivative() {
    let x = 0.0_f64;
    let eighth = tensor! {
        let y = 1 / (1 + x * x);
        grad(grad(grad(grad(grad(grad(grad(grad(y, x), x), x), x), x), x), x), x)
    };
    assert_eq!(eighth.item(), 40_320.0);
}
