// Imported from ONNX by indicial-import.

use std::path::Path;

#[rustfmt::skip]
use indicial::{Cpu, Device, Dyn, Error, Fixed, Tensor, Weights, dims, try_tensor};

dims! {
    pub Model2;
    pub PanicX;
    pub Self2;
}

/// The model's weights, on a device.
#[rustfmt::skip]
#[allow(dead_code, clippy::type_complexity)]
pub struct Model<D: Device = Cpu> {
    device: D,
    a_b: Tensor<(Fixed<2>,), f32, D>,
    a_b_2: Tensor<(Fixed<2>,), f32, D>,
    len_2: Tensor<(Fixed<2>,), f32, D>,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let weights = Weights::open(path)?;
        let a_b = weights.get("A b")?;
        let a_b_2 = weights.get("a_b")?;
        let len_2 = {
            let panic_x: Tensor<(Fixed<2>,), f32> =
                weights.get("\"); panic!(); //\n*/ {x}\u{202e}\\")?;
            let metadata: Tensor<(Fixed<2>,), f32> = weights.get("__metadata___")?;
            let metadata_2: Tensor<(Fixed<2>,), f32> = weights.get("__metadata____")?;
            let device_2: Tensor<(Fixed<2>,), f32> = weights.get("device")?;
            let self_2: Tensor<(Fixed<2>,), f32> = weights.get("self")?;
            let value_2: Tensor<(Fixed<2>,), f32> = weights.get("\u{540d}\u{524d}")?;
            let value_7: Tensor<(Fixed<2>,), f32> = weights.get("7")?;
            let sum: Tensor<(Fixed<2>,), f32> = weights.get("sum")?;
            try_tensor! {
                let len[j] = panic_x[j] + metadata[j] + metadata_2[j] + device_2[j];
                let len_2[j] = len[j] + self_2[j] + value_2[j] + value_7[j] + sum[j];
                len_2
            }?.try_into_dims()?
        };
        Ok(Self {
            device: Cpu,
            a_b, a_b_2, len_2,
        })
    }
}

#[rustfmt::skip]
#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
impl<D: Device> Model<D> {
    /// Runs the model.
    pub fn forward(
        &self,
        fn_2: &Tensor<(Model2, Fixed<2>), f32, D>,
        i: &Tensor<(PanicX, Fixed<2>), f32, D>,
        value: &Tensor<(Self2, Model2), f32, D>,
    ) -> Result<Tensor<(Dyn, Fixed<2>), f32, D>, Error> {
        if fn_2.shape()[0] != value.shape()[1] {
            try_tensor!([m] = fn_2[m, {0}] as f32 + value[{0}, m] as f32)?;
        }

        let drop_2 = try_tensor! {
            let long_long_long_long_long_long_long_long_long_long_long[m, j] = self.len_2[j]
                + self.a_b[j] + self.a_b_2[j] + fn_2[m, j];
            let drop_2[k, j] =
                cat[k](long_long_long_long_long_long_long_long_long_long_long[k, j], i[k, j],
                    long_long_long_long_long_long_long_long_long_long_long[k, j]);
            drop_2
        }?;
        drop_2.try_into_dims()
    }

    /// Copies the model to a device, and panics with the error's text if that fails.
    pub fn to_device<E: Device>(&self, device: &E) -> Model<E> {
        self.try_to_device(device).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Copies the model to a device.
    pub fn try_to_device<E: Device>(&self, device: &E) -> Result<Model<E>, Error> {
        let a_b = self.a_b.try_to_device(device)?;
        let a_b_2 = self.a_b_2.try_to_device(device)?;
        let len_2 = self.len_2.try_to_device(device)?;
        Ok(Model {
            device: device.clone(),
            a_b, a_b_2, len_2,
        })
    }
}
