//! Tensors as formulas of their indices.
//!
//! A node gives a formula, and not yet a statement, so that transposes, slices and short chains of
//! arithmetic vanish into whatever reads them. `evaluate` works out shapes and other small integer
//! tensors.

mod affine;
mod definitions;
mod evaluate;
mod expr;
mod form;
mod fraction;

use std::rc::Rc;

pub use self::affine::{Affine, Index};
pub use self::definitions::Definition;
pub use self::evaluate::MOST_ENTRIES;
pub use self::expr::{Expr, Kind, Operand, Source, Table};
pub use self::form::Form;
use crate::element::Element;
use crate::size::Size;

#[derive(Clone)]
pub struct Tensor {
    pub axes: Vec<Index>,
    pub body: Expr,
    /// In the graph, once it has one.
    pub name: Option<Rc<str>>,
}

/// A new index for each size.
pub fn indices<'a>(shape: impl IntoIterator<Item = &'a Size>) -> Vec<Index> {
    shape.into_iter().map(Index::new).collect()
}

/// Each index as a position, which is 0 for one that has only one value.
pub fn positions(indices: &[Index]) -> Vec<Expr> {
    indices.iter().map(Expr::from).collect()
}

/// Each index alone on its axis, even one that has only one value.
pub fn whole_axes(indices: &[Index]) -> Vec<Expr> {
    indices.iter().map(|index| Affine::alone(index).into()).collect()
}

impl Tensor {
    pub fn new(axes: Vec<Index>, body: Expr) -> Self {
        // An empty tensor reads nothing, so no position in it can be at fault.
        let is_empty = axes.iter().any(|axis| axis.size().is(0));
        Self { body: if is_empty { body.like(0.0) } else { body }, axes, name: None }
    }

    pub fn from_fn(shape: &[Size], element: impl FnOnce(Vec<Expr>) -> Expr) -> Self {
        let axes = indices(shape);
        let body = element(positions(&axes));
        Self::new(axes, body)
    }

    /// The whole of what is stored.
    pub fn of(source: Source, element: Element, shape: &[Size]) -> Self {
        let axes = indices(shape);
        let body = Expr::read(source, element, whole_axes(&axes));
        Self::new(axes, body)
    }

    pub fn named_as(self, other: &Self) -> Self {
        Self { name: other.name.clone(), ..self }
    }

    pub fn element(&self) -> Element {
        self.body.element
    }

    pub fn rank(&self) -> usize {
        self.axes.len()
    }

    /// Whether it is known to have no element.
    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.size().is(0))
    }

    /// Takes position 0 on the axes that are dropped.
    pub fn without(&self, is_dropped: impl Fn(usize) -> bool) -> Self {
        let (dropped, kept): (Vec<_>, Vec<_>) =
            (0..self.rank()).partition(|&axis| is_dropped(axis));
        let [dropped, axes] = [dropped, kept]
            .map(|axes| axes.iter().map(|&axis| self.axes[axis].clone()).collect::<Vec<_>>());
        let body = self.body.substituted(&dropped, &vec![Expr::size(0); dropped.len()]);
        Self { axes, body, name: self.name.clone() }
    }

    pub fn size(&self, axis: usize) -> &Size {
        self.axes[axis].size()
    }

    pub fn shape(&self) -> Vec<Size> {
        self.axes.iter().map(|axis| axis.size().clone()).collect()
    }

    pub fn at(&self, positions: &[Expr]) -> Expr {
        self.body.substituted(&self.axes, positions)
    }

    /// As `at`, but with the last of the positions, and with 0 on each axis of size 1.
    pub fn broadcast_at(&self, positions: &[Expr]) -> Expr {
        let own = self.axes.iter().zip(&positions[positions.len() - self.rank()..]);
        self.at(&own
            .map(|(axis, at)| if axis.size().is(1) { Expr::size(0) } else { at.clone() })
            .collect::<Vec<_>>())
    }

    pub fn map(&self, function: impl FnOnce(Expr) -> Expr) -> Self {
        Self::from_fn(&self.shape(), |at| function(self.at(&at)))
    }

    /// With one axis of a new size, read at another position.
    pub fn along(&self, axis: usize, size: &Size, position: impl FnOnce(&Index) -> Expr) -> Self {
        let mut axes = indices(&self.shape());
        axes[axis] = Index::new(size);
        let mut at = positions(&axes);
        at[axis] = position(&axes[axis]);
        Self::new(axes, self.at(&at))
    }

    /// `size` elements of one axis, `step` apart.
    pub fn sliced(&self, axis: usize, start: &Size, step: i64, size: &Size) -> Self {
        if start.is(0) && step == 1 && size == self.size(axis) {
            return self.clone();
        }
        self.along(axis, size, |index| Affine::from(start).plus(step, index).into())
    }

    /// What is at one position of its first axis.
    pub fn picked(&self, position: &Expr) -> Self {
        Self::from_fn(&self.shape()[1..], |at| self.at(&[vec![position.clone()], at].concat()))
    }

    pub fn with_axis_moved(&self, from: usize, to: usize) -> Self {
        let mut moved = self.clone();
        let axis = moved.axes.remove(from);
        moved.axes.insert(to, axis);
        moved
    }

    /// With a new axis of size 1.
    pub fn unsqueezed(&self, axis: usize) -> Self {
        let mut longer = self.clone();
        longer.axes.insert(axis, Index::new(&1.into()));
        longer
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { axes: order.iter().map(|&axis| self.axes[axis].clone()).collect(), ..self.clone() }
    }

    /// Whether it only picks elements, and so is as cheap to repeat as to store.
    pub fn is_view(&self) -> bool {
        match self.body.kind {
            Kind::Number(_) | Kind::Affine(_) | Kind::Read(_) => {
                self.body.arguments.iter().all(|at| at.affine().is_some())
            }
            _ => false,
        }
    }

    /// Whether it is a view in which each of these axes is the whole of a stored one.
    pub fn is_stored_along(&self, axes: impl IntoIterator<Item = usize>) -> bool {
        let is_whole = |axis: &Index| {
            let mut uses = self.body.arguments.iter().filter(|at| at.mentions(axis));
            let only = uses.next().filter(|_| uses.next().is_none());
            only.and_then(|at| at.affine()?.index()) == Some(axis)
        };
        self.is_view()
            && matches!(self.body.kind, Kind::Read(_))
            && axes.into_iter().all(|axis| is_whole(&self.axes[axis]))
    }
}
