mod capture;
mod value;

use std::collections::BTreeMap;

use firebox_core::{Context, Result};
use serde::{Deserialize, Serialize};

pub use self::value::Hyperparam;
pub(crate) use self::value::free_name;

/// The settings of a run: a tree of plain values, by name.
///
/// ```
/// use firebox_loggers::{Hyperparam, Hyperparams};
///
/// #[derive(serde::Serialize)]
/// struct Config { epochs: u32, optimizer: Adam }
/// #[derive(serde::Serialize)]
/// struct Adam { beta: f32 }
///
/// let hyperparams = Hyperparams::new(&Config { epochs: 3, optimizer: Adam { beta: 0.9 } })?;
/// assert_eq!(hyperparams.flatten()["optimizer/beta"], Hyperparam::Float(0.9));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hyperparams(BTreeMap<String, Hyperparam>);

impl Hyperparams {
    /// The fields of a struct or the entries of a map. Any other value gets the name `value`.
    ///
    /// Fails only if the value's own `Serialize` does.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let captured = value.serialize(capture::Capture);
        Ok(match captured.context(|| "cannot read the hyper-parameters")? {
            Hyperparam::Map(map) => Self(map),
            Hyperparam::Null => Self::default(),
            other => Self([("value".into(), other)].into()),
        })
    }

    /// The top-level value of this name.
    pub fn get(&self, name: &str) -> Option<&Hyperparam> {
        self.0.get(name)
    }

    /// The top-level values, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Hyperparam)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the top-level values of `other`, which replace those of the same name.
    pub fn merge(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The leaves of the tree, with their paths joined by `/`.
    ///
    /// A list that holds a map is entered by index, any other list is a leaf, and an empty map is
    /// left out. Where two paths would be the same, the later gets `_2`, `_3` and so on.
    pub fn flatten(&self) -> BTreeMap<String, Hyperparam> {
        let mut leaves = BTreeMap::new();
        self.0.iter().for_each(|(name, value)| value.flatten_into(name, &mut leaves));
        leaves
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flat(value: &impl Serialize) -> String {
        let leaves = Hyperparams::new(value).unwrap().flatten();
        leaves.iter().map(|(path, leaf)| format!("{path}={leaf}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn flattening_loses_no_value() {
        assert_eq!(flat(&json!({"a": null, "b": {}, "c": [], "d": [1, 2]})), "a=null c=[] d=[1,2]");
        assert_eq!(flat(&json!({"key": [{"x": 1}, {"x": 2}]})), "key/0/x=1 key/1/x=2");
        assert_eq!(flat(&json!({"a/b": 1, "a": {"b": 2}})), "a/b=2 a/b_2=1");
    }

    #[test]
    fn every_shape_of_serde_is_taken() {
        #[derive(Serialize)]
        enum Choice {
            Unit,
            Newtype(f32),
            Tuple(char, u128),
            Struct { seed: u64 },
        }
        let choices = BTreeMap::from([
            ((0, 0), Choice::Unit),
            ((0, 1), Choice::Newtype(f32::NAN)),
            ((0, 2), Choice::Tuple('x', u128::MAX)),
            ((0, 3), Choice::Struct { seed: u64::MAX }),
        ]);
        let expected = format!(
            r#"[0,0]=Unit [0,1]/Newtype=nan [0,2]/Tuple=["x","{}"] [0,3]/Struct/seed={}"#,
            u128::MAX,
            u64::MAX
        );
        assert_eq!(flat(&choices), expected);
        assert_eq!(flat(&1e-3f32), "value=0.001");
        assert_eq!(flat(&()), "");
        assert_eq!(flat(&Hyperparams::new(&f64::INFINITY).unwrap()), "value=inf");
    }
}
