//! Catches SIGINT, SIGTERM and SIGUSR1 while any run of this process watches for them.
//!
//! This calls `sigaction` itself, because `signal-hook` cannot give a signal back.

#[cfg(not(unix))]
pub(super) use other::{Listener, SignalGuard, end_process, name};
#[cfg(unix)]
pub(super) use unix::{Listener, SignalGuard, end_process, name};

#[cfg(unix)]
#[expect(unsafe_code, reason = "signal actions have no safe interface")]
mod unix {
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicI32, AtomicU64};
    use std::sync::{Mutex, PoisonError};
    use std::{io, mem, ptr};

    use firebox_core::{Context, Result};
    use libc::{SIGINT, SIGTERM, SIGUSR1, c_int, sigaction};

    /// `timeout` sends its signal twice, to the process and to its group. That is not a second one.
    const ECHO_MILLIS: u64 = 20;

    static CAUGHT: AtomicU64 = AtomicU64::new(0);
    static LATEST: AtomicI32 = AtomicI32::new(0);
    /// When the first SIGINT came, or 0.
    static FIRST_SIGINT_MILLIS: AtomicU64 = AtomicU64::new(0);
    static WATCHERS: Mutex<Watchers> = Mutex::new(Watchers { count: 0, displaced: Vec::new() });

    struct Watchers {
        count: usize,
        displaced: Vec<(c_int, sigaction)>,
    }

    /// When the last of these is dropped, the signals act as they did before the first.
    #[derive(Debug)]
    pub(crate) struct SignalGuard(Listener);

    /// Hears of the signals that have come since its guard began.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Listener {
        caught_before: u64,
    }

    impl SignalGuard {
        pub(crate) fn start() -> Result<Self> {
            // Made first, so that it is dropped after the lock and undoes a start that fails.
            let guard = Self(Listener { caught_before: CAUGHT.load(SeqCst) });
            let mut watchers = WATCHERS.lock().unwrap_or_else(PoisonError::into_inner);
            watchers.count += 1;
            if watchers.count == 1 {
                FIRST_SIGINT_MILLIS.store(0, SeqCst);
                for signal in [SIGINT, SIGTERM, SIGUSR1] {
                    let displaced = exchange(signal, Some(&action(note_address())));
                    let displaced =
                        displaced.context(|| format!("cannot catch {}", name(signal)))?;
                    watchers.displaced.push((signal, displaced));
                }
            }
            Ok(guard)
        }

        pub(crate) fn listener(&self) -> Listener {
            self.0
        }
    }

    impl Listener {
        /// The latest signal, if any has come.
        pub(crate) fn caught(self) -> Option<i32> {
            (CAUGHT.load(SeqCst) != self.caught_before).then(|| LATEST.load(SeqCst))
        }
    }

    impl Drop for SignalGuard {
        fn drop(&mut self) {
            let mut watchers = WATCHERS.lock().unwrap_or_else(PoisonError::into_inner);
            watchers.count -= 1;
            if watchers.count > 0 {
                return;
            }
            for (signal, displaced) in watchers.displaced.drain(..) {
                // An action that the program has set since then stays.
                if exchange(signal, None).is_ok_and(|now| now.sa_sigaction == note_address()) {
                    let _ = exchange(signal, Some(&displaced));
                }
            }
        }
    }

    pub(crate) fn name(signal: i32) -> &'static str {
        match signal {
            SIGINT => "SIGINT",
            SIGTERM => "SIGTERM",
            SIGUSR1 => "SIGUSR1",
            _ => "a signal",
        }
    }

    /// Ends the process as `signal` would have, had it not been caught.
    pub(crate) fn end_process(signal: i32) {
        let _ = exchange(signal, Some(&action(libc::SIG_DFL)));
        // SAFETY: neither call has preconditions. The second is for the first process of a
        // container, on which default actions have no effect.
        unsafe {
            libc::raise(signal);
            libc::_exit(128 + signal);
        }
    }

    /// The signal handler. It may use only atomics and async-signal-safe calls.
    extern "C" fn note(signal: c_int) {
        if signal == SIGINT && is_second_sigint() {
            let _ = exchange(SIGINT, Some(&action(libc::SIG_DFL)));
            // SAFETY: `raise` has no preconditions and is async-signal-safe.
            unsafe { libc::raise(SIGINT) };
        }
        LATEST.store(signal, SeqCst);
        CAUGHT.fetch_add(1, SeqCst);
    }

    fn note_address() -> libc::sighandler_t {
        note as extern "C" fn(c_int) as libc::sighandler_t
    }

    fn is_second_sigint() -> bool {
        // SAFETY: zero is a valid `timespec`, and the call, which is async-signal-safe, fills it.
        let time = unsafe {
            let mut time: libc::timespec = mem::zeroed();
            libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time);
            time
        };
        let now = 1 + time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000;
        let first = FIRST_SIGINT_MILLIS.compare_exchange(0, now, SeqCst, SeqCst);
        first.is_err_and(|first| now > first + ECHO_MILLIS)
    }

    fn action(handler: libc::sighandler_t) -> sigaction {
        // SAFETY: all zeros is a valid `sigaction`, with no flags and an empty mask.
        let mut action: sigaction = unsafe { mem::zeroed() };
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_RESTART;
        action
    }

    /// Sets the action of `signal` if there is a `new` one, and returns the one before.
    fn exchange(signal: c_int, new: Option<&sigaction>) -> io::Result<sigaction> {
        let mut old = action(libc::SIG_DFL);
        // SAFETY: both pointers are valid or null, and the only handlers that are ever set are
        // `note`, the default and one that the process had before.
        let status =
            unsafe { sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &raw mut old) };
        if status == 0 { Ok(old) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(unix))]
mod other {
    use firebox_core::Result;

    /// Catches nothing, so a run that is ended goes on from its last checkpoint.
    #[derive(Debug)]
    pub(crate) struct SignalGuard;

    impl SignalGuard {
        pub(crate) fn start() -> Result<Self> {
            Ok(Self)
        }

        pub(crate) fn listener(&self) -> Listener {
            Listener
        }
    }

    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Listener;

    impl Listener {
        pub(crate) fn caught(self) -> Option<i32> {
            None
        }
    }

    pub(crate) fn end_process(_: i32) {}

    pub(crate) fn name(_: i32) -> &'static str {
        "a signal"
    }
}
