//! The hashes and the size of a record. Saved runs depend on every formula here.

use firebox_core::{Error, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// About what a record takes in memory besides its values.
const OVERHEAD: usize = 64;
/// Each new `HashSet` has an order of its own. One of two elements keeps it so often once in 65,536 times.
const REBUILDS: usize = 16;

/// It is computed from the user's type, so neither the file's formatting nor unread fields affect it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digest {
    /// Of the values, their names and their order. It sorts shards, and shows that one has changed.
    pub(crate) hash: u64,
    /// Of the values alone, in any order. It decides the side of a split, which must not depend on
    /// the order of a `HashSet`.
    pub(crate) key: u64,
    /// About its bytes in memory.
    pub(crate) size: usize,
}

impl Digest {
    pub(crate) fn of(record: &impl Serialize) -> Result<Self> {
        let mut digest = Self { hash: 0, key: 0, size: OVERHEAD };
        digest.hash = digest.add(&serde_json::to_value(record).map_err(Error::new)?);
        Ok(digest)
    }

    /// The hash, unless another process would get another one for the same `record`.
    pub(crate) fn stable_hash<R: Serialize + DeserializeOwned>(self, record: &R) -> Result<u64> {
        let value = serde_json::to_value(record).map_err(Error::new)?;
        if !has_list(&value) {
            return Ok(self.hash);
        }
        for rebuilt in (0..REBUILDS).map_while(|_| R::deserialize(&value).ok()) {
            let again = Self::of(&rebuilt)?;
            ensure!(
                again.hash == self.hash || again.key != self.key,
                "`{}` gives its values in another order each time, so ranks and resumes would not \
                 agree on the order of the shards; use a `BTreeSet` in place of a `HashSet`",
                std::any::type_name::<R>()
            );
        }
        Ok(self.hash)
    }

    /// Returns the hash of `value`.
    fn add(&mut self, value: &Value) -> u64 {
        let (hash, size) = match value {
            Value::Null => return 0,
            Value::Array(values) => {
                return values.iter().fold(1, |hash, value| chain(hash, self.add(value)));
            }
            Value::Object(fields) => {
                let hash =
                    |(name, value): (&String, _)| chain(xxh3_64(name.as_bytes()), self.add(value));
                return fields.iter().map(hash).fold(2, u64::wrapping_add);
            }
            Value::Bool(truth) => (chain(3, u64::from(*truth)), 1),
            // `1` and `1.0` are one number.
            Value::Number(number) => (chain(4, number.as_f64().unwrap_or(0.0).to_bits()), 8),
            Value::String(text) => (xxh3_64(text.as_bytes()), text.len()),
        };
        self.key = self.key.wrapping_add(hash);
        self.size += size;
        hash
    }
}

/// Whether `value` holds a list whose order could change.
fn has_list(value: &Value) -> bool {
    match value {
        Value::Array(values) => values.len() > 1 || values.iter().any(has_list),
        Value::Object(fields) => fields.values().any(has_list),
        _ => false,
    }
}

/// Extends `hash` by `word`.
pub(crate) fn chain(hash: u64, word: u64) -> u64 {
    xxh3_64_with_seed(&word.to_le_bytes(), hash)
}
