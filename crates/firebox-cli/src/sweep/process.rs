//! The process of one trial.
//!
//! A trial can outlive a sweep that was killed, at least while it saves. So its output file is locked,
//! and a new process starts only when it gets that lock.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use firebox_core::{Context, Result, bail};
use firebox_runs::Runs;

pub(super) const OUTPUT: &str = "output.log";

pub(super) struct Process {
    words: Vec<String>,
    folder: PathBuf,
    output: PathBuf,
    /// The folders of logs that were there when the child started.
    pub(super) earlier_logs: HashSet<PathBuf>,
    /// `None` while a process that an earlier start has left behind is still at work on this trial.
    child: Option<Child>,
}

impl Process {
    /// It starts at the first [`poll`](Self::poll).
    pub(super) fn new(words: Vec<String>, folder: &Path) -> Self {
        Self {
            words,
            folder: folder.into(),
            output: folder.join(OUTPUT),
            earlier_logs: HashSet::new(),
            child: None,
        }
    }

    /// `None` until it has ended, and then why it failed, if it did. Fails only if it cannot be started.
    pub(super) fn poll(&mut self) -> Result<Option<Result<(), String>>> {
        let Some(child) = &mut self.child else { return self.start().map(|()| None) };
        Ok(child.try_wait()?.map(|status| match status.success() {
            true => Ok(()),
            false => Err(format!("{status}: {}", self.last_message())),
        }))
    }

    fn start(&mut self) -> Result<()> {
        let [program, arguments @ ..] = &self.words[..] else { bail!("the command is empty") };
        let output = std::fs::create_dir_all(&self.folder);
        let output =
            output.and_then(|()| File::options().create(true).append(true).open(&self.output));
        let output = output.context(|| format!("cannot write {}", self.output.display()))?;
        // The lock goes with the open file, and so lasts as long as any process of the trial.
        if matches!(output.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(());
        }
        self.earlier_logs = Runs::find(&self.folder)?.log_folders();
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        stop_with_this_process(&mut command);
        self.child = Some(command.spawn().context(|| format!("cannot start `{program}`"))?);
        Ok(())
    }

    /// The last of its final three lines that begins with `error`, or else its last line.
    fn last_message(&self) -> String {
        let output = std::fs::read(&self.output).unwrap_or_default();
        let output = String::from_utf8_lossy(&output[output.len().saturating_sub(4096)..]);
        let mut lines = output.lines().rev().filter(|line| !line.trim().is_empty());
        lines
            .clone()
            .take(3)
            .find(|line| line.starts_with("error"))
            .or(lines.next())
            .unwrap_or("no output")
            .into()
    }
}

/// However the sweep ends, a trial gets SIGTERM, on which it saves.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "there is no safe way to ask for this")]
fn stop_with_this_process(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: `prctl` takes no lock and allocates nothing, so it may be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
            Ok(())
        });
    }
}

/// Elsewhere a trial goes on, and the next start waits for it.
#[cfg(not(target_os = "linux"))]
fn stop_with_this_process(_: &mut Command) {}
