//! `state.cbor`: each rank's tree of records, with references in the place of tensors.
//!
//! Users' names appear only as keys inside files, never in a path, so any name is safe.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use ciborium::Value;
use firebox_core::{Context, Error, HostTensor, Record, Result, Role, bail};
use serde::{Deserialize, Serialize};

/// A tensor's file, and its key there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reference {
    Weights(String),
    Averaged(String),
    State(String),
}

/// Which ranks a record belongs to. A shard of a tensor would be a third kind.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Placement {
    #[default]
    Own,
    Shared,
}

/// One record.
#[derive(Serialize, Deserialize)]
pub(super) struct Node {
    #[serde(default)]
    placement: Placement,
    /// The placement, as format 1 has it.
    #[serde(default, skip_serializing)]
    shared: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    role: Option<Role>,
    /// For the tensors whose role is not the record's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    roles: BTreeMap<String, Role>,
    /// Byte strings, each of which holds CBOR.
    values: BTreeMap<String, Value>,
    tensors: BTreeMap<String, Reference>,
    children: BTreeMap<String, Node>,
}

/// Stores the tensor of this name of the record at this place.
type Put<'a, 'p> = &'p mut dyn FnMut(&[&'a str], &'a Record, &'a str) -> Reference;

/// Finds a stored tensor.
type Find<'a> = &'a dyn Fn(&Reference) -> Result<HostTensor>;

impl Node {
    pub(super) fn of<'a>(record: &'a Record, place: &[&'a str], put: Put<'a, '_>) -> Self {
        let names = || record.tensors().keys();
        let own_role = |name: &String| {
            let role = record.role_of(name).filter(|&role| Some(role) != record.role())?;
            Some((name.clone(), role))
        };
        let values = record.cbor_values().iter();
        let tensors = names().map(|name| (name.clone(), put(place, record, name))).collect();
        let children = record
            .children()
            .iter()
            .map(|(name, child)| (name.clone(), Self::of(child, &[place, &[name]].concat(), put)));
        Self {
            placement: if record.is_shared() { Placement::Shared } else { Placement::Own },
            shared: false,
            role: record.role(),
            roles: names().filter_map(own_role).collect(),
            values: values.map(|(name, cbor)| (name.clone(), cbor.as_slice().into())).collect(),
            tensors,
            children: children.collect(),
        }
    }

    fn into_record(self, find: Find<'_>) -> Result<Record> {
        let mut record = self.role.into_iter().fold(Record::new(), Record::with_role);
        for (name, value) in self.values {
            let Value::Bytes(cbor) = value else {
                bail!("the value `{name}` is not a byte string")
            };
            record = record.with_cbor(&name, cbor);
        }
        for (name, reference) in self.tensors {
            record = record.with_tensor(&name, find(&reference)?);
        }
        for (name, role) in self.roles {
            record = record.with_role_of(&name, role);
        }
        for (name, child) in self.children {
            record = record.with_child(&name, child.into_record(find)?);
        }
        let is_shared = self.shared || self.placement == Placement::Shared;
        Ok(if is_shared { record.shared() } else { record })
    }
}

pub(super) fn write(ranks: &[Node], out: &mut dyn Write) -> Result<()> {
    ciborium::into_writer(ranks, out).map_err(|error| match error {
        ciborium::ser::Error::Io(error) => Error::new(error),
        ciborium::ser::Error::Value(message) => Error::new(message),
    })
}

/// The record of each rank, with the shared records of all but rank 0 still empty.
pub(crate) fn read(file: impl Read, find: Find<'_>) -> Result<Vec<Record>> {
    let ranks: Vec<Node> = ciborium::from_reader(file).context(|| "it cannot be parsed")?;
    ranks.into_iter().map(|node| node.into_record(find)).collect()
}
