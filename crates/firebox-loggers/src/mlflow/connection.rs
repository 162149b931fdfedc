//! Where the server is and how to reach it.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use firebox_core::{Error, Result, ensure, warning};
use http::{HeaderValue, Uri};
use serde::{Deserialize, Serialize};

use super::credentials::Credentials;
use super::tls::Tls;
use super::variables::Variables;

const SERVER_CERT_PATH: &str = "MLFLOW_TRACKING_SERVER_CERT_PATH";
const INSECURE_TLS: &str = "MLFLOW_TRACKING_INSECURE_TLS";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Connection {
    /// Without credentials or a closing slash.
    pub(super) address: String,
    #[serde(skip, default = "Credentials::from_env")]
    pub(super) credentials: Credentials,
    #[serde(default = "workspace_from_env")]
    pub(super) workspace: Option<String>,
    pub(super) certificates: Option<PathBuf>,
    /// Whether to trust any server, unless there are `certificates`.
    #[serde(default)]
    is_insecure: bool,
    #[serde(default)]
    client_certificate: Option<PathBuf>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
    /// Shared by all clients, so that an outage is one warning.
    #[serde(skip)]
    pub(super) is_failing: Arc<AtomicBool>,
}

impl Connection {
    pub(super) fn new(uri: &str, variables: Variables<'_>) -> Result<Self> {
        // The address is not repeated, since it may hold a password.
        let invalid =
            || Error::new("an MLflow address has the form `http[s]://host[:port][/path]`");
        let uri: Uri = uri.trim().parse().map_err(|_| invalid())?;
        let (Some(scheme @ ("http" | "https")), Some(authority), None) =
            (uri.scheme_str(), uri.authority(), uri.query())
        else {
            return Err(invalid());
        };
        let (login, host) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        // A slash in a password would put the rest of it in the path, and its start in the port.
        if uri.path().contains('@') || authority.host().is_empty() {
            return Err(invalid());
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let workspace = workspace(variables);
        ensure!(
            workspace.as_deref().is_none_or(|name| HeaderValue::from_str(name).is_ok()),
            "MLFLOW_WORKSPACE holds a control character"
        );
        let is_insecure = variables.flag(INSECURE_TLS)?.unwrap_or(false);
        let bundle =
            || variables.get("REQUESTS_CA_BUNDLE").or_else(|| variables.get("CURL_CA_BUNDLE"));
        let certificates =
            variables.get(SERVER_CERT_PATH).or_else(|| bundle().filter(|_| !is_insecure));
        let seconds = variables.number("MLFLOW_HTTP_REQUEST_TIMEOUT", "a whole number above 0")?;
        let retries = variables.number("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "a whole number")?;
        Ok(Self {
            address: format!("{scheme}://{host}{}", uri.path().trim_end_matches('/')),
            credentials: match login {
                "" => Credentials::from_variables(variables),
                _ => Credentials::basic(&unescape(user), &unescape(password)),
            },
            workspace,
            certificates: certificates.map(Into::into),
            is_insecure,
            client_certificate: variables.get("MLFLOW_TRACKING_CLIENT_CERT_PATH").map(Into::into),
            timeout: Duration::from_secs(seconds.map_or(30, NonZeroU64::get)),
            retries: retries.unwrap_or(4),
            is_failing: Arc::default(),
        })
    }

    pub(super) fn tls(&self) -> Tls<'_> {
        Tls {
            certificates: self.certificates.as_deref(),
            trusts_anyone: self.is_insecure && self.certificates.is_none(),
            identity: self.client_certificate.as_deref(),
        }
    }

    pub(super) fn warn_of_conflicts(&self) {
        if let Some(path) = self.certificates.as_ref().filter(|_| self.is_insecure) {
            warning!(
                "{INSECURE_TLS} is ignored: MLflow's server is verified by {}",
                path.display()
            );
        }
    }
}

fn workspace(variables: Variables<'_>) -> Option<String> {
    Some(variables.get("MLFLOW_WORKSPACE")?.trim().to_owned()).filter(|name| !name.is_empty())
}

fn workspace_from_env() -> Option<String> {
    workspace(Variables::PROCESS)
}

fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}
