use std::collections::BTreeMap;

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
    /// The distinct ones among `labels`. It warns of a label that only one row has, and of two that
    /// differ only in letter case.
    ///
    /// # Errors
    ///
    /// If one is empty, or there are fewer than two.
    pub fn of(labels: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let mut counts = BTreeMap::new();
        for (label, row) in labels.into_iter().zip(1u64..) {
            let label = plain(label.as_ref());
            ensure!(!label.is_empty(), "row {row} has no label");
            *counts.entry(label).or_insert(0) += 1;
        }
        doubts(&counts).for_each(|doubt| warning!("{doubt}"));
        let mut names = Vec::from_iter(counts.into_keys());
        ensure!(names.len() >= 2, "a classifier needs two labels or more, but has only {names:?}");
        let number = |name: &String| name.parse().unwrap_or(f64::INFINITY);
        names.sort_by(|a, b| number(a).total_cmp(&number(b)));
        Ok(Self { indices: names.iter().cloned().zip(0..).collect(), names })
    }

    /// The names, in the order of their numbers.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of `label`.
    ///
    /// # Errors
    ///
    /// If it is none of the labels. The message suggests similar ones.
    pub fn index(&self, label: &str) -> Result<usize> {
        let Some(&index) = self.indices.get(&plain(label)) else {
            let (count, hint) = (self.names.len(), did_you_mean(label, &self.names));
            bail!("the label {label:?} is none of the {count} that are known{hint}");
        };
        Ok(index)
    }

    /// The name with the highest of `scores`. It is `None` unless there is one score for each label
    /// and none is NaN.
    pub fn most_likely(&self, scores: &[f64]) -> Option<&str> {
        if scores.len() != self.names.len() || scores.iter().any(|score| score.is_nan()) {
            return None;
        }
        let scored = self.names.iter().zip(scores);
        scored
            .reduce(|best, next| if next.1 > best.1 { next } else { best })
            .map(|(name, _)| &**name)
    }
}

/// A spreadsheet, pandas or NumPy may write the whole number 3 as `3.0`, `3,00` or `3.000e+00`.
fn plain(label: &str) -> String {
    let label = label.trim();
    let has_exponent = label.contains("e+") || label.contains("E+");
    let number = label.replace(',', ".").parse::<f64>().ok().filter(|_| has_exponent);
    match (label.split_once(['.', ',']), number) {
        (Some((whole, "0" | "00")), _) if whole.parse::<i64>().is_ok() => whole.into(),
        (_, Some(number)) if number.fract() == 0.0 => number.to_string(),
        _ => label.into(),
    }
}

/// The warnings. A typing error, an `n/a` or a row of totals would each become a class of its own.
fn doubts(counts: &BTreeMap<String, u64>) -> impl Iterator<Item = String> {
    let mut seen = BTreeMap::new();
    let twins =
        counts.keys().find_map(|name| Some((seen.insert(name.to_lowercase(), name)?, name)));
    let twins = twins.map(|(one, other)| {
        format!("the labels {one:?} and {other:?} differ only in letter case, and are two classes")
    });
    let lone = Vec::from_iter(counts.keys().filter(|&name| counts[name] == 1));
    let lone = (!lone.is_empty() && lone.len() < counts.len()).then(|| {
        let (count, first) = (lone.len(), &lone[..lone.len().min(3)]);
        format!(
            "{count} of the labels stand in only one row and are classes too, such as {first:?}"
        )
    });
    twins.into_iter().chain(lone)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twins_and_lone_labels_are_doubted() {
        let of = |counts: &[(&str, u64)]| {
            Vec::from_iter(doubts(&counts.iter().map(|&(name, n)| (name.into(), n)).collect()))
        };
        assert_eq!(of(&[("ham", 9), ("spam", 2)]), [""; 0]);
        assert_eq!(of(&[("ham", 1), ("spam", 1)]), [""; 0]);
        let [twins, lone] = of(&[("ham", 9), ("Ham", 2), ("n/a", 1)]).try_into().unwrap();
        assert!(twins.contains(r#""Ham" and "ham""#) && lone.ends_with(r#"such as ["n/a"]"#));
    }
}
