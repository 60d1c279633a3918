//! Why a block cannot be compiled.

use std::fmt;

use indicial_ir::ElementType;

/// A message for the user, in the block's own names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    /// A caller meets this only while it asks for a count, and then compiles without one.
    pub(crate) fn needs_exact_lengths() -> Self {
        Self::new("this block needs a plan for each length")
    }

    pub fn cannot_allocate(what: &str, shape: &[usize], element: ElementType) -> Self {
        Self(format!("cannot allocate {what}: shape {shape:?} of `{element}` is too large"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
