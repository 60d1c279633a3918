//! `grad`, where finite differences cannot say what is right, and in the forms that users write.

use half::{bf16, f16};
use indicial::{Device, Dyn, Float, Tensor, dims, explain, tensor, try_tensor};
use ndarray::{Array2, Array3, Array4, s};

use crate::support::{Matrix, Vector, assert_fails, assert_near, in_pool, vector};

#[test]
fn a_step_of_softmax_regression() {
    let x = [[1.0f64, 2.0], [3.0, -1.0]];
    let (mut w, label, rate) = ([[0.0; 2]; 2], [0, 1], 0.5);
    let loss = tensor! {
        let z[n, c] = x[n, i] * w[i, c];
        let loss = mean[n](logsumexp[c](z[n, c]) - z[n, label[n]]);
        w[i, c] -= rate * grad(loss, w)[i, c];
        loss
    };
    assert_near(&[loss.item()], &[2f64.ln()], 1e-15);
    assert_near(w.as_flattened(), &[-0.25, 0.25, 0.375, -0.375], 1e-15);
}

#[test]
fn by_scalars_fields_braces_and_locals() {
    struct Layer {
        w: Vec<f32>,
        gain: f32,
    }
    let (layers, shift) = ([Layer { w: vec![1.0, 2.0], gain: 3.0 }], 4.0f32);
    let layer = &layers[0];
    let (by_w, by_gain, by_shift, by_y) = tensor! {
        let y[i] = layer.gain * {layers[0].w}[i] + shift;
        let loss = y[i] * y[i] + shift;
        (grad(loss, {layers[0].w}), grad(loss, layer.gain), grad(loss, shift), grad(loss, y))
    };
    assert_eq!((by_w.to_vec(), by_y.to_vec()), (vec![42.0, 60.0], vec![14.0, 20.0]));
    assert_eq!((by_gain.item(), by_shift.item()), (54.0, 35.0));
}

#[test]
fn a_gradient_has_the_dims_type_and_device_of_its_variable() {
    dims! { Rows; Columns = 2; }
    fn doubled<T: Float, D: Device>(
        w: &Tensor<(Rows, Columns), T, D>,
    ) -> Tensor<(Rows, Columns), T, D> {
        tensor!(let loss = w[i, j] * w[i, j]; grad(loss, w))
    }
    let w = Tensor::from_fn([1, 2], |[_, j]| f16::from_f32(j as f32 + 1.0));
    assert_near(&doubled(&w).to_vec(), &[2.0, 4.0], 0.0);

    let w = [bf16::from_f32(0.5); 3000];
    let by_w: Tensor<_, bf16> = tensor!(let loss = mean[i](exp(w[i] as f64)); grad(loss, w));
    assert_near(&[by_w[[7]].to_f64() * 3000.0], &[0.5f64.exp()], 8e-3);
}

#[test]
fn ties_share_equally() {
    let x = [1.0f32, 3.0, 3.0, 1.0, 1.0, 1.0];
    assert_eq!(
        tensor!(let loss = max[i](x[i]); grad(loss, x)).to_vec(),
        [0.0, 0.5, 0.5, 0.0, 0.0, 0.0]
    );
    assert_eq!(
        tensor!(let loss = min[i](x[i]); grad(loss, x)).to_vec(),
        [0.25, 0.0, 0.0, 0.25, 0.25, 0.25]
    );
    let (a, b) = ([1.0f32, 2.0, 3.0], [2.0f32; 3]);
    let (by_a, by_b) = tensor!(let loss = sum[i](max(a[i], b[i])); (grad(loss, a), grad(loss, b)));
    assert_eq!((by_a.to_vec(), by_b.to_vec()), (vec![0.0, 0.5, 1.0], vec![1.0, 0.5, 0.0]));
    assert_eq!(
        tensor!(let loss = sum[i](min(a[i], b[i])); grad(loss, a)).to_vec(),
        [1.0, 0.5, 0.0]
    );
    assert_eq!(
        tensor!(let loss = sum[i](relu(a[i] - 2) + abs(a[i] - 2)); grad(loss, a)).to_vec(),
        [-1.0, 0.0, 2.0]
    );
}

#[test]
fn zeros_under_prod() {
    let x = [[2.0f32, 3.0, 4.0], [2.0, 0.0, 4.0], [0.0, 0.0, 4.0]];
    let by_x = tensor!(let loss = sum[n](prod[i](x[n, i])); grad(loss, x));
    assert_eq!(by_x.to_vec(), [12.0, 8.0, 6.0, 0.0, 8.0, 0.0, 0.0, 0.0, 0.0]);
    let second = tensor! {
        let loss = sum[n](prod[i](x[n, i]));
        let slope = sum[n](grad(loss, x)[n, 0]);
        grad(slope, x)
    };
    assert_eq!(second.to_vec(), [0.0, 4.0, 3.0, 0.0, 4.0, 0.0, 0.0, 4.0, 0.0]);
}

#[test]
fn a_branch_not_taken_gives_zero() {
    let x = [4.0f32, 0.0, -1.0, f32::NAN];
    let wanted = [0.25, 0.0, 0.0, 0.0];
    assert_eq!(
        tensor!(let loss = sum[i](if x[i] > 0 { sqrt(x[i]) } else { 0 }); grad(loss, x)).to_vec(),
        wanted
    );
    let through_a_local = tensor! {
        let y[i] = ln(x[i]);
        let loss = sum[i](if x[i] > 0 { y[i] } else { 0 });
        grad(loss, x)
    };
    assert_eq!(through_a_local.to_vec(), wanted);

    // A row of missing data is left out of a product.
    let (rows, is_known, w) =
        ([[1.0f32, 2.0], [f32::NAN, f32::INFINITY]], [true, false], [[1.0f32; 3]; 2]);
    let by_w = tensor!(let loss = sum[n, o](if is_known[n] { rows[n, i] * w[i, o] } else { 0 }); grad(loss, w));
    assert_eq!(by_w.to_vec(), [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
}

#[test]
fn a_branch_not_taken_does_not_fault() {
    let (table, ids) = ([1.0f32, 2.0], [1, -1, 7, 1]);
    let by_table = tensor! {
        let loss = sum[n](if ids[n] >= 0 && ids[n] < 2 { square(table[ids[n]]) } else { 0 });
        grad(loss, table)
    };
    assert_eq!(by_table.to_vec(), [0.0, 8.0]);
    let outcome = try_tensor!(let loss = sum[n](table[ids[n]]); grad(loss, table));
    assert_fails(outcome, &["`table`", "-1"]);
}

#[test]
fn nan_in_the_branch_taken_shows() {
    let x = [-1.0f32, 4.0];
    assert_near(
        &tensor!(let loss = sum[i](if x[i] < 9 { sqrt(x[i]) } else { 0 }); grad(loss, x)).to_vec(),
        &[f64::NAN, 0.25],
        0.0,
    );
}

#[test]
fn masked_softmax_rows() {
    let (s, weights) = ([[0.0f32; 3]; 3], [1.0f32, 5.0, 9.0]);
    let by_s = tensor! {
        let p[i, j] = softmax[j](if j < i { s[i, j] } else { -INF });
        let loss = sum[i](p[i, j] * weights[j]);
        grad(loss, s)
    };
    assert_eq!(by_s.to_vec(), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -1.0, 1.0, 0.0]);

    let out = f32::NEG_INFINITY;
    let mask = [[out; 3], [0.0, out, out], [0.0, 0.0, out]];
    let added =
        tensor!(let loss = sum[i](softmax[j](s[i, j] + mask[i, j]) * weights[j]); grad(loss, s));
    assert_eq!(added.to_vec(), by_s.to_vec());
}

#[test]
fn duplicate_ids_all_count() {
    let (table, ids, x) = ([[0.0f32; 2]; 3], [2u8, 0, 2, 2], [1.0f32, 2.0, 3.0, 4.0]);
    let by_table = tensor!(let loss = sum[d](table[ids[n], d] * x[n]); grad(loss, table));
    assert_eq!(by_table.to_vec(), [2.0, 2.0, 0.0, 0.0, 8.0, 8.0]);
    let added = tensor! {
        <b = 3>
        let mut bins[b] = 0.0;
        bins[ids[n]] += x[n];
        let loss = bins[b] * bins[b];
        grad(loss, x)
    };
    assert_eq!(added.to_vec(), [16.0, 4.0, 16.0, 16.0]);
    let overwritten = tensor! {
        <b = 3>
        let mut bins[b] = 0.0;
        bins[ids[n]] = x[n];
        let loss = sum[b](bins[b]);
        grad(loss, x)
    };
    assert_eq!(overwritten.to_vec(), [0.0, 1.0, 0.0, 1.0]);
}

#[test]
fn later_writes_do_not_change_a_gradient() {
    let (mut a, mut b) = (vec![1.0f32, 2.0], vec![3.0f32, 4.0]);
    tensor! {
        let loss = a[i] * b[i];
        a[i] -= grad(loss, a)[i];
        b[i] -= grad(loss, b)[i];
    };
    assert_eq!((&a[..], &b[..]), (&[-2.0, -2.0][..], &[2.0, 2.0][..]));

    let by_a = tensor! {
        let y[i] = a[i] * b[i];
        b[i] = 100;
        let loss = y[i] * y[i];
        grad(loss, a)
    };
    assert_eq!((by_a.to_vec(), b), (vec![-16.0, -16.0], vec![100.0, 100.0]));
}

#[test]
fn two_steps_in_one_block() {
    let mut w = [4.0f32];
    tensor! {
        let loss = w[i] * w[i];
        w[i] -= 0.25 * grad(loss, w)[i];
        let loss = w[i] * w[i];
        w[i] -= 0.25 * grad(loss, w)[i];
    };
    assert_eq!(w, [1.0]);
}

#[test]
fn gradients_of_gradients() {
    let x = 2.0f64;
    let (first, second, third) = tensor! {
        let y = pow(x, 4);
        (grad(y, x), grad(grad(y, x), x), grad(grad(grad(y, x), x), x))
    };
    assert_eq!([first.item(), second.item(), third.item()], [32.0, 48.0, 48.0]);
}

#[test]
fn rust_functions_may_stand_off_the_path() {
    let (w, x, root) =
        ([1.0f32, 1.0], [4.0f32, -1.0], |x: f32| if x < 0.0 { -1.0 } else { x.sqrt() });
    let by_w = tensor!(let loss = sum[i](w[i] * {root}(x[i])); grad(loss, w));
    assert_eq!(by_w.to_vec(), [2.0, -1.0]);
}

#[test]
fn extreme_arguments_give_finite_slopes() {
    let x: Vector = vector(&[-1e30, -200.0, 200.0, 1e30]);
    let rising = tensor!(let loss = sum[i](gelu(x[i]) + gelu_tanh(x[i]) + silu(x[i]) + softplus(x[i])); grad(loss, x));
    assert_near(&rising.to_vec(), &[0.0, 0.0, 4.0, 4.0], 1e-6);
    let level = tensor!(let loss = sum[i](tanh(x[i]) + sigmoid(x[i]) + erf(x[i])); grad(loss, x));
    assert_near(&level.to_vec(), &[0.0; 4], 1e-6);
    assert_eq!(
        tensor!(let loss = logsumexp[i](x[i]); grad(loss, x)).to_vec(),
        [0.0, 0.0, 0.0, 1.0]
    );
}

#[test]
fn gradients_of_one_loss_share_a_pass() {
    let [x, a, b]: [Matrix; 3] = [0, 1, 2].map(|_| Tensor::zeros([64, 64]));
    let plan = explain! {
        let h[n, j] = tanh(x[n, i] * a[i, j]);
        let loss = mean[n, k](square(h[n, j] * b[j, k]));
        (grad(loss, a), grad(loss, b))
    };
    // Two products forwards, then one each for `b`, `h` and `a`.
    assert_eq!(plan.multiply_adds() / 64u128.pow(3), 5, "{plan}");
}

#[test]
fn a_strided_padded_convolution_is_blocked_both_ways() {
    let whole = |(a, b, c, d)| ((a * 7 + b * 5 + c * 3 + d) % 5) as f32 - 2.0;
    let (x, w) = (
        Array4::from_shape_fn((2, 16, 21, 20), whole),
        Array4::from_shape_fn((24, 16, 3, 3), whole),
    );
    let g = Array4::from_shape_fn((2, 24, 11, 10), whole);
    macro_rules! gradients {
        ($run:ident) => {
            $run! {
                let y[n, o, h, v] = pad(x[n, c, 2 * h + r - 1, 2 * v + s - 1], 0) * w[o, c, r, s];
                let loss = y[n, o, h, v] * g[n, o, h, v];
                (grad(loss, x), grad(loss, w))
            }
        };
    }
    let (mut by_x, mut by_w) = (Array4::<f32>::zeros(x.dim()), Array4::<f32>::zeros(w.dim()));
    for ((n, o, h, v), g) in g.indexed_iter() {
        for (c, r, s) in ndarray::indices((16, 3, 3)) {
            let at = [n, c, (2 * h + r).wrapping_sub(1), (2 * v + s).wrapping_sub(1)];
            if let Some(x) = x.get(at) {
                by_x[at] += g * w[[o, c, r, s]];
                by_w[[o, c, r, s]] += g * x;
            }
        }
    }
    let found = gradients!(tensor);
    assert_eq!((found.0.into_ndarray(), found.1.into_ndarray()), (by_x, by_w));
    let plan = gradients!(explain).to_string();
    assert!(plan.matches("blocked").count() >= 2 && !plan.contains("scatter"), "{plan}");
}

#[test]
fn the_scores_of_attention_exist_for_a_few_heads_at_a_time() {
    // These plan as one kernel, and as kernels that take turns.
    for (width, threads) in [(64, 1), (64, 2), (64, 5), (24, 1), (24, 3)] {
        check_attention(width, threads);
    }
}

fn check_attention(width: usize, threads: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let [q, k, v] =
        [0, 1, 2].map(|_| Array3::from_shape_fn((17, 530, width), |_| random.f32() - 0.5));
    macro_rules! gradients {
        ($run:ident, $heads:expr) => {{
            let [q, k, v] = [&q, &k, &v].map(|all| all.slice(s![$heads, .., ..]));
            $run! {
                let p[h, s, t] = softmax[t](if t <= s { q[h, s, d] * k[h, t, d] } else { -INF });
                let loss = sum[h, s, e](square(p[h, s, t] * v[h, t, e]));
                (grad(loss, q), grad(loss, k), grad(loss, v), loss)
            }
        }};
    }
    let (plan, all) = in_pool(threads, || (gradients!(explain, ..), gradients!(tensor, ..)));
    assert!(plan.scratch_bytes() < 17 * 530 * 530 * 4, "{plan}");
    let mut loss = 0.0;
    for head in 0..17 {
        let one = gradients!(tensor, head..=head);
        for (all, one) in [(&all.0, one.0), (&all.1, one.1), (&all.2, one.2)] {
            let wanted: Vec<f64> = one.to_vec().into_iter().map(f64::from).collect();
            assert_near(&tensor!([s, d] = all[{ head }, s, d]).to_vec(), &wanted, 1e-5);
        }
        loss += f64::from(one.3.item());
    }
    assert_near(&[all.3.item()], &[loss], 1e-5);
}

#[test]
fn empty_operands_have_empty_or_zero_gradients() {
    let (x, w) = (Array2::<f32>::zeros((0, 3)), [1.0f32; 3]);
    let (by_x, by_w): (Tensor<(Dyn, Dyn)>, _) =
        tensor!(let loss = sum[n](tanh(x[n, i] * w[i])); (grad(loss, x), grad(loss, w)));
    assert_eq!((by_x.shape(), by_w.to_vec()), ([0, 3], vec![0.0; 3]));
}

#[test]
fn a_second_name_for_the_variable_is_a_constant() {
    let w = [3.0_f32];
    let v = &w;
    assert_eq!(tensor!(let loss = w[i] * v[i]; grad(loss, w)).to_vec(), [3.0]);
}
