//! Each case is a real process, this test again, with just the given variables.

use std::process::{self, Command};
use std::{env, thread};

use firebox_loggers::{Loggers, MlflowLogger, Status};
use serde_json::json;

use super::server::{Fault, Server};

const IS_CHILD: &str = "FIREBOX_TEST_CHILD";

/// In a child, logs one point and exits. It must come first in the test.
fn log_as_child() {
    if env::var_os(IS_CHILD).is_none() {
        return;
    }
    let logged = MlflowLogger::from_env().map(Loggers::from).and_then(|loggers| {
        // A second session, which must repeat no warning.
        for status in [Status::Interrupted, Status::Success] {
            loggers.log_metrics(1, [("loss", 0.5)])?;
            loggers.finalize(status)?;
        }
        Ok(())
    });
    process::exit(logged.inspect_err(|error| eprintln!("{error}")).is_err().into());
}

/// What a child printed, as it succeeded or failed.
fn log_with(address: &str, variables: &[(&str, &str)]) -> Result<String, String> {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .envs([(IS_CHILD, "1"), ("MLFLOW_TRACKING_URI", address)])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

/// The server under a spelling of 127.0.0.1 that is not taken for loopback, so that the proxy
/// variables apply. It needs no name server, and no route leaves the machine.
fn as_remote(server: &Server) -> String {
    server.address.replace("127.0.0.1", "127.1")
}

#[test]
fn every_request_names_the_workspace() {
    log_as_child();
    let server = Server::start();
    let workspace = [("MLFLOW_WORKSPACE", " team-a ")];
    assert_eq!(log_with(&server.address, &workspace).unwrap(), "");
    let names_it = |head: &String| head.lines().any(|line| line == "x-mlflow-workspace: team-a");
    assert!(server.store().heads.iter().all(names_it));

    server.store().lacks_workspaces = true;
    let warnings = log_with(&server.address, &workspace).unwrap();
    assert_eq!(warnings.matches("may ignore MLFLOW_WORKSPACE").count(), 1, "{warnings}");
}

#[test]
fn a_variable_without_effect_is_one_warning() {
    log_as_child();
    let server = Server::start();
    let ignored = [
        ("MLFLOW_TRACKING_AWS_SIGV4", "true"),
        ("MLFLOW_TRACKING_AUTH", "kubernetes"),
        ("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "5"),
        ("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", "1"),
    ];
    let warnings = log_with(&server.address, &ignored).unwrap();
    for (name, _) in ignored {
        assert_eq!(warnings.matches(name).count(), 1, "{warnings}");
    }
    let as_we_do = [("MLFLOW_TRACKING_AWS_SIGV4", "False"), ("MLFLOW_ALLOW_HTTP_REDIRECTS", "0")];
    assert_eq!(log_with(&server.address, &as_we_do).unwrap(), "");
}

#[test]
fn a_malformed_variable_is_named() {
    log_as_child();
    let server = Server::start();
    for (name, value) in [
        ("MLFLOW_TRACKING_INSECURE_TLS", "yes"),
        ("MLFLOW_HTTP_REQUEST_TIMEOUT", "0"),
        ("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "many"),
        ("MLFLOW_RUN_CONTEXT", "team=a"),
        ("MLFLOW_WORKSPACE", "two\nlines"),
    ] {
        let error = log_with(&server.address, &[(name, value)]).unwrap_err();
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn retries_and_tags_come_from_the_variables() {
    log_as_child();
    let server = Server::start();
    server.store().faults.extend((0..6).map(|_| ("runs/update", Fault::Status(503))));
    let variables =
        [("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "6"), ("MLFLOW_RUN_CONTEXT", r#"{"team": "a"}"#)];
    log_with(&server.address, &variables).unwrap();
    assert_eq!(server.store().tags, [json!({"key": "team", "value": "a"})]);
}

#[test]
fn an_experiment_id_that_is_not_that_of_the_name_is_a_warning() {
    log_as_child();
    let server = Server::start();
    let with_id = |id| [("MLFLOW_EXPERIMENT_NAME", "digits"), ("MLFLOW_EXPERIMENT_ID", id)];
    assert_eq!(log_with(&server.address, &with_id("0")).unwrap(), "");
    let warnings = log_with(&server.address, &with_id("7")).unwrap();
    assert!(warnings.contains("MLFLOW_EXPERIMENT_ID is 7"), "{warnings}");
}

#[test]
fn a_refusal_without_credentials_says_where_they_are_read() {
    log_as_child();
    let server = Server::start();
    server.store().refuses_everyone = true;
    let error = log_with(&server.address, &[]).unwrap_err();
    assert!(error.contains("not from ~/.mlflow/credentials"), "{error}");
}

#[test]
fn plain_requests_go_to_the_proxy_whole_and_not_through_a_tunnel() {
    log_as_child();
    let (server, proxy) = (Server::start(), Server::start());
    let login = proxy.address.replace("//", "//me:hunter%32@");
    log_with(&as_remote(&server), &[("http_proxy", &login)]).unwrap();
    assert!(server.store().calls.is_empty());
    let first = &proxy.store().heads[0];
    assert!(first.starts_with(&format!("GET {}/api/", server.address)), "{first}");
    assert!(first.contains("proxy-authorization: Basic bWU6aHVudGVyMg=="), "{first}");
}

#[test]
fn the_proxy_is_passed_by_where_it_does_not_apply() {
    log_as_child();
    let (server, proxy) = (Server::start(), Server::start());
    let (remote, through) = (as_remote(&server), proxy.address.as_str());
    log_with(&remote, &[("https_proxy", through)]).unwrap();
    log_with(&remote, &[("http_proxy", through), ("no_proxy", "other, 127.1")]).unwrap();
    log_with(&server.address, &[("http_proxy", through), ("ALL_PROXY", through)]).unwrap();
    assert!(proxy.store().calls.is_empty());
}

#[test]
fn an_unusable_proxy_is_an_error_without_its_password() {
    log_as_child();
    let server = Server::start();
    let unusable = [("HTTP_PROXY", "gopher://me:hunter2@127.0.0.1:1")];
    let error = log_with(&as_remote(&server), &unusable).unwrap_err();
    assert!(error.contains("HTTP_PROXY") && !error.contains("hunter2"), "{error}");
    assert!(server.store().calls.is_empty());
}
