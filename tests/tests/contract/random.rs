//! `uniform` and `normal`.

use half::{bf16, f16};
use indicial::{ElementType, tensor};
use indicial_oracle::random::{Distribution, draw};

use crate::support::{assert_near, each, in_pool};

/// Users' results depend on these, so they may never change.
#[test]
fn the_stream_is_the_one_that_was_released() {
    let found = tensor!(<i = 3> [i] = uniform(42, i) as f64).to_vec();
    assert_eq!(
        found,
        [0.868_512_788_847_262_6, 0.131_768_139_723_744_46, 0.048_660_714_235_623_46]
    );
    let found = tensor!(<i = 3> [i] = normal(42, i) as f64).to_vec();
    assert_near(
        &found,
        &[0.595_724_617_361_011_6, 0.795_420_522_963_851_8, -1.341_526_256_117_953_3],
        1e-14,
    );
}

#[test]
fn uniform_rounds_down_to_each_type() {
    let wanted = |element| {
        (0..20_000).map(move |n| draw(Distribution::Uniform, &[7, n / 200, n % 200], element))
    };
    each!(T in [f32, f64, f16, bf16] {
        let (mut found, element) = (vec![[T::default(); 200]; 100], indicial::AnyTensor::from(tensor!([] = 0 as T)).element_type());
        tensor!(found[i, j] = uniform(7, i, j););
        assert_near(&found.concat(), &wanted(element).collect::<Vec<_>>(), 0.0);
        assert!(wanted(element).zip(wanted(ElementType::F64)).all(|(own, exact)| own <= exact && own < 1.0));
    });
}

#[test]
fn only_the_values_of_the_arguments_matter() {
    let wanted = tensor!(<i = 70_000> [i] = uniform(-3, i)).to_vec();
    let (narrow, wide) = (-3_i8, 3_u64.wrapping_neg());
    assert_eq!(tensor!(<i = 70_000> [i] = uniform(narrow, i as u32)).to_vec(), wanted);
    assert_eq!(in_pool(3, || tensor!(<i = 70_000> [i] = uniform(wide, i)).to_vec()), wanted);
    assert_eq!(tensor!([] = uniform(18_446_744_073_709_551_613, 5)).item(), wanted[5]);
}

#[test]
fn the_moments_are_right_and_streams_are_independent() {
    let moments = tensor! {
        <i = 200_000>
        let u[i] = uniform(1, i) - 0.5;
        let z[i] = normal(1, i);
        [m] = cat[m](
            mean[i](u[i]), 12 * var[i](u[i]), mean[i](z[i]), var[i](z[i]), mean[i](powi(z[i], 4)) / 3,
            mean[i](u[i] * abs(z[i])), mean[i](z[i] * normal(2, i)), mean[i](z[i] * normal(1, i + 1))
        )
    };
    assert_near(&moments.to_vec(), &[0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0], 0.02);
}

#[test]
fn a_dropout_mask_is_the_same_in_its_gradient() {
    let (x, seed, rate) = ([1.0_f32; 64], 9_usize, 0.5);
    let (y, slope) = tensor! {
        let y[i] = if uniform(seed, i) < rate { 0 } else { 2 * x[i] };
        let loss = sum[i](y[i]);
        (y, grad(loss, x))
    };
    assert_eq!(y.to_vec(), slope.to_vec());
    assert!(y.to_vec().contains(&0.0) && y.to_vec().contains(&2.0));
}

#[test]
fn noise_is_real_beside_a_complex_number() {
    let z = [num_complex::Complex64::I];
    let found = tensor!([i] = z[i] + normal(3, i)).to_vec();
    assert_near(
        &[found[0].re, found[0].im],
        &[draw(Distribution::Normal, &[3, 0], ElementType::F64), 1.0],
        1e-14,
    );
}
