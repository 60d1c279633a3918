//! Microkernels: typed, straight-line vector code over rows by lanes, which every executor takes.
//!
//! A microkernel reaches memory through numbered *slots*. It holds no loop counts, addresses or
//! constants, so once compiled it serves many programs.

use indicial_ir::{ElementType, Function};
use smallvec::SmallVec;

use super::{Access, Buffer, Loop, Place};
use crate::graph::{Affine, Dot, Range, WORD_BYTES};
use crate::graph::{ComputeType, Primitive, Reduction};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Microkernel {
    /// Each refers to earlier ones by position.
    pub instructions: Vec<Instruction>,
    /// The instructions whose values go to the first slots: one, or each part of a tuple.
    pub results: SmallVec<[usize; 2]>,
    pub sink: Sink,
    /// The short element that a store narrows its result to.
    pub narrowed: Option<ElementType>,
    pub neighbours: Vec<Neighbour>,
    /// If its rows are the steps of a recurrence.
    pub carried: Vec<Carry>,
    /// Whether it combines the matrices of a GEMM: A in slot 1, and B in slot 2.
    pub is_gemm: bool,
    /// A bit for each of the first slots that streams from beyond the caches.
    pub streamed: Marks,
    /// Whether those are prefetched into the first-level cache, and not the second.
    pub prefetches_near: bool,
    /// The lanes of every row, if those are few, and complex numbers would need masks of their own.
    pub row_lanes: Option<usize>,
    /// Likewise for those whose lanes are the same in every row of a reduction along them.
    pub shared: Marks,
    /// If it is a product that reads its matrix as it lies.
    pub jam: Option<Jam>,
}

pub type Marks = u128;

/// The entries of a table that [`Operation::LookUp`] reads.
pub const TABLE_LENGTH: usize = 16;

/// A reduction's `turns`: copies of it that run at once, and share the slots that stay in place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Jam {
    pub turns: usize,
    /// The most vectors of lanes that it should take at a time.
    pub vectors: usize,
    /// The bytes from turn to turn in each slot but the output, whose step is given with each call.
    pub steps: Vec<i64>,
}

/// Each lane has a block of so many `words`, which follow one another. The slot is at one `place` in the
/// first block, and a row is so many `lanes` long, or a multiple of 16 longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interleaving {
    pub words: usize,
    pub place: usize,
    pub lanes: usize,
}

impl Interleaving {
    /// For a row of so many `lanes`, if every word of their blocks is in the buffer at all points of a box.
    pub fn new(
        access: &Access,
        buffer: &Buffer,
        along: i64,
        lanes: usize,
        over: &[Range],
    ) -> Option<Self> {
        let words = usize::try_from(along).ok().filter(|own| own.is_power_of_two())? / WORD_BYTES;
        let is_contiguous =
            |&axis: &usize| buffer.shape[axis] > 1 && (1..=4).contains(&buffer.strides[axis]);
        let axis = (0..buffer.shape.len()).find(is_contiguous).filter(|_| words > 1)?;
        let (position, step) =
            (access.positions[axis].as_ref()?, WORD_BYTES as i64 / buffer.strides[axis]);
        let place = (position.offset / step).rem_euclid(words as i64);
        let is_inside = [-place, words as i64 - 1 - place].into_iter().all(|moved| {
            let end = Affine { offset: position.offset + moved * step, ..position.clone() };
            end.is_within(buffer.shape[axis], over)
        });
        let is_whole = matches!(buffer.place, Place::Operand(_)) && !buffer.counted.contains(axis);
        (is_inside && is_whole && buffer.element.bytes() == WORD_BYTES && buffer.strides[axis] != 3)
            .then_some(Self { words, place: place as usize, lanes: lanes % 16 })
    }
}

/// An instruction that reads its slot only in the first row, and then has what `next` had a row before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Carry {
    pub load: usize,
    pub next: usize,
    /// The output that takes `next` and stays in place, and so need be stored only after the last row.
    pub output: Option<usize>,
}

/// A slot that is always so many `bytes` after its `leader`, and so needs no pointer of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Neighbour {
    pub slot: usize,
    pub leader: usize,
    pub bytes: i64,
}

/// Elements that are shorter than their compute type, `step` of them from lane to lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Short {
    pub element: ElementType,
    pub step: usize,
}

impl Short {
    pub fn contiguous(element: ElementType) -> Self {
        Self { element, step: 1 }
    }

    /// From lane to lane.
    pub fn bytes(self) -> usize {
        self.element.bytes() * self.step
    }
}

/// A dot product, and the instructions that give its factors.
type SummedDot = (Dot, [usize; 2]);

/// For a row that is at most one vector long: how many elements from its slot each lane is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Picks {
    offsets: [u8; Self::MOST_LANES],
    lanes: u8,
}

impl Picks {
    const MOST_LANES: usize = 16;
    /// They lie within this many bytes, which few vectors cover.
    const WINDOW: i64 = 256;

    /// For the points of `lanes`, given the strides and an element's size in bytes.
    pub fn new(lanes: &Loop, strides: &[i64], lengths: &[usize], unit: i64) -> Option<Self> {
        (lanes.longest(lengths) <= Self::MOST_LANES)
            .then(|| Self::of_bytes(&lanes.offsets(strides, lengths), unit))?
    }

    fn of_bytes(offsets: &[i64], unit: i64) -> Option<Self> {
        let mut picks = Self { offsets: [0; Self::MOST_LANES], lanes: offsets.len() as u8 };
        for (own, bytes) in picks.offsets.get_mut(..offsets.len())?.iter_mut().zip(offsets) {
            let is_inside = (0..Self::WINDOW).contains(bytes) && bytes % unit == 0 && unit >= 4;
            *own = is_inside.then_some((bytes / unit) as u8)?;
        }
        Some(picks)
    }

    pub fn offsets(&self) -> &[u8] {
        &self.offsets[..self.lanes.into()]
    }

    /// Those of several rows, which are `down` bytes apart.
    fn repeated(offsets: &[u8], rows: usize, down: i64, unit: i64) -> Option<Self> {
        let each = (0..rows as i64).flat_map(|row| {
            offsets
                .iter()
                .map(move |&own| row.wrapping_mul(down).wrapping_add(i64::from(own) * unit))
        });
        Self::of_bytes(&each.collect::<Vec<_>>(), unit)
    }

    /// Those of one of the `parts` that each element has, counted in parts.
    pub fn of_part(self, part: usize, parts: usize) -> Self {
        Self { offsets: self.offsets.map(|own| own * parts as u8 + part as u8), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub operation: Operation,
    /// Of each lane of its value.
    pub ty: ComputeType,
    pub arguments: SmallVec<[usize; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// An entry of the nest's constants.
    Constant(usize),
    /// From a slot whose lanes are contiguous.
    Load(usize),
    /// Likewise, from a row that is moved by the argument's number of bytes in all its lanes.
    LoadMoved(usize),
    LoadShort(usize, Short),
    LoadInterleaved(usize, Interleaving),
    /// The entry of a table of 32-bit elements that the low four bits of the argument choose.
    LookUp(usize),
    Pick(usize, Picks),
    /// From a slot that has one value for each row.
    Splat(usize),
    /// A slot's address itself, as a number. A float type holds it exactly, and an integer wraps.
    Count(usize),
    Apply(Primitive),
    /// Of a position, an axis's last position and its stride: the bytes to the nearest element.
    /// All have one signed type.
    Offset,
    /// From a slot, each lane moved by the argument's number of bytes. The flag says whether the
    /// slot itself moves along the lanes.
    Gather(usize, ElementType, bool),
    /// One of the caller's functions; the first argument says where it may be called.
    Call(usize),
}

/// What becomes of the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sink {
    /// They go to contiguous lanes.
    Store,
    /// Likewise, row after row in order. A scalar one has one lane, and its slots are splats.
    Steps { is_scalar: bool },
    /// Each row's lanes are reduced into that row's one element.
    ReduceLanes(Reduction),
    /// The rows are reduced into contiguous lanes.
    ReduceRows(Reduction),
    /// Lane by lane and in order, each moved by that instruction's number of bytes.
    Scatter { offsets: usize, element: ElementType, operator: Option<Primitive> },
}

impl Sink {
    pub fn reduction(self) -> Option<Reduction> {
        match self {
            Self::ReduceLanes(reduction) | Self::ReduceRows(reduction) => Some(reduction),
            _ => None,
        }
    }
}

impl Operation {
    /// The slot that it reads memory through.
    pub fn slot(self) -> Option<usize> {
        match self {
            Self::Load(slot)
            | Self::LoadMoved(slot)
            | Self::LoadShort(slot, _)
            | Self::LoadInterleaved(slot, _)
            | Self::LookUp(slot)
            | Self::Pick(slot, _)
            | Self::Splat(slot)
            | Self::Gather(slot, ..) => Some(slot),
            _ => None,
        }
    }
}

impl Microkernel {
    /// The lanes of every row, if it picks or otherwise relies on that.
    pub fn fixed_lanes(&self) -> Option<usize> {
        self.instructions
            .iter()
            .find_map(|own| match own.operation {
                Operation::Pick(_, picks) => Some(picks.offsets().len()),
                _ => None,
            })
            .or(self.row_lanes)
    }

    /// The slot whose pointer serves this one, and how many bytes after that it is.
    pub fn leader(&self, slot: usize) -> (usize, i64) {
        let neighbour = self.neighbours.iter().find(|own| own.slot == slot);
        neighbour.map_or((slot, 0), |own| (own.leader, own.bytes))
    }

    /// The bytes from a `leader` that hold all that it and its neighbours pick.
    pub fn picked_bytes(&self, leader: usize) -> Option<std::ops::Range<i64>> {
        let each = self.instructions.iter().filter_map(|own| {
            let Operation::Pick(slot, picks) = own.operation else { return None };
            let (_, start) = Some(self.leader(slot)).filter(|own| own.0 == leader)?;
            Some(
                start
                    ..start
                        + (i64::from(*picks.offsets().iter().max()?) + 1) * own.ty.bytes() as i64,
            )
        });
        each.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// For one that stores a few `lanes`: the same for several rows in one vector. The `steps` are
    /// those of its nest.
    pub fn bundled(&self, steps: &[[i64; 3]], lanes: usize, rows: usize) -> Option<Self> {
        let is_dense = steps[0][0] == (lanes * self.ty().bytes()) as i64;
        let mut bundled = Some(self)
            .filter(|own| is_dense && own.sink == Sink::Store && own.narrowed.is_none())?
            .clone();
        for Instruction { operation, ty, .. } in &mut bundled.instructions {
            let (slot, offsets): (_, Vec<u8>) = match *operation {
                Operation::Splat(slot) if steps[slot][0] == 0 => continue,
                Operation::Constant(_) | Operation::Apply(_) => continue,
                Operation::Splat(slot) => (slot, vec![0; lanes]),
                Operation::Load(slot) => (slot, (0..lanes as u8).collect()),
                Operation::Pick(slot, picks) => (slot, picks.offsets().into()),
                _ => return None,
            };
            *operation = Operation::Pick(
                slot,
                Picks::repeated(&offsets, rows, steps[slot][0], ty.bytes() as i64)?,
            );
        }
        Some(Self { row_lanes: None, ..bundled })
    }

    /// The same for several turns, which are `steps` apart in each slot, if a machine can address those.
    pub fn jammed(&self, turns: usize, vectors: usize, mut steps: Vec<i64>) -> Option<Self> {
        const REACH: u64 = 1 << 22;
        steps[0] = 0;
        let counts = self
            .instructions
            .iter()
            .any(|own| matches!(own.operation, Operation::Count(slot) if steps[slot] != 0));
        let is_near =
            steps.iter().all(|step| step.unsigned_abs().saturating_mul(turns as u64) < REACH);
        let jam = Some(Jam { turns, vectors, steps });
        (is_near && !counts).then(|| Self { jam, streamed: self.streamed & !1, ..self.clone() })
    }

    pub fn is_interleaved(&self) -> bool {
        self.instructions.iter().any(|own| matches!(own.operation, Operation::LoadInterleaved(..)))
    }

    pub fn turns(&self) -> usize {
        self.jam.as_ref().map_or(1, |jam| jam.turns)
    }

    /// The bytes from turn to turn in an input.
    pub fn turn_step(&self, slot: usize) -> i64 {
        self.jam.as_ref().and_then(|jam| jam.steps.get(slot)).map_or(0, |&step| step)
    }

    /// If it sums only dot products, each added to the ones before: those, in order.
    pub fn summed_dots(&self) -> Option<SmallVec<[SummedDot; 4]>> {
        let (mut all, mut link) = (SmallVec::new(), &self.instructions[self.results[0]]);
        while let Operation::Apply(Primitive::Dot(dot) | Primitive::DotAdd(dot)) = link.operation {
            all.insert(0, (dot, [link.arguments[0], link.arguments[1]]));
            match link.arguments.get(2) {
                Some(&before) => link = &self.instructions[before],
                None => return (self.sink.reduction() == Some(Reduction::Sum)).then_some(all),
            }
        }
        None
    }

    /// The type of its results.
    pub fn ty(&self) -> ComputeType {
        self.instructions[self.results[0]].ty
    }

    /// Whether a slot is read only in the first row.
    pub fn carries(carried: &[Carry], instructions: &[Instruction], slot: usize) -> bool {
        carried.iter().any(|carry| instructions[carry.load].operation.slot() == Some(slot))
    }

    /// The factors of its result, if that is a product which a sum can fuse.
    pub fn summed_factors(&self) -> Option<[usize; 2]> {
        let last = &self.instructions[self.results[0]];
        let is_sum = self.sink.reduction() == Some(Reduction::Sum);
        let is_product = last.operation == Operation::Apply(Function::Mul.into());
        (is_sum && is_product && last.ty.is_float()).then(|| [last.arguments[0], last.arguments[1]])
    }
}
