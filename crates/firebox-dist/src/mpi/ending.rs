//! How a process leaves its job: by finalising MPI with all the others, or by aborting them.
//!
//! An exit handler sends each peer a last message, which says whether this rank failed. If all
//! ranks exit alike, each finalises MPI. Otherwise the rank prints the cause and aborts the job.
//! MPI sets no limit on its own waits, so a `Watchdog` thread aborts the job if one of them takes
//! too long.
#![expect(unsafe_code)]

use std::ffi::c_int;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{mem, thread};

use firebox_core::{Context, Result, bail, ensure};
use mpi::topology::Communicator as _;

use super::exchange::{self, Kind};
use super::session::{Process, SESSION, with_session};
use crate::transport::lock;

/// How long a rank that exits with an error waits for the others to reach their exits.
const WINDING_UP: Duration = Duration::from_secs(10);
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// Registers the handler that ends the session when the process exits.
///
/// Dropping the last communicator would be too soon: `main` has not yet said whether it failed,
/// nor printed why.
pub(super) fn end_at_exit() -> Result<()> {
    ensure!(register() == 0, "cannot register an exit handler");
    Ok(())
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn register() -> c_int {
    use std::ffi::c_void;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        end(status);
    }
    // SAFETY: this is glibc's signature, and the handler ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) }
}

/// Only glibc tells the exit status. Elsewhere a rank that exits with an error is reported as
/// having finished early, and the launcher sees the status.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn register() -> c_int {
    extern "C" fn handler() {
        end(0);
    }
    // SAFETY: the handler is a plain function, which lives as long as the process.
    unsafe { libc::atexit(handler) }
}

fn end(status: c_int) {
    let Ok((process, timeout)) = with_session(|session| Ok((session.process, session.timeout)))
    else {
        return;
    };
    let (started, patience) = (Instant::now(), timeout.min(WINDING_UP));
    if let Err(cause) = leave(process, status, timeout) {
        report(process.rank, &cause.to_string());
        // Rank 0 closes the logs and the last checkpoint. When it has, it ends the job itself.
        if process.rank != 0 {
            thread::sleep(patience.saturating_sub(started.elapsed()));
        }
        abort(if status == 0 { 1 } else { status });
    }
}

/// Finalises MPI if all ranks exit together, as they also do when a signal has paused their run.
fn leave(Process { rank, size }: Process, status: c_int, timeout: Duration) -> Result<()> {
    with_session(|session| match &session.failure {
        Some(cause) => bail!("{cause}"),
        None => Ok(()),
    })?;
    if status == 0 {
        exchange::run(Kind::Leaving, vec![Vec::new(); size], timeout)?;
    } else {
        let cause = format!("rank {rank} exited with status {status}");
        let farewells = vec![cause.clone().into_bytes(); size];
        let all = exchange::run(Kind::Leaving, farewells, timeout.min(WINDING_UP));
        ensure!(all.is_ok_and(|all| all.iter().all(|cause| !cause.is_empty())), "{cause}");
    }
    // Dropping the session finalises MPI. The lock stays held, to keep other threads out of it.
    let mut session = lock(&SESSION);
    let cause = format!("MPI did not shut down within {timeout:?}");
    let _watchdog = Watchdog::arm(rank, timeout, cause);
    *session = None;
    Ok(())
}

fn report(rank: usize, cause: &str) {
    // One write, so that the lines of several ranks do not mix. If it fails, nobody is listening.
    let line = format!("firebox: rank {rank} ends the job: {cause}\n");
    let _ = io::stderr().write_all(line.as_bytes());
}

fn abort(status: c_int) -> ! {
    // MPI waits for the launcher to answer, and that may be beyond a broken link.
    let _ = thread::Builder::new().spawn(move || {
        thread::sleep(ABORT_TIMEOUT);
        exit_now(status)
    });
    if let Ok(session) = SESSION.try_lock()
        && let Some(session) = &*session
    {
        session.peers.abort(status);
    }
    // MPI is not up, or another thread is stuck in it. The launcher will see the status.
    exit_now(status)
}

fn exit_now(status: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions. Unlike `exit`, it may be called during an exit.
    unsafe { libc::_exit(status) }
}

/// Aborts the job unless it is dropped in time. For the waits that MPI sets no limit on.
pub(super) struct Watchdog {
    _alive: Sender<()>,
}

impl Watchdog {
    pub(super) fn arm(rank: usize, limit: Duration, cause: String) -> Result<Self> {
        let (alive, watch) = mpsc::channel();
        let watch = move || {
            if watch.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                report(rank, &cause);
                abort(1);
            }
        };
        let thread = thread::Builder::new().name("firebox-watchdog".into());
        thread.spawn(watch).context(|| "cannot start a watchdog thread")?;
        Ok(Self { _alive: alive })
    }

    /// Aborts the job at the limit, unless the process has exited by then.
    pub(super) fn leave_armed(self) {
        mem::forget(self);
    }
}
