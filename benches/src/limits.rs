//! The least time that this machine could take, on the benchmark's threads.

use std::hint::black_box;
use std::sync::Mutex;

use indicial::{Dyn, Tensor};

use crate::harness::Bench;

/// An empty vector on huge pages, as the peers' inputs are under `--tuned-malloc`.
pub fn huge_vec<T: indicial::Element>(capacity: usize) -> Vec<T> {
    let (mut elements, _) =
        Tensor::<(Dyn,), T>::zeros([capacity]).into_ndarray().into_raw_vec_and_offset();
    elements.clear();
    elements
}

/// The milliseconds for `count` multiply-adds, from a loop of nothing else.
pub fn arithmetic(bench: &Bench, count: usize, is_double: bool) -> f64 {
    const STEPS: usize = 1 << 19;
    let each = multiply_adds(1) * STEPS / if is_double { 2 } else { 1 };
    bench.time(|| rayon::broadcast(|_| multiply_adds(STEPS))) * count as f64
        / (each * rayon::current_num_threads()) as f64
}

/// Runs independent chains in the widest vectors, and returns the `f32` multiply-adds done.
fn multiply_adds(steps: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_mm256_fmadd_ps, _mm256_set1_ps, _mm512_fmadd_ps, _mm512_set1_ps};
        #[target_feature(enable = "avx512f")]
        fn avx512(steps: usize) -> usize {
            let (mut chains, factor) =
                (black_box([_mm512_set1_ps(0.0); 12]), black_box(_mm512_set1_ps(0.5)));
            (0..steps).for_each(|_| {
                chains.iter_mut().for_each(|chain| *chain = _mm512_fmadd_ps(factor, factor, *chain))
            });
            size_of_val(&black_box(chains)) / 4 * steps
        }
        #[target_feature(enable = "fma")]
        fn avx2(steps: usize) -> usize {
            let (mut chains, factor) =
                (black_box([_mm256_set1_ps(0.0); 12]), black_box(_mm256_set1_ps(0.5)));
            (0..steps).for_each(|_| {
                chains.iter_mut().for_each(|chain| *chain = _mm256_fmadd_ps(factor, factor, *chain))
            });
            size_of_val(&black_box(chains)) / 4 * steps
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has the feature.
            return unsafe { avx512(steps) };
        } else if is_x86_feature_detected!("fma") {
            // SAFETY: the processor has the feature.
            return unsafe { avx2(steps) };
        }
    }
    let (mut chains, factor) = (black_box([0f32; 64]), black_box(0.5f32));
    (0..steps)
        .for_each(|_| chains.iter_mut().for_each(|chain| *chain = factor.mul_add(factor, *chain)));
    black_box(chains).len() * steps
}

/// The milliseconds to read and to write so many bytes, in buffers that are already mapped.
pub fn traffic(bench: &Bench, read: usize, written: usize) -> f64 {
    const STEPS: usize = 32;
    let threads = rayon::current_num_threads();
    let buffer = |bytes: usize| Tensor::<(Dyn,), i64>::ones([(bytes / 8 / threads).max(STEPS)]);
    let buffers: Vec<_> =
        (0..threads).map(|_| Mutex::new((buffer(read), buffer(written)))).collect();
    bench.time(|| {
        rayon::broadcast(|thread| {
            let (source, target) = &mut *buffers[thread.index()].lock().expect("nothing panics");
            let (source, target) = (
                source.as_slice().expect("it is dense"),
                target.as_mut_slice().expect("it is dense"),
            );
            let step = target.len() / STEPS;
            for (source, target) in source.chunks(source.len() / STEPS).zip(target.chunks_mut(step))
            {
                // One word brings in its whole line, and several streams outrun one.
                let quarter = source.len() / 4;
                let lines = (0..quarter)
                    .step_by(8)
                    .flat_map(|at| [0, 1, 2, 3].map(|stream| source[stream * quarter + at]));
                let total = lines.fold(0, |total, word| total ^ word);
                target.fill(black_box(total));
            }
        })
    })
}
