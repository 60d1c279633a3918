//! Writes in which several points may meet at one element.
//!
//! Sums are atomic where the device can add the type, or swap it. Anything else chains the points
//! of each element into a list, which one thread then applies.

use indicial_ir::{ElementType, Function};

use super::emitter::{Emitter, Point};
use super::memory::{Address, as_computed};
use super::{launch, once};
use crate::error::Result;
use crate::gpu::limits::MOST_COUNTED;
use crate::gpu::plan::{Addressing, Group, Planner};
use crate::gpu::program::Step;
use crate::gpu::scalar::{self, Number};
use crate::gpu::shader::{Atomic, Parameter, Role, THREADS, Ty, Val};
use crate::graph::{Action, ComputeType, Primitive, ValueId, VarSet};

/// The most points in one element's list, and in all the lists of one round.
const LONGEST_LIST: usize = 1 << 15;
const MOST_CHAINED: usize = 1 << 24;
/// The most bins for which merging repays comparing each point with its neighbours.
const FEW_BINS: usize = 128;
/// Far more swaps than any thread needs: each of its turns merges another thread's term.
const SWAPS: usize = 1 << 12;

pub fn steps(planner: &mut Planner<'_>, group: &Group) -> Result<Vec<Step>> {
    let Action::Update(_, operator) = planner.graph.stage(group.root).action else {
        unreachable!("a scatter is a write")
    };
    let (count, value) = (group.volume(group.vars), planner.graph.value(group.root));
    if count > MOST_COUNTED {
        return Err(planner
            .refuse(group.root, planner.limits.lacks(&format!("a scatter of {count} points"))));
    }
    let can_add = match planner.limits.stored(value.element) {
        _ if value.element.is_half() => false,
        Ty::F64 => planner.limits.adds_atomically(Ty::F64),
        _ => true,
    };
    if let Some(Primitive::Function(function @ (Function::Add | Function::Sub))) =
        operator.filter(|_| can_add)
    {
        let add = |emitter: &Emitter<'_>| {
            (add(emitter, function == Function::Sub), count.div_ceil(THREADS))
        };
        return Ok(vec![once(launch(planner, group, &[], add)?)]);
    }

    let independent = planner.graph.independent_vars(&group.target, &group.ranges) & group.vars;
    let most = MOST_CHAINED.min(planner.limits.buffer_bytes / 4).max(LONGEST_LIST);
    let batch = count.min(LONGEST_LIST.saturating_mul(group.volume(independent))).min(most);
    let span = planner.reach(group.root).end;
    let [heads, links] =
        [span, batch].map(|length| planner.scratch(group.root, ElementType::U32, length));
    let chains = Chains { heads, links, batch, independent, operator };
    type Phase = for<'k> fn(&Chains, &Emitter<'k>, Val<'k>, Val<'k>);
    let phases: [(_, Phase); 3] =
        [("unchain", Chains::clear), ("chain", Chains::link), ("scatter", Chains::apply)];
    let launches = phases.into_iter().map(|(name, phase)| {
        launch(planner, group, &[heads, links], |emitter| {
            let builder = emitter.builder;
            let number = builder.cube() * THREADS + builder.thread();
            let point = chains.point(emitter, number);
            builder.when(
                point.is_real & number.lt(builder.size(batch)) & is_enabled(emitter),
                || {
                    phase(&chains, emitter, number, emitter.target(&point).index);
                },
            );
            (name, batch.div_ceil(THREADS))
        })
    });
    Ok(vec![Step::Launch {
        launches: launches.collect::<Result<_>>()?,
        rounds: count.div_ceil(batch),
    }])
}

fn is_enabled<'k>(emitter: &Emitter<'k>) -> Val<'k> {
    let graph = &emitter.planner.graph;
    match graph.enabling_flag(graph.stage(emitter.group.root)) {
        Some((flag, _)) => emitter.evaluate(&emitter.origin(), flag).re,
        None => emitter.builder.constant(Ty::Bool, 1),
    }
}

/// How many neighbouring points should merge their terms first, if they choose among so few bins
/// that their swaps would keep displacing each other.
fn merged_points(emitter: &Emitter<'_>, points: &Addressing) -> Option<usize> {
    let (group, planner, target) = (emitter.group, emitter.planner, emitter.writing());
    let along = points.innermost(group.vars)?;
    let moving =
        target.gathers.iter().filter(|own| emitter.exprs[own.position].vars.contains(along));
    let looked_up = moving.filter(|own| !planner.graph.inputs(&[own.position]).is_empty());
    let bins = looked_up.map(|own| own.length).fold(1, usize::saturating_mul);
    let spins =
        emitter.exprs[group.body].ty == ComputeType::F32 && !planner.limits.has_float_atomics;
    (spins
        && target.affine.strides[along] == 0
        && bins <= FEW_BINS
        && group.volume(group.vars) >= THREADS)
        .then(|| (8 * bins).next_power_of_two().clamp(32, THREADS))
}

/// The sum of the terms that go to `index` among so many threads, and whether this is the first of those.
fn merge<'k>(index: Val<'k>, term: Val<'k>, is_real: Val<'k>, count: usize) -> [Val<'k>; 2] {
    let builder = index.builder;
    let (indices, terms) =
        (builder.shared("bins", Ty::U32, THREADS), builder.shared("terms", Ty::F32, THREADS));
    indices.set(builder.thread(), is_real.choose(index, u64::MAX));
    terms.set(builder.thread(), term);
    builder.barrier();
    let (sum, first) = (builder.variable(term.like(0)), builder.variable(builder.thread()));
    builder.count(builder.index(count), count, |n| {
        let other = builder.thread().split(count).0 * count + n;
        let meets = indices.get(other).equals(index);
        sum.set(sum.get() + meets.choose(terms.get(other), 0));
        first.set(meets.choose(first.get().min(other), first.get()));
    });
    [sum.get(), is_real & first.get().equals(builder.thread())]
}

fn add(emitter: &Emitter<'_>, negates: bool) -> &'static str {
    let (builder, group, limits) = (emitter.builder, emitter.group, emitter.planner.limits);
    let (element, reading) = (
        emitter.planner.graph.value(group.root).element,
        emitter.reading(&[&group.target[..], &[group.body]].concat()),
    );
    let point = emitter
        .space(group.vars, &reading)
        .place(&emitter.origin(), builder.cube() * THREADS + builder.thread());
    let is_real = point.is_real & is_enabled(emitter);
    let merged = merged_points(emitter, &reading).map(|count| {
        merge(emitter.target(&point).index, emitter.evaluate(&point, group.body).re, is_real, count)
    });
    let (sum_of_many, adds) =
        merged.map_or((None, is_real), |[sum, is_first]| (Some(Number::real(sum)), is_first));
    builder.when(adds, || {
        let (first, parts) =
            (emitter.target(&point).index, if element.is_complex() { 2 } else { 1 });
        for (part, term) in
            sum_of_many.unwrap_or_else(|| emitter.evaluate(&point, group.body)).iter().enumerate()
        {
            let (index, term) = (first * parts + part, term.cast(limits.stored(element)));
            let term = if negates { -term } else { term };
            let words = |kind, index, word| emitter.atomic(kind, group.root, index, word);
            if term.ty.is_float() && limits.has_float_atomics {
                emitter.atomic(Atomic::Add, group.root, index, term);
            } else if term.ty.is_float() {
                // Takes the sum so far and puts back a greater one, until that displaces nothing.
                // A compare-and-swap will not do: cubecl hides whether WGSL's weak one succeeded.
                let held = builder.variable(term.to_bits());
                builder.repeat(
                    SWAPS,
                    || !held.get().equals(0),
                    || {
                        let taken = words(Atomic::Swap, index, builder.index(0));
                        let sum = held.get().with_bits_as(Ty::F32) + taken.with_bits_as(Ty::F32);
                        held.set(words(Atomic::Swap, index, sum.to_bits()));
                    },
                );
            } else if term.ty.bytes() == 8 {
                let [low, high] =
                    [term.to_bits(), term.to_bits() >> 32].map(|word| word.cast(Ty::U32));
                let carries = (words(Atomic::Add, index * 2, low) + low).lt(low);
                words(Atomic::Add, index * 2 + 1, high + carries.cast(Ty::U32));
            } else {
                words(Atomic::Add, index, term.to_bits());
            }
        }
    });
    if merged.is_some() { "merging_scatter_add" } else { "scatter_add" }
}

/// Lists of the points of one round, each numbered from 1 so that 0 ends a list.
struct Chains {
    /// For each element of the target, its first point.
    heads: ValueId,
    /// For each point, the next.
    links: ValueId,
    batch: usize,
    /// The variables in which points that meet cannot differ.
    independent: VarSet,
    operator: Option<Primitive>,
}

impl Chains {
    /// The points that may meet are in row-major order, so that the last wins as on the CPU. The
    /// others vary fastest, so that a round of many points still has short lists.
    fn point<'k>(&self, emitter: &Emitter<'k>, number: Val<'k>) -> Point<'k> {
        let (builder, order) = (emitter.builder, emitter.reading(&[]));
        let first = builder.parameter(Role::Size, Parameter::Round) * builder.size(self.batch);
        let [meeting, independent] =
            [emitter.group.vars.without(self.independent), self.independent]
                .map(|vars| emitter.space(vars, &order));
        let (slow, fast) = (first + number).divide(independent.count);
        independent.place(&meeting.place(&emitter.origin(), slow), fast)
    }

    fn clear<'k>(&self, emitter: &Emitter<'k>, _: Val<'k>, target: Val<'k>) {
        emitter.set(self.heads, target, Number::real(target.like(0)));
    }

    fn link<'k>(&self, emitter: &Emitter<'k>, number: Val<'k>, target: Val<'k>) {
        let next = emitter.atomic(Atomic::Swap, self.heads, target, number + 1);
        emitter.set(self.links, number, Number::real(next));
    }

    fn apply<'k>(&self, emitter: &Emitter<'k>, number: Val<'k>, target: Val<'k>) {
        let (builder, group) = (emitter.builder, emitter.group);
        let element = emitter.planner.graph.value(group.root).element;
        let (compute, get) =
            (ComputeType::of(element), |value, index| emitter.get(value, &Address::of(index)));
        let term = |number| emitter.evaluate(&self.point(emitter, number), group.body);
        let narrowed =
            |value: Number<'k>, applies: bool| match applies && element.bytes() < compute.bytes() {
                true => scalar::apply(Primitive::Narrow(element), compute, &[value], false)
                    .widened(compute),
                false => value,
            };
        builder.when(get(self.heads, target).re.equals(number + 1), || {
            let next = builder.variable(number + 1);
            let walk = |visit: &dyn Fn(Val<'k>)| {
                builder.repeat(
                    self.batch.min(LONGEST_LIST),
                    || !next.get().equals(0),
                    || {
                        let number = next.get() - 1;
                        visit(number);
                        next.set(get(self.links, number).re);
                    },
                );
            };
            let Some(operator) = self.operator else {
                let last = builder.variable(number);
                walk(&|number| last.set(last.get().max(number)));
                return emitter.set(group.root, target, term(last.get()));
            };
            let total = get(group.root, target)
                .map(|part| as_computed(element, part))
                .widened(compute)
                .variable();
            walk(&|number| {
                total.set(narrowed(
                    scalar::apply(operator, compute, &[total.get(), term(number)], false),
                    compute.is_integer(),
                ))
            });
            emitter.set(group.root, target, narrowed(total.get(), compute.is_float()));
        });
    }
}
