//! Comparing two sides.
//!
//! `pairing` finds the baseline of each selected target. `judge` measures each pair, on all cores:
//! it merges ranks' parts by `shards`, and asks `hint` for the cause of a failure. `noise` then adds
//! the hints that need all rows. Statistics take another read, so by default only the first failure
//! gets them.

mod hint;
mod judge;
mod noise;
mod pairing;
mod shards;

use std::borrow::Cow;
use std::ops::RangeBounds;

use firebox_core::{Backend, Context, HostTensor, Result, ensure};
use rayon::prelude::*;
use regex::Regex;

use self::judge::Judge;
use self::pairing::Selection;
use crate::entry::Order;
use crate::report::{Report, Status};
use crate::rules::Base;
use crate::steps::Steps;
use crate::{Rules, Side};

/// Pairs the tensors of two runs, and finds the first that differs.
///
/// Two tensors are a pair if their name, step, rank and the tags that both sides use are the same.
/// A name that repeats is paired in order. Files are streamed on all cores and never written to.
///
/// ```
/// use firebox_core::HostTensor;
/// use firebox_dump::{Comparator, Side};
///
/// let run = |scale: f32| {
///     let hidden = HostTensor::vector(vec![scale, 3.0 * scale]);
///     Side::from_tensors("run", [("input", vec![1.0f32, 3.0].into()), ("hidden", hidden)])
/// };
/// let report = Comparator::new().compare(&run(1.0), &run(1.01))?;
/// assert_eq!(report.first_divergence().map(|tensor| &*tensor.name), Some("hidden"));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Comparator {
    rules: Rules,
    steps: Steps,
    baseline_start: Option<u64>,
    filter: Option<String>,
    strict: bool,
    all_statistics: bool,
}

impl Default for Comparator {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            steps: Steps::new(..),
            baseline_start: None,
            filter: None,
            strict: false,
            all_statistics: false,
        }
    }
}

impl Comparator {
    /// Compares everything by the default [`Rules`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Judges by these rules.
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Compares only these steps of the target. A tensor without a step is always compared.
    pub fn steps(self, steps: impl RangeBounds<u64>) -> Self {
        Self { steps: Steps::new(steps), ..self }
    }

    /// Pairs the start of [`steps`](Self::steps) with this step of the baseline, and so on from there.
    pub fn baseline_start(self, step: u64) -> Self {
        Self { baseline_start: Some(step), ..self }
    }

    /// Compares only the targets in whose name, or whose label as in
    /// `step=0___rank=0___dump_index=1___name=x___layer=2`, this regular expression finds a match.
    pub fn filter(self, pattern: impl Into<String>) -> Self {
        Self { filter: Some(pattern.into()), ..self }
    }

    /// Counts a tensor that only one side has, or any other skip, as a mismatch.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Computes [`Statistics`](crate::Statistics) for every tensor, not only the first divergence.
    pub fn all_statistics(self, all_statistics: bool) -> Self {
        Self { all_statistics, ..self }
    }

    /// Compares two runs.
    ///
    /// # Errors
    ///
    /// Fails only if an option is malformed. Whatever is wrong with a tensor is in the report.
    pub fn compare(&self, baseline: &Side, target: &Side) -> Result<Report> {
        self.rules.check()?;
        ensure!(!self.steps.is_empty(), "the range of steps to compare is empty");
        let filter = self.filter.as_deref().map(Regex::new).transpose();
        let selection = Selection {
            rules: &self.rules,
            steps: self.steps,
            baseline_start: self.baseline_start.unwrap_or(self.steps.first),
            filter: filter.context(|| "the filter is not a regular expression")?,
        };
        let is_sglang = self.rules.base == Base::Sglang;
        let sides = [baseline, target]
            .map(|side| if is_sglang { side.with_whole_dumps() } else { Cow::Borrowed(side) });
        let [baseline, target] = sides.each_ref().map(|side| &**side);
        let (pairs, unpaired_baseline) = pairing::pair(baseline, target, &selection);

        let judge = Judge::new(&self.rules);
        let mut tensors: Vec<_> = pairs
            .par_iter()
            .with_max_len(1)
            .map(|pair| judge.judge(pair, self.all_statistics))
            .collect();
        let first = tensors.iter().position(|tensor| tensor.status == Status::Fail);
        if let Some(first) = first.filter(|_| !self.all_statistics) {
            tensors[first] = judge.judge(&pairs[first], true);
        }

        noise::point_out(&mut tensors);

        let [baseline_names, target_names] = [baseline, target].map(|side| {
            let holders = side.entries.iter().filter_map(|entry| entry.holder.as_deref());
            Vec::from_iter(side.names().chain(holders.map(|dump| &*dump.label.name)))
        });
        let not_read = baseline.not_read.iter().chain(&target.not_read);
        Ok(Report {
            titles: [baseline.title.clone(), target.title.clone()],
            are_empty: [baseline, target].map(|side| side.entries.is_empty()),
            tensors,
            unpaired_baseline,
            not_read: not_read.map(|path| path.display().to_string()).collect(),
            unused_rules: self.rules.unused(&baseline_names, &target_names),
            knows_order: baseline.order().max(target.order()) == Order::Execution,
            strict: self.strict,
            forgives_damage: is_sglang,
        })
    }

    /// Compares two tensors, which the rules and the report know as `tensor`.
    pub fn compare_tensors(&self, baseline: HostTensor, target: HostTensor) -> Result<Report> {
        let side = |title, tensor| Side::from_tensors(title, [("tensor", tensor)]);
        self.compare(&side("left", baseline), &side("right", target))
    }
}

/// Asserts that two tensors on a device match by the default [`Rules`].
///
/// ```
/// use firebox_core::Host;
///
/// firebox_dump::assert_close(&Host::new(), vec![1.0f32, 2.0], vec![1.0f32, 2.000001]);
/// ```
///
/// For other rules or two devices, use [`Comparator::compare_tensors`] and [`Report::assert_match`].
///
/// # Panics
///
/// Panics with the report if they do not match, or with the cause if they cannot be read.
#[track_caller]
#[expect(clippy::panic, reason = "an assertion fails by panicking")]
pub fn assert_close<B: Backend>(
    backend: &B,
    baseline: impl Into<B::Tensor>,
    target: impl Into<B::Tensor>,
) {
    let compare = || {
        Comparator::new()
            .compare_tensors(backend.read(&baseline.into())?, backend.read(&target.into())?)
    };
    match compare() {
        Ok(report) => report.assert_match(),
        Err(error) => panic!("cannot compare the tensors: {error}"),
    }
}
