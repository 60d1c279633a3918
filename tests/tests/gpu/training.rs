//! The tape, checkpoints and optimisers.

use indicial::optim::{AdamW, clip_norm};
use indicial::{Cpu, Device, Dyn, Parameters, Tensor, Weights, gradient, tensor, view};

use crate::support::{Matrix, Vector, assert_near, gpu, random};

#[derive(Parameters)]
struct Net<D: Device = Cpu> {
    up: Matrix<f32, D>,
    bias: Vector<f32, D>,
}

fn learn<D: Device>(net: &mut Net<D>, adam: &mut AdamW, x: &Matrix<f32, D>) -> f32 {
    let labels = [0, 5, 2, 1];
    let (loss, mut slopes) = gradient(net, |Net { up, bias }, tape| {
        let (x, backwards) = (x.to_device(tape), view!([j] = bias[rev(j)]).to_owned());
        let mut h = tensor!([n, j] = tanh(x[n, i] * up[i, j] + bias[j]));
        let before = h.clone();
        tensor!(h[n, j] *= backwards[j];);
        let z = Tensor::concat::<(Dyn, Dyn)>(1, &[h, before]).unwrap();
        tensor!([] = mean[n](logsumexp[c](z[n, c]) - z[n, labels[n]]))
    });
    clip_norm(&mut slopes, 0.1);
    adam.step(net, &slopes);
    loss
}

#[test]
fn training_agrees_with_the_cpu_and_resumes() {
    let (gpu, folder) = (gpu(), tempfile::tempdir().unwrap());
    let x: Matrix = Tensor::from_fn([4, 5], |[n, i]| (n as f32 - 1.3 * i as f32).sin() / 4.0);
    let mut net = Net { up: random([5, 3]), bias: random([3]) };
    let (mut remote, remote_x) = (net.to_device(&gpu), x.to_device(&gpu));
    let [mut adam, mut remote_adam] = [0.01; 2].map(AdamW::new);
    for _ in 0..2 {
        let losses =
            [learn(&mut remote, &mut remote_adam, &remote_x), learn(&mut net, &mut adam, &x)];
        assert_near(&losses[..1], &losses[1..], 1e-4, "the loss");
        remote.save(folder.path().join("net")).unwrap();
        remote_adam.save(folder.path().join("adam")).unwrap();
        remote = Net { up: Tensor::zeros_on(&gpu, [5, 3]), bias: Tensor::zeros_on(&gpu, [3]) };
        remote.load(&Weights::open(folder.path().join("net")).unwrap()).unwrap();
        remote_adam.load(&Weights::open(folder.path().join("adam")).unwrap()).unwrap();
        assert_near(&remote.up.to_vec(), &net.up.to_vec(), 1e-3, "the weights");
    }
}
