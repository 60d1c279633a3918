//! An expression to a microkernel's instructions, and the slots that they read.

use indicial_ir::Function;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lowering;
use super::casts::Dense;
use super::nest::{Request, is_regular};
use crate::cpu::program::{Access, Instruction, Lookup, Loop, Operation};
use crate::graph::{Affine, ComputeType, ExprId, Kind, Primitive, Scalar, ValueId};

pub struct Builder<'a, 'l> {
    pub lowering: &'a mut Lowering<'l>,
    pub request: &'a Request<'a>,
    pub lanes: Loop,
    pub rows: Loop,
    pub slots: Vec<Slot>,
    /// Each with the access that holds its position.
    pub lookups: Vec<(Lookup, Access)>,
    pub instructions: Vec<Instruction>,
    pub constants: Vec<Scalar>,
    /// The instruction that gives each expression so far.
    pub done: FxHashMap<ExprId, usize>,
}

pub struct Slot {
    pub access: Access,
    /// Its types, if the microkernel wants its lanes to be contiguous.
    pub dense: Option<Dense>,
}

impl<'a, 'l> Builder<'a, 'l> {
    pub fn new(
        lowering: &'a mut Lowering<'l>,
        request: &'a Request<'a>,
        lanes: Loop,
        rows: Loop,
    ) -> Self {
        let (slots, lookups, instructions, constants, done) = Default::default();
        Self { lowering, request, lanes, rows, slots, lookups, instructions, constants, done }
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
        self.slots.push(Slot { access, dense: None });
        self.push(Operation::Count(self.slots.len() - 1), ty, &[])
    }

    /// Adds the slot for an element of a buffer. Gives that, and if the positions need it, the
    /// instruction that has the bytes by which each lane moves further.
    pub fn add_slot(&mut self, buffer: usize, positions: &[ExprId]) -> (usize, Option<usize>) {
        let access = self.lowering.access(buffer, positions, &self.request.loops.ranges);
        let irregular: SmallVec<[_; 2]> =
            (0..positions.len()).filter(|&axis| access.positions[axis].is_none()).collect();
        let (slot, mut offsets) = (self.slots.len(), None);
        self.slots.push(Slot { access, dense: None });
        for axis in irregular {
            let own = &self.lowering.program.buffers[buffer];
            let (length, stride) = (own.shape[axis], own.strides[axis]);
            if let Some((table, access)) = self.table(positions[axis]) {
                let element = self.lowering.program.buffers[table].element;
                self.lookups.push((Lookup { slot, access: 0, element, length, stride }, access));
                continue;
            }
            let arguments = [
                self.value(positions[axis]),
                self.integer(length as i64 - 1),
                self.integer(stride),
            ];
            let moved = self.push(Operation::Offset, ComputeType::I64, &arguments);
            let add = Operation::Apply(Function::Add.into());
            offsets =
                Some(offsets.map_or(moved, |sum| self.push(add, ComputeType::I64, &[sum, moved])));
        }
        self.slots[slot].dense =
            offsets.is_none().then(|| Dense::of(self.lowering.program.buffers[buffer].element));
        (slot, offsets)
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
        match self.add_slot(buffer, positions) {
            (slot, None) => {
                self.slots[slot].dense = Some(Dense { element, ty });
                let moves = self.lanes.stride(&self.slots[slot].access.strides) != 0;
                self.push(
                    if moves { Operation::Load(slot) } else { Operation::Splat(slot) },
                    ty,
                    &[],
                )
            }
            (slot, Some(offsets)) => {
                let own = ComputeType::of(element);
                let gathered = self.push(Operation::Gather(slot, element), own, &[offsets]);
                if own == ty {
                    gathered
                } else {
                    self.push(Operation::Apply(Primitive::Convert(ty)), ty, &[gathered])
                }
            }
        }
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
            (Primitive::Convert(_), Kind::Load(value, at)) => {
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
        let arguments: SmallVec<[usize; 3]> =
            children.iter().map(|&child| self.value(child)).collect();
        self.push(operation, ty, &arguments)
    }
}
