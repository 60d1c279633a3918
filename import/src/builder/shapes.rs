//! Makes shapes agree, and learns from that which run-time sizes are equal.

use super::Builder;
use crate::error::{Result, fail, require};
use crate::formula::{Affine, Expr, Tensor};
use crate::size::{Factor, Size, shown};

impl Builder {
    /// The run-time size of this name, or a new one for no name.
    pub(super) fn symbol(&mut self, name: &str) -> Size {
        let symbols = &mut self.program.symbols;
        let number = symbols
            .iter()
            .position(|known| known == name && !name.is_empty())
            .unwrap_or_else(|| {
                symbols.push(name.to_owned());
                symbols.len() - 1
            });
        self.resolved(&Factor::Symbol(number).into())
    }

    fn resolved(&self, size: &Size) -> Size {
        std::iter::successors(Some(size), |size| self.equalities.get(&size.symbol()?))
            .last()
            .unwrap_or(size)
            .clone()
    }

    /// The one size that two must be, or nothing if they cannot agree.
    pub fn agreed(&mut self, a: &Size, b: &Size) -> Option<Size> {
        // A constant says the most, and a named size more than one that is computed.
        let rank = |size: &Size| match size.symbol() {
            Some(symbol) => (1 + usize::from(self.program.symbols[symbol].is_empty()), symbol),
            None => (if size.constant().is_some() { 0 } else { 3 }, 0),
        };
        let mut sizes = [self.resolved(a), self.resolved(b)];
        sizes.sort_by_key(rank);
        let [kept, other] = sizes;
        // One side of a branch says nothing of the inputs, and nor does data.
        if kept != other
            && self.branches == 0
            && kept.variables().is_empty()
            && let Some(symbol) = other.symbol()
        {
            self.equalities.insert(symbol, kept.clone());
        }
        (kept == other || other.constant().is_none()).then_some(kept)
    }

    /// The tensor with one axis of this size, which a statement checks if only run time can tell.
    pub fn resized(&mut self, tensor: &Tensor, axis: usize, size: &Size) -> Result<Tensor> {
        if tensor.size(axis) == size {
            return Ok(tensor.clone());
        } else if self.agreed(tensor.size(axis), size).is_none() {
            fail!(
                "axis {axis} of a tensor of shape {} should have size {}",
                shown(&tensor.shape()),
                shown(std::slice::from_ref(size)).trim_matches(['[', ']'])
            );
        }
        if self.branches > 0 && size.symbol().is_some() && tensor.size(axis).symbol().is_some() {
            // Two dims never agree, so the check is against a size that has no name.
            let nameless = Factor::Greatest([size.clone(), 0.into()].into()).into();
            let checked = self.resized(tensor, axis, &nameless)?;
            return Ok(checked.along(axis, size, |index| Affine::from(0).plus(1, index).into()));
        }
        let stored = self.stored_along(tensor, &[axis]);
        let renamed = stored.along(axis, size, |index| Affine::alone(index).into());
        let checked = self.store(&Tensor { name: stored.name, ..renamed }, &[axis]);
        // A computed size must not carry a dim's name, which could then clash with another.
        let drops_name = tensor.size(axis).symbol().is_some() && size.symbol().is_none();
        Ok(if drops_name {
            checked.along(axis, size, |index| Affine::from(0).plus(1, index).into())
        } else {
            checked
        })
    }

    /// A view of the tensor, which must have this shape.
    pub fn with_shape(&mut self, tensor: &Tensor, shape: &[&Size]) -> Result<Tensor> {
        require!(
            tensor.rank() == shape.len(),
            "an input of shape {} has the wrong rank",
            shown(&tensor.shape())
        );
        shape
            .iter()
            .enumerate()
            .try_fold(self.view(tensor), |tensor, (axis, size)| self.resized(&tensor, axis, size))
    }

    /// The shape to which ONNX broadcasts these. A run-time size never stretches.
    pub fn common_shape(&mut self, shapes: &[Vec<Size>]) -> Result<Vec<Size>> {
        let mut common = vec![Size::from(1); shapes.iter().map(Vec::len).max().unwrap_or(0)];
        for (n, shape) in shapes.iter().enumerate() {
            for (so_far, size) in
                common.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, size)| !size.is(1))
            {
                let Some(agreed) =
                    (if so_far.is(1) { Some(size.clone()) } else { self.agreed(so_far, size) })
                else {
                    fail!(
                        "the shapes {} do not broadcast",
                        shapes[..=n]
                            .iter()
                            .map(|shape| shown(shape))
                            .collect::<Vec<_>>()
                            .join(" and ")
                    );
                };
                *so_far = agreed;
            }
        }
        Ok(common)
    }

    /// The tensor, ready for `broadcast_at` on indices of this shape.
    pub fn fitted(&mut self, tensor: &Tensor, shape: &[Size]) -> Result<Tensor> {
        let Some(skipped) = shape.len().checked_sub(tensor.rank()) else {
            fail!("the shape {} does not broadcast to {}", shown(&tensor.shape()), shown(shape));
        };
        let mut long = (0..tensor.rank()).filter(|&axis| !tensor.size(axis).is(1));
        long.try_fold(tensor.clone(), |tensor, axis| {
            self.resized(&tensor, axis, &shape[skipped + axis])
        })
    }

    /// A function of the tensors' elements, after broadcasting.
    pub fn zip(
        &mut self,
        tensors: &[&Tensor],
        function: impl FnOnce(&[Expr]) -> Expr,
    ) -> Result<Tensor> {
        let shape =
            self.common_shape(&tensors.iter().map(|tensor| tensor.shape()).collect::<Vec<_>>())?;
        let fitted =
            tensors.iter().map(|tensor| self.fitted(tensor, &shape)).collect::<Result<Vec<_>>>()?;
        Ok(Tensor::from_fn(&shape, |at| {
            function(&fitted.iter().map(|tensor| tensor.broadcast_at(&at)).collect::<Vec<_>>())
        }))
    }
}
