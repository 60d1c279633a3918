//! Halo exchanges, gathers and all-reduces of tensors, through main memory.
//!
//! Each makes all its buffers before the agreement that starts it, so nothing can fail midway.

use indicial_compiler::Split;
use indicial_ir::Reducer;
use mpi::datatype::PartitionMut;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};
use mpi::{Count, Rank};

use super::combine::all_reduce;
use super::group::{Collective, Outcome};
use crate::arguments::Input;
use crate::device::transfer;
use crate::error::Result;
use crate::site::Output;

/// The most bytes of one call of MPI, whose counts have 31 bits.
const MOST_BYTES: usize = 1 << 30;

/// Lets a test split small messages.
#[cfg(feature = "__testing")]
pub static MESSAGE_LIMIT: std::sync::atomic::AtomicUsize =
    std::sync::atomic::AtomicUsize::new(MOST_BYTES);

pub fn most_bytes() -> usize {
    #[cfg(feature = "__testing")]
    return MESSAGE_LIMIT.load(std::sync::atomic::Ordering::Relaxed);
    #[cfg(not(feature = "__testing"))]
    MOST_BYTES
}

/// The elements of a tensor, in order and in main memory. They are copied only if they are not that.
enum Packed<'a> {
    Borrowed(&'a Input<'a>),
    Copied(Output),
}

impl<'a> Packed<'a> {
    fn of(input: &'a Input<'a>) -> Result<Self> {
        match input.bytes() {
            Some(_) => Ok(Self::Borrowed(input)),
            None => transfer::copy(None, input).map(Self::Copied),
        }
    }

    fn input(&self) -> Input<'_> {
        match self {
            Self::Borrowed(input) => input.shared(),
            Self::Copied(copy) => copy.input(),
        }
    }

    fn bytes(&self) -> &[u8] {
        let bytes = match self {
            Self::Borrowed(input) => input.bytes().expect("it is contiguous"),
            Self::Copied(copy) => copy.bytes(),
        };
        // An empty slice may have the address 1, which to Open MPI means "in place".
        if bytes.is_empty() { &[0][..0] } else { bytes }
    }
}

impl Collective<'_> {
    /// Each goes to or comes from the process beside it.
    pub fn exchange(
        &self,
        sends: &[(usize, Input<'_>)],
        receives: &mut [(usize, Output)],
    ) -> Outcome<()> {
        let packed: Vec<_> = sends.iter().map(|send| Packed::of(&send.1)).collect::<Result<_>>()?;
        let communicator = self.communicator()?;
        let peer = |process: usize| communicator.process_at_rank(process as Rank);
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for (process, room) in receives {
                // SAFETY: the other process sends elements of this type.
                let parts = unsafe { room.bytes_mut() }.chunks_mut(most_bytes());
                requests
                    .extend(parts.map(|part| peer(*process).immediate_receive_into(scope, part)));
            }
            for ((process, _), packed) in sends.iter().zip(&packed) {
                let parts = packed.bytes().chunks(most_bytes());
                requests.extend(parts.map(|part| peer(*process).immediate_send(scope, part)));
            }
            requests.into_iter().for_each(|request| request.wait_without_status());
        });
        Ok(())
    }

    /// The whole of a tensor, from this process's `part`.
    pub fn gather(&self, part: &Input<'_>, split: &Split) -> Outcome<Output> {
        let (shape, processes) =
            (split.with_rows(part.shape(), split.rows()), 0..self.group.processes);
        let (packed, mut all) = (Packed::of(part)?, Output::zeros(part.element(), &shape)?);
        let row = all.input().count().checked_div(split.rows()).unwrap_or(0);
        let row_bytes = row * part.element().bytes();
        let stretch =
            |process: usize| split.cuts[process] * row_bytes..split.cuts[process + 1] * row_bytes;
        let communicator = self.communicator()?;
        // SAFETY: every process sends elements of this type.
        let bytes = unsafe { all.bytes_mut() };
        if (1..=most_bytes()).contains(&bytes.len()) {
            let (counts, starts): (Vec<_>, Vec<_>) = processes
                .clone()
                .map(stretch)
                .map(|own| (own.len() as Count, own.start as Count))
                .unzip();
            communicator.all_gather_varcount_into(
                packed.bytes(),
                &mut PartitionMut::new(bytes, counts, starts),
            );
        } else {
            bytes[stretch(self.group.process)].copy_from_slice(packed.bytes());
            for process in processes.clone() {
                let root = communicator.process_at_rank(process as Rank);
                bytes[stretch(process)]
                    .chunks_mut(most_bytes())
                    .for_each(|part| root.broadcast_into(part));
            }
        }
        if shape[..split.axis].iter().all(|&size| size == 1) {
            return Ok(all);
        }
        // The parts lie one after another, and must be interleaved.
        let parts = processes.map(|process| {
            let rows = split.part(process);
            let flat = all
                .input()
                .reshaped(&[split.rows() * row])
                .narrowed(0, rows.start * row..rows.end * row);
            flat.reshaped(&split.with_rows(&shape, rows.len()))
        });
        Ok(transfer::join(None, &parts.collect::<Vec<_>>(), split.axis, &shape)?)
    }

    /// The total of each tensor over the processes, in one all-reduce. All have one type.
    pub fn reduce(&self, reducer: Reducer, terms: &[Input<'_>]) -> Outcome<Vec<Output>> {
        let packed: Vec<_> = terms.iter().map(Packed::of).collect::<Result<_>>()?;
        let parts: Vec<_> = packed.iter().map(Packed::input).collect();
        let own = Output::end_to_end(&parts, &[terms.iter().map(Input::count).sum()])?;
        // A copy takes spare memory, where zeros would fault in fresh pages at every step.
        let mut total = Output::copy_of(&own.input())?;
        all_reduce(self.communicator()?, reducer, &own, &mut total);
        drop(own);
        if let [only] = terms {
            return Ok(vec![total.reshaped(only.shape())]);
        }
        let mut start = 0;
        let each = terms.iter().map(|term| {
            Output::copy_of(
                &total.input().slab(0, &mut start, &[term.count()]).reshaped(term.shape()),
            )
        });
        Ok(each.collect::<Result<_>>()?)
    }
}
