//! Stochastic gradient descent.

use super::state::State;
use super::{require, widely};
use crate::arguments::Input;
use crate::error::{Result, expect};
use crate::parameters::each_float;
use crate::{Error, Parameters};

/// Stochastic gradient descent, with or without momentum.
#[derive(Debug)]
pub struct Sgd {
    /// The learning rate.
    pub lr: f64,
    /// How much of its velocity a step keeps; 0 at first.
    pub momentum: f64,
    /// How much of each gradient, after the first, the velocity leaves out; 0 at first.
    pub dampening: f64,
    /// This much of each weight is added to its gradient; 0 at first.
    pub weight_decay: f64,
    /// Whether the momentum is Nesterov's, which takes no dampening; `false` at first.
    pub nesterov: bool,
    state: State<1>,
}

impl Sgd {
    /// One with this learning rate, which has taken no step.
    pub fn new(lr: impl Into<f64>) -> Self {
        let state = State::new(["momentum_buffer"]);
        Self {
            lr: lr.into(),
            momentum: 0.0,
            dampening: 0.0,
            weight_decay: 0.0,
            nesterov: false,
            state,
        }
    }

    /// Moves the `parameters` one step against their `gradients`.
    ///
    /// # Panics
    ///
    /// If a setting is out of range, or the gradients or the state do not fit the parameters; nothing
    /// has then changed. Also if the device fails.
    #[track_caller]
    pub fn step<P: Parameters>(&mut self, parameters: &mut P, gradients: &P) {
        let Self { lr, momentum, dampening, weight_decay, nesterov, ref mut state } = *self;
        for (setting, value) in [
            ("lr", lr),
            ("momentum", momentum),
            ("dampening", dampening),
            ("weight_decay", weight_decay),
        ] {
            expect(require(setting, value, 0.0..));
        }
        let settings = Settings { lr, momentum, dampening, weight_decay, nesterov };
        expect(match (momentum == 0.0, nesterov) {
            (is_plain, true) if is_plain || dampening != 0.0 => {
                Err(Error::new("`nesterov` needs a `momentum`, and no `dampening`"))
            }
            (true, _) => {
                each_float([parameters], [gradients], &mut |_, [w], [g]| settings.descend(w, g))
            }
            (false, _) => state.step(parameters, gradients, &|w, g, [velocity], step| {
                settings.coast(w, g, velocity, step)
            }),
        });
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
    momentum: f64,
    dampening: f64,
    weight_decay: f64,
    nesterov: bool,
}

impl Settings {
    fn descend(&self, w: Input<'_>, g: Input<'_>) -> Result<()> {
        macro_rules! block {
            ($wide:ident) => { crate::site::site!(w[..] = (w[..] as $wide * kept - lr * g[..] as $wide) as Own;) };
        }
        let (lr, kept) = (self.lr, 1.0 - self.lr * self.weight_decay);
        widely!(block, [w, g], [lr, kept], &mut [])
    }

    fn coast(&self, w: Input<'_>, g: Input<'_>, velocity: Input<'_>, step: i64) -> Result<()> {
        macro_rules! block {
            ($wide:ident) => {
                crate::site::site! {
                    let slope[..] = g[..] as $wide + if decay == 0 { 0 } else { decay * w[..] as $wide };
                    velocity[..] = momentum * velocity[..] + fresh * slope[..];
                    let ahead[..] = if nesterov == 0 { velocity[..] } else { slope[..] + momentum * velocity[..] };
                    w[..] = (w[..] as $wide - lr * ahead[..]) as Own;
                }
            };
        }
        let Self { lr, momentum, weight_decay: decay, .. } = *self;
        let (fresh, nesterov) =
            (if step == 1 { 1.0 } else { 1.0 - self.dampening }, f64::from(self.nesterov));
        widely!(block, [w, g, velocity], [lr, momentum, decay, fresh, nesterov], &mut [])
    }
}
