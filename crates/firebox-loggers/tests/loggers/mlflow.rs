mod deletion;
mod forks;
mod server;
mod variables;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::time::Duration;

use firebox_core::Persist;
use firebox_loggers::{Logger, Loggers, MemoryLogger, MlflowLogger, Status};
use serde_json::json;

use self::server::{Fault, Server};
use crate::support::{AWKWARD_KEYS, Console, eventually, memory};

#[test]
fn large_logs_are_split_within_the_batch_limits() {
    let server = Server::start();
    let loggers = Loggers::from(server.logger());
    let params: BTreeMap<_, _> = (0..150).map(|n| (format!("p{n}"), "é".repeat(7000))).collect();
    loggers.log_hyperparams(&params).unwrap();
    loggers.log_hyperparams(&BTreeMap::from_iter((0..150).map(|n| (format!("q{n}"), n)))).unwrap();
    (0..600).for_each(|step| loggers.log_metrics(step, [("a", 1.0), ("b", 2.0)]).unwrap());
    loggers.finalize(Status::Success).unwrap();

    let store = server.store();
    assert_eq!((store.params.len(), store.metrics.len()), (300, 1200));
    assert_eq!(store.params[0]["value"], "é".repeat(6000));
    assert!(store.calls.len() < 20, "a refused batch is sent again key by key");
}

#[test]
fn odd_values_and_keys_all_arrive() {
    let server = Server::start();
    let loggers = Loggers::from(server.logger().with_run_name("wide").with_tag("team", "a"));
    for (step, value) in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().enumerate() {
        loggers.log_metrics(step as u64, [("x", value)]).unwrap();
    }
    loggers.log_metrics(0, AWKWARD_KEYS.map(|key| (key, 0.5))).unwrap();
    loggers.finalize(Status::Success).unwrap();

    let store = server.store();
    assert_eq!(json!(store.points("x")), json!([[0, "NaN"], [1, "Infinity"], [2, "-Infinity"]]));
    for name in AWKWARD_KEYS {
        let tag = store.tags.iter().find(|tag| tag["value"] == name).unwrap();
        let key = tag["key"].as_str().unwrap().strip_prefix("firebox.name.").unwrap();
        assert_eq!(store.points(key), [json!([0, 0.5])]);
    }
    assert!(store.tags.contains(&json!({"key": "team", "value": "a"})));
    assert_eq!((&store.runs[0]["run_name"], loggers.version().as_str()), (&json!("wide"), "run0"));
}

#[test]
fn a_rejected_key_loses_only_its_own_values() {
    let server = Server::start();
    let loggers = Loggers::from(server.logger());
    loggers.log_metrics(1, [("a:b", 1.0), ("loss", 0.5)]).unwrap();
    let error = loggers.finalize(Status::Success).unwrap_err().to_string();
    assert!(error.contains("1 values were rejected"), "{error}");
    assert_eq!(server.store().points("loss").len(), 1);
    assert_eq!(server.store().statuses, ["FINISHED"]);
}

#[test]
fn retries_repeat_no_experiment_run_or_point() {
    let server = Server::start();
    server.store().faults.extend([
        ("experiments/get-by-name", Fault::Status(502)),
        ("experiments/create", Fault::LostAnswer),
        ("runs/create", Fault::LostAnswer),
        ("runs/log-batch", Fault::Status(429)),
        ("runs/log-batch", Fault::LostAnswer),
        ("runs/update", Fault::Status(503)),
    ]);
    let loggers = Loggers::from(server.logger());
    loggers.log_metrics(1, [("loss", 0.5)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    let store = server.store();
    assert_eq!((store.faults.len(), store.runs.len(), store.metrics.len()), (0, 1, 1));
    assert_eq!(store.statuses.last().unwrap(), "FINISHED");
}

#[test]
fn each_ending_has_its_status_and_a_resume_keeps_the_run() {
    let server = Server::start();
    let loggers = Loggers::from(server.logger());
    loggers.log_hyperparams(&json!({"epochs": 1, "lr": 0.1})).unwrap();
    loggers.finalize(Status::Interrupted).unwrap();

    let mut resumed = Loggers::from(server.logger());
    resumed.load(&loggers.save().unwrap()).unwrap();
    resumed.log_hyperparams(&json!({"epochs": 2, "lr": 0.1})).unwrap();
    resumed.finalize(Status::Success).unwrap();

    let copy: Loggers = serde_json::from_value(json!(resumed)).unwrap();
    copy.log_metrics(1, [("loss", 0.5)]).unwrap();
    drop(copy);

    let store = server.store();
    assert_eq!((store.runs.len(), store.metrics.len()), (1, 1));
    assert_eq!(store.statuses, ["KILLED", "RUNNING", "FINISHED", "RUNNING", "FAILED"]);
    assert_eq!(store.tags, [json!({"key": "firebox.changed.epochs", "value": "2"})]);
}

#[test]
fn a_save_claims_the_run_without_waiting_for_a_stalled_server() {
    let server = Server::start();
    server.store().is_stalled = true;
    let loggers = Loggers::from(server.logger());
    loggers.log_metrics(1, [("loss", 0.5)]).unwrap();
    eventually(|| server.store().calls.len() == 1);
    loggers.log_metrics(2, [("loss", 0.25)]).unwrap();
    let saved = loggers.save().unwrap();
    server.store().is_stalled = false;
    drop(loggers);
    server.store().metrics.pop();

    let mut resumed = Loggers::from(server.logger());
    resumed.load(&saved).unwrap();
    resumed.finalize(Status::Success).unwrap();
    assert_eq!(server.store().runs.len(), 1);
    assert_eq!(json!(server.store().points("loss")), json!([[1, 0.5], [2, 0.25]]));
}

#[test]
fn a_dead_server_is_a_warning_at_once_and_an_error_at_the_end() {
    let (console, _listening) = Console::listen();
    // The connection keeps the port from being given to another test's server.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _reserved = (std::net::TcpStream::connect(address).unwrap(), listener.accept().unwrap());
    drop(listener);

    let mlflow = MlflowLogger::new(&format!("http://{address}")).unwrap().with_retries(1);
    let loggers = Loggers::builder().with(mlflow).with(MemoryLogger::new()).build();
    loggers.log_metrics(1, [("loss", 0.5)]).unwrap();
    eventually(|| console.text().contains(&address.to_string()));
    let error = loggers.finalize(Status::Success).unwrap_err().to_string();
    assert!(error.starts_with("logger 0 (mlflow) did not write 1 record"), "{error}");
    assert_eq!(memory(&loggers, 1).series("loss"), [(1, 0.5)]);
}

#[test]
fn credentials_reach_the_server_and_nothing_else() {
    let server = Server::start();
    server.store().refuses_everyone = true;
    let in_address = MlflowLogger::new(&server.address.replace("//", "//me:hunter%32@")).unwrap();
    let cases = [
        (server.logger().with_token("hunter2"), "Bearer hunter2"),
        (server.logger().with_basic_auth("you", "hunter2"), "Basic eW91Omh1bnRlcjI="),
        (in_address, "Basic bWU6aHVudGVyMg=="),
    ];
    for (mlflow, header) in cases {
        let (console, _listening) = Console::listen();
        let debug = format!("{mlflow:?}");
        let loggers = Loggers::from(mlflow);
        loggers.log_metrics(1, [("loss", 0.5)]).unwrap();
        let error = loggers.finalize(Status::Success).unwrap_err().to_string();
        assert!(error.contains("HTTP 401") && error.contains("[redacted]"), "{error}");
        assert_eq!(server.store().authorization, header);

        let saved = format!("{:?}", loggers.save().unwrap());
        for text in [debug, error, saved, json!(loggers).to_string(), console.text()] {
            assert!(!text.contains("hunter") && !text.contains(&header[7..]), "{text}");
        }
    }
}

#[test]
fn an_answer_in_other_words_than_mlflows_is_quoted() {
    let cases = [
        (403, "Invalid Host header", "HTTP 403: Invalid Host header"),
        (403, r#"{"detail":"no entry"}"#, r#"HTTP 403: {"detail":"no entry"}"#),
        (401, "who is\r\n  \x1b[2J test?", "HTTP 401: who is [2J [redacted]?"),
        (200, "<title>Sign in</title>", "not an answer of MLflow: <title>Sign in</title>"),
        (302, "", "HTTP 302: a redirect to /elsewhere"),
        (404, "", "HTTP 404: an empty answer"),
    ];
    for (status, text, message) in cases {
        let server = Server::start();
        server.store().page = Some((status, text));
        let loggers = Loggers::from(server.logger());
        loggers.log_metrics(1, [("loss", 0.5)]).unwrap();
        let error = loggers.finalize(Status::Success).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn an_async_task_may_flush_and_any_timeout_is_safe() {
    let server = Server::start();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let mut mlflow = server.logger().with_timeout(Duration::MAX);
        mlflow.open().and_then(|()| mlflow.flush()).unwrap();
        mlflow.finalize(Status::Success).unwrap();
    });
    assert_eq!(server.store().statuses, ["FINISHED"]);
}

#[test]
fn a_bad_address_is_refused_without_being_repeated() {
    for uri in [
        "",
        "sqlite:///hunter2.db",
        "me:hunter2@host",
        "http://me:hunter2/x@host",
        "http://host?hunter2",
    ] {
        let error = MlflowLogger::new(uri).unwrap_err().to_string();
        assert!(error.contains("http[s]://") && !error.contains("hunter2"), "{error}");
    }
}
