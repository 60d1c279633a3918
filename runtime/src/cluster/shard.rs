//! What one process holds of a tensor on a cluster, and of a view of one.

use std::sync::Arc;

use indicial_compiler::Split;
use indicial_compiler::cluster::{Held, Placement, Slot};
use indicial_ir::Reducer;
use smallvec::SmallVec;

use super::Member;
use super::group::{Collective, Outcome};
use crate::arguments::Input;
use crate::device::{Buffer, Remote, transfer};
use crate::error::Result;
use crate::site::Output;

/// The memory of a cluster's buffer.
pub struct Shard {
    /// Of the whole, as it was made. The buffer may since have been given another.
    pub shape: Vec<usize>,
    pub placement: Placement,
    /// Row-major, on the cluster's base.
    elements: Output,
}

pub fn of<'a>(input: &Input<'a>) -> &'a Shard {
    input.buffer().and_then(|buffer| buffer.memory.downcast_ref()).expect("it is on a cluster")
}

impl Member {
    /// A tensor of this `shape`, from this process's elements. Those are moved if they are not on the base.
    pub(super) fn tensor(
        self: &Arc<Self>,
        shape: &[usize],
        placement: Placement,
        elements: Output,
    ) -> Result<Output> {
        let elements = self.on_base(elements)?;
        let (element, shape) = (elements.input().element(), shape.to_vec());
        let own = placement.local_shape(&shape, self.group.process);
        assert!(elements.input().shape() == own, "a part has its rows");
        let shard = Shard { shape: shape.clone(), placement, elements };
        Ok(Buffer {
            remote: Remote::Cluster(self.clone()),
            element,
            shape,
            memory: Box::new(shard),
        }
        .into())
    }

    pub(super) fn on_base(&self, elements: Output) -> Result<Output> {
        match elements.input().remote() == self.base() {
            true => Ok(elements),
            false => transfer::copy(self.base(), &elements.input()),
        }
    }
}

impl Shard {
    pub fn elements(&self) -> Input<'_> {
        self.elements.input()
    }

    pub fn held(&self, name: &str, slot: Slot) -> Held {
        let (shape, placement) = (self.shape.clone(), self.placement.clone());
        Held { name: name.to_owned(), slot, element: self.elements().element(), shape, placement }
    }

    /// All its elements, in main memory.
    pub fn whole(&self, collective: &Collective<'_>) -> Outcome<Output> {
        match &self.placement {
            Placement::Whole => Ok(transfer::copy(None, &self.elements())?),
            Placement::Split(split) => collective.gather(&self.elements(), split),
            Placement::Terms => Ok(collective.reduce(Reducer::Sum, &[self.elements()])?.remove(0)),
        }
    }

    /// The view as rows of its own along one of its axes, if that is the only one that crosses the split.
    fn rows_along(
        &self,
        view: &Input<'_>,
        axis: usize,
        split: &Split,
        process: usize,
    ) -> Option<(Split, Input<'_>)> {
        // The tensor is taken as `[.., rows, unit]`, where the view steps by one row.
        let inner: usize = self.shape[split.axis + 1..].iter().product();
        let unit = usize::try_from(view.strides()[axis]).ok().filter(|&unit| {
            unit > 0 && split.cuts.iter().all(|cut| (cut * inner).is_multiple_of(unit))
        })?;
        let (block, own_block) = (split.rows() * inner, split.part(process).len() * inner);
        let (outer, first, within) =
            (view.offset() / block, view.offset() % block / unit, view.offset() % unit);
        let (length, mut reach) = (view.shape()[axis], [within as i128; 2]);
        let mut strides = SmallVec::<[isize; 6]>::from_slice(view.strides());
        for other in (0..view.rank()).filter(|&other| other != axis && view.shape()[other] > 1) {
            if strides[other].unsigned_abs().is_multiple_of(block) {
                strides[other] = strides[other] / block as isize * own_block as isize;
            } else {
                reach[usize::from(strides[other] > 0)] +=
                    strides[other] as i128 * (view.shape()[other] - 1) as i128;
            }
        }
        (first + length <= block / unit && reach[0] >= 0 && reach[1] < unit as i128)
            .then_some(())?;
        let cuts =
            split.cuts.iter().map(|cut| (cut * inner / unit).saturating_sub(first).min(length));
        let rows = Split { axis, cuts: cuts.collect() };
        let skipped =
            ((first + rows.cuts[process]) * unit).saturating_sub(split.cuts[process] * inner);
        let shape = rows.with_rows(view.shape(), rows.part(process).len());
        Some((rows, self.elements().viewed(outer * own_block + skipped + within, &shape, &strides)))
    }
}

/// How a view on a cluster is placed, and this process's elements of it. None if it cuts across the
/// parts, as one row of them or every second row does.
pub fn part<'a>(view: &Input<'a>) -> Option<(Placement, Input<'a>)> {
    let (Some(Remote::Cluster(member)), shard) = (view.remote(), of(view)) else {
        unreachable!("it is on a cluster")
    };
    let (placement, own) = match &shard.placement {
        placement if view.offset() == 0 && view.shape() == shard.shape && view.is_row_major() => {
            (placement.clone(), shard.elements())
        }
        _ if view.count() == 0 => {
            (Placement::Whole, shard.elements().viewed(0, view.shape(), view.strides()))
        }
        Placement::Split(split) => {
            let mut axes: SmallVec<[_; 6]> = (0..view.rank()).collect();
            axes.sort_by_key(|&axis| {
                (view.shape()[axis] == 1, std::cmp::Reverse(view.strides()[axis]))
            });
            let (rows, own) = axes
                .into_iter()
                .find_map(|axis| shard.rows_along(view, axis, split, member.group.process))?;
            (Placement::Split(rows), own)
        }
        placement => (
            placement.clone(),
            shard.elements().viewed(view.offset(), view.shape(), view.strides()),
        ),
    };
    // SAFETY: these are some of the view's elements, each as often, and the view stands for them.
    Some((placement, unsafe { own.writable_if(view.is_writable()) }))
}
