//! What a checkpoint keeps of a dumper.

use firebox_core::{Backend, Persist, Record, Result};
use serde::{Deserialize, Serialize};

use super::mark::Mark;
use super::{Active, Dumper, State};
use crate::label::Tags;

const KEY: &str = "position";

#[derive(Serialize, Deserialize)]
struct Position {
    step: u64,
    context: Tags,
    /// `None` before the first dump.
    last_index: Option<u64>,
    /// `None` if the folder had not been claimed.
    mark: Option<Mark>,
}

/// Saves the step and the context. A dumper that loads them and writes to the same folder, even if
/// that was moved or copied, keeps the dumps from before the save. It deletes those after it, which
/// the run is about to repeat. Saving returns once the dumps so far would outlast a power cut.
impl<B: Backend> Persist for Dumper<B> {
    fn save(&self) -> Result<Record> {
        Record::new().with(KEY, &self.writing().map(Active::position).transpose()?)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        if let (Some(active), Some(position)) = (&self.0, record.get::<Option<Position>>(KEY)?) {
            let Position { step, context, last_index, mark } = position;
            let (mut state, last_index) = (active.state(), last_index.unwrap_or(0));
            (state.step, state.context, state.last_index) = (step, context, last_index);
            state.claim.load(mark, step, last_index);
        }
        Ok(())
    }

    /// A rank that was there before goes on from its own position, and a new one from rank 0's.
    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        records.get(rank).or(records.first()).map_or(Ok(()), |record| self.load(record))
    }
}

impl<B: Backend> Active<B> {
    fn position(&self) -> Result<Position> {
        let mut state = self.state();
        // Dumps past the loaded position must be gone before a later position covers them.
        if state.claim.has_to_rewind(&self.config) {
            state.claim.prepare(&self.config)?;
        }
        state.unsynced.sync()?;
        let State { step, ref context, last_index, ref claim, .. } = *state;
        let last_index = (last_index > 0).then_some(last_index);
        Ok(Position { step, context: context.clone(), last_index, mark: claim.mark })
    }
}
