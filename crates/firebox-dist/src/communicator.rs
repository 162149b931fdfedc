//! The handle on a job's ranks: how it runs a collective, and how it fails.
//!
//! A collective is one or more exchanges over the transport. Each message carries a `Stamp` with
//! the collective's name, label and number, which the receiver compares with its own. The first
//! failure is stored and sent to the other ranks, and every later collective returns it.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{env, fmt};

use firebox_core::internal::scope;
use firebox_core::{Context, Error, Result, bail, ensure};

use crate::pool::Pool;
use crate::stamp::Stamp;
use crate::transport::{Lone, lock};
use crate::{Transport, World, calls};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const TIMEOUT_VARIABLE: &str = "FIREBOX_TIMEOUT_SECS";

/// One rank's end of the collectives. Clones are cheap and stand for the same rank.
///
/// All ranks must call the same collectives with the same labels in the same order. If they do
/// not, or if a rank fails, finishes early or keeps the others waiting past the
/// [timeout](Self::timeout), the collective returns an error that names the rank, and so does every
/// later one.
///
/// ```
/// use firebox_dist::Communicator;
///
/// let sums = Communicator::run_threads(3, |communicator| {
///     let mut values = [communicator.rank() as f32, 1.0];
///     communicator.all_reduce_sum("values", &mut values)?;
///     Ok(values)
/// })?;
/// assert_eq!(sums, [[3.0, 3.0]; 3]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Communicator {
    link: Arc<Link>,
    timeout: Duration,
}

struct Link {
    transport: Box<dyn Transport>,
    /// Held through each collective, so that clones take turns.
    turn: Mutex<Turn>,
    failure: OnceLock<String>,
}

#[derive(Default)]
struct Turn {
    /// How many collectives have begun.
    sequence: u64,
    pool: Pool,
}

impl Communicator {
    /// Rank 0 of 1, whatever the environment says. Its collectives cost next to nothing.
    pub fn lone() -> Self {
        Self::over(Lone, DEFAULT_TIMEOUT)
    }

    /// A rank that talks through a transport of your own.
    ///
    /// # Errors
    ///
    /// If the transport's rank is not below its size, or `FIREBOX_TIMEOUT_SECS` is malformed.
    pub fn new(transport: impl Transport) -> Result<Self> {
        World::new(transport.rank(), transport.size())?;
        Ok(Self::over(transport, timeout_from_env()?))
    }

    pub(crate) fn over(transport: impl Transport, timeout: Duration) -> Self {
        let transport = Box::new(transport);
        let link = Link { transport, turn: Mutex::default(), failure: OnceLock::new() };
        Self { link: Arc::new(link), timeout }
    }

    /// Sets the [timeout](Self::timeout) of this handle and of clones made from it.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The longest that this rank waits for another: `FIREBOX_TIMEOUT_SECS`, or ten minutes.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// This rank, from 0.
    pub fn rank(&self) -> usize {
        self.link.transport.rank()
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.link.transport.size()
    }

    /// Says that this rank cannot go on, so that the others stop waiting for it and get `reason`
    /// in their errors. Only the first failure counts. A lone process has nobody to tell, and its
    /// collectives go on working.
    pub fn fail(&self, reason: &str) {
        if self.size() > 1 {
            self.end_job(format!("rank {} failed: {reason}", self.rank()));
        }
    }

    fn end_job(&self, cause: String) {
        if self.link.failure.set(cause.clone()).is_ok() {
            self.link.transport.fail(&cause);
        }
    }

    /// Runs `body` as the next collective. `name` holds all that the ranks must agree on besides
    /// the label.
    pub(crate) fn collective<T>(
        &self,
        name: impl fmt::Display,
        label: &str,
        body: impl FnOnce(&mut Call<'_>) -> Result<T>,
    ) -> Result<T> {
        let _scope = scope::enter(scope::COLLECTIVE);
        let run = || {
            ensure!(!calls::is_apart(), "the other ranks skip this code, so they would never join");
            let Turn { sequence, pool } = &mut *lock(&self.link.turn);
            if let Some(cause) = self.link.failure.get() {
                bail!("{cause}");
            }
            *sequence += 1;
            let stamp = Stamp::new(&name, label, *sequence);
            body(&mut Call { communicator: self, stamp, pool })
                .inspect_err(|cause| self.end_job(cause.to_string()))
        };
        run().context(|| format!("rank {} cannot finish {name} {label:?}", self.rank()))
    }
}

impl Default for Communicator {
    fn default() -> Self {
        Self::lone()
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .field("timeout", &self.timeout)
            .finish()
    }
}

/// A collective in progress.
pub(crate) struct Call<'a> {
    communicator: &'a Communicator,
    stamp: Stamp,
    pool: &'a mut Pool,
}

impl Call<'_> {
    /// Sends `payload_for(r)` to each rank `r`, and returns what each sent here.
    pub(crate) fn exchange<'p>(
        &mut self,
        payload_for: impl Fn(usize) -> &'p [u8],
    ) -> Result<Vec<Vec<u8>>> {
        let Communicator { link, timeout } = self.communicator;
        let size = link.transport.size();
        let outgoing =
            (0..size).map(|rank| self.stamp.seal(payload_for(rank), self.pool)).collect();
        let incoming = link.transport.exchange(outgoing, *timeout)?;
        let count = incoming.len();
        ensure!(count == size, "the transport gave {count} messages for {size} ranks");
        self.stamp.open(incoming)
    }

    /// Takes back a message that has been read, to send the next one in.
    pub(crate) fn recycle(&mut self, message: Vec<u8>) {
        self.pool.put(message);
    }
}

pub(crate) fn timeout_from_env() -> Result<Duration> {
    let Some(text) = env::var_os(TIMEOUT_VARIABLE) else { return Ok(DEFAULT_TIMEOUT) };
    let seconds = text.to_str().and_then(|text| text.parse().ok());
    let timeout = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    timeout.filter(|timeout| !timeout.is_zero()).ok_or_else(|| {
        Error::new(format!("{TIMEOUT_VARIABLE} is {text:?}, but must be a positive number"))
    })
}
