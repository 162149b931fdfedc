//! The parts of W&B's protocol buffers that firebox writes. `cargo xtask interop` pins the version.

use std::time::Duration;

use prost::Message;

use crate::files::format::Fingerprint;
use crate::number::python_repr;
use crate::{Hyperparams, Scalars, Stamp};

const STEP: &str = "_step";
const TIME: &str = "_timestamp";

/// One of its fields is set.
#[derive(Message)]
pub(super) struct Record {
    #[prost(message, optional, tag = "2")]
    history: Option<History>,
    #[prost(message, optional, tag = "3")]
    summary: Option<Update>,
    #[prost(message, optional, tag = "5")]
    config: Option<Update>,
    #[prost(message, optional, tag = "17")]
    run: Option<Run>,
    #[prost(message, optional, tag = "18")]
    exit: Option<Exit>,
}

#[derive(Message)]
struct History {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Item>,
    #[prost(message, optional, tag = "2")]
    step: Option<Step>,
}

#[derive(Message)]
struct Step {
    #[prost(uint64, tag = "1")]
    number: u64,
}

#[derive(Message)]
struct Update {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Item>,
}

#[derive(Message)]
struct Item {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "16")]
    json: String,
}

#[derive(Message)]
struct Run {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "3")]
    project: String,
    #[prost(message, optional, tag = "17")]
    start: Option<Timestamp>,
}

#[derive(Message)]
struct Timestamp {
    #[prost(uint64, tag = "1")]
    seconds: u64,
}

#[derive(Message)]
struct Exit {
    #[prost(int32, tag = "1")]
    code: i32,
}

impl Record {
    pub(super) fn run(id: &str, project: String, start: Duration) -> Self {
        let start = Some(Timestamp { seconds: start.as_secs() });
        Self { run: Some(Run { id: id.into(), project, start }), ..Self::default() }
    }

    pub(super) fn config(hyperparams: &Hyperparams) -> Self {
        let item = |(key, value): (&str, _)| Item {
            key: key.into(),
            json: serde_json::json!(value).to_string(),
        };
        Self {
            config: Some(Update { items: hyperparams.iter().map(item).collect() }),
            ..Self::default()
        }
    }

    pub(super) fn history(at: Stamp, metrics: &Scalars) -> Self {
        let history = History { items: items(at, metrics), step: Some(Step { number: at.step }) };
        Self { history: Some(history), ..Self::default() }
    }

    pub(super) fn summary(at: Stamp, metrics: &Scalars) -> Self {
        Self { summary: Some(Update { items: items(at, metrics) }), ..Self::default() }
    }

    pub(super) fn exit(code: i32) -> Self {
        Self { exit: Some(Exit { code }), ..Self::default() }
    }

    pub(super) fn is_exit(&self) -> bool {
        self.exit.is_some()
    }

    /// A checksum of a row without its time, or of an exit. Other records have none.
    pub(super) fn fingerprint(&self) -> Option<Fingerprint> {
        let Some(history) = &self.history else {
            return self.exit.as_ref().map(|exit| crc32c::crc32c(&exit.code.to_le_bytes()));
        };
        let items = history.items.iter().filter(|item| item.key != TIME);
        Some(items.fold(0, |sum, item| crc32c::crc32c_append(sum, &item.encode_to_vec())))
    }
}

/// A row's values, in Python's JSON, which has words for NaN and the infinities.
fn items(at: Stamp, metrics: &Scalars) -> Vec<Item> {
    let json = |value: f64| python_repr(value).replace("nan", "NaN").replace("inf", "Infinity");
    let own = [(STEP, at.step.to_string()), (TIME, json(at.time.as_secs_f64()))];
    let metrics = metrics.iter().filter(|(key, _)| ![STEP, TIME].contains(&key.as_str()));
    let all = metrics.map(|(key, &value)| (key.as_str(), json(value))).chain(own);
    all.map(|(key, json)| Item { key: key.into(), json }).collect()
}
