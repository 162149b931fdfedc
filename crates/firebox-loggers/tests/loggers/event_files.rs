//! A reader of TensorBoard's files that shares no code with the writer.

use std::fs;
use std::path::{Path, PathBuf};

use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<()>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    scalar: Option<f32>,
}

pub(crate) fn event_files(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|p| p.to_str().unwrap().contains("tfevents")).collect();
    paths.sort();
    paths
}

/// Each value in the event files as step, tag and scalar. Fails on a torn event, and on a start
/// event that would make a reader drop one of them.
pub(crate) fn tensorboard_values(dir: &Path) -> Vec<(i64, String, Option<f32>)> {
    let mut values = Vec::<(i64, String, _)>::new();
    for path in event_files(dir) {
        let bytes = fs::read(path).unwrap();
        let mut rest = &bytes[..];
        // A record is a length, its checksum, the event, and the event's checksum.
        while !rest.is_empty() {
            let length = u64::from_le_bytes(rest[..8].try_into().unwrap()) as usize;
            let event = Event::decode(&rest[12..12 + length]).unwrap();
            rest = &rest[16 + length..];
            if event.session_log.is_some() {
                let mut data = values.iter().filter(|(_, tag, _)| !tag.starts_with("_hparams_"));
                assert!(data.all(|(step, ..)| *step < event.step), "a start hides values");
            }
            let summary = event.summary.unwrap_or_default();
            values.extend(summary.values.into_iter().map(|v| (event.step, v.tag, v.scalar)));
        }
    }
    values
}
