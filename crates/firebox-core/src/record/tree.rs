use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::late::Late;
use crate::{Context, Error, HostTensor, Result, Role, Tensors};

/// Saved state: a tree of named values and tensors.
///
/// Values are anything that serde can serialise. They are held as CBOR, so floats come back bit
/// for bit, infinities and NaN included.
///
/// ```
/// use firebox_core::Record;
///
/// let record = Record::new().with("best", &f64::INFINITY)?.with("waited", &2)?;
/// assert_eq!(record.get::<f64>("best")?, f64::INFINITY);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Record {
    entries: Entries,
    /// If set, the entries are made on first use and `entries` is unused. Adding one copies them
    /// there.
    late: Option<Arc<Late<Entries>>>,
    role: Option<Role>,
    is_shared: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Entries {
    pub(super) values: BTreeMap<String, Vec<u8>>,
    tensors: Tensors<HostTensor>,
    /// For the tensors whose role is not the record's.
    roles: BTreeMap<String, Role>,
    children: BTreeMap<String, Record>,
    /// Why a late record could not be made.
    failure: Option<String>,
}

impl Record {
    /// An empty record.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value.
    pub fn with<V: Serialize + ?Sized>(self, name: &str, value: &V) -> Result<Self> {
        let mut cbor = Vec::new();
        ciborium::into_writer(value, &mut cbor).context(|| format!("cannot save `{name}`"))?;
        Ok(self.with_cbor(name, cbor))
    }

    /// Adds a value that is already encoded.
    #[must_use]
    pub fn with_cbor(mut self, name: &str, cbor: Vec<u8>) -> Self {
        self.entries_mut().values.insert(name.into(), cbor);
        self
    }

    /// Adds a tensor.
    #[must_use]
    pub fn with_tensor(self, name: &str, tensor: HostTensor) -> Self {
        self.with_tensors([(name.into(), tensor)])
    }

    /// Adds tensors.
    #[must_use]
    pub fn with_tensors(mut self, tensors: impl IntoIterator<Item = (String, HostTensor)>) -> Self {
        self.entries_mut().tensors.extend(tensors);
        self
    }

    /// Adds a record below this one.
    #[must_use]
    pub fn with_child(mut self, name: &str, child: Self) -> Self {
        self.entries_mut().children.insert(name.into(), child);
        self
    }

    /// Says what the tensors at this level are for.
    #[must_use]
    pub fn with_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Says what one tensor is for, where that is not the [role](Self::with_role) of the others.
    #[must_use]
    pub fn with_role_of(mut self, name: &str, role: Role) -> Self {
        if self.role == Some(role) {
            self.entries_mut().roles.remove(name);
        } else {
            self.entries_mut().roles.insert(name.into(), role);
        }
        self
    }

    /// What the tensors at this level are for, if that has been said.
    pub fn role(&self) -> Option<Role> {
        self.role
    }

    /// What one tensor is for, if that has been said.
    pub fn role_of(&self, name: &str) -> Option<Role> {
        self.entries_or_none().roles.get(name).copied().or(self.role)
    }

    /// Marks this record as the same on every rank, so that a checkpoint holds it only once.
    #[must_use]
    pub fn shared(mut self) -> Self {
        self.is_shared = true;
        self
    }

    /// Whether this record is marked as the same on every rank.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Reads a value. Fails if it is missing or of another type.
    pub fn get<V: DeserializeOwned>(&self, name: &str) -> Result<V> {
        let cbor = self.entries()?.values.get(name).ok_or_else(|| missing(name))?;
        ciborium::from_reader(cbor.as_slice()).context(|| format!("cannot read the saved `{name}`"))
    }

    /// A tensor. Fails if it is missing.
    pub fn tensor(&self, name: &str) -> Result<&HostTensor> {
        self.entries()?.tensors.get(name).ok_or_else(|| missing(name))
    }

    /// A record below this one. Fails if it is missing.
    pub fn child(&self, name: &str) -> Result<&Self> {
        let child = self.entries()?.children.get(name).ok_or_else(|| missing(name))?;
        child.entries().map(|_| child)
    }

    /// The values at this level, each as CBOR.
    pub fn cbor_values(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.entries_or_none().values
    }

    /// The tensors at this level.
    pub fn tensors(&self) -> &Tensors<HostTensor> {
        &self.entries_or_none().tensors
    }

    /// The records below this one.
    pub fn children(&self) -> &BTreeMap<String, Self> {
        &self.entries_or_none().children
    }

    pub(crate) fn late(make: impl Fn() -> Result<Self> + Send + Sync + 'static) -> Self {
        Self { late: Some(Late::new(move || make()?.entries().cloned())), ..Self::default() }
    }

    /// Fails for a late record that cannot be made.
    pub(super) fn entries(&self) -> Result<&Entries> {
        let entries = self.entries_or_none();
        entries.failure.as_ref().map_or(Ok(entries), |why| Err(Error::new(why.clone())))
    }

    fn entries_or_none(&self) -> &Entries {
        let failed = |why: &Error| Entries { failure: Some(why.to_string()), ..Entries::default() };
        self.late.as_ref().map_or(&self.entries, |late| late.keep(failed))
    }

    fn entries_mut(&mut self) -> &mut Entries {
        if self.late.is_some() {
            self.entries = self.entries_or_none().clone();
            self.late = None;
        }
        &mut self.entries
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        (self.role, self.is_shared) == (other.role, other.is_shared)
            && self.entries_or_none() == other.entries_or_none()
    }
}

fn missing(name: &str) -> Error {
    Error::new(format!("the saved state has no `{name}`"))
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entries { values, tensors, children, .. } = self.entries_or_none();
        let values = values.keys().map(|name| (name, self.get::<ciborium::Value>(name)));
        f.debug_map().entries(values).entries(tensors).entries(children).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_entry() {
        let record = Record::new().with("count", "three").unwrap();
        assert_eq!(record.child("ema").unwrap_err().to_string(), "the saved state has no `ema`");
        assert!(record.get::<u64>("count").unwrap_err().to_string().contains("`count`"));
    }
}
