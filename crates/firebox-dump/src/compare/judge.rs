//! The verdict on one pair.

use std::sync::Mutex;

use firebox_core::{Context, DType, Error, HostTensor};

use super::pairing::{Item, Pair};
use super::{hint, shards};
use crate::difference::{Masks, Sums};
use crate::entry::{Content, Entry};
use crate::report::{Comparison, Operand, Reason, Status};
use crate::rules::{Base, Tolerance};
use crate::shape::adds_leading_ones;
use crate::statistics::DETAILED_ELEMENTS;
use crate::view::View;
use crate::{Difference, Rules, Statistics, smaller_dtype};

/// Pairs that have to load more than this take turns, however many cores there are.
const CONCURRENT_LOAD_BYTES: usize = 64 << 20;

pub(super) struct Judge<'a> {
    rules: &'a Rules,
    large_load: Mutex<()>,
}

/// Why a pair could not be measured.
struct Obstacle(Reason, Option<Error>);

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self(Reason::LoadFailed, Some(error))
    }
}

fn misfit(error: Error) -> Obstacle {
    Obstacle(Reason::RuleFailed, Some(error))
}

impl<'a> Judge<'a> {
    pub(super) fn new(rules: &'a Rules) -> Self {
        Self { rules, large_load: Mutex::default() }
    }

    pub(super) fn judge(&self, pair: &Pair<'_>, with_statistics: bool) -> Comparison {
        let label = &pair.target.entry.label;
        let mut row = Comparison {
            name: label.name.clone(),
            step: label.step,
            rank: label.rank.filter(|_| pair.target.shards.is_none()),
            dump_index: label.dump_index,
            duplicate_index: pair.target.duplicate_index,
            tags: label.tags.clone(),
            status: Status::Pass,
            reason: None,
            error: None,
            threshold: None,
            difference: None,
            as_smaller_dtype: None,
            hint: None,
            magnitudes: None,
            baseline: pair.baseline.as_ref().ok().map(|item| describe(item.entry)),
            target: describe(pair.target.entry),
        };
        if let Err(Obstacle(reason, error)) = self.examine(pair, with_statistics, &mut row) {
            let is_failure = matches!(reason, Reason::ShapeMismatch | Reason::RuleFailed);
            row.status = if is_failure { Status::Fail } else { Status::Skip };
            row.reason = Some(reason);
            row.error = error.map(|error| error.to_string());
        }
        if with_statistics && row.status == Status::Skip {
            row.target.statistics = summarise(&pair.target);
            if let (Some(operand), Ok(item)) = (&mut row.baseline, &pair.baseline) {
                operand.statistics = summarise(item);
            }
        }
        row
    }

    fn examine(
        &self,
        pair: &Pair<'_>,
        with_statistics: bool,
        row: &mut Comparison,
    ) -> Result<(), Obstacle> {
        let target = &pair.target;
        let baseline = match &pair.baseline {
            Ok(baseline) => baseline,
            // SGLang never opens a dump that has no partner.
            Err(reason) if self.rules.base == Base::Sglang && row.step.is_some() => {
                return Err(Obstacle(*reason, None));
            }
            Err(reason) => {
                check_readable(target).context(|| "the target")?;
                return Err(Obstacle(*reason, None));
            }
        };
        check_readable(baseline).context(|| "the baseline")?;
        check_readable(target).context(|| "the target")?;
        let (baseline_parts, target_parts) = (views(baseline)?, views(target)?);
        let tolerance =
            self.rules.tolerance(&row.name, [baseline_parts[0].dtype, target_parts[0].dtype]);
        row.threshold = Some(tolerance.threshold);

        let rearrangement = self.rules.setting(&row.name, |rule| rule.rearrange.as_ref());
        let is_loaded =
            rearrangement.is_some() || baseline.shards.is_some() || target.shards.is_some();
        let loaded = baseline_parts.iter().chain(&target_parts);
        let loaded =
            loaded.map(|view| if is_loaded { view.byte_len() } else { view.cursor_bytes() });
        let is_large = loaded.fold(0, usize::saturating_add) > CONCURRENT_LOAD_BYTES;
        let _turn = is_large.then(|| self.large_load.lock());

        let mut baseline = assemble(baseline, &baseline_parts)?;
        let target = assemble(target, &target_parts)?;
        if let Some(rearrangement) = rearrangement {
            baseline =
                rearrangement.apply(baseline.load().context(|| "the baseline")?).map_err(misfit)?;
        }
        for (operand, view) in
            row.baseline.iter_mut().zip([&baseline]).chain([(&mut row.target, &target)])
        {
            operand.shape = Some(view.shape.clone());
            operand.statistics = with_statistics.then(|| Statistics::measure(view)).transpose()?;
        }
        self.measure(&baseline, &target, tolerance, row)?;
        if with_statistics {
            row.as_smaller_dtype = in_smaller_dtype(&baseline, &target)?;
        }
        Ok(())
    }

    fn measure(
        &self,
        baseline: &View,
        target: &View,
        tolerance: Tolerance,
        row: &mut Comparison,
    ) -> Result<(), Obstacle> {
        let Tolerance { threshold, floor } = tolerance;
        let is_default = self.rules.base == Base::Default;
        let shapes_agree = adds_leading_ones(&baseline.shape, &target.shape)
            || is_default && adds_leading_ones(&target.shape, &baseline.shape);
        if !shapes_agree {
            row.hint = hint::for_axes(baseline, target, threshold, None);
            return Err(Obstacle(Reason::ShapeMismatch, None));
        }
        let sums =
            Sums::measure(baseline, target, if is_default { Masks::Skip } else { Masks::Count })?;
        let difference = sums.difference(&target.shape);
        let is_within = threshold > 0.0 && difference.rel_diff <= threshold;
        if !is_within && !difference.max_abs_diff.le(&floor) {
            row.status = Status::Fail;
            row.hint = hint::for_values(baseline, target, &sums, threshold);
            // SGLang's comparator reports no such reasons.
            row.reason = match difference.max_abs_diff {
                _ if !is_default => None,
                gap if !gap.is_finite() => Some(Reason::NonFinite),
                _ if threshold == 0.0 => Some(Reason::NotEqual),
                _ => None,
            };
        }
        row.difference = Some(difference);
        row.magnitudes = Some(sums.magnitudes());
        Ok(())
    }
}

fn describe(entry: &Entry) -> Operand {
    let mut operand = Operand {
        name: entry.label.name.clone(),
        file: entry.file.clone(),
        dtype: None,
        shape: None,
        python_type: None,
        statistics: None,
    };
    match &entry.content {
        Content::Tensor(view) => {
            (operand.dtype, operand.shape) = (Some(view.dtype), Some(view.shape.clone()))
        }
        Content::Other(kind) => operand.python_type = Some(kind.clone()),
        Content::Unreadable(_) => {}
    }
    operand
}

/// The statistics of a tensor that was not compared, if it is whole and can be read.
fn summarise(item: &Item<'_>) -> Option<Statistics> {
    match (&item.entry.content, &item.shards) {
        (Content::Tensor(view), None) => Statistics::measure(view).ok(),
        _ => None,
    }
}

fn entries<'a>(item: &'a Item<'a>) -> &'a [&'a Entry] {
    item.shards.as_ref().map_or(std::slice::from_ref(&item.entry), |(_, shards)| shards)
}

fn check_readable(item: &Item<'_>) -> Result<(), Error> {
    entries(item).iter().try_for_each(|entry| match &entry.content {
        Content::Unreadable(why) => {
            Err(Error::new(&**why).context(entry.file.as_deref().unwrap_or_default()))
        }
        _ => Ok(()),
    })
}

fn views<'a>(item: &'a Item<'a>) -> Result<Vec<&'a View>, Obstacle> {
    let view = |entry: &&'a Entry| match &entry.content {
        Content::Tensor(view) => Ok(view),
        _ => Err(Obstacle(Reason::NotATensor, None)),
    };
    entries(item).iter().map(view).collect()
}

fn assemble(item: &Item<'_>, parts: &[&View]) -> Result<View, Obstacle> {
    let Some((how, shards)) = &item.shards else { return Ok(parts[0].clone()) };
    let ranks: Vec<_> = shards.iter().filter_map(|shard| shard.label.rank).collect();
    let shape = shards::merged_shape(*how, &ranks, parts).map_err(misfit)?;
    Ok(shards::merge(*how, parts, shape)?.into())
}

/// The difference after rounding both sides, which shows how much of it is only rounding.
fn in_smaller_dtype(baseline: &View, target: &View) -> Result<Option<Difference>, Error> {
    let round = |view: &View, dtype: DType| {
        HostTensor::from_f64s(dtype, target.shape.clone(), &view.load()?.to_f64s())
    };
    let dtype =
        smaller_dtype(baseline.dtype, target.dtype).filter(|_| target.len() < DETAILED_ELEMENTS);
    dtype
        .map(|dtype| Difference::between(&round(baseline, dtype)?, &round(target, dtype)?))
        .transpose()
}
