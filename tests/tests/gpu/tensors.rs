//! Tensors on a GPU: moving, viewing, joining and writing them.

use half::{bf16, f16};
use indicial::{Cpu, Device, Dyn, Element, Gpu, Tensor, dims, tensor, view};
use num_complex::Complex;

use crate::support::{Matrix, Vector, assert_fails, gpu, random};

#[test]
fn the_chosen_gpu_is_listed_first_and_named() {
    let all = Gpu::all();
    assert_eq!(all[0], gpu());
    assert!(["wgpu", "CUDA"].iter().any(|back_end| gpu().name().contains(back_end)), "{}", gpu());
    assert_eq!(
        Vector::<f32>::ones([1]).to_device(&all[all.len() - 1]).device(),
        &all[all.len() - 1]
    );
}

#[test]
fn every_element_type_goes_there_and_back() {
    fn check<T: Element>(values: [T; 3]) {
        let there = Vector::from_vec([3], values.into()).unwrap().to_device(&gpu());
        assert_eq!(there.to_cpu().to_vec(), values);
        assert_eq!(tensor!([i] = there[rev(i)]).to_vec(), [values[2], values[1], values[0]]);
        assert_eq!(Tensor::<(Dyn,), T, _>::zeros_on(&gpu(), [2]).to_vec(), [T::default(); 2]);
    }
    macro_rules! extremes {
        ($($ty:ty),*) => { $(check([<$ty>::MIN, <$ty>::default(), <$ty>::MAX]);)* };
    }
    extremes!(f32, f64, f16, bf16, i8, u8, i16, u16, i32, u32, i64, u64, usize);
    check([f16::MIN_POSITIVE_SUBNORMAL, f16::INFINITY, f16::ONE]);
    check([true, true, false]);
    check([Complex::new(1f32, 2.0), Complex::i(), Complex::new(-3.0, 0.0)]);
    check([Complex::new(1f64, 2.0), Complex::i(), Complex::new(-3.0, 0.0)]);
}

#[test]
fn generic_code_runs_on_both_devices() {
    dims! { Row; Column = 3; }
    fn centred<D: Device>(
        x: &Tensor<(Row, Column), f32, D>,
        scale: f32,
    ) -> Tensor<(Row, Column), f32, D> {
        let mut y = Tensor::zeros_on(x.device(), x.shape());
        let weights = [1.0, 2.0, 3.0];
        tensor!(y[r, c] += (x[r, c] - mean[k](x[r, k])) * weights[c] * scale);
        y
    }
    let x = Tensor::from_fn([2, 3], |[r, c]| (r * c) as f32);
    assert_eq!(centred(&x.to_device(&gpu()), 2.0).to_cpu(), centred(&x.to_device(&Cpu), 2.0));
    assert_eq!(centred(&x.to_device(&gpu()), -1.0).to_string(), centred(&x, -1.0).to_string());
}

#[test]
fn a_small_static_block_writes_on_the_gpu() {
    type Square<D> = Tensor<(indicial::Fixed<2>, indicial::Fixed<2>), f32, D>;
    let (a, mut b) = (Square::ones([2, 2]).to_device(&gpu()), Square::zeros_on(&gpu(), [2, 2]));
    tensor!(b[i, j] = a[i, k] * a[k, j]);
    assert_eq!(b.to_vec(), [2.0; 4]);
}

#[test]
fn views_share_the_buffer() {
    let x: Matrix = random([6, 8]);
    let there = x.to_device(&gpu());
    let (wanted, found) =
        (view!([j, i] = x[2 * i + 1, rev(j)]), view!([j, i] = there[2 * i + 1, rev(j)]));
    assert_eq!(found.to_vec(), wanted.to_vec());
    assert_eq!(view!([j] = found[j + 2, 1]).to_owned().to_cpu(), view!([j] = wanted[j + 2, 1]));
    assert_eq!(tensor!([i] = sum[j](found[j, i])).to_cpu(), tensor!([i] = sum[j](wanted[j, i])));
    assert_eq!(view!([] = there[4, 5]).item(), x[[4, 5]]);
    for row in 0..6 {
        let part = view!([j] = there[{ row }, j]);
        assert_eq!(tensor!([j] = -part[j]).to_cpu(), tensor!([j] = -x[{ row }, j]));
    }
}

#[test]
fn concat_nonzero_and_clone_stay_on_the_gpu() {
    let parts = [2, 0, 5].map(|columns| random::<(Dyn, Dyn)>([3, columns]));
    let there = parts.each_ref().map(|part| part.to_device(&gpu()));
    let mut joined: Matrix<f32, Gpu> = Tensor::concat(1, &there).unwrap();
    let (copy, wanted): (_, Matrix) = (joined.clone(), Tensor::concat(1, &parts).unwrap());
    tensor!(joined[i, j] = 9);
    assert_eq!((copy.to_cpu(), joined.to_vec()), (wanted, vec![9.0; 21]));
    assert_fails(Tensor::concat::<(Dyn, Dyn)>(0, &there), &["differ on axis 1"]);

    let x = Vector::from_vec([4], vec![3.0f32, -1.0, 0.0, 4.0]).unwrap().to_device(&gpu());
    let kept: Vector<i64, Gpu> = tensor!([i] = x[i] > 0).nonzero();
    assert_eq!(tensor!([n] = x[kept[n]]).to_vec(), [3.0, 4.0]);
}

#[test]
fn threads_see_each_others_writes() {
    let mut x = Vector::<i32, _>::zeros_on(&gpu(), [1000]);
    for round in 0..20 {
        let before =
            std::thread::scope(|scope| scope.spawn(|| tensor!([] = sum[i](x[i]))).join().unwrap());
        std::thread::scope(|scope| drop(scope.spawn(|| tensor!(x[i] += 1))));
        assert_eq!(before.item(), 1000 * round);
    }
}
