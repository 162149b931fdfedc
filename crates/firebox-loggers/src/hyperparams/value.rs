use std::collections::BTreeMap;
use std::fmt;

use firebox_core::internal::json_float::JsonFloat;
use serde::{Deserialize, Serialize, Serializer};

use crate::number;

/// One value of [`Hyperparams`](crate::Hyperparams). It displays as plain text, and a list or map as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Hyperparam {
    /// `None` or `()`.
    Null,
    /// A truth value.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// A whole number above `i64::MAX`, such as a seed.
    Unsigned(u64),
    /// Any other number. An `f32` keeps its decimal digits: `0.1f32` is `0.1`.
    Float(#[serde(serialize_with = "serialize_float")] f64),
    /// A string, or the name of an enum's variant.
    Text(String),
    /// A sequence or tuple.
    List(Vec<Self>),
    /// A struct or map.
    Map(BTreeMap<String, Self>),
}

impl Hyperparam {
    pub(crate) fn flatten_into(&self, path: &str, leaves: &mut BTreeMap<String, Self>) {
        match self {
            Self::Map(map) => {
                for (name, value) in map {
                    value.flatten_into(&format!("{path}/{name}"), leaves);
                }
            }
            Self::List(list) if list.iter().any(|item| matches!(item, Self::Map(_))) => {
                for (index, value) in list.iter().enumerate() {
                    value.flatten_into(&format!("{path}/{index}"), leaves);
                }
            }
            leaf => {
                leaves.insert(free_name(path, |name| leaves.contains_key(name)), leaf.clone());
            }
        }
    }
}

/// The first of `name`, `name_2`, `name_3` and so on that is not taken.
pub(crate) fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let (mut candidate, mut number) = (name.to_owned(), 1);
    while is_taken(&candidate) {
        number += 1;
        candidate = format!("{name}_{number}");
    }
    candidate
}

impl fmt::Display for Hyperparam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Float(value) => f.write_str(&number::python_repr(*value)),
            other => f.write_str(&serde_json::to_string(other).map_err(|_| fmt::Error)?),
        }
    }
}

pub(super) const FLOAT: &str = "firebox_loggers::Float";

/// Spells out NaN for JSON, under a name that lets `Capture` take it for a number again.
fn serialize_float<S: Serializer>(value: &f64, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_newtype_struct(FLOAT, &JsonFloat(*value))
}
