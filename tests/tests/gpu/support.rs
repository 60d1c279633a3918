//! Inputs and assertions that the topics share.

use indicial::__private::testing::shader::Statement;
use indicial::{Dyn, Element, Error, Gpu, Shape, Tensor};

pub type Vector<T = f32, D = indicial::Cpu> = Tensor<(Dyn,), T, D>;
pub type Matrix<T = f32, D = indicial::Cpu> = Tensor<(Dyn, Dyn), T, D>;
pub type Block<T = f32, D = indicial::Cpu> = Tensor<(Dyn, Dyn, Dyn), T, D>;
pub type Images<T = f32, D = indicial::Cpu> = Tensor<(Dyn, Dyn, Dyn, Dyn), T, D>;

pub fn gpu() -> Gpu {
    Gpu::new().unwrap()
}

/// Multiples of 1/8 from -2 to 2, whose sums and products are mostly exact.
pub fn random<S: Shape>(shape: S::Sizes) -> Tensor<S> {
    let count = shape.as_ref().iter().product();
    let mut random = fastrand::Rng::with_seed(count as u64 + fastrand::u64(..1 << 20));
    Tensor::from_vec(shape, (0..count).map(|_| f32::from(random.i8(-16..=16)) / 8.0).collect())
        .unwrap()
}

/// Runs a block on the CPU and on a device, requires equal results within a relative tolerance,
/// and gives the device's plan: `same!(gpu, 1e-5, [x, w], [i] = x[j] * w[j, i])`.
macro_rules! same {
    ($gpu:expr, $tolerance:expr, [$($operand:ident),*], $($block:tt)*) => {{
        let wanted = indicial::tensor!($($block)*);
        $(let $operand = $operand.to_device(&$gpu);)*
        let (plan, found) = (indicial::explain!($($block)*), indicial::tensor!($($block)*));
        assert_eq!(found.shape(), wanted.shape());
        $crate::support::assert_near(&found.to_vec(), &wanted.to_vec(), $tolerance, &plan.to_string());
        plan
    }};
}
pub(crate) use same;

#[track_caller]
pub fn assert_near<T: Element>(found: &[T], wanted: &[T], tolerance: f64, plan: &str) {
    for (at, (found, wanted)) in
        found.iter().zip(wanted).enumerate().filter(|(_, (found, wanted))| found != wanted)
    {
        let [a, b] =
            [found, wanted].map(|value| value.to_string().parse::<f64>().unwrap_or(f64::INFINITY));
        // Two long integers may round to one float.
        let is_near =
            tolerance > 0.0 && (a - b).abs() <= tolerance * b.abs().max(1.0) && b.is_finite()
                || a.is_nan() && b.is_nan();
        assert!(is_near, "element {at} is {found}, not {wanted}, from\n{plan}");
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T, Error>, parts: &[&str]) {
    let Err(error) = outcome else { panic!("expected an error that mentions {parts:?}") };
    assert!(
        parts.iter().all(|part| error.to_string().contains(part)),
        "{error:?} does not mention {parts:?}"
    );
}

/// Gives a GPU a kernel of each form that uses shared memory, with each factor lying each way.
pub fn run_each_form(gpu: &Gpu) {
    fn tiled<T: indicial::Float>(gpu: &Gpu) {
        let (a, q) = (
            Matrix::<T, _>::zeros_on(gpu, [1536, 1536]),
            Block::<T, _>::zeros_on(gpu, [2, 256, 64]),
        );
        indicial::tensor!([i, j] = a[i, k] * a[k, j]);
        indicial::tensor!([i, j] = a[k, i] * a[j, k]);
        indicial::tensor! {
            let p[h, i, j] = softmax[j](if j <= i { q[h, i, d] * q[h, j, d] } else { -INF });
            [h, i, d] = p[h, i, j] * q[h, j, d]
        };
    }
    tiled::<f32>(gpu);
    tiled::<half::f16>(gpu);
    let x = Matrix::<f32, _>::zeros_on(gpu, [512, 768]);
    indicial::tensor!([i, j] = softmax[j](x[i, j]));
    indicial::tensor!([j, i] = x[i, j]);
    indicial::tensor!([i, j] = cumsum[j](x[i, j]));
    indicial::tensor!([i] = argmax[j](x[i, j]));
}

/// Each statement, with those inside it after it.
pub fn statements(body: &[Statement]) -> Vec<&Statement> {
    let each = body.iter().flat_map(|statement| {
        let inner = match statement {
            Statement::If(_, inner) | Statement::For(_, _, inner) | Statement::Loop(inner) => {
                statements(inner)
            }
            _ => Vec::new(),
        };
        [statement].into_iter().chain(inner)
    });
    each.collect()
}
