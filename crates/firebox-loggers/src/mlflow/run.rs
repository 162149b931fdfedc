//! Finds or creates the experiment and the run.
//!
//! Someone may delete either on the server, and `mlflow gc` then purges it. A training that has
//! begun goes on in a new run. That has the old one's claim, by which any later resume finds it.

use std::collections::BTreeMap;

use firebox_core::internal::run::unique_id;
use firebox_core::{Error, Result, bail, ensure, notice, warning};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::batch::Item;
use super::client::{Client, Refusal};
use crate::Status;
use crate::logger::unix_time;

const CLAIM_TAG: &str = "firebox.claim";
const FORKED_TAG: &str = "firebox.forked_from";
const REPLACES_TAG: &str = "firebox.replaces";

pub(super) type Params = BTreeMap<String, String>;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) experiment: String,
    pub(super) experiment_id: Option<String>,
    /// An id that was given beside the experiment's name, which comes first.
    #[serde(skip)]
    pub(super) spare_experiment_id: Option<String>,
    pub(super) name: Option<String>,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) id: Option<String>,
    /// A tag of the run that is known before the server has answered. It finds the run again after
    /// a lost answer, or from a checkpoint that was taken meanwhile.
    pub(super) claim: String,
    /// Whether this training may have had a run before, as opposed to having only been given an id.
    #[serde(skip, default = "always")]
    pub(super) may_exist: bool,
    /// The parameters that the run has, or is about to get.
    #[serde(skip)]
    pub(super) params: Params,
}

fn always() -> bool {
    true
}

impl Run {
    pub(super) fn new() -> Self {
        Self {
            experiment: "firebox_logs".into(),
            experiment_id: None,
            spare_experiment_id: None,
            name: None,
            tags: BTreeMap::new(),
            id: None,
            claim: unique_id(),
            may_exist: false,
            params: BTreeMap::new(),
        }
    }

    /// Finds, creates or replaces the run, and marks it as running. If it replaces one that is gone,
    /// returns the parameters that only the old one has.
    pub(super) fn start(&mut self, client: &Client) -> Result<Option<Params>> {
        let id = match self.id.clone() {
            Some(id) => id,
            None => {
                let experiment_id = self.chosen_experiment(client)?;
                let (id, is_new) =
                    client.retry(|| self.find_or_create(client, &experiment_id, None))?;
                self.id = Some(id.clone());
                if is_new {
                    return Ok(None);
                }
                id
            }
        };
        let run = look_up(client, "run", &id)?;
        if is_gone(&run) {
            ensure!(self.may_exist, "the MLflow run {id} is deleted, or is not on this server");
            return self.replace(client, &id, &run).map(Some);
        }
        self.may_exist = true;
        self.reopen(client, &id, &run).map(|()| None)
    }

    /// Keeps out of the run of the training that this one was copied from, if the program lets it.
    pub(super) fn fork_from(&mut self, original: Option<String>) {
        match &self.id {
            Some(id) if original.as_ref() == Some(id) => warning!(
                "the MLflow run {id} is that of the run which this one was copied from, and is \
                 appended to. Give each run an id of its own, or none"
            ),
            _ => {
                notice!("this run is a copy of another, and leaves that one's MLflow run alone");
                self.tags.extend(original.map(|id| (FORKED_TAG.into(), id)));
            }
        }
    }

    /// Whether the run is finished and has got as far as `items`, or has been deleted.
    pub(super) fn is_complete<'a>(
        &self,
        client: &Client,
        mut items: impl Iterator<Item = &'a Item>,
    ) -> Result<bool> {
        let id = match self.id.clone() {
            Some(id) => Some(id),
            None => {
                let experiment_id = self.chosen_experiment(client)?;
                client.retry(|| self.find(client, &experiment_id, "ALL"))?
            }
        };
        let Some(id) = id else { return Ok(false) };
        let run = look_up(client, "run", &id)?;
        // Of each metric, the server gives the point with the highest step.
        let by_key = |list: &str| -> BTreeMap<&str, &Value> {
            let listed = run["data"][list].as_array().into_iter().flatten();
            listed.filter_map(|item| Some((item["key"].as_str()?, item))).collect()
        };
        let (metrics, params) = (by_key("metrics"), by_key("params"));
        let has = |item: &Item| match item {
            Item::Metric { key, at, .. } => {
                metrics.get(&**key).is_some_and(|last| last["step"].as_u64() >= Some(at.step))
            }
            Item::Param { key, .. } => params.contains_key(&**key),
            Item::Tag { .. } => true,
        };
        Ok(is_gone(&run) || run["info"]["status"] == "FINISHED" && items.all(has))
    }

    pub(super) fn end(&self, client: &Client, status: Status) -> Result<()> {
        let status = match status {
            Status::Success => "FINISHED",
            Status::Failed => "FAILED",
            Status::Interrupted => "KILLED",
        };
        let (id, end_time) =
            (self.id.as_deref().unwrap_or_default(), unix_time().as_millis() as u64);
        let end = json!({"run_id": id, "status": status, "end_time": end_time});
        match client.post("runs/update", &end) {
            // It had all its records, so a new run would stay empty.
            Err(error) if !Refusal::may_pass(&error) && self.is_gone(client)? => {
                warning!("the MLflow run {id} is deleted, so its end is not recorded");
                Ok(())
            }
            ended => ended.map(drop),
        }
    }

    /// Asks the server whether the run has been deleted since its start.
    pub(super) fn is_gone(&self, client: &Client) -> Result<bool> {
        let Some(id) = &self.id else { return Ok(false) };
        match look_up(client, "run", id) {
            Err(error) if !Refusal::may_pass(&error) => Ok(false),
            run => Ok(is_gone(&run?)),
        }
    }

    /// Goes on in a new run. `old` is what the server still knows of the deleted one.
    fn replace(&mut self, client: &Client, old_id: &str, old: &Value) -> Result<Params> {
        self.note_params(old)?;
        let mut left_behind = self.params.clone();
        self.name = self.name.take().or_else(|| text(old, "/info/run_name").ok());
        let experiment_id =
            match text(old, "/info/experiment_id").ok().or(self.experiment_id.clone()) {
                Some(id) if !is_gone(&look_up(client, "experiment", &id)?) => id,
                _ => self.named_experiment(client)?,
            };
        let (id, is_new) =
            client.retry(|| self.find_or_create(client, &experiment_id, Some(old_id)))?;
        self.params.clear();
        if !is_new {
            self.reopen(client, &id, &look_up(client, "run", &id)?)?;
        }
        warning!(
            "the MLflow run {old_id} is deleted, or is not on this server; the log goes on in the \
             run {id}"
        );
        self.id = Some(id);
        left_behind.retain(|key, _| !self.params.contains_key(key));
        Ok(left_behind)
    }

    fn reopen(&mut self, client: &Client, id: &str, run: &Value) -> Result<()> {
        self.note_params(run)?;
        client.post("runs/update", &json!({"run_id": id, "status": "RUNNING"})).map(drop)
    }

    fn note_params(&mut self, run: &Value) -> Result<()> {
        for param in run["data"]["params"].as_array().into_iter().flatten() {
            let value = param["value"].as_str().unwrap_or_default();
            self.params.insert(text(param, "/key")?, value.into());
        }
        Ok(())
    }

    /// The newest run with the claim, and whether it had to be created. It may be a deleted one,
    /// unless it is to replace `old_id`.
    fn find_or_create(
        &mut self,
        client: &Client,
        experiment_id: &str,
        old_id: Option<&str>,
    ) -> Result<(String, bool)> {
        let view = if old_id.is_some() { "ACTIVE_ONLY" } else { "ALL" };
        if std::mem::replace(&mut self.may_exist, true)
            && let Some(id) = self.find(client, experiment_id, view)?
        {
            return Ok((id, false));
        }
        let tags = [(CLAIM_TAG, Some(&*self.claim)), (REPLACES_TAG, old_id)].into_iter();
        let tags = tags.filter_map(|(key, value)| Some(json!({"key": key, "value": value?})));
        let run = json!({
            "experiment_id": experiment_id,
            "run_name": self.name.as_deref().unwrap_or_default(),
            "start_time": unix_time().as_millis() as u64,
            "tags": Value::from_iter(tags),
        });
        Ok((text(&client.post_once("runs/create", &run)?, "/run/info/run_id")?, true))
    }

    /// The newest run with the claim, among those of the server's `view`.
    fn find(&self, client: &Client, experiment_id: &str, view: &str) -> Result<Option<String>> {
        let search = json!({
            "experiment_ids": [experiment_id],
            "filter": format!("tags.`{CLAIM_TAG}` = '{}'", self.claim),
            "run_view_type": view,
            "max_results": 1,
        });
        match client.post_once("runs/search", &search) {
            Ok(found) => Ok(text(&found, "/runs/0/info/run_id").ok()),
            Err(error) if Refusal::may_pass(&error) => Err(error),
            // A server that allows no search risks only a spare run.
            Err(_) => Ok(None),
        }
    }

    fn chosen_experiment(&self, client: &Client) -> Result<String> {
        self.experiment_id.clone().map_or_else(|| self.named_experiment(client), Ok)
    }

    /// The id of the experiment. A deleted one keeps its name taken until it is purged.
    fn named_experiment(&self, client: &Client) -> Result<String> {
        let name = &self.experiment;
        if let Some(id) = find_or_create_experiment(client, name)? {
            if let Some(spare) = self.spare_experiment_id.as_ref().filter(|&spare| *spare != id) {
                warning!(
                    "MLFLOW_EXPERIMENT_ID is {spare}, but the log goes to {name:?}, which is {id}"
                );
            }
            return Ok(id);
        }
        let successor = format!("{name}_resumed");
        if self.may_exist
            && let Some(id) = find_or_create_experiment(client, &successor)?
        {
            warning!("the MLflow experiment {name:?} is deleted; the log goes on in {successor:?}");
            return Ok(id);
        }
        bail!("the MLflow experiment {name:?} is deleted; restore it or choose another name")
    }
}

/// Gives no id if the experiment is deleted.
fn find_or_create_experiment(client: &Client, name: &str) -> Result<Option<String>> {
    let find = || {
        let found = &client.get("experiments/get-by-name", "experiment_name", name)?["experiment"];
        (found["lifecycle_stage"] != "deleted").then(|| text(found, "/experiment_id")).transpose()
    };
    match find() {
        Err(error) if Refusal::is_not_found(&error) => {}
        known => return known,
    }
    match client.post("experiments/create", &json!({"name": name})) {
        // Another job was quicker.
        Err(error) if Refusal::is(&error, "RESOURCE_ALREADY_EXISTS") => find(),
        created => text(&created?, "/experiment_id").map(Some),
    }
}

/// The `run` or `experiment` with this id, which is null if the server does not have it.
fn look_up(client: &Client, kind: &str, id: &str) -> Result<Value> {
    match client.get(&format!("{kind}s/get"), &format!("{kind}_id"), id) {
        Err(error) if Refusal::is_not_found(&error) => Ok(Value::Null),
        answer => answer?.get(kind).cloned().ok_or_else(|| lacks(kind)),
    }
}

fn is_gone(found: &Value) -> bool {
    found.is_null() || found.get("info").unwrap_or(found)["lifecycle_stage"] == "deleted"
}

fn text(answer: &Value, pointer: &str) -> Result<String> {
    let found = answer.pointer(pointer).and_then(Value::as_str).map(Into::into);
    found.ok_or_else(|| lacks(pointer))
}

fn lacks(field: &str) -> Error {
    Error::new(format!("MLflow's answer has no `{field}`"))
}
