//! How the program answers: on standard output, on standard error and by its exit code.

use std::fmt::Display;
use std::io::{self, Write};

use firebox_core::internal::text::printable;

/// The exit code of a wrong call or an unreadable input, which clap uses too.
pub(crate) const TROUBLE: u8 = 2;

/// Writes a message to standard error. It may quote names from files, so control characters other
/// than line ends are escaped.
pub(crate) fn complain(message: impl Display) {
    let message = Vec::from_iter(message.to_string().lines().map(printable)).join("\n");
    // If that is closed or full, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{message}");
}

/// Standard output, whose reader may leave early, as `head` does. That is no error.
pub(crate) struct Output<W>(pub W);

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(result: io::Result<T>, closed: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(closed),
        result => result,
    }
}
