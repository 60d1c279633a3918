// Imported from ONNX by indicial-import.

use std::path::Path;

#[rustfmt::skip]
use indicial::{Cpu, Device, Error, Fixed, Tensor, Weights, dims, formula, try_tensor};

dims! {
    pub Batch;
}

formula! {
    fn layer_norm[m](x[m], gain[m], bias[m], epsilon) -> [m] {
        let centred[m] = x[m] - mean[n](x[n]);
        centred[m] * rsqrt(mean[n](square(centred[n])) + epsilon) * gain[m] + bias[m]
    }
}

/// The model's weights, on a device.
#[rustfmt::skip]
#[allow(dead_code, clippy::type_complexity)]
pub struct Model<D: Device = Cpu> {
    device: D,
    gain: Tensor<(Fixed<2>,), f32, D>,
    up: Tensor<(Fixed<2>, Fixed<2>, Fixed<64>), f32, D>,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let weights = Weights::open(path)?;
        let gain = weights.get("gain")?;
        let up = {
            let up: Tensor<(Fixed<2>, Fixed<128>), f32> = weights.get("up")?;
            try_tensor! {
                <i = 2, k = 64>
                let up[i, j, k] = up[j, (i, k)];
                up
            }?.try_into_dims()?
        };
        Ok(Self {
            device: Cpu,
            gain, up,
        })
    }
}

#[rustfmt::skip]
#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
impl<D: Device> Model<D> {
    /// Runs the model.
    pub fn forward(
        &self,
        x: &Tensor<(Batch, Fixed<2>), f32, D>,
    ) -> Result<Tensor<(Batch, Fixed<128>), f32, D>, Error> {
        let y = try_tensor! {
            let normal[b, i] = layer_norm![i](x[b, i], self.gain[i], 0.0, 3.0);
            let wide[b, (i, j)] = normal[b, k] * self.up[i, k, j];
            let y[b, l] = gelu(wide[b, l]);
            y
        }?;
        y.try_into_dims()
    }

    /// Copies the model to a device, and panics with the error's text if that fails.
    pub fn to_device<E: Device>(&self, device: &E) -> Model<E> {
        self.try_to_device(device).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Copies the model to a device.
    pub fn try_to_device<E: Device>(&self, device: &E) -> Result<Model<E>, Error> {
        let gain = self.gain.try_to_device(device)?;
        let up = self.up.try_to_device(device)?;
        Ok(Model {
            device: device.clone(),
            gain, up,
        })
    }
}
