//! Takes a gradient down through one expression, to the tensors that it reads.

use std::collections::HashSet;

use super::{NoDerivative, Result};
use crate::{
    Coordinate, Function, NodeId, Op, Position, Reducer, Tensor, TensorId, Type, TypeId, Update,
};

use super::functions;
use super::reverse::{Masking, Reverse, Seed, pairwise_sum};
use crate::builder::{Algebra, Term};

impl Reverse<'_> {
    /// Takes a gradient through the right side of a statement. A node that several others use
    /// waits for all their seeds, or the work would double with each level of sharing.
    pub fn statement(&mut self, root: NodeId, seed: Seed) -> Result<()> {
        let (mut open, mut seen) = (vec![root], HashSet::new());
        while let Some(node) = open.pop() {
            if !seen.insert(node) {
                self.waiting.insert(node, Vec::new());
            } else if self.facts(node).is_active {
                match &self.builder.block.node(node).op {
                    Op::Surrogate { like, .. } => open.extend(like),
                    op => open.extend(op.children()),
                }
            }
        }
        self.descend(root, seed)?;
        while let Some((node, seeds)) = self.waiting.pop_last() {
            if let Some(seed) = self.merged(&seeds) {
                self.through(node, seed, seeds.len() > 1)?;
            }
        }
        Ok(())
    }

    /// The sum of seeds that have the same indices.
    fn merged(&mut self, seeds: &[Seed]) -> Option<Seed> {
        let masking = seeds.iter().map(|seed| seed.masking).min()?;
        let node = self.builder.algebra(|algebra| {
            let terms: Vec<_> = seeds.iter().map(|seed| algebra.term(seed.node)).collect();
            pairwise_sum(&terms).expect("there is a seed")
        });
        let taken = seeds
            .iter()
            .map(|seed| seed.taken)
            .reduce(|a, b| Some(self.builder.formula([a?, b?], |[a, b]| a.with(Function::Or, b))));
        Some(Seed { node, context: seeds[0].context.clone(), masking, taken: taken.flatten() })
    }

    pub fn descend(&mut self, id: NodeId, mut seed: Seed) -> Result<()> {
        if !self.facts(id).is_active {
            return Ok(());
        }
        // What a node is broadcast along, its gradient is summed over.
        let free = self.builder.span_of(id);
        let dropped: Vec<_>;
        (seed.context, dropped) = seed.context.iter().partition(|index| free.contains(index));
        seed.node = self.builder.formula([seed.node], |[seed]| seed.reduce(Reducer::Sum, &dropped));
        seed.taken = seed.taken.map(|taken| {
            self.builder.formula([taken], |[taken]| taken.reduce(Reducer::Any, &dropped))
        });
        match self.waiting.get_mut(&id) {
            Some(seeds) => seeds.push(seed),
            None => return self.through(id, seed, !dropped.is_empty()),
        }
        Ok(())
    }

    /// Takes the whole gradient of a node to its arguments. `is_sum` if it was costly to make.
    fn through(&mut self, id: NodeId, mut seed: Seed, is_sum: bool) -> Result<()> {
        let node = self.builder.block.node(id).clone();
        let branches =
            node.op.children().into_iter().filter(|&child| self.facts(child).is_active).count();
        let is_shared = branches > 1 || is_sum || matches!(node.op, Op::Reduce { .. });
        if branches > 0 && is_shared && self.facts(id).is_storable {
            seed.node = self.named(seed.node, &seed.context);
        }

        self.note_mixing(node.ty);
        let held = self.current.filter(|local| local.0 == id).map(|local| local.1);
        match node.op {
            Op::Read { tensor, positions, fill } => self.read(tensor, positions, fill, seed),
            Op::Map(Function::Mul, _) => self.product(id, seed),
            Op::Map(Function::Complex, _) => Err(NoDerivative::Complex),
            // A local that holds a power is its own slope, and its exponent need not be kept.
            Op::Map(Function::Exp, arguments) if held.is_some() => {
                let power = self.tamed(held.expect("it is there"), &seed);
                let node = self.builder.formula([seed.node, power], |[seed, power]| seed * power);
                self.descend(arguments[0], seed.with(node))
            }
            // Nor need the argument of a `relu`, which is positive where the local is.
            Op::Map(Function::Relu, arguments) if held.is_some() => {
                seed.masking = seed.masking.max(Masking::Elementwise);
                let node = self
                    .builder
                    .formula([seed.node, held.expect("it is there")], |[seed, local]| {
                        seed.unless(local.with(Function::Le, 0.0), 0.0)
                    });
                self.descend(arguments[0], seed.with(node))
            }
            Op::Map(function, arguments) => self.function(function, &arguments, seed),
            Op::Select { test, yes, no } => self.select(test, [yes, no], seed),
            Op::Surrogate { like, .. } => like.map_or(Ok(()), |like| self.descend(like, seed)),
            Op::Cast(inner) => {
                self.casts.push(node.ty);
                let ty = self.builder.type_of(inner);
                let node = self.builder.formula([seed.node], |[seed]| seed.cast(ty));
                self.descend(inner, seed.with(node))
            }
            Op::Call(callee, _) => Err(NoDerivative::Call(callee)),
            Op::Reduce { reducer, over, body } => self.reduce(id, reducer, &over, body, seed),
            Op::Scan { scan, along, body } => self.scan(id, scan, along, body, seed),
            Op::Recurrence { along, factor, term } => {
                self.recurrence(id, along, [factor, term], seed)
            }
            Op::Cat { along, parts } => self.cat(along, &parts, seed),
            Op::At { index, at, body, .. } => self.at(index, at, body, seed),
            Op::Literal(_) | Op::Index(_) | Op::Len(_) | Op::Argtop { .. } | Op::Random(..) => {
                unreachable!("a constant is not active")
            }
        }
    }

    /// A real number that meets a complex one is cast, though no `as` shows it.
    fn note_mixing(&mut self, ty: TypeId) {
        if matches!(self.builder.block.types[ty.get()], Type::Mixed(..)) {
            self.casts.push(ty);
        }
    }

    fn read(
        &mut self,
        tensor: TensorId,
        mut positions: Vec<Position>,
        fill: Option<NodeId>,
        seed: Seed,
    ) -> Result<()> {
        for position in &mut positions {
            let called =
                position.gathered().filter(|&own| self.is_deferred && self.facts(own).has_call);
            if let Some(node) = called {
                position.coordinate = Coordinate::Gathered(self.value(node, &seed));
            }
        }
        let ty = self.builder.type_of(seed.node);
        if let Some(fill) = fill.filter(|&fill| self.facts(fill).is_active) {
            let (axes, zero) = (
                self.builder.axes_of(tensor),
                self.builder.algebra(|algebra| algebra.number(0.0, ty)),
            );
            let tensor = self.builder.derived_local(&self.name, axes, zero);
            let outside = Op::Read { tensor, positions: positions.clone(), fill: Some(seed.node) };
            let node = self.builder.block.push(outside, ty);
            self.descend(fill, Seed { node, masking: Masking::Data, ..seed.clone() })?;
        }
        if !self.is_active[tensor.get()] {
            return Ok(());
        }
        if let Some(axes) = self
            .builder
            .exact_axes(&positions)
            .filter(|axes| axes.concat().len() == seed.context.len())
        {
            let name = format!("the gradient of `{}`", self.builder.block.name(tensor));
            let whole = self.builder.derived_local(&name, axes, seed.node);
            self.contribute(tensor, ty, seed.masking).whole.push(whole);
            return Ok(());
        }
        // The loops follow the axes that they write.
        let mut indices = seed.context.clone();
        let mentioned: Vec<_> =
            positions.iter().map(|position| self.builder.indices_of(position.coordinate)).collect();
        indices.sort_by_key(|index| mentioned.iter().position(|axis| axis.contains(index)));
        // An element that no tuple reads is passed over. Overlapping windows seldom leave one out.
        let is_window = |(position, indices): (&Position, &Vec<_>)| {
            position.gathered().is_none() && indices.len() > 1
        };
        let has_window = positions.iter().zip(&mentioned).any(is_window);
        let unread = if has_window { Masking::Elementwise } else { Masking::Data };
        self.note_slice(tensor, &positions, &seed);
        let update = Update {
            base: tensor,
            indices,
            positions,
            operator: None,
            value: seed.node,
            derived: true,
        };
        self.contribute(tensor, ty, seed.masking.max(unread)).scattered.push(update);
        Ok(())
    }

    /// Reads of every position on a short axis, as of the gates of an LSTM, pass over nothing.
    fn note_slice(&mut self, tensor: TensorId, positions: &[Position], seed: &Seed) -> Option<()> {
        let (block, sizes) = (&self.builder.block, &self.builder.sizes);
        let Tensor::Local { axes, .. } = block.tensor(block.origin(tensor)) else { return None };
        let (axis, at) = positions.iter().enumerate().find_map(|(axis, position)| {
            let Coordinate::Affine(id) = position.coordinate else { return None };
            let affine = Some(&block.affines[id.get()]).filter(|own| own.terms.is_empty())?;
            Some((axis, sizes.as_literal(affine.offset)?))
        })?;
        let [index] = axes[axis][..] else { return None };
        let length = sizes.as_literal(self.builder.size_of(index))?;
        self.builder.exact_axes(&[&positions[..axis], &positions[axis + 1..]].concat())?;
        let contributions = self.contribute(tensor, self.builder.type_of(seed.node), Masking::Data);
        contributions.slices.push((axis, at, seed.masking));
        let least = |at: i128| {
            let slices = contributions.slices.iter().filter(|own| (own.0, own.1) == (axis, at));
            slices.map(|own| own.2).min()
        };
        let worst = (0..length).try_fold(Masking::None, |worst, at| Some(worst.max(least(at)?)))?;
        contributions.masking = contributions.masking.min(worst);
        Some(())
    }

    fn factors(&self, node: NodeId, all: &mut Vec<NodeId>) {
        match &self.builder.block.node(node).op {
            Op::Map(Function::Mul, sides) if !self.waiting.contains_key(&node) => {
                sides.iter().for_each(|&side| self.factors(side, all));
            }
            _ => all.push(node),
        }
    }

    /// Each factor gets one flat product of the rest, which the runtime contracts in any order.
    fn product(&mut self, id: NodeId, mut seed: Seed) -> Result<()> {
        let mut factors = Vec::new();
        self.factors(id, &mut factors);
        let active: Vec<_> =
            (0..factors.len()).filter(|&n| self.facts(factors[n]).is_active).collect();
        if active.len() > 1 && self.facts(id).is_storable {
            seed.node = self.named(seed.node, &seed.context);
        }
        for own in active {
            let mut node = seed.node;
            for (_, &other) in factors.iter().enumerate().filter(|(n, _)| *n != own) {
                let other = self.value(other, &seed);
                let other = self.tamed(other, &seed);
                node = self.builder.formula([node, other], |[product, other]| product * other);
            }
            self.descend(factors[own], seed.with(node))?;
        }
        Ok(())
    }

    fn function(&mut self, function: Function, arguments: &[NodeId], mut seed: Seed) -> Result<()> {
        if functions::chooses(function) {
            seed.masking = seed.masking.max(Masking::Elementwise);
        }
        let ty = self.builder.type_of(seed.node);
        let is_linear = matches!(function, Function::Add | Function::Sub | Function::Neg);
        let values: Vec<_> = arguments
            .iter()
            .map(|&node| if is_linear { node } else { self.value(node, &seed) })
            .collect();
        fn terms<'a>(algebra: &'a Algebra, nodes: &[NodeId]) -> Vec<Term<'a>> {
            nodes.iter().map(|&node| algebra.term(node)).collect()
        }
        for (n, &argument) in arguments.iter().enumerate() {
            if !self.facts(argument).is_active {
                continue;
            }
            let (wide, mut is_routed) = (self.builder.widened(ty), true);
            let mut node = self.builder.algebra(|algebra| {
                let values = terms(algebra, &values);
                functions::routed(function, n, &values, algebra.term(seed.node)).unwrap_or_else(
                    || {
                        is_routed = false;
                        let widen = |value: &Term<'_>| {
                            value.literal().map_or_else(
                                || algebra.term(value.node).cast(wide),
                                |number| algebra.number(number, wide),
                            )
                        };
                        functions::slope(function, n, &values.iter().map(widen).collect::<Vec<_>>())
                    },
                )
            });
            if !is_routed {
                let slope = self.tamed(node, &seed);
                node = self.builder.formula([seed.node, slope], |[seed, slope]| {
                    (seed.cast(wide) * slope).cast(ty)
                });
            }
            self.descend(argument, seed.with(node))?;
        }
        Ok(())
    }

    fn select(&mut self, test: NodeId, branches: [NodeId; 2], seed: Seed) -> Result<()> {
        let relates_indices = !self.facts(test).has_read && self.builder.free_in(test).len() > 1;
        let masking = if relates_indices { Masking::Elementwise } else { Masking::Data };
        let test = self.value(test, &seed);
        for (branch, is_yes) in branches.into_iter().zip([true, false]) {
            if !self.facts(branch).is_active {
                continue;
            }
            let node = self.builder.formula([seed.node, test], |[seed, test]| {
                if is_yes { seed.or_else(test, 0.0) } else { seed.unless(test, 0.0) }
            });
            let taken = self.facts(branch).has_call.then(|| {
                let own = self.builder.formula([test], |[test]| {
                    if is_yes { test } else { test.apply(Function::Not) }
                });
                seed.taken.map_or(own, |outer| {
                    self.builder
                        .formula([outer, own], |[outer, own]| outer.with(Function::And, own))
                })
            });
            self.descend(
                branch,
                Seed { node, taken, masking: masking.max(seed.masking), ..seed.clone() },
            )?;
        }
        Ok(())
    }
}
