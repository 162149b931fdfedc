//! The profiler and its files, as a user meets them.

#![allow(clippy::unwrap_used, clippy::panic)]

mod program;
mod reading;
mod recording;

use firebox_profile::{EtDump, Run};

/// The scopes of a run, as in `step(forward backward)`.
fn outline(run: Run<'_>) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for scope in run.scopes() {
        if scope.depth > depth {
            text += "(";
        } else if !text.is_empty() {
            text += &format!("{} ", ")".repeat(depth - scope.depth));
        }
        text += &scope.name;
        depth = scope.depth;
    }
    text + &")".repeat(depth)
}

fn json(dump: &EtDump) -> serde_json::Value {
    let mut text = Vec::new();
    dump.write_json(&mut text).unwrap();
    serde_json::from_slice(&text).unwrap()
}
