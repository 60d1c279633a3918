//! The limits of Metal and DirectX 12, and their shaders as naga translates them, which needs neither.

use indicial::__private::testing::shader::{Op, Statement, Ty};
use indicial::__private::testing::{Watch, directx_limits, metal_limits, offline, wgsl};
use indicial::{Gpu, tensor};
use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use crate::support::{Vector, run_each_form, statements};

fn modules(
    gpu: &Gpu,
    watch: &Watch,
    capabilities: Capabilities,
) -> Vec<(naga::Module, ModuleInfo)> {
    run_each_form(gpu);
    for seed in 0..40 {
        let outcome = indicial_oracle::compile(seed, 5_000, gpu);
        assert!(
            outcome.as_ref().err().is_none_or(|error| error.contains("does not support `")),
            "{outcome:?}"
        );
    }
    let shaders = watch.record().shaders.clone();
    assert!(shaders.len() >= 40);
    let each = shaders.iter().map(|shader| {
        let source = wgsl(shader).unwrap();
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        (module, info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source))))
    });
    each.collect()
}

#[test]
fn shaders_translate_to_metal_and_show_it_no_infinity() {
    let (gpu, watch) = offline(metal_limits());
    let capabilities = Capabilities::SHADER_INT64
        | Capabilities::SHADER_FLOAT16
        | Capabilities::SHADER_FLOAT32_ATOMIC
        | Capabilities::SUBGROUP;
    for (module, info) in modules(&gpu, watch, capabilities) {
        let options = msl::Options { lang_version: (3, 0), ..Default::default() };
        msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    }
    let is_foldable = |own: &&Statement| matches!(own, Statement::Let(_, Ty::F32, Op::Constant(bits)) if !f32::from_bits(*bits as u32).is_finite());
    assert!(
        watch
            .record()
            .shaders
            .iter()
            .all(|shader| !statements(&shader.body).iter().any(is_foldable))
    );
}

#[test]
fn shaders_translate_to_hlsl_with_no_long_integers() {
    let (gpu, watch) = offline(directx_limits());
    for (module, info) in modules(&gpu, watch, Capabilities::empty()) {
        let (options, pipeline, mut text) =
            (hlsl::Options::default(), Default::default(), String::new());
        hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None).unwrap();
    }
}

#[test]
fn metal_keeps_two_of_its_31_buffers() {
    let (gpu, watch) = offline(metal_limits());
    let parts: Vec<_> = (0..31).map(|_| Vector::<f32, _>::zeros_on(&gpu, [8])).collect();
    macro_rules! total {
        ($($n:literal)*) => { tensor!([i] = 0 $(+ { parts[$n] }[i])*) };
    }
    total!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
    assert!(
        metal_limits().bindings == 29
            && watch.record().shaders.iter().all(|own| own.bindings.len() <= 29)
    );
}

#[test]
fn a_full_page_of_directx_still_fits_once_it_is_aligned() {
    assert!(directx_limits().buffer_bytes.next_multiple_of(256) <= i32::MAX as usize);
}
