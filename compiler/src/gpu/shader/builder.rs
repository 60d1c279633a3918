//! Records a shader, computing each value once in a scope.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashMap;

use super::{Access, Atomic, Binding, Factor, Id, Memory, Op, Shader, Statement, Ty, Val};
use crate::gpu::limits::Limits;

/// The turns that a loop is taken to make, if only its data can tell.
const LIKELY_TURNS: usize = 32;

/// What a launch passes for one [`Op::Parameter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    Word(u32),
    /// How many cubes have work, to the end of this launch. With 0 a launch only compiles.
    Cubes,
    /// How many of those earlier launches have taken.
    FirstCube,
    /// The number of this launch among its repetitions.
    Round,
    /// Part of a function of the counters of the loops round the program.
    Step {
        number: usize,
        word: usize,
    },
    /// Part of an operand of rank 0 in main memory.
    Scalar {
        operand: usize,
        word: usize,
    },
}

/// Equal numbers share a parameter only within a role, so that sizes which happen to be equal
/// seldom need a shader of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Size,
    Divisor,
    Shift,
    Number,
    Offset(usize),
    Stride(usize),
    /// A 0 that the shader compiler cannot see.
    Zero,
}

#[derive(Default)]
struct Scope {
    statements: Vec<Statement>,
    /// The last part of a key is the epoch, for a value that memory or a variable gives.
    known: FxHashMap<(Ty, Op, usize), Id>,
}

#[derive(Default)]
struct State {
    shader: Shader,
    /// The outermost holds only constants and parameters.
    scopes: Vec<Scope>,
    /// For each value but a loop's counter.
    ops: Vec<Option<(Ty, Op)>>,
    parameters: Vec<(Role, Parameter)>,
    shared_names: Vec<&'static str>,
    /// Moves on whenever something may have been written.
    epoch: usize,
    /// How often the innermost scope runs in one thread, and the turns of all loops, at most.
    runs: usize,
    turns: usize,
    /// How often it is likely to run, and the operations of one thread that are likely.
    likely_runs: usize,
    work: usize,
    types: Vec<Ty>,
}

pub struct Builder {
    state: RefCell<State>,
    /// Whether the device's compiler keeps IEEE 754's rules.
    pub has_strict_floats: bool,
    /// Whether it converts to both half types, rounding to nearest.
    pub has_halves: bool,
    /// As in [`Limits`](crate::gpu::limits::Limits).
    pub plane: usize,
}

/// A finished shader, and what it asks of a device.
pub struct Built {
    pub shader: Shader,
    pub parameters: Vec<Parameter>,
    pub turns: usize,
    /// Roughly, the operations of one thread.
    pub work: usize,
    pub types: Vec<Ty>,
}

impl Builder {
    pub fn new(limits: &Limits) -> Self {
        Self {
            has_strict_floats: limits.has_strict_floats,
            has_halves: limits.has(Ty::Bf16),
            plane: limits.plane,
            ..Self::declaring(Shader::default())
        }
    }

    /// For a shader whose memory and variables are declared already.
    pub(super) fn declaring(shader: Shader) -> Self {
        let scopes = vec![Scope::default(), Scope::default()];
        let state =
            RefCell::new(State { shader, scopes, runs: 1, likely_runs: 1, ..State::default() });
        Self { state, has_strict_floats: true, has_halves: false, plane: 1 }
    }

    pub fn finish(self, name: &'static str) -> Built {
        let State { mut shader, scopes, parameters, turns, work, types, .. } =
            self.state.into_inner();
        shader.body = scopes.into_iter().flat_map(|scope| scope.statements).collect();
        (shader.name, shader.parameters) = (name, shader.parameters + parameters.len());
        let half = |salt: u8| {
            u128::from(BuildHasherDefault::<DefaultHasher>::default().hash_one((salt, &shader)))
        };
        shader.fingerprint = half(0) << 64 | half(1);
        let parameters = parameters.into_iter().map(|(_, parameter)| parameter).collect();
        Built { shader, parameters, turns, work, types }
    }

    pub fn emit(&self, ty: Ty, op: Op) -> Val<'_> {
        let state = &mut *self.state.borrow_mut();
        let epoch = match op {
            Op::Load(Memory::Binding(n), _) if state.shader.bindings[n].access == Access::Read => 0,
            Op::Load(..) | Op::Get(_) => state.epoch,
            Op::Atomic { .. } => {
                state.epoch += 1;
                state.epoch
            }
            _ => 0,
        };
        let key = (ty, op, epoch);
        if let Some(&id) = state.scopes.iter().find_map(|scope| scope.known.get(&key)) {
            return Val { builder: self, id, ty };
        }
        let id = Id(state.ops.len());
        state.ops.push(Some((ty, op)));
        state.work = state.work.saturating_add(state.likely_runs);
        if !state.types.contains(&ty) {
            state.types.push(ty);
        }
        let is_global = matches!(op, Op::Constant(_) | Op::Parameter(_));
        let depth = if is_global { 0 } else { state.scopes.len() - 1 };
        state.scopes[depth].known.insert(key, id);
        state.scopes[depth].statements.push(Statement::Let(id, ty, op));
        Val { builder: self, id, ty }
    }

    /// Adds a statement that may write something.
    pub fn push(&self, statement: Statement) {
        let state = &mut *self.state.borrow_mut();
        state.epoch += 1;
        state.scopes.last_mut().expect("a scope is open").statements.push(statement);
    }

    pub fn constant(&self, ty: Ty, bits: u64) -> Val<'_> {
        let is_finite = match ty {
            Ty::F32 => f32::from_bits(bits as u32).is_finite(),
            Ty::F64 => f64::from_bits(bits).is_finite(),
            _ => true,
        };
        if !is_finite && !self.has_strict_floats {
            return self.hidden(self.constant(ty.unsigned(), bits)).with_bits_as(ty);
        }
        self.emit(ty, Op::Constant(if ty.bytes() == 8 { bits } else { bits & 0xffff_ffff }))
    }

    /// The same bits, of which the shader compiler knows nothing. With fast maths it takes every
    /// float to be finite, and would fold away one that it could see is not.
    pub fn hidden<'b>(&'b self, bits: Val<'b>) -> Val<'b> {
        bits ^ self.word(Role::Zero, 0).cast(bits.ty)
    }

    pub fn index(&self, value: usize) -> Val<'_> {
        self.constant(Ty::U32, value as u64)
    }

    pub(super) fn op(&self, id: Id) -> Option<Op> {
        Some(self.state.borrow().ops[id.0]?.1)
    }

    pub(super) fn type_of(&self, id: Id) -> Option<Ty> {
        Some(self.state.borrow().ops[id.0]?.0)
    }

    pub fn parameter(&self, role: Role, parameter: Parameter) -> Val<'_> {
        let number = number_of(&mut self.state.borrow_mut().parameters, (role, parameter));
        self.emit(Ty::U32, Op::Parameter(number))
    }

    pub fn word(&self, role: Role, word: u32) -> Val<'_> {
        self.parameter(role, Parameter::Word(word))
    }

    /// A size, which `plan` has checked to fit.
    pub fn size(&self, size: usize) -> Val<'_> {
        self.word(Role::Size, u32::try_from(size).expect("sizes fit 32 bits"))
    }

    /// A value of 32 or 64 bits from its words, lowest first.
    pub fn of_words<'b>(&'b self, ty: Ty, word: impl Fn(usize) -> Val<'b>) -> Val<'b> {
        match ty {
            Ty::Bool => !word(0).equals(0),
            _ if ty.bytes() == 4 => word(0).with_bits_as(ty),
            _ => (word(0).cast(Ty::U64) | word(1).cast(Ty::U64) << 32).with_bits_as(ty),
        }
    }

    pub fn thread(&self) -> Val<'_> {
        self.emit(Ty::U32, Op::Thread)
    }

    pub fn cube(&self) -> Val<'_> {
        self.emit(Ty::U32, Op::Cube) + self.parameter(Role::Size, Parameter::FirstCube)
    }

    pub fn barrier(&self) {
        self.push(Statement::Barrier);
    }

    /// A loop has its most turns, and those that are likely.
    pub(super) fn block(&self, turns: Option<[usize; 2]>, body: impl FnOnce()) -> Vec<Statement> {
        let outer = {
            let state = &mut *self.state.borrow_mut();
            let outer = (state.runs, state.likely_runs);
            if let Some([most, likely]) = turns {
                (state.runs, state.likely_runs) =
                    (outer.0.saturating_mul(most), outer.1.saturating_mul(likely));
                state.turns = state.turns.saturating_add(state.runs).saturating_add(outer.0);
                state.epoch += 1;
            }
            state.scopes.push(Scope::default());
            outer
        };
        body();
        let state = &mut *self.state.borrow_mut();
        (state.runs, state.likely_runs) = outer;
        state.scopes.pop().expect("the block's scope is open").statements
    }

    pub fn when(&self, test: Val<'_>, body: impl FnOnce()) {
        if self.op(test.id) == Some(Op::Constant(1)) {
            return body();
        }
        self.push(Statement::If(test.id, self.block(None, body)));
    }

    /// Runs `body` for each number below `end`, which is at most `most`.
    pub fn count<'b>(&'b self, end: Val<'b>, most: usize, body: impl FnOnce(Val<'b>)) {
        self.counted(end, [most, most], body);
    }

    /// Likewise, for an `end` that comes from data and is mostly far less.
    pub fn count_ragged<'b>(&'b self, end: Val<'b>, most: usize, body: impl FnOnce(Val<'b>)) {
        self.counted(end, [most, most.min(LIKELY_TURNS)], body);
    }

    /// Likewise, for a fixed count that the shader compiler must not see. It would unroll the loop,
    /// and take too many registers.
    pub fn count_rolled<'b>(&'b self, turns: usize, body: impl FnOnce(Val<'b>)) {
        self.count(self.hidden(self.index(turns)), turns, body);
    }

    fn counted<'b>(&'b self, end: Val<'b>, turns: [usize; 2], body: impl FnOnce(Val<'b>)) {
        let id = {
            let ops = &mut self.state.borrow_mut().ops;
            ops.push(None);
            Id(ops.len() - 1)
        };
        let body = self.block(Some(turns), || body(Val { builder: self, id, ty: Ty::U32 }));
        self.push(Statement::For(id, end.id, body));
    }

    /// Runs `body` while `test` holds, which it does at most `most` times.
    pub fn repeat<'b>(&'b self, most: usize, test: impl FnOnce() -> Val<'b>, body: impl FnOnce()) {
        self.push(Statement::Loop(self.block(Some([most + 1, most.min(LIKELY_TURNS)]), || {
            self.when(!test(), || self.push(Statement::Break));
            body();
        })));
    }

    pub fn variable<'b>(&'b self, initial: Val<'b>) -> Variable<'b> {
        let number = {
            let variables = &mut self.state.borrow_mut().shader.variables;
            variables.push(initial.ty);
            variables.len() - 1
        };
        let variable = Variable { builder: self, number, ty: initial.ty };
        variable.set(initial);
        variable
    }

    /// An array of at least this length. Those of one name and type are the same array.
    pub fn shared(&self, name: &'static str, ty: Ty, length: usize) -> Shared<'_> {
        let State { shader, shared_names, .. } = &mut *self.state.borrow_mut();
        let stored = if ty == Ty::Bool { Ty::U32 } else { ty };
        let known = (0..shared_names.len())
            .find(|&n| (shared_names[n], shader.shared[n].0) == (name, stored));
        let number = known.unwrap_or_else(|| {
            shared_names.push(name);
            shader.shared.push((stored, 0));
            shared_names.len() - 1
        });
        shader.shared[number].1 = length.max(shader.shared[number].1);
        Shared { builder: self, number, ty }
    }

    pub fn bind(&self, binding: Binding) -> usize {
        let bindings = &mut self.state.borrow_mut().shader.bindings;
        bindings.push(binding);
        bindings.len() - 1
    }

    /// Sets `count` new matrix sums to 0, and returns the number of the first.
    pub fn sums(&self, factor: Factor, count: usize) -> usize {
        let first = self.state.borrow().shader.sums.len();
        self.state.borrow_mut().shader.sums.resize(first + count, factor);
        (first..first + count).for_each(|sum| self.push(Statement::ClearSum(sum)));
        first
    }

    pub fn atomic<'b>(
        &'b self,
        kind: Atomic,
        binding: usize,
        index: Val<'b>,
        value: Val<'b>,
    ) -> Val<'b> {
        self.emit(value.ty, Op::Atomic { kind, binding, index: index.id, value: value.id })
    }
}

fn number_of<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

#[derive(Clone, Copy)]
pub struct Variable<'b> {
    builder: &'b Builder,
    number: usize,
    ty: Ty,
}

impl<'b> Variable<'b> {
    pub fn get(self) -> Val<'b> {
        self.builder.emit(self.ty, Op::Get(self.number))
    }

    pub fn set(self, value: Val<'b>) {
        assert!(value.ty == self.ty, "a variable keeps its type");
        self.builder.push(Statement::Set(self.number, value.id));
    }
}

/// An array that the threads of a cube share.
#[derive(Clone, Copy)]
pub struct Shared<'b> {
    builder: &'b Builder,
    pub number: usize,
    ty: Ty,
}

impl<'b> Shared<'b> {
    pub fn get(self, index: Val<'b>) -> Val<'b> {
        let load = Op::Load(Memory::Shared(self.number), index.id);
        match self.ty {
            Ty::Bool => self.builder.emit(Ty::U32, load).cast(Ty::Bool),
            ty => self.builder.emit(ty, load),
        }
    }

    pub fn set(self, index: Val<'b>, value: Val<'b>) {
        let value = value.cast(if self.ty == Ty::Bool { Ty::U32 } else { self.ty });
        self.builder.push(Statement::Store(Memory::Shared(self.number), index.id, vec![value.id]));
    }
}
