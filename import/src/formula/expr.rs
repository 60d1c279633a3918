//! The right side of a statement.

use std::ops::{Add, Div, Mul, Neg, Not, Rem, Sub};
use std::rc::Rc;

use indicial_ir::Function::{And, Ge, Lt, Ne};
use indicial_ir::{Distribution, Edge, Function, Reducer};

use super::{Affine, Definition, Form, Index};
use crate::element::{Element, Number, Onnx};
use crate::size::Size;

#[derive(Clone)]
pub struct Expr {
    pub kind: Kind,
    pub arguments: Vec<Expr>,
    pub element: Element,
}

#[derive(Clone)]
pub enum Kind {
    Number(Number),
    Affine(Affine),
    /// The arguments are the positions.
    Read(Source),
    Apply(Function),
    Defined(Definition),
    /// Of a read, and the value outside its tensor.
    Pad,
    /// Of a position.
    Edge(Edge),
    /// Of its arguments.
    Random(Distribution),
    Cast,
    If,
    Reduce(Form, Vec<Index>),
    /// A form that keeps its index, such as `softmax`. It is stored at once, as `Cat` is.
    Scan(Form, Index),
    /// The positions of the greatest. It is stored at once too.
    Top {
        over: Index,
        kept: Index,
    },
    /// With each argument's own index.
    Cat(Index, Vec<Index>),
}

#[derive(Clone)]
pub enum Source {
    /// By its number in the program.
    Variable(usize),
    Table(Rc<Table>),
}

/// A few `i64`s that are known without running the model.
pub struct Table {
    pub shape: Vec<usize>,
    pub entries: Vec<Size>,
}

impl Table {
    pub fn entry(&self, positions: &[Option<i64>]) -> Option<&Size> {
        let number = positions.iter().zip(&self.shape).try_fold(0, |outer, (&at, &size)| {
            Some(outer * size + usize::try_from(at?).ok().filter(|&at| at < size)?)
        });
        self.entries.get(number?)
    }
}

impl From<Affine> for Expr {
    fn from(affine: Affine) -> Self {
        Self::new(Kind::Affine(affine), [], Element::I64)
    }
}

impl From<&Index> for Expr {
    fn from(index: &Index) -> Self {
        Affine::split(std::slice::from_ref(index)).into()
    }
}

/// An expression, or a number that takes the type of what it meets.
pub trait Operand {
    fn beside(self, other: &Expr) -> Expr;
}

impl Operand for Expr {
    fn beside(self, _: &Expr) -> Expr {
        self
    }
}

impl Operand for &Expr {
    fn beside(self, _: &Expr) -> Expr {
        self.clone()
    }
}

impl Operand for f64 {
    fn beside(self, other: &Expr) -> Expr {
        other.like(self)
    }
}

impl Expr {
    pub fn new(kind: Kind, arguments: impl Into<Vec<Self>>, element: Element) -> Self {
        Self { kind, arguments: arguments.into(), element }
    }

    pub fn number(number: Number, element: Element) -> Self {
        Self::new(Kind::Number(number), [], element)
    }

    pub fn size(size: impl Into<Size>) -> Self {
        Affine::from(size).into()
    }

    /// A number of the same type.
    pub fn like(&self, value: f64) -> Self {
        let number = if self.element.is_float() {
            Number::Float(value)
        } else {
            Number::Integer(value as i128)
        };
        Self::number(number, self.element)
    }

    pub fn read(source: Source, element: Element, positions: Vec<Self>) -> Self {
        if let Source::Table(table) = &source {
            let fixed: Vec<_> =
                positions.iter().map(|at| at.affine()?.constant()?.constant()).collect();
            if let Some(entry) = table.entry(&fixed) {
                return Self::size(entry);
            }
        }
        Self::new(Kind::Read(source), positions, element)
    }

    pub fn affine(&self) -> Option<&Affine> {
        if let Kind::Affine(affine) = &self.kind { Some(affine) } else { None }
    }

    pub fn literal(&self) -> Option<Number> {
        match &self.kind {
            Kind::Number(number) => Some(*number),
            _ => Some(Number::Integer(self.affine()?.constant()?.constant()?.into())),
        }
    }

    fn apply(function: Function, arguments: Vec<Self>) -> Self {
        let taken = arguments[0].element;
        debug_assert!(function.class().contains(taken) && function.arity() == arguments.len());
        Self::new(
            Kind::Apply(function),
            arguments,
            if function.is_test() { Element::Bool } else { taken },
        )
    }

    pub fn call(&self, function: Function) -> Self {
        Self::apply(function, vec![self.clone()])
    }

    /// `function(self, other)`, or `self function other`.
    pub fn with(&self, function: Function, other: impl Operand) -> Self {
        Self::apply(function, vec![self.clone(), other.beside(self)])
    }

    /// A formula of the module's own, on itself and on any `others`.
    pub fn through(&self, definition: Definition, others: &[Self]) -> Self {
        Self::new(
            Kind::Defined(definition),
            [std::slice::from_ref(self), others].concat(),
            self.element,
        )
    }

    pub fn padded(&self, fill: impl Operand) -> Self {
        Self::new(Kind::Pad, [self.clone(), fill.beside(self)], self.element)
    }

    pub fn at_edge(&self, edge: Edge) -> Self {
        Self::new(Kind::Edge(edge), [self.clone()], self.element)
    }

    /// Whether it is a position on an axis of this size.
    pub fn is_within(&self, size: &Size) -> Self {
        self.with(Ge, 0.0).with(And, self.with(Lt, Self::size(size)))
    }

    /// `self` where `test` holds, and else `other`.
    pub fn or_else(&self, test: Self, other: impl Operand) -> Self {
        let other = other.beside(self);
        match (self.element, self.literal(), other.literal()) {
            (Element::Bool, Some(Number::Integer(1)), Some(Number::Integer(0))) => test,
            _ => Self::new(Kind::If, [test, self.clone(), other], self.element),
        }
    }

    pub fn cast(&self, element: Element) -> Self {
        match self.literal() {
            _ if element == self.element => self.clone(),
            Some(number) if element == Element::Bool => {
                Self::number(Number::Integer((number.float() != 0.0).into()), element)
            }
            _ if element == Element::Bool => self.with(Ne, 0.0),
            Some(number @ Number::Integer(0..=127)) => {
                Self { element, ..self.clone() }.like(number.float())
            }
            _ => Self::new(Kind::Cast, [self.clone()], element),
        }
    }

    /// Its value over indices that are known to be empty is the caller's to give.
    pub fn reduce(&self, reducer: Reducer, over: &[Index]) -> Self {
        let over: Vec<_> = over.iter().filter(|index| !index.size().is(1)).cloned().collect();
        match (reducer.is_search(), over.is_empty()) {
            (true, true) => Self::size(0),
            (false, true) => self.clone(),
            (is_search, _) => Self::new(
                Kind::Reduce(Form::Reducer(reducer), over),
                [self.clone()],
                if is_search { Element::I64 } else { self.element },
            ),
        }
    }

    pub fn sum(&self, over: &[Index]) -> Self {
        if over.iter().any(|index| index.size().is(0)) {
            self.like(0.0)
        } else {
            self.reduce(Reducer::Sum, over)
        }
    }

    /// Itself and all that is inside it.
    pub fn parts(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.arguments.iter().flat_map(Self::parts)).collect()
    }

    /// Has `change` see each of its parts, the inner ones first.
    pub fn edit(&mut self, change: &mut impl FnMut(&mut Self)) {
        self.arguments.iter_mut().for_each(|argument| argument.edit(change));
        change(self);
    }

    /// The sizes at its root.
    pub fn sizes(&self) -> Vec<&Size> {
        match &self.kind {
            Kind::Affine(affine) => affine
                .terms
                .iter()
                .flat_map(|(index, step)| [index.size(), step])
                .chain([&affine.offset])
                .collect(),
            Kind::Read(Source::Table(table)) => table.entries.iter().collect(),
            Kind::Reduce(_, over) => over.iter().map(Index::size).collect(),
            Kind::Top { over, .. } => vec![over.size()],
            _ => Vec::new(),
        }
    }

    /// Those that it reads.
    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.parts().into_iter().filter_map(Self::variable)
    }

    /// That of which it is a read.
    pub fn variable(&self) -> Option<usize> {
        if let Kind::Read(Source::Variable(variable)) = self.kind { Some(variable) } else { None }
    }

    /// The index that it keeps, if it is a scan, a `cat` or a `top`.
    pub fn along(&self) -> Option<&Index> {
        match &self.kind {
            Kind::Scan(_, along) | Kind::Cat(along, _) | Kind::Top { kept: along, .. } => {
                Some(along)
            }
            _ => None,
        }
    }

    pub fn mentions(&self, index: &Index) -> bool {
        self.parts().into_iter().any(|part| match &part.kind {
            Kind::Affine(affine) => affine.terms.iter().any(|term| term.0 == *index),
            _ => part.along() == Some(index),
        })
    }

    pub fn substituted(&self, indices: &[Index], values: &[Self]) -> Self {
        let arguments =
            self.arguments.iter().map(|argument| argument.substituted(indices, values)).collect();
        let affine = match &self.kind {
            Kind::Affine(affine) => affine,
            Kind::Read(source) => return Self::read(source.clone(), self.element, arguments),
            kind => return Self::new(kind.clone(), arguments, self.element),
        };
        let (mut sum, mut covers, mut gathered) =
            (Affine::from(&affine.offset), affine.covers, Vec::new());
        for (index, step) in &affine.terms {
            let value = indices
                .iter()
                .position(|own| own == index)
                .map_or_else(|| Affine::alone(index).into(), |n| values[n].clone());
            covers &= value.affine().is_some_and(|value| value.covers);
            match value.affine() {
                Some(value) => sum = sum.plus_times(step, value),
                None => gathered.push(if step.is(1) { value } else { Self::size(step) * value }),
            }
        }
        let is_zero = sum.constant().is_some_and(|offset| offset.is(0));
        let rest = (!is_zero || gathered.is_empty()).then(|| Affine { covers, ..sum }.into());
        gathered.into_iter().chain(rest).reduce(Add::add).expect("there is a term")
    }
}

macro_rules! operators {
    ($expr:ty: $($trait:ident $method:ident),*) => {
        $(impl<O: Operand> $trait<O> for $expr {
            type Output = Expr;

            fn $method(self, other: O) -> Expr {
                self.with(Function::$trait, other)
            }
        }

        impl $trait<$expr> for f64 {
            type Output = Expr;

            fn $method(self, other: $expr) -> Expr {
                other.like(self).with(Function::$trait, other)
            }
        })*

        impl Neg for $expr {
            type Output = Expr;

            fn neg(self) -> Expr {
                self.call(Function::Neg)
            }
        }

        impl Not for $expr {
            type Output = Expr;

            fn not(self) -> Expr {
                self.call(Function::Not)
            }
        }
    };
}

operators!(Expr: Add add, Sub sub, Mul mul, Div div, Rem rem);
operators!(&Expr: Add add, Sub sub, Mul mul, Div div, Rem rem);
