//! A small Llama in each format, against the same on the CPU.

#[path = "../../../examples/models/tests/tiny/mod.rs"]
mod tiny;

use indicial::{Cpu, Device};
use indicial_models::llama::Format;

use crate::support::gpu;

#[test]
fn each_format_scores_as_on_the_cpu() {
    fn scores(folder: &std::path::Path, format: Format, device: &impl Device) -> Vec<f32> {
        let model = tiny::load(folder, tiny::settings(), format, device).unwrap();
        let mut cache = model.cache();
        [&[5, 60, 33][..], &[7]]
            .iter()
            .flat_map(|ids| model.read(ids, &mut cache).unwrap().to_vec())
            .collect()
    }
    let folder = tiny::folder();
    // A difference in the last bit can round a number the other way.
    for (format, allowed) in
        [(Format::F32, 1e-4), (Format::Bf16, 0.01), (Format::Q8, 0.02), (Format::Q4, 0.02)]
    {
        let error = tiny::distance(
            &scores(folder.path(), format, &gpu()),
            &scores(folder.path(), format, &Cpu),
        );
        assert!(error < allowed, "{format:?} is {error} off");
    }
}
