//! An expression to a microkernel's instructions, and the slots that they read.

use crate::cpu::program::{Interleaving, TABLE_LENGTH};
use indicial_ir::{ElementType, Function};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lowering;
use super::casts::Dense;
use super::nest::{Request, is_regular};
use crate::cpu::program::{Access, Carry, Instruction, Lookup, Loop, Operation, Picks, Short};
use crate::graph::{Affine, ComputeType, ExprId, Kind, Primitive, Scalar, ValueId};

pub struct Builder<'a, 'l> {
    pub lowering: &'a mut Lowering<'l>,
    pub request: &'a Request<'a>,
    pub lanes: Loop,
    pub rows: Loop,
    /// Whether the lanes are one short run of the output, which other slots need not follow evenly.
    pub picks: bool,
    pub slots: Vec<Slot>,
    /// Each with the access that holds its position.
    pub lookups: Vec<(Lookup, Access)>,
    pub instructions: Vec<Instruction>,
    pub constants: Vec<Scalar>,
    pub carried: Vec<Carry>,
    /// The instruction that gives each expression so far.
    pub done: FxHashMap<ExprId, usize>,
}

/// Positions that a microkernel computes, each with its axis's last position and stride.
type Computed = SmallVec<[(ExprId, [i64; 2]); 2]>;

pub struct Slot {
    pub access: Access,
    /// Its types, unless it counts or is gathered.
    pub dense: Option<Dense>,
    /// Whether the microkernel takes it as it lies, though it is short or its lanes have gaps.
    pub is_direct: bool,
}

impl<'a, 'l> Builder<'a, 'l> {
    pub fn new(
        lowering: &'a mut Lowering<'l>,
        request: &'a Request<'a>,
        lanes: Loop,
        rows: Loop,
    ) -> Self {
        let (slots, lookups, instructions, constants, done) = Default::default();
        Self {
            lowering,
            request,
            lanes,
            rows,
            picks: false,
            slots,
            lookups,
            instructions,
            constants,
            carried: Vec::new(),
            done,
        }
    }

    pub fn push(&mut self, operation: Operation, ty: ComputeType, arguments: &[usize]) -> usize {
        self.instructions.push(Instruction { operation, ty, arguments: arguments.into() });
        self.instructions.len() - 1
    }

    fn constant(&mut self, scalar: Scalar, ty: ComputeType) -> usize {
        self.constants.push(scalar);
        self.push(Operation::Constant(self.constants.len() - 1), ty, &[])
    }

    pub fn integer(&mut self, value: i64) -> usize {
        self.constant(Scalar::integer(value), ComputeType::I64)
    }

    fn count(&mut self, affine: &Affine, ty: ComputeType) -> usize {
        let access = self.lowering.counter(affine, self.request.loops.ranges.len());
        self.slots.push(Slot { access, dense: None, is_direct: false });
        self.push(Operation::Count(self.slots.len() - 1), ty, &[])
    }

    /// Adds the slot for an element of a buffer. Gives that, and if the positions need it, the
    /// instruction that has the bytes by which each lane moves further.
    pub fn add_slot(&mut self, buffer: usize, positions: &[ExprId]) -> (usize, Option<usize>) {
        let access = self.lowering.access(buffer, positions, &self.request.loops.ranges);
        let irregular: SmallVec<[_; 2]> =
            (0..positions.len()).filter(|&axis| access.positions[axis].is_none()).collect();
        let (slot, mut offsets) = (self.slots.len(), None);
        self.slots.push(Slot { access, dense: None, is_direct: false });
        let mut computed = SmallVec::<[_; 2]>::new();
        for axis in irregular {
            let own = &self.lowering.program.buffers[buffer];
            let (length, stride) = (own.shape[axis], own.strides[axis]);
            if let Some((table, access)) = self.table(positions[axis]) {
                let element = self.lowering.program.buffers[table].element;
                self.lookups.push((Lookup { slot, access: 0, element, length, stride }, access));
            } else {
                computed.push((positions[axis], [length as i64 - 1, stride]));
            }
        }
        let short = (!computed.is_empty() && slot > 0).then(|| self.in_32_bits(buffer, &computed));
        for (position, axis) in short.flatten().unwrap_or(computed) {
            let ty = self.lowering.graph.exprs[position].ty;
            let position = self.value(position);
            let [last, stride] = axis.map(|own| self.constant(Scalar::wrapped(ty, own.into()), ty));
            let moved = self.push(Operation::Offset, ty, &[position, last, stride]);
            let add = Operation::Apply(Function::Add.into());
            offsets = Some(offsets.map_or(moved, |sum| self.push(add, ty, &[sum, moved])));
        }
        self.slots[slot].dense =
            offsets.is_none().then(|| Dense::of(self.lowering.program.buffers[buffer].element));
        (slot, offsets)
    }

    /// The same positions as `I32`s, if all can be, which doubles the lanes of a gather.
    fn in_32_bits(&mut self, buffer: usize, computed: &Computed) -> Option<Computed> {
        let own = &self.lowering.program.buffers[buffer];
        let spans = own.shape.iter().zip(&own.strides);
        let spans = spans
            .map(|(&length, stride)| length as u128 * u128::from(stride.unsigned_abs().max(1)));
        i32::try_from(spans.sum::<u128>()).ok()?;
        let (exprs, ranges) = (&mut self.lowering.graph.exprs, &self.request.loops.ranges);
        computed.iter().map(|&(at, axis)| Some((exprs.saturated(at, ranges)?, axis))).collect()
    }

    /// The buffer and the access of a position that is stored, and is the same in all rows and lanes.
    fn table(&mut self, position: ExprId) -> Option<(usize, Access)> {
        let exprs = &self.lowering.graph.exprs;
        let expr = &exprs[exprs.unextended(position)];
        let Kind::Load(value, at) = expr.kind.clone() else { return None };
        if !(expr.vars & (self.lanes.vars() | self.rows.vars())).is_empty() {
            return None;
        }
        let buffer = self.lowering.buffer(value);
        Some((buffer, self.lowering.access(buffer, &at, &self.request.loops.ranges)))
            .filter(|own| is_regular(&own.1))
    }

    /// An element as `ty`, which is its own or one that staging can cast it to.
    fn load(&mut self, buffer: usize, positions: &[ExprId], ty: ComputeType) -> usize {
        let element = self.lowering.program.buffers[buffer].element;
        if let Some(entry) = self.look_up(buffer, positions, ty) {
            return entry;
        }
        let ((slot, offsets), own) = (self.add_slot(buffer, positions), ComputeType::of(element));
        let moves = self.lanes.0.iter().any(|&var| self.slots[slot].access.strides[var] != 0);
        let operation = match offsets {
            Some(_) if self.is_moved_whole(slot, positions, element) => {
                Some(Operation::LoadMoved(slot))
            }
            Some(_) => Some(Operation::Gather(slot, element, moves)),
            None if moves => self.direct_load(slot, element),
            None => None,
        };
        let Some(operation) = operation else {
            self.slots[slot].dense = Some(Dense { element, ty });
            let operation = if moves { Operation::Load(slot) } else { Operation::Splat(slot) };
            return self.push(operation, ty, &[]);
        };
        self.slots[slot].is_direct = true;
        let loaded = self.push(operation, own, offsets.as_slice());
        if own == ty {
            loaded
        } else {
            self.push(Operation::Apply(Primitive::Convert(ty)), ty, &[loaded])
        }
    }

    /// An entry among the first few of a table, which a register can hold.
    fn look_up(&mut self, buffer: usize, positions: &[ExprId], ty: ComputeType) -> Option<usize> {
        let (exprs, ranges) = (&mut self.lowering.graph.exprs, &self.request.loops.ranges);
        let table = &self.lowering.program.buffers[buffer];
        let position =
            *positions.first().filter(|_| table.is_table() && table.element == ty.element())?;
        let (least, most) = exprs.interval(position, ranges);
        if !exprs[position].has_load
            || (exprs[position].vars & self.lanes.vars()).is_empty()
            || least < 0
            || most >= TABLE_LENGTH as i128
        {
            return None;
        }
        let (code, start) = (exprs.saturated(position, ranges)?, exprs.integer(0));
        let (code, (slot, _)) = (self.value(code), self.add_slot(buffer, &[start]));
        self.slots[slot].is_direct = true;
        Some(self.push(Operation::LookUp(slot), ty, &[code]))
    }

    /// Whether a slot with computed positions has contiguous lanes all the same.
    fn is_moved_whole(&self, slot: usize, positions: &[ExprId], element: ElementType) -> bool {
        let (access, exprs) = (&self.slots[slot].access, &self.lowering.graph.exprs);
        let mut computed = positions.iter().zip(&access.positions).filter(|own| own.1.is_none());
        computed.all(|(&at, _)| (exprs[at].vars & self.lanes.vars()).is_empty())
            && Dense::of(element).is_plain()
            && !element.is_complex()
            && element != ElementType::Bool
            && self.lanes.stride(&access.strides) == element.bytes() as i64
    }

    /// How to read a slot that is short or has gaps, unless that is left to staging.
    fn direct_load(&self, slot: usize, element: ElementType) -> Option<Operation> {
        let (strides, lengths) = (&self.slots[slot].access.strides, &self.request.loops.lengths);
        let (along, unit) = (self.lanes.stride(strides), element.bytes() as i64);
        if self.picks && (along != unit || !self.lanes.is_even(strides, lengths)) {
            let picks = Picks::new(&self.lanes, strides, lengths, unit);
            return Some(Operation::Pick(slot, picks.expect("the cost model allows only those")));
        }
        if let Some(interleaving) = self.interleaving(slot, along) {
            return Some(Operation::LoadInterleaved(slot, interleaving));
        }
        let is_taken =
            !Dense::of(element).is_plain() && self.lowering.cost().loads_short(element, along);
        is_taken
            .then(|| Operation::LoadShort(slot, Short { element, step: (along / unit) as usize }))
    }

    /// If a slot is one word of each block of a product's matrix. The others are then read too.
    fn interleaving(&self, slot: usize, along: i64) -> Option<Interleaving> {
        let (access, loops) = (&self.slots[slot].access, &self.request.loops);
        let buffer = &self.lowering.program.buffers[access.buffer?];
        let is_whole = self.lanes.vars().without(loops.whole).is_empty();
        let is_summed = self.lanes.0.iter().all(|&var| var >= self.request.kept);
        let has_blocks = buffer.words.is_some() || self.request.jam.is_some() && is_summed;
        if !is_whole || !has_blocks || self.picks || !is_regular(access) {
            return None;
        }
        let own = Interleaving::new(
            access,
            buffer,
            along,
            self.lanes.longest(&loops.lengths),
            &loops.ranges,
        );
        own.filter(|own| own.words <= self.lowering.cost().interleaved_words())
    }

    /// One half of a pair that is held in planes.
    fn load_plane(
        &mut self,
        value: ValueId,
        positions: &[ExprId],
        plane: usize,
        ty: ComputeType,
    ) -> usize {
        let buffer = self.lowering.buffer(value);
        let positions = self.lowering.parts(buffer, positions).swap_remove(plane);
        self.load(buffer, &positions, ty.real())
    }

    /// The instruction that gives an expression.
    pub fn value(&mut self, id: ExprId) -> usize {
        if let Some(&done) = self.done.get(&id) {
            return done;
        }
        let expr = &self.lowering.graph.exprs[id];
        let ty = expr.ty;
        let instruction = match expr.kind.clone() {
            Kind::Constant(scalar) => self.constant(scalar, ty),
            Kind::Affine(affine) => match affine.as_constant() {
                Some(constant) => self.integer(constant),
                None => self.count(&affine, ty),
            },
            Kind::NonNegative(affine) => {
                let is_exact =
                    self.request.counter.counts(affine.interval(&self.request.loops.ranges));
                let counter = if is_exact { self.request.counter } else { ComputeType::I64 };
                let both =
                    [self.count(&affine, counter), self.constant(Scalar::default(), counter)];
                self.push(Operation::Apply(Function::Ge.into()), ty, &both)
            }
            Kind::Load(value, at) if self.lowering.has_planes(value) => {
                let halves = [0, 1].map(|plane| self.load_plane(value, &at, plane, ty));
                self.push(Operation::Apply(Function::Complex.into()), ty, &halves)
            }
            Kind::Load(value, at) => {
                let buffer = self.lowering.buffer(value);
                self.load(buffer, &at, ty)
            }
            Kind::Apply(Primitive::Reaches, sides) => {
                self.operation(Operation::Apply(Function::Ge.into()), ty, &sides)
            }
            Kind::Apply(primitive, children) => {
                match self.folded_into_slot(primitive, children[0], ty) {
                    Some(instruction) => instruction,
                    None => self.operation(Operation::Apply(primitive), ty, &children),
                }
            }
            Kind::Call(callee, children) => self.operation(Operation::Call(callee), ty, &children),
        };
        self.done.insert(id, instruction);
        instruction
    }

    /// A cast or a half of `argument`, if a slot can give that with no instruction of its own.
    fn folded_into_slot(
        &mut self,
        primitive: Primitive,
        argument: ExprId,
        ty: ComputeType,
    ) -> Option<usize> {
        use Function::{Im, Re};
        let graph = &self.lowering.graph;
        match (primitive, &graph.exprs[argument].kind) {
            (Primitive::Convert(_), Kind::Affine(affine))
                if ty.is_integer() || ty.counts(affine.interval(&self.request.loops.ranges)) =>
            {
                Some(self.count(&affine.clone(), ty))
            }
            // What a recurrence carries has been loaded already, and no slot has its later values.
            (Primitive::Convert(_), Kind::Load(value, at))
                if !self.done.contains_key(&argument) =>
            {
                Dense { element: graph.value(*value).element, ty }.load()?;
                let (at, buffer) = (at.clone(), self.lowering.buffer(*value));
                Some(self.load(buffer, &at, ty))
            }
            (Primitive::Function(half @ (Re | Im)), Kind::Load(value, at))
                if self.lowering.has_planes(*value) =>
            {
                Some(self.load_plane(*value, &at.clone(), usize::from(half == Im), ty))
            }
            _ => None,
        }
    }

    fn operation(&mut self, operation: Operation, ty: ComputeType, children: &[ExprId]) -> usize {
        // The rest of a chain comes first, so that these factors take no registers meanwhile.
        if let (Operation::Apply(Primitive::MulAdd | Primitive::DotAdd(_)), &[a, b, term]) =
            (operation, children)
        {
            let cost = |id: ExprId| self.lowering.graph.exprs[id].cost;
            if cost(term) >= cost(a).max(cost(b)).max(1) || self.request.jam.is_some() {
                self.value(term);
            }
        }
        let arguments: SmallVec<[usize; 3]> =
            children.iter().map(|&child| self.value(child)).collect();
        self.push(operation, ty, &arguments)
    }
}
