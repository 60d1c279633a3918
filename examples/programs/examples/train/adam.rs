//! The Adam optimiser (Kingma and Ba, 2015).

use indicial::tensor;

pub struct Adam {
    rate: f32,
    steps: i32,
    /// For each parameter, running means of its gradient and of the square of that.
    moments: Vec<(Vec<f32>, Vec<f32>)>,
}

impl Adam {
    pub fn new(rate: f32) -> Self {
        Self { rate, steps: 0, moments: Vec::new() }
    }

    pub fn step<const N: usize>(
        &mut self,
        parameters: [&mut [f32]; N],
        gradients: [&mut [f32]; N],
    ) {
        if self.steps == 0 {
            self.moments
                .extend(parameters.iter().map(|w| (vec![0.0; w.len()], vec![0.0; w.len()])));
        }
        self.steps += 1;
        let (rate, beta1, beta2) = (self.rate, 0.9f32, 0.999f32);
        let (bias1, bias2) = (1.0 - beta1.powi(self.steps), 1.0 - beta2.powi(self.steps));
        for ((w, g), (m, v)) in parameters.into_iter().zip(gradients).zip(&mut self.moments) {
            tensor! {
                m[i] = beta1 * m[i] + (1 - beta1) * g[i];
                v[i] = beta2 * v[i] + (1 - beta2) * square(g[i]);
                w[i] -= rate * (m[i] / bias1) / (sqrt(v[i] / bias2) + 1e-8);
            }
        }
    }
}
