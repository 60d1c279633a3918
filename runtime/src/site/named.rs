//! The runtime's own blocks, which are written in the language but take untyped operands.

use std::panic::Location;

use indicial_ir::Type;
use smallvec::SmallVec;

use super::{Output, Site, run_into};
use crate::arguments::{Arguments, Input};
use crate::error::Result;

/// A `&'static Site` for the block.
macro_rules! site {
    ($($block:tt)*) => { indicial_macros::expand! { [crate] site $($block)* } };
}
pub(crate) use site;

impl Site {
    /// Runs the block on the inputs that it names. A cast to a type that is not a primitive, as in
    /// `as Own`, is to the type of the first input.
    #[track_caller]
    pub(crate) fn call<const N: usize>(
        &self,
        named: [(&str, Input<'_>); N],
        outputs: &mut [Option<Output>],
    ) -> Result<()> {
        let (block, own) = (&self.source().block, named[0].1.element());
        let mut named = named.map(|(name, input)| (name, Some(input)));
        let operands = block.operands.iter().map(|operand| {
            let (_, input) =
                named.iter_mut().find(|own| own.0 == operand.name).expect("each is given");
            input
                .take_if(|input| input.is_writable())
                .or_else(|| input.as_ref().map(Input::reborrow))
        });
        let operands: SmallVec<[_; 4]> =
            operands.map(|input| input.expect("a target is one operand")).collect();
        let types: SmallVec<[_; 4]> =
            block.types.iter().filter(|ty| matches!(ty, Type::Given(_))).map(|_| own).collect();
        let arguments = Arguments { types: &types, ..Arguments::of(&operands) };
        run_into(self, &arguments, outputs, Location::caller())
    }
}
