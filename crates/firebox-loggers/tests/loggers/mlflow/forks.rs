//! Trainings that go on from another's checkpoint, or that are over.

use std::fs;
use std::ops::Range;
use std::path::Path;

use firebox_core::internal::run::RunIdentity;
use firebox_core::{Persist, Record};
use firebox_loggers::{Hyperparams, Loggers, Status, internal};
use serde_json::json;

use super::server::Server;

/// Logs `steps` as `Log` would with its checkpoints in `folder`, and saves before the end. With no
/// steps, the training is over.
fn train(
    server: &Server,
    folder: &Path,
    from: Option<(&Record, bool)>,
    steps: Range<u64>,
) -> Record {
    fs::create_dir_all(folder.join("checkpoint-1")).unwrap();
    let is_fork = from.is_some_and(|(_, is_fork)| is_fork);
    let run = RunIdentity { id: "id".into(), folder: folder.into(), is_fork };
    let mut loggers = Loggers::from(server.logger());
    internal::attach(&loggers, 0, Some(&run), steps.is_empty());
    from.inspect(|(saved, _)| loggers.load(saved).unwrap());
    internal::start(&loggers, &Hyperparams::new(&json!({"lr": 0.1})).unwrap()).unwrap();
    // So that the checkpoint has the run's id, and the last rows are still waiting.
    loggers.flush().unwrap();
    server.store().is_stalled = !steps.is_empty();
    steps.for_each(|step| loggers.log_metrics(step, [("loss", 0.5)]).unwrap());
    let saved = loggers.save().unwrap();
    server.store().is_stalled = false;
    loggers.finalize(Status::Success).unwrap();
    saved
}

#[test]
fn a_fork_or_a_copy_gets_a_run_of_its_own_and_a_moved_training_keeps_its_run() {
    let (server, root) = (Server::start(), tempfile::tempdir().unwrap());
    let [original, other] = ["original", "other"].map(|name| root.path().join(name));
    let saved = train(&server, &original, None, 1..3);
    for (is_fork, runs) in [(true, 2), (false, 3)] {
        server.store().tags.clear();
        train(&server, &other, Some((&saved, is_fork)), 3..4);
        let store = server.store();
        assert_eq!(store.runs.len(), runs);
        assert_ne!(store.runs[runs - 1]["tags"], store.runs[0]["tags"]);
        assert!(store.tags.contains(&json!({"key": "firebox.forked_from", "value": "run0"})));
    }
    fs::remove_dir_all(&original).unwrap();
    train(&server, &other, Some((&saved, false)), 3..4);
    assert_eq!(server.store().runs.len(), 3);
}

#[test]
fn a_training_that_is_over_sends_only_what_its_run_lacks() {
    let (server, root) = (Server::start(), tempfile::tempdir().unwrap());
    let saved = train(&server, root.path(), None, 1..3);
    server.store().calls.clear();
    train(&server, root.path(), Some((&saved, false)), 0..0);
    train(&server, &root.path().join("fork"), Some((&saved, true)), 0..0);
    assert!(server.store().calls.iter().all(|call| call == "runs/get"));

    server.store().metrics.pop();
    train(&server, root.path(), Some((&saved, false)), 0..0);
    let store = server.store();
    assert_eq!((store.points("loss").len(), &**store.statuses.last().unwrap()), (2, "FINISHED"));
}
