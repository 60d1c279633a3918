//! Built-ins that are defined by the core operations, so that no back end or derivative rule needs
//! to know them.

use crate::builder::unmerged;
use crate::{Builder, Function, IndexId, NodeId, Op, Reducer, Tensor};

/// An operation along some indices that [`Builder::decompose`] writes out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`name` gives each one's spelling")]
pub enum Composite {
    Softmax,
    LogSoftmax,
    LogSumExp,
}

impl Composite {
    /// Every one.
    pub const ALL: [Self; 3] = [Self::LogSumExp, Self::Softmax, Self::LogSoftmax];

    /// Its spelling in a block.
    pub const fn name(self) -> &'static str {
        ["softmax", "log_softmax", "logsumexp"][self as usize]
    }
}

impl Builder {
    /// `composite[over](input)`. A half is computed in `f32`, and rounded once.
    pub fn decompose(&mut self, composite: Composite, over: &[IndexId], input: NodeId) -> NodeId {
        use Function::{Exp, IsFinite, Ln};
        let narrow = self.type_of(input);
        let wide = self.widened(narrow);
        let input = self.block.push(Op::Cast(input), wide);
        let x = self.step(composite, input);
        // Subtracting the maximum keeps `exp` from overflowing, and does not change the result.
        let shift = self.formula([x], |[x]| {
            let largest = x.reduce(Reducer::Max, over);
            largest.or_else(largest.apply(IsFinite), 0.0).detached()
        });
        let shift = self.step(composite, shift);
        let power = self.formula([x, shift], |[x, shift]| (x - shift).apply(Exp));
        let power = self.step(composite, power);
        // With a read of its own, the total adds to the gradient of the powers as a tensor, which
        // the products that follow then share.
        let term = self.block.push(self.block.node(power).op.clone(), wide);
        let value = self.formula([x, shift, power, term], |[x, shift, power, term]| {
            // The total is 0 only where the whole row is `-INF`. Dividing by 1 there gives weights
            // of 0, in the result or in its gradient.
            let total = term.reduce(Reducer::Sum, over);
            let is_empty = total.equals(0.0);
            let total = total.unless(is_empty, 1.0).differentiated_as(total);
            match composite {
                Composite::Softmax => power * (1.0 / total),
                Composite::LogSoftmax => x - shift - total.apply(Ln),
                Composite::LogSumExp => total.apply(Ln) + shift.unless(is_empty, f64::NEG_INFINITY),
            }
        });
        self.block.push(Op::Cast(value), narrow)
    }

    /// Names `body` as a tensor over its free indices, and reads it back.
    fn step(&mut self, composite: Composite, body: NodeId) -> NodeId {
        let (axes, name) = (unmerged(&self.free_in(body)), composite.name().to_owned());
        let local = Tensor::Local { name, axes: axes.clone(), body, step: true, derived: false };
        let tensor = self.tensor(local);
        self.read_all(tensor, &axes, self.type_of(body))
    }
}
