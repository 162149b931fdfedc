//! A collection in a checkpoint.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use firebox_core::{Context, Persist, Record, Result, ensure, warning};

use super::Loggers;
use super::known_hyperparams::KnownHyperparams;
use super::shared::Phase;
use crate::hyperparams::free_name;
use crate::{Hyperparams, Member, Status};

const FORMAT: u32 = 1;
const HYPERPARAMS: &str = "hyperparams";

/// How long saving waits for loggers that cannot rewind.
const GRACE: Duration = Duration::from_millis(250);

/// Saving claims the folders and runs. Every record so far is then either durable or part of the
/// saved state, and no server is waited for.
///
/// Loading changes no log. What was written after the save is dropped when the collection is next
/// logged to, opened, flushed or finalized, unless another run has written to the same files since.
/// Loggers are matched by [kind](crate::Logger::kind), so a resumed run may add or leave out some.
impl Persist for Loggers {
    fn save(&self) -> Result<Record> {
        let record = Record::new().with("format", &FORMAT)?;
        let Some(mut state) = self.shared.on_rank_zero()? else { return Ok(record) };
        if state.phase == Phase::Fresh {
            self.shared.open(&mut state);
        }
        let is_finished = match state.phase {
            Phase::Adopted { is_finished } => is_finished,
            phase => {
                phase == Phase::Finalized(Status::Success) && !self.iter().any(Member::is_behind)
            }
        };
        let deadline = Instant::now() + GRACE;
        let mut members = Record::new();
        for (key, member) in self.keyed() {
            members = members.with_child(&key, member.save(deadline)?);
        }
        record
            .with_child("members", members)
            .with("pending", &state.pending)?
            .with(HYPERPARAMS, &state.known_hyperparams)?
            .with("finished", &is_finished)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        check_format(record)?;
        let Some(mut state) = self.shared.on_rank_zero()? else { return Ok(()) };
        // The process that saved may not have taken itself for rank 0.
        let Some(members) = record.children().get("members") else { return Ok(()) };
        let (pending, is_finished) = (record.get("pending")?, record.get("finished")?);
        let mut saved = members.children().clone();
        let known = match record.cbor_values().contains_key(HYPERPARAMS) {
            true => Some(record.get(HYPERPARAMS)?),
            false => logged_hyperparams(members).as_ref().map(KnownHyperparams::from_logged),
        };
        state.known_hyperparams = known.map(KnownHyperparams::loaded).unwrap_or_default();

        let was_open = state.phase == Phase::Open;
        self.iter().for_each(Member::stop);
        (state.phase, state.pending) = (Phase::Adopted { is_finished }, pending);
        for (key, member) in self.keyed() {
            if let Some(record) = saved.remove(&key) {
                let loaded = member.load(&record, state.run.is_fork());
                loaded.context(|| format!("cannot restore the {key} logger"))?;
            }
        }
        for key in saved.keys() {
            warning!("the saved run had a {key} logger, which this one lacks");
        }
        // A run that has begun is still owed its end.
        if was_open {
            self.shared.open(&mut state);
        }
        Ok(())
    }
}

pub(crate) fn check_format(record: &Record) -> Result<()> {
    let format: u32 = record.get("format")?;
    ensure!(format == FORMAT, "the loggers were saved in format {format}, not {FORMAT}");
    Ok(())
}

/// In a checkpoint of firebox 0.1.0, only the loggers that write files know the hyper-parameters.
fn logged_hyperparams(members: &Record) -> Option<Hyperparams> {
    members.children().values().find_map(Member::saved_hyperparams)
}

impl Loggers {
    /// Each member under a name that stays when loggers of other kinds come or go.
    fn keyed(&self) -> impl Iterator<Item = (String, &Member)> {
        let mut taken = BTreeSet::new();
        self.iter().map(move |member| {
            let key = free_name(member.kind(), |key| taken.contains(key));
            taken.insert(key.clone());
            (key, member)
        })
    }
}
