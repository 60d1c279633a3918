//! What a driver is asked to do, and what becomes of one that is broken.

use indicial::__private::testing;
use indicial::tensor;

use crate::support::{Matrix, Vector, gpu, random, same};

#[test]
fn a_card_that_cannot_run_a_kernel_is_passed_over_with_the_cause() {
    testing::open_broken(&gpu(), |_| {}).unwrap();
    let refusing =
        testing::open_broken(&gpu(), |driver| driver.refuses_shaders = true).unwrap_err();
    assert!(refusing.contains(gpu().name()) && refusing.contains("the compiler is broken"));
    assert!(
        testing::open_broken(&gpu(), |driver| driver.drops_launches = true)
            .unwrap_err()
            .contains("results are wrong")
    );
    assert!(gpu().name().contains("CUDA") || format!("{:?}", gpu()).contains("CUDA: "));
}

#[test]
fn a_kernel_is_known_by_its_content_and_its_card() {
    let keys = [false, true].map(|is_reversed| {
        let (gpu, watch) = testing::offline(testing::limits(&gpu()).clone());
        let x = Vector::<f32, _>::zeros_on(&gpu, [8]);
        for is_first in [!is_reversed, is_reversed] {
            if is_first {
                tensor!([i] = x[i] + x[i])
            } else {
                tensor!([i] = x[i] * x[i])
            };
        }
        let shaders = watch.record().shaders.clone();
        assert_ne!(
            testing::cache_key(&shaders[1], "one"),
            testing::cache_key(&shaders[1], "another")
        );
        [1, 2].map(|n| testing::cache_key(&shaders[n], "one"))
    });
    assert!(keys[0] == [keys[1][1], keys[1][0]] && keys[0][0] != keys[0][1]);
}

#[test]
fn a_repeated_block_allocates_nothing_and_waits_for_nothing() {
    let (gpu, watch) = testing::watching(&gpu());
    let mut x = Matrix::<f32>::ones([40, 40]).to_device(&gpu);
    let counts = [2, 5].map(|steps| {
        for _ in 0..steps {
            x = tensor!(let y[i, j] = x[i, k] * x[k, j]; [i, j] = softmax[j](y[i, j] + y[j, i]));
        }
        let record = watch.record();
        [record.allocations, record.waits]
    });
    assert!(counts[0] == counts[1] && counts[0][1] == 0, "{counts:?}");
    assert!(x.to_vec().iter().all(|share| (share - 0.025).abs() < 1e-6));
}

#[test]
fn a_long_kernel_is_several_batches_where_there_is_a_watchdog() {
    let (gpu, watch) =
        testing::watching(&testing::altered(&gpu(), |limits| limits.most_work = Some(1 << 20)));
    let (a, b): (Matrix, Matrix) = (random([600, 20]), random([20, 700]));
    same!(gpu, 0.0, [a, b], [i, j] = a[i, k] * b[k, j]);
    let record = watch.record();
    assert_eq!((&record.launches[..], record.batches), (&[32, 32, 32, 14][..], 4));
}

#[test]
fn a_large_tensor_comes_back_whole() {
    let x = Vector::from_fn([2_500_001], |[i]| i as u32);
    let there = x.to_device(&gpu());
    assert!(tensor!([i] = there[i]).to_cpu() == x);
}
