//! The engine's hold on its data: the source, and how far it has been read.

use firebox_core::{Context, Result, warning};
use serde::{Deserialize, Serialize};

use crate::cx::Run;
use crate::engine::Lendable;
use crate::{Data, Position};

pub(crate) struct Feed<'e, T> {
    data: Option<Data<'e, T>>,
    /// Takes the place of `data` when that is next opened.
    successor: Option<Data<'e, T>>,
    cursor: Cursor,
}

/// Stored in snapshots: fields may be added with a default, but never changed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    is_open: bool,
    /// Passes begun, the open one included.
    passes: u64,
    offset: u64,
    taken: u64,
    pub(crate) was_switched: bool,
}

impl<T> Default for Feed<'_, T> {
    fn default() -> Self {
        Self { data: None, successor: None, cursor: Cursor::default() }
    }
}

impl<'e, T> Feed<'e, T> {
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
        self.cursor
    }

    pub(crate) fn identity(&self) -> String {
        self.data.as_ref().map_or_else(|| "none".into(), Data::identity)
    }

    #[inline]
    pub(crate) fn batch_size(&self) -> Option<usize> {
        self.data.as_ref()?.source.batch_size()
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
        self.successor = None;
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
        let passes = self.cursor.passes + 1;
        self.open(Cursor { is_open: true, passes, offset: 0, ..self.cursor }, first)
    }

    pub(crate) fn seek(&mut self, cursor: Cursor, first: Position) -> Result<()> {
        if cursor.was_switched {
            warning!("a handler had switched the data; the run goes on with the data given now");
        }
        self.open(cursor, first)
    }

    fn open(&mut self, cursor: Cursor, first: Position) -> Result<()> {
        self.cursor = cursor;
        let Some(data) = self.data.as_mut().filter(|_| cursor.is_open) else { return Ok(()) };
        let Cursor { passes, offset, taken, .. } = cursor;
        let position = Position { pass: passes.saturating_sub(1), offset, taken, ..first };
        data.source.open(&position).context(|| "cannot open the data")
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Result<Option<T>> {
        let Some(data) = &mut self.data else { return Ok(None) };
        let batch = data.source.next();
        // A batch that failed is used up too, so that a run which recovers gets past it.
        if !matches!(batch, Ok(None)) {
            self.cursor.offset += 1;
            self.cursor.taken += 1;
        }
        batch
    }

    /// Carries out what the step or a handler has asked for through its `Cx`.
    #[inline]
    pub(crate) fn apply_changes<B, U, O>(
        &mut self,
        lent: &mut Lendable<B, U, T, O>,
        in_lockstep: bool,
    ) -> Result<()> {
        if let Some(batch) = lent.run.new_batch.take() {
            lent.batch = Some(batch);
        }
        if lent.run.new_data.is_some() || lent.run.data_to_reopen.is_some() {
            self.switch(&mut lent.run, in_lockstep)?;
        }
        Ok(())
    }

    #[cold]
    fn switch<B>(&mut self, run: &mut Run<B, T>, in_lockstep: bool) -> Result<()> {
        if let Some(data) = run.new_data.take() {
            self.successor = Some(data);
            self.open_next_pass(run.first_position(in_lockstep))?;
            run.state.data = self.identity();
        }
        if let Some(data) = run.data_to_reopen.take() {
            // A snapshot cannot hold the successor, so a resume must warn from here on.
            self.cursor.was_switched = true;
            self.successor = Some(data);
        }
        Ok(())
    }
}

impl<B, T> Run<B, T> {
    pub(crate) fn first_position(&self, in_lockstep: bool) -> Position {
        let (rank, world_size) = (self.communicator.rank(), self.communicator.size());
        Position { seed: self.state.seed, rank, world_size, in_lockstep, ..Position::default() }
    }
}
