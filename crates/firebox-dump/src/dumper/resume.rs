//! What a checkpoint keeps of a dumper.

use std::path;

use firebox_core::{Backend, Persist, Record, Result};
use serde::{Deserialize, Serialize};

use super::folder::Earlier;
use super::{Active, Dumper, State};
use crate::label::Tags;

const KEY: &str = "position";

#[derive(Serialize, Deserialize)]
struct Position {
    step: u64,
    context: Tags,
    dir: String,
    /// `None` if the folder had not been claimed.
    last_index: Option<u64>,
}

/// Saves the step and the context. A dumper that loads them and writes to the same folder keeps
/// the dumps from before the save, and deletes those after it, which the run is about to repeat.
impl<B: Backend> Persist for Dumper<B> {
    fn save(&self) -> Result<Record> {
        let position = self.0.as_ref().map(|active| {
            let State { step, ref context, last_index, .. } = *active.state();
            Position { step, context: context.clone(), dir: active.full_dir(), last_index }
        });
        Record::new().with(KEY, &position)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        if let (Some(active), Some(position)) = (&self.0, record.get::<Option<Position>>(KEY)?) {
            let Position { step, context, dir, last_index } = position;
            let own = last_index.filter(|_| dir == active.full_dir());
            let resumed = own.map(|index| Earlier::KeepUpTo(step, index));
            *active.state() = State { step, context, last_index: None, resumed };
        }
        Ok(())
    }
}

impl<B> Active<B> {
    fn full_dir(&self) -> String {
        let dir = &self.config.dir;
        path::absolute(dir).as_ref().unwrap_or(dir).display().to_string()
    }
}
