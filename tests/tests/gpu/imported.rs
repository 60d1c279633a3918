//! A model from the ONNX importer, moved to a GPU.

use indicial::{AnyTensor, Dyn, Tensor, Weights};

use crate::support::{Images, assert_near, gpu, random};

mod model {
    include!("../../../import/tests/snapshots/convolution.rs");
}

#[test]
fn an_imported_model_gives_what_it_does_on_the_cpu() {
    let (filters, bias): (Images, Tensor<(Dyn,)>) = (random([2, 1, 3, 3]), random([2]));
    let file = tempfile::NamedTempFile::new().unwrap();
    Weights::save(&file, [("filters", AnyTensor::from(filters)), ("bias", bias.into())]).unwrap();
    let (model, image, gpu) = (model::Model::load(&file).unwrap(), random([3, 1, 9, 12]), gpu());
    let found = model.to_device(&gpu).forward(&image.to_device(&gpu)).unwrap();
    assert_near(&found.to_vec(), &model.forward(&image).unwrap().to_vec(), 1e-6, "the model");
}
