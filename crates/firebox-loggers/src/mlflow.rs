mod batch;
mod client;
mod connection;
mod keys;
mod run;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use firebox_core::{Context, Error, Record, Result, bail, ensure, warning};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::batch::Item;
use self::client::{Client, Refusal};
use self::connection::Connection;
use self::keys::Keys;
use self::run::Run;
use crate::logger::unix_time;
use crate::{Hyperparams, Logger, Scalars, Stamp, Status};

/// Sends metrics, hyper-parameters and the run's status to an MLflow tracking server.
///
/// Records wait while the server is away and are sent when it is back. A key that MLflow forbids is
/// renamed (`ndcg@10` becomes `ndcg_at_10`), and the tag `firebox.name.<new key>` holds the original.
/// MLflow cannot delete points, so after a kill the steps since the checkpoint are there twice.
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
    session: Session,
}

#[derive(Debug, Default)]
struct Session {
    is_open: bool,
    /// There from when the server has said that the run is running.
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
    /// `MLFLOW_TRACKING_PASSWORD`, or `MLFLOW_TRACKING_TOKEN`. It trusts the certificates in
    /// `MLFLOW_TRACKING_SERVER_CERT_PATH`, if that is set. Nothing is sent yet.
    pub fn new(tracking_uri: &str) -> Result<Self> {
        Self::at(tracking_uri, &variable)
    }

    /// A logger for the server at `MLFLOW_TRACKING_URI`, which must be set.
    ///
    /// It also takes `MLFLOW_EXPERIMENT_NAME`, `MLFLOW_EXPERIMENT_ID` and `MLFLOW_RUN_ID`.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(&variable)
    }

    fn at(uri: &str, variable: Variables<'_>) -> Result<Self> {
        let connection = Connection::new(uri, variable)?;
        Ok(Self { connection, run: Run::new(), keys: Keys::default(), session: Session::default() })
    }

    fn from_variables(variable: Variables<'_>) -> Result<Self> {
        let Some(uri) = variable("MLFLOW_TRACKING_URI") else {
            bail!("MLFLOW_TRACKING_URI is not set, and MLflow has no default address");
        };
        let mut logger = Self::at(&uri, variable).context(|| "cannot use MLFLOW_TRACKING_URI")?;
        logger.run.id = variable("MLFLOW_RUN_ID");
        logger.run.experiment_id = variable("MLFLOW_EXPERIMENT_ID");
        Ok(variable("MLFLOW_EXPERIMENT_NAME").into_iter().fold(logger, Self::with_experiment))
    }

    /// Names the experiment, which is created if the server lacks it.
    #[must_use]
    pub fn with_experiment(mut self, name: impl Into<String>) -> Self {
        (self.run.experiment, self.run.experiment_id) = (name.into(), None);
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
        self.connection.credentials = connection::Credentials::bearer(token);
        self
    }

    /// Signs in with a user name and a password.
    #[must_use]
    pub fn with_basic_auth(mut self, user: &str, password: &str) -> Self {
        self.connection.credentials = connection::Credentials::basic(user, password);
        self
    }

    /// Trusts the certificates of a PEM file, in place of the public authorities.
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

    fn key(&mut self, name: &str) -> String {
        let (key, is_newly_renamed) = self.keys.get(name);
        if is_newly_renamed {
            warning!("MLflow cannot take the key {name:?}; it is logged as {key:?}");
            self.session.queue.push_back(Item::tag(&format!("firebox.name.{key}"), name));
        }
        key
    }

    fn send(&mut self) -> Result<()> {
        let client = match &self.session.client {
            Some(client) => client.clone(),
            None => {
                let client = self.connection.client()?;
                self.run.start(&client)?;
                self.session.client.insert(client).clone()
            }
        };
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

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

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
        for (name, value) in self.run.tags.clone() {
            let key = self.key(&name);
            self.session.queue.push_back(Item::tag(&key, &value));
        }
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
        self.session.is_open = false;
        let rejected = std::mem::take(&mut self.session.rejected);
        let rejection = self.session.first_rejection.take();
        let ended = self.session.client.take().map_or(Ok(()), |client| {
            let status = match status {
                Status::Success => "FINISHED",
                Status::Failed => "FAILED",
                Status::Interrupted => "KILLED",
            };
            let end_time = unix_time().as_millis() as u64;
            let end = json!({"run_id": self.run.id, "status": status, "end_time": end_time});
            // The flush before this has used up the retries on a server that is away.
            let client = if self.session.has_failed { client.without_retries() } else { client };
            client.post("runs/update", &end).map(drop)
        });
        rejection
            .map_or(ended, |error| Err(error.context(format!("{rejected} values were rejected"))))
    }

    fn save(&self) -> Result<Option<Record>> {
        let record = Record::new().with("claim", &self.run.claim)?.with("run_id", &self.run.id)?;
        record.with("keys", &self.keys).map(Some)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let claim: String = record.get("claim")?;
        ensure!(claim.chars().all(|c| c.is_ascii_hexdigit()), "the saved MLflow claim is damaged");
        self.keys = record.get("keys")?;
        self.run.id = record.get::<Option<String>>("run_id")?.or(self.run.id.take());
        (self.run.claim, self.run.may_exist) = (claim, true);
        self.session = Session::default();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(variables: &[(&str, &str)]) -> Result<MlflowLogger> {
        let find = |name: &str| variables.iter().find(|(key, _)| *key == name);
        MlflowLogger::from_variables(&|name| find(name).map(|(_, value)| value.to_string()))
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
