use std::fmt;
use std::io::{Write, stderr};
use std::process::ExitCode;

use firebox_core::Result;

/// The error of a [`Fit`](crate::Fit) that a signal or a handler has paused. With checkpoints, the same
/// program goes on from there.
///
/// It is an error so that no half-trained model is tested or exported by mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interrupted {
    /// The last iteration that was done.
    pub iteration: u64,
    /// The number of the signal, if it was one.
    pub signal: Option<i32>,
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the run was interrupted after iteration {}", self.iteration)
    }
}

impl std::error::Error for Interrupted {}

/// What `main` should return for `result`. An error is printed as one line, and a run that a signal
/// has paused gives 128 plus that signal's number, as a shell or a scheduler expects.
pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    if let Some(signal) = error.find::<Interrupted>().and_then(|interrupted| interrupted.signal) {
        return ExitCode::from(128u8.saturating_add(signal as u8));
    }
    // Unlike `eprintln!`, this does not panic if standard error is closed or full.
    let _ = writeln!(stderr(), "error: {error}");
    ExitCode::FAILURE
}
