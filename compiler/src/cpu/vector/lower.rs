//! A microkernel's instructions and its reduction, as a section's values. Each function gives
//! nothing for what a section cannot hold.

use indicial_ir::Function;
use smallvec::{SmallVec, smallvec};

use super::{Binary, Op, Section, Value};
use crate::cpu::program::{Instruction, Microkernel, Operation};
use crate::graph::{ComputeType, Primitive, Reduction};
use crate::math::{self, Comparison, Found, Real};

/// What a reduction carries: one vector, or the values and the positions of a search.
pub type Total<'a, A> = SmallVec<[Value<'a, A>; 2]>;

/// The value of each instruction; `input` gives those that read a slot or a constant.
pub fn values<'a, A: Copy>(
    microkernel: &Microkernel,
    mut input: impl FnMut(&Instruction) -> Option<Value<'a, A>>,
) -> Option<Vec<Value<'a, A>>> {
    let mut values: Vec<Value<'a, A>> = Vec::with_capacity(microkernel.instructions.len());
    for instruction in &microkernel.instructions {
        values.push(match instruction.operation {
            Operation::Apply(primitive) => {
                let arguments: SmallVec<[_; 3]> =
                    instruction.arguments.iter().map(|&own| values[own]).collect();
                apply(primitive, &arguments)?
            }
            Operation::Offset | Operation::Gather(..) | Operation::Call(_) => return None,
            _ => input(instruction)?,
        });
    }
    Some(values)
}

fn number<A: Copy>(section: &Section<A>, ty: ComputeType, value: f64) -> Value<'_, A> {
    section.push(Op::Pattern(crate::graph::Scalar::number(ty, value).bits(ty)), ty, &[])
}

pub fn identity<A: Copy>(
    section: &Section<A>,
    reduction: Reduction,
    ty: ComputeType,
) -> Total<'_, A> {
    let position = reduction.is_search().then(|| number(section, ty, 0.0));
    [number(section, ty, reduction.identity(ty))].into_iter().chain(position).collect()
}

/// `total` with the microkernel's results taken in, given the `values` of its instructions.
pub fn accumulate<'a, A: Copy>(
    microkernel: &Microkernel,
    total: &[Value<'a, A>],
    values: &[Value<'a, A>],
) -> Option<Total<'a, A>> {
    let (reduction, results) = (microkernel.sink.reduction()?, &microkernel.results);
    Some(match (microkernel.summed_factors(), total) {
        (Some([first, second]), _) => smallvec![values[first].mul_add(values[second], total[0])],
        (None, &[value, position]) => {
            let later = Found { value: values[results[0]], position: values[results[1]] };
            let found = Found { value, position }.then(later, reduction == Reduction::ArgMax);
            smallvec![found.value, found.position]
        }
        (None, _) => merge(reduction, &[total.into(), smallvec![values[results[0]]]], &[])?,
    })
}

/// The total of several, in which each lane also takes in those that `swaps` of bytes reach.
pub fn merge<'a, A: Copy>(
    reduction: Reduction,
    totals: &[Total<'a, A>],
    swaps: &[usize],
) -> Option<Total<'a, A>> {
    let tree = |primitive: Primitive, mut level: Vec<Value<'a, A>>| {
        while level.len() > 1 {
            let pair = |own: &[Value<'a, A>]| {
                if own.len() == 2 { apply(primitive, own) } else { Some(own[0]) }
            };
            level = level.chunks(2).map(pair).collect::<Option<_>>()?;
        }
        swaps.iter().try_fold(level[0], |own, &bytes| {
            apply(primitive, &[own, own.with(Op::Swap(bytes), &[])])
        })
    };
    let best =
        tree(reduction.primitive(totals[0][0].ty), totals.iter().map(|total| total[0]).collect())?;
    if !reduction.is_search() {
        return Some(smallvec![best]);
    }
    // Finding the best value first leaves a plain minimum of positions, with no chain of selections.
    let positions = totals
        .iter()
        .map(|own| math::position_if_best(Found { value: own[0], position: own[1] }, best));
    let least = positions.reduce(Value::lesser)?;
    Some(smallvec![
        best,
        swaps.iter().fold(least, |own, &bytes| own.lesser(own.with(Op::Swap(bytes), &[])))
    ])
}

fn apply<'a, A: Copy>(primitive: Primitive, arguments: &[Value<'a, A>]) -> Option<Value<'a, A>> {
    let (x, y) = (arguments[0], arguments[arguments.len() - 1]);
    match (primitive, y.ty) {
        (Primitive::Select, ComputeType::Bool) => {
            let otherwise = x.with(Op::Not, &[]).binary(Binary::And, y);
            Some(x.binary(Binary::And, arguments[1]).binary(Binary::Or, otherwise))
        }
        (Primitive::Select, _) => Some(Value::select(x, arguments[1], y)),
        (Primitive::CosOfTurns, _) => Some(math::cos_of_turns(x)),
        (Primitive::MulAdd, _) => Some(x.mul_add(arguments[1], y)),
        (Primitive::Convert(to), ComputeType::Bool) => {
            Some(Value::select(x, number(x.section, to, 1.0), number(x.section, to, 0.0)))
        }
        (Primitive::Convert(ComputeType::F64), ComputeType::I64) => Some(x.with(Op::ToFloat, &[])),
        (Primitive::Function(function), ComputeType::Bool) => on_masks(function, x, y),
        (Primitive::Function(function), ComputeType::I64) => on_integers(function, x, y),
        (Primitive::Function(function), ComputeType::F32 | ComputeType::F64) => {
            math::test(function, x, y).or_else(|| math::evaluate(function, x, y))
        }
        _ => None,
    }
}

fn on_masks<'a, A: Copy>(
    function: Function,
    x: Value<'a, A>,
    y: Value<'a, A>,
) -> Option<Value<'a, A>> {
    Some(match function {
        Function::And => x.binary(Binary::And, y),
        Function::Or => x.binary(Binary::Or, y),
        Function::Ne => x.binary(Binary::Xor, y),
        Function::Eq => x.binary(Binary::Xor, y).with(Op::Not, &[]),
        Function::Not => x.with(Op::Not, &[]),
        _ => return None,
    })
}

fn on_integers<'a, A: Copy>(
    function: Function,
    x: Value<'a, A>,
    y: Value<'a, A>,
) -> Option<Value<'a, A>> {
    let (less, orders) =
        (|a: Value<'a, A>, b| a.is(Comparison::Less, b), x.section.features.orders_integers);
    Some(match function {
        Function::Add => x.binary(Binary::AddBits, y),
        Function::Sub => x.binary(Binary::SubBits, y),
        Function::Mul => x.binary(Binary::MulBits, y),
        Function::Neg => x.pattern(0).binary(Binary::SubBits, x),
        Function::Min if orders => x.binary(Binary::LesserBits, y),
        Function::Max if orders => x.binary(Binary::GreaterBits, y),
        Function::Min => Value::select(less(x, y), x, y),
        Function::Max => Value::select(less(x, y), y, x),
        Function::Eq => x.is(Comparison::Equal, y),
        Function::Ne => x.is(Comparison::Equal, y).with(Op::Not, &[]),
        Function::Lt => less(x, y),
        Function::Gt => less(y, x),
        Function::Le => less(y, x).with(Op::Not, &[]),
        Function::Ge => less(x, y).with(Op::Not, &[]),
        _ => return None,
    })
}
