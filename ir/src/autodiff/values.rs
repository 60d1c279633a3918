//! The values that a gradient is made of: formulas, and nodes of the loss made fit to reuse.

use crate::{Function, IndexId, NodeId, Op, Reducer};

use super::reverse::{Masking, Reverse, Seed};

impl Reverse<'_> {
    /// `node` through a local, which the runtime may store or compute again.
    pub fn named(&mut self, node: NodeId, context: &[IndexId]) -> NodeId {
        if matches!(self.builder.block.node(node).op, Op::Read { fill: None, .. } | Op::Literal(_))
        {
            return node;
        }
        self.stored(node, context)
    }

    fn stored(&mut self, node: NodeId, context: &[IndexId]) -> NodeId {
        let free = self.builder.span_of(node);
        let axes: Vec<_> =
            context.iter().filter(|index| free.contains(index)).map(|&index| vec![index]).collect();
        let local = self.builder.derived_local(&self.name, axes.clone(), node);
        self.builder.read_all(local, &axes, self.builder.type_of(node))
    }

    /// A node of the loss, for use in its gradient. A reduction is named with its indices in the loss's
    /// order, in which the runtime finds it already computed. Rust is called only where it was.
    pub fn value(&mut self, node: NodeId, seed: &Seed) -> NodeId {
        let facts = self.facts(node);
        if facts.has_call && (seed.taken.is_some() || self.is_deferred) {
            let called = seed.taken.map_or(node, |taken| {
                self.builder.formula([node, taken], |[value, taken]| value.or_else(taken, 0.0))
            });
            return if self.is_deferred { self.stored(called, &seed.context) } else { called };
        }
        if facts.is_costly && facts.is_storable && !self.shared.contains_key(&node) {
            let read = self.named(node, &seed.context);
            self.shared.insert(node, read);
        }
        *self.shared.get(&node).unwrap_or(&node)
    }

    /// A factor for the seed, made 0 where it is not finite and only untaken branches read it.
    /// Elsewhere it is unchanged, so that the product still has the right derivatives.
    pub fn tamed(&mut self, factor: NodeId, seed: &Seed) -> NodeId {
        let (own, seeds) = (self.builder.free_in(factor), self.builder.free_in(seed.node));
        // The sides of a blocked product must stay apart, so one is tested against a whole row of
        // the other.
        let is_broadcast = own.iter().any(|index| !seeds.contains(index));
        let is_side = is_broadcast && seeds.iter().any(|index| !own.contains(index));
        let is_constant = own.is_empty() && !self.facts(factor).has_read;
        let ignored = if is_side { Masking::Elementwise } else { Masking::None };
        if is_constant || seed.masking <= ignored {
            return factor;
        }
        let own = self.builder.with_bounding(&own);
        let seeds = self.builder.with_bounding(&seeds);
        let row: Vec<_> =
            seeds.into_iter().filter(|index| is_side && !own.contains(index)).collect();
        self.builder.formula([factor, seed.node], |[factor, seed]| {
            let matters = seed.with(Function::Ne, 0.0).reduce(Reducer::Any, &row);
            factor.or_else(factor.apply(Function::IsFinite).with(Function::Or, matters), 0.0)
        })
    }
}
