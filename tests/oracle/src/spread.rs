//! Shares the operands and the results of a case out among the processes of a cluster.

use std::cell::RefCell;
use std::marker::PhantomData;

use fastrand::Rng;
use indicial::__private::{self as runtime, Arguments, Destination, Input, Output, Split};
use indicial::{Dyn, Error, dims};

dims! { pub Rows; }

thread_local! {
    /// A tensor on the cluster, and the number of its processes.
    static CLUSTER: RefCell<Option<(Output, usize)>> = const { RefCell::new(None) };
}

#[cfg(feature = "mpi")]
thread_local! {
    pub static HANDLE: RefCell<Option<indicial::Cluster>> = const { RefCell::new(None) };
}

/// Has the cases that `run` makes run on a cluster of so many `processes`, which all call this.
#[cfg(feature = "mpi")]
pub fn on_cluster<D: indicial::Device, R>(
    cluster: &indicial::Cluster<D>,
    processes: usize,
    run: impl FnOnce() -> R,
) -> R {
    let cluster = cluster.split::<Rows>();
    let anchor = indicial::Tensor::<(), f32, _>::zeros_on(&cluster, []);
    let anchor = copy(runtime::operand(&anchor).checked().0, None, Destination::Any);
    CLUSTER.set(Some((anchor.expect("it is small"), processes)));
    HANDLE.set((&cluster as &dyn std::any::Any).downcast_ref().cloned());
    let outcome = run();
    CLUSTER.take();
    HANDLE.take();
    outcome
}

/// A copy on the device of the `anchor`, or else on its own.
pub fn copy(
    input: Input<'_>,
    anchor: Option<Input<'_>>,
    destination: Destination<'_>,
) -> Result<Output, Error> {
    let site = runtime::expand!([indicial] site let anchored = anchor[]; [..] = x[..]);
    let operands = &[anchor.unwrap_or(Input::of_slice(&[0], [])), input];
    runtime::run(site, &Arguments { results: &[destination], ..Arguments::of(operands) })
        .map(|[own]| own)
}

/// How one case is shared out.
pub struct Spread {
    processes: usize,
    /// Axes of this length are mostly split, and mostly alike, as those of one dim would be.
    length: usize,
    seed: u64,
}

impl Spread {
    /// None unless cases run on a cluster.
    pub fn new(lengths: &[usize], random: &mut Rng) -> Option<Self> {
        let processes = CLUSTER.with_borrow(|own| own.as_ref().map(|own| own.1))?;
        // Of two, the longer.
        let length = [(); 2].map(|()| random.choice(lengths).map_or(0, |own| *own));
        Some(Self { processes, length: length[0].max(length[1]), seed: random.u64(..) })
    }

    fn split(&self, shape: &[usize], random: &mut Rng) -> Option<Split> {
        let axis = match random.u8(..8) {
            0 => None,
            1 => random.choice(0..shape.len()),
            _ => shape.iter().position(|&own| own == self.length),
        }?;
        let mut random =
            Rng::with_seed(if random.u8(..6) > 0 { self.seed } else { random.u64(..) });
        if random.bool() {
            return Some(Split::even(axis, shape[axis], self.processes));
        }
        let inner = (1..self.processes).map(|_| random.usize(..=shape[axis]));
        let mut cuts: Vec<_> = inner.chain([0, shape[axis]]).collect();
        cuts.sort_unstable();
        Some(Split { axis, cuts: cuts.into() })
    }

    /// A copy on the cluster, unless that refuses it.
    pub fn share_out(&self, input: Input<'_>, shape: &[usize], random: &mut Rng) -> Option<Output> {
        let split = self.split(shape, random);
        CLUSTER.with_borrow(|own| {
            copy(input, Some(own.as_ref()?.0.input()), Destination::Like(split.as_ref())).ok()
        })
    }

    /// For a result of this rank.
    pub fn destination(rank: usize, random: &mut Rng) -> Destination<'static> {
        match random.usize(..rank.min(3) + 2) {
            0 => Destination::Any,
            1 => Destination::Like(None),
            2 => runtime::destination(PhantomData::<((Rows,), (), ())>),
            3 => runtime::destination(PhantomData::<((Dyn, Rows), (), ())>),
            _ => runtime::destination(PhantomData::<((Dyn, Dyn, Rows), (), ())>),
        }
    }
}
