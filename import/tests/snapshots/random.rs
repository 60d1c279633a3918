// Imported from ONNX by indicial-import.

use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};

#[rustfmt::skip]
use indicial::{Cpu, Device, Error, Fixed, Tensor, Weights, dims, try_tensor};

dims! {
    pub Rows;
}

/// The model's weights, on a device.
#[rustfmt::skip]
#[allow(dead_code, clippy::type_complexity)]
pub struct Model<D: Device = Cpu> {
    device: D,
    /// How often it has run, which makes each run's random numbers new.
    draws: AtomicI64,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Weights::open(path)?;
        let draws = AtomicI64::new(0);
        Ok(Self {
            device: Cpu,
            draws,
        })
    }
}

#[rustfmt::skip]
#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
impl<D: Device> Model<D> {
    /// Runs the model.
    pub fn forward(
        &self,
        logits: &Tensor<(Rows, Fixed<3>), f32, D>,
    ) -> Result<(
        Tensor<(Rows, Fixed<3>), i32, D>,
        Tensor<(Rows, Fixed<3>), f32, D>,
        Tensor<(Rows, Fixed<3>), f32, D>,
    ), Error> {
        let [rows, _] = logits.shape().map(|size| size as i64);
        let draw = self.draws.fetch_add(1, Ordering::Relaxed);

        let (class, difference, coin) = try_tensor! {
            <r: Rows = {rows}, i = 3>
            let class_2[r, i] = softmax[i](logits[r, i]);
            let class_3[r, i] = cumsum[i](class_2[r, i]);
            let class_total[r] = max[i](class_3[r, i]);
            let class_luck[r, i] = uniform(5, {draw}, r, i) * class_total[r];
            let class[r, i] = sum[j]((class_3[r, j] <= class_luck[r, i]) as i64) as i32;
            let difference[r, i] = 1_f32 * normal(1, {draw}, r, i)
                - 1_f32 * normal(2, {draw}, r, i);
            let coin[r, i] =
                (1_f32 * uniform(4, {draw}, r, i) < 1_f32 * uniform(3, {draw}, r, i)) as f32;
            (class, difference, coin)
        }?;
        Ok((class.try_into_dims()?, difference.try_into_dims()?, coin.try_into_dims()?))
    }

    /// Copies the model to a device, and panics with the error's text if that fails.
    pub fn to_device<E: Device>(&self, device: &E) -> Model<E> {
        self.try_to_device(device).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Copies the model to a device.
    pub fn try_to_device<E: Device>(&self, device: &E) -> Result<Model<E>, Error> {
        let draws = AtomicI64::new(self.draws.load(Ordering::Relaxed));
        Ok(Model {
            device: device.clone(),
            draws,
        })
    }
}
