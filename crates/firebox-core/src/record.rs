use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Context, DType, Error, HostTensor, Persist, Result, Tensors};

/// Saved state: a tree of named values and tensors, all in main memory.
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
    /// Stands in for `entries`, until more are added.
    deferred: Option<Arc<LazyLock<Entries, MakeEntries>>>,
    is_shared: bool,
}

type MakeEntries = Box<dyn FnOnce() -> Entries + Send>;

#[derive(Clone, Default, PartialEq)]
struct Entries {
    values: BTreeMap<String, Vec<u8>>,
    tensors: Tensors<HostTensor>,
    children: BTreeMap<String, Record>,
    /// Why a deferred record could not be made.
    failure: Option<String>,
}

impl Record {
    /// An empty record.
    pub fn new() -> Self {
        Self::default()
    }

    /// A record that `make` fills when it is first needed, on whichever thread that is. If it fails,
    /// so does each lookup of it or in it; whoever walks the tree must call [`check`](Self::check).
    #[doc(hidden)]
    pub fn deferred(make: impl FnOnce() -> Result<Self> + Send + 'static) -> Self {
        let make: MakeEntries = Box::new(|| match make() {
            Ok(record) => record.entries().clone(),
            Err(error) => Entries { failure: Some(error.to_string()), ..Entries::default() },
        });
        Self { deferred: Some(Arc::new(LazyLock::new(make))), ..Self::default() }
    }

    /// Fails if a [`deferred`](Self::deferred) record in this tree cannot be made.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        self.made()?.children.values().try_for_each(Self::check)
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

    /// Saves `part` as a child.
    pub fn with_part(self, name: &str, part: &(impl Persist + ?Sized)) -> Result<Self> {
        Ok(self.with_child(name, part.save().context(|| format!("cannot save `{name}`"))?))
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
        let cbor = self.made()?.values.get(name).ok_or_else(|| missing(name))?;
        ciborium::from_reader(cbor.as_slice()).context(|| format!("cannot read the saved `{name}`"))
    }

    /// A tensor. Fails if it is missing.
    pub fn tensor(&self, name: &str) -> Result<&HostTensor> {
        self.made()?.tensors.get(name).ok_or_else(|| missing(name))
    }

    /// A record below this one. Fails if it is missing.
    pub fn child(&self, name: &str) -> Result<&Self> {
        let child = self.made()?.children.get(name).ok_or_else(|| missing(name))?;
        child.made().map(|_| child)
    }

    /// Loads `part` from a child.
    pub fn load_part(&self, name: &str, part: &mut (impl Persist + ?Sized)) -> Result<()> {
        part.load(self.child(name)?).context(|| format!("cannot load `{name}`"))
    }

    /// Loads `part` from the child of each rank's record; see [`Persist::load_from_ranks`].
    pub fn load_part_from_ranks(
        records: &[&Self],
        rank: usize,
        name: &str,
        part: &mut (impl Persist + ?Sized),
    ) -> Result<()> {
        let children: Vec<_> = records.iter().map(|all| all.child(name)).collect::<Result<_>>()?;
        part.load_from_ranks(&children, rank).context(|| format!("cannot load `{name}`"))
    }

    /// The values at this level, each as CBOR.
    pub fn cbor_values(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.entries().values
    }

    /// The tensors at this level.
    pub fn tensors(&self) -> &Tensors<HostTensor> {
        &self.entries().tensors
    }

    /// The records below this one.
    pub fn children(&self) -> &BTreeMap<String, Self> {
        &self.entries().children
    }

    /// The whole tree as bytes, to send to another rank. This is not a storage format.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.check()?;
        let mut bytes = Vec::new();
        ciborium::into_writer(&Wire::from(self), &mut bytes).context(|| "cannot pack a record")?;
        Ok(bytes)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ciborium::from_reader::<Wire, _>(bytes).context(|| "cannot unpack a record")?.try_into()
    }

    fn entries(&self) -> &Entries {
        self.deferred.as_deref().map_or(&self.entries, LazyLock::force)
    }

    fn made(&self) -> Result<&Entries> {
        let entries = self.entries();
        entries.failure.as_ref().map_or(Ok(entries), |why| Err(Error::new(why.clone())))
    }

    fn entries_mut(&mut self) -> &mut Entries {
        if let Some(deferred) = self.deferred.take() {
            self.entries = Entries::clone(&deferred);
        }
        &mut self.entries
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.is_shared == other.is_shared && self.entries() == other.entries()
    }
}

fn missing(name: &str) -> Error {
    Error::new(format!("the saved state has no `{name}`"))
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entries { values, tensors, children, .. } = self.entries();
        let values = values.keys().map(|name| (name, self.get::<ciborium::Value>(name)));
        f.debug_map().entries(values).entries(tensors).entries(children).finish()
    }
}

/// Byte strings are `ciborium::Value`s because serde would write a `Vec<u8>` number by number.
#[derive(Serialize, Deserialize)]
struct Wire {
    values: BTreeMap<String, ciborium::Value>,
    tensors: BTreeMap<String, (DType, Vec<usize>, ciborium::Value)>,
    children: BTreeMap<String, Wire>,
    is_shared: bool,
}

impl From<&Record> for Wire {
    fn from(record: &Record) -> Self {
        let pack = |t: &HostTensor| (t.dtype(), t.shape().to_vec(), t.bytes().into());
        let Entries { values, tensors, children, .. } = record.entries();
        Self {
            values: values.iter().map(|(k, v)| (k.clone(), v.as_slice().into())).collect(),
            tensors: tensors.iter().map(|(k, v)| (k.clone(), pack(v))).collect(),
            children: children.iter().map(|(k, v)| (k.clone(), v.into())).collect(),
            is_shared: record.is_shared,
        }
    }
}

impl TryFrom<Wire> for Record {
    type Error = Error;

    fn try_from(wire: Wire) -> Result<Self> {
        let bytes = |value: ciborium::Value| {
            value.into_bytes().map_err(|_| Error::new("cannot unpack a record: expected bytes"))
        };
        let mut record = Self { is_shared: wire.is_shared, ..Self::default() };
        for (name, value) in wire.values {
            record.entries.values.insert(name, bytes(value)?);
        }
        for (name, (dtype, shape, data)) in wire.tensors {
            record
                .entries
                .tensors
                .insert(name, HostTensor::from_bytes(dtype, shape, bytes(data)?)?);
        }
        for (name, child) in wire.children {
            record.entries.children.insert(name, child.try_into()?);
        }
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_survives_the_trip_to_another_rank() {
        let model = Record::new().with_tensor("w", vec![1.5f32; 5000].into()).shared();
        let record = Record::new().with("odd", &[f64::NAN, 0.1]).unwrap().with_child("a/b", model);
        let copy = Record::from_bytes(&record.to_bytes().unwrap()).unwrap();
        assert_eq!(copy, record);
        let [nan, tenth] = copy.get::<[f64; 2]>("odd").unwrap();
        assert!(nan.is_nan() && tenth == 0.1);
    }

    #[test]
    fn a_deferred_record_is_made_once_and_only_when_needed() {
        let (made, times_made) = std::sync::mpsc::channel();
        let whole = || Record::new().with("n", &1).unwrap();
        let deferred =
            Record::deferred(move || made.send(()).map(|()| whole()).map_err(Error::new));
        let tree = Record::new().with_child("later", deferred.clone().shared());
        assert_eq!(times_made.try_iter().count(), 0);
        assert_eq!(tree, Record::new().with_child("later", whole().shared()));
        assert_eq!(deferred.with("m", &2).unwrap(), whole().with("m", &2).unwrap());
        assert_eq!(times_made.try_iter().count(), 1);
    }

    #[test]
    fn a_deferred_record_that_fails_never_passes_for_an_empty_one() {
        let broken = Record::deferred(|| Err(Error::new("too large"))).with("n", &1).unwrap();
        let tree = Record::new().with_child("later", broken.clone());
        let uses = [
            broken.get::<u8>("n").map(drop),
            broken.tensor("w").map(drop),
            tree.child("later").map(drop),
            tree.to_bytes().map(drop),
            tree.check(),
        ];
        assert!(uses.into_iter().all(|used| used.unwrap_err().to_string() == "too large"));
    }

    #[test]
    fn errors_name_the_entry() {
        let record = Record::new().with("count", "three").unwrap();
        assert_eq!(record.child("ema").unwrap_err().to_string(), "the saved state has no `ema`");
        assert!(record.get::<u64>("count").unwrap_err().to_string().contains("`count`"));
    }
}
