//! Messages that the user must not miss. Standard error stands in for a missing subscriber.

use std::io::{self, Write};

pub use tracing;
use tracing::subscriber::NoSubscriber;

/// A warning for the user.
#[doc(hidden)]
#[macro_export]
macro_rules! warning {
    ($($message:tt)+) => { $crate::tell!(warn, "warning: ", $($message)+) };
}

/// News for the user.
#[doc(hidden)]
#[macro_export]
macro_rules! notice {
    ($($message:tt)+) => { $crate::tell!(info, "", $($message)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! tell {
    ($level:ident, $prefix:literal, $($message:tt)+) => {{
        let message = ::std::format!($($message)+);
        $crate::internal::tell::tracing::$level!("{message}");
        $crate::internal::tell::print_if_unheard($prefix, &message);
    }};
}

pub fn print_if_unheard(prefix: &str, message: &str) {
    if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        // In one piece, so that other threads' output cannot cut into it.
        let _ = io::stderr().write_all(format!("firebox: {prefix}{message}\n").as_bytes());
    }
}
