//! How trees of records are spread over the three data files of a checkpoint.
//!
//! Users' names appear only as keys inside files, never in a path, so any name is safe.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ciborium::Value;
use firebox_core::{Error, HostTensor, Record, Result, Tensors, bail};
use serde::{Deserialize, Serialize};

use crate::snapshot::Snapshot;
use crate::tensor_file::RESERVED_NAME;

const USER: &str = "user";
const MODEL: &str = "model";

/// The contents of the data files.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) weights: Tensors<HostTensor>,
    pub(crate) other_tensors: Tensors<HostTensor>,
    ranks: Vec<Node>,
}

/// A record whose tensors are in the other files.
#[derive(Serialize, Deserialize)]
struct Node {
    shared: bool,
    /// Byte strings, each of which holds CBOR.
    values: BTreeMap<String, Value>,
    tensors: BTreeMap<String, Place>,
    children: BTreeMap<String, Node>,
}

/// A tensor's file, and its key there.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    Weights(String),
    State(String),
}

/// Where a record lies, which decides whether its tensors are weights.
#[derive(Clone, Copy, PartialEq)]
enum Region {
    /// Not in rank 0's user state.
    Outside,
    /// In the user's state, and in no model or learner.
    Open,
    /// Below a model or beside one, where gradients and optimizer state lie.
    Beside,
}

impl Parts {
    pub(crate) fn split(snapshot: &Snapshot) -> Self {
        let mut parts = Self::default();
        for (rank, record) in snapshot.ranks().iter().enumerate() {
            let own_part = (rank > 0).then(|| Snapshot::without_shared(record));
            let node = parts.add(own_part.as_ref().unwrap_or(record), rank, &[], Region::Outside);
            parts.ranks.push(node);
        }
        parts
    }

    /// The weights, and what else of the user's state will reach them, such as gradients.
    pub(crate) fn of_user(&self) -> impl Iterator<Item = (&String, &HostTensor)> {
        let others = self.other_tensors.iter();
        self.weights.iter().chain(others.filter(|(key, _)| key.split('/').nth(1) == Some(USER)))
    }

    fn add(&mut self, record: &Record, rank: usize, path: &[&str], region: Region) -> Node {
        let region = if rank == 0 && path == [USER] { Region::Open } else { region };
        let is_learner = record.children().get(MODEL).is_some_and(has_tensors);
        let owner = match path {
            _ if region == Region::Outside => None,
            [_user, owner @ .., MODEL] => Some(owner),
            [_user, owner @ ..] if region == Region::Open && !is_learner => Some(owner),
            _ => None,
        };
        let mut tensors = BTreeMap::new();
        for (name, tensor) in record.tensors() {
            let weight_key = owner.map(|owner| [owner, &[name]].concat().join("."));
            let state_key = || format!("rank{rank}/{}", [path, &[name]].concat().join("/"));
            tensors.insert(name.clone(), self.place(tensor, weight_key, state_key));
        }
        let closes = region == Region::Open && (is_learner || has_tensors(record));
        let below = if closes { Region::Beside } else { region };
        let children = record.children().iter().map(|(name, child)| {
            (name.clone(), self.add(child, rank, &[path, &[name]].concat(), below))
        });
        let values = record.cbor_values().iter();
        Node {
            shared: record.is_shared(),
            values: values.map(|(name, cbor)| (name.clone(), cbor.as_slice().into())).collect(),
            tensors,
            children: children.collect(),
        }
    }

    /// Joined names can collide. A weight that loses goes with the state, where keys are free.
    fn place(
        &mut self,
        tensor: &HostTensor,
        weight_key: Option<String>,
        state_key: impl FnOnce() -> String,
    ) -> Place {
        let is_free = |key: &String| key != RESERVED_NAME && !self.weights.contains_key(key);
        if let Some(key) = weight_key.filter(is_free) {
            self.weights.insert(key.clone(), tensor.clone());
            return Place::Weights(key);
        }
        let mut key = state_key();
        while self.other_tensors.contains_key(&key) {
            key.push('\'');
        }
        self.other_tensors.insert(key.clone(), tensor.clone());
        Place::State(key)
    }

    pub(crate) fn write_tree(&self, out: &mut dyn Write) -> io::Result<()> {
        ciborium::into_writer(&self.ranks, out).map_err(|error| match error {
            ciborium::ser::Error::Io(error) => error,
            ciborium::ser::Error::Value(message) => io::Error::other(message),
        })
    }

    /// The record of each rank, with the shared records of all but rank 0 still empty.
    pub(crate) fn join(
        tree: &[u8],
        weights: Tensors<HostTensor>,
        other_tensors: Tensors<HostTensor>,
    ) -> Result<Vec<Record>> {
        let ranks: Vec<Node> = ciborium::from_reader(tree).map_err(Error::new)?;
        let parts = Self { weights, other_tensors, ranks: Vec::new() };
        ranks.into_iter().map(|node| parts.record(node)).collect()
    }

    fn record(&self, node: Node) -> Result<Record> {
        let mut record = if node.shared { Record::new().shared() } else { Record::new() };
        for (name, value) in node.values {
            let Value::Bytes(cbor) = value else {
                bail!("the value `{name}` is not a byte string")
            };
            record = record.with_cbor(&name, cbor);
        }
        for (name, place) in node.tensors {
            let (file, key) = match &place {
                Place::Weights(key) => (&self.weights, key),
                Place::State(key) => (&self.other_tensors, key),
            };
            let Some(tensor) = file.get(key) else { bail!("the tensor `{key}` is missing") };
            record = record.with_tensor(&name, tensor.clone());
        }
        for (name, child) in node.children {
            record = record.with_child(&name, self.record(child)?);
        }
        Ok(record)
    }
}

fn has_tensors(record: &Record) -> bool {
    !record.tensors().is_empty()
}
