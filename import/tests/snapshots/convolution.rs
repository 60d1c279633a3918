// Imported from ONNX by indicial-import.

use std::path::Path;

#[rustfmt::skip]
use indicial::{Cpu, Device, Dyn, Error, Fixed, Tensor, Weights, dims, try_tensor};

dims! {
    pub Batch;
    pub Height;
    pub Width;
}

/// The model's weights, on a device.
#[rustfmt::skip]
#[allow(dead_code, clippy::type_complexity)]
pub struct Model<D: Device = Cpu> {
    device: D,
    filters: Tensor<(Fixed<2>, Fixed<1>, Fixed<3>, Fixed<3>), f32, D>,
    bias: Tensor<(Fixed<2>,), f32, D>,
}

#[rustfmt::skip]
impl Model {
    /// Reads the `model.safetensors` that was written with this module.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let weights = Weights::open(path)?;
        let filters = weights.get("filters")?;
        let bias = weights.get("bias")?;
        Ok(Self {
            device: Cpu,
            filters, bias,
        })
    }
}

#[rustfmt::skip]
#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
impl<D: Device> Model<D> {
    /// Runs the model.
    pub fn forward(
        &self,
        image: &Tensor<(Batch, Fixed<1>, Height, Width), f32, D>,
    ) -> Result<Tensor<(Batch, Dyn), f32, D>, Error> {
        let [_, _, height, width] = image.shape().map(|size| size as i64);

        let features = try_tensor! {
            <h: Height = {height}, w: Width = {width}, j = 3, k = 3,
                l = {i64::div_euclid(height, 2)}, m = {i64::div_euclid(width, 2)}, n = 2, p = 2>
            let active[b, i, h, w] =
                relu(pad(image[b, 0, h + j - 1, w + k - 1], 0.0) * self.filters[i, 0, j, k]
                    + self.bias[i]);
            let features[b, (i, l, m)] = max[n, p](active[b, i, 2 * l + n, 2 * m + p]);
            features
        }?;
        features.try_into_dims()
    }

    /// Copies the model to a device, and panics with the error's text if that fails.
    pub fn to_device<E: Device>(&self, device: &E) -> Model<E> {
        self.try_to_device(device).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Copies the model to a device.
    pub fn try_to_device<E: Device>(&self, device: &E) -> Result<Model<E>, Error> {
        let filters = self.filters.try_to_device(device)?;
        let bias = self.bias.try_to_device(device)?;
        Ok(Model {
            device: device.clone(),
            filters, bias,
        })
    }
}
