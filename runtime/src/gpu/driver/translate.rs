//! A shader as cubecl's IR, which cubecl prints as WGSL or CUDA.

use cubecl::ir::{
    self, Arithmetic, AtomicOp, BinaryOperator, Bitwise, Branch, Builtin, Comparison,
    ConstantValue, CoopMma, ElemType, FloatKind, IntKind, ManagedVariable, Matrix, MatrixIdent,
    MatrixLayout, Operation, Operator, Scope, StorageType, Type, UIntKind, UnaryOperator, Variable,
};
use cubecl::prelude::{AddressType, CubeDim, KernelBuilder, KernelDefinition, KernelSettings};
use indicial_compiler::gpu::shader::{
    Access, Atomic, Binary, Binding, Factor, Id, MATRIX, Matrices, Memory, Op, PACK, Shader,
    Statement, THREADS, Ty, Unary,
};
use rustc_hash::FxHashMap;

pub fn settings(shader: &Shader) -> KernelSettings {
    KernelSettings::default()
        .cube_dim(CubeDim::new_1d(THREADS as u32))
        .kernel_name(format!("indicial_{}", shader.name))
}

pub fn element_type(ty: Ty) -> ElemType {
    match ty {
        Ty::Bool => ElemType::Bool,
        Ty::I32 => ElemType::Int(IntKind::I32),
        Ty::U32 => ElemType::UInt(UIntKind::U32),
        Ty::I64 => ElemType::Int(IntKind::I64),
        Ty::U64 => ElemType::UInt(UIntKind::U64),
        Ty::F16 => ElemType::Float(FloatKind::F16),
        Ty::Bf16 => ElemType::Float(FloatKind::BF16),
        Ty::F32 => ElemType::Float(FloatKind::F32),
        Ty::F64 => ElemType::Float(FloatKind::F64),
    }
}

fn factor_type(factor: Factor) -> StorageType {
    StorageType::Scalar(match factor {
        Factor::F16 => element_type(Ty::F16),
        Factor::Bf16 => element_type(Ty::Bf16),
        Factor::Tf32 => ElemType::Float(FloatKind::TF32),
    })
}

fn scalar(ty: Ty) -> Type {
    Type::scalar(element_type(ty))
}

pub fn binding_type(binding: &Binding) -> Type {
    match binding.access {
        Access::Atomic => Type::new(StorageType::Atomic(element_type(binding.ty))),
        _ if binding.is_packed => scalar(binding.ty).with_vector_size(PACK),
        _ => scalar(binding.ty),
    }
}

fn word(value: usize) -> Variable {
    Variable::constant(ConstantValue::UInt(value as u64), scalar(Ty::U32))
}

fn emit(scope: &mut Scope, ty: Type, operation: impl Into<Operation>) -> Variable {
    let out = *scope.create_local(ty);
    scope.register(ir::Instruction::new(operation, out));
    out
}

fn index(list: Variable, index: Variable) -> Operator {
    Operator::UncheckedIndex(ir::IndexOperator { list, index, vector_size: 0, unroll_factor: 1 })
}

fn matrix(
    scope: &mut Scope,
    ident: MatrixIdent,
    k: usize,
    storage: StorageType,
    layout: MatrixLayout,
) -> Variable {
    *scope.create_matrix(Matrix { ident, m: MATRIX, n: MATRIX, k, storage, layout })
}

struct Translation {
    bindings: Vec<Variable>,
    parameters: Vec<Variable>,
    shared: Vec<Variable>,
    /// cubecl reuses one that is dropped.
    variables: Vec<ManagedVariable>,
    sums: Vec<Variable>,
    values: FxHashMap<Id, Variable>,
}

pub fn translate(shader: &Shader) -> KernelDefinition {
    let mut builder = KernelBuilder::new();
    AddressType::U32.register(&mut builder.scope);
    let bindings = shader.bindings.iter().map(|binding| match binding.access {
        Access::Read => *builder.input_array(binding_type(binding)),
        _ => *builder.output_array(binding_type(binding)),
    });
    let bindings = bindings.collect();
    let parameters =
        (0..shader.parameters).map(|_| *builder.scalar(element_type(Ty::U32).into())).collect();
    let scope = &mut builder.scope;
    // Tensor cores load from multiples of 32 bytes.
    let shared = shader
        .shared
        .iter()
        .map(|&(ty, length)| *scope.create_shared_array(scalar(ty), length, Some(32)))
        .collect();
    let variables = shader.variables.iter().map(|&ty| scope.create_local_mut(scalar(ty))).collect();
    let sum = |factor: &Factor| {
        matrix(
            scope,
            MatrixIdent::Accumulator,
            factor.depth(),
            element_type(Ty::F32).into(),
            MatrixLayout::Undefined,
        )
    };
    let sums = shader.sums.iter().map(sum).collect();
    let mut translation =
        Translation { bindings, parameters, shared, variables, sums, values: FxHashMap::default() };
    translation.block(scope, &shader.body);
    builder.build(settings(shader))
}

impl Translation {
    fn memory(&self, memory: Memory) -> Variable {
        match memory {
            Memory::Binding(n) => self.bindings[n],
            Memory::Shared(n) => self.shared[n],
        }
    }

    fn block(&mut self, scope: &mut Scope, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(scope, statement));
    }

    fn child(&mut self, scope: &mut Scope, statements: &[Statement]) -> Scope {
        let mut child = scope.child();
        self.block(&mut child, statements);
        child
    }

    fn statement(&mut self, scope: &mut Scope, statement: &Statement) {
        let instruction: ir::Instruction = match statement {
            Statement::Let(id, ty, op) => {
                let value = self.value(scope, *ty, *op);
                self.values.insert(*id, value);
                return;
            }
            Statement::Set(variable, value) => ir::Instruction::new(
                Operation::Copy(self.values[value]),
                *self.variables[*variable],
            ),
            Statement::Store(memory, at, values) => {
                let (list, inputs) = (
                    self.memory(*memory),
                    values.iter().map(|id| self.values[id]).collect::<Vec<_>>(),
                );
                let value = match inputs[..] {
                    [value] => value,
                    _ => emit(
                        scope,
                        list.ty,
                        Operator::InitVector(ir::VectorInitOperator { inputs }),
                    ),
                };
                let assignment = ir::IndexAssignOperator {
                    index: self.values[at],
                    value,
                    vector_size: 0,
                    unroll_factor: 1,
                };
                ir::Instruction::new(Operator::UncheckedIndexAssign(assignment), list)
            }
            Statement::If(test, body) => Branch::If(Box::new(ir::If {
                cond: self.values[test],
                scope: self.child(scope, body),
            }))
            .into(),
            Statement::For(counter, end, body) => {
                let i = *scope.create_local_restricted(scalar(Ty::U32));
                self.values.insert(*counter, i);
                let (end, scope) = (self.values[end], self.child(scope, body));
                Branch::RangeLoop(Box::new(ir::RangeLoop {
                    i,
                    start: word(0),
                    end,
                    step: None,
                    inclusive: false,
                    scope,
                }))
                .into()
            }
            Statement::Loop(body) => {
                Branch::Loop(Box::new(ir::Loop { scope: self.child(scope, body) })).into()
            }
            Statement::Break => Branch::Break.into(),
            Statement::Barrier => ir::Synchronization::SyncCube.into(),
            Statement::ClearSum(sum) => {
                let value = Variable::constant(ConstantValue::Float(0.0), scalar(Ty::F32));
                ir::Instruction::new(CoopMma::Fill { value }, self.sums[*sum])
            }
            Statement::AddProducts { first_sum, factor, matrices } => {
                let rows = self.load_matrices(scope, &matrices[0], *factor, MatrixIdent::A);
                let columns = self.load_matrices(scope, &matrices[1], *factor, MatrixIdent::B);
                let pairs =
                    rows.iter().flat_map(|&row| columns.iter().map(move |&column| (row, column)));
                for ((mat_a, mat_b), &sum) in pairs.zip(&self.sums[*first_sum..]) {
                    scope.register(ir::Instruction::new(
                        CoopMma::Execute { mat_a, mat_b, mat_c: sum },
                        sum,
                    ));
                }
                return;
            }
            Statement::StoreSums { first_sum, to } => {
                for (offset, &mat) in to.offsets.iter().zip(&self.sums[*first_sum..]) {
                    let store = CoopMma::Store {
                        mat,
                        stride: word(to.stride),
                        offset: self.values[offset],
                        layout: MatrixLayout::RowMajor,
                    };
                    scope.register(ir::Instruction::new(store, self.shared[to.shared]));
                }
                return;
            }
        };
        scope.register(instruction);
    }

    fn load_matrices(
        &self,
        scope: &mut Scope,
        from: &Matrices,
        factor: Factor,
        ident: MatrixIdent,
    ) -> Vec<Variable> {
        let is_by_rows = from.is_deep == (ident == MatrixIdent::A);
        let layout = if is_by_rows { MatrixLayout::RowMajor } else { MatrixLayout::ColMajor };
        let loaded = from.offsets.iter().map(|offset| {
            let matrix = matrix(scope, ident, factor.depth(), factor_type(factor), layout);
            let load = CoopMma::Load {
                value: self.shared[from.shared],
                stride: word(from.stride),
                offset: self.values[offset],
                layout: None,
            };
            scope.register(ir::Instruction::new(load, matrix));
            matrix
        });
        loaded.collect()
    }

    fn value(&self, scope: &mut Scope, ty: Ty, op: Op) -> Variable {
        let of = |id: Id| self.values[&id];
        let builtin =
            |builtin| Operation::Copy(Variable::builtin(builtin, element_type(Ty::U32).into()));
        let operation = match op {
            Op::Constant(bits) => return constant(scope, ty, bits),
            Op::Parameter(n) => Operation::Copy(self.parameters[n]),
            Op::Thread => builtin(Builtin::UnitPosX),
            Op::Cube => builtin(Builtin::CubePos),
            Op::Get(variable) => Operation::Copy(*self.variables[variable]),
            Op::Shuffle(value, bit) => {
                ir::Plane::ShuffleXor(BinaryOperator { lhs: of(value), rhs: word(bit) }).into()
            }
            Op::Unary(op, input) => unary(op, UnaryOperator { input: of(input) }),
            Op::Binary(op, lhs, rhs) => {
                binary(op, ty == Ty::Bool, BinaryOperator { lhs: of(lhs), rhs: of(rhs) })
            }
            Op::MulAdd(a, b, c) => {
                Arithmetic::Fma(ir::FmaOperator { a: of(a), b: of(b), c: of(c) }).into()
            }
            Op::Select(test, yes, no) => {
                Operator::Select(ir::Select { cond: of(test), then: of(yes), or_else: of(no) })
                    .into()
            }
            Op::Load(memory, at) => {
                return emit(scope, self.memory(memory).ty, index(self.memory(memory), of(at)));
            }
            Op::Lane(pack, lane) => index(of(pack), word(lane)).into(),
            Op::Atomic { kind, binding, index: at, value } => {
                let list = self.bindings[binding];
                let operator = BinaryOperator {
                    lhs: emit(scope, list.ty, index(list, of(at))),
                    rhs: of(value),
                };
                if kind == Atomic::Add { AtomicOp::Add(operator) } else { AtomicOp::Swap(operator) }
                    .into()
            }
        };
        emit(scope, scalar(ty), operation)
    }
}

/// Made from named words: WGSL has no literal for infinity, and rejects constants that overflow.
fn constant(scope: &mut Scope, ty: Ty, bits: u64) -> Variable {
    let mut named =
        |bits: u64| emit(scope, scalar(Ty::U32), Operation::Copy(word(bits as u32 as usize)));
    let (low, high) = (named(bits), (ty.bytes() == 8).then(|| named(bits >> 32)));
    let cast = |scope: &mut Scope, input, to| {
        emit(scope, scalar(to), Operator::Cast(UnaryOperator { input }))
    };
    let input = high.map_or(low, |high| {
        let [low, high] = [low, high].map(|part| cast(scope, part, Ty::U64));
        let high =
            emit(scope, high.ty, Bitwise::ShiftLeft(BinaryOperator { lhs: high, rhs: word(32) }));
        emit(scope, high.ty, Bitwise::BitwiseOr(BinaryOperator { lhs: high, rhs: low }))
    });
    match ty {
        Ty::U32 | Ty::U64 => input,
        Ty::F32 | Ty::F64 => {
            emit(scope, scalar(ty), Operator::Reinterpret(UnaryOperator { input }))
        }
        _ => cast(scope, input, ty),
    }
}

fn unary(op: Unary, operator: UnaryOperator) -> Operation {
    let arithmetic = match op {
        Unary::Cast => return Operator::Cast(operator).into(),
        Unary::Reinterpret => return Operator::Reinterpret(operator).into(),
        Unary::Not => return Operator::Not(operator).into(),
        Unary::CountOnes => return Bitwise::CountOnes(operator).into(),
        Unary::Neg => Arithmetic::Neg,
        Unary::Abs => Arithmetic::Abs,
        Unary::Sqrt => Arithmetic::Sqrt,
        Unary::Floor => Arithmetic::Floor,
        Unary::Ceil => Arithmetic::Ceil,
        Unary::Trunc => Arithmetic::Trunc,
        Unary::RoundEven => Arithmetic::Round,
        Unary::Rsqrt => Arithmetic::InverseSqrt,
        Unary::Exp => Arithmetic::Exp,
        Unary::Ln => Arithmetic::Log,
        Unary::Sin => Arithmetic::Sin,
        Unary::Cos => Arithmetic::Cos,
        Unary::Tan => Arithmetic::Tan,
        Unary::Tanh => Arithmetic::Tanh,
        Unary::Erf => Arithmetic::Erf,
    };
    arithmetic(operator).into()
}

fn binary(op: Binary, gives_bool: bool, operator: BinaryOperator) -> Operation {
    match op {
        Binary::Add => Arithmetic::Add(operator).into(),
        Binary::Sub => Arithmetic::Sub(operator).into(),
        Binary::Mul => Arithmetic::Mul(operator).into(),
        Binary::MulHigh => Arithmetic::MulHi(operator).into(),
        Binary::Div => Arithmetic::Div(operator).into(),
        Binary::Min => Arithmetic::Min(operator).into(),
        Binary::Max => Arithmetic::Max(operator).into(),
        Binary::Pow => Arithmetic::Powf(operator).into(),
        Binary::And if gives_bool => Operator::And(operator).into(),
        Binary::Or if gives_bool => Operator::Or(operator).into(),
        Binary::And => Bitwise::BitwiseAnd(operator).into(),
        Binary::Or => Bitwise::BitwiseOr(operator).into(),
        Binary::Xor => Bitwise::BitwiseXor(operator).into(),
        Binary::Shl => Bitwise::ShiftLeft(operator).into(),
        Binary::Shr => Bitwise::ShiftRight(operator).into(),
        Binary::Equal => Comparison::Equal(operator).into(),
        Binary::Less => Comparison::Lower(operator).into(),
        Binary::LessOrEqual => Comparison::LowerEqual(operator).into(),
    }
}
