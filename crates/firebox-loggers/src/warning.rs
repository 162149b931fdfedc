use std::fmt::Arguments;
use std::io::{self, Write};

use tracing::subscriber::NoSubscriber;

/// A `tracing` warning. Lost records must be seen, so with no subscriber it goes to standard error.
macro_rules! warning {
    ($($message:tt)+) => {
        $crate::warning::emit(format_args!($($message)+))
    };
}
pub(crate) use warning;

pub(crate) fn emit(message: Arguments<'_>) {
    tracing::warn!(target: "firebox_loggers", "{message}");
    if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        // In one piece, so that other threads' output cannot cut into it.
        let _ = io::stderr().write_all(format!("firebox: warning: {message}\n").as_bytes());
    }
}
