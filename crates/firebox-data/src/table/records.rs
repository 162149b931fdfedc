//! JSON Lines and Parquet, whose rows come as JSON values.

use std::cell::RefCell;
use std::path::Path;

use firebox_core::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cell::{Cell, Content};
use super::columns::are_alike;
use super::misfit::{Misfit, listed, quoted};
use super::number::{Mark, Notation};
use crate::fingerprint::Fingerprint;
use crate::format::parquet_rows;
use crate::shape::Shape;

pub(super) fn json_lines<T: DeserializeOwned>(
    text: &str,
    decimal: Option<Mark>,
    fingerprint: &RefCell<Fingerprint>,
) -> Result<Vec<T>> {
    let wants_names = matches!(Shape::of::<T>(), Shape::Struct(_) | Shape::Map);
    let read = |(line, number): (&str, u64)| {
        ensure!(
            !(wants_names && line.trim_start().starts_with('[')),
            "line {number} begins a JSON array, but JSON Lines has one object on each line"
        );
        let value = match serde_json::from_str(line) {
            Ok(value) => value,
            Err(error) => {
                let (column, message) = (error.column(), error.to_string());
                let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
                let rest = quoted(&line[line.floor_char_boundary(column.saturating_sub(1))..]);
                bail!(
                    "line {number}, column {column}: it is not one JSON value: {cause} at {rest}"
                );
            }
        };
        row(&value, decimal, fingerprint).map_err(|misfit| misfit.at(format_args!("line {number}")))
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(read).collect()
}

pub(super) fn parquet<T: DeserializeOwned>(
    path: &Path,
    decimal: Option<Mark>,
    fingerprint: &RefCell<Fingerprint>,
) -> Result<Vec<T>> {
    let (shape, unread) = (Shape::of::<T>(), RefCell::new(Vec::new()));
    ensure!(
        matches!(shape, Shape::Struct(_) | Shape::Map),
        "a row of Parquet is read as a struct or a map"
    );
    // Other columns may be large, or of types that cannot be read.
    let values = parquet_rows(path, |name| {
        let Shape::Struct(fields) = shape else { return true };
        let is_field = fields.iter().any(|field| are_alike(name, field));
        unread.borrow_mut().extend((!is_field).then(|| name.to_owned()));
        is_field
    })?;
    let mut rows = Vec::new();
    for (value, number) in values.zip(1u64..) {
        let mut value = value.context(|| format!("row {number}"))?;
        if let Value::Object(columns) = &mut value {
            let unread = unread.borrow();
            ensure!(
                !columns.is_empty(),
                "it has only the columns {}",
                listed(unread.iter().map(|name| &**name))
            );
            // The message for a missing column lists them.
            columns.extend(unread.iter().map(|name| (name.clone(), Value::Null)));
        }
        let row = row(&value, decimal, fingerprint);
        rows.push(row.map_err(|misfit| misfit.at(format_args!("row {number}")))?);
    }
    Ok(rows)
}

fn row<T: DeserializeOwned>(
    value: &Value,
    decimal: Option<Mark>,
    fingerprint: &RefCell<Fingerprint>,
) -> Result<T, Misfit> {
    let notation = Notation::new(decimal);
    T::deserialize(Cell { content: Content::Json(value), notation, fingerprint })
}
