use std::collections::{BTreeMap, BTreeSet};

use firebox_core::internal::near::did_you_mean;
use firebox_core::{Result, bail, ensure, warning};

/// The classes of a classifier: their names, and their numbers from 0.
///
/// They are sorted, so their numbers do not depend on the order of the rows. `3.0` is the label `3`.
///
/// ```
/// let labels = firebox_data::Labels::of(["10", "9", "10.0"])?;
/// assert_eq!(labels.names(), ["9", "10"]);
/// assert_eq!((labels.index("10")?, labels.most_likely(&[0.8, 0.2])), (1, Some("9")));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels {
    names: Vec<String>,
    indices: BTreeMap<String, usize>,
}

impl Labels {
    /// The distinct ones among `labels`.
    ///
    /// # Errors
    ///
    /// If one is empty, or there are fewer than two.
    pub fn of(labels: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let mut distinct = BTreeSet::new();
        for (label, row) in labels.into_iter().zip(1u64..) {
            let label = plain(label.as_ref());
            ensure!(!label.is_empty(), "row {row} has no label");
            distinct.insert(label.to_owned());
        }
        let mut names = Vec::from_iter(distinct);
        ensure!(names.len() >= 2, "a classifier needs two labels or more, but has only {names:?}");
        let number = |name: &String| name.parse().unwrap_or(f64::INFINITY);
        names.sort_by(|a, b| number(a).total_cmp(&number(b)));
        let mut seen = BTreeMap::new();
        if let Some((one, other)) =
            names.iter().find_map(|name| Some((seen.insert(name.to_lowercase(), name)?, name)))
        {
            warning!(
                "the labels {one:?} and {other:?} differ only in letter case, and are two classes"
            );
        }
        Ok(Self { indices: names.iter().cloned().zip(0..).collect(), names })
    }

    /// The names, in the order of their numbers.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of `label`.
    pub fn index(&self, label: &str) -> Result<usize> {
        let Some(&index) = self.indices.get(plain(label)) else {
            let (count, hint) = (self.names.len(), did_you_mean(label, &self.names));
            bail!("the label {label:?} is none of the {count} that are known{hint}");
        };
        Ok(index)
    }

    /// The name with the highest of `scores`. There is none unless each label has a score.
    pub fn most_likely(&self, scores: &[f64]) -> Option<&str> {
        let scored = self.names.iter().zip(scores).filter(|_| scores.len() == self.names.len());
        scored
            .reduce(|best, next| if next.1 > best.1 { next } else { best })
            .map(|(name, _)| &**name)
    }
}

/// A spreadsheet or pandas may write a whole number with a fraction of zeros.
fn plain(label: &str) -> &str {
    let label = label.trim();
    match label.split_once(['.', ',']) {
        Some((whole, "0" | "00")) if whole.parse::<i64>().is_ok() => whole,
        _ => label,
    }
}
