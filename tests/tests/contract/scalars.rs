//! Literals, operators, functions and Rust callbacks.

use half::f16;
use indicial::tensor;
use num_complex::Complex;

use crate::support::*;

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

#[test]
fn literals_take_the_type_of_what_they_meet() {
    let (wide, huge, narrow) = ([1.0_f64], [0_u64], [f16::ONE]);
    assert_eq!(tensor!([i] = wide[i] * 0.1).to_vec(), [0.1]);
    assert_eq!(tensor!([i] = wide[i] * PI / 2).to_vec(), [std::f64::consts::FRAC_PI_2]);
    assert_eq!(tensor!([i] = huge[i] + 18446744073709551615).to_vec(), [u64::MAX]);
    assert_eq!(tensor!([i] = narrow[i] - INF).to_vec(), [f16::NEG_INFINITY]);
    assert_eq!(tensor!([] = 1 / 2.0).item(), 0.5_f32);
    assert_eq!(tensor!([] = PI).item(), std::f32::consts::PI);
    assert_eq!(tensor!([] = 2 + 3 * 4).item(), 14_i64);
    assert_eq!(tensor!(<i = 3> [i] = i - len(i)).to_vec(), [-3_i64, -2, -1]);
}

#[test]
fn comparisons_and_logic_follow_rust() {
    let (x, y) = ([1.0, 2.0, 3.0, NAN], 2.0);
    let (t, f) = (true, false);
    assert_eq!(tensor!([i] = x[i] < y).to_vec(), [t, f, f, f]);
    assert_eq!(tensor!([i] = x[i] <= y).to_vec(), [t, t, f, f]);
    assert_eq!(tensor!([i] = x[i] > y).to_vec(), [f, f, t, f]);
    assert_eq!(tensor!([i] = x[i] >= y).to_vec(), [f, t, t, f]);
    assert_eq!(tensor!([i] = x[i] == x[i]).to_vec(), [t, t, t, f]);
    assert_eq!(tensor!([i] = x[i] != y).to_vec(), [t, f, t, t]);
    assert_eq!(tensor!([i] = !(x[i] < y)).to_vec(), [f, t, t, t]);
    assert_eq!(tensor!([i] = i == 0 || x[i] > y && t).to_vec(), [t, f, t, f]);
    let chosen = tensor!(
        [i] = if x[i] < y {
            -1
        } else if x[i] > y {
            1
        } else {
            0
        }
    );
    assert_eq!(chosen.to_vec(), [-1_i64, 0, 1, 0]);
}

#[test]
fn integer_arithmetic_wraps_at_every_step() {
    each!(T in integers {
        let x = [T::MIN, T::MAX, 0, 7, (0 as T).wrapping_sub(7), T::MAX / 2 + 1];
        let y = [1, 2, (0 as T).wrapping_sub(1), (0 as T).wrapping_sub(2), T::MAX];
        let wanted = |f: fn(T, T) -> T| table(6, 5, |i, j| f(x[i], y[j]));
        let (quotient, rest, mixed, less) = tensor! {
            let quotient[i, j] = x[i] / y[j];
            let rest[i, j] = x[i] % y[j];
            let mixed[i, j] = max(x[i] * y[j], x[i] - y[j]) / 3;
            let less[i, j] = x[i] + y[j] < x[i];
            (quotient, rest, mixed, less)
        };
        assert_eq!(quotient.to_vec(), wanted(T::wrapping_div));
        assert_eq!(rest.to_vec(), wanted(T::wrapping_rem));
        assert_eq!(mixed.to_vec(), wanted(|x, y| x.wrapping_mul(y).max(x.wrapping_sub(y)) / 3));
        assert_eq!(less.to_vec(), table(6, 5, |i, j| x[i].wrapping_add(y[j]) < x[i]));
    });
    each!(T in [i8, i16, i32, i64] {
        let x = [T::MIN, -3, 0, 2];
        assert_eq!(tensor!([i] = abs(x[i])).to_vec(), [T::MIN, 3, 0, 2]);
        assert_eq!(tensor!([i] = sign(-x[i])).to_vec(), [-1, 1, 0, -1]);
        assert_eq!(tensor!([i] = square(x[i]) + relu(x[i])).to_vec(), [0, 9, 0, 6]);
    });
}

#[test]
fn functions_agree_with_their_definitions() {
    const X: [f64; 13] = [-INF, -7.5, -2.5, -1.0, -0.5, 0.0, 0.25, 0.5, 1.0, 1.5, 9.0, INF, NAN];
    let (wide, narrow) = (X, X.map(|x| x as f32));
    macro_rules! check {
        ($($name:ident)+) => { check!($($name => f64::$name),+) };
        ($($name:ident => $definition:expr),+ $(,)?) => {$(
            println!(stringify!($name));
            let wanted = X.map($definition);
            assert_near(&tensor!([i] = $name(wide[i])).to_vec(), &wanted, 1e-14);
            assert_near(&tensor!([i] = narrow[i].$name()).to_vec(), &wanted, 1e-6);
        )+};
    }
    check!(abs sqrt recip exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan);
    check!(sinh cosh tanh floor ceil round);
    check! {
        sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
        rsqrt => |x| 1.0 / x.sqrt(),
        square => |x| x * x,
        erf => libm::erf,
        relu => |x| if x < 0.0 { 0.0 } else { x },
        sigmoid => |x| 1.0 / (1.0 + (-x).exp()),
        softplus => |x| x.exp().ln_1p(),
    }
    assert_eq!(tensor!([i] = is_nan(wide[i])).to_vec(), X.map(f64::is_nan));
    assert_eq!(tensor!([i] = narrow[i].is_finite()).to_vec(), X.map(f64::is_finite));

    let pairs = |f: fn(f64, f64) -> f64| table(13, 13, |i, j| f(X[i], X[j]));
    assert_near(&tensor!([i, j] = pow(wide[i], wide[j])).to_vec(), &pairs(f64::powf), 1e-13);
    assert_near(&tensor!([i, j] = narrow[i].pow(narrow[j])).to_vec(), &pairs(f64::powf), 1e-6);
    assert_near(&tensor!([i, j] = atan2(wide[i], wide[j])).to_vec(), &pairs(f64::atan2), 1e-14);
    assert_near(&tensor!([i, j] = narrow[i] % narrow[j]).to_vec(), &pairs(|x, y| x % y), 0.0);
}

#[test]
fn the_two_gelus_differ() {
    let x = [-2.0_f64, -0.5, 0.0, 1.0, 3.0];
    let exact = x.map(|x| x / 2.0 * (1.0 + libm::erf(x / 2_f64.sqrt())));
    let scale = std::f64::consts::FRAC_2_PI.sqrt();
    let rough = x.map(|x| x / 2.0 * (1.0 + (scale * (x + 0.044715 * x.powi(3))).tanh()));
    assert_near(&tensor!([i] = gelu(x[i])).to_vec(), &exact, 1e-14);
    assert_near(&tensor!([i] = gelu_tanh(x[i])).to_vec(), &rough, 1e-14);
}

#[test]
fn max_min_and_clamp_propagate_nan() {
    each!(T in floats {
        let (x, y) = ([T::NAN, T::of(1), T::of(5)], [T::of(2), T::NAN, T::of(4)]);
        assert_near(&tensor!([i] = max(x[i], y[i])).to_vec(), &[NAN, NAN, 5.0], 0.0);
        assert_near(&tensor!([i] = x[i].min(y[i])).to_vec(), &[NAN, NAN, 4.0], 0.0);
        assert_near(&tensor!([i] = clamp(x[i], 2, 3)).to_vec(), &[NAN, 2.0, 3.0], 0.0);
    });
}

#[test]
fn complex_parts_are_real() {
    each!(T in [f32, f64] {
        let (x, y): ([T; 1], [T; 1]) = ([3.0], [4.0]);
        let z = tensor!([i] = complex(x[i], y[i]));
        assert_eq!(tensor!([i] = abs(z[i]) + 10 * re(z[i]) + 100 * z[i].im()).to_vec(), [435.0]);
        assert_eq!(tensor!([i] = 2 * conj(z[i]) - 1).to_vec(), [Complex::new(5.0, -8.0)]);
        let ratio = tensor!([] = z[0] / conj(z[0])).item();
        assert_near(&[ratio.re, ratio.im], &[-0.28, 0.96], 1e-6);
    });
}

#[test]
fn a_local_is_rounded_to_its_type_for_every_reader() {
    let x = [f16::from_f32(2048.0); 20];
    let y = tensor!(let t[i] = x[i] + 1; [i] = t[i] as f32 + (t[i] - x[i]) as f32);
    assert_eq!(y.to_vec(), [2048.0; 20]);
    // The exact square is 1 + 2^-12 + 2^-26, whose last term only a fused multiply-add would keep.
    let (x, rounded) = ([1.0 + 1.0 / 8192.0_f32; 20], 1.0 + 1.0 / 4096.0_f32);
    assert_eq!(tensor!(let t[i] = x[i] * x[i]; [i] = t[i] - rounded).to_vec(), [0.0; 20]);
}

#[test]
fn a_branch_not_taken_leaves_no_trace() {
    let x = [4.0, -1.0, 0.0, 1.0];
    assert_eq!(tensor!([] = sum[i](if x[i] > 0 { 1 / sqrt(x[i]) } else { 0 })).item(), 1.5_f64);
}

#[test]
fn rust_functions_are_called_per_element() {
    let (offset, x) = (100, wholes::<u32>(0..THREADED));
    let add = |x: u32, i: i64| i64::from(x) + i + offset;
    let y = in_pool(3, || tensor!([i] = { add }(x[i], i)));
    assert!(y.to_vec() == wholes::<i64>((0..THREADED).map(|i| 2 * i + 100)));
    let x = [1_u8, 3, 255];
    assert_eq!(tensor!([] = sum[i]({ u8::count_ones }(x[i]))).item(), 11);
    let halve = |x: u8| f16::from(x) / f16::from(2_u8);
    assert_eq!(tensor!([i] = { halve }(x[i]) as f32).to_vec(), [0.5, 1.5, 127.5]);
}

#[test]
fn a_sum_reads_a_local_product_as_rounded() {
    // Sums of the rounded squares are exact, so only an unrounded square leaves a rest.
    for n in [2, 4, 64, 1000] {
        let x = vec![1.0 + 1.0 / 8192.0_f32; n];
        let y: Vec<_> = (0..n).map(|i| if i < n / 2 { x[i] } else { -x[i] }).collect();
        assert_eq!(tensor!(let t[i] = x[i] * y[i]; [] = sum[i](t[i])).item(), 0.0, "{n}");
        let (ones, rows) = ([1.0_f32; 5], Matrix::from_fn([n, 40], |[i, _]| y[i]));
        let sums = tensor!(let t[i, j] = x[i] * rows[i, j]; [j] = sum[i, k](t[i, j] * ones[k]));
        assert_eq!(sums.to_vec(), [0.0; 40], "{n}");
    }
}

#[test]
fn identities_of_real_numbers_are_not_assumed() {
    let (x, zero) = ([INF, NAN, -0.0], [0.0_f64; 3]);
    assert_near(&tensor!([i] = x[i] * 0).to_vec(), &[NAN, NAN, 0.0], 0.0);
    assert_near(&tensor!([i] = x[i] - x[i]).to_vec(), &[NAN, NAN, 0.0], 0.0);
    assert_near(&tensor!([i] = x[i] / x[i]).to_vec(), &[NAN; 3], 0.0);
    assert_eq!(tensor!([] = 1 / (x[2] + 0)).item(), INF);
    assert_eq!(tensor!([i] = 1 / -zero[i]).to_vec(), [-INF; 3]);
    let x: Vec<_> = (1..100).map(|n| n as f32).collect();
    assert_eq!(tensor!([i] = x[i] / 49).to_vec(), x.iter().map(|x| x / 49.0).collect::<Vec<_>>());
}

#[test]
fn arithmetic_on_indices_follows_rust() {
    macro_rules! check {
        ($i:ident, $j:ident: $($e:expr;)+) => {$(
            let wanted = table(9, 70, |$i, $j| (|$i: i64, $j: i64| $e)($i as i64, $j as i64));
            let found = tensor!(<$i = 9, $j = 70> [$i, $j] = $e).to_vec();
            assert_eq!(found, wanted, "{}", stringify!($e));
        )+};
    }
    check! { i, j:
        (i - j) / 4;
        (i - j) % 4;
        (8 * j - i) / 8;
        (8 * j + i) % 8;
        (j + i) / -3;
        (j - 35) % (i - 10);
        (j - 2 * i).abs().min(9);
        if 3 * j > 7 * i - 20 { i } else { -j };
        if i == j - 61 || !(j != 2 * i && j < 66) { 1 } else { j % 2 };
        ((j + 100 * i) as i8) as i64 / 3;
        ((i - j) as u64 / 2) as i64;
    }
    let wrapped = tensor!(<i = 4> [i] = i * 4611686018427387904 < 0);
    assert_eq!(wrapped.to_vec(), [false, false, true, true]);
}

#[test]
fn integer_powers_wrap_and_refuse_negative_exponents() {
    let (x, e) = ([3_i8, -2, 0, 7], [5_i8, 7, 0, 100]);
    let wanted = [0, 1, 2, 3].map(|i| x[i].wrapping_pow(e[i] as u32));
    assert_eq!(tensor!([i] = pow(x[i], e[i])).to_vec(), wanted);
    assert_fails(indicial::try_tensor!([i] = pow(e[i], x[i])), &["-2"]);
}

#[test]
fn a_rust_function_is_not_called_in_a_branch_not_taken() {
    let x: Vec<i32> = (0..100).map(|i| i % 3).collect();
    let share = |n: i32| 6 / n;
    assert_eq!(
        tensor!(
            [] = sum[i](if x[i] != 0 {
                {
                    share
                }
                (x[i])
            } else {
                0
            })
        )
        .item(),
        33 * 9
    );
}
