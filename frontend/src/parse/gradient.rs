//! `grad(loss, w)`, which may stand wherever a local does.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::{Error, Result};

use super::Parser;
use super::cursor::Cursor;
use crate::syntax::{Gradient, Kind, Rust, Whole};

pub fn is_next(cursor: &Cursor) -> bool {
    matches!(cursor.peek(0), Some(TokenTree::Ident(name)) if name == "grad")
        && cursor.group_at(1, Delimiter::Parenthesis).is_some()
}

impl Parser<'_> {
    /// The name of a local, or a gradient.
    pub(super) fn whole(&mut self, cursor: &mut Cursor, what: &str) -> Result<Whole> {
        let is_gradient = is_next(cursor);
        let name = cursor.ident(what)?;
        let Some(arguments) = is_gradient.then(|| cursor.group(Delimiter::Parenthesis)).flatten()
        else {
            return Ok(Whole { tensor: Rust::of_name(&name), gradient: None });
        };
        self.has_gradient = true;
        let usage = |span| {
            Error::new(
                span,
                "`grad` takes the name of a loss and of a variable, with no positions: \
                 `grad(loss, w)[i, j]`",
            )
        };
        let inside = &mut Cursor::inside(&arguments);
        let loss = self.whole(inside, "the name of a loss; define it with `let loss = ..;`")?;
        if !inside.eat(",") || inside.is_empty() {
            return Err(usage(inside.span()));
        }
        let written = self.primary(inside)?;
        let variable = match &written.bare().kind {
            Kind::Name(name) => Rust::of_name(name),
            Kind::Scalar(rust) => rust.clone(),
            _ => return Err(usage(written.span)),
        };
        inside.eat(",");
        if !inside.is_empty() {
            return Err(usage(inside.span()));
        }
        let (span, spelling) = (name.span(), format!("grad({}, {variable})", loss.tensor));
        let tokens = TokenStream::from_iter([TokenTree::from(name), arguments.into()]);
        Ok(Whole {
            tensor: Rust { tokens, spelling, span, brace: None },
            gradient: Some(Box::new(Gradient { loss, variable })),
        })
    }
}
