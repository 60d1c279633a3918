//! What the macros generate passes the strictest lints of the crate that calls them.

#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic)]

use indicial::{Device, Dim, Error, Float, Tensor, dims, explain};
use indicial::{tensor, try_tensor, try_view, view};

dims! { Batch; Heads = 2; pub(crate) Model = 2 * 2; }

struct Layer {
    w: Tensor<(Model, Model)>,
    eps: f32,
}

impl Layer {
    fn apply(&self, x: &Tensor<(Batch, Model)>) -> Result<Tensor<(Batch, Model)>, Error> {
        try_tensor! {
            <h: Heads>
            let z[b, o] = gelu(x[b, i] * self.w[i, o]) / sqrt(len(i) as f32 + self.eps);
            let p[b, h, d] = softmax[d](if d <= h { z[b, (h, d)] } else { -INF });
            [b, (h, d): Model] = p[b, h, d]
        }
    }
}

fn doubled<B: Dim, T: Float, D: Device>(x: &Tensor<(B,), T, D>) -> Tensor<(B,), T, D> {
    tensor!([b] = 2 * x[b] + b as T)
}

#[test]
fn results() -> Result<(), Error> {
    let layers = [Layer { w: Tensor::ones([4, 4]), eps: 1e-5 }];
    let y = layers[0].apply(&Tensor::ones([3, 4]))?;
    let (best, total) = tensor! {
        let best[b] = argmax[m](y[b, m]);
        let total = sum[i, o]({layers[0].w}[i, o].abs());
        (best, total)
    };
    assert_eq!(best.to_vec(), [0; 3]);
    assert!(total.item() > 15.0);
    assert_eq!(doubled(&tensor!([b] = y[b, -1])).shape(), [3]);
    assert_eq!(explain!([b] = logsumexp[m](y[b, m])).kernels(), 1);
    Ok(())
}

#[test]
fn positions_and_views() -> Result<(), Error> {
    let (values, ids, start) = (vec![1, 2, 3, 4], [3_u8, 0], 1_usize);
    let negate = |value: i32| -value;
    let joined = tensor! {
        <n = {start + 1}>
        let mut t[i] = pad(values[i - 1], 0) + values[wrap(i + {start})];
        t[ids[n]] += {negate}(values[n + 0]);
        [s] = cat[s](t[rev(s)], i32::MAX)
    };
    assert_eq!(joined.to_vec(), [3, 6, 4, 0, i32::MAX]);
    assert_eq!(view!([i] = values[2 * i + { start }]).to_vec(), [2, 4]);
    assert_eq!(try_view!(<h = 2> [d, h] = values[(h, d)])?.to_vec(), [1, 3, 2, 4]);
    Ok(())
}

#[test]
fn writes() -> Result<(), Error> {
    let (a, mut c) = ([[1, 2], [3, 4]], [[0; 2]; 2]);
    tensor!(c[i, j] = a[i, k] * a[k, j];);
    try_tensor!(let trace = a[i, i]; c[i, j] -= if i == j { trace } else { 0 };)?;
    assert_eq!(c, [[2, 10], [15, 17]]);
    Ok(())
}

indicial::formula! {
    fn centred[m](x[m]) -> [m] { x[m] - mean[n](x[n]) }
}

#[derive(indicial::Parameters)]
struct Net<D: Device> {
    w: Tensor<(Batch, Model), f32, D>,
    #[parameters(skip)]
    scale: f32,
}

#[test]
fn programs() {
    let net =
        Net { w: Tensor::from_fn([1, 4], |[_, m]| if m == 0 { 4.0 } else { 0.0 }), scale: 0.5 };
    let (_, Net { w, .. }) = indicial::gradient(
        &net,
        |net, _| tensor!([] = net.scale * sum[.., m](square(centred![m](net.w[.., m])))),
    );
    assert_eq!(tensor!([..] = w[..] as i32).to_vec(), [3, -1, -1, -1]);
}
