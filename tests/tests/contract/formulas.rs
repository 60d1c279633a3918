//! `formula!`.

use indicial::{Device, Dim, Float, Plan, Tensor, explain, formula, tensor, try_tensor};
use ndarray::{Array2, Array3, Array4};

use crate::support::{assert_alike, assert_fails, assert_near, each, wavy};

formula! {
    fn mish(x) { x * tanh(softplus(x)) }

    fn rms_norm[m](x[m], gain[m], eps) -> [m] {
        x[m] * rsqrt(mean[n](square(x[n])) + eps) * gain[m]
    }

    fn attend[j, d](q[d], k[j, d], v[j]) {
        let p[j] = softmax[j](q[d] * k[j, d] / sqrt(len(d) as _));
        p[j] * v[j]
    }

    fn dot[k](a[k], b[k]) { a[k] * b[k] }
    fn twice(x) { x + x }
    fn ratio(a, b) { let q = a / b; q * q }
}

mod library {
    indicial::formula! {
        fn hidden(x) { x + 1 }

        /// Calls one that its callers cannot name.
        pub fn shown(x) { hidden!(x) * crate::formulas::twice!(x) }
    }

    pub mod prelude {
        pub(crate) use super::shown as renamed;
    }
}

fn costs(plan: &Plan) -> (usize, usize, u128) {
    (plan.kernels(), plan.scratch_bytes(), plan.multiply_adds())
}

/// The two blocks have equal plans and values.
macro_rules! assert_as_written {
    ({ $($called:tt)* } { $($written:tt)* }) => {
        let plans = [explain!($($called)*), explain!($($written)*)];
        assert_eq!(costs(&plans[0]), costs(&plans[1]), "{}\n{}", plans[0], plans[1]);
        assert_alike(&tensor!($($called)*).to_vec(), &tensor!($($written)*).to_vec());
    };
}

#[test]
fn a_call_has_the_plan_of_the_formula_written_out() {
    let (x, g, w): (Array3<f64>, _, Array2<f64>) =
        (wavy([4, 50, 96], 0.0), wavy(96, 1.0), wavy([96, 80], 2.0));
    assert_as_written!(
        { [b, t, f] = mish!(rms_norm![m](x[b, t, m], g[m], 1e-5) * w[m, f]) }
        {
            let y[b, t, m] = x[b, t, m] * rsqrt(mean[n](square(x[b, t, n])) + 1e-5) * g[m];
            let z[b, t, f] = y[b, t, m] * w[m, f];
            [b, t, f] = z[b, t, f] * tanh(softplus(z[b, t, f]))
        }
    );
    let [q, k, v]: [Array4<f64>; 3] = [0.0, 1.0, 2.0].map(|phase| wavy([2, 3, 200, 16], phase));
    assert_as_written!(
        { [b, h, i, e] = attend![j, d](q[b, h, i, d], k[b, h, j, d], v[b, h, j, e]) }
        {
            let p[b, h, i, j] = softmax[j](q[b, h, i, d] * k[b, h, j, d] / sqrt(len(d) as f64));
            [b, h, i, e] = p[b, h, i, j] * v[b, h, j, e]
        }
    );
    let u = wavy(80, 3.0);
    assert_as_written!(
        { [b, t] = dot![f](dot![m](x[b, t, m], w[m, f]), u[f]) }
        {
            let y[b, t, f] = x[b, t, m] * w[m, f];
            [b, t] = y[b, t, f] * u[f]
        }
    );
}

#[test]
fn a_call_is_differentiated_as_if_written_out() {
    let (x, g): (Array2<f64>, _) = (wavy([30, 40], 0.0), wavy(40, 1.0));
    assert_as_written!(
        {
            let loss = sum[b, m](exp(rms_norm![m](x[b, m], g[m], 0.1)));
            grad(loss, x)
        }
        {
            let y[b, m] = x[b, m] * rsqrt(mean[n](square(x[b, n])) + 0.1) * g[m];
            let loss = sum[b, m](exp(y[b, m]));
            grad(loss, x)
        }
    );
}

#[test]
fn one_definition_serves_every_rank_type_and_device() {
    fn norms<A: Dim, B: Dim, T: Float, D: Device>(x: &Tensor<(A, B), T, D>) -> Tensor<(A,), T, D> {
        tensor!([a] = sqrt(dot![b](x[a, b], x[a, b])))
    }
    each!(T in floats {
        let (sides, one) = ([[3, 4], [5, 12]], [2, 3]);
        let x = tensor!([a, b] = sides[a, b] as T);
        let found = norms(&x);
        assert_eq!(tensor!([a] = found[a] as i32).to_vec(), [5, 13]);
        assert_eq!(tensor!([] = dot![k](one[k], one[k])).item(), 13);
    });
    let cube = Array3::<f32>::ones((2, 3, 4));
    assert_eq!(tensor!([i, k] = dot![j](cube[i, j, k], cube[i, j, k])).to_vec(), [3.0; 8]);
}

#[test]
fn formulas_are_found_by_paths_and_use() {
    use library::prelude::renamed;
    formula! { fn local(x) { renamed!(x) - 1 } }
    let x = [2, 3];
    assert_eq!(tensor!([i] = library::shown!(x[i])).to_vec(), [12, 24]);
    assert_eq!(tensor!([i] = self::library::prelude::renamed!(local!(x[i]))).to_vec(), [264, 1104]);
}

#[test]
fn a_macro_may_define_and_call_them() {
    macro_rules! scaled {
        ($name:ident, $by:literal, $x:ident) => {{
            formula! { fn $name(x) { $by * x } }
            tensor!([i] = $name!(twice!($x[i])))
        }};
    }
    let x = [1, 2];
    assert_eq!(scaled!(triple, 3, x).to_vec(), [6, 12]);
    assert_eq!(scaled!(triple, 5, x).to_vec(), [10, 20]);
}

#[test]
fn the_names_in_a_formula_are_its_own() {
    // The caller's `n` is a batch index, and its `q` and `eps` are other things.
    let (x, g, eps) = ([[2.0, 2.0], [4.0, -4.0]], [1.0, 3.0], 7.0);
    let y = tensor! {
        let q[n, k] = rms_norm![k](x[n, k], g[k], 0) * eps;
        [n, k] = ratio!(q[n, k], 7) + q[n, k]
    };
    assert_eq!(y.to_vec(), [8.0, 30.0, 8.0, -12.0]);
}

#[test]
fn a_batch_index_is_not_summed_inside() {
    formula! { fn product(a, b) { a * b } }
    let (a, b) = ([1, 2], [10, 100]);
    assert_eq!(tensor!([i] = product!(a[i], b[i])).to_vec(), [10, 200]);
    assert_eq!(tensor!([] = max[i](product!(a[i], b[i]))).item(), 200);
}

#[test]
fn an_argument_is_rounded_once_and_a_literal_takes_the_type_it_meets() {
    formula! { fn less(a, b) { a - b } }
    let (large, small) = ([half::bf16::from_f32(256.0)], [half::bf16::ONE]);
    assert_eq!(tensor!([i] = less!(large[i] + small[i], 256)).to_vec(), [half::bf16::ZERO]);
    let bytes = [200u8];
    assert_eq!(tensor!([i] = less!(bytes[i], twice!(50))).to_vec(), [100]);
}

#[test]
fn a_call_raises_nothing_in_a_branch_not_taken_or_outside_a_range() {
    let (a, b, ids) = ([6, 6, 6], [3, 0, 2], [1, 9, 0]);
    assert_eq!(tensor!([i] = if b[i] != 0 { ratio!(a[i], b[i]) } else { -1 }).to_vec(), [4, -1, 9]);
    assert_eq!(tensor!([i] = if ids[i] < 3 { twice!(b[ids[i]]) } else { 7 }).to_vec(), [0, 7, 6]);
    assert_eq!(tensor!([] = sum[i in 2..](ratio!(a[i], b[i]))).item(), 9);
    assert_fails(try_tensor!([i] = ratio!(a[i], b[i])), &["zero"]);
}

#[test]
fn a_body_may_have_a_header_writes_and_loops() {
    formula! {
        fn smoothed[t](x[t], rate) -> [t] {
            let mut y[t] = x[t];
            for s in 1..len(t) {
                y[s] = y[s - 1] + rate * (x[s] - y[s - 1]);
            }
            y[t]
        }

        fn cubic(x) { <p = 4> sum[p](pow(x, p as _)) }
    }
    let x = [[4.0, 0.0, 0.0], [0.0, 8.0, 0.0]];
    assert_eq!(
        tensor!([b, t] = smoothed![t](x[b, t], 0.5)).to_vec(),
        [4.0, 2.0, 1.0, 0.0, 4.0, 2.0]
    );
    assert_near(&tensor!([b] = cubic!(x[b, 0])).to_vec(), &[85.0, 1.0], 1e-12);
}

#[test]
fn a_size_error_names_the_callers_index() {
    let (a, b) = (vec![1; 3], vec![1; 4]);
    assert_fails(try_tensor!([] = dot![n](a[n], b[n])), &["`n`", "3 in `a`", "4 in `b`"]);
}
