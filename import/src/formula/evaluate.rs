//! Works out small integer tensors while importing. This is how shape arithmetic is resolved, for
//! every operator alike.

use indicial_ir::Function::{
    Abs, Add, And, Div, Eq, Ge, Gt, Le, Lt, Max, Min, Mul, Ne, Neg, Not, Or, Relu, Rem, Square, Sub,
};
use indicial_ir::{Function, Reducer};

use super::{Expr, Form, Index, Kind, Source, Table, Tensor, positions};
use crate::element::{Element, Number, Onnx};
use crate::size::{Factor, Size};

/// Enough for the pads of a tensor of the greatest rank.
pub const MOST_ENTRIES: usize = 32;

/// The value of each index, the innermost binding last.
pub(super) type Scope = Vec<(Index, i64)>;

/// `scope` with each tuple of the indices, in row-major order, if they are few.
fn tuples(scope: &Scope, indices: &[Index]) -> Option<Vec<Scope>> {
    indices.iter().try_fold(vec![scope.clone()], |outer, index| {
        let size = index
            .size()
            .constant()
            .filter(|&size| size <= (MOST_ENTRIES / outer.len().max(1)) as i64)?;
        Some(
            outer
                .iter()
                .flat_map(|scope| {
                    (0..size).map(move |at| [&scope[..], &[(index.clone(), at)]].concat())
                })
                .collect(),
        )
    })
}

impl Tensor {
    /// A tensor of these row-major entries, whose shape is constant.
    pub fn table(entries: Vec<Size>, element: Element, shape: &[Size]) -> Self {
        let sizes = shape
            .iter()
            .map(|size| size.constant().expect("a table has a shape") as usize)
            .collect();
        let table = Source::Table(Table { shape: sizes, entries }.into());
        let axes = super::indices(shape);
        let body = Expr::read(table, Element::I64, positions(&axes)).cast(element);
        Self::new(axes, body)
    }

    /// Its elements in row-major order, if they are few.
    pub fn elements(&self) -> Option<Vec<Expr>> {
        let at = |scope: Scope| {
            self.at(&scope.iter().map(|bound| Expr::size(bound.1)).collect::<Vec<_>>())
        };
        Some(tuples(&Scope::new(), &self.axes)?.into_iter().map(at).collect())
    }

    /// Whether its elements are a few floats that depend only on sizes, and may yet be rounded to one.
    pub fn is_fraction(&self) -> bool {
        tuples(&Scope::new(), &self.axes)
            .is_some_and(|scopes| scopes.iter().all(|scope| self.body.fraction(scope).is_some()))
    }

    /// Its elements in row-major order, if they are few and depend only on sizes.
    pub fn entries(&self) -> Option<Vec<Size>> {
        let scopes = tuples(&Scope::new(), &self.axes).filter(|_| !self.element().is_float())?;
        scopes.iter().map(|scope| self.body.evaluate(scope)).collect()
    }
}

impl Expr {
    pub(super) fn evaluate(&self, scope: &Scope) -> Option<Size> {
        let [Number::Integer(least), Number::Integer(greatest)] = self.element.extremes() else {
            return None;
        };
        // What could wrap is left to run time, except that sizes are taken to fit an `i32`.
        let fits = |value: &Size| match value.constant() {
            Some(value) => (least..=greatest).contains(&value.into()),
            None => {
                value.is_sound()
                    && matches!(self.element, Element::I64 | Element::I32 | Element::Bool)
            }
        };
        self.exact(scope).filter(fits)
    }

    fn exact(&self, scope: &Scope) -> Option<Size> {
        let value_of =
            |index: &Index| scope.iter().rfind(|bound| bound.0 == *index).map(|bound| bound.1);
        let arguments = || {
            self.arguments
                .iter()
                .map(|argument| argument.evaluate(scope))
                .collect::<Option<Vec<_>>>()
        };
        match &self.kind {
            Kind::Number(Number::Integer(value)) => Some(i64::try_from(*value).ok()?.into()),
            Kind::Affine(affine) => {
                affine.terms.iter().try_fold(affine.offset.clone(), |sum, (index, step)| {
                    Some(sum + step * value_of(index)?)
                })
            }
            Kind::Read(Source::Table(table)) => {
                table.entry(&arguments()?.iter().map(Size::constant).collect::<Vec<_>>()).cloned()
            }
            Kind::Cast if self.arguments[0].element.is_float() => {
                Some(self.arguments[0].fraction(scope)?.truncated())
            }
            Kind::Cast => arguments()?.pop(),
            Kind::Apply(Not) if self.element != Element::Bool => Some(-arguments()?.pop()? - 1),
            Kind::Apply(function) => apply(*function, &arguments()?),
            Kind::If => match &arguments()?[..] {
                [test, yes, no] if test.constant().is_some() => {
                    Some(if test.is(0) { no } else { yes }.clone())
                }
                [test, yes, no] => Some(no + test * (yes - no)),
                _ => None,
            },
            // Nested reducers could take very long.
            Kind::Reduce(Form::Reducer(reducer), over)
                if self
                    .parts()
                    .iter()
                    .filter(|part| matches!(part.kind, Kind::Reduce(..)))
                    .count()
                    == 1 =>
            {
                let function = match reducer {
                    Reducer::Sum => Add,
                    Reducer::Prod | Reducer::All => Mul,
                    Reducer::Max | Reducer::Any => Max,
                    Reducer::Min => Min,
                    _ => return None,
                };
                let terms = tuples(scope, over)?
                    .into_iter()
                    .map(|scope| self.arguments[0].evaluate(&scope));
                terms.reduce(|total, term| apply(function, &[total?, term?]))?
            }
            Kind::Cat(along, parts) => {
                let mut within = value_of(along)?;
                for (index, part) in parts.iter().zip(&self.arguments) {
                    let size = index.size().constant()?;
                    if within < size {
                        return part.evaluate(&[&scope[..], &[(index.clone(), within)]].concat());
                    }
                    within -= size;
                }
                None
            }
            _ => None,
        }
    }
}

/// A truth is 0 or 1.
fn apply(function: Function, arguments: &[Size]) -> Option<Size> {
    let not = |truth: Size| Size::from(1) - truth;
    // A comparison becomes a difference, which could overflow at run time.
    let is_vast = |size: &Size| size.terms().any(|(_, by)| by.unsigned_abs() >= 1 << 62);
    if function.is_test()
        && arguments.iter().any(is_vast)
        && arguments.iter().any(|size| size.constant().is_none())
    {
        return None;
    }
    Some(match (function, arguments) {
        (Neg, [a]) => -a,
        (Not, [a]) => not(a.clone()),
        (Abs, [a]) => a.at_least(-a),
        (Relu, [a]) => a.at_least(0),
        (Square, [a]) => a * a,
        (Add, [a, b]) => a + b,
        (Sub, [a, b]) => a - b,
        (Mul | And, [a, b]) => a * b,
        (Div, [a, b]) => match (a.constant(), b.constant()) {
            (Some(a), Some(b)) => a.checked_div(b)?.into(),
            // Towards zero.
            _ if b.is_natural() && !b.is(0) => a.at_least(0).over(b) - (-a).at_least(0).over(b),
            _ => return None,
        },
        (Rem, [a, b]) if a.constant().is_none() && a.is_natural() && b.constant() > Some(0) => {
            Factor::Remainder([a.clone(), b.clone()].into()).into()
        }
        (Rem, [a, b]) => a - b * apply(Div, arguments)?,
        (Min, [a, b]) => a.at_most(b),
        (Max | Or, [a, b]) => a.at_least(b),
        (Lt, [a, b]) | (Gt, [b, a]) => a.one_if_below(b),
        (Ge, [a, b]) | (Le, [b, a]) => not(a.one_if_below(b)),
        (Ne, [a, b]) => a.one_if_below(b) + b.one_if_below(a),
        (Eq, _) => not(apply(Ne, arguments)?),
        _ => return None,
    })
}
