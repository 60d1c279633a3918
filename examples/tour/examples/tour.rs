//! Four computations in `tensor!`, each checked and timed against plain ndarray.
//!
//! ```text
//! cargo run --release --example tour
//! ```

use indicial::{Dyn, Shape, Tensor, dims, explain, tensor};
use indicial_tour::{heading, plain, race};
use ndarray::Array2;

// Axes have types, so mixing two of them up is a compile error. A size is optional.
dims! {
    Batch; In = 512; Out = 256;
    Heads = 8; Seq; Head = 64;
    Point; Cluster = 32; Feature = 16;
}

/// `i` is repeated in a product and absent from the left, so it is summed.
fn dense(
    x: &Tensor<(Batch, In)>,
    w: &Tensor<(In, Out)>,
    bias: &Tensor<(Out,)>,
) -> Tensor<(Batch, Out)> {
    tensor!([b, o] = relu(x[b, i] * w[i, o] + bias[o]))
}

type Qkv = Tensor<(Heads, Seq, Head)>;

/// A `let` names a value. Whether it is ever stored whole is the planner's choice.
fn attention(q: &Qkv, k: &Qkv, v: &Qkv) -> Qkv {
    tensor! {
        let score[h, i, j] = q[h, i, d] * k[h, j, d] / sqrt(len(d) as f32);
        let p[h, i, j] = softmax[j](if j <= i { score[h, i, j] } else { -INF });
        [h, i, d] = p[h, i, j] * v[h, j, d]
    }
}

type Points = Tensor<(Point, Feature)>;
type Centres = Tensor<(Cluster, Feature)>;

/// Reducers name the index that they remove, and an index can be compared like any integer.
fn k_means_step(x: &Points, centres: &Centres) -> Centres {
    tensor! {
        <c: Cluster>
        let nearest[n] = argmin[c](sum[f](square(x[n, f] - centres[c, f])));
        let member[n, c] = (nearest[n] == c) as f32;
        let count[c] = sum[n](member[n, c]);
        [c, f] = member[n, c] * x[n, f] / max(count[c], 1)
    }
}

/// ndarray arrays are operands as they are. The ranges leave out the border, which is 0.
fn laplacian(u: &Array2<f32>) -> Tensor<(Dyn, Dyn)> {
    tensor! {
        [i in 1..-1, j in 1..-1] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
    }
}

fn main() {
    fastrand::seed(1);
    heading();

    let (x, w, bias) = (random([256, 512]), random([512, 256]), random([256]));
    race(
        "dense layer",
        || dense(&x, &w, &bias),
        || plain::dense(x.as_ndarray(), w.as_ndarray(), bias.as_ndarray()),
    );

    let [q, k, v] = [[8, 256, 64]; 3].map(random);
    race(
        "causal attention",
        || attention(&q, &k, &v),
        || plain::attention(q.as_ndarray(), k.as_ndarray(), v.as_ndarray()),
    );

    let (points, centres) = (random([10_000, 16]), random([32, 16]));
    race(
        "k-means step",
        || k_means_step(&points, &centres),
        || plain::k_means_step(points.as_ndarray(), centres.as_ndarray()),
    );

    let grid = Array2::from_shape_simple_fn((1024, 1024), noise);
    race("Laplace stencil", || laplacian(&grid), || plain::laplacian(grid.view()));

    // The order of a product is the planner's choice too: here it starts from the vector.
    let readout: Tensor<(Out,)> = random([256]);
    let plan = explain!([b] = tanh(x[b, i] * w[i, o] * readout[o]));
    println!("\nThe plan for `[b] = tanh(x[b, i] * w[i, o] * readout[o])`:\n\n{plan}");
}

fn random<S: Shape>(shape: S::Sizes) -> Tensor<S> {
    Tensor::from_fn(shape, |_| noise())
}

/// A multiple of 1/64 in [-1, 1]. Distances are then exact, so no rounding can change a cluster.
fn noise() -> f32 {
    f32::from(fastrand::i8(-64..=64)) / 64.0
}
