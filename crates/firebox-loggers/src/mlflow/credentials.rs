//! How to sign in, kept out of every message and file.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::variables::Variables;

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

    pub(super) fn from_env() -> Self {
        Self::from_variables(Variables::PROCESS)
    }

    /// In the order of the official client.
    pub(super) fn from_variables(variables: Variables<'_>) -> Self {
        let variable = |name| variables.get(name);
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
