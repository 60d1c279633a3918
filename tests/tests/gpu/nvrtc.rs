//! CUDA source for every kind of kernel and element type compiles, which needs no card.

use indicial::__private::testing::{Watch, cuda_limits, obstacle, offline, ptx};

use crate::support::Matrix;

fn compiled(watch: &Watch, capability: i32) -> Vec<String> {
    watch
        .record()
        .shaders
        .iter()
        .map(|shader| ptx(shader, capability).unwrap_or_else(|log| panic!("{log}")))
        .collect()
}

#[test]
fn generated_programs_compile_for_old_and_new_cards() {
    for (capability, seeds) in [(75, 0..12), (90, 12..40)] {
        let (gpu, watch) = offline(cuda_limits(capability));
        seeds.clone().for_each(|seed| indicial_oracle::compile(seed, 20_000, &gpu).unwrap());
        assert!(compiled(watch, capability).len() >= seeds.count());
    }
}

#[test]
fn tensors_in_several_buffers_compile_for_sm_90() {
    let (gpu, watch) = offline(cuda_limits(90));
    // Its buffers hold 16 GiB, but none is real.
    let table = Matrix::<f64, _>::zeros_on(&gpu, [3 << 19, 1 << 10]);
    let table = indicial::tensor!([v, m] = complex(table[v, m], 1));
    indicial::tensor!(let mut sums[v, m] = table[v, m]; sums[v / 2, m] += table[v, m]; sums);
    assert!(compiled(watch, 90).len() >= 4);
}

#[test]
fn bf16_takes_tensor_cores_only_from_sm_80_and_tiles_move_in_vectors() {
    for (capability, has_cores) in [(75, false), (80, true)] {
        let (gpu, watch) = offline(cuda_limits(capability));
        let a = Matrix::<half::bf16, _>::zeros_on(&gpu, [2048, 2048]);
        indicial::tensor!([i, j] = a[i, k] * a[k, j]);
        let product = compiled(watch, capability).pop().unwrap();
        assert_eq!(product.contains("wmma.mma"), has_cores);
        assert!(product.contains(".minnctapersm 2"));
        assert!(product.contains("st.shared.v") && product.contains("ld.shared.v4"), "{product}");
        assert!(
            !product.contains("ld.shared.f32") && !product.contains("st.shared.u16"),
            "{product}"
        );
    }
}

#[test]
fn a_card_that_nvrtc_cannot_serve_is_passed_over_with_the_cause() {
    assert!(
        obstacle(70, 13_000, 13_000)
            .unwrap()
            .contains("it is sm_70, and with NVRTC 13.0 the least is sm_75")
    );
    assert!(
        obstacle(90, 13_000, 12_080)
            .unwrap()
            .contains("newer than the driver, which is for CUDA 12.8")
    );
    assert_eq!([obstacle(70, 12_080, 13_000), obstacle(75, 13_000, 13_000)], [None, None]);
}
