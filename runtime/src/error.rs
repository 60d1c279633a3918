//! The one error type.

use std::fmt;
use std::sync::Arc;

/// What went wrong at run time, in the user's names.
///
/// ```
/// use indicial::try_tensor;
///
/// let (a, b) = (vec![1.0; 3], vec![1.0; 4]);
/// let error = try_tensor!([] = a[k] * b[k]).unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "index `k` is 3 in `a` (axis 0 of [3]) but 4 in `b` (axis 0 of [4])",
/// );
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    message: Arc<str>,
}

impl Error {
    #[cold]
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into() }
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
        write!(f, "Error({self})")
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The value, or a panic with the error's text at the caller's line.
#[track_caller]
#[inline]
pub fn expect<T>(outcome: Result<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => fail(&error),
    }
}

#[track_caller]
#[cold]
fn fail(error: &Error) -> ! {
    panic!("{error}")
}
