//! Noisy pictures of six shapes, each at a random place and size.

use fastrand::Rng;
use indicial::{Tensor, dims, tensor};

dims! { pub Batch; pub Side = 16; pub Class = 6; }

pub struct Pictures {
    pub pixels: Tensor<(Batch, Side, Side)>,
    pub labels: Tensor<(Batch,), i64>,
}

impl Pictures {
    pub fn draw(count: usize, random: &mut Rng) -> Self {
        let labels = Tensor::from_fn([count], |_| random.i64(0..6));
        let [x0, y0, size]: [Tensor<(Batch,)>; 3] = [(6.0, 3.0), (6.0, 3.0), (3.5, 2.0)]
            .map(|(least, spread)| Tensor::from_fn([count], |_| least + spread * random.f32()));
        let noise: Tensor<(Batch, Side, Side)> = Tensor::from_fn([count, 16, 16], |_| random.f32());
        let pixels = tensor! {
            <x: Side, y: Side>
            let u[n, x] = abs(x as f32 - x0[n]);
            let v[n, y] = abs(y as f32 - y0[n]);
            let reach[n, y, x] = max(u[n, x], v[n, y]) - size[n];
            // How far a pixel is from a ring, a square, a diamond, a plus, a cross and two bars.
            let distance[n, c, y, x] = cat[c](
                abs(sqrt(square(u[n, x]) + square(v[n, y])) - size[n]),
                abs(reach[n, y, x]),
                abs(u[n, x] + v[n, y] - size[n]),
                max(min(u[n, x], v[n, y]), reach[n, y, x]),
                max(abs(u[n, x] - v[n, y]), reach[n, y, x]),
                max(abs(v[n, y] - size[n]), reach[n, y, x]),
            );
            [n, y, x] = relu(1.2 - distance[n, labels[n], y, x]) + 0.6 * (noise[n, y, x] - 0.5)
        };
        Self { pixels, labels }
    }
}
