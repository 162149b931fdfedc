use std::fmt;
use std::path::{Path, PathBuf};

use firebox_core::internal::file::replace;
use firebox_core::internal::late;
use firebox_core::{
    Backend, Context, Error, HostTensor, Model, Record, Result, TensorOf, Weights, ensure,
};
use firebox_data::Loader;
use firebox_data::internal::each_once;
use firebox_dist::Communicator;
use firebox_engine::internal::evaluate_on;
use firebox_engine::{Engine, IntoData, Limit, Metrics};
use firebox_handlers::Supervised;
use firebox_learner::Learner;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::Stepping;
use crate::evaluation::Evaluation;

/// The best model of a [`Fit`](crate::Fit) that has ended, or its last if no checkpoint was ranked.
///
/// All ranks have the same model, and must call [`test`](Self::test) and [`predict`](Self::predict)
/// together.
pub struct Fitted<M: Model, T, V = T> {
    pub(crate) trainer: Stepping<M, Learner<M>, T>,
    pub(crate) evaluation: Evaluation<M, V>,
    pub(crate) model: M::Eval,
    pub(crate) ranks: Communicator,
    pub(crate) folder: PathBuf,
    pub(crate) _scratch: Option<TempDir>,
}

impl<M: Model + 'static, T, V: 'static> Fitted<M, T, V> {
    /// The model, in evaluation mode.
    pub fn model(&self) -> &M::Eval {
        &self.model
    }

    /// The user's module of that model.
    pub fn module(&self) -> &<M::Eval as Weights>::Module {
        self.model.module()
    }

    /// The engine as the run left it, with the last metrics and the learner.
    pub fn engine(&self) -> &Engine<'static, M::Backend, Learner<M>, T, Supervised<TensorOf<M>>> {
        &self.trainer
    }

    /// The run's folder. That of a trial is removed when this is dropped.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The model's `loss` and the run's other metrics on `data`, of which each rank takes its share.
    pub fn test<Kind>(&self, data: impl IntoData<'static, V, Kind>) -> Result<Metrics> {
        self.together("cannot test the model", || {
            let mut copy = self.trainer.user().eval();
            copy.replace_weights(self.model.weights()?)?;
            let mut evaluator = self.evaluation.evaluator(copy)?;
            evaluate_on(&mut evaluator, &self.ranks);
            evaluator.run(data, Limit::epochs(1))?;
            Ok(evaluator.state().metrics().clone())
        })
    }

    /// The result for each item of the loader's dataset, once and in the dataset's order, on every rank.
    ///
    /// `step` gives a tensor with one row for each item of its batch. The loader's shuffle, sampler,
    /// augmentation and `drop_last` are passed over.
    pub fn predict<I: 'static, B, P: Into<TensorOf<M>>>(
        &self,
        loader: &Loader<I, B>,
        step: impl Fn(&<M::Eval as Weights>::Module, &B) -> P,
    ) -> Result<Vec<HostTensor>> {
        self.together("cannot predict", || {
            let mut own = Record::new();
            for batch in each_once(loader, self.ranks.rank(), self.ranks.size())? {
                let (indices, batch) = batch?;
                let results = self.model.backend().read(&step(self.module(), &batch).into())?;
                // Padded, so that the names sort as the numbers do.
                let names = indices.iter().map(|index| format!("{index:020}"));
                own = own.with_tensors(names.zip(rows(&results, indices.len())?));
            }
            let mut all = own.tensors().clone();
            if self.ranks.size() > 1 {
                for share in self.ranks.all_gather("predictions", &own.to_bytes()?)? {
                    all.extend(Record::from_bytes(&share)?.tensors().clone());
                }
            }
            Ok(all.into_values().collect())
        })
    }

    /// On rank 0, writes `summary.json` into the run's folder. It has the fields of `more`, the model's
    /// `weights_sha256`, and `epochs`, `iterations`, `updates`, `resumed_from` and `world_size`.
    pub fn write_summary(&self, more: impl Serialize) -> Result<()> {
        if self.ranks.rank() > 0 {
            return Ok(());
        }
        let (state, mut hasher) = (self.trainer.state(), Sha256::new());
        for weight in late::read(self.model.backend(), self.model.weights()?)?.values() {
            hasher.update(late::fetch(weight)?.bytes());
        }
        let mut summary = json!({
            "epochs": state.epoch(),
            "iterations": state.iteration(),
            "updates": state.updates(),
            "resumed_from": state.restored_from(),
            "weights_sha256": String::from_iter(hasher.finalize().iter().map(|byte| format!("{byte:02x}"))),
            "world_size": self.ranks.size(),
        });
        let more = serde_json::to_value(more).map_err(Error::new)?;
        ensure!(
            matches!(more, Value::Object(_) | Value::Null),
            "a summary's fields need names, unlike {more}"
        );
        more.as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| summary[name] = value.clone());
        replace(&self.folder.join("summary.json"), |out| Ok(writeln!(out, "{summary:#}")?))
    }

    /// On rank 0, writes `lines` as JSON Lines into the file `name` of the run's folder.
    pub fn write_lines(&self, name: &str, lines: impl IntoIterator<Item: Serialize>) -> Result<()> {
        if self.ranks.rank() > 0 {
            return Ok(());
        }
        replace(&self.folder.join(name), |out| {
            lines.into_iter().try_for_each(|line| {
                Ok(writeln!(out, "{}", serde_json::to_string(&line).map_err(Error::new)?)?)
            })
        })
    }

    /// Tells the other ranks of a failure, since they would wait for this one.
    fn together<R>(&self, doing: &str, work: impl FnOnce() -> Result<R>) -> Result<R> {
        work().context(|| doing).inspect_err(|error| self.ranks.fail(&error.to_string()))
    }
}

fn rows(results: &HostTensor, items: usize) -> Result<Vec<HostTensor>> {
    let (count, shape) = results.shape().split_first().unwrap_or((&1, &[]));
    ensure!(
        *count == items,
        "the step gave {:?} for a batch of {items} items, not a row for each",
        results.shape()
    );
    let size = results.bytes().len() / items;
    let row = |row: usize| {
        HostTensor::from_bytes(
            results.dtype(),
            shape,
            results.bytes()[row * size..][..size].to_vec(),
        )
    };
    (0..items).map(row).collect()
}

impl<M: Model, T, V> fmt::Debug for Fitted<M, T, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fitted").field("folder", &self.folder).finish_non_exhaustive()
    }
}
