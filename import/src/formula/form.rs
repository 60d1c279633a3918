//! The language's operations along an index, whatever their kind.

use indicial_ir::{Composite, Reducer, Scan};

use super::Definition;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Reducer(Reducer),
    Scan(Scan),
    Composite(Composite),
    Defined(Definition),
}

impl Form {
    /// As a block calls it.
    pub fn spelling(self) -> String {
        match self {
            Self::Reducer(reducer) => reducer.name().to_owned(),
            Self::Scan(scan) => scan.name().to_owned(),
            Self::Composite(composite) => composite.name().to_owned(),
            Self::Defined(definition) => format!("{}!", definition.name()),
        }
    }
}
