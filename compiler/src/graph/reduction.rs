//! The reductions and scans that back ends run. `build/reduce.rs` writes every reducer in terms of these.

use indicial_ir::{Function, Reducer};

use super::{ComputeType, ExprId, Exprs, Kind, Primitive, Range, VarSet};

/// An associative, commutative way to combine terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Prod,
    /// On `Bool`, `any`.
    Max,
    /// On `Bool`, `all`.
    Min,
    /// Of pairs of a value and a position: the greatest value or else a NaN, with the least position
    /// that has it. Positions must not fall along a reduced loop.
    ArgMax,
    ArgMin,
}

impl Reduction {
    /// What a reducer is made from. A search first finds its extreme.
    pub fn of(reducer: Reducer) -> Self {
        match reducer {
            Reducer::Sum | Reducer::Mean => Self::Sum,
            Reducer::Prod => Self::Prod,
            Reducer::Max | Reducer::Any | Reducer::Argmax => Self::Max,
            Reducer::Min | Reducer::All | Reducer::Argmin => Self::Min,
        }
    }

    pub fn name(self) -> &'static str {
        ["sum", "prod", "max", "min", "argmax", "argmin"][self as usize]
    }

    /// Whether it carries a position beside its value.
    pub fn is_search(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }

    /// What combines two values; for a search, their positions follow.
    pub fn primitive(self, ty: ComputeType) -> Primitive {
        Primitive::Function(match (self, ty) {
            (Self::Sum, _) => Function::Add,
            (Self::Prod, _) => Function::Mul,
            (Self::Max, ComputeType::Bool) => Function::Or,
            (Self::Min, ComputeType::Bool) => Function::And,
            (Self::Max | Self::ArgMax, _) => Function::Max,
            (Self::Min | Self::ArgMin, _) => Function::Min,
        })
    }

    /// Its value over nothing, which converts to each type by saturating. A search starts at
    /// position 0, which is the answer if no term is better than this.
    pub fn identity(self, ty: ComputeType) -> f64 {
        match (self, ty) {
            (Self::Sum, _) | (Self::Max, ComputeType::Bool) => 0.0,
            (Self::Prod, _) | (Self::Min, ComputeType::Bool) => 1.0,
            (Self::Max | Self::ArgMax, _) => f64::NEG_INFINITY,
            (Self::Min | Self::ArgMin, _) => f64::INFINITY,
        }
    }
}

/// What a stage makes of each line of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scan {
    /// The reduction of each prefix.
    Running(Reduction),
    /// The composition of each prefix, where a pair `(a, b)` is the function `a * y + b`. In it, 0
    /// times anything is 0.
    Recurrence,
    /// The positions in ascending, stable order, NaN last.
    Argsort,
    /// The first positions in descending, stable order, NaN first. If the stage reduces a
    /// variable, the input runs along that one, and may be the longer.
    Argtop,
}

impl Scan {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running(reduction) => {
                ["cumsum", "cumprod", "cummax", "cummin"][reduction as usize]
            }
            Self::Recurrence => "recurrence",
            Self::Argsort => "argsort",
            Self::Argtop => "argtop",
        }
    }

    /// What takes the next term into a prefix, for a scan that does not sort.
    pub fn primitive(self, ty: ComputeType) -> Primitive {
        match self {
            Self::Running(reduction) => reduction.primitive(ty),
            Self::Recurrence => Primitive::Compose,
            Self::Argsort | Self::Argtop => unreachable!("a sort has no prefixes"),
        }
    }

    pub fn gives_positions(self) -> bool {
        matches!(self, Self::Argsort | Self::Argtop)
    }
}

impl Exprs {
    /// A reduction over `vars` with its terms written out, in order.
    pub fn unrolled(
        &mut self,
        reduction: Reduction,
        vars: VarSet,
        body: ExprId,
        ranges: &[Range],
    ) -> ExprId {
        let (ty, terms) = (self[body].ty, self.at_each_point(body, vars, ranges));
        let total = terms.into_iter().reduce(|total, term| match &self[term].kind {
            Kind::Apply(Primitive::Function(Function::Mul), factors)
                if reduction == Reduction::Sum && ty.is_float() =>
            {
                self.apply(Primitive::MulAdd, &[factors[0], factors[1], total], ranges)
            }
            _ => self.apply(reduction.primitive(ty), &[total, term], ranges),
        });
        total.expect("the reduction is not empty")
    }

    /// The total of two totals.
    pub fn merge(&mut self, reduction: Reduction, both: [ExprId; 2], ranges: &[Range]) -> ExprId {
        let primitive = reduction.primitive(self[both[0]].ty);
        if !reduction.is_search() {
            return self.apply(primitive, &both, ranges);
        }
        let [values, positions] = [Function::Re, Function::Im]
            .map(|half| both.map(|pair| self.apply(half, &[pair], ranges)));
        let best = self.apply(primitive, &values, ranges);
        let found = [0, 1].map(|n| self.position_if_best(values[n], best, positions[n], ranges));
        let first = self.apply(Function::Min, &found, ranges);
        self.apply(Function::Complex, &[best, first], ranges)
    }

    /// `position` if `value` is the `best` or a NaN, and else one past all others.
    pub fn position_if_best(
        &mut self,
        value: ExprId,
        best: ExprId,
        position: ExprId,
        ranges: &[Range],
    ) -> ExprId {
        let mut is_best = self.apply(Function::Eq, &[value, best], ranges);
        if self[value].ty.is_float() {
            let is_nan = self.apply(Function::IsNan, &[value], ranges);
            is_best = self.apply(Function::Or, &[is_best, is_nan], ranges);
        }
        let nowhere = self.number(self[position].ty, f64::INFINITY);
        self.apply(Primitive::Select, &[is_best, position, nowhere], ranges)
    }
}
