//! Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

use super::state::State;
use super::{require, widely};
use crate::Parameters;
use crate::arguments::Input;
use crate::error::{Result, expect};

/// Adam with decoupled weight decay.
#[derive(Debug)]
pub struct AdamW {
    /// The learning rate.
    pub lr: f64,
    /// How slowly the means of the gradient and of its square change; `(0.9, 0.999)` at first.
    pub betas: (f64, f64),
    /// Added to the divisor; `1e-8` at first.
    pub eps: f64,
    /// Each step shrinks a weight by `lr` times this; `0.01` at first.
    pub weight_decay: f64,
    state: State<2>,
}

impl AdamW {
    /// One with this learning rate, which has taken no step.
    pub fn new(lr: impl Into<f64>) -> Self {
        let state = State::new(["exp_avg", "exp_avg_sq"]);
        Self { lr: lr.into(), betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.01, state }
    }

    /// Moves the `parameters` one step against their `gradients`.
    ///
    /// # Panics
    ///
    /// If a setting is out of range, or the gradients or the state do not fit the parameters; nothing
    /// has then changed. Also if the device fails.
    #[track_caller]
    pub fn step<P: Parameters>(&mut self, parameters: &mut P, gradients: &P) {
        let Self { lr, betas, eps, weight_decay, ref mut state } = *self;
        for (setting, value) in [("lr", lr), ("eps", eps), ("weight_decay", weight_decay)] {
            expect(require(setting, value, 0.0..));
        }
        expect(require("betas.0", betas.0, 0.0..1.0).and(require("betas.1", betas.1, 0.0..1.0)));
        let settings = Settings { lr, betas, eps, weight_decay };
        expect(state.step(parameters, gradients, &|w, g, moments, step| {
            settings.update(w, g, moments, step)
        }));
    }

    /// Writes its [state](super#state) to a safetensors file.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    #[cfg(feature = "safetensors")]
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        self.state.save(path.as_ref())
    }

    /// Takes the state that [`save`](Self::save) wrote. The next step checks it against the parameters.
    ///
    /// # Errors
    ///
    /// If the file holds anything else. Nothing has then changed.
    #[cfg(feature = "safetensors")]
    pub fn load(&mut self, weights: &crate::Weights) -> Result<()> {
        self.state.load(weights)
    }
}

struct Settings {
    lr: f64,
    betas: (f64, f64),
    eps: f64,
    weight_decay: f64,
}

impl Settings {
    fn update(&self, w: Input<'_>, g: Input<'_>, [m, v]: [Input<'_>; 2], step: i64) -> Result<()> {
        macro_rules! block {
            ($wide:ident) => {
                crate::site::site! {
                    m[..] += fresh * (g[..] as $wide - m[..]);
                    v[..] = beta * v[..] + fresh_square * square(g[..] as $wide);
                    w[..] = (w[..] as $wide * kept - rate * m[..] / (sqrt(v[..]) * correction + eps)) as Own;
                }
            };
        }
        let Self { lr, betas: (first, beta), eps, weight_decay } = *self;
        let (fresh, fresh_square, kept) = (1.0 - first, 1.0 - beta, 1.0 - lr * weight_decay);
        let [bias, square_bias] = [first, beta].map(|own| 1.0 - own.powf(step as f64));
        let (rate, correction) = (lr / bias, square_bias.sqrt().recip());
        widely!(
            block,
            [w, g, m, v],
            [fresh, beta, fresh_square, kept, rate, correction, eps],
            &mut []
        )
    }
}
