//! What may stand as an operand or a scalar, and how names resolve.

use std::cell::RefCell;

use indicial::{Dyn, Fixed, Tensor, tensor, try_tensor};
use ndarray::{Array1, ArrayD, IxDyn, array, s};

use crate::support::*;

struct Layer {
    w: Matrix<i32>,
    gain: i32,
}

impl Layer {
    fn apply(&self, x: &[i32]) -> Vector<i32> {
        tensor!([i] = self.w[i, j] * x[j] + self.gain)
    }

    fn double(&mut self) {
        tensor!(self.w[i, j] *= self.gain;);
    }
}

#[test]
fn fields_and_braces_are_borrowed() {
    let mut layers = [2, 3].map(|gain| Layer { w: counting(2, 2), gain });
    assert_eq!(layers[0].apply(&[1, 10]).to_vec(), [12, 34]);
    layers[0].double();
    let (n, pair) = (0, (vector(&[1, 2]), 5));
    assert_eq!(tensor!([j, i] = {layers[n].w}[i, j]).to_vec(), [0, 4, 2, 6]);
    assert_eq!(tensor!([i] = pair.0[i] * pair.1).to_vec(), [5, 10]);
    assert_eq!(tensor!([i] = { vector(&[4, 5]) }[i] + 1).to_vec(), [5, 6]);
    tensor!({layers[1].w}[i, j] = {layers[1].w}[j, i];);
    assert_eq!(layers[1].w.to_vec(), [0, 2, 1, 3]);
}

#[test]
fn tensors_are_read_behind_any_references() {
    let mut x = vector(&[1, 2]);
    let (view, twice) = (x.view(), &&x);
    assert_eq!(tensor!([i] = view[i] + twice[i]).to_vec(), [2, 4]);
    let unique = &mut x;
    tensor!(unique[i] += 1;);
    assert_eq!(tensor!([i] = unique[i]).to_vec(), [2, 3]);
}

#[test]
fn every_kind_of_ndarray_is_an_operand() {
    let mut owned = array![[1, 2], [3, 4]];
    let (view, shared, any) = (owned.t(), owned.to_shared(), owned.clone().into_dyn());
    let row = array![100, 200];
    let stretched = row.broadcast((2, 2)).unwrap();
    let y: Matrix<i32> = tensor!([i, j] = view[i, j] + shared[i, j] + any[i, j] + stretched[i, j]);
    assert_eq!(y.to_vec(), [103, 207, 108, 212]);
    let mut column = owned.slice_mut(s![..;-1, 0]);
    tensor!(column[i] = row[i];);
    assert_eq!(owned, array![[200, 2], [100, 4]]);
}

#[test]
fn writing_a_shared_array_leaves_its_other_owners_alone() {
    let mut mine = array![1, 2].into_shared();
    let theirs = mine.clone();
    tensor!(mine[i] += 1;);
    assert_eq!((mine.to_vec(), theirs.to_vec()), (vec![2, 3], vec![1, 2]));
}

#[test]
fn a_dynamic_rank_is_checked_when_the_block_runs() {
    let x = ArrayD::<f32>::zeros(IxDyn(&[2, 3, 4]));
    assert_fails(try_tensor!([i, j] = x[i, j]), &["`x`", "2", "3"]);
}

#[test]
fn slices_vectors_and_arrays_nest() {
    let (slice, rows): (&[i32], Vec<[i32; 3]>) = (&[1, 10, 100], vec![[1, 2, 3], [4, 5, 6]]);
    let y: Vector<i32> = tensor!([n] = rows[n, k] * slice[k]);
    assert_eq!(y.to_vec(), [321, 654]);
    let cube = [[[1, 2], [3, 4]], [[5, 6], [7, 8]]];
    let y: Tensor<(Fixed<2>, Fixed<2>), i32> = tensor!([k, i] = cube[i, 1, k]);
    assert_eq!(y.to_vec(), [3, 7, 4, 8]);
    let mut out = [[0; 2]; 4];
    let part = &mut out[1..];
    tensor!(part[k, n] = rows[n, k];);
    assert_eq!(out, [[0, 0], [1, 4], [2, 5], [3, 6]]);
}

#[test]
fn a_bare_name_is_an_index_then_a_local_then_a_scalar() {
    let (x, i, s) = (vector(&[10_i64, 20, 30]), 2_usize, 1000_i64);
    assert_eq!(tensor!([i] = x[i] + i + s).to_vec(), [1010, 1021, 1032]);
    assert_eq!(tensor!([i] = x[{ i }] + x[i]).to_vec(), [40, 50, 60]);
    assert_eq!(tensor!(let s = x[0]; [i] = x[i] + s + {s}).to_vec(), [1020, 1030, 1040]);
    assert_eq!(tensor!([i] = min(x[i], i64::MAX)).to_vec(), [10, 20, 30]);
}

#[test]
fn rank_zero_is_read_with_empty_brackets() {
    let (x, y) = (vector(&[1, 9, 3]), vector(&[10, 20, 30]));
    assert_eq!(tensor!(let best = argmax[i](x[i]); [] = y[best[]]).item(), 20);
    let best = tensor!([] = argmin[i](x[i]));
    assert_eq!(tensor!([] = y[best[]] + best[] as i32).item(), 10);
    let mut total = ndarray::arr0(1);
    tensor!(total[] += x[i] * y[i];);
    assert_eq!(total[()], 281);
}

#[test]
fn braces_are_evaluated_once_in_source_order() {
    let log = RefCell::new(Vec::new());
    let note = |n: usize| {
        log.borrow_mut().push(n);
        n
    };
    let xs = [Array1::from(vec![1_usize, 2, 3, 4]), Array1::from(vec![5, 6, 7, 8])];
    let y: Tensor<(Dyn,), usize> = tensor! {
        <i = {note(2)}>
        let t[i] = {note(10)} * {xs[note(0)]}[i + {note(1)}];
        [i] = t[i] + {xs[note(0)]}[i + 0] + {note(100)}
    };
    assert_eq!(y.to_vec(), [121, 132]);
    assert_eq!(log.take(), [2, 10, 0, 1, 100]);
}

#[test]
fn a_site_follows_its_scalars_shapes_and_strides() {
    for n in (1..50).chain(1..50) {
        for x in strides(n, |i| i) {
            let (start, gain) = (n / 2, n);
            let wanted: Vec<_> = (start..n).map(|i| i * gain).collect();
            assert_eq!(tensor!([i] = x[i + { start }] * gain).to_vec(), wanted);
        }
    }
}

#[test]
fn macro_arguments_count_as_parenthesised() {
    macro_rules! scaled {
        ($x:ident, $by:expr) => {
            tensor!([i] = $x[i] * $by)
        };
    }
    macro_rules! dot {
        ($a:expr, $b:expr, $k:ident) => {
            tensor!([] = { $a }[$k] * { $b }[$k]).item()
        };
    }
    let (x, gain) = (vector(&[1, 2]), 2);
    assert_eq!(scaled!(x, gain + 1).to_vec(), [3, 6]);
    assert_eq!(dot!(x, [10, 100], k), 210);
}

#[test]
fn rust_names_keep_their_hygiene() {
    macro_rules! plus_own {
        ($x:ident, $gain:ident) => {{
            let (x, gain) = ([100, 200], 1000);
            tensor!([i] = $x[i] * $gain + x[i] + gain)
        }};
    }
    let (x, gain) = ([1, 2], 3);
    assert_eq!(plus_own!(x, gain).to_vec(), [1103, 1206]);
    // One site, at which the two names are one tensor, then two, and then one again.
    macro_rules! minus_own {
        ($x:ident, $other:expr) => {{
            let x = $other;
            tensor!([i] = $x[i] - x[i])
        }};
    }
    let (x, y) = (&[5, 7][..], &[1, 2][..]);
    assert_eq!([x, y, x].map(|other| minus_own!(x, other).to_vec()), [[0, 0], [4, 5], [0, 0]]);
    let (arguments, operand0, site) = ([1, 2], 10, 100);
    assert_eq!(tensor!([i] = arguments[i] * operand0 + site).to_vec(), [110, 120]);
}

#[test]
fn operands_behind_deref() {
    use std::borrow::Cow;
    use std::ops::Deref;
    use std::sync::{Arc, LazyLock, Mutex, RwLock};

    struct Wrapper<T>(T);
    impl<T> Deref for Wrapper<T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }
    static LAZY: LazyLock<Vector> = LazyLock::new(|| vector(&[1.0, 2.0]));
    let cow: Cow<'_, [f32]> = Cow::Borrowed(&[10.0, 20.0]);
    let (locked, shared) = (Mutex::new(vec![0.0_f32; 2]), RwLock::new(Wrapper([100.0_f32, 200.0])));
    let deep = &&Arc::new(Wrapper(Wrapper(ndarray::array![1000.0_f32, 2000.0])));
    let (mut out, read) = (locked.lock().unwrap(), shared.read().unwrap());
    tensor!(out[i] = LAZY[i] + cow[i] + read[i] + deep[i];);
    assert_eq!(tensor!([i] = out[i] + { &LAZY }[i]).to_vec(), [1112.0, 2224.0]);
    assert_eq!(indicial::view!([i] = cow[rev(i)]).to_vec(), [20.0, 10.0]);
}

#[test]
fn a_block_that_awaits_is_send() {
    use std::future::ready;
    use std::task::{Context, Poll, Waker};

    async fn block(x: &[f32], y: &mut [f32]) {
        let double = |x: f32| 2.0 * x;
        tensor! {
            {y}[i] = {double}({x}[i]) * {1.0_f32} + {ready(vec![1.0_f32; 2]).await}[i] * {ready(3.0_f32).await};
        }
    }
    fn finish(future: impl Future<Output = ()> + Send) {
        let mut context = Context::from_waker(Waker::noop());
        assert_eq!(std::pin::pin!(future).poll(&mut context), Poll::Ready(()));
    }
    let mut y = [0.0; 2];
    finish(block(&[1.0, 2.0], &mut y));
    assert_eq!(y, [5.0, 7.0]);
}
