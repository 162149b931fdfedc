//! The engine's data: the source, and how far it has been read.
//!
//! A `Cursor` counts the passes and the reads, and a snapshot stores it. A resume opens the source
//! at the cursor's position. If the source cannot seek, `skip` reads past the batches already used.

use firebox_core::internal::probe::Samples;
use firebox_core::{Context, Persist, Result, warning};
use serde::{Deserialize, Serialize};

use super::input::Opening;
use super::skip::{skip_used, skip_used_or_failed};
use crate::{Data, Position};

pub(crate) struct DataReader<'e, T> {
    data: Option<Data<'e, T>>,
    /// Takes the place of `data` when that is next opened.
    successor: Option<Data<'e, T>>,
    cursor: Cursor,
    /// The next batch, if skipping has read it.
    read_ahead: Option<T>,
}

/// Stored in snapshots: fields may be added with a default, but never changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    is_open: bool,
    /// Passes begun, the open one included.
    passes: u64,
    /// Reads in this pass, the failed ones included.
    offset: u64,
    /// Reads in all passes.
    taken: u64,
    /// Whether a handler has replaced the data, or has asked to for the next pass.
    pub(crate) was_switched: bool,
    /// For each read of this pass that failed, the good ones before it. Format 1 lacks this.
    #[serde(default)]
    failures: Option<Vec<u64>>,
}

impl<T> Default for DataReader<'_, T> {
    fn default() -> Self {
        Self { data: None, successor: None, cursor: Cursor::default(), read_ahead: None }
    }
}

impl<'e, T> DataReader<'e, T> {
    pub(crate) fn data(&self) -> Option<&Data<'e, T>> {
        self.data.as_ref()
    }

    pub(crate) fn has_data(&self) -> bool {
        self.data.is_some()
    }

    #[inline]
    pub(crate) fn is_dataless(&self) -> bool {
        self.data.as_ref().is_none_or(|data| data.is_none)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.cursor.is_open
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }

    pub(crate) fn identity(&self) -> String {
        self.data.as_ref().map_or_else(|| "none".into(), Data::identity)
    }

    #[inline]
    pub(crate) fn batch_size(&self) -> Option<usize> {
        self.data.as_ref()?.source.batch_size()
    }

    pub(crate) fn samples(&self) -> Option<Samples> {
        self.data.as_ref()?.source.samples()
    }

    pub(crate) fn source_state(&mut self) -> Option<&mut dyn Persist> {
        self.data.as_mut()?.source.state()
    }

    pub(crate) fn deals_shares(&self) -> bool {
        self.data.as_ref().is_none_or(|data| data.is_none || data.source.deals_shares())
    }

    /// Takes new data. The count of passes goes on, so that a longer run meets new orders.
    pub(crate) fn install(&mut self, data: Data<'e, T>) {
        self.close();
        self.data = Some(data);
        self.cursor = Cursor { passes: self.cursor.passes, ..Cursor::default() };
    }

    pub(crate) fn rewind(&mut self) {
        self.close();
        self.cursor = Cursor::default();
    }

    pub(crate) fn close(&mut self) {
        (self.successor, self.read_ahead) = (None, None);
        if let Some(data) = self.data.as_mut().filter(|_| self.cursor.is_open) {
            data.source.close();
        }
        self.cursor.is_open = false;
    }

    pub(crate) fn open_next_pass(&mut self, first: Position) -> Result<()> {
        if let Some(successor) = self.successor.take() {
            self.install(successor);
            self.cursor.was_switched = true;
        }
        let (passes, failures) = (self.cursor.passes + 1, Some(Vec::new()));
        self.open(Cursor { is_open: true, passes, offset: 0, failures, ..self.cursor }, first)
    }

    /// Opens the data at a saved `cursor`. `has_recovered` says whether the saved run got past any
    /// error.
    pub(crate) fn seek(
        &mut self,
        cursor: Cursor,
        first: Position,
        has_recovered: bool,
    ) -> Result<()> {
        if cursor.was_switched {
            warning!("a handler had switched the data; the run goes on with the data given now");
        }
        self.open(cursor, first)?;
        let Cursor { is_open, offset, failures, .. } = &mut self.cursor;
        let data = self
            .data
            .as_mut()
            .filter(|data| *is_open && data.opening == Opening::AtStart && !data.is_none);
        let Some(Data { source, .. }) = data else { return Ok(()) };
        if failures.is_none() && has_recovered {
            *failures = Some(skip_used_or_failed(&mut **source, *offset)?);
        } else {
            self.read_ahead = skip_used(&mut **source, *offset, failures.get_or_insert_default())?;
        }
        Ok(())
    }

    fn open(&mut self, cursor: Cursor, first: Position) -> Result<()> {
        let Cursor { is_open, passes, offset, taken, .. } = cursor;
        (self.cursor, self.read_ahead) = (cursor, None);
        let Some(data) = self.data.as_mut().filter(|_| is_open) else { return Ok(()) };
        let position = Position { pass: passes.saturating_sub(1), offset, taken, ..first };
        data.source.open(&position).context(|| "cannot open the data")
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Result<Option<T>> {
        let Some(data) = &mut self.data else { return Ok(None) };
        let batch = self.read_ahead.take().map_or_else(|| data.source.next(), |b| Ok(Some(b)));
        let Cursor { offset, taken, failures, .. } = &mut self.cursor;
        if let (Err(_), Some(failures)) = (&batch, failures) {
            failures.push(*offset - failures.len() as u64);
        }
        // A batch that failed is used up too, so that a run which recovers gets past it.
        if !matches!(batch, Ok(None)) {
            *offset += 1;
            *taken += 1;
        }
        batch
    }

    /// Goes on with the first batch of `data`.
    pub(crate) fn switch_now(&mut self, data: Data<'e, T>, first: Position) -> Result<()> {
        self.successor = Some(data);
        self.open_next_pass(first)
    }

    /// Takes `data` when the next pass is opened.
    pub(crate) fn switch_at_next_pass(&mut self, data: Data<'e, T>) {
        // A snapshot cannot hold the successor, so a resume must warn from here on.
        self.cursor.was_switched = true;
        self.successor = Some(data);
    }
}
