//! Sizes that come from data. Rust reads them between two blocks.

use super::Builder;
use crate::element::Element;
use crate::error::{Result, fail, require};
use crate::formula::{Source, Tensor};
use crate::program::Origin;
use crate::size::{Factor, Size, shown};

impl Builder {
    fn between_blocks(
        &mut self,
        part: &str,
        element: Element,
        shape: &[Size],
        origin: Origin,
    ) -> (usize, Tensor) {
        let name = format!("{}_{part}", self.stem());
        (self.program.variables.len(), self.declare(name.into(), element, shape, origin))
    }

    fn require_no_loop(&self) -> Result<()> {
        require!(self.step.is_none(), "inside a loop, a size cannot depend on data");
        Ok(())
    }

    pub(super) fn length(&mut self, variable: usize, axis: usize) -> Size {
        let length =
            self.between_blocks("length", Element::I64, &[], Origin::Length(variable, axis)).0;
        self.program.variables[variable].shape[axis] = Factor::Length(length).into();
        Factor::Length(length).into()
    }

    /// The elements of a few integers or truths, in row-major order.
    pub fn measure(&mut self, tensor: &Tensor) -> Result<Vec<Size>> {
        if let Some(entries) = tensor.entries() {
            return Ok(entries);
        }
        self.require_no_loop()?;
        let Some(elements) = self.view(tensor).elements() else {
            fail!("a tensor of shape {} cannot hold its sizes", shown(&tensor.shape()))
        };
        let scalars =
            elements.into_iter().map(|own| Tensor::new(Vec::new(), own.cast(Element::I64)));
        let stored: Vec<_> = scalars.map(|own| self.owned(&own, 0, &[])).collect();
        let items = stored
            .into_iter()
            .map(|own| self.between_blocks("size", Element::I64, &[], Origin::Item(own)).0);
        Ok(items.map(|item| Factor::Item(item).into()).collect())
    }

    /// The row-major numbers of the elements at which a mask holds.
    pub fn nonzero(&mut self, mask: &Tensor) -> Result<Tensor> {
        self.require_no_loop()?;
        let flat = self.merge(mask, std::slice::from_ref(&(0..mask.rank())));
        let origin = Origin::NonZero(self.owned(&flat, 0, &[]));
        let found = self.between_blocks("found", Element::I64, &[0.into()], origin).0;
        Ok(Tensor::of(Source::Variable(found), Element::I64, &[self.length(found, 0)]))
    }

    /// Makes it an error for `holds` to be 0.
    pub fn assume(&mut self, holds: Size) {
        self.between_blocks("rank", Element::Bool, &[], Origin::Assumption(holds));
    }
}
