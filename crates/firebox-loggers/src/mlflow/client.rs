//! Calls to MLflow's REST API, with retries.

use std::io::Read;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{fmt, iter, thread};

use firebox_core::internal::panic::error_of_panic;
use firebox_core::{Context, Error, Result, warning};
use http::Uri;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::redirect::Policy;
use serde_json::Value;

use super::connection::Connection;
use super::proxy;
use super::tls::Tls;
use super::variables::Variables;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PASSING_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];
const QUOTED_CHARACTERS: usize = 300;
const MAX_ANSWER_BYTES: u64 = 10 << 20;
/// A longer timeout could overflow the clock.
const MAX_TIMEOUT: Duration = Duration::from_hours(24 * 365);

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::blocking::Client,
    connection: Connection,
    /// The server's address and the way there, for messages.
    route: String,
}

/// An answer other than success.
#[derive(Debug)]
pub(super) struct Refusal {
    status: u16,
    code: String,
    message: String,
    retry_after: Option<Duration>,
}

impl Client {
    pub(super) fn new(connection: &Connection) -> Result<Self> {
        let server: Uri = connection.address.parse().map_err(Error::new)?;
        let proxy = proxy::choose(&server, Variables::PROCESS)?;
        // A variable that is meant for other programs may name a file that is not there.
        let needs_tls = server.scheme_str() == Some("https")
            || proxy.as_ref().is_some_and(|proxy| proxy.is_https);
        let tls = if needs_tls { connection.tls() } else { Tls::default() };
        let mut http = reqwest::blocking::Client::builder()
            .user_agent(concat!("firebox/", env!("CARGO_PKG_VERSION")))
            // A redirect would turn a POST into a GET, and could lead the credentials elsewhere.
            .redirect(Policy::none())
            .use_preconfigured_tls(tls.config()?)
            .no_proxy();
        let mut route = connection.address.clone();
        if let Some(proxy) = proxy {
            route = format!("{route}, through the proxy in {},", proxy.variable);
            http = http.proxy(proxy.route);
        }
        let http = on_own_thread(|| http.build().map_err(Error::new))?;
        Ok(Self { http, connection: connection.clone(), route })
    }

    pub(super) fn without_retries(mut self) -> Self {
        self.connection.retries = 0;
        self
    }

    pub(super) fn get(&self, call: &str, key: &str, value: &str) -> Result<Value> {
        self.retry(|| self.call(call, self.http.get(self.url(call)).query(&[(key, value)])))
    }

    /// For calls that do no harm when they arrive twice.
    pub(super) fn post(&self, call: &str, body: &Value) -> Result<Value> {
        self.retry(|| self.post_once(call, body))
    }

    pub(super) fn post_once(&self, call: &str, body: &Value) -> Result<Value> {
        let request = self.http.post(self.url(call)).header(CONTENT_TYPE, "application/json");
        self.call(call, request.body(body.to_string()))
    }

    /// A server from before workspaces takes no notice of their header.
    pub(super) fn warn_if_workspace_is_ignored(&self) {
        let Connection { workspace: Some(workspace), address, .. } = &self.connection else {
            return;
        };
        let request = self.http.get(format!("{address}/api/3.0/mlflow/server-info"));
        match self.call("server-info", request) {
            Ok(info) if info["workspaces_enabled"] == true => {}
            Err(error) if Refusal::may_pass(&error) => {}
            _ => warning!(
                "the server at {address} does not say that it has workspaces, so it may ignore \
                 MLFLOW_WORKSPACE={workspace}"
            ),
        }
    }

    /// Repeats `attempt` while it fails in a way that may pass.
    pub(super) fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let Connection { retries, timeout, is_failing, .. } = &self.connection;
        let (began, mut pause, mut retries_left) = (Instant::now(), FIRST_PAUSE, *retries);
        loop {
            let error = match attempt() {
                Err(error) if Refusal::may_pass(&error) => error,
                answered => {
                    is_failing.store(false, Ordering::Relaxed);
                    return answered;
                }
            };
            let wait = error.find::<Refusal>().and_then(|r| r.retry_after).unwrap_or(pause);
            if retries_left == 0 || began.elapsed().saturating_add(wait) > *timeout {
                return Err(error);
            }
            if !is_failing.swap(true, Ordering::Relaxed) {
                warning!("{error}; trying again");
            }
            thread::sleep(wait);
            (pause, retries_left) = (pause.saturating_mul(2), retries_left - 1);
        }
    }

    fn url(&self, call: &str) -> String {
        format!("{}/api/2.0/mlflow/{call}", self.connection.address)
    }

    fn call(&self, name: &str, mut request: RequestBuilder) -> Result<Value> {
        if let Some(header) = self.connection.credentials.header() {
            request = request.header(AUTHORIZATION, header);
        }
        if let Some(workspace) = &self.connection.workspace {
            request = request.header("X-MLFLOW-WORKSPACE", workspace);
        }
        let request = request.timeout(self.connection.timeout.min(MAX_TIMEOUT));
        let answer = on_own_thread(|| {
            let mut response = request.send().map_err(|e| self.network_fault(&e.without_url()))?;
            let mut body = Vec::new();
            let read = response.by_ref().take(MAX_ANSWER_BYTES).read_to_end(&mut body);
            read.map_err(|error| self.network_fault(&error))?;
            match serde_json::from_slice(&body) {
                Ok(json) if response.status().is_success() => Ok(json),
                json => Err(Error::new(self.refusal(&response, &json.unwrap_or_default(), &body))),
            }
        });
        answer.context(|| format!("MLflow's {name} at {} failed", self.route))
    }

    /// The innermost cause, since those around it only name the layers of the HTTP library.
    fn network_fault(&self, error: &dyn std::error::Error) -> Error {
        let cause = iter::successors(error.source(), |cause| cause.source()).last();
        Error::new(self.quote(&cause.map_or_else(|| error.to_string(), ToString::to_string)))
    }

    /// A gateway, a proxy or the server's check of the host answers in words of its own.
    fn refusal(&self, response: &Response, json: &Value, body: &[u8]) -> Refusal {
        let status = response.status();
        let header = |name| response.headers().get(name)?.to_str().ok();
        let text = String::from_utf8_lossy(body);
        let mut message = self.quote(&match (json["message"].as_str(), header(LOCATION)) {
            (Some(message), _) => message.into(),
            (_, Some(target)) if status.is_redirection() => format!("a redirect to {target}"),
            _ if text.trim().is_empty() => "an empty answer".into(),
            _ if status.is_success() => format!("not an answer of MLflow: {text}"),
            _ => text.into(),
        });
        if status == 401 && self.connection.credentials.header().is_none() {
            message += " (no credentials were sent: firebox takes them from the address, the \
                        program or the variables, not from ~/.mlflow/credentials or ~/.netrc)";
        }
        Refusal {
            status: status.as_u16(),
            code: self.quote(json["error_code"].as_str().unwrap_or_default()),
            message,
            retry_after: header(RETRY_AFTER).and_then(|s| s.parse().ok()).map(Duration::from_secs),
        }
    }

    /// Text from a server or a library as one short line, without secrets or codes for the terminal.
    fn quote(&self, text: &str) -> String {
        let safe = self.connection.credentials.redact(text);
        let words = safe.split(|c: char| c.is_whitespace() || c.is_control());
        let spaced = words.filter(|word| !word.is_empty()).flat_map(|word| [" ", word]);
        spaced.skip(1).flat_map(str::chars).take(QUOTED_CHARACTERS).collect()
    }
}

/// reqwest's blocking calls panic on a thread that runs async tasks, and a flush may come from one.
fn on_own_thread<T: Send>(call: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, call)?.join().map_err(error_of_panic)?
    })
}

impl Refusal {
    /// Whether the server answered with this error code.
    pub(super) fn is(error: &Error, code: &str) -> bool {
        error.find::<Self>().is_some_and(|refusal| refusal.code == code)
    }

    pub(super) fn is_not_found(error: &Error) -> bool {
        Self::is(error, "RESOURCE_DOES_NOT_EXIST")
    }

    /// Whether the failure may be temporary: the server was away or busy, and did not refuse.
    pub(super) fn may_pass(error: &Error) -> bool {
        error.find::<Self>().is_none_or(|refusal| PASSING_STATUSES.contains(&refusal.status))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = format!("HTTP {} {}", self.status, self.code);
        write!(f, "{}: {}", heading.trim_end(), self.message)
    }
}

impl std::error::Error for Refusal {}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.connection.address).finish()
    }
}
