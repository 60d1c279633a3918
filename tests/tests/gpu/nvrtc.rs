//! CUDA source for every kind of kernel and element type compiles, which needs no card.

use indicial::__private::testing::offline_cuda;

#[test]
fn generated_programs_compile_for_sm_90() {
    let (gpu, compiled) = offline_cuda().unwrap();
    let failures: Vec<_> =
        (0..40).filter_map(|seed| indicial_oracle::compile(seed, 20_000, &gpu).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(compiled() >= 40, "only {} kernels were compiled", compiled());
}
