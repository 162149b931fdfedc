//! The official client's environment variables: how they are read, and which have no effect here.

use std::env;
use std::str::FromStr;

use firebox_core::{Error, Result, bail, warning};

/// What the official client obeys when it logs a run and this one does not. A flag comes with the
/// value that asks for what is done here anyway.
const IGNORED: [(&str, Option<bool>); 16] = [
    ("MLFLOW_ALLOW_HTTP_REDIRECTS", Some(false)),
    ("MLFLOW_ENABLE_ASYNC_LOGGING", Some(true)),
    ("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", Some(false)),
    ("MLFLOW_HTTP_POOL_CONNECTIONS", None),
    ("MLFLOW_HTTP_POOL_MAXSIZE", None),
    ("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", None),
    ("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", None),
    ("MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER", Some(true)),
    ("MLFLOW_HTTP_TCP_KEEPALIVE", Some(true)),
    ("MLFLOW_HTTP_TCP_KEEPALIVE_COUNT", None),
    ("MLFLOW_HTTP_TCP_KEEPALIVE_IDLE", None),
    ("MLFLOW_HTTP_TCP_KEEPALIVE_INTERVAL", None),
    ("MLFLOW_TRACKING_AUTH", None),
    ("MLFLOW_TRACKING_AWS_SIGV4", Some(false)),
    ("NETRC", None),
    ("SSLKEYLOGFILE", None),
];

/// The environment, or a test's stand-in for it.
#[derive(Clone, Copy)]
pub(super) struct Variables<'a>(pub(super) &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    pub(super) const PROCESS: Variables<'static> =
        Variables(&|name| Some(env::var_os(name)?.to_string_lossy().into()));

    /// An empty variable counts as not set.
    pub(super) fn get(self, name: &str) -> Option<String> {
        self.0(name).filter(|value| !value.is_empty())
    }

    pub(super) fn is_set(self, name: &str) -> bool {
        self.0(name).is_some()
    }

    pub(super) fn flag(self, name: &str) -> Result<Option<bool>> {
        match self.get(name).map(|value| value.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "1") => Ok(Some(true)),
            Some("false" | "0") => Ok(Some(false)),
            Some(other) => bail!("{name} is {other:?}, but must be true, false, 1 or 0"),
        }
    }

    /// `what` says in words which values a `T` can have.
    pub(super) fn number<T: FromStr>(self, name: &str, what: &str) -> Result<Option<T>> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let invalid = |_| Error::new(format!("{name} is {text:?}, but must be {what}"));
        text.trim().parse().map(Some).map_err(invalid)
    }

    pub(super) fn warn_of_ignored(self) {
        for (name, harmless) in IGNORED {
            let is_harmless = harmless.is_some() && self.flag(name).ok() == Some(harmless);
            if self.get(name).is_some() && !is_harmless {
                warning!("firebox ignores {name}, which MLflow's own client obeys");
            }
        }
    }
}
