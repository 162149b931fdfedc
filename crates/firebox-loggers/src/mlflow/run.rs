//! Finds or creates the experiment and the run.

use std::collections::BTreeMap;

use firebox_core::{Error, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{Client, Refusal};
use crate::logger::unix_time;
use crate::unique_id;

const CLAIM_TAG: &str = "firebox.claim";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) experiment: String,
    pub(super) experiment_id: Option<String>,
    pub(super) name: Option<String>,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) id: Option<String>,
    /// A tag of the run that is known before the server has answered. It finds the run again after
    /// a lost answer, or from a checkpoint that was taken meanwhile.
    pub(super) claim: String,
    #[serde(skip, default = "always")]
    pub(super) may_exist: bool,
    /// The parameters that the run has, or is about to get.
    #[serde(skip)]
    pub(super) params: BTreeMap<String, String>,
}

fn always() -> bool {
    true
}

impl Run {
    pub(super) fn new() -> Self {
        Self {
            experiment: "firebox_logs".into(),
            experiment_id: None,
            name: None,
            tags: BTreeMap::new(),
            id: None,
            claim: unique_id(),
            may_exist: false,
            params: BTreeMap::new(),
        }
    }

    /// Leaves a run that has an id and is running.
    pub(super) fn start(&mut self, client: &Client) -> Result<()> {
        let id = match self.id.clone() {
            Some(id) => id,
            None => {
                let experiment_id = self.experiment_id(client)?;
                let (id, is_new) = client.retry(|| self.find_or_create(client, &experiment_id))?;
                self.id = Some(id.clone());
                if is_new {
                    return Ok(());
                }
                id
            }
        };
        let run = &client.get("runs/get", "run_id", &id)?["run"];
        ensure!(run["info"]["lifecycle_stage"] != "deleted", "the MLflow run {id} is deleted");
        for param in run["data"]["params"].as_array().into_iter().flatten() {
            let value = param["value"].as_str().unwrap_or_default();
            self.params.insert(text(param, "/key")?, value.into());
        }
        client.post("runs/update", &json!({"run_id": id, "status": "RUNNING"})).map(drop)
    }

    fn find_or_create(&mut self, client: &Client, experiment_id: &str) -> Result<(String, bool)> {
        if std::mem::replace(&mut self.may_exist, true) {
            let filter = format!("tags.`{CLAIM_TAG}` = '{}'", self.claim);
            let search =
                json!({"experiment_ids": [experiment_id], "filter": filter, "max_results": 1});
            match client.post_once("runs/search", &search) {
                Ok(found) => {
                    if let Ok(id) = text(&found, "/runs/0/info/run_id") {
                        return Ok((id, false));
                    }
                }
                Err(error) if Refusal::may_pass(&error) => return Err(error),
                // A server that allows no search risks only a spare run.
                Err(_) => {}
            }
        }
        let run = json!({
            "experiment_id": experiment_id,
            "run_name": self.name.as_deref().unwrap_or_default(),
            "start_time": unix_time().as_millis() as u64,
            "tags": [{"key": CLAIM_TAG, "value": self.claim}],
        });
        Ok((text(&client.post_once("runs/create", &run)?, "/run/info/run_id")?, true))
    }

    fn experiment_id(&self, client: &Client) -> Result<String> {
        if let Some(id) = &self.experiment_id {
            return Ok(id.clone());
        }
        let name = &self.experiment;
        let look_up = || {
            let found = client.get("experiments/get-by-name", "experiment_name", name)?;
            ensure!(
                found["experiment"]["lifecycle_stage"] != "deleted",
                "the MLflow experiment {name:?} is deleted; restore it or choose another name"
            );
            text(&found, "/experiment/experiment_id")
        };
        match look_up() {
            Err(error) if Refusal::is(&error, "RESOURCE_DOES_NOT_EXIST") => {}
            known => return known,
        }
        match client.post("experiments/create", &json!({"name": name})) {
            // Another job was quicker.
            Err(error) if Refusal::is(&error, "RESOURCE_ALREADY_EXISTS") => look_up(),
            created => text(&created?, "/experiment_id"),
        }
    }
}

fn text(answer: &Value, pointer: &str) -> Result<String> {
    let found = answer.pointer(pointer).and_then(Value::as_str).map(Into::into);
    found.ok_or_else(|| Error::new(format!("MLflow's answer has no `{pointer}`")))
}
