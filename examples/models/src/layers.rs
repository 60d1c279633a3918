//! The layers that the models share.

use indicial::{Device, Dim, Error, Parameters, Tensor, Weights, formula};

formula! {
    pub(crate) fn layer_norm[m](x[m], gain[m], bias[m], eps) -> [m] {
        let centred[m] = x[m] - mean[n](x[n]);
        centred[m] * rsqrt(mean[n](square(centred[n])) + eps) * gain[m] + bias[m]
    }

    /// A query's mean of the values that it has `seen`, weighted by how well their keys match it.
    pub(crate) fn attend[j, d](q[d], k[j, d], v[j], seen[j]) {
        let score[j] = q[d] * k[j, d] / sqrt(len(d) as _);
        let p[j] = softmax[j](if seen[j] { score[j] } else { -INF });
        p[j] * v[j]
    }
}

pub type Table<Rows, Columns, D> = Tensor<(Rows, Columns), f32, D>;

/// Files differ on whether the outputs are the `Rows` or the `Columns`.
#[derive(Parameters)]
pub struct Linear<Rows: Dim, Columns: Dim, Out: Dim, D: Device> {
    pub weight: Table<Rows, Columns, D>,
    pub bias: Tensor<(Out,), f32, D>,
}

#[derive(Parameters)]
pub struct LayerNorm<Features: Dim, D: Device> {
    pub weight: Tensor<(Features,), f32, D>,
    pub bias: Tensor<(Features,), f32, D>,
}

fn size<A: Dim>() -> usize {
    A::SIZE.expect("the models have static sizes")
}

/// Zeros, for `load` to fill.
pub fn table<Rows: Dim, Columns: Dim, D: Device>(
    device: &D,
) -> Result<Table<Rows, Columns, D>, Error> {
    Tensor::try_zeros_on(device, [size::<Rows>(), size::<Columns>()])
}

pub fn linear<Rows: Dim, Columns: Dim, Out: Dim, D: Device>(
    device: &D,
) -> Result<Linear<Rows, Columns, Out, D>, Error> {
    Ok(Linear { weight: table(device)?, bias: Tensor::try_zeros_on(device, [size::<Out>()])? })
}

pub fn norm<Features: Dim, D: Device>(device: &D) -> Result<LayerNorm<Features, D>, Error> {
    let zeros = || Tensor::try_zeros_on(device, [size::<Features>()]);
    Ok(LayerNorm { weight: zeros()?, bias: zeros()? })
}

/// How many of `{stem}.0`, `{stem}.1` and so on a file has, or the `least` that it should.
/// A deeper model has the same shapes, so running only its first layers would go unseen.
pub fn depth(weights: &Weights, stem: &str, least: usize) -> usize {
    let names = weights.names();
    let is_present = |n: &usize| names.iter().any(|name| name.starts_with(&format!("{stem}.{n}.")));
    least + (least..).take_while(is_present).count()
}
