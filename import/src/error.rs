//! The one error type.

use std::fmt;

/// Why a model was not imported. For an unsupported one, it lists every operator at fault.
#[non_exhaustive]
pub struct Error {
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string() }
    }

    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self::new(format_args!("{context}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Shows the message, since this is what `unwrap` and `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// A name from the model, made safe for a terminal.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", name.chars().take(200).collect::<String>().escape_debug())
}

/// Returns a formatted error.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::error::Error::new(format_args!($($message)*)))
    };
}

/// Returns a formatted error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => $crate::error::fail!($($message)*),
        }
    };
}

pub(crate) use {fail, require};
