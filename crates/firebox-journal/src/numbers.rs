//! Numbers that JSON cannot hold as numbers: NaN, the infinities and 64-bit hashes.

use std::fmt;

use firebox_core::internal::json_float;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A float that is written as text if it is not finite. Equal ones have the same bits, or are NaN.
#[derive(Clone, Copy, Debug, Default)]
pub struct Number(pub f64);

impl Number {
    /// The difference as a part of the larger. It is infinite if only one of the two is finite.
    pub fn relative_difference(self, other: Self) -> f64 {
        match (self.0, other.0) {
            (a, b) if a == b || self == other => 0.0,
            (a, b) if a.is_finite() && b.is_finite() => (a - b).abs() / a.abs().max(b.abs()),
            _ => f64::INFINITY,
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits() || self.0.is_nan() && other.0.is_nan()
    }
}

/// The format's precision counts significant digits, and is six by default.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = format!("{:.*e}", f.precision().unwrap_or(6).saturating_sub(1), self.0);
        match rounded.parse::<f64>().unwrap_or(self.0) {
            x if x == 0.0 || (1e-4..1e6).contains(&x.abs()) => write!(f, "{x}"),
            x => write!(f, "{x:e}"),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { to.serialize_f64(self.0) } else { to.collect_str(&self.0) }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        json_float::deserialize(from).map(Self)
    }
}

/// 64 bits as hexadecimal text, since many readers of JSON round such a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hash(pub u64);

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{:016x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        u64::from_str_radix(&String::deserialize(from)?, 16).map(Self).map_err(D::Error::custom)
    }
}
