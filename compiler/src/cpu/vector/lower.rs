//! A microkernel's instructions and its reduction, as a section's values. Each function gives
//! nothing for what a section cannot hold.

use super::words;
use crate::graph::Dots;
use indicial_ir::Function;
use smallvec::{SmallVec, smallvec};

use super::convert::{convert, narrow};
use super::{Binary, Features, Op, Parts, Section, Value, complex, floats, integers};
use crate::cpu::program::{Instruction, Microkernel, Operation, Sink};
use crate::graph::{ComputeType, Primitive, Reduction};
use crate::math::{self, Found, Real};

/// The bytes of a lane of the widest type that a microkernel computes in.
pub fn widest(microkernel: &Microkernel) -> usize {
    use Function::{Div, Pow, Rem};
    let bytes =
        |own: &Instruction| {
            let is_of_floats =
                own.arguments.first().is_some_and(|&at| microkernel.instructions[at].ty.is_float());
            match own.operation {
                Operation::Apply(Primitive::Function(Div | Rem)) if own.ty.is_integer() => 8,
                Operation::Apply(
                    Primitive::Convert(ComputeType::U32) | Primitive::Function(Pow),
                ) if is_of_floats => 8,
                _ => own.ty.real().bytes(),
            }
        };
    microkernel.instructions.iter().map(bytes).fold(4, usize::max)
}

/// Why no back end takes a microkernel, if none does.
pub fn obstacle(microkernel: &Microkernel) -> Option<String> {
    let is_mask = |own: &Instruction| own.ty == ComputeType::Bool;
    if let Sink::Scatter { offsets, .. } = microkernel.sink
        && microkernel.instructions[offsets].arguments.is_empty()
    {
        return Some("it writes element by element".to_owned());
    } else if microkernel.instructions.iter().all(is_mask)
        || microkernel.sink.reduction().is_some() && microkernel.ty() == ComputeType::Bool
    {
        return Some("masks are faster as bytes".to_owned());
    }
    let section =
        Section::new(Features { dots: Dots::ALL, ..Features::default() }, 16, widest(microkernel));
    let failed = values(microkernel, |own, _| Some(section.splat((), own.ty))).err()?;
    let ty = failed.arguments.last().map_or(failed.ty, |&at| microkernel.instructions[at].ty);
    Some(match failed.operation {
        Operation::Call(_) => "it calls Rust".to_owned(),
        Operation::Apply(Primitive::Threefry) => "it draws random numbers".to_owned(),
        Operation::Apply(primitive) => format!("it takes `{primitive}` of `{}`", ty.element()),
        _ => unreachable!("every other instruction lowers"),
    })
}

/// The value of each instruction, or the first that has none. `input` gives those that read a slot
/// or a constant, and is given a gather's offsets.
pub fn values<'a, 'm, A: Copy>(
    microkernel: &'m Microkernel,
    mut input: impl FnMut(&Instruction, Option<Value<'a, A>>) -> Option<Parts<'a, A>>,
) -> Result<Vec<Parts<'a, A>>, &'m Instruction> {
    let mut turns = values_in_turns(
        microkernel,
        1,
        |_| false,
        |instruction, _, offsets| input(instruction, offsets),
    )?;
    Ok(turns.swap_remove(0))
}

/// The same for each of so many `turns`, whose number `input` is given too. They share what reads
/// no slot that `is_moved`.
pub fn values_in_turns<'a, 'm, A: Copy>(
    microkernel: &'m Microkernel,
    turns: usize,
    is_moved: impl Fn(usize) -> bool,
    mut input: impl FnMut(&Instruction, usize, Option<Value<'a, A>>) -> Option<Parts<'a, A>>,
) -> Result<Vec<Vec<Parts<'a, A>>>, &'m Instruction> {
    let mut all: Vec<Vec<Parts<'a, A>>> =
        vec![Vec::with_capacity(microkernel.instructions.len()); turns];
    let (mut moves, mut tables) = (Vec::<bool>::new(), Vec::<([usize; 4], Value<'a, A>)>::new());
    for (at, instruction) in microkernel.instructions.iter().enumerate() {
        let slot = match instruction.operation {
            Operation::Count(slot) => Some(slot),
            other => other.slot(),
        };
        moves.push(
            slot.is_some_and(&is_moved) || instruction.arguments.iter().any(|&own| moves[own]),
        );
        for turn in 0..turns {
            let arguments: SmallVec<[_; 3]> =
                instruction.arguments.iter().map(|&own| &all[turn][own][..]).collect();
            let value = match instruction.operation {
                _ if turn > 0 && !moves[at] => Some(all[0][at].clone()),
                Operation::Apply(Primitive::LookUpBytes) => {
                    let entries = [1, 2, 3, 4].map(|n| arguments[n][0]);
                    let key = entries.map(Value::id);
                    let known = tables.iter().find(|known| known.0 == key).map(|known| known.1);
                    let table = known.unwrap_or_else(|| words::byte_table(entries));
                    tables.push((key, table));
                    Some(smallvec![table.binary(Binary::LookUpBytes, arguments[0][0])])
                }
                Operation::Apply(primitive) => apply(primitive, &arguments),
                Operation::Offset => offset(arguments[0][0], arguments[1][0], arguments[2][0]),
                Operation::Call(_) => None,
                _ => input(instruction, turn, arguments.first().map(|offsets| offsets[0])),
            };
            drop(arguments);
            all[turn].push(value.ok_or(instruction)?);
        }
    }
    Ok(all)
}

fn offset<'a, A: Copy>(
    position: Value<'a, A>,
    last: Value<'a, A>,
    stride: Value<'a, A>,
) -> Option<Parts<'a, A>> {
    let lowered = integers::apply(Function::Min, position, last)?;
    let nearest = integers::apply(Function::Max, lowered, position.pattern(0))?;
    Some(smallvec![integers::product(nearest, stride)])
}

/// A search starts at position 0.
pub fn identity<A: Copy>(
    section: &Section<A>,
    reduction: Reduction,
    ty: ComputeType,
) -> Parts<'_, A> {
    let second = (reduction.is_search() || ty.is_complex()).then_some(0.0);
    [reduction.identity(ty)]
        .into_iter()
        .chain(second)
        .map(|part| section.number(ty.real(), part))
        .collect()
}

/// In how many steps [`accumulate`] takes in the results. Each dot product goes straight to the total.
pub fn terms(microkernel: &Microkernel) -> usize {
    microkernel.summed_dots().map_or(1, |dots| dots.len())
}

/// `total` with one `term` of the microkernel's results taken in, given the `values` of its instructions.
pub fn accumulate<'a, A: Copy>(
    microkernel: &Microkernel,
    term: usize,
    total: &[Value<'a, A>],
    values: &[Parts<'a, A>],
) -> Option<Parts<'a, A>> {
    let (reduction, results) = (microkernel.sink.reduction()?, &microkernel.results);
    if let Some((dot, factors)) = microkernel.summed_dots().map(|dots| dots[term]) {
        Some(smallvec![words::dot(dot, factors.map(|own| values[own][0]), Some(total[0]))?])
    } else if let Some([first, second]) = microkernel.summed_factors() {
        Some(smallvec![values[first][0].mul_add(values[second][0], total[0])])
    } else if reduction.is_search() {
        let later = Found { value: values[results[0]][0], position: values[results[1]][0] };
        let found = Found { value: total[0], position: total[1] };
        let found = found.then(later, reduction == Reduction::ArgMax);
        Some(smallvec![found.value, found.position])
    } else {
        apply(reduction.primitive(total[0].ty), &[total, &values[results[0]]])
    }
}

/// The total of several, in which each lane also takes in those that `swaps` of bytes reach.
pub fn merge<'a, A: Copy>(
    reduction: Reduction,
    totals: &[Parts<'a, A>],
    swaps: &[usize],
) -> Option<Parts<'a, A>> {
    let primitive = reduction.primitive(totals[0][0].ty);
    let combined = if reduction.is_search() { 1 } else { totals[0].len() };
    let mut level: Vec<Parts<'a, A>> =
        totals.iter().map(|total| total[..combined].into()).collect();
    while level.len() > 1 {
        let pair = |own: &[Parts<'a, A>]| match own {
            [first, second] => apply(primitive, &[first, second]),
            _ => Some(own[0].clone()),
        };
        level = level.chunks(2).map(pair).collect::<Option<_>>()?;
    }
    let mut total = swaps.iter().try_fold(level.pop()?, |own, &bytes| {
        let swapped: Parts<'a, A> =
            own.iter().map(|part| part.with(Op::Swap(bytes), &[])).collect();
        apply(primitive, &[&own, &swapped])
    })?;
    if reduction.is_search() {
        // Finding the best value first leaves a plain minimum of positions, with no chain of selections.
        let position = |own: &Parts<'a, A>| {
            math::position_if_best(Found { value: own[0], position: own[1] }, total[0])
        };
        let least = totals.iter().map(position).reduce(Value::lesser)?;
        total.push(
            swaps.iter().fold(least, |own, &bytes| own.lesser(own.with(Op::Swap(bytes), &[]))),
        );
    }
    Some(total)
}

fn apply<'a, A: Copy>(primitive: Primitive, arguments: &[&[Value<'a, A>]]) -> Option<Parts<'a, A>> {
    let (first, last) = (arguments[0], arguments[arguments.len() - 1]);
    let (x, y) = (first[0], last[0]);
    let value = match (primitive, last) {
        (Primitive::Select, _) if y.ty == ComputeType::Bool => {
            x.and_bits(arguments[1][0]).binary(Binary::Or, x.negated().and_bits(y))
        }
        (Primitive::Select, _) => {
            return Some(
                arguments[1]
                    .iter()
                    .zip(last)
                    .map(|(&yes, &no)| Value::select(x, yes, no))
                    .collect(),
            );
        }
        (Primitive::Convert(to), _) => {
            let part = |n: usize| {
                first
                    .get(n)
                    .map_or(x.section.number(to.real(), 0.0), |&own| convert(own, to.real()))
            };
            return Some((0..to.parts()).map(part).collect());
        }
        (Primitive::Function(Function::Complex), _) => return Some(smallvec![x, y]),
        (Primitive::AddCompensated, _) => {
            let (total, lost) = math::add_compensated((x, first[1]), y);
            return Some(smallvec![total, lost]);
        }
        (Primitive::Function(function), &[_, im]) => {
            return complex::apply(function, [x, first[1]], [y, im]);
        }
        (Primitive::Function(function), _) if y.ty == ComputeType::Bool => {
            integers::on_masks(function, x, y)?
        }
        (Primitive::Function(function), _) if y.ty.is_integer() => integers::apply(function, x, y)?,
        (Primitive::Function(function), _) => floats::apply(function, x, y)?,
        (Primitive::Modulo, _) => integers::divide(primitive, x, y),
        (Primitive::MulAdd, _) => x.mul_add(arguments[1][0], y),
        (Primitive::Narrow(element), _) => narrow(x, element)?,
        (Primitive::CosOfTurns, _) => math::cos_of_turns(x),
        (Primitive::Dot(dot), _) => words::dot(dot, [x, y], None)?,
        (Primitive::DotAdd(dot), _) => words::dot(dot, [x, arguments[1][0]], Some(y))?,
        (Primitive::JoinHalves, _) => words::join_halves(x, y),
        (
            Primitive::Compose | Primitive::Threefry | Primitive::Reaches | Primitive::LookUpBytes,
            _,
        ) => return None,
    };
    Some(smallvec![value])
}
