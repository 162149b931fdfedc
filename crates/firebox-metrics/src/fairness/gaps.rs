//! The widest gap between groups, from totals for each group.

use std::ops::Range;

use firebox_core::{Backend, Result, Value};
use serde::{Deserialize, Serialize};

use crate::builtin::{builtin, declare};
use crate::classification::counts::Tally;
use crate::classification::macros::with_task;
use crate::classification::task::{Decisions, Kind, Task};
use crate::error::require;
use crate::totals::counts::Share;
use crate::totals::{fit, require_samples};
use crate::{Input, check};

const MAX_GROUPS: usize = 1 << 16;
/// So many pairs of a group and a class take 512 MiB.
const MAX_COUNTS: usize = 1 << 24;

/// `count` adds the samples of a batch to the totals, and `rates` gives a group's numbers: NaN or none
/// where it has no samples.
macro_rules! gap {
    ($(#[$docs:meta])* $type:ident($totals:ty), $name:literal, count: $count:expr, rates: $rates:expr $(,)?) => {
        declare! {
            $(#[$docs])*
            ///
            /// It takes `(predictions, targets, groups)`: those of its [`Task`], and each sample's
            /// group, `[N]`. Groups without samples are left out, and it is undefined if only one
            /// has samples.
            $type(Vec<$totals>, Settings)
        }

        impl $type {
            /// For samples in the groups `0..groups`, at most 2^16.
            pub fn new(groups: usize) -> Self {
                Self::with(Settings { task: Task::default(), groups })
            }
        }

        with_task!($type);

        builtin!($type, $name, {
            fn validate(&self) -> Result<()> {
                self.settings.validate()
            }

            fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
                self.settings.reduce(backend, &batch)
            }

            fn accumulate(&mut self, batch: &Input) -> Result<()> {
                self.settings.validate()?;
                let samples = self.settings.read(batch)?;
                if samples.decisions.counted().next().is_none() {
                    return Ok(());
                }
                $count(&mut self.totals, &self.settings, &samples)
            }

            fn compute(&self) -> Result<Value> {
                widest_gap(self.totals.iter().map($rates))
            }
        });
    };
}

gap! {
    /// The highest [`SelectionRate`](crate::SelectionRate) among the groups minus the lowest, for the
    /// class or label where that gap is widest.
    ///
    /// ```
    /// use firebox_core::{Host, Value};
    /// use firebox_metrics::{DemographicParityDifference, Meter, Task};
    ///
    /// let parity = DemographicParityDifference::new(2).task(Task::binary());
    /// let mut parity = Meter::new(Host::new(), parity)?;
    /// parity.update((vec![0.9, 0.8, 0.7, 0.1], vec![1, 0, 1, 0], vec![0, 0, 1, 1]))?;
    /// assert_eq!(parity.compute()?, Value::Scalar(0.5));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    DemographicParityDifference(Tally), "demographic_parity_difference",
    count: count_selections,
    rates: |tally| tally.selection_rates().unwrap_or_default(),
}

fn count_selections(
    tallies: &mut Vec<Tally>,
    settings: &Settings,
    samples: &Samples,
) -> Result<()> {
    let (Settings { task, groups }, decisions) = (settings, &samples.decisions);
    let classes =
        if let Kind::Multilabel(labels) = task.kind() { labels } else { decisions.classes()? };
    check::count("groups times classes", groups.saturating_mul(classes), MAX_COUNTS)?;
    fit(tallies, *groups)?;
    // All groups get their classes now. A batch or a merge with another number of classes then
    // fails at the first group, before any total has changed.
    tallies.iter_mut().try_for_each(|tally| tally.count(task, decisions, 0..0))?;
    samples
        .each()
        .try_for_each(|(group, positions)| tallies[group].count(task, decisions, positions))
}

gap! {
    /// The highest [`Accuracy`](crate::Accuracy) among the groups minus the lowest. A multilabel
    /// sample is right when all its labels are.
    SubgroupAccuracyDifference(Share), "subgroup_accuracy_difference",
    count: count_hits,
    rates: |share| Vec::from_iter(share.value()),
}

fn count_hits(shares: &mut Vec<Share>, settings: &Settings, samples: &Samples) -> Result<()> {
    fit(shares, settings.groups)?;
    for (group, positions) in samples.each() {
        if let Kind::Multilabel(_) = settings.task.kind() {
            shares[group].extend(samples.decisions.are_right(positions));
        } else {
            let counted = samples.decisions.counted_in(positions);
            shares[group].extend(counted.map(|(_, prediction, target)| prediction == target));
        }
    }
    Ok(())
}

fn widest_gap(groups: impl Iterator<Item = Vec<f64>>) -> Result<Value> {
    let groups = Vec::from_iter(groups.filter(|rates| rates.iter().any(|rate| !rate.is_nan())));
    require_samples(!groups.is_empty())?;
    require!(groups.len() > 1, Undefined, "all samples are in one group");
    // `max` and `min` pass over a NaN.
    let gap = |class: usize| {
        let rates = groups.iter().filter_map(|rates| rates.get(class).copied());
        rates.clone().fold(f64::NAN, f64::max) - rates.fold(f64::NAN, f64::min)
    };
    Ok((0..groups[0].len()).map(gap).fold(0.0, f64::max).into())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    task: Task,
    groups: usize,
}

impl Settings {
    fn validate(&self) -> Result<()> {
        self.task.validate()?;
        check::count("groups", self.groups, MAX_GROUPS)
    }

    /// The batch as the task reduces it, followed by the groups.
    fn reduce<B: Backend>(
        &self,
        backend: &B,
        batch: &Input<B::Tensor>,
    ) -> Result<Input<B::Tensor>> {
        let count = batch.part_count();
        require!(
            count == 3,
            ShapeMismatch,
            "expected (predictions, targets, groups), not {count} input(s)"
        );
        let (targets, groups) = (batch.shape(1)?, batch.shape(2)?);
        require!(
            targets.get(..1) == Some(groups),
            ShapeMismatch,
            "groups of shape {groups:?} do not fit targets of shape {targets:?}"
        );
        self.task.reduce(backend, batch.slice(0..2))?.with_part_of(batch, 2)
    }

    fn read(&self, reduced: &Input) -> Result<Samples> {
        let last = reduced.part_count().saturating_sub(1);
        let (decisions, groups) =
            (self.task.decide(&reduced.slice(0..last))?, reduced.tensor(last)?);
        let size = decisions.len().checked_div(groups.len()).unwrap_or(0);
        let is_counted = |at| decisions.counted_in(at * size..(at + 1) * size).next().is_some();
        let groups = check::labels_where("groups", groups, self.groups, is_counted)?;
        Ok(Samples { decisions, groups, size })
    }
}

struct Samples {
    decisions: Decisions,
    groups: Vec<u32>,
    /// The number of positions in a sample.
    size: usize,
}

impl Samples {
    /// The group and the positions of each.
    fn each(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let groups = self.groups.iter().enumerate();
        groups.map(|(at, &group)| (group as usize, at * self.size..(at + 1) * self.size))
    }
}
