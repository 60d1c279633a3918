//! How the address of a load or a store follows the loop variables.

use smallvec::SmallVec;

use super::{Affine, ExprId, Exprs, Range, Var, VarSet};

/// For each axis or each variable. The CPU counts them in bytes, and a GPU in elements.
pub type Strides = SmallVec<[i64; 6]>;

/// Strides that leave no gaps, with the axes in `order` from the outermost.
pub fn dense(
    shape: &[usize],
    order: impl DoubleEndedIterator<Item = usize>,
    unit: usize,
) -> Strides {
    let mut strides: Strides = smallvec::smallvec![0; shape.len()];
    order.rev().fold(unit, |inner, axis| {
        strides[axis] = inner as i64;
        inner.wrapping_mul(shape[axis])
    });
    strides
}

pub fn row_major(shape: &[usize], unit: usize) -> Strides {
    dense(shape, 0..shape.len(), unit)
}

/// `offset + Σ stride * variable`, and then whatever the irregular positions add.
pub struct AccessPattern {
    pub offset: i64,
    pub strides: Strides,
    /// The axes whose positions have to be computed and clamped.
    pub irregular: SmallVec<[usize; 2]>,
    /// The variables of those positions.
    pub gathered: VarSet,
    /// The stride between neighbouring elements.
    pub unit: i64,
}

impl Exprs {
    /// Whether two accesses to a tensor of this `shape` share no element, because on some axis they
    /// are at different fixed positions.
    pub fn are_apart(&self, a: &[ExprId], b: &[ExprId], shape: &[usize], ranges: &[Range]) -> bool {
        a.iter().zip(b).zip(shape).any(|((&a, &b), &length)| {
            let [Some(a), Some(b)] = [a, b].map(|own| self.as_affine(own)) else { return false };
            a.is_apart_from(b) && a.is_within(length, ranges) && b.is_within(length, ranges)
        })
    }
}

impl AccessPattern {
    /// A pattern that stays in one place, in a loop nest with this many variables.
    pub fn fixed(vars: usize, unit: i64) -> Self {
        let (strides, irregular) = (smallvec::smallvec![0; vars], SmallVec::new());
        Self { offset: 0, strides, irregular, gathered: VarSet::EMPTY, unit }
    }

    /// Adds the `positions` on axes with these `strides`. `is_regular` may refuse an affine one.
    pub fn at(
        mut self,
        exprs: &Exprs,
        positions: &[ExprId],
        strides: &[i64],
        is_regular: impl Fn(usize, &Affine) -> bool,
    ) -> Self {
        for (axis, (&position, &stride)) in positions.iter().zip(strides).enumerate() {
            match exprs.as_affine(position).filter(|affine| is_regular(axis, affine)) {
                Some(affine) => self.add(affine, stride),
                None => {
                    self.irregular.push(axis);
                    self.gathered = self.gathered | exprs[position].vars;
                }
            }
        }
        self
    }

    pub fn add(&mut self, affine: &Affine, stride: i64) {
        self.offset = self.offset.wrapping_add(affine.offset.wrapping_mul(stride));
        for &(var, step) in &affine.terms {
            self.strides[var] = self.strides[var].wrapping_add(step.wrapping_mul(stride));
        }
    }

    /// The variables that move it.
    pub fn vars(&self) -> VarSet {
        let strided: VarSet =
            (0..self.strides.len()).filter(|&var| self.strides[var] != 0).collect();
        strided | self.gathered
    }

    pub fn is_contiguous(&self, var: Var) -> bool {
        self.strides[var] == self.unit && !self.gathered.contains(var)
    }
}
