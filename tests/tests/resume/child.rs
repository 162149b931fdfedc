//! Runs in processes of their own, for what only a process can meet: signals, limits and a
//! current directory.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};
use std::{env, io};

use firebox::events::ITERATION_STARTED;
use firebox::handlers::Checkpoint;
use firebox::{Limit, Result};
use serde::{Deserialize, Serialize};

use crate::counter::counter;
use crate::job::Job;

const VARIABLE: &str = "FIREBOX_TEST_CHILD";
const WAITING: &str = "the child is waiting";

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    /// Runs a job, and sends itself a signal at the job's point with this number.
    Raise { job: Job, point: u64, signal: i32 },
    /// Counts to 10 and waits in iteration 5, and once more after the run.
    Wait { catches_signals: bool },
    /// Counts to 10, and from iteration 5 on cannot write files of any useful size.
    FillDisk,
    /// Counts to 10 with a relative run folder, and changes its directory in iteration 5.
    Wander,
}

pub(crate) struct Child(process::Child);

impl Task {
    pub(crate) fn start(&self, folder: &Path) -> Child {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "child::main", "--ignored", "--nocapture"]);
        command.env(VARIABLE, serde_json::to_string(&(self, folder)).unwrap());
        os::block_signals_in(&mut command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Child(command.spawn().unwrap())
    }

    fn perform(self, folder: &Path) -> Result<()> {
        let checkpoint = Checkpoint::in_dir(folder).every(2);
        match self {
            Self::Raise { job, point, signal } => {
                let passed = Cell::new(0);
                let mut trainer = job.trainer(folder, move |_| {
                    if passed.replace(passed.get() + 1) == point {
                        os::raise(signal);
                    }
                    Ok(())
                })?;
                trainer.run(job.data(), job.limit)?;
            }
            Self::Wait { catches_signals } => {
                let (mut engine, handle) = counter(if catches_signals {
                    checkpoint
                } else {
                    checkpoint.without_signals()
                });
                engine.on(ITERATION_STARTED.once(5), |_| Ok(wait_for_parent()?))?;
                let outcome = engine.run(1..=10, Limit::epochs(1))?;
                eprintln!("{outcome:?} by {:?}", engine.attachment(handle).unwrap().signal());
                wait_for_parent()?;
            }
            Self::Wander => {
                env::set_current_dir(folder)?;
                let (mut engine, _) = counter(Checkpoint::in_dir("run"));
                engine.on(ITERATION_STARTED.once(5), |_| Ok(env::set_current_dir("run")?))?;
                engine.run(1..=10, Limit::epochs(1))?;
            }
            Self::FillDisk => {
                let (mut engine, _) = counter(checkpoint);
                let safe = folder.to_owned();
                engine.on(ITERATION_STARTED.once(5), move |_| {
                    crate::support::wait_for_checkpoint(&safe, 4);
                    Ok(os::limit_file_size(100)?)
                })?;
                engine.run(1..=10, Limit::epochs(1))?;
            }
        }
        Ok(())
    }
}

#[test]
#[ignore = "not a test, but the program that the others start"]
fn main() -> Result<()> {
    let Ok(task) = env::var(VARIABLE) else { return Ok(()) };
    let (task, folder): (Task, PathBuf) = serde_json::from_str(&task).unwrap();
    os::take_signals_on_this_thread();
    task.perform(&folder)
}

fn wait_for_parent() -> io::Result<()> {
    writeln!(io::stdout(), "{WAITING}")?;
    io::stdin().read_line(&mut String::new()).map(drop)
}

impl Child {
    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    /// Returns once the child waits to be let go.
    pub(crate) fn until_waiting(&mut self) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(WAITING)), "the child has ended");
    }

    pub(crate) fn let_go(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub(crate) fn signal(&self, signal: i32) {
        os::kill(self.id(), signal).unwrap();
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// Lets it run to its end. Returns how it ended, and its standard error.
    pub(crate) fn end(self) -> (ExitStatus, String) {
        let output = self.0.wait_with_output().unwrap();
        (output.status, String::from_utf8(output.stderr).unwrap())
    }
}

#[expect(unsafe_code, reason = "the standard library has no signals or limits")]
mod os {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    pub(super) fn raise(signal: i32) {
        // SAFETY: the call has no preconditions.
        unsafe { libc::raise(signal) };
    }

    pub(super) fn kill(child: u32, signal: i32) -> io::Result<()> {
        // SAFETY: the call has no preconditions.
        checked(unsafe { libc::kill(child as libc::pid_t, signal) })
    }

    /// The test harness's main thread would take a signal at a time of its own.
    pub(super) fn block_signals_in(command: &mut Command) {
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe { command.pre_exec(|| mask_all(libc::SIG_BLOCK)) };
    }

    pub(super) fn take_signals_on_this_thread() {
        // A shell starts its background jobs with SIGINT ignored, and the tests may be one.
        // SAFETY: no handler is involved.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        mask_all(libc::SIG_UNBLOCK).unwrap();
    }

    fn mask_all(how: i32) -> io::Result<()> {
        // SAFETY: the set is filled before it is read, and no old set is asked for.
        checked(unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&raw mut all);
            libc::pthread_sigmask(how, &raw const all, std::ptr::null_mut())
        })
    }

    pub(super) fn limit_file_size(bytes: libc::rlim_t) -> io::Result<()> {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: no handler is involved, and the pointer is valid.
        checked(unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit)
        })
    }

    fn checked(status: i32) -> io::Result<()> {
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
