// Imported from ONNX by indicial-import.

use std::path::Path;

#[rustfmt::skip]
use indicial::{Cpu, Device, Error, Fixed, Tensor, Weights, dims, try_tensor};

dims! {
    pub Tokens;
}

/// The model's weights, on a device.
#[rustfmt::skip]
#[allow(dead_code, clippy::type_complexity)]
pub struct Model<D: Device = Cpu> {
    device: D,
    table: Tensor<(Fixed<3>, Fixed<2>), f32, D>,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let weights = Weights::open(path)?;
        let table = weights.get("table")?;
        Ok(Self {
            device: Cpu,
            table,
        })
    }
}

#[rustfmt::skip]
#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
impl<D: Device> Model<D> {
    /// Runs the model.
    pub fn forward(
        &self,
        ids: &Tensor<(Tokens,), i64, D>,
    ) -> Result<Tensor<(Tokens, Fixed<2>), f32, D>, Error> {
        let rows = try_tensor! {
            let rows_position[t] = if ids[t] < 0 { ids[t] + 3 } else { ids[t] };
            let rows[t, i] = self.table[rows_position[t], i];
            rows
        }?;
        rows.try_into_dims()
    }

    /// Copies the model to a device, and panics with the error's text if that fails.
    pub fn to_device<E: Device>(&self, device: &E) -> Model<E> {
        self.try_to_device(device).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Copies the model to a device.
    pub fn try_to_device<E: Device>(&self, device: &E) -> Result<Model<E>, Error> {
        let table = self.table.try_to_device(device)?;
        Ok(Model {
            device: device.clone(),
            table,
        })
    }
}
