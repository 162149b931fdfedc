use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use crate::Input;
use crate::classification::counts::Tally;
use crate::classification::macros::classifier;
use crate::classification::task::Task;

classifier! {
    /// For each class or label, the share of samples that are predicted as it. A binary task gives
    /// two numbers, for class 0 and class 1. See [`Task`] for the inputs.
    SelectionRate(Settings, Tally), "selection_rate",
    validate: |settings| settings.task.validate(),
    reduce: reduce,
    compute: |tally, _| tally.selection_rates().map(Value::Vector),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Settings {
    task: Task,
}
