// Imported from ONNX by indicial-import.

use std::path::Path;

#[rustfmt::skip]
use indicial::{Cpu, Device, Dyn, Error, Fixed, Tensor, Weights, try_tensor};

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
        x: &Tensor<(Fixed<4>,), f32, D>,
    ) -> Result<Tensor<(Dyn,), i64, D>, Error> {
        let places = try_tensor! {
            let places[i] = x[i] != 0.0;
            places
        }?;
        let places_found = places.nonzero();

        let last = try_tensor! {
            let last[] = max[i](places_found[i]);
            last
        }?;
        drop(places);
        let last_size = last.try_to_cpu()?.item();

        let before = try_tensor! {
            <i = {i64::max(last_size, 0)}>
            let before[i] = i;
            before
        }?;
        let before = before.try_to_device(&self.device)?;
        before.try_into_dims()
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
