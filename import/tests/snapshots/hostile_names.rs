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
    panic_x: Tensor<(Fixed<2>,), f32, D>,
    metadata: Tensor<(Fixed<2>,), f32, D>,
    metadata_2: Tensor<(Fixed<2>,), f32, D>,
    device_2: Tensor<(Fixed<2>,), f32, D>,
    self_2: Tensor<(Fixed<2>,), f32, D>,
    value_2: Tensor<(Fixed<2>,), f32, D>,
    value_7: Tensor<(Fixed<2>,), f32, D>,
    sum: Tensor<(Fixed<2>,), f32, D>,
    a_b: Tensor<(Fixed<2>,), f32, D>,
    a_b_2: Tensor<(Fixed<2>,), f32, D>,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let weights = Weights::open(path)?;
        Ok(Self {
            device: Cpu,
            panic_x: weights.get("\"); panic!(); //\n*/ {x}\u{202e}\\")?,
            metadata: weights.get("__metadata___")?,
            metadata_2: weights.get("__metadata____")?,
            device_2: weights.get("device")?,
            self_2: weights.get("self")?,
            value_2: weights.get("\u{540d}\u{524d}")?,
            value_7: weights.get("7")?,
            sum: weights.get("sum")?,
            a_b: weights.get("A b")?,
            a_b_2: weights.get("a_b")?,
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
            let len[j] = self.panic_x[j] + self.metadata[j] + self.metadata_2[j] + self.device_2[j];
            let len_2[j] = len[j] + self.self_2[j] + self.value_2[j] + self.value_7[j]
                + self.sum[j];
            let long_long_long_long_long_long_long_long_long_long_long[m, j] = len_2[j]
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
        Ok(Model {
            device: device.clone(),
            panic_x: self.panic_x.try_to_device(device)?,
            metadata: self.metadata.try_to_device(device)?,
            metadata_2: self.metadata_2.try_to_device(device)?,
            device_2: self.device_2.try_to_device(device)?,
            self_2: self.self_2.try_to_device(device)?,
            value_2: self.value_2.try_to_device(device)?,
            value_7: self.value_7.try_to_device(device)?,
            sum: self.sum.try_to_device(device)?,
            a_b: self.a_b.try_to_device(device)?,
            a_b_2: self.a_b_2.try_to_device(device)?,
        })
    }
}
