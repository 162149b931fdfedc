//! Where the server is and how to sign in.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use firebox_core::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::client::Client;
use super::{Variables, variable};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Connection {
    /// Without credentials or a closing slash.
    pub(super) address: String,
    #[serde(skip, default = "Credentials::from_env")]
    pub(super) credentials: Credentials,
    pub(super) certificates: Option<PathBuf>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
    /// Shared by all clients, so that an outage is one warning.
    #[serde(skip)]
    pub(super) is_failing: Arc<AtomicBool>,
}

impl Connection {
    pub(super) fn new(uri: &str, variable: Variables<'_>) -> Result<Self> {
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
        Ok(Self {
            address: format!("{scheme}://{host}{}", uri.path().trim_end_matches('/')),
            credentials: match login {
                "" => Credentials::from_variables(variable),
                _ => Credentials::basic(&unescape(user), &unescape(password)),
            },
            certificates: variable("MLFLOW_TRACKING_SERVER_CERT_PATH").map(Into::into),
            timeout: Duration::from_secs(30),
            retries: 4,
            is_failing: Arc::default(),
        })
    }

    pub(super) fn client(&self) -> Result<Client> {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            // A redirect would turn a POST into a GET, and could lead the credentials elsewhere.
            .max_redirects(0)
            .timeout_global(Some(self.timeout));
        if self.is_loopback() {
            config = config.proxy(None);
        }
        if let Some(path) = &self.certificates {
            let roots = read_roots(path).context(|| format!("cannot read {}", path.display()))?;
            config = config.tls_config(TlsConfig::builder().root_certs(roots).build());
        }
        Ok(Client::new(config.build().into(), self.clone()))
    }

    fn is_loopback(&self) -> bool {
        let uri = self.address.parse::<Uri>().unwrap_or_default();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

fn read_roots(path: &Path) -> Result<RootCerts> {
    let pem = std::fs::read(path)?;
    let mut roots = Vec::new();
    for item in parse_pem(&pem) {
        if let PemItem::Certificate(certificate) = item.map_err(Error::new)? {
            roots.push(certificate);
        }
    }
    ensure!(!roots.is_empty(), "it holds no certificate");
    Ok(RootCerts::new_with_certs(&roots))
}

/// Has no `Display` and no `Serialize`, and its `Debug` says nothing.
#[derive(Clone, Default)]
pub(super) struct Credentials {
    header: Option<String>,
    secrets: Vec<String>,
}

impl Credentials {
    pub(super) fn bearer(token: &str) -> Self {
        let token = token.trim();
        Self { header: Some(format!("Bearer {token}")), secrets: vec![token.into()] }
    }

    pub(super) fn basic(user: &str, password: &str) -> Self {
        let encoded = STANDARD.encode(format!("{user}:{password}"));
        // With no password, the name is the secret.
        let secret = if password.is_empty() { user } else { password };
        Self { header: Some(format!("Basic {encoded}")), secrets: vec![encoded, secret.into()] }
    }

    fn from_env() -> Self {
        Self::from_variables(&variable)
    }

    /// In the order of the official client.
    fn from_variables(variable: Variables<'_>) -> Self {
        let login = variable("MLFLOW_TRACKING_USERNAME").zip(variable("MLFLOW_TRACKING_PASSWORD"));
        let basic = login.map(|(user, password)| Self::basic(&user, &password));
        let bearer = || variable("MLFLOW_TRACKING_TOKEN").map(|token| Self::bearer(&token));
        basic.or_else(bearer).unwrap_or_default()
    }

    pub(super) fn header(&self) -> Option<&str> {
        self.header.as_deref()
    }

    /// Some servers repeat the credentials that they refuse.
    pub(super) fn redact(&self, text: &str) -> String {
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        secrets.fold(text.into(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
