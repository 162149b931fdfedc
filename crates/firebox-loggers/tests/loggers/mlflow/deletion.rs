//! Runs and experiments that are deleted on the server.

use firebox_core::{Persist, Record};
use firebox_loggers::{Loggers, MlflowLogger, Status};
use serde_json::json;

use super::server::{Removal, Server};
use crate::support::Console;

const REMOVALS: [Removal; 2] = [Removal::Deleted, Removal::Purged];

fn begin(logger: MlflowLogger) -> Loggers {
    let loggers = Loggers::from(logger.with_run_name("wide").with_tag("team", "a"));
    loggers.log_hyperparams(&json!({"epochs": 1, "lr": 0.1})).unwrap();
    loggers.log_metrics(1, [("ndcg@10", 0.5)]).unwrap();
    loggers.flush().unwrap();
    loggers
}

fn interrupted(logger: MlflowLogger) -> Record {
    let loggers = begin(logger);
    loggers.finalize(Status::Interrupted).unwrap();
    loggers.save().unwrap()
}

/// Goes on to the end, and gives the id of the run and all warnings.
fn resume(logger: MlflowLogger, saved: &Record) -> (String, String) {
    let (console, _listening) = Console::listen();
    let mut loggers = Loggers::from(logger.with_tag("team", "a"));
    loggers.load(saved).unwrap();
    loggers.log_hyperparams(&json!({"epochs": 1, "lr": 0.1})).unwrap();
    loggers.log_metrics(2, [("ndcg@10", 0.75)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    (loggers.version(), console.text())
}

#[track_caller]
fn assert_replaced(server: &Server, warnings: &str) {
    assert_eq!(warnings.matches("run run0 is deleted").count(), 1, "{warnings}");
    let store = server.store();
    assert_eq!((store.runs.len(), store.params.len()), (2, 2));
    assert_eq!(store.points("ndcg_at_10"), [json!([2, 0.75])]);
    assert_eq!(store.statuses.last().unwrap(), "FINISHED");
    assert_eq!(store.runs[1]["tags"][1], json!({"key": "firebox.replaces", "value": "run0"}));
    for (key, value) in [("team", "a"), ("firebox.name.ndcg_at_10", "ndcg@10")] {
        assert!(store.tags.contains(&json!({"key": key, "value": value})), "no tag {key}");
    }
}

#[test]
fn a_resume_whose_run_is_gone_goes_on_in_one_new_run() {
    for removal in REMOVALS {
        let server = Server::start();
        let saved = interrupted(server.logger());
        server.store().remove("run0", removal);
        let (id, warnings) = resume(server.logger(), &saved);
        assert_eq!(id, "run1");
        assert_replaced(&server, &warnings);
        // As after a kill before the next checkpoint.
        assert_eq!(resume(server.logger(), &saved).0, "run1");
    }
}

#[test]
fn a_checkpoint_from_before_the_run_had_an_id_learns_of_the_deletion() {
    let server = Server::start();
    server.store().is_stalled = true;
    let loggers = Loggers::from(server.logger());
    loggers.log_metrics(1, [("loss", 0.5)]).unwrap();
    let saved = loggers.save().unwrap();
    server.store().is_stalled = false;
    drop(loggers);
    server.store().remove("run0", Removal::Deleted);
    assert_replaced(&server, &resume(server.logger(), &saved).1);
}

#[test]
fn a_run_that_goes_during_the_training_is_replaced() {
    for removal in REMOVALS {
        let (console, _listening) = Console::listen();
        let server = Server::start();
        let loggers = begin(server.logger());
        server.store().remove("run0", removal);
        loggers.log_metrics(2, [("ndcg@10", 0.75), ("loss", 0.5)]).unwrap();
        loggers.finalize(Status::Success).unwrap();
        assert_replaced(&server, &console.text());
    }
}

#[test]
fn a_run_that_goes_after_its_last_record_is_only_a_warning() {
    let (console, _listening) = Console::listen();
    let server = Server::start();
    let loggers = begin(server.logger());
    server.store().remove("run0", Removal::Deleted);
    loggers.finalize(Status::Success).unwrap();
    assert!(console.text().contains("run run0 is deleted"), "{}", console.text());
    assert_eq!(server.store().runs.len(), 1);
}

#[test]
fn the_new_run_has_the_name_and_the_experiment_of_the_old() {
    let server = Server::start();
    let saved = interrupted(server.logger().with_experiment("digits"));
    server.store().remove("run0", Removal::Deleted);
    resume(server.logger().with_run_id("run0"), &saved);
    let store = server.store();
    assert_eq!(store.experiments, ["digits"]);
    assert_eq!(store.runs[1]["run_name"], "wide");
}

#[test]
fn a_resume_outlives_its_experiment_but_a_new_run_is_refused() {
    let server = Server::start();
    let saved = interrupted(server.logger());
    for id in ["run0", "0"] {
        server.store().remove(id, Removal::Deleted);
    }
    let (_, warnings) = resume(server.logger(), &saved);
    assert_replaced(&server, &warnings);
    assert!(warnings.contains(r#"experiment "firebox_logs" is deleted"#), "{warnings}");
    assert_eq!(server.store().experiments, ["firebox_logs", "firebox_logs_resumed"]);

    let fresh = Loggers::from(server.logger());
    fresh.log_metrics(1, [("loss", 0.5)]).unwrap();
    let error = fresh.finalize(Status::Success).unwrap_err().to_string();
    assert!(error.contains("restore it or choose another name"), "{error}");
}

#[test]
fn a_run_that_was_only_named_must_exist() {
    for removal in REMOVALS {
        let server = Server::start();
        interrupted(server.logger());
        server.store().remove("run0", removal);
        let loggers = Loggers::from(server.logger().with_run_id("run0"));
        loggers.log_metrics(1, [("loss", 0.5)]).unwrap();
        let error = loggers.finalize(Status::Success).unwrap_err().to_string();
        assert!(error.contains("run0"), "{error}");
        assert_eq!(server.store().runs.len(), 1);
    }
}
