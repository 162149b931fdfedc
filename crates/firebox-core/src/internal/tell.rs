//! Messages that the user must not miss. Standard error stands in for a missing subscriber.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

pub use tracing;
use tracing::subscriber::NoSubscriber;

const KEPT_WARNINGS: usize = 20;

static WARNINGS: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());

/// A warning for the user.
#[doc(hidden)]
#[macro_export]
macro_rules! warning {
    ($($message:tt)+) => {
        $crate::internal::tell::remember($crate::tell!(warn, "warning: ", $($message)+))
    };
}

/// News for the user.
#[doc(hidden)]
#[macro_export]
macro_rules! notice {
    ($($message:tt)+) => { ::std::mem::drop($crate::tell!(info, "", $($message)+)) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! tell {
    ($level:ident, $prefix:literal, $($message:tt)+) => {{
        let message = ::std::format!($($message)+);
        $crate::internal::tell::tracing::$level!("{message}");
        $crate::internal::tell::print_if_unheard($prefix, &message);
        message
    }};
}

pub fn print_if_unheard(prefix: &str, message: &str) {
    if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        // In one piece, so that other threads' output cannot cut into it.
        let _ = io::stderr().write_all(format!("firebox: {prefix}{message}\n").as_bytes());
    }
}

pub fn remember(warning: String) {
    let mut warnings = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    if warnings.len() == KEPT_WARNINGS {
        warnings.pop_front();
    }
    warnings.push_back(warning);
}

/// The last warnings of this process, oldest first.
pub fn latest_warnings() -> Vec<String> {
    WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).clone().into()
}
