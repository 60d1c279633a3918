//! Products of 16, 8 and 4 bits, at sizes that fill a matrix unit's tiles and leave edges on every side.

use indicial::{bf16, explain, f16, tensor};
use ndarray::{Array2, Array3, s};

const SHAPES: [[usize; 3]; 4] = [[67, 211, 83], [1, 515, 70], [6, 256, 37], [52, 2115, 32]];

fn matrix<T>(shape: [usize; 2], element: impl Fn(u8) -> T) -> Array2<T> {
    let mut random = fastrand::Rng::with_seed(shape[0] as u64);
    Array2::from_shape_fn(shape, |_| element(random.u8(..)))
}

macro_rules! check {
    ($of_x:expr, $of_w:expr, $Total:ty) => {
        for [rows, depth, columns] in SHAPES {
            // Starting at the second element leaves the words unaligned.
            let (x, w) = (matrix([rows, depth + 1], $of_x), matrix([columns, depth + 1], $of_w));
            let (x, w) = (x.slice(s![.., 1..]), w.slice(s![.., 1..]));
            let (wide_x, wide_w) = (x.mapv(f64::from), w.mapv(f64::from));
            let wanted: Vec<f64> = tensor!([t, o] = wide_x[t, i] * wide_w[o, i]).to_vec();
            for w in [w.view(), w.t().as_standard_layout().t()] {
                let found = tensor!([t, o] = x[t, i] as $Total * w[o, i] as $Total).to_vec();
                assert!(found.into_iter().map(f64::from).eq(wanted.iter().copied()), "{rows} {depth} {columns}");
            }
        }
    };
}

#[test]
fn products_of_bytes_are_exact() {
    check!(|byte| byte as i8, |byte| byte as i8, i32);
    check!(|byte| byte, |byte| byte as i8, i32);
    check!(|_| i8::MIN, |_| i8::MIN, i32);
    check!(|_| u8::MAX, |_| u8::MAX, i32);
}

#[test]
fn products_of_halves_are_summed_in_f32() {
    let half = |byte: u8| bf16::from_f32(f32::from(byte % 64) - 30.0);
    check!(half, half, f32);
}

#[test]
fn a_factor_in_f32_is_not_narrowed_to_meet_one_in_bf16() {
    let x = Array2::from_elem([60, 128], 1.0 + 2f32.powi(-12));
    let w = Array2::from_elem([64, 128], bf16::ONE);
    assert_eq!(tensor!([t, o] = x[t, i] * w[o, i] as f32).to_vec(), [128.0 * x[[0, 0]]; 60 * 64]);
}

#[test]
fn a_block_is_summed_as_integers_before_it_is_scaled() {
    // Each block's products cancel, but those of its words do not.
    let w = Array3::from_shape_fn([64, 18, 32], |(_, _, r)| [127_i8, 3, -65, -65][r / 8]);
    let scale = Array2::from_elem([64, 18], f16::from_f32(0.1));
    for rows in [1, 3, 20] {
        let (x, step) =
            (Array3::from_elem([rows, 18, 32], 101_i8), Array2::from_elem([rows, 18], 0.7_f32));
        let y = tensor!([t, o] = sum[g](scale[o, g] as f32 * step[t, g] * (w[o, g, r] as i32 * x[t, g, r] as i32) as f32));
        assert_eq!(y.to_vec(), vec![0.0; rows * 64]);
    }
}

#[test]
fn a_quantised_matrix_is_never_stored_unpacked() {
    let (w, scale) = (Array2::<u8>::zeros([4096, 2048]), Array2::<f16>::default([4096, 128]));
    for rows in [1, 12, 300] {
        let x = Array2::<f32>::zeros([rows, 4096]);
        let plan = explain!([t, o] = sum[k](x[t, k] * ((w[o, k / 2] >> 4 * (k % 2) & 15) as f32 - 8) * scale[o, k / 32] as f32));
        assert!(
            plan.scratch_bytes() < 4096 * 4096 * 4 / 8 * rayon::current_num_threads(),
            "{plan}"
        );
    }
}

/// A script that runs the tests above on an emulator or a model says which instructions they should reach.
#[test]
#[ignore = "reads $INDICIAL_EXPECTED"]
fn the_plans_name_the_expected_instructions() {
    let (x, y) = (Array2::<i8>::zeros([96, 256]), Array2::<bf16>::default([96, 256]));
    let (w, v) = (x.clone(), y.clone());
    let bytes = explain!([t, o] = x[t, i] as i32 * w[o, i] as i32);
    let plans = format!("{bytes}\n{}", explain!([t, o] = y[t, i] * v[o, i]));
    for name in std::env::var("INDICIAL_EXPECTED").unwrap().split(',') {
        assert!(plans.contains(name), "{plans}");
    }
}
