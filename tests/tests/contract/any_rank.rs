//! `..`, a run of axes.

use indicial::{
    Device, Dyn, Fixed, Float, Shape, Tensor, dims, explain, formula, tensor, try_tensor, view,
};
use ndarray::{Array3, ArrayD, Axis, IxDyn};

use crate::support::{assert_alike, assert_fails, counting, wavy};

dims! { Batch; Model = 3; }

fn descend<S: Shape, T: Float, D: Device>(w: &mut Tensor<S, T, D>, g: &Tensor<S, T, D>, rate: T) {
    tensor!(w[..] -= rate * g[..];);
}

fn shares<S: Shape>(x: &Tensor<S, f64>) -> Tensor<S, f64> {
    tensor!([.., m] = softmax[m](x[.., m]))
}

#[test]
fn one_function_serves_every_shape() {
    let mut scalar = Tensor::<(), f32>::ones([]);
    descend(&mut scalar, &Tensor::ones([]), 0.25);
    let mut cube = Tensor::<(Batch, Dyn, Model), f64>::ones([2, 1, 3]);
    descend(&mut cube, &Tensor::from_fn([2, 1, 3], |[b, _, m]| (b + m) as f64), 0.5);
    assert_eq!((scalar.item(), cube.to_vec()), (0.75, vec![1.0, 0.5, 0.0, 0.5, 0.0, -0.5]));
    assert_alike(&shares(&cube).to_vec(), &tensor!([b, t, m] = softmax[m](cube[b, t, m])).to_vec());
    assert_eq!(shares(&Tensor::<(Dyn,), f64>::ones([4])).to_vec(), [0.25; 4]);
}

#[test]
fn a_known_run_gives_a_result_its_dims() {
    let x = Tensor::<(Batch, Dyn, Model)>::ones([2, 4, 3]);
    let (w, bias) = ([[1.0; 5]; 3], [[1.0; 4]; 2]);
    let y: Tensor<(Fixed<5>, Batch, Fixed<4>)> = tensor!([o, ..] = x[.., m] * w[m, o] + bias[..]);
    assert_eq!((y.shape(), y[[4, 1, 3]]), ([5, 2, 4], 4.0));
    let moved: Tensor<(Dyn, Model, Batch)> = view!([.., b] = x[b, ..]).to_owned();
    assert_eq!(moved.shape(), [4, 3, 2]);
}

#[test]
fn it_is_summed_like_an_index() {
    for shape in [&[][..], &[5], &[2, 0], &[2, 3, 1, 2]] {
        let g = wavy(IxDyn(shape), 0.5);
        let wanted = g.iter().map(|own| own * own).sum::<f64>();
        assert_alike(&[tensor!([] = sum[..](square(g[..]))).item()], &[wanted]);
        assert_alike(&[tensor!([] = g[..] * g[..]).item()], &[wanted]);
    }
    let x = wavy(IxDyn(&[3, 4, 5]), 0.0);
    let means = x.mean_axis(Axis(0)).unwrap().mean_axis(Axis(0)).unwrap();
    assert_alike(&tensor!([c] = mean[..](x[.., c])).to_vec(), &means);
}

#[test]
fn an_array_of_any_rank_is_written_in_place() {
    let (x, ids) = (wavy(IxDyn(&[4, 2, 3]), 0.0), [3, 0]);
    let mut rows = ArrayD::zeros(IxDyn(&[2, 2, 3]));
    tensor! {
        let twice[n, ..] = 2 * x[ids[n], ..];
        rows[n, ..] = twice[n, ..] - x[ids[n], ..];
    }
    assert_eq!(rows, x.select(Axis(0), &[3, 0]));
}

#[test]
fn it_has_the_plan_and_gradient_of_its_axes_written_out() {
    formula! { fn centred[m](x[m]) -> [m] { x[m] - mean[n](x[n]) } }
    let (x, w): (Array3<f64>, _) = (wavy([6, 20, 32], 0.0), wavy([32, 24], 1.0));
    macro_rules! with {
        ($run:ident, $($batch:tt)*) => {
            $run! {
                let y[$($batch)*, o] = tanh(centred![m](x[$($batch)*, m]) * w[m, o]);
                let loss = sum[$($batch)*, o](square(y[$($batch)*, o]));
                (grad(loss, x), grad(loss, w))
            }
        };
    }
    let [any, own] = [with!(explain, ..), with!(explain, b, t)];
    assert_eq!((any.kernels(), any.multiply_adds()), (own.kernels(), own.multiply_adds()));
    assert_eq!(with!(tensor, ..), with!(tensor, b, t));
}

#[test]
fn runs_must_agree_and_never_stretch() {
    let ones = |shape: &[usize]| ArrayD::<i32>::ones(shape);
    let (mut a, flat, narrow, scalar) = (ones(&[2, 3]), ones(&[6]), ones(&[2, 1]), ones(&[]));
    assert_fails(try_tensor!(a[..] += flat[..];), &["`..`", "2 axes in `a`", "1 axis in `flat`"]);
    assert_fails(try_tensor!(a[..] += narrow[..];), &["`..`", "3 in `a`", "1 in `narrow`"]);
    assert_fails(try_tensor!([m] = sum[..](scalar[.., m])), &["`scalar` has rank 0"]);
    let deep = ones(&[1; 13]);
    assert_fails(try_tensor!([] = sum[..](deep[..])), &["rank 13"]);
    assert_eq!(a, ones(&[2, 3]));
}

#[test]
fn each_statement_has_its_own_run() {
    let (mut a, mut b) = (counting(2, 2), vec![1, 2, 3]);
    tensor! {
        a[..] *= 2;
        b[..] += 1;
    }
    assert_eq!((a.to_vec(), b), (vec![0, 2, 4, 6], vec![2, 3, 4]));
}

#[test]
fn a_local_or_a_target_may_be_read_with_and_without_it() {
    let (x, mut total) = (counting(2, 3), ArrayD::<i32>::zeros(IxDyn(&[2, 3])));
    let sums = tensor! {
        let y[..] = 2 * x[..];
        total[..] += y[..];
        total[.., 0] = sum[j](y[.., j]);
        [i] = y[i, j] * total[i, j]
    };
    assert_eq!(sums.to_vec(), [20, 308]);
    let cube = ArrayD::<i32>::ones(IxDyn(&[2, 2, 2]));
    assert_fails(try_tensor!(let y[..] = cube[..]; [i] = y[i]), &["`cube` has rank 3"]);
}
