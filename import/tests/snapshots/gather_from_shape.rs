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
    ) -> Result<Tensor<(Batch, Time), f32, D>, Error> {
        let shares = try_tensor! {
            let shares[b, t] = x[b, t] / (len(t) as f32);
            shares
        }?;
        shares.try_into_dims()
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
