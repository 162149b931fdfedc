//! The logger for an MLflow tracking server.
//!
//! Records wait in a queue, under keys that MLflow accepts (`keys`). The first flush makes a `client`
//! from the `connection`, and finds or creates the `run`. Each flush then sends the queue in requests
//! of a size that the server takes (`batch`). An item leaves the queue only when the server has taken
//! or rejected it, so a failed flush loses nothing.

mod batch;
mod client;
mod connection;
mod credentials;
mod keys;
mod proxy;
mod run;
mod tls;
mod variables;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::path::PathBuf;
use std::time::Duration;

use firebox_core::internal::owner::Checkpoints;
use firebox_core::{Context, Error, Record, Result, bail, ensure, warning};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::batch::Item;
use self::client::{Client, Refusal};
use self::connection::Connection;
use self::credentials::Credentials;
use self::keys::Keys;
use self::run::{Params, Run};
use self::variables::Variables;
use crate::run_context::RunContext;
use crate::{Hyperparams, Logger, Scalars, Stamp, Status};

/// Sends metrics, hyper-parameters and the run's status to an MLflow tracking server.
///
/// Records wait while the server is away and are sent when it is back. A key that MLflow forbids is
/// renamed (`ndcg@10` becomes `ndcg_at_10`), and the tag `firebox.name.<new key>` holds the original.
/// MLflow cannot delete points, so after a kill the steps since the checkpoint are there twice.
/// If the run is deleted on the server, the log goes on in a new one, with a warning. A fork of the
/// training gets a run of its own.
///
/// Credentials are never printed, saved or serialised.
///
/// ```
/// use firebox_loggers::{Logger, MlflowLogger};
///
/// let mlflow = MlflowLogger::new("https://mlflow.example.com")?
///     .with_experiment("digits")
///     .with_run_name("wide");
/// assert_eq!(mlflow.name(), "digits");
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct MlflowLogger {
    connection: Connection,
    run: Run,
    keys: Keys,
    #[serde(skip)]
    context: RunContext,
    #[serde(skip)]
    session: Session,
    /// Whether the warnings about the settings have been given. No later session repeats them.
    #[serde(skip)]
    has_warned: bool,
    #[serde(skip)]
    has_checked_workspace: bool,
}

#[derive(Debug, Default)]
struct Session {
    is_open: bool,
    /// Set once the server has marked the run as running.
    client: Option<Client>,
    queue: VecDeque<Item>,
    has_failed: bool,
    rejected: u64,
    first_rejection: Option<Error>,
}

impl MlflowLogger {
    /// A logger for the server at an `http` or `https` address, in the experiment `firebox_logs`.
    ///
    /// It signs in with the address's `user:password@`, or `MLFLOW_TRACKING_USERNAME` and
    /// `MLFLOW_TRACKING_PASSWORD`, or `MLFLOW_TRACKING_TOKEN`. Like MLflow's own client, it obeys
    /// `MLFLOW_WORKSPACE` and the variables for certificates, proxies, the timeout and the retries.
    /// Nothing is sent yet.
    ///
    /// # Errors
    ///
    /// If the address or one of those variables is malformed.
    pub fn new(tracking_uri: &str) -> Result<Self> {
        Self::at(tracking_uri, Variables::PROCESS)
    }

    /// A logger for the server at `MLFLOW_TRACKING_URI`, which must be set.
    ///
    /// It also takes `MLFLOW_EXPERIMENT_NAME`, `MLFLOW_EXPERIMENT_ID`, `MLFLOW_RUN_ID` and the tags
    /// in `MLFLOW_RUN_CONTEXT`.
    ///
    /// # Errors
    ///
    /// If `MLFLOW_TRACKING_URI` is not set, or a variable is malformed.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(Variables::PROCESS)
    }

    fn at(uri: &str, variables: Variables<'_>) -> Result<Self> {
        Ok(Self {
            connection: Connection::new(uri, variables)?,
            run: Run::new(),
            keys: Keys::default(),
            context: RunContext::default(),
            session: Session::default(),
            has_warned: false,
            has_checked_workspace: false,
        })
    }

    fn from_variables(variables: Variables<'_>) -> Result<Self> {
        let Some(uri) = variables.get("MLFLOW_TRACKING_URI") else {
            bail!("MLFLOW_TRACKING_URI is not set, and MLflow has no default address");
        };
        let mut logger = Self::at(&uri, variables).context(|| "cannot use MLFLOW_TRACKING_URI")?;
        let run = &mut logger.run;
        run.id = variables.get("MLFLOW_RUN_ID");
        run.experiment_id = variables.get("MLFLOW_EXPERIMENT_ID");
        if let Some(name) = variables.get("MLFLOW_EXPERIMENT_NAME") {
            (run.experiment, run.spare_experiment_id) = (name, run.experiment_id.take());
        }
        if let Some(tags) = variables.get("MLFLOW_RUN_CONTEXT") {
            let tags: BTreeMap<String, Value> = serde_json::from_str(&tags)
                .context(|| "MLFLOW_RUN_CONTEXT must be a JSON object of tags")?;
            let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
            run.tags.extend(tags.into_iter().map(|(key, value)| (key, text(value))));
        }
        Ok(logger)
    }

    /// Names the experiment, which is created if the server lacks it.
    #[must_use]
    pub fn with_experiment(mut self, name: impl Into<String>) -> Self {
        (self.run.experiment, self.run.experiment_id) = (name.into(), None);
        self.run.spare_experiment_id = None;
        self
    }

    /// Names a new run. By default the server makes up a name.
    #[must_use]
    pub fn with_run_name(mut self, name: impl Into<String>) -> Self {
        self.run.name = Some(name.into());
        self
    }

    /// Goes on with a run that exists.
    #[must_use]
    pub fn with_run_id(mut self, id: impl Into<String>) -> Self {
        self.run.id = Some(id.into());
        self
    }

    /// Tags the run.
    #[must_use]
    pub fn with_tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.run.tags.insert(key.into(), value.into());
        self
    }

    /// Signs in with a bearer token.
    #[must_use]
    pub fn with_token(mut self, token: &str) -> Self {
        self.connection.credentials = Credentials::bearer(token);
        self
    }

    /// Signs in with a user name and a password.
    #[must_use]
    pub fn with_basic_auth(mut self, user: &str, password: &str) -> Self {
        self.connection.credentials = Credentials::basic(user, password);
        self
    }

    /// Trusts the certificates of a PEM file, or of a folder after `openssl rehash`, in place of
    /// the public authorities. The server's own certificate will do.
    #[must_use]
    pub fn with_certificates(mut self, path: impl Into<PathBuf>) -> Self {
        self.connection.certificates = Some(path.into());
        self
    }

    /// How long one request may take, and after how long its retries stop; 30 seconds by default.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.connection.timeout = timeout;
        self
    }

    /// How often a request is repeated within one flush; 4 times by default. The pause starts at
    /// a quarter of a second and doubles, unless the server asks for another.
    #[must_use]
    pub fn with_retries(mut self, retries: u32) -> Self {
        self.connection.retries = retries;
        self
    }

    /// The run's id, once the server has given it.
    pub fn run_id(&self) -> Option<&str> {
        self.run.id.as_deref()
    }

    pub(crate) fn run_context(&mut self) -> &mut RunContext {
        &mut self.context
    }

    fn key(&mut self, name: &str) -> String {
        let (key, is_newly_renamed) = self.keys.get(name);
        if is_newly_renamed {
            warning!("MLflow cannot take the key {name:?}; it is logged as {key:?}");
            self.session.queue.push_back(Item::original_name(&key, name));
        }
        key
    }

    fn queue_tags(&mut self) {
        for (name, value) in self.run.tags.clone() {
            let key = self.key(&name);
            self.session.queue.push_back(Item::tag(&key, &value));
        }
    }

    /// Gives a new run all but the metrics of the one that it replaces.
    fn queue_description(&mut self, mut params: Params) {
        let queue = &mut self.session.queue;
        for item in &*queue {
            if let Item::Param { key, .. } = item {
                params.remove(key);
            }
        }
        queue.extend(params.iter().map(|(key, value)| Item::param(key, value)));
        queue.extend(self.keys.renamed().map(|(name, key)| Item::original_name(key, name)));
        self.queue_tags();
    }

    /// The client, once the run is running.
    fn client(&mut self) -> Result<Client> {
        if let Some(client) = &self.session.client {
            return Ok(client.clone());
        }
        let client = Client::new(&self.connection)?;
        if let Some(params) = self.run.start(&client)? {
            self.queue_description(params);
        }
        if !mem::replace(&mut self.has_checked_workspace, true) {
            client.warn_if_workspace_is_ignored();
        }
        Ok(self.session.client.insert(client).clone())
    }

    /// Whether the training is over and its run lacks nothing, or it never had one.
    fn is_complete(&mut self) -> Result<bool> {
        if !self.context.is_over || self.session.client.is_some() {
            return Ok(false);
        }
        if !self.run.may_exist {
            return Ok(true);
        }
        self.run.is_complete(&Client::new(&self.connection)?, self.session.queue.iter())
    }

    fn send(&mut self) -> Result<()> {
        if self.is_complete()? {
            self.session.queue.clear();
            return Ok(());
        }
        let mut sent = self.send_queue();
        // The run was deleted meanwhile, and starting again replaces it.
        if sent.as_ref().is_err_and(|error| error.find::<RunIsGone>().is_some()) {
            sent = self.send_queue();
        }
        sent
    }

    fn send_queue(&mut self) -> Result<()> {
        let client = self.client()?;
        while !self.session.queue.is_empty() {
            let count = batch::prepare(&mut self.session.queue, &mut self.run.params);
            let items = self.session.queue.range(..count).cloned().collect();
            self.send_batch(&client, items)?;
            self.session.queue.drain(..count);
        }
        Ok(())
    }

    /// One bad item makes the server refuse a whole batch, so then each key is sent by itself.
    fn send_batch(&mut self, client: &Client, items: Vec<Item>) -> Result<()> {
        let Err(error) = client.post("runs/log-batch", &batch::body(self.run_id(), &items)) else {
            return Ok(());
        };
        // A deleted run gets the same error code as a bad item.
        if !Refusal::may_pass(&error) && self.run.is_gone(client)? {
            self.session.client = None;
            return Err(Error::new(RunIsGone));
        }
        if !Refusal::is(&error, "INVALID_PARAMETER_VALUE") {
            return Err(error);
        }
        let groups = batch::by_key(&items);
        if groups.len() > 1 {
            return groups.into_iter().try_for_each(|group| self.send_batch(client, group));
        }
        if self.session.first_rejection.is_none() {
            warning!("MLflow is rejecting values: {error}");
            self.session.first_rejection = Some(error);
        }
        self.session.rejected += items.len() as u64;
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the MLflow run was deleted while it was written to")]
struct RunIsGone;

impl Logger for MlflowLogger {
    fn kind(&self) -> &'static str {
        "mlflow"
    }

    fn name(&self) -> String {
        self.run.experiment.clone()
    }

    fn version(&self) -> Option<String> {
        self.run.id.clone()
    }

    fn log_metrics(&mut self, at: Stamp, metrics: &Scalars) -> Result<()> {
        for (name, &value) in metrics {
            let key = self.key(name);
            self.session.queue.push_back(Item::metric(key, value, at));
        }
        Ok(())
    }

    fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
        for (name, value) in hyperparams.flatten() {
            let key = self.key(&name);
            self.session.queue.push_back(Item::param(&key, &value.to_string()));
        }
        Ok(())
    }

    fn open(&mut self) -> Result<()> {
        self.session.is_open = true;
        if !mem::replace(&mut self.has_warned, true) {
            Variables::PROCESS.warn_of_ignored();
            self.connection.warn_of_conflicts();
        }
        self.queue_tags();
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if !self.session.is_open && self.session.queue.is_empty() {
            return Ok(());
        }
        let sent = self.send();
        self.session.has_failed = sent.is_err();
        sent
    }

    fn finalize(&mut self, status: Status) -> Result<()> {
        (self.session.is_open, self.context.is_over) = (false, false);
        let rejected = mem::take(&mut self.session.rejected);
        let rejection = self.session.first_rejection.take();
        let ended = self.session.client.take().map_or(Ok(()), |client| {
            // The flush before this has used up the retries on a server that is away.
            let client = if self.session.has_failed { client.without_retries() } else { client };
            self.run.end(&client, status)
        });
        rejection
            .map_or(ended, |error| Err(error.context(format!("{rejected} values were rejected"))))
    }

    fn save(&self) -> Result<Option<Record>> {
        let record = Record::new().with("claim", &self.run.claim)?.with("run_id", &self.run.id)?;
        let checkpoints = self.context.checkpoints.as_ref().map(Checkpoints::location);
        record.with("keys", &self.keys)?.with("checkpoints", &checkpoints).map(Some)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let claim: String = record.get("claim")?;
        ensure!(claim.chars().all(|c| c.is_ascii_hexdigit()), "the saved MLflow claim is damaged");
        let id: Option<String> = record.get("run_id")?;
        // firebox 0.1.0 did not save this.
        let saved_in: Option<PathBuf> = record.get("checkpoints").ok().flatten();
        self.session = Session::default();
        let checkpoints = self.context.checkpoints.as_ref();
        if checkpoints.is_some_and(|checkpoints| !checkpoints.owns_remote(saved_in.as_deref())) {
            self.run.fork_from(id);
            return Ok(());
        }
        self.keys = record.get("keys")?;
        self.run.id = id.or(self.run.id.take());
        (self.run.claim, self.run.may_exist) = (claim, true);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(variables: &[(&str, &str)]) -> Result<MlflowLogger> {
        let find = |name: &str| variables.iter().find(|(key, _)| *key == name);
        MlflowLogger::from_variables(Variables(&|name| {
            find(name).map(|(_, value)| value.to_string())
        }))
    }

    #[test]
    fn the_environment_names_server_experiment_run_and_credentials() {
        let mut variables = vec![
            ("MLFLOW_TRACKING_URI", "https://mlflow.example.com/team/"),
            ("MLFLOW_EXPERIMENT_NAME", "digits"),
            ("MLFLOW_RUN_ID", "abc"),
            ("MLFLOW_TRACKING_TOKEN", "secret"),
        ];
        let logger = from(&variables).unwrap();
        assert_eq!((logger.name().as_str(), logger.run_id()), ("digits", Some("abc")));
        assert_eq!(logger.connection.credentials.header(), Some("Bearer secret"));

        variables.extend([("MLFLOW_TRACKING_USERNAME", "u"), ("MLFLOW_TRACKING_PASSWORD", "p")]);
        assert_eq!(from(&variables).unwrap().connection.credentials.header(), Some("Basic dTpw"));
    }

    #[test]
    fn there_is_no_default_address() {
        assert!(from(&[]).unwrap_err().to_string().contains("MLFLOW_TRACKING_URI is not set"));
    }
}
