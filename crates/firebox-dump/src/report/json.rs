//! The report as data.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::{Comparison, Hint, Operand, Report, Status};
use crate::read::torch_name;
use crate::{Difference, Statistics};

const VERSION: u32 = 1;

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // SGLang's order. `position` gives that of execution.
        let mut rows: Vec<_> =
            self.tensors.iter().enumerate().map(|(at, row)| Row(at, row)).collect();
        rows.sort_by_key(|Row(_, row)| {
            (row.rank.unwrap_or(0), row.dump_index.unwrap_or(0), &row.name)
        });
        let first = rows.iter().filter(|row| row.1.status == Status::Fail).min_by_key(|row| row.0);

        let mut unpaired: Vec<_> = self.unpaired_baseline.iter().collect();
        unpaired.sort_by_key(|value| {
            (value.rank.unwrap_or(0), value.dump_index.unwrap_or(0), &value.name)
        });
        let unpaired = unpaired.into_iter().map(|value| {
            let mut object = json!({ "name": value.name, "file": value.file });
            if let Some(error) = &value.error {
                object["error"] = json!(error);
            }
            object
        });

        let [pass, fail, skip] = [Status::Pass, Status::Fail, Status::Skip].map(|s| self.count(s));
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("version", &VERSION)?;
        map.serialize_entry("warning", &self.warning())?;
        map.serialize_entry("verdict", &self.verdict())?;
        map.serialize_entry("summary", &json!({ "pass": pass, "fail": fail, "skip": skip }))?;
        map.serialize_entry("first_divergence", &first)?;
        map.serialize_entry("tensors", &rows)?;
        map.serialize_entry("unpaired_baseline", &unpaired.collect::<Value>())?;
        map.serialize_entry("not_read", &self.not_read)?;
        map.serialize_entry("unused_rules", &self.unused_rules)?;
        map.end()
    }
}

/// A comparison with its position. It becomes a tree only while it is written.
struct Row<'a>(usize, &'a Comparison);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(position, row) = self;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &row.name)?;
        map.serialize_entry("step", &row.step)?;
        map.serialize_entry("rank", &row.rank)?;
        map.serialize_entry("duplicate_index", &row.duplicate_index)?;
        map.serialize_entry("tags", &row.tags)?;
        map.serialize_entry("position", position)?;
        map.serialize_entry("status", &row.status)?;
        map.serialize_entry("reason", &row.reason)?;
        map.serialize_entry("error", &row.error)?;
        map.serialize_entry("threshold", &row.threshold.map(number))?;
        for (key, value) in measurements(row.difference.as_ref()) {
            map.serialize_entry(&key, &value)?;
        }
        if let Some(rounded) = &row.as_smaller_dtype {
            map.serialize_entry("as_bfloat16", &measurements(Some(rounded)))?;
        }
        let hint = row.hint.as_ref().map(|hint| match hint {
            Hint::Transposed(pattern) => json!({ "kind": "transpose", "rearrange": pattern }),
            Hint::Factor(factor) => json!({ "kind": "factor", "factor": number(*factor) }),
            Hint::RoundingNoise(floor) => json!({ "kind": "noise", "floor": number(*floor) }),
        });
        map.serialize_entry("hint", &hint)?;
        map.serialize_entry("baseline", &row.baseline.as_ref().map(operand))?;
        map.serialize_entry("target", &operand(&row.target))?;
        map.end()
    }
}

fn measurements(difference: Option<&Difference>) -> Map<String, Value> {
    let measured = difference.filter(|d| d.argmax.is_some());
    let fields = [
        ("rel_diff", difference.map(|d| number(d.rel_diff))),
        ("max_abs_diff", difference.map(|d| number(d.max_abs_diff))),
        ("mean_abs_diff", difference.map(|d| number(d.mean_abs_diff))),
        ("argmax", measured.map(|d| json!(d.argmax))),
        ("baseline_at_max", measured.map(|d| number(d.baseline_at_max))),
        ("target_at_max", measured.map(|d| number(d.target_at_max))),
    ];
    fields.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

fn operand(operand: &Operand) -> Value {
    let mut object = json!({
        "name": operand.name,
        "file": operand.file,
        "shape": operand.shape,
        "dtype": operand.dtype.map(torch_name),
        "python_type": operand.python_type,
    });
    if let Some(statistics) = &operand.statistics {
        object["nan_count"] = statistics.nan_count.into();
        object["inf_count"] = statistics.inf_count.into();
        object["stats"] = summary(statistics);
    }
    object
}

/// Null unless there are values and all are finite.
fn summary(statistics: &Statistics) -> Value {
    let Statistics { mean, std, min, max, nan_count, inf_count, percentiles } = *statistics;
    if nan_count + inf_count > 0 || min.is_nan() {
        return Value::Null;
    }
    let mut object = json!({ "mean": number(mean), "std": number(std), "min": min, "max": max });
    for (percent, value) in Statistics::PERCENTS.iter().zip(percentiles.into_iter().flatten()) {
        object[format!("p{percent}")] = number(value);
    }
    object
}

/// JSON has no NaN or infinities, so they are the strings `nan`, `inf` and `-inf`.
fn number(value: f64) -> Value {
    if value.is_finite() { value.into() } else { value.to_string().to_lowercase().into() }
}
