//! Finds the sums that multiply a tensor by a weight: layers, convolutions and their kin.

use indicial_ir::{Function, Reducer};

use crate::formula::{Expr, Form, Index, Kind};
use crate::program::{Program, Statement};

pub struct Product {
    /// The read of the weight.
    pub weight: Expr,
    /// The summed indices, in the order in which the other factor lies.
    pub depth: Vec<Index>,
    /// The weight's other indices: those that the other factor has too, and those that it lacks.
    pub groups: Vec<Index>,
    pub columns: Vec<Index>,
}

/// Those of a read, from the one that moves farthest.
pub fn indices_of(read: &Expr) -> Vec<Index> {
    let mut all: Vec<Index> = Vec::new();
    for (index, _) in read
        .arguments
        .iter()
        .flat_map(Expr::parts)
        .filter_map(Expr::affine)
        .flat_map(|at| &at.terms)
    {
        if !all.contains(index) && !index.size().is(1) {
            all.push(index.clone());
        }
    }
    all
}

impl Product {
    fn of(program: &Program, sum: &Expr) -> Option<Self> {
        let (Kind::Reduce(Form::Reducer(Reducer::Sum), over), [term]) =
            (&sum.kind, &sum.arguments[..])
        else {
            return None;
        };
        let is_weight = |read: &&Expr| read.variable().is_some_and(|own| program.is_constant(own));
        let reads = term.parts().into_iter().filter(|part| {
            part.variable().is_some() && over.iter().all(|index| part.mentions(index))
        });
        let (weights, others): (Vec<_>, Vec<_>) = reads.partition(is_weight);
        let ([weight], [other], Kind::Apply(Function::Mul)) =
            (&weights[..], &others[..], &term.kind)
        else {
            return None;
        };
        let (own, others) = (indices_of(weight), indices_of(other));
        // The packed copy reads the weight by itself, at every tuple of these indices.
        let is_fixed = |at: &Expr| {
            at.affine().is_some_and(|at| at.terms.iter().all(|term| own.contains(&term.0)))
                && at.sizes().iter().all(|size| size.constant().is_some())
        };
        let is_padded = |part: &&Expr| {
            matches!(part.kind, Kind::Pad) && std::ptr::eq(&part.arguments[0], *weight)
        };
        if !weight.arguments.iter().all(is_fixed) || term.parts().iter().any(is_padded) {
            return None;
        }
        let (groups, columns) = own
            .into_iter()
            .filter(|index| !over.contains(index))
            .partition(|index| others.contains(index));
        let depth = others.into_iter().filter(|index| over.contains(index)).collect();
        Some(Self { weight: (*weight).clone(), depth, groups, columns })
    }

    pub fn all(program: &Program, statement: &Statement) -> Vec<Self> {
        statement.body.parts().into_iter().filter_map(|part| Self::of(program, part)).collect()
    }

    /// The index that should fill vectors: the longest column that ends its axis, or in a depthwise
    /// convolution the channel.
    pub fn lanes(&self) -> Option<&Index> {
        const FEWEST: i64 = 8;
        let ends_axis = |index: &&Index| {
            self.weight.arguments.iter().any(|at| {
                at.affine().and_then(|at| at.terms.last()).is_some_and(|term| term.0 == **index)
            })
        };
        let longest =
            self.columns.iter().filter(ends_axis).max_by_key(|index| index.size().constant());
        longest.or(self.groups.last()).filter(|index| index.size().reaches(FEWEST))
    }
}
