use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use firebox_core::{Result, Value, bail};
use serde::{Deserialize, Serialize};

/// The latest value of each metric, by name. `Display` prints the scalar ones as a table.
///
/// ```
/// let mut metrics = firebox_engine::Metrics::default();
/// metrics.set("loss", 0.25);
/// assert_eq!(metrics.scalar("loss"), Some(0.25));
/// assert!(metrics.check_name("lost").is_err());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    readings: BTreeMap<String, Reading>,
    /// The metrics that exist but have no value now.
    #[serde(default)]
    withdrawn: BTreeSet<String>,
    revision: u64,
    /// The epoch and the iteration that new values get.
    #[serde(skip)]
    now: (u64, u64),
    /// Whether new values come from `Attachment::settle`, and not from a handler of an event.
    #[serde(skip)]
    is_on_demand: bool,
    /// The prefixes of metrics that are yet to come, such as a validation's before its first run.
    #[serde(skip)]
    announced: BTreeSet<String>,
    /// For each prefix, a description of the data that its metrics are measured on.
    #[serde(skip)]
    bases: BTreeMap<String, String>,
}

/// A metric's value, and when it was published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    /// The value.
    pub value: Value,
    /// The epoch in which it was published.
    pub epoch: u64,
    /// The iteration in which it was published.
    pub iteration: u64,
    /// The [`Metrics::revision`] that it brought about.
    pub revision: u64,
    #[serde(default)]
    pub(crate) is_on_demand: bool,
}

impl Metrics {
    /// A metric's latest reading.
    pub fn get(&self, name: &str) -> Option<&Reading> {
        self.readings.get(name)
    }

    /// A metric's latest value, if that is one number.
    pub fn scalar(&self, name: &str) -> Option<f64> {
        self.get(name)?.value.as_scalar()
    }

    /// Fails, listing the known names, unless `name` is among [`names`](Self::names) or may yet
    /// come from a validation that has not run. This catches a misspelt name.
    pub fn check_name(&self, name: &str) -> Result<()> {
        let is_announced = self.announced.iter().any(|prefix| name.starts_with(prefix));
        if is_announced || self.names().any(|known| known == name) {
            return Ok(());
        }
        let published = self.names().map(|name| format!("`{name}`"));
        let announced = self.announced.iter().map(|prefix| format!("`{prefix}..`"));
        match Vec::from_iter(published.chain(announced)).join(", ").as_str() {
            "" => bail!("there is no metric `{name}`, nor any other"),
            known => bail!("there is no metric `{name}`; there are {known}"),
        }
    }

    /// The names of the metrics that have a value, and then of those that have been withdrawn.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.readings.keys().chain(&self.withdrawn).map(String::as_str)
    }

    /// All readings, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Reading)> {
        self.readings.iter().map(|(name, reading)| (name.as_str(), reading))
    }

    /// A number that grows with each published value. Its size means nothing.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The readings that were published after `revision`, by name.
    pub fn since(&self, revision: u64) -> impl Iterator<Item = (&str, &Reading)> {
        self.iter().filter(move |(_, reading)| reading.revision > revision)
    }

    /// Publishes a value.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.revision += 1;
        let Self { now: (epoch, iteration), revision, is_on_demand, .. } = *self;
        let reading = Reading { value: value.into(), epoch, iteration, revision, is_on_demand };
        match self.readings.get_mut(name) {
            Some(old) => *old = reading,
            None => {
                self.withdrawn.remove(name);
                self.readings.insert(name.into(), reading);
            }
        }
    }

    /// Withdraws a metric that has no value now. Its name stays known.
    pub fn remove(&mut self, name: &str) {
        self.readings.remove(name);
        self.withdrawn.insert(name.into());
    }

    pub(crate) fn announce(&mut self, prefix: &str, is_to_come: bool) {
        if is_to_come {
            self.announced.insert(prefix.into());
        } else {
            self.announced.remove(prefix);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.readings.clear();
        self.withdrawn.clear();
        self.announced.clear();
        self.bases.clear();
    }

    pub(crate) fn stamp(&mut self, now: (u64, u64), is_on_demand: bool) {
        (self.now, self.is_on_demand) = (now, is_on_demand);
    }

    pub(crate) fn set_basis(&mut self, prefix: &str, basis: &str) {
        self.bases.insert(prefix.into(), basis.into());
    }

    /// The longest prefix that fits decides, and it sorts last.
    pub(crate) fn basis(&self, name: &str) -> Option<&str> {
        let mut bases = self.bases.iter();
        bases.rfind(|(prefix, _)| name.starts_with(*prefix)).map(|(_, basis)| basis.as_str())
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = || self.iter().filter_map(|(name, r)| Some((name, r.value.as_scalar()?)));
        let width = rows().map(|(name, _)| name.chars().count()).fold("metric".len(), usize::max);
        write!(f, "{:width$}  {:>10}", "metric", "value")?;
        rows().try_for_each(|(name, value)| write!(f, "\n{name:width$}  {value:>10.4}"))
    }
}
