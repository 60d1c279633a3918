//! Built-ins that are defined by the core operations, so that no back end or derivative rule needs
//! to know them.

use crate::builder::unmerged;
use crate::{
    Builder, Class, Coordinate, ElementType, Function, IndexId, NodeId, Op, Reducer, Scan, Tensor,
};

/// An operation along some indices that [`Builder::decompose`] writes out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`name` gives each one's spelling")]
pub enum Composite {
    Softmax,
    LogSoftmax,
    LogSumExp,
    Var,
    Std,
    Sort,
    /// Its indices are the one that it removes and the one that it makes.
    Top,
}

impl Composite {
    /// Every one.
    pub const ALL: [Self; 7] = [
        Self::LogSumExp,
        Self::Softmax,
        Self::LogSoftmax,
        Self::Var,
        Self::Std,
        Self::Sort,
        Self::Top,
    ];

    /// Its spelling in a block.
    pub const fn name(self) -> &'static str {
        ["softmax", "log_softmax", "logsumexp", "var", "std", "sort", "top"][self as usize]
    }

    /// The types that it takes.
    pub const fn class(self) -> Class {
        if matches!(self, Self::Sort | Self::Top) { Class::Ordered } else { Class::Float }
    }
}

impl Builder {
    /// `composite[over](input)`. A half is computed in `f32`, and rounded once.
    pub fn decompose(&mut self, composite: Composite, over: &[IndexId], input: NodeId) -> NodeId {
        if matches!(composite, Composite::Sort | Composite::Top) {
            return self.in_order(composite, over, input);
        }
        let narrow = self.type_of(input);
        let wide = self.widened(narrow);
        let input = self.block.push(Op::Cast(input), wide);
        let x = self.step(composite, input);
        let value = match composite {
            Composite::Var | Composite::Std => self.spread(composite, over, x),
            _ => self.of_exponentials(composite, over, x),
        };
        self.block.push(Op::Cast(value), narrow)
    }

    fn of_exponentials(&mut self, composite: Composite, over: &[IndexId], x: NodeId) -> NodeId {
        use Function::{Exp, IsFinite, Ln};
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
        let term = self.block.push(self.block.node(power).op.clone(), self.type_of(power));
        self.formula([x, shift, power, term], |[x, shift, power, term]| {
            // The total is 0 only where the whole row is `-INF`. Dividing by 1 there gives weights
            // of 0, in the result or in its gradient.
            let total = term.reduce(Reducer::Sum, over);
            let is_empty = total.equals(0.0);
            let total = total.unless(is_empty, 1.0).differentiated_as(total);
            match composite {
                Composite::Softmax => power * (1.0 / total),
                Composite::LogSoftmax => x - shift - total.apply(Ln),
                _ => total.apply(Ln) + shift.unless(is_empty, f64::NEG_INFINITY),
            }
        })
    }

    /// The corrected two-pass algorithm. It is exact about any centre, so the centre needs no
    /// gradient, and the rounding error of a large mean cancels.
    fn spread(&mut self, composite: Composite, over: &[IndexId], x: NodeId) -> NodeId {
        use Function::{IsFinite, Max, Sqrt, Square};
        let centre = self.formula([x], |[x]| x.reduce(Reducer::Mean, over).detached());
        let centre = self.step(composite, centre);
        let variance = self.formula([x, centre], |[x, centre]| {
            let squares = (x - centre).apply(Square).reduce(Reducer::Mean, over);
            let corrected = squares - (x - centre).reduce(Reducer::Mean, over).apply(Square);
            let value = corrected.with(Max, 0.0).or_else(squares.apply(IsFinite), squares);
            value.differentiated_as(corrected)
        });
        if composite == Composite::Var {
            return variance;
        }
        let variance = self.step(composite, variance);
        self.formula([variance], |[variance]| {
            let is_flat = variance.equals(0.0);
            let smooth = variance.unless(is_flat, 1.0).apply(Sqrt).unless(is_flat, 0.0);
            variance.apply(Sqrt).differentiated_as(smooth)
        })
    }

    /// The input, gathered at the positions that `argsort` or `argtop` gives.
    fn in_order(&mut self, composite: Composite, indices: &[IndexId], input: NodeId) -> NodeId {
        let (axes, over) = (self.span_of(input), indices[0]);
        let body = self.step(composite, input);
        let order = match *indices {
            [over, along] => Op::Argtop { over, along, body },
            _ => Op::Scan { scan: Scan::Argsort, along: over, body },
        };
        let integer = self.fixed(ElementType::I64);
        let order = self.block.push(order, integer);
        let order = self.step(composite, order);
        let mut read = self.block.node(body).clone();
        if let (Op::Read { positions, .. }, Ok(axis)) = (&mut read.op, axes.binary_search(&over)) {
            positions[axis].coordinate = Coordinate::Gathered(order);
        }
        self.block.push(read.op, read.ty)
    }

    /// Names `body` as a tensor over its free indices, and reads it back.
    fn step(&mut self, composite: Composite, body: NodeId) -> NodeId {
        let (axes, name) = (unmerged(&self.span_of(body)), composite.name().to_owned());
        let local = Tensor::Local { name, axes: axes.clone(), body, step: true, derived: false };
        let tensor = self.tensor(local);
        self.read_all(tensor, &axes, self.type_of(body))
    }
}
