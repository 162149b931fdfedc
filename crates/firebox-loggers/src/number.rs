//! How floats are written in logs.

/// For `#[serde(with)]` on [`Scalars`](crate::Scalars), whose values may be NaN or infinite.
pub(crate) mod map {
    use std::collections::BTreeMap;

    use firebox_core::internal::json_float::JsonFloat;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::Scalars;

    pub(crate) fn serialize<S: Serializer>(map: &Scalars, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(map.iter().map(|(key, &value)| (key, JsonFloat(value))))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Scalars, D::Error> {
        let map = BTreeMap::<String, JsonFloat>::deserialize(from)?;
        Ok(map.into_iter().map(|(key, value)| (key, value.0)).collect())
    }
}

/// The shortest text that reads back as `value`, spelled as Python does: `1.0`, `1e-07`, `nan`.
pub(crate) fn python_repr(value: f64) -> String {
    let text = format!("{value:?}").to_lowercase();
    let Some((digits, exponent)) = text.split_once('e') else { return text };
    let (sign, magnitude) = exponent.strip_prefix('-').map_or(('+', exponent), |rest| ('-', rest));
    format!("{digits}e{sign}{magnitude:0>2}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelled_as_in_python() {
        let values = [1.0, 1e-4, 1e-7, -2.5e300, 1e15, 1e16, f64::NAN, f64::NEG_INFINITY];
        let expected = "1.0 0.0001 1e-07 -2.5e+300 1000000000000000.0 1e+16 nan -inf";
        assert_eq!(values.map(python_repr).join(" "), expected);
    }
}
