//! How values and statuses are written, in the table, the page and the dashboard alike.

use firebox_chart::short;
use firebox_checkpoint::Goal;
use firebox_core::internal::json_float::JsonFloat;
use firebox_core::internal::status::Status;
use serde_json::{Value, json};

use crate::standing::Standing;

/// JSON has no NaN or infinity, so those are text, as in firebox's logs.
pub(crate) fn number(value: f64) -> Value {
    json!(JsonFloat(value))
}

pub(crate) fn text_of(hyperparam: &Value) -> String {
    match hyperparam {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => short(number.as_f64().unwrap_or_default(), 15),
        other => other.to_string(),
    }
}

pub(crate) fn word_for(status: Status) -> String {
    text_of(&json!(status))
}

/// Such as "450 (83%)".
pub(crate) fn progress(Standing { report, .. }: &Standing) -> String {
    let share = report.progress.map(|share| format!(" ({:.0}%)", (100.0 * share).floor()));
    format!("{}{}", report.iteration, share.unwrap_or_default())
}

/// "min" or "max".
pub(crate) fn extreme(goal: Goal) -> &'static str {
    if goal == Goal::Minimize { "min" } else { "max" }
}
