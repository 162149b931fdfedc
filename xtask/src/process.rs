//! Running other programs.

use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};

/// Ways to run a command to its end, each of which fails if the command does.
pub(crate) trait Run {
    /// Shows its output.
    fn run(&mut self) -> Result<()>;

    /// Becomes the command, so that signals reach it and its exit code is ours.
    fn hand_over(&mut self) -> Result<()>;

    /// Returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        check(self, status)
    }

    #[cfg(unix)]
    fn hand_over(&mut self) -> Result<()> {
        Err(std::os::unix::process::CommandExt::exec(self)).with_context(|| cannot_start(self))
    }

    #[cfg(not(unix))]
    fn hand_over(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        std::process::exit(status.code().unwrap_or(1))
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| cannot_start(self))?;
        check(self, output.status)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start `{}`", command.get_program().display())
}

fn check(command: &Command, status: ExitStatus) -> Result<()> {
    if status.success() {
        return Ok(());
    }
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let program = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
    bail!("`{program}` ended with {status}")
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

/// Keeps Mesa's Vulkan from printing an error about Wayland, which means nothing without a screen.
pub(crate) fn quiet_mesa(command: &mut Command) {
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        command.env("XDG_RUNTIME_DIR", std::env::temp_dir());
    }
}
