//! Support for the tests.

#[cfg(doctest)]
mod manual;
