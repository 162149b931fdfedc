//! One folder of logs, in any of the formats. Each reader takes only what is new in its file.

mod events;
mod hyperparams;
mod proto;
mod rows;
mod tail;

use std::path::{Path, PathBuf};

use firebox_core::internal::status::Status;

use self::events::Events;
pub(crate) use self::events::is_event_file;
pub(crate) use self::hyperparams::Hyperparams;
use self::rows::Rows;
pub(crate) use self::rows::{CSV, JSON_LINES};
use crate::series::Curves;

#[derive(Debug)]
pub(crate) struct LogFolder {
    pub(crate) path: PathBuf,
    tables: [Rows; 2],
    events: Events,
    hyperparams: Hyperparams,
    /// What the latest refresh found wrong with the file of hyper-parameters.
    faults: Vec<String>,
}

impl LogFolder {
    pub(crate) fn new(path: &Path) -> Self {
        let tables = [CSV, JSON_LINES].map(|name| Rows::new(path.join(name)));
        let (events, hyperparams, faults) = Default::default();
        Self { path: path.into(), tables, events, hyperparams, faults }
    }

    pub(crate) fn refresh(&mut self) {
        self.tables.iter_mut().for_each(Rows::refresh);
        self.events.refresh(&self.path);
        self.faults.clear();
        let from_file =
            hyperparams::read(&self.path).inspect_err(|error| self.faults.push(error.to_string()));
        self.hyperparams =
            from_file.ok().flatten().unwrap_or_else(|| self.events.hyperparams.clone());
    }

    /// The curves of each format. Event files come last, since they keep only `f32`.
    pub(crate) fn curves(&self) -> [&Curves; 3] {
        [&self.tables[0].curves, &self.tables[1].curves, &self.events.curves]
    }

    pub(crate) fn hyperparams(&self) -> &Hyperparams {
        &self.hyperparams
    }

    /// How the run ended, if its event files say so.
    pub(crate) fn ending(&self) -> Option<Status> {
        self.events.ending
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = &String> {
        self.tables
            .iter()
            .flat_map(|table| &table.fault)
            .chain(self.events.faults())
            .chain(&self.faults)
    }
}
