//! What passes from one stage to the next.

use std::sync::Arc;

use firebox_core::{Error, Result, ensure};

use super::cursor::Cursor;
use super::files::shard::Shard;
use super::run::Run;

/// An open stage. It is not asked again after an end or an error.
pub(crate) trait Stage<T>: Send {
    fn next(&mut self) -> Result<Next<T>>;
}

pub(crate) type Input<T> = Box<dyn Stage<T>>;
/// Opens a stage, and those before it, at a cursor.
pub(crate) type Open<T> = Arc<dyn Fn(&Cursor, Opening<'_>) -> Result<Input<T>> + Send + Sync>;

/// What a stage is told by the stages after it when it is opened.
#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    pub(crate) run: &'a Arc<Run>,
    /// The index, among all corpora of the stream, of the first that feeds this stage.
    pub(crate) first_source: usize,
    pub(crate) repeats: bool,
}

pub(crate) enum Next<T> {
    Item(T, Tag),
    End(Cursor),
}

/// What travels with an item.
pub(crate) struct Tag {
    /// Where the stream goes on after the item.
    pub(crate) after: Cursor,
    /// The record that it comes from, or the last of several.
    pub(crate) origin: Origin,
    /// For a packed sequence, the records before `origin`.
    pub(crate) earlier_origins: Vec<Origin>,
    /// About its bytes, which bound how much is read ahead.
    pub(crate) size: usize,
    /// How many of its tokens come from which corpus. Empty if it has not been tokenized.
    pub(crate) tokens: Vec<(usize, usize)>,
}

#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) source: usize,
    pub(crate) shard: Arc<Shard>,
    pub(crate) line: u64,
    /// A hash of the record's values.
    pub(crate) key: u64,
}

/// The error for a cursor of other stages. Only a damaged checkpoint has one, since the stages are
/// part of a stream's identity.
pub(crate) fn misfit() -> Error {
    Error::new("the saved position does not fit the stages of this stream")
}

/// Ends with an error a stage that discards every item of an endless input, which would else hang.
#[derive(Default)]
pub(crate) struct StallGuard {
    /// The passes that were complete at the first of the latest run of discarded items.
    since: Option<u64>,
}

impl StallGuard {
    /// Notes whether an item was of use. Fails once a whole pass has had none.
    pub(crate) fn note(&mut self, is_of_use: bool, tag: &Tag, stage: &str) -> Result<()> {
        if is_of_use {
            self.since = None;
            return Ok(());
        }
        let passes = tag.after.passes();
        let since = *self.since.get_or_insert(passes);
        ensure!(
            passes < since + 2,
            "{stage} in a whole pass over the data, which includes {}",
            tag.origin.shard
        );
        Ok(())
    }
}
