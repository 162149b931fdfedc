//! Ranks as threads of one process.
//!
//! The threads share a `Hub`, which has a queue for each pair of sender and receiver under one
//! lock. In an exchange, a rank posts a message to every rank and waits until it has one from each.
//! The hub also notes who has returned or failed, so that nobody waits for such a rank.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use firebox_core::internal::panic::error_of_panic;
use firebox_core::{Context, Result, bail, ensure};

use crate::communicator::timeout_from_env;
use crate::transport::{has_left, lock, timed_out};
use crate::{Communicator, Launcher, Transport, World};

const MAX_RANKS: usize = 1024;

/// What a main thread usually has: a rank runs code that was written for one.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static OWN: OnceCell<Communicator> = const { OnceCell::new() };
}

pub(crate) fn own_communicator() -> Option<Communicator> {
    OWN.with(|own| own.get().cloned())
}

impl Communicator {
    /// Runs `rank` on `size` threads, each a rank with its own [`World::current`], and returns
    /// their results in rank order. Threads that a rank starts are not ranks.
    ///
    /// The ranks share all that is global. Burn's random generator is, so a run that draws from it
    /// does not repeat unless each step seeds it and draws under one lock. And a thread cannot be
    /// ended from outside: if one is stuck for good, the others fail but this never returns.
    ///
    /// # Errors
    ///
    /// The error or panic of the rank that failed first, once all have returned; or if `size` is
    /// not from 1 to 1024.
    pub fn run_threads<T: Send>(
        size: usize,
        rank: impl Fn(Communicator) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        ensure!((1..=MAX_RANKS).contains(&size), "{size} thread ranks: use 1 to {MAX_RANKS}");
        let timeout = timeout_from_env()?;
        let hub = Arc::new(Hub::new(size));
        let body = &rank;
        let mut results: Vec<Result<T>> = thread::scope(|scope| {
            let spawn = |rank| {
                let end = End { hub: Arc::clone(&hub), rank, size };
                thread::Builder::new()
                    .name(format!("rank {rank}"))
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, move || end.run(timeout, body))
                    .context(|| format!("cannot start rank {rank}"))
                    .inspect_err(|error| hub.fail(rank, &error.to_string()))
            };
            let threads: Vec<_> = (0..size).map(spawn).collect();
            threads.into_iter().map(|thread| thread?.join().map_err(error_of_panic)?).collect()
        });
        if let Some((first, cause)) = lock(&hub.state).failure.take() {
            // The other ranks' errors only echo this one.
            results.swap_remove(first).context(|| format!("on rank {first}"))?;
            bail!("{cause}");
        }
        results.into_iter().collect()
    }
}

/// Where the ranks leave messages for each other.
struct Hub {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// By receiver, then by sender. A sender can be one exchange ahead.
    inboxes: Vec<Vec<VecDeque<Vec<u8>>>>,
    has_left: Vec<bool>,
    /// The first rank to give up, and why.
    failure: Option<(usize, String)>,
}

impl Hub {
    fn new(size: usize) -> Self {
        let inboxes = vec![vec![VecDeque::new(); size]; size];
        let state = State { inboxes, has_left: vec![false; size], failure: None };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn fail(&self, rank: usize, cause: &str) {
        self.update(|state| {
            state.failure.get_or_insert_with(|| (rank, cause.to_owned()));
        });
    }
}

impl State {
    /// The ranks that `receiver` has no message from.
    fn absent(&self, receiver: usize) -> impl Iterator<Item = usize> {
        let inbox = self.inboxes[receiver].iter().enumerate();
        inbox.filter_map(|(sender, messages)| messages.is_empty().then_some(sender))
    }

    fn can_wait(&self, receiver: usize) -> bool {
        self.failure.is_none()
            && self.absent(receiver).next().is_some()
            && !self.absent(receiver).any(|sender| self.has_left[sender])
    }
}

/// One rank's end of the hub.
#[derive(Clone)]
struct End {
    hub: Arc<Hub>,
    rank: usize,
    size: usize,
}

impl End {
    fn run<T>(self, timeout: Duration, body: impl Fn(Communicator) -> Result<T>) -> Result<T> {
        let Self { rank, size, .. } = self;
        let world = World { rank, size, local_rank: Some(rank), launcher: Launcher::Threads };
        let communicator =
            OWN.with(|own| own.get_or_init(|| Communicator::over(self.clone(), timeout)).clone());
        let result = panic::catch_unwind(AssertUnwindSafe(|| world.enter(|| body(communicator))));
        let result = result.map_err(error_of_panic).flatten();
        match &result {
            Ok(_) => self.hub.update(|state| state.has_left[rank] = true),
            Err(error) => self.fail(&format!("rank {rank} failed: {error}")),
        }
        result
    }
}

impl Transport for End {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn exchange(&self, outgoing: Vec<Vec<u8>>, timeout: Duration) -> Result<Vec<Vec<u8>>> {
        self.hub.update(|state| {
            for (inbox, message) in state.inboxes.iter_mut().zip(outgoing) {
                inbox[self.rank].push_back(message);
            }
        });
        let Hub { state, changed } = &*self.hub;
        let (mut state, _) = changed
            .wait_timeout_while(lock(state), timeout, |state| state.can_wait(self.rank))
            .unwrap_or_else(PoisonError::into_inner);

        let absent: Vec<usize> = state.absent(self.rank).collect();
        if absent.is_empty() {
            Ok(state.inboxes[self.rank].iter_mut().filter_map(VecDeque::pop_front).collect())
        } else if let Some((_, cause)) = &state.failure {
            bail!("{cause}")
        } else if let Some(&rank) = absent.iter().find(|&&rank| state.has_left[rank]) {
            Err(has_left(rank))
        } else {
            Err(timed_out(&absent, timeout))
        }
    }

    fn fail(&self, cause: &str) {
        self.hub.fail(self.rank, cause);
    }
}
