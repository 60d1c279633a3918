//! Gradients of whole programs on a cluster, and the optimisers.

use indicial::optim::{AdamW, clip_norm};
use indicial::{Cpu, Device, Parameters, Tensor, Weights, dims, gradient, tensor, view};

use crate::counter::counted;
use crate::support::{Column, Row, assert_near, on_rows, random};

dims! { Word; Time; }

#[derive(Parameters)]
pub struct Model<D: Device = Cpu> {
    words: Tensor<(Word, Column), f32, D>,
    mix: Tensor<(Column, Column), f32, D>,
    gain: Tensor<(Column,), f32, D>,
}

pub fn model() -> Model {
    Model { words: random([9, 4]), mix: random([4, 4]), gain: random([4]) }
}

impl<D: Device> Model<D> {
    /// Each parameter is used by several blocks, and `gain` once with no rows at all.
    fn loss(&self) -> Tensor<(), f32, D> {
        let Self { words, mix, gain } = self;
        let ids = ndarray::Array2::from_shape_fn([7, 3], |(r, t)| (r * 5 + t * t) % 9);
        let x = tensor!([r: Row, t: Time, c] = words[ids[r, t], c] * gain[c]);
        let h = tensor! {
            let mut h[r, c] = 0 * x[r, 0, c];
            for t in .. { h[r, c] = tanh(x[r, t, c] + h[r, d] * mix[d, c] / 4); }
            h
        };
        let h = tensor!([r, c] = h[r, d] * mix[d, c] * gain[c]);
        let loss = tensor! {
            let z[r, w] = h[r, c] * words[w, c] / 4;
            [] = mean[r](logsumexp[w](z[r, w]) - z[r, ids[r, 0]])
        };
        tensor!([] = loss[] + mean[c](square(gain[c])))
    }

    /// The losses, and then the weights.
    pub fn train(&mut self, steps: usize) -> Vec<f32> {
        let (mut adam, mut all) = (AdamW::new(0.01), Vec::new());
        for _ in 0..steps {
            let (loss, mut slopes) = gradient(self, |model, _| model.loss());
            clip_norm(&mut slopes, 1.0);
            adam.step(self, &slopes);
            all.push(loss);
        }
        [all, self.words.to_vec(), self.mix.to_vec(), self.gain.to_vec()].concat()
    }
}

#[test]
fn a_step_sends_the_loss_and_then_all_its_gradients_at_once() {
    on_rows(&[2, 3, 5], |cluster, _, _| {
        let (found, traffic) = counted(|| model().to_device(cluster).train(3));
        assert_near(&found, &model().train(3));
        let sent = (traffic.all_reduces, traffic.gathers, traffic.messages, traffic.bytes);
        assert_eq!(sent, (3 * 2, 0, 0, 3 * 4 * (1 + 36 + 16 + 4)));
    });
}

/// An inverse problem: the parameter is split, and the loss follows from steps of a stencil.
fn misfit<D: Device>(start: &Tensor<(Row, Column), f32, D>) -> Tensor<(), f32, D> {
    let (mut u, taps) = (start.clone(), [0.25, 0.5, 0.25]);
    for _ in 0..2 {
        tensor!(u[r in 1..-1, c] += 0.25 * (u[r - 1, c] - 2 * u[r, c] + u[r + 1, c]););
        u = tensor!([r: Row, c] = tanh(pad(u[r + k - 1, c], 0) * taps[k]));
        u = tensor!([r, c] = u[r, c] + u[wrap(r + 1), c] * u[clamp(r - 1), c] - u[reflect(r + 2), c] / 2);
    }
    tensor!([] = mean[r, c](square(u[r, c] - 1)))
}

#[test]
fn the_gradient_of_a_window_is_a_halo_exchange_too() {
    on_rows(&[2, 3], |cluster, process, processes| {
        let whole = random::<(Row, Column)>([17, 3]);
        let rows = [0, 2, 11, 17];
        let end = if process + 1 == processes { 17 } else { rows[process + 1] };
        let part = whole.as_ndarray().slice(ndarray::s![rows[process]..end, ..]).to_owned();
        let start = Tensor::<(Row, Column), f32, _>::from_local(cluster, part).unwrap();
        let ((_, slope), traffic) = counted(|| gradient(&start, |start, _| misfit(start)));
        assert_eq!((traffic.gathers, traffic.all_reduces), (0, 1), "{traffic:?}");
        assert_eq!(slope.local().shape(), start.local().shape());
        assert_near(&slope.to_vec(), &gradient(&whole, |start, _| misfit(start)).1.to_vec());
    });
}

#[test]
fn gradients_pass_through_views_and_joins() {
    fn loss<D: Device>(
        x: &Tensor<(Row, Column), f32, D>,
        w: &Tensor<(Column,), f32, D>,
    ) -> Tensor<(), f32, D> {
        let (flat, tail, first) =
            (view!([(r, c)] = x[r, c]), view!([c, r] = x[r + 2, c]), view!([c] = w[c + 1]));
        let joined = Tensor::concat::<(Row, Column)>(0, &[x, x]).unwrap();
        let y = tensor!([r] = sin(joined[r, c] * w[c]) + joined[r, k + 0] * first[k]);
        tensor!([] = sum[n](cos(flat[n])) + sum[r](square(tail[c, r] * w[c])) + sum[s](square(y[s])) / 64)
    }
    on_rows(&[3], |cluster, _, _| {
        let (x, w) = (random([5, 3]), random([3]));
        let found =
            gradient(&(x.to_device(cluster), w.to_device(cluster)), |(x, w), _| loss(x, w)).1;
        let wanted = gradient(&(x, w), |(x, w), _| loss(x, w)).1;
        assert_near(
            &[found.0.to_vec(), found.1.to_vec()].concat(),
            &[wanted.0.to_vec(), wanted.1.to_vec()].concat(),
        );
    });
}

#[test]
fn the_gradient_through_a_view_of_each_row_stays_where_it_is() {
    fn loss<D: Device>(x: &Tensor<(Row, Time, Column), f32, D>) -> Tensor<(), f32, D> {
        let [first, last] = [0, 2].map(|t| view!([r, c] = x[r, {t}, c]));
        let merged = view!([(r, t): Row, c] = x[r, t, c]);
        let y = tensor!([n, c] = sin(merged[n, c]));
        let y = view!(<t = 3> [r, t, c] = y[(r, t), c]);
        tensor!([] = sum[r, t, c](first[r, c] * last[r, c] * y[r, t, c]))
    }
    on_rows(&[3], |cluster, _, _| {
        let x = random([7, 3, 2]);
        let moved = x.to_device(cluster);
        let (found, traffic) = counted(|| gradient(&moved, |x, _| loss(x)).1);
        assert_eq!(traffic.bytes, 4, "{traffic:?}");
        assert_near(&found.to_vec(), &gradient(&x, |x, _| loss(x)).1.to_vec());
    });
}

#[test]
fn a_checkpoint_is_loaded_into_the_parts_that_a_model_has() {
    #[derive(Parameters)]
    struct Field<D: Device> {
        u: Tensor<(Row,), f32, D>,
    }
    on_rows(&[2], |cluster, process, _| {
        let part = |value| Tensor::<(Row,)>::full([1 + 4 * process], value);
        let [saved, mut loaded] = [process as f32, 9.0]
            .map(|own| Field { u: Tensor::from_local(cluster, part(own)).unwrap() });
        let file = tempfile::NamedTempFile::new().unwrap();
        saved.save(file.path()).unwrap();
        loaded.load(&Weights::open(file.path()).unwrap()).unwrap();
        assert_eq!(loaded.u.local(), part(process as f32));
    });
}

#[test]
fn an_optimiser_splits_its_state_as_the_parameters_are() {
    on_rows(&[3], |cluster, _, _| {
        fn steps<D: Device>(device: &D) -> (Vec<f32>, usize) {
            let (mut x, mut adam) = (random::<(Row,)>([7]).to_device(device), AdamW::new(0.1));
            let mut step = |adam: &mut AdamW| {
                let slope = gradient(&x, |x, _| tensor!([] = sum[r](sin(x[r])))).1;
                counted(|| adam.step(&mut x, &slope)).1.bytes
            };
            let (first, file) = (step(&mut adam), tempfile::NamedTempFile::new().unwrap());
            adam.save(file.path()).unwrap();
            let mut resumed = AdamW::new(0.1);
            resumed.load(&Weights::open(file.path()).unwrap()).unwrap();
            let sent = first + step(&mut resumed);
            (x.to_vec(), sent)
        }
        let (found, sent) = steps(cluster);
        assert_near(&found, &steps(&Cpu).0);
        assert_eq!(sent, 0);
    });
}
