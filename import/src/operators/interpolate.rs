//! The weights with which the neighbours of a coordinate give the value there.

use indicial_ir::Function::{Floor, Le, Lt, Max, Square};

use crate::element::Element;
use crate::formula::{Affine, Expr, Index};

#[derive(Clone, Copy)]
pub enum Kernel {
    Linear,
    /// Keys's, with its coefficient.
    Cubic(f64),
}

impl Kernel {
    /// The distance from which on the weight is 0.
    pub fn radius(self) -> i64 {
        if let Self::Linear = self { 1 } else { 2 }
    }

    pub fn weight(self, distance: &Expr) -> Expr {
        let Self::Cubic(a) = self else { return (1.0 - distance).with(Max, 0.0) };
        let near = ((a + 2.0) * distance - (a + 3.0)) * distance.call(Square) + 1.0;
        let far = a * (distance - 1.0) * (distance - 2.0).call(Square);
        near.or_else(distance.with(Le, 1.0), far.or_else(distance.with(Lt, 2.0), 0.0))
    }
}

/// The position that `tap` stands for, of which half are beyond the coordinate.
pub fn neighbour(coordinate: &Expr, tap: &Index) -> Expr {
    coordinate.call(Floor).cast(Element::I64)
        + Expr::from(Affine::from(-tap.size().over(2) + 1).plus(1, tap))
}
