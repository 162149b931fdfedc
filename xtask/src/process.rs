//! Running other programs.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};

/// A program ended badly.
#[derive(Debug)]
pub(crate) struct Failed {
    program: String,
    status: ExitStatus,
    /// Whether its own last words are all that the user needs.
    pub(crate) has_explained: bool,
}

impl Failed {
    pub(crate) fn code(&self) -> u8 {
        self.status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ended with {}", self.program, self.status)
    }
}

impl std::error::Error for Failed {}

/// Ways to run a command to its end, each of which fails if the command does.
pub(crate) trait Run {
    /// Shows its output.
    fn run(&mut self) -> Result<()>;

    /// Like [`run`](Self::run), and takes over its exit code without a further word.
    fn hand_over(&mut self) -> Result<()>;

    /// Returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        check(self, status, false)
    }

    fn hand_over(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        check(self, status, status.code().is_some())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| cannot_start(self))?;
        check(self, output.status, false)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start `{}`", command.get_program().display())
}

fn check(command: &Command, status: ExitStatus, has_explained: bool) -> Result<()> {
    if status.success() {
        return Ok(());
    }
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let program = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
    Err(Failed { program, status, has_explained }.into())
}

/// Where `program` is on the `PATH`.
pub(crate) fn find(program: &str) -> Option<PathBuf> {
    let name = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| path.is_file())
}

/// Like [`find`], with an error that says how to get the program.
pub(crate) fn require(program: &str, remedy: &str) -> Result<PathBuf> {
    find(program).with_context(|| format!("`{program}` is not installed: {remedy}"))
}
