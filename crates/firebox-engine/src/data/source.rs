use firebox_core::internal::probe::Samples;
use firebox_core::{Persist, Result};

/// A cursor over batches that can be opened at any position.
///
/// Implement it for data that can seek. Collections and iterators need no implementation: see
/// [`Data`](crate::Data).
///
/// ```
/// use firebox_core::{Host, Result};
/// use firebox_engine::{Engine, Limit, Position, Source};
///
/// struct Countdown(u64);
///
/// impl Source<u64> for Countdown {
///     fn open(&mut self, position: &Position) -> Result<()> {
///         self.0 = 10u64.saturating_sub(position.offset);
///         Ok(())
///     }
///
///     fn next(&mut self) -> Result<Option<u64>> {
///         Ok(self.0.checked_sub(1).inspect(|&next| self.0 = next))
///     }
/// }
///
/// let mut engine = Engine::new(Host::new(), (), |_, &batch: &u64| Ok(batch));
/// engine.run(Countdown(0), Limit::iterations(13))?;
/// assert_eq!(engine.output(), Some(&7));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[allow(clippy::len_without_is_empty, reason = "the length depends on the rank and may be unknown")]
pub trait Source<T> {
    /// Moves to `position`. For a resume to be exact, the batches that follow must depend on
    /// nothing else but the source's [state](Self::state).
    fn open(&mut self, position: &Position) -> Result<()>;

    /// The next batch, or `None` at the end of the pass.
    fn next(&mut self) -> Result<Option<T>>;

    /// The batches in a pass for the rank of `position`, if that is known.
    fn len(&self, position: &Position) -> Option<u64> {
        let _ = position;
        None
    }

    /// How many samples the latest batch has, if that is known. Gradients are weighted by it, and 0
    /// marks a [filler](crate::Cx::is_filler).
    fn batch_size(&self) -> Option<usize> {
        None
    }

    /// Which samples the latest batch has, for a journal.
    #[doc(hidden)]
    fn samples(&self) -> Option<Samples> {
        None
    }

    /// Describes the data and whatever decides its order, such as "500 items in batches of 32". A
    /// checkpoint is refused for a source that describes itself otherwise.
    fn identity(&self) -> String {
        "a custom source".into()
    }

    /// Like [`identity`](Self::identity), but leaves out the order and the batch size. If this text
    /// changes for a validation's data, a resumed run forgets its best value on that data.
    fn describe_items(&self) -> String {
        self.identity()
    }

    /// What a checkpoint keeps of this source besides its position, such as an offset in a file. A
    /// resume loads it, and then [opens](Self::open) the source at the saved position.
    fn state(&mut self) -> Option<&mut dyn Persist> {
        None
    }

    /// Whether each rank gets a share of the same batches, however many ranks there are. Only then
    /// can a run resume on another number of them.
    fn deals_shares(&self) -> bool {
        false
    }

    /// Releases threads and files at the end of a run. The source may be opened again.
    fn close(&mut self) {}
}

/// Where a [`Source`] is opened, and for whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The run's seed.
    pub seed: u64,
    /// How many passes over the data came before this one.
    pub pass: u64,
    /// How many batches of this pass are already used.
    pub offset: u64,
    /// How many batches are already used in all passes, for data that cannot start again.
    pub taken: u64,
    /// This process's rank.
    pub rank: usize,
    /// The number of ranks.
    pub world_size: usize,
    /// Whether all ranks need the same number of batches, as in training.
    pub in_lockstep: bool,
}

/// The first batch of the first pass, for a lone process and seed 0.
impl Default for Position {
    fn default() -> Self {
        Self { seed: 0, pass: 0, offset: 0, taken: 0, rank: 0, world_size: 1, in_lockstep: false }
    }
}
