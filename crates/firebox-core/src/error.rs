use std::error::Error as StdError;
use std::{fmt, io};

/// The result of a call into firebox.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error. Steps and handlers return this, so that `?` takes whatever their code meets.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// What went wrong, and what firebox was doing at the time.
///
/// Both `Display` and `Debug` print the whole story on one line, so `main` can return it as it is.
///
/// ```
/// use firebox_core::{Context, Result};
///
/// let read: Result<_> = std::fs::read("missing.csv").context(|| "cannot read the digits");
/// let error = read.unwrap_err();
/// assert!(error.to_string().starts_with("cannot read the digits: "));
/// assert!(error.find::<std::io::Error>().is_some());
/// ```
pub struct Error(Box<Story>);

struct Story {
    /// Innermost first.
    context: Vec<String>,
    cause: BoxError,
}

impl Error {
    /// Wraps another error, or makes one from a message.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        match cause.into().downcast::<Self>() {
            Ok(error) => *error,
            Err(cause) => Self(Box::new(Story { context: Vec::new(), cause })),
        }
    }

    /// Says what was being done when this happened.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.context.push(doing.to_string());
        self
    }

    /// The first cause of type `E`, if there is one.
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        self.causes().find_map(|cause| match cause.downcast_ref::<Self>() {
            Some(nested) => nested.find(),
            None => cause.downcast_ref(),
        })
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.0.cause;
        std::iter::successors(Some(first), |&cause| cause.source())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<String> = self.0.context.iter().rev().cloned().collect();
        let mut previous = String::new();
        for cause in self.causes().map(ToString::to_string) {
            // Many errors print their source as well as returning it.
            if !previous.contains(&cause) {
                parts.push(cause.clone());
            }
            previous = cause;
        }
        f.write_str(&parts.join(": "))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Error {}

impl From<BoxError> for Error {
    fn from(cause: BoxError) -> Self {
        Self::new(cause)
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::new(cause)
    }
}

/// Turns any failed result into an [`Error`] that says what was being done.
pub trait Context<T> {
    /// Adds `doing()` in front of the error, if there is one.
    fn context<D: fmt::Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<BoxError>> Context<T> for Result<T, E> {
    fn context<D: fmt::Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error::new(cause).context(doing()))
    }
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return ::core::result::Result::Err($crate::Error::new(::std::format!($($message)+)).into())
    };
}

/// Returns an [`Error`] with a formatted message unless a condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($message)+);
        }
    }};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ensure_can_be_the_arm_of_a_match() {
        let check = |size: Option<u8>| -> Result<()> {
            match size {
                Some(size) => ensure!(size > 0, "the size is {size}"),
                None => bail!("there is no size"),
            }
            Ok(())
        };
        assert!(check(Some(1)).is_ok());
        assert_eq!(check(Some(0)).unwrap_err().to_string(), "the size is 0");
    }

    #[test]
    fn a_trip_through_a_box_keeps_context_and_cause() {
        let inner = Error::new(io::Error::from(io::ErrorKind::StorageFull)).context("writing");
        let boxed: BoxError = inner.into();
        let error = Error::from(boxed).context("saving");
        assert_eq!(error.to_string(), "saving: writing: no storage space");
        assert_eq!(error.find::<io::Error>().unwrap().kind(), io::ErrorKind::StorageFull);
    }
}
