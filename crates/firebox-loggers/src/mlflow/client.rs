//! Calls to MLflow's REST API, with retries.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use firebox_core::{Error, Result, warning};
use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

use super::connection::Connection;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PASSING_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];
const QUOTED_CHARACTERS: usize = 300;

#[derive(Clone)]
pub(super) struct Client {
    agent: Agent,
    connection: Connection,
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
    pub(super) fn new(agent: Agent, connection: Connection) -> Self {
        Self { agent, connection }
    }

    pub(super) fn without_retries(mut self) -> Self {
        self.connection.retries = 0;
        self
    }

    pub(super) fn get(&self, call: &str, key: &str, value: &str) -> Result<Value> {
        self.retry(|| {
            self.answer(call, self.sign(self.agent.get(self.url(call))).query(key, value).call())
        })
    }

    /// For calls that do no harm when they arrive twice.
    pub(super) fn post(&self, call: &str, body: &Value) -> Result<Value> {
        self.retry(|| self.post_once(call, body))
    }

    pub(super) fn post_once(&self, call: &str, body: &Value) -> Result<Value> {
        let request = self.sign(self.agent.post(self.url(call))).content_type("application/json");
        self.answer(call, request.send(body.to_string()))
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

    fn sign<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match self.connection.credentials.header() {
            Some(header) => request.header("Authorization", header),
            None => request,
        }
    }

    fn answer(&self, call: &str, sent: Result<Response<Body>, ureq::Error>) -> Result<Value> {
        let quote = |text: &str| -> String {
            let safe = self.connection.credentials.redact(text);
            safe.chars()
                .take(QUOTED_CHARACTERS)
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect()
        };
        let read = sent.and_then(|mut response| Ok((response.body_mut().read_to_vec()?, response)));
        let answer = read.map_err(|error| Error::new(quote(&error.to_string())));
        let answer =
            answer.and_then(|(body, response)| match serde_json::from_slice::<Value>(&body) {
                Ok(json) if response.status().is_success() => Ok(json),
                json => {
                    let json = json.unwrap_or_default();
                    let seconds =
                        response.headers().get("Retry-After").and_then(|v| v.to_str().ok());
                    Err(Error::new(Refusal {
                        status: response.status().as_u16(),
                        code: quote(json["error_code"].as_str().unwrap_or_default()),
                        message: quote(
                            json["message"].as_str().unwrap_or("not an answer of MLflow"),
                        ),
                        retry_after: seconds.and_then(|s| s.parse().ok()).map(Duration::from_secs),
                    }))
                }
            });
        answer.map_err(|e| {
            e.context(format!("MLflow's {call} at {} failed", self.connection.address))
        })
    }
}

impl Refusal {
    /// Whether the server answered with this error code.
    pub(super) fn is(error: &Error, code: &str) -> bool {
        error.find::<Self>().is_some_and(|refusal| refusal.code == code)
    }

    /// Whether the server was away or busy, as opposed to saying no.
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
