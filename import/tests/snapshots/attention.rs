// Imported from ONNX by indicial-import.

use std::path::Path;

#[rustfmt::skip]
use indicial::{Cpu, Device, Error, Fixed, Tensor, Weights, dims, try_tensor};

dims! {
    pub Batch;
    pub Seq;
}

/// The model's weights, on a device.
#[rustfmt::skip]
#[allow(dead_code, clippy::type_complexity)]
pub struct Model<D: Device = Cpu> {
    device: D,
    projection: Tensor<(Fixed<1>, Fixed<6>), f32, D>,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let weights = Weights::open(path)?;
        let projection = weights.get("projection")?;
        Ok(Self {
            device: Cpu,
            projection,
        })
    }
}

#[rustfmt::skip]
#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
impl<D: Device> Model<D> {
    /// Runs the model.
    pub fn forward(
        &self,
        x: &Tensor<(Batch, Seq, Fixed<1>), f32, D>,
    ) -> Result<Tensor<(Batch, Seq, Fixed<6>), f32, D>, Error> {
        let y = try_tensor! {
            <j = 2, k = 3>
            let projected[b, s, i] = x[b, s, 0] * self.projection[0, i];
            let shares[b, j, s, t] = softmax[t](projected[b, s, (j, k)] * projected[b, t, (j, k)]);
            let y[b, s, (j, k)] = shares[b, j, s, t] * projected[b, t, (j, k)];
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
        let projection = self.projection.try_to_device(device)?;
        Ok(Model {
            device: device.clone(),
            projection,
        })
    }
}
