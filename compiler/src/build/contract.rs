//! A sum of a product, as a sequence of pairwise contractions.

use indicial_ir::{Function, NodeId, Op, Tensor};

use super::Builder;
use super::order::Network;
use crate::error::Result;
use crate::graph::{Contraction, ExprId, Kind, Primitive, Reduction, Var, VarSet};

impl Builder<'_> {
    /// The factors of a written product, in order. They are multiplied in their compute type, unrounded.
    pub(super) fn factors(&mut self, node: NodeId, all: &mut Vec<(NodeId, ExprId)>) -> Result<()> {
        match &self.source.block.node(node).op {
            Op::Map(Function::Mul, sides) => {
                return sides.iter().try_for_each(|&side| self.factors(side, all));
            }
            Op::Map(Function::Square, inner) => {
                let root = self.lower(inner[0])?;
                all.push((node, self.apply(Function::Mul, &[root, root])));
            }
            _ => all.push((node, self.lower(node)?)),
        }
        Ok(())
    }

    /// Whether a factor is a local of the user's that has been inlined, and is a product of floats.
    fn is_rounded_product(&self, (node, term): (NodeId, ExprId)) -> bool {
        let (block, expr) = (&self.source.block, &self.graph.exprs[term]);
        let is_written = matches!(block.node(node).op, Op::Read { tensor, .. } if matches!(block.tensor(tensor), Tensor::Local { step: false, derived: false, .. }));
        is_written
            && expr.ty.is_float()
            && matches!(expr.kind, Kind::Apply(Primitive::Function(Function::Mul), _))
    }

    /// Sums one factor over variables that no other has.
    fn sum_alone(&mut self, vars: VarSet, (node, mut term): (NodeId, ExprId)) -> Result<ExprId> {
        if self.is_rounded_product((node, term)) && !vars.is_empty() {
            // A sum would fuse the inlined product and skip its rounding. Adding -0 prevents that,
            // and changes no value.
            let nothing = self.graph.exprs.number(self.graph.exprs[term].ty, -0.0);
            term = self.apply(Function::Add, &[term, nothing]);
        }
        self.reduce(Reduction::Sum, vars, term)
    }

    pub(super) fn contract(&mut self, summed: VarSet, node: NodeId) -> Result<ExprId> {
        if let Some(sum) = self.masked_product(summed, node)? {
            return Ok(sum);
        }
        let mut factors = Vec::new();
        self.factors(node, &mut factors)?;
        self.contract_factors(summed, factors)
    }

    pub(super) fn contract_factors(
        &mut self,
        summed: VarSet,
        mut factors: Vec<(NodeId, ExprId)>,
    ) -> Result<ExprId> {
        if let [only] = factors[..] {
            return self.sum_alone(summed, only);
        }
        if factors.iter().any(|&factor| self.is_rounded_product(factor)) {
            self.graph.rounded_products.insert(self.statement);
        }
        let scales: Vec<_> =
            factors.iter_mut().filter_map(|factor| self.take_scale(factor, summed)).collect();
        // Scalars go last, where they cost least and leave the operands as plain loads.
        let is_scalar = |factor: &(NodeId, ExprId)| self.graph.exprs[factor.1].vars.is_empty();
        let count = factors.iter().filter(|factor| !is_scalar(factor)).count().max(1);
        factors.sort_by_key(is_scalar);

        let mut terms: Vec<ExprId> = factors.iter().map(|factor| factor.1).collect();
        let mut legs: Vec<VarSet> = terms.iter().map(|&term| self.graph.exprs[term].vars).collect();
        let carried = union(&legs);
        let kept = carried.without(summed);
        for n in 0..count {
            let lone = (legs[n] & summed).without(union(&legs[..n]) | union(&legs[n + 1..]));
            terms[n] = self.sum_alone(lone, factors[n])?;
            legs[n] = legs[n].without(lone);
        }

        if count > 2 {
            self.rely_on_lengths(carried);
        }
        let sizes: Vec<f64> = self.ranges.iter().map(|range| range.len() as f64).collect();
        let mut steps = Network { factors: &legs[..count], kept, sizes: &sizes }.cheapest_order();
        for side in
            steps.iter_mut().flat_map(|(left, right)| [left, right]).filter(|side| **side >= count)
        {
            *side += factors.len() - count;
        }
        for scalar in count..factors.len() {
            steps
                .push((if steps.is_empty() { 0 } else { factors.len() + steps.len() - 1 }, scalar));
        }

        let mut multiply_adds = 0u128;
        for &(left, right) in &steps {
            let both = std::mem::take(&mut legs[left]) | std::mem::take(&mut legs[right]);
            let remaining = both & (kept | union(&legs));
            multiply_adds +=
                both.iter().map(|var| self.length_in_this_call(var)).fold(1, u128::saturating_mul);
            let product = self.promoted(Function::Mul, terms[left], terms[right]);
            terms.push(self.reduce(Reduction::Sum, both.without(remaining), product)?);
            legs.push(remaining);
        }
        let factors: Vec<_> = factors.iter().map(|factor| factor.0).collect();
        // A fault's check may have built this product already.
        if self.contracted.insert(factors.clone()) {
            self.graph.contractions.push(Contraction { factors, steps, multiply_adds });
        }
        let sum = self.reduce(Reduction::Sum, summed.without(carried), terms[terms.len() - 1])?;
        Ok(scales.into_iter().fold(sum, |sum, scale| self.promoted(Function::Mul, sum, scale)))
    }

    fn length_in_this_call(&self, var: Var) -> u128 {
        let count = self.bound.count.filter(|_| self.ranges[var].is_counted);
        count.map_or(self.ranges[var].len(), |count| count.value) as u128
    }

    /// If a factor is a `softmax` along a summed index, leaves its powers and returns their scale,
    /// which then costs one product for each sum and not for each term.
    pub(super) fn take_scale(
        &mut self,
        (node, term): &mut (NodeId, ExprId),
        summed: VarSet,
    ) -> Option<ExprId> {
        let block = &self.source.block;
        let local = |node: NodeId| match block.node(node).op {
            Op::Read { tensor, .. } => match *block.tensor(tensor) {
                Tensor::Local { body, step, .. } => Some((body, step)),
                _ => None,
            },
            _ => None,
        };
        let mut written = local(*node).map_or(*node, |local| local.0);
        if let Op::At { body, .. } = block.node(written).op {
            written = body;
        }
        let Op::Cast(inner) = block.node(written).op else { return None };
        let Op::Map(Function::Mul, written) = &block.node(inner).op else { return None };
        // Outside a range the powers are 0 already.
        let (range, product) = match &self.graph.exprs[*term].kind {
            Kind::Apply(Primitive::Select, parts)
                if self.graph.exprs.as_number(parts[2]) == Some(0.0) =>
            {
                (Some(parts[0]), parts[1])
            }
            _ => (None, *term),
        };
        let Kind::Apply(Primitive::Function(Function::Mul), parts) =
            self.graph.exprs[product].kind.clone()
        else {
            return None;
        };
        let is_softmax = local(written[0]).is_some_and(|(_, is_step)| is_step)
            && (self.graph.exprs[parts[1]].vars & summed).is_empty()
            && range.is_none_or(|test| self.is_zero_unless(test, parts[0]));
        is_softmax.then(|| {
            *term = parts[0];
            parts[1]
        })
    }
}

fn union(sets: &[VarSet]) -> VarSet {
    sets.iter().fold(VarSet::EMPTY, |all, &set| all | set)
}
