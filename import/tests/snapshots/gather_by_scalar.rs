// Imported from ONNX by indicial-import.

use std::path::Path;

#[rustfmt::skip]
use indicial::{Cpu, Device, Error, Tensor, Weights, dims, try_tensor};

dims! {
    pub Batch;
    pub Time;
}

/// The model's weights, on a device.
#[rustfmt::skip]
#[allow(dead_code, clippy::type_complexity)]
pub struct Model<D: Device = Cpu> {
    device: D,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Weights::open(path)?;
        Ok(Self {
            device: Cpu,
        })
    }
}

#[rustfmt::skip]
#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
impl<D: Device> Model<D> {
    /// Runs the model.
    pub fn forward(
        &self,
        x: &Tensor<(Batch, Time), f32, D>,
    ) -> Result<Tensor<(Batch,), f32, D>, Error> {
        let [_, time] = x.shape().map(|size| size as i64);

        let last_token = try_tensor! {
            let last_token[b] = x[b, {time - 1}];
            last_token
        }?;
        last_token.try_into_dims()
    }

    /// Copies the model to a device, and panics with the error's text if that fails.
    pub fn to_device<E: Device>(&self, device: &E) -> Model<E> {
        self.try_to_device(device).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Copies the model to a device.
    pub fn try_to_device<E: Device>(&self, device: &E) -> Result<Model<E>, Error> {
        Ok(Model {
            device: device.clone(),
        })
    }
}
