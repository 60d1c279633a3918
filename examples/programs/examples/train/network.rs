//! Two convolutions, each with pooling, and a linear layer.

use fastrand::Rng;
use indicial::optim::AdamW;
use indicial::{Cpu, Device, Fixed, Parameters, Tensor, dims, gradient, tensor};

use super::pictures::{Batch, Class, Pictures};

dims! { Edge = 16; Part = 32; }

#[derive(Parameters)]
pub struct Network<D: Device = Cpu> {
    edges: Tensor<(Edge, Fixed<3>, Fixed<3>), f32, D>,
    edge_bias: Tensor<(Edge,), f32, D>,
    parts: Tensor<(Part, Edge, Fixed<3>, Fixed<3>), f32, D>,
    part_bias: Tensor<(Part,), f32, D>,
    classes: Tensor<(Part, Class), f32, D>,
}

impl<D: Device> Network<D> {
    fn scores(&self, pictures: &Pictures) -> Tensor<(Batch, Class), f32, D> {
        let Self { edges, edge_bias, parts, part_bias, classes } = self;
        let pixels = pictures.pixels.to_device(edges.device());
        tensor! {
            <dy = 2, dx = 2>
            let found[n, e, y, x] = pad(pixels[n, y + r - 1, x + s - 1], 0) * edges[e, r, s];
            let pooled[n, e, y, x] = relu(max[dy, dx](found[n, e, (y, dy), (x, dx)]) + edge_bias[e]);
            let found[n, p, y, x] = pooled[n, e, y + r, x + s] * parts[p, e, r, s];
            let pooled[n, p] = relu(max[y, x](found[n, p, y, x]) + part_bias[p]);
            [n, c] = pooled[n, p] * classes[p, c]
        }
    }
}

impl Network {
    pub fn new(random: &mut Rng) -> Self {
        let mut weight = |inputs: f32| (2.0 * random.f32() - 1.0) * (3.0 / inputs).sqrt();
        Self {
            edges: Tensor::from_fn([16, 3, 3], |_| weight(9.0)),
            edge_bias: Tensor::zeros([16]),
            parts: Tensor::from_fn([32, 16, 3, 3], |_| weight(144.0)),
            part_bias: Tensor::zeros([32]),
            classes: Tensor::from_fn([32, 6], |_| weight(32.0)),
        }
    }

    /// Takes one step down the cross-entropy, and returns what that was.
    pub fn learn(&mut self, pictures: &Pictures, adam: &mut AdamW) -> f32 {
        let (loss, slopes) = gradient(self, |network, _| {
            let (z, labels) = (network.scores(pictures), pictures.labels.as_ndarray());
            tensor!([] = mean[n](logsumexp[c](z[n, c]) - z[n, labels[n]]))
        });
        adam.step(self, &slopes);
        loss
    }

    pub fn accuracy(&self, pictures: &Pictures) -> f32 {
        let z = self.scores(pictures);
        tensor!([] = mean[n]((argmax[c](z[n, c]) == pictures.labels[n]) as f32)).item()
    }
}
