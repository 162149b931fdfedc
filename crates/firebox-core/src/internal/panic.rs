//! Users' code that may panic.

use std::any::Any;

use crate::Error;

/// The error for a panic that was caught.
pub fn error_of_panic(payload: Box<dyn Any + Send>) -> Error {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let message = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(format!("panicked: {message}"))
}
