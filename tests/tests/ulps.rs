//! Holds each maths function to the error that the manual states for it.
//!
//! The reference uses pairs of `f64`, and sums series until they vanish.

use indicial::{Float, tensor};
use indicial_oracle::precise::{self, Precise};

/// The row of the manual's table that names `function`, as ULPs in `f32` and in `f64`.
fn stated(function: &str) -> [f64; 2] {
    let manual = include_str!("../../runtime/language.md");
    let table = &manual[manual.find("## Accuracy").expect("the manual has the table")..];
    let row =
        table.lines().find(|line| line.starts_with('|') && line.contains(&format!("`{function}`")));
    let cells: Vec<_> =
        row.unwrap_or_else(|| panic!("`{function}` has no row")).split('|').collect();
    [2, 3].map(|cell| cells[cell].trim().parse().unwrap())
}

trait Format: Float + Into<f64> {
    const COLUMN: usize;
    const DIGITS: i32;
    const LEAST_EXPONENT: i32;
    fn of(value: f64) -> Self;
}

impl Format for f32 {
    const COLUMN: usize = 0;
    const DIGITS: i32 = 24;
    const LEAST_EXPONENT: i32 = -149;
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Format for f64 {
    const COLUMN: usize = 1;
    const DIGITS: i32 = 53;
    const LEAST_EXPONENT: i32 = -1074;
    fn of(value: f64) -> Self {
        value
    }
}

/// Special values, every binade, and dense samples where the functions change most.
fn arguments<T: Format>(seed: u64) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut sizes = vec![
        0.0,
        f64::INFINITY,
        f64::NAN,
        0.5,
        1.0,
        2.0,
        10.0,
        88.72,
        89.4,
        709.7,
        710.4,
        f32::MAX.into(),
        f64::MAX,
    ];
    sizes.extend(
        (T::LEAST_EXPONENT..-T::LEAST_EXPONENT)
            .map(|exponent| libm::scalbn(1.0 + random.f64(), exponent)),
    );
    sizes.extend(
        (1..T::DIGITS)
            .flat_map(|bits| [-1.0, 1.0].map(|side| 1.0 + side * libm::scalbn(1.0, -bits))),
    );
    sizes.extend((1..200).map(|turns| f64::from(turns * turns) * std::f64::consts::FRAC_PI_2));
    for reach in [1.0, 2.0, 5.0, 16.0, 40.0, 110.0, 760.0] {
        sizes.extend((0..500).map(|_| reach * random.f64()));
    }
    let mut all: Vec<T> = sizes.into_iter().flat_map(|size| [size, -size]).map(T::of).collect();
    random.shuffle(&mut all);
    all
}

/// Infinities, NaN and the signs of zeros must match.
fn error<T: Format>(actual: T, expected: Precise) -> f64 {
    let (actual, nearest): (f64, f64) = (actual.into(), T::of(expected.rounded()).into());
    if !nearest.is_finite() || !actual.is_finite() || expected.is_zero() {
        return if actual.to_bits() == nearest.to_bits() || actual.is_nan() && nearest.is_nan() {
            0.0
        } else {
            f64::INFINITY
        };
    }
    let exponent = if nearest == 0.0 { i32::MIN } else { libm::ilogb(nearest) + 1 - T::DIGITS };
    (Precise::from(actual) - expected).scaled(-exponent.max(T::LEAST_EXPONENT)).rounded().abs()
}

fn judge<T: Format>(
    function: &str,
    pairs: &[(T, T)],
    actual: &[T],
    reference: impl Fn(f64, f64) -> Precise,
) -> Option<String> {
    let errors = pairs
        .iter()
        .zip(actual)
        .map(|(&(x, y), &actual)| (error(actual, reference(x.into(), y.into())), x, y, actual));
    let (worst, x, y, actual) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{function} {}: {worst:.2}", std::any::type_name::<T>());
    (worst > stated(function)[T::COLUMN])
        .then(|| format!("{function}({x:?}, {y:?}) gave {actual:?}, {worst:.2} ULPs off"))
}

fn every_function_keeps_its_bound<T: Format>() {
    let (x, y) = (arguments::<T>(1), arguments::<T>(2));
    let specials =
        [0.0, -0.0, 1.0, -1.0, 0.5, -3.0, 2.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]
            .map(T::of);
    let crossed = specials.iter().flat_map(|&x| specials.map(|y| (x, y)));
    let pairs: Vec<(T, T)> =
        x.into_iter().zip(y).step_by(indicial_oracle::share()).chain(crossed).collect();
    let (x, y): (Vec<T>, Vec<T>) = pairs.iter().copied().unzip();
    let mut failures = Vec::new();
    macro_rules! check {
        ($($unary:ident)*; $($binary:ident)*) => {
            $(failures.extend(judge(stringify!($unary), &pairs, &tensor!([i] = $unary(x[i])).to_vec(), |x, _| precise::$unary(x)));)*
            $(failures.extend(judge(stringify!($binary), &pairs, &tensor!([i] = $binary(x[i], y[i])).to_vec(), precise::$binary));)*
        };
    }
    check!(sqrt rsqrt recip exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan sinh cosh tanh erf sigmoid silu softplus gelu gelu_tanh floor ceil round trunc erfc cbrt; atan2 pow hypot);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn single_precision() {
    every_function_keeps_its_bound::<f32>();
}

#[test]
fn double_precision() {
    every_function_keeps_its_bound::<f64>();
}

/// Random pairs seldom give a power that is far from 1 and yet finite, where errors are greatest.
#[test]
fn powers_keep_their_bound_across_the_whole_range() {
    fn sweep<T: Format>(reach: f64) {
        let mut random = fastrand::Rng::with_seed(3);
        let pairs = (0..6000 / indicial_oracle::share()).map(|_| {
            let ln = (random.f64() - 0.5) * [1e-4, 0.7, 3.0, 80.0][random.usize(..4)];
            (T::of(ln.exp()), T::of(reach * (2.0 * random.f64() - 1.0) / ln))
        });
        let pairs: Vec<_> = pairs.collect();
        let (x, y): (Vec<T>, Vec<T>) = pairs.iter().copied().unzip();
        assert_eq!(
            judge("pow", &pairs, &tensor!([i] = pow(x[i], y[i])).to_vec(), precise::pow),
            None
        );
    }
    sweep::<f32>(104.0);
    sweep::<f64>(746.0);
}

#[test]
fn logarithms_of_whole_powers_are_whole() {
    let whole: Vec<f64> = (0..=10).map(f64::from).collect();
    let [twos, tens] =
        [2f64, 10.0].map(|base| (0..=10).map(|power| base.powi(power)).collect::<Vec<_>>());
    assert_eq!(tensor!([i] = log2(twos[i])).to_vec(), whole);
    assert_eq!(tensor!([i] = log10(tens[i])).to_vec(), whole);
    assert_eq!(tensor!([i] = log2(twos[i] as f32) as f64).to_vec(), whole);
    assert_eq!(tensor!([i] = log10(tens[i] as f32) as f64).to_vec(), whole);
}
