//! What a device cannot do is an error that names the cause, and harms nothing else.

use indicial::__private::testing;
use indicial::{Dyn, Tensor, tensor, try_tensor};

use crate::support::{Matrix, Vector, assert_fails, gpu};

#[test]
fn data_errors_read_as_on_the_cpu_and_keep_earlier_writes() {
    let (table, ids) =
        (Vector::<f32>::ones([3]), Vector::from_vec([3], vec![0i64, -1, 7]).unwrap());
    let on_cpu = try_tensor!([n] = table[ids[n]]).unwrap_err();
    let (mut table, ids, mut count) = (table.to_device(&gpu()), ids.to_device(&gpu()), [0]);
    assert_eq!(try_tensor!([n] = table[ids[n]]).unwrap_err(), on_cpu);
    assert_fails(try_tensor!([n] = 7 / ids[n]), &["division by zero", "n = 0"]);
    assert_fails(try_tensor!(count[0] += 1; table[i] *= 2; table[ids[n]] = 5;), &["position -1"]);
    assert_eq!((table.to_vec(), count), (vec![2.0; 3], [1]));
}

#[test]
fn two_gpus_do_not_mix() {
    let (first, second) = (gpu(), testing::cramped(&gpu()));
    let [a, b] = [&first, &second].map(|gpu| Vector::<f32>::ones([2]).to_device(gpu));
    assert_fails(try_tensor!([i] = a[i] + b[i]), &["`a`", "`b`", "another GPU", "to_device"]);
    assert_fails(Tensor::concat::<(Dyn,)>(0, &[&a, &b]), &["tensor 1", "another GPU"]);
    assert_eq!(tensor!([i] = a[i] + { b.to_device(&first) }[i]).to_vec(), [2.0; 2]);
}

#[test]
fn what_the_device_lacks_is_named() {
    let single = testing::without_f64(&gpu());
    assert_fails(Vector::<f64>::ones([2]).try_to_device(&single), &["does not support `f64`"]);
    let x = Vector::<f32>::ones([2]).to_device(&single);
    assert_fails(try_tensor!([i] = (x[i] as f64 / 3) as f32), &["does not support `f64`"]);
    assert_fails(try_tensor!([i] = { f32::cbrt }(x[i])), &["Rust function", "only on the CPU"]);

    let x = Vector::<f64>::ones([1]).to_device(&gpu());
    match try_tensor!([] = sin(x[0])) {
        Ok(sine) => assert!((sine.item() - 1f64.sin()).abs() < 1e-15),
        refusal => assert_fails(refusal, &["wgpu", "`sin` in `f64`"]),
    }
    assert!((tensor!([] = exp(x[0])).item() - 1f64.exp()).abs() < 1e-15);
}

#[test]
fn a_buffer_that_is_too_large_fails_before_any_write() {
    assert_fails(
        Matrix::<f32, _>::try_zeros_on(&gpu(), [1 << 20, 1 << 20]),
        &["too large", gpu().name()],
    );
    let mut x = Vector::<f32>::ones([1 << 17]).to_device(&gpu());
    assert_fails(try_tensor!(x[i] = 2; [i, j] = x[i] + x[j]), &["too large"]);
    assert_eq!(tensor!([] = max[i](x[i])).item(), 1.0);
}

/// Here the limits let the request through, and it is cubecl or the driver that refuses.
#[test]
fn a_refused_allocation_or_shader_is_an_error_and_not_zeros() {
    let boastful = testing::overstated(&gpu());
    let huge = || Vector::<num_complex::Complex<f64>, _>::try_zeros_on(&boastful, [2_000_000_000]);
    assert_fails(huge(), &["out of memory"]);
    let x = Vector::<f32>::ones([4]).to_device(&boastful);
    assert_eq!(tensor!([] = sum[i](x[i])).item(), 4.0);
    assert_fails(testing::launch_oversized_shader(&gpu()), &["the shader", "failed"]);
    assert_eq!(tensor!([] = sum[i](x[i] * 2)).item(), 8.0);
}
