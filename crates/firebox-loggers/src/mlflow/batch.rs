//! What `runs/log-batch` takes, and how much of it.

use std::collections::{BTreeMap, VecDeque};

use firebox_core::internal::json_float::JsonFloat;
use firebox_core::warning;
use serde_json::{Value, json};

use super::keys::MAX_KEY;
use crate::Stamp;

const MAX_ITEMS: usize = 1000;
const MAX_PARAMS_OR_TAGS: usize = 100;
/// The server's limit is 1,000,000; the rest is for the envelope.
const MAX_BYTES: usize = 900_000;
const MAX_PARAM: usize = 6000;
const MAX_TAG: usize = 8000;

#[derive(Clone, Debug)]
pub(super) enum Item {
    Metric { key: String, value: f64, at: Stamp },
    Param { key: String, value: String },
    Tag { key: String, value: String },
}

impl Item {
    pub(super) fn metric(key: String, value: f64, at: Stamp) -> Self {
        Self::Metric { key, value, at }
    }

    pub(super) fn param(key: &str, value: &str) -> Self {
        Self::Param { key: key.into(), value: cut(key, value, MAX_PARAM) }
    }

    pub(super) fn tag(key: &str, value: &str) -> Self {
        Self::Tag { key: key.chars().take(MAX_KEY).collect(), value: cut(key, value, MAX_TAG) }
    }

    /// The tag that keeps the name which `key` stands for.
    pub(super) fn original_name(key: &str, name: &str) -> Self {
        Self::tag(&format!("firebox.name.{key}"), name)
    }

    /// The list of a request that takes this item, and the item's key.
    fn place(&self) -> (&'static str, &str) {
        match self {
            Self::Metric { key, .. } => ("metrics", key),
            Self::Param { key, .. } => ("params", key),
            Self::Tag { key, .. } => ("tags", key),
        }
    }

    fn to_json(&self) -> Value {
        match self {
            // With the record's own time, the server stores a point that is sent again only once.
            Self::Metric { key, value, at } => json!({
                "key": key,
                "value": JsonFloat(*value),
                "step": at.step,
                "timestamp": at.time.as_millis() as u64,
            }),
            Self::Param { key, value } | Self::Tag { key, value } => {
                json!({"key": key, "value": value})
            }
        }
    }
}

fn cut(key: &str, value: &str, most: usize) -> String {
    let kept: String = value.chars().take(most).collect();
    if kept.len() < value.len() {
        warning!("MLflow keeps only the first {most} characters of {key:?}");
    }
    kept
}

/// How many items at the front of the queue make the next request.
///
/// A run's parameters cannot change, so one that differs from `params` is turned into a tag.
pub(super) fn prepare(queue: &mut VecDeque<Item>, params: &mut BTreeMap<String, String>) -> usize {
    let (mut bytes, mut named) = (0, Vec::<(&str, String)>::new());
    for (count, item) in queue.iter_mut().enumerate() {
        if let Item::Param { key, value } = &*item
            && params.entry(key.clone()).or_insert_with(|| value.clone()) != value
        {
            warning!("MLflow cannot change the parameter {key:?}; the new value is a tag");
            *item = Item::tag(&format!("firebox.changed.{key}"), value);
        }
        bytes += item.to_json().to_string().len() + 1;
        let mut fits = count < MAX_ITEMS && bytes <= MAX_BYTES;
        if !matches!(item, Item::Metric { .. }) {
            let (list, key) = item.place();
            let earlier = || named.iter().filter(|(other, _)| *other == list);
            fits &=
                earlier().count() < MAX_PARAMS_OR_TAGS && earlier().all(|(_, other)| other != key);
            named.push((list, key.into()));
        }
        if !fits {
            return count.max(1);
        }
    }
    queue.len()
}

pub(super) fn body(run_id: Option<&str>, items: &[Item]) -> Value {
    let list =
        |name| items.iter().filter(|i| i.place().0 == name).map(Item::to_json).collect::<Value>();
    json!({"run_id": run_id, "metrics": list("metrics"), "params": list("params"), "tags": list("tags")})
}

pub(super) fn by_key(items: &[Item]) -> Vec<Vec<Item>> {
    let mut groups = BTreeMap::<_, Vec<Item>>::new();
    items.iter().for_each(|item| groups.entry(item.place()).or_default().push(item.clone()));
    groups.into_values().collect()
}
