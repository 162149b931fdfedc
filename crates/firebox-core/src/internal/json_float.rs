//! Floats in formats such as JSON, which have no NaN or infinity.
//!
//! The two functions are for `#[serde(with)]` on an `f64`.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A float that text formats write as `"NaN"`, `"Infinity"` or `"-Infinity"` when it is not finite.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JsonFloat(#[serde(with = "self")] pub f64);

/// Writes `value` as a [`JsonFloat`].
pub fn serialize<S: Serializer>(value: &f64, to: S) -> Result<S::Ok, S::Error> {
    match *value {
        value if value.is_finite() || !to.is_human_readable() => to.serialize_f64(value),
        f64::INFINITY => to.serialize_str("Infinity"),
        f64::NEG_INFINITY => to.serialize_str("-Infinity"),
        _ => to.serialize_str("NaN"),
    }
}

/// Reads a number, or any text that Rust takes for one, such as `"inf"`.
pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Written {
        Number(f64),
        Word(String),
    }
    match Written::deserialize(from)? {
        Written::Number(value) => Ok(value),
        Written::Word(word) => word.parse().map_err(D::Error::custom),
    }
}
