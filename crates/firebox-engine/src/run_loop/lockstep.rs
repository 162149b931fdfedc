//! What keeps several ranks in step. For a lone engine all of it does nothing.
//!
//! Before the first event the ranks compare their plans. At each boundary they exchange their
//! requests, so that all stop, pause or save at the same iteration.

use firebox_core::{Backend, Record, Result, ensure, warning};
use firebox_dist::Communicator;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::state::limit::Bound;
use crate::state::requests::Requests;

/// What one rank tells the others at a check: where it is, and what it has been asked to do.
#[derive(Serialize, Deserialize)]
struct Vote {
    point: (u64, u64),
    requests: Requests,
    /// `Requests` does not serialise these two, since a snapshot must not keep them.
    interrupt: bool,
    snapshot: bool,
}

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    /// Refuses ranks that have set out on different runs. With another seed, say, a rank would
    /// shuffle in another order, and its slices would no longer fit those of the others.
    pub(crate) fn compare_plans(&self) -> Result<()> {
        if !self.settings.in_lockstep {
            return Ok(());
        }
        let state = self.state();
        let plan = [
            format!("has the seed {}", state.seed),
            format!("starts from {}", state.point()),
            match state.epoch_length {
                Some(length) => format!("has epochs of {length} iterations"),
                None => "has epochs of unknown length".into(),
            },
            match state.bound {
                Some(Bound::Epochs(limit)) => format!("runs for {limit} epochs"),
                Some(Bound::Iterations(limit)) => format!("runs for {limit} iterations"),
                Some(Bound::Updates(limit)) => format!("runs for {limit} updates"),
                None => "has no limit".into(),
            },
        ];
        let communicator = &self.parts.run.communicator;
        let all = all_gather(communicator, "the start of a run", &(plan, self.reader.identity()))?;
        let Some((first_plan, first_data)) = all.first() else { return Ok(()) };
        for (rank, (plan, data)) in all.iter().enumerate() {
            for (first, other) in first_plan.iter().zip(plan) {
                ensure!(
                    first == other,
                    "the ranks must start the same run, but rank 0 {first} and rank {rank} {other}"
                );
            }
            // This is no error, because data other than a loader is each rank's own.
            if data != first_data && rank == communicator.rank() {
                warning!("rank 0 runs on {first_data}, but rank {rank} on {data}");
            }
        }
        Ok(())
    }

    /// Gives every rank the requests of all ranks. Where they differ in detail, the lowest rank
    /// wins.
    pub(crate) fn agree(&mut self) -> Result<()> {
        if !self.settings.in_lockstep {
            return Ok(());
        }
        let point = (self.state().epoch, self.state().iteration);
        let requests = std::mem::take(&mut self.parts.run.requests);
        let Requests { interrupt, snapshot, .. } = requests;
        let (own, run) = (Vote { point, requests, interrupt, snapshot }, &mut self.parts.run);
        let votes = all_gather(&run.communicator, "requests", &own)?;
        for (rank, vote) in votes.into_iter().enumerate() {
            let (epoch, iteration) = vote.point;
            ensure!(
                vote.point == point,
                "rank {rank} is at epoch {epoch}, iteration {iteration} while this rank is at {}: \
                 every rank needs the same number of batches",
                run.state.point()
            );
            let agreed = &mut run.requests;
            match (&mut agreed.terminate, vote.requests.terminate) {
                (Some(first), Some(other)) => first.absorb(other),
                (first, other) => *first = first.take().or(other),
            }
            agreed.terminate_epoch = agreed.terminate_epoch.or(vote.requests.terminate_epoch);
            agreed.interrupt |= vote.interrupt;
            agreed.snapshot |= vote.snapshot;
        }
        Ok(())
    }

    /// Fails, saying which rank is where, unless all of them have come to `place`.
    pub(crate) fn meet(&self, place: &str) -> Result<()> {
        if self.settings.in_lockstep { self.parts.run.communicator.barrier(place) } else { Ok(()) }
    }
}

/// Gives every rank the values of all, in rank order.
pub fn all_gather<V>(communicator: &Communicator, label: &str, own: &V) -> Result<Vec<V>>
where
    V: Serialize + DeserializeOwned,
{
    let all = communicator.all_gather(label, &Record::new().with(label, own)?.to_bytes()?)?;
    all.iter().map(|bytes| Record::from_bytes(bytes)?.get(label)).collect()
}
