use firebox_core::{Context, Record, Result, bail, ensure};

use crate::Summary;

/// The child of a rank's record that holds the user's state.
pub const USER: &str = "user";

/// Keeps a stored tree well within the nesting that its decoder accepts.
const MAX_DEPTH: usize = 64;

/// The content of a checkpoint: a summary, and a tree of state for each rank.
///
/// The child `user` of rank 0's tree supplies the checkpoint's weights file. The tensors may be
/// late: still on a device, or in the checkpoint's files.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    summary: Summary,
    ranks: Vec<Record>,
}

impl Snapshot {
    /// Joins the states of all ranks, given in rank order.
    ///
    /// A record marked [`shared`](Record::shared) is taken from rank 0, whatever the other ranks
    /// hold in it. Fails if rank 0 lacks it.
    pub fn new(mut summary: Summary, ranks: Vec<Record>) -> Result<Self> {
        let Some(first) = ranks.first() else {
            bail!("a checkpoint needs the state of at least one rank");
        };
        let others = ranks.iter().enumerate().skip(1).map(|(rank, record)| {
            with_shared_from(Some(first), record).context(|| format!("the state of rank {rank}"))
        });
        let others: Vec<_> = others.collect::<Result<_>>()?;
        summary.score.take_if(|score| score.value.is_nan());
        Ok(Self { summary, ranks: ranks.into_iter().take(1).chain(others).collect() })
    }

    /// `record` with its shared records emptied: all that a rank other than 0 has to send.
    pub fn without_shared(record: &Record) -> Record {
        if record.is_shared() {
            return Record::new().shared();
        }
        let children = record.children().iter();
        children.fold(without_children(record), |own, (name, child)| {
            own.with_child(name, Self::without_shared(child))
        })
    }

    /// Where the run stood.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The whole state of each rank. There is at least one.
    pub fn ranks(&self) -> &[Record] {
        &self.ranks
    }

    /// The record of rank 0, and those of the others without what they share with it. Fails unless
    /// the state can be stored. This builds any late records, so call it on the writer's thread.
    pub(crate) fn stored_parts(&self) -> Result<(&Record, Vec<Record>)> {
        self.ranks.iter().try_for_each(|record| check_storable(record, MAX_DEPTH))?;
        Ok((&self.ranks[0], self.ranks[1..].iter().map(Self::without_shared).collect()))
    }

    pub(crate) fn into_ranks(self) -> Vec<Record> {
        self.ranks
    }
}

fn check_storable(record: &Record, depth: usize) -> Result<()> {
    record.children().keys().try_for_each(|name| {
        ensure!(depth > 0, "the state is nested more than {MAX_DEPTH} records deep");
        check_storable(record.child(name)?, depth - 1)
    })
}

fn with_shared_from(first: Option<&Record>, record: &Record) -> Result<Record> {
    if record.is_shared() {
        let Some(first) = first else {
            bail!("it is marked as the same on every rank, but rank 0 does not have it");
        };
        return Ok(first.clone().shared());
    }
    record.children().iter().try_fold(without_children(record), |whole, (name, child)| {
        let first = first.and_then(|first| first.children().get(name));
        Ok(whole.with_child(name, with_shared_from(first, child).context(|| format!("`{name}`"))?))
    })
}

fn without_children(record: &Record) -> Record {
    let mut tensors = record.role().into_iter().fold(Record::new(), Record::with_role);
    for (name, tensor) in record.tensors() {
        tensors = tensors.with_tensor(name, tensor.clone());
        tensors = record
            .role_of(name)
            .into_iter()
            .fold(tensors, |all, role| all.with_role_of(name, role));
    }
    let values = record.cbor_values().iter();
    values.fold(tensors, |copy, (name, cbor)| copy.with_cbor(name, cbor.clone()))
}
