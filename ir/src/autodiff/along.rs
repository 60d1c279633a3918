//! Takes a gradient down through a reducer or `cat`.

use super::Result;
use crate::{ElementType, Function, IndexId, NodeId, Op, Part, Position, Reducer, SizeOp};

use super::factors::{self, OPERATORS, TOTALS};
use super::reverse::{Masking, Reverse, Seed};
use crate::builder::unmerged;

impl Reverse<'_> {
    pub fn reduce(
        &mut self,
        id: NodeId,
        reducer: Reducer,
        over: &[IndexId],
        body: NodeId,
        outer: Seed,
    ) -> Result<()> {
        let mut seed = Seed { context: [&outer.context, over].concat(), ..outer.clone() };
        seed.masking = seed.masking.max(self.masking_by(over));
        let is_ranged = over.iter().any(|&index| !self.builder.block.bounds(index).is_whole());
        let (ty, counter) = (self.builder.type_of(id), self.builder.fixed(ElementType::I64));
        let wide = self.builder.widened(ty);
        // A half could not count the terms.
        let shared_by = |this: &mut Self, count: NodeId| {
            let share = this.builder.formula([outer.node, count], |[seed, count]| {
                (seed.cast(wide) / count.cast(wide)).cast(ty)
            });
            this.named(share, &outer.context)
        };
        let node = match reducer {
            Reducer::Sum => seed.node,
            Reducer::Mean => {
                let count = self.builder.algebra(|algebra| {
                    if is_ranged {
                        return algebra.number(1.0, counter).reduce(Reducer::Sum, over);
                    }
                    let lengths = over.iter().map(|&index| algebra.push(Op::Len(index), counter));
                    lengths.reduce(|count, length| count * length).expect("a reducer has an index")
                });
                shared_by(self, count)
            }
            Reducer::Max | Reducer::Min => {
                let [term, extreme] = [self.value(body, &seed), self.value(id, &outer)];
                let is_extreme = self.builder.formula([term, extreme], |[term, extreme]| {
                    term.equals(extreme).with(Function::Or, term.apply(Function::IsNan))
                });
                let count = self.builder.formula([is_extreme], |[is_extreme]| {
                    is_extreme.cast(wide).reduce(Reducer::Sum, over)
                });
                let share = shared_by(self, count);
                seed.masking = seed.masking.max(Masking::Elementwise);
                self.builder.formula([share, is_extreme], |[share, is_extreme]| {
                    share.or_else(is_extreme, 0.0)
                })
            }
            Reducer::Prod => {
                let term = self.value(body, &seed);
                let term = self.builder.formula([term], |[term]| term.cast(wide));
                let totals = std::array::from_fn(|n| {
                    let is_product = OPERATORS[n] == Function::Mul;
                    let reducer = if is_product { Reducer::Prod } else { Reducer::Sum };
                    let total = self
                        .builder
                        .formula([term], |[term]| factors::terms(term)[n].reduce(reducer, over));
                    self.named(total, &outer.context)
                });
                self.times_other_factors(&seed, term, totals)
            }
            // `any` or `all` has its operand's type, which only rustc knows to be `bool`.
            _ => return Ok(()),
        };
        self.descend(body, seed.with(node))
    }

    pub fn times_other_factors(
        &mut self,
        seed: &Seed,
        own: NodeId,
        totals: [NodeId; TOTALS],
    ) -> NodeId {
        let others = self.builder.algebra(|algebra| {
            factors::others(algebra.term(own), totals.map(|total| algebra.term(total)))
        });
        let others = self.tamed(others, seed);
        self.builder.formula([seed.node, others], |[seed, others]| {
            (seed.cast(others.ty()) * others).cast(seed.ty())
        })
    }

    /// `node`, with the index `along` at another position, and `fill` where that is off its range.
    pub fn moved(
        &mut self,
        node: NodeId,
        along: IndexId,
        context: &[IndexId],
        position: Position,
        fill: Option<f64>,
    ) -> NodeId {
        let axes = unmerged(context);
        let mut positions = self.builder.exact_positions(&axes);
        positions[context.iter().position(|&index| index == along).expect("the index is bound")] =
            position;
        let local = self.builder.derived_local(&self.name, axes, node);
        let fill = fill.map(|fill| self.builder.formula([node], |[node]| node.like(fill)));
        let ty = self.builder.type_of(node);
        self.builder.block.push(Op::Read { tensor: local, positions, fill }, ty)
    }

    /// Its fill is a constant.
    pub fn at(&mut self, index: IndexId, at: IndexId, body: NodeId, seed: Seed) -> Result<()> {
        let position = self.builder.exact_positions(&[vec![index]])[0];
        let mut own = |node| self.moved(node, at, &seed.context, position, None);
        let (node, taken) = (own(seed.node), seed.taken.map(own));
        let context = seed.context.iter().map(|&own| if own == at { index } else { own }).collect();
        let masking = seed.masking.max(self.masking_by(&[index]));
        self.descend(body, Seed { node, context, masking, taken })
    }

    pub fn cat(&mut self, along: IndexId, parts: &[Part], seed: Seed) -> Result<()> {
        let (one, mut start) = (self.builder.sizes.literal(1), self.builder.sizes.literal(0));
        for part in parts {
            if self.facts(part.body).is_active {
                let position = self.builder.affine_position(vec![(part.index, one)], start);
                let mut own = |node| self.moved(node, along, &seed.context, position, None);
                let context = seed
                    .context
                    .iter()
                    .map(|&index| if index == along { part.index } else { index })
                    .collect();
                let seed = Seed {
                    node: own(seed.node),
                    taken: seed.taken.map(own),
                    context,
                    masking: seed.masking,
                };
                self.descend(part.body, seed)?;
            }
            let length = self.builder.size_of(part.index);
            start = self.builder.sizes.op(SizeOp::Add, start, length);
        }
        Ok(())
    }
}
