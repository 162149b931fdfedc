//! From one line of a shard to the user's record, or to a message that says why it is none.

use std::panic::{AssertUnwindSafe, catch_unwind};

use firebox_core::internal::panic::error_of_panic;
use firebox_core::internal::text::printable;
use firebox_core::{Context, Error, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::shard::Format;
use crate::digest::Digest;

/// serde quotes the value that it did not expect, which may be a whole book.
const LONGEST_MESSAGE: usize = 200;

pub(super) fn parse<R: Serialize + DeserializeOwned>(
    line: &[u8],
    format: Format,
) -> Result<(R, Digest)> {
    let parse = || {
        let value = match format {
            Format::Text => {
                let text = str::from_utf8(line).context(|| "it is not UTF-8")?;
                ensure!(!text.contains('\0'), "it has a zero byte, so it is not UTF-8 text");
                serde_json::from_value(Value::from_iter([("text", text)]))
            }
            Format::JsonLines | Format::Parquet => serde_json::from_slice(line)
                .or_else(|_| serde_json::from_slice(&with_null_for_non_finite(line))),
        };
        let value = value.map_err(|error| explain(&error, line, format))?;
        Digest::of(&value).map(|digest| (value, digest))
    };
    // The user's `Deserialize` runs here.
    catch_unwind(AssertUnwindSafe(parse)).map_err(error_of_panic)?
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. In a field that is not read they must not
/// matter, and in one that is they are null, as in Parquet.
fn with_null_for_non_finite(mut line: &[u8]) -> Vec<u8> {
    let (mut json, mut is_in_string) = (Vec::with_capacity(line.len()), false);
    while let [first, ..] = line {
        let words = ["NaN", "Infinity", "-Infinity"].map(str::as_bytes);
        if let Some(word) = words.iter().find(|word| !is_in_string && line.starts_with(word)) {
            json.extend(b"null");
            line = &line[word.len()..];
            continue;
        }
        is_in_string ^= *first == b'"';
        let (taken, rest) = line.split_at(line.len().min(if *first == b'\\' { 2 } else { 1 }));
        json.extend(taken);
        line = rest;
    }
    json
}

fn explain(error: &serde_json::Error, line: &[u8], format: Format) -> Error {
    if let Err(cause) = str::from_utf8(line) {
        return Error::new(cause).context("it is not UTF-8");
    }
    let (message, column) = (error.to_string(), error.column());
    let mut message = printable(message.trim_end_matches(&format!(" at line 1 column {column}")));
    if message.len() > LONGEST_MESSAGE {
        let [start, end] = [LONGEST_MESSAGE / 2, message.len() - LONGEST_MESSAGE / 2];
        let middle = message.floor_char_boundary(start)..message.floor_char_boundary(end);
        message.replace_range(middle, "...");
    }
    let line = line.trim_ascii();
    Error::new(match format {
        Format::Text => format!("{message}; a line of text has only the field `text`"),
        Format::Parquet => message,
        Format::JsonLines if line.starts_with(b"{") && line.ends_with(b"}") => {
            format!("{message} at column {column}")
        }
        Format::JsonLines => {
            format!("{message} at column {column}; each line must be one whole JSON object")
        }
    })
}
