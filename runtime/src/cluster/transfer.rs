//! Making, copying and adding up tensors on a cluster, with their types erased.

use std::panic::Location;
use std::sync::Arc;

use indicial_compiler::cluster::{Placement, Wanted};
use indicial_compiler::{Split, element_count};
use indicial_ir::{ElementType, Reducer};
use mpi::traits::CommunicatorCollectives;

use super::group::{Collective, Outcome, fingerprint};
use super::{Member, shard};
use crate::arguments::{Arguments, Input};
use crate::device::{Buffer, Destination, Remote, transfer};
use crate::error::Result;
use crate::memory::cannot_allocate;
use crate::shape::Axis;
use crate::site::{Output, run_into, site};

fn split_of(placement: &Placement) -> Option<&Split> {
    if let Placement::Split(split) = placement { Some(split) } else { None }
}

/// How a view on a cluster is split, if it is.
pub fn split(view: &Input<'_>) -> Option<Split> {
    split_of(&shard::part(view)?.0).cloned()
}

fn has_terms(tensor: &Output) -> bool {
    shard::of(&tensor.input()).placement == Placement::Terms
}

impl Member {
    /// For a new tensor. Nothing suggests where to cut it, so its parts are even.
    fn placement(&self, destination: Destination<'_>, shape: &[usize]) -> Placement {
        match self.wanted(destination) {
            Wanted::Along(axis) => {
                Placement::Split(Split::even(axis, shape[axis], self.group.processes))
            }
            Wanted::Exactly(split) => Placement::Split(split),
            Wanted::Any | Wanted::Whole | Wanted::WholeOrTerms => Placement::Whole,
        }
    }

    /// A collective call that is not a block, and that depends on these tensors.
    fn collectively<T>(
        &self,
        call: &str,
        tensors: &[(ElementType, &[usize], &Placement)],
        run: impl FnOnce(&mut Collective<'_>) -> Outcome<T>,
    ) -> Result<T> {
        let facts = || {
            let each = tensors.iter().map(|(element, shape, _)| {
                ("the tensor".to_owned(), format!("{element} {shape:?}"))
            });
            [("the call".to_owned(), call.to_owned())].into_iter().chain(each).collect()
        };
        self.group.collectively(fingerprint(&(call, tensors)), &facts, run)
    }

    pub(crate) fn zeros(
        self: &Arc<Self>,
        element: ElementType,
        shape: &[usize],
        destination: Destination<'_>,
    ) -> Result<Output> {
        element_count(shape).ok_or_else(|| cannot_allocate("a tensor", shape, element))?;
        let placement = self.placement(destination, shape);
        let own = split_of(&placement).map_or(shape.to_vec(), |split| {
            split.with_rows(shape, split.part(self.group.process).len())
        });
        self.tensor(
            shape,
            placement,
            transfer::zeros(self.base(), element, &own, Destination::Any)?,
        )
    }

    /// A copy of a tensor that every process has the whole of.
    pub(crate) fn share_out(
        self: &Arc<Self>,
        whole: &Input<'_>,
        destination: Destination<'_>,
    ) -> Result<Output> {
        let placement = self.placement(destination, whole.shape());
        let own = split_of(&placement).map_or(whole.shared(), |split| {
            whole.shared().narrowed(split.axis, split.part(self.group.process))
        });
        self.tensor(whole.shape(), placement, transfer::copy(self.base(), &own)?)
    }

    /// A copy of a view on this cluster. It is collective only if elements must change places.
    #[track_caller]
    pub(crate) fn copy(
        self: &Arc<Self>,
        from: &Input<'_>,
        destination: Destination<'_>,
    ) -> Result<Output> {
        let wanted = self.placement(destination, from.shape());
        match shard::part(from) {
            Some((placement, own))
                if placement == wanted || matches!(destination, Destination::Any) =>
            {
                self.tensor(from.shape(), placement, transfer::copy(self.base(), &own)?)
            }
            Some((Placement::Whole, own)) => self.share_out(&own, destination),
            _ => {
                let (operands, results) =
                    (&[from.shared()], &[Destination::Like(split_of(&wanted))]);
                let mut copy = [None];
                run_into(
                    site!([..] = tensor[..]),
                    &Arguments { results, ..Arguments::of(operands) },
                    &mut copy,
                    Location::caller(),
                )?;
                Ok(copy[0].take().expect("it has a result"))
            }
        }
    }

    /// A copy of a view on another cluster. If that has the same processes, each keeps its elements
    /// unless they are wanted elsewhere.
    pub(crate) fn adopt(
        self: &Arc<Self>,
        other: &Self,
        from: &Input<'_>,
        destination: Destination<'_>,
    ) -> Result<Output> {
        let Some((placement, own)) =
            shard::part(from).filter(|_| Arc::ptr_eq(&self.group, &other.group))
        else {
            return self.share_out(&other.gather(from)?.input(), destination);
        };
        let is_placed = placement == self.placement(destination, from.shape());
        let moved = self.tensor(from.shape(), placement, transfer::copy(self.base(), &own)?)?;
        if is_placed { Ok(moved) } else { self.copy(&moved.input(), destination) }
    }

    /// A copy, in main memory, of the whole of a view on this cluster.
    pub(crate) fn gather(&self, from: &Input<'_>) -> Result<Output> {
        let (part, shard) = (shard::part(from), shard::of(from));
        match &part {
            Some((Placement::Whole, own)) => transfer::copy(None, own),
            Some((placement @ Placement::Split(split), own)) => self.collectively(
                "a read of elements",
                &[(from.element(), from.shape(), placement)],
                |collective| collective.gather(own, split),
            ),
            _ => self.collectively(
                "a read of a view",
                &[(from.element(), &shard.shape, &shard.placement)],
                |collective| {
                    let whole = shard.whole(collective)?;
                    Ok(transfer::copy(
                        None,
                        &whole.input().viewed(from.offset(), from.shape(), from.strides()),
                    )?)
                },
            ),
        }
    }

    /// Room for `parts` end to end along `axis`, split as the first is.
    pub(crate) fn room_for(
        self: &Arc<Self>,
        parts: &[Input<'_>],
        axis: usize,
        shape: &[usize],
    ) -> Result<Output> {
        let split = split(&parts[0]).map(|own| {
            if own.axis == axis {
                Split::even(axis, shape[axis], self.group.processes)
            } else {
                own
            }
        });
        self.zeros(parts[0].element(), shape, Destination::Like(split.as_ref()))
    }

    /// The buffer, or a copy if a tensor with these axes is not placed as that is.
    pub(crate) fn conform(
        self: &Arc<Self>,
        buffer: Buffer,
        axes: &'static [Axis],
    ) -> Result<Buffer> {
        let (input, destination) = (Input::of_buffer(&buffer), Destination::Typed(axes));
        match (shard::part(&input).map(|part| part.0), self.wanted(destination)) {
            (Some(Placement::Whole), Wanted::Whole) => Ok(buffer),
            (Some(Placement::Split(split)), Wanted::Along(axis)) if split.axis == axis => {
                Ok(buffer)
            }
            _ => self.copy(&input, destination).map(Output::into_buffer),
        }
    }

    /// The tensor with these axes of which each process has given its part.
    pub(crate) fn join_parts(
        self: &Arc<Self>,
        part: Result<Output>,
        axes: &'static [Axis],
    ) -> Result<Output> {
        let part = part.map_err(|error| self.share(error))?;
        let (element, own) = (part.input().element(), part.input().shape().to_vec());
        let Wanted::Along(axis) = self.wanted(Destination::Typed(axes)) else {
            return self.collectively(
                "`from_local`",
                &[(element, &own, &Placement::Whole)],
                |_| Ok(self.tensor(&own, Placement::Whole, part)?),
            );
        };
        let mut shape = own.clone();
        shape[axis] = 0;
        let facts = || {
            let sizes = shape
                .iter()
                .enumerate()
                .map(|(axis, size)| (format!("axis {axis} of the part"), size.to_string()));
            [("the call".to_owned(), "`from_local`".to_owned())].into_iter().chain(sizes).collect()
        };
        self.group.collectively(fingerprint(&(axis, element, &shape)), &facts, |collective| {
            let mut cuts = vec![0usize; self.group.processes + 1];
            collective.communicator()?.all_gather_into(&own[axis], &mut cuts[1..]);
            (1..cuts.len()).for_each(|process| {
                cuts[process] = cuts[process].saturating_add(cuts[process - 1])
            });
            let split = Split { axis, cuts: cuts.into() };
            let whole = split.with_rows(&own, split.rows());
            element_count(&whole).ok_or_else(|| cannot_allocate("a tensor", &whole, element))?;
            Ok(self.tensor(&whole, Placement::Split(split), part)?)
        })
    }

    /// Adds one gradient to another of as many elements. Terms stay terms, so nothing is sent yet.
    pub(crate) fn accumulate(self: &Arc<Self>, total: &mut Output, mut term: Output) -> Result<()> {
        if has_terms(&term) {
            std::mem::swap(total, &mut term);
        }
        let shape = total.input().shape().to_vec();
        let addend = term.input().reshaped(&shape);
        let (placement, own) = match shard::part(&addend) {
            Some((placement @ (Placement::Whole | Placement::Terms), own)) if has_terms(total) => {
                (placement, own)
            }
            _ => {
                self.settle([&mut *total])?;
                return transfer::add(total.input_mut(), addend);
            }
        };
        self.collectively("a sum of gradients", &[(own.element(), &shape, &placement)], |_| {
            let (_, terms) = shard::part(&total.input_mut()).expect("terms are whole");
            // A whole tensor is one term of the sum.
            let counts = placement == Placement::Terms || self.group.process == 0;
            Ok(if counts { transfer::add(terms, own.shared()) } else { Ok(()) }?)
        })
    }

    /// Sums those that are still terms, with one all-reduce for each element type.
    pub(crate) fn settle<'t>(
        self: &Arc<Self>,
        tensors: impl IntoIterator<Item = &'t mut Output>,
    ) -> Result<()> {
        let mut rest: Vec<_> = tensors.into_iter().filter(|own| has_terms(own)).collect();
        while let Some(element) = rest.first().map(|own| own.input().element()) {
            let alike: Vec<_> =
                rest.extract_if(.., |own| own.input().element() == element).collect();
            let terms = alike
                .iter()
                .map(|own| shard::of(&own.input()).elements().reshaped(own.input().shape()));
            let terms: Vec<_> = terms.collect();
            let facts: Vec<_> =
                terms.iter().map(|own| (element, own.shape(), &Placement::Terms)).collect();
            let totals = self.collectively("the end of a gradient", &facts, |collective| {
                let totals = collective.reduce(Reducer::Sum, &terms)?.into_iter().zip(&terms);
                Ok(totals
                    .map(|(total, like)| self.tensor(like.shape(), Placement::Whole, total))
                    .collect::<Result<Vec<_>>>()?)
            })?;
            alike.into_iter().zip(totals).for_each(|(tensor, total)| *tensor = total);
        }
        Ok(())
    }
}

impl Remote {
    /// The cluster that it is, or that it is a tape on.
    pub(crate) fn cluster(&self) -> Option<&Arc<Member>> {
        match self {
            Self::Cluster(member) => Some(member),
            Self::Tape(tape) => tape.base()?.cluster(),
            Self::Gpu(_) => None,
        }
    }
}
