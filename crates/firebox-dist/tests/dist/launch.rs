//! Runs a test's body as the ranks of a job.
//!
//! A child process is this test binary, asked to run only the present test. There [`as_child`]
//! takes over, so it must come first in the test.
#![allow(dead_code, reason = "the workspace's tests share this file, and each uses a part")]

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::process::{self, Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use firebox_core::Result;
use firebox_dist::Communicator;

const IS_CHILD: &str = "FIREBOX_TEST_CHILD";
const FINISHED: &str = "<rank finished>";
const SURPRISED: &str = "<rank panicked>";

/// In a child, runs `main` and exits as a program would. In the parent, does nothing.
pub(crate) fn as_child(main: impl FnOnce() -> Result<()>) {
    if env::var_os(IS_CHILD).is_none() {
        return;
    }
    if let Err(error) = main() {
        // In one piece, or the lines of several ranks would mix.
        let line = format!("Error: {error}\n");
        eprint!("{line}");
        process::exit(1);
    }
    println!("{FINISHED}");
    process::exit(0);
}

/// The present test as a child, with none of the launcher's variables that the parent may have.
pub(crate) fn child() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    run_this_test(&mut command);
    command
}

fn run_this_test(command: &mut Command) {
    let kept = ["PATH", "HOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT"];
    command
        .args(["--exact", thread::current().name().unwrap(), "--nocapture", "--quiet"])
        .env_clear()
        .envs(kept.iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .env(IS_CHILD, "1")
        .stdin(Stdio::null());
}

/// The present test as `size` ranks. Jobs that share a `scratch` folder must not overlap.
pub(crate) fn mpirun(size: usize, scratch: &Path) -> Option<Command> {
    mpirun_after(":", size, scratch)
}

/// Like [`mpirun`], but each rank runs a shell script first, as a job's wrapper does.
pub(crate) fn mpirun_after(script: &str, size: usize, scratch: &Path) -> Option<Command> {
    let mut command = launcher(size)?;
    command.args(["sh", "-c", &format!(r#"{script}; exec "$@""#), "sh"]);
    run_this_test(command.arg(env::current_exe().unwrap()));
    command.env("TMPDIR", scratch);
    Some(command)
}

/// Starts `size` ranks on loopback once it is given a program, if this build and this machine have
/// Open MPI.
pub(crate) fn launcher(size: usize) -> Option<Command> {
    if !cfg!(feature = "mpi") {
        return None;
    }
    if Command::new("mpirun").arg("--version").output().is_err() {
        assert!(env::var_os("CI").is_none(), "mpirun is not installed");
        // Unlike `eprintln!`, this gets past the test harness.
        let _ = writeln!(io::stderr(), "skipped the ranks as processes: mpirun is not installed");
        return None;
    }
    let mut command = Command::new("mpirun");
    command
        .args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "240"])
        .args(["--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self,vader"])
        .args(["--mca", "pml", "ob1", "--host", &format!("127.0.0.1:{size}")])
        .args(["-n", &size.to_string()]);
    Some(command)
}

pub(crate) fn hang() -> Result<()> {
    loop {
        thread::park();
    }
}

/// Sends this process a signal, such as `TERM`.
pub(crate) fn signal_self(name: &str) -> Result<()> {
    signal(name, process::id())
}

pub(crate) fn signal(name: &str, process: u32) -> Result<()> {
    let kill = format!("kill -{name} {process}");
    assert!(Command::new("sh").args(["-c", &kill]).status()?.success());
    Ok(())
}

pub(crate) fn kill_self() -> Result<()> {
    signal_self("KILL").and_then(|()| hang())
}

/// How a job ended.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) succeeded: bool,
    /// All that it printed, or the error of its threads.
    pub(crate) text: String,
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        Self::from(command.output().unwrap())
    }

    #[track_caller]
    pub(crate) fn assert_finished(&self, ranks: usize) {
        assert!(self.succeeded, "{}", self.text);
        assert_eq!(self.text.matches(FINISHED).count(), ranks, "{}", self.text);
    }

    #[track_caller]
    pub(crate) fn assert_failed_with(&self, message: &str) {
        assert!(!self.succeeded, "the job succeeded:\n{}", self.text);
        assert!(self.text.contains(message), "no {message:?} in:\n{}", self.text);
        assert!(!self.text.contains("time limit for job"), "the job hung:\n{}", self.text);
    }
}

impl From<Output> for Outcome {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        Self { succeeded: status.success(), text }
    }
}

/// Runs `rank` as a job of each size, on threads and under `mpirun`. Each job has a fresh folder.
fn on_each_transport(
    sizes: &[usize],
    rank: impl Fn(Communicator, &Path) -> Result<()> + Sync,
    check: impl Fn(usize, Outcome),
) {
    as_child(|| rank(Communicator::from_env()?, &env::temp_dir().join("job")));
    for &size in sizes {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("threads");
        let ranks = Communicator::run_threads(size, |ours| rank(ours, &folder).map(|()| FINISHED));
        let succeeded = ranks.is_ok();
        let text = ranks.map_or_else(|error| error.to_string(), |ranks| ranks.concat());
        check(size, Outcome { succeeded, text });

        if let Some(mut mpirun) = mpirun(size, scratch.path()) {
            check(size, Outcome::of(&mut mpirun));
        }
    }
}

/// Every rank must get through `rank`, which holds the assertions.
pub(crate) fn passes(sizes: &[usize], rank: impl Fn(Communicator) -> Result<()> + Sync) {
    passes_in_folder(sizes, |communicator, _| rank(communicator));
}

/// Like [`passes`], with the path of a folder for the ranks to share. It does not exist yet.
pub(crate) fn passes_in_folder(
    sizes: &[usize],
    rank: impl Fn(Communicator, &Path) -> Result<()> + Sync,
) {
    on_each_transport(sizes, rank, |size, outcome| outcome.assert_finished(size));
}

/// Runs `rank` on two processes for each of `checks`, one job after the other in one folder. This is
/// for what threads cannot do, or cannot survive.
pub(crate) fn as_processes(
    checks: &[fn(Outcome)],
    rank: impl FnOnce(Communicator, &Path) -> Result<()>,
) {
    as_child(|| rank(Communicator::from_env()?, &env::temp_dir().join("job")));
    let scratch = tempfile::tempdir().unwrap();
    for check in checks {
        let Some(mut mpirun) = mpirun(2, scratch.path()) else { return };
        check(Outcome::of(&mut mpirun));
    }
}

/// The job must end by itself, with `message`. No rank may panic, unless with that very message.
pub(crate) fn fails(size: usize, message: &str, rank: impl Fn(Communicator) -> Result<()> + Sync) {
    // The job tells only of its first failure, which would hide an assertion on another rank.
    let was_surprised = AtomicBool::new(false);
    let watched = |communicator, _: &Path| {
        panic::catch_unwind(AssertUnwindSafe(|| rank(communicator))).unwrap_or_else(|payload| {
            if payload.downcast_ref::<&str>() != Some(&message) {
                was_surprised.store(true, Ordering::Relaxed);
                println!("{SURPRISED}");
            }
            panic::resume_unwind(payload)
        })
    };
    on_each_transport(&[size], watched, |_, outcome| {
        outcome.assert_failed_with(message);
        let was_surprised =
            was_surprised.load(Ordering::Relaxed) || outcome.text.contains(SURPRISED);
        assert!(!was_surprised, "a rank panicked:\n{}", outcome.text);
    });
}
