//! Messages that the user must not miss. Standard error stands in for a missing subscriber.

use std::io::{self, Write};

use tracing::subscriber::NoSubscriber;

pub(crate) fn warn(message: &str) {
    tracing::warn!("{message}");
    print_if_unheard("warning: ", message);
}

pub(crate) fn info(message: &str) {
    tracing::info!("{message}");
    print_if_unheard("", message);
}

fn print_if_unheard(level: &str, message: &str) {
    if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        let _ = writeln!(io::stderr(), "firebox: {level}{message}");
    }
}
