//! What is recorded of an iteration. It is stored: fields may be added with a default, but never changed.

use firebox_core::internal::digest::Digest;
use firebox_core::internal::probe::{self, Figure, Notes};
use serde::{Deserialize, Serialize};

use crate::{Hash, Number};

/// A batch of more samples has only its first indices listed.
const MAX_INDICES: usize = 64;

/// Orders the entries of a journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub iteration: u64,
    /// Whether it is of an update after the step, as at the end of an epoch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_step: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub key: Key,
    pub backend: String,
    pub ranks: Vec<Part>,
}

/// One rank's part of an entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    #[serde(skip_serializing_if = "is_default")]
    pub initial_weights: Option<Summary>,
    #[serde(skip_serializing_if = "is_default")]
    pub samples: Option<Samples>,
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Option<Summary>,
    #[serde(skip_serializing_if = "is_default")]
    pub losses: Vec<Number>,
    #[serde(skip_serializing_if = "is_default")]
    pub batch_weight: Number,
    #[serde(skip_serializing_if = "is_default")]
    pub gradients: Option<Summary>,
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Option<Summary>,
    #[serde(skip_serializing_if = "is_default")]
    pub may_skip: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Samples {
    pub count: usize,
    pub hash: Hash,
    #[serde(default, skip_serializing_if = "is_default")]
    pub indices: Vec<usize>,
}

/// The hash and the Euclidean norm of a set of tensors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    #[serde(default, skip_serializing_if = "is_default")]
    pub hash: Option<Hash>,
    pub norm: Number,
}

impl Part {
    /// The figures of `notes` must have been read.
    pub fn new(samples: Option<probe::Samples>, notes: Notes) -> Self {
        let summary = |figures: &[Figure]| Summary::of(figures.iter().map(Figure::digest));
        Self {
            initial_weights: summary(&notes.initial_weights),
            samples: samples.map(|probe::Samples { count, hash, mut indices, .. }| {
                indices.truncate(MAX_INDICES);
                Samples { count, hash: Hash(hash), indices }
            }),
            inputs: Summary::of(notes.data.into_iter().filter(|_| notes.weight > 0.0)),
            losses: notes.losses.iter().map(|loss| Number(loss.number)).collect(),
            batch_weight: Number(notes.weight),
            gradients: summary(&notes.gradients),
            weights: summary(&notes.weights),
            may_skip: notes.may_skip,
        }
    }

    /// Whether it shows a NaN or an infinity that the learner does not skip.
    pub fn has_failed(&self) -> bool {
        let is_bad = |summary: Option<Summary>| summary.is_some_and(|it| !it.norm.0.is_finite());
        let is_batch_bad =
            is_bad(self.gradients) || self.losses.iter().any(|loss| !loss.0.is_finite());
        is_bad(self.weights) || is_batch_bad && !self.may_skip
    }
}

impl Summary {
    fn of(digests: impl Iterator<Item = Digest>) -> Option<Self> {
        let Digest { hash, squares } = Digest::of_all(digests)?;
        Some(Self { hash: hash.map(Hash), norm: Number(squares.sqrt()) })
    }
}

/// The entries that the parts of each rank make, in order. Of parts with one key, the last counts.
pub fn join(backend: &str, of_ranks: Vec<Vec<(Key, Part)>>) -> Vec<Entry> {
    let (count, mut all) = (of_ranks.len(), std::collections::BTreeMap::new());
    for (rank, parts) in of_ranks.into_iter().enumerate() {
        for (key, part) in parts {
            all.entry(key).or_insert_with(|| vec![Part::default(); count])[rank] = part;
        }
    }
    all.into_iter().map(|(key, ranks)| Entry { key, backend: backend.into(), ranks }).collect()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
