//! What a checkpoint keeps of a learner.

use std::collections::BTreeMap;

use firebox_core::{Model, Persist, Record, Result, Role, bail, ensure, warning};
use serde::{Deserialize, Serialize};

use super::Learner;
use crate::MixedPrecision;
use crate::accumulator::Accumulator;
use crate::precision::LossScale;
use crate::skipping::Skips;

const TUNING: &str = "tuning";

/// The saved state of groups, precision and skipping. Format 1 has none of them.
#[derive(Default, Serialize, Deserialize)]
struct Tuning {
    /// The groups and the precision in words, which a resume compares with its own.
    settings: Vec<String>,
    group_rates: BTreeMap<String, f64>,
    loss_scale: Option<LossScale>,
    skips: Option<Skips>,
}

/// The children `model` and `average` are saved once for all ranks. The gradients for the coming
/// update are each rank's own.
impl<M: Model> Persist for Learner<M> {
    fn save(&self) -> Result<Record> {
        let record = match &self.average {
            Some(average) => Record::new().with_part("average", average)?,
            None => Record::new(),
        };
        record
            .with_child("model", self.model.save()?.with_role(Role::Weight).shared())
            .with_child(
                "pending",
                self.pending.save(self.model.backend(), self.skipping.is_some())?,
            )
            .with("group_size", &self.batches_per_update)?
            .with("batch_weight", &self.batch_weight)?
            .with("updates", &self.updates)?
            .with("rate_factor", &self.rate_factor)?
            .with("last_rate", &self.last_rate)?
            .with(TUNING, &self.tuning())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.load_from_ranks(&[record], 0)
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        self.check_settings(record)?;
        record.check_part("model", &self.model)
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        let Some(first) = records.first() else { bail!("there is no saved state") };
        self.check_settings(first)?;
        self.groups.freeze(&mut self.model, None)?;
        let loaded = first.load_part("model", &mut self.model);
        let updates = if loaded.is_ok() { first.get("updates")? } else { self.updates };
        self.groups.freeze(&mut self.model, Some(updates)).and(loaded)?;
        if let Some(average) = &mut self.average {
            first.load_part("average", average)?;
        }
        let pending: Vec<_> = records.iter().map(|r| r.child("pending")).collect::<Result<_>>()?;
        self.pending = Accumulator::load(self.model.backend(), &pending, rank)?;
        // Format 1 lacks it.
        self.batch_weight =
            records.get(rank).unwrap_or(first).get("batch_weight").unwrap_or(self.batch_weight);
        self.updates = updates;
        self.rate_factor = first.get("rate_factor")?;
        self.last_rate = first.get("last_rate")?;
        self.gradients = None;
        let has_tuning = first.cbor_values().contains_key(TUNING);
        self.load_tuning(if has_tuning { first.get(TUNING)? } else { Tuning::default() });
        self.remember_buffers()
    }
}

impl<M: Model> Learner<M> {
    fn tuning(&self) -> Tuning {
        let is_mixed = self.precision != MixedPrecision::Off;
        let precision = is_mixed.then(|| format!("mixed precision in {}", self.precision));
        Tuning {
            settings: self.groups.describe().chain(precision).collect(),
            group_rates: self.group_rates().map(|(name, rate)| (name.into(), rate)).collect(),
            loss_scale: self.loss_scale,
            skips: self.skipping.as_ref().map(|skipping| skipping.counts),
        }
    }

    fn load_tuning(&mut self, saved: Tuning) {
        let now = self.tuning().settings;
        if saved.settings != now {
            let listed = |settings: &[String]| match settings {
                [] => "no groups and no mixed precision".into(),
                some => some.join("; "),
            };
            let (then, now) = (listed(&saved.settings), listed(&now));
            warning!("the saved learner had {then}, and it goes on with {now}");
        }
        self.groups.restore_last_rates(&saved.group_rates);
        if let Some(scale) = &mut self.loss_scale {
            *scale = saved.loss_scale.unwrap_or_else(LossScale::new);
        }
        if let Some(skipping) = &mut self.skipping {
            skipping.counts = saved.skips.unwrap_or_default();
        }
    }

    fn check_settings(&self, record: &Record) -> Result<()> {
        let (saved, held): (u64, _) = (record.get("group_size")?, self.batches_per_update);
        ensure!(saved == held, "it accumulated gradients over {saved} batches, not {held}");
        ensure!(
            self.average.is_none() || record.children().contains_key("average"),
            "it kept no average of the weights"
        );
        Ok(())
    }
}
