use std::fs;
use std::path::Path;

use firebox::checkpoint::Saved;
use firebox::handlers::Checkpoint;
use firebox::{HostTensor, Limit, Outcome, Persist, Record, Result, Tensors, Weights};
use firebox_core::testing::LineModel;

use crate::counter::counter;
use crate::job::{Feed, Job};
use crate::support::{assert_says, contents, folder};

/// After the default job, `attempt` fails with `parts`, changes no file and keeps no lock.
#[track_caller]
fn check(attempt: impl FnOnce(&Path) -> Result<Outcome>, parts: &[&str]) {
    let run = folder();
    Job::default().run(run.path()).unwrap();
    let before = contents(run.path());
    assert_says(attempt(run.path()).unwrap_err(), parts);
    assert!(contents(run.path()) == before, "a file has changed");
}

#[track_caller]
fn check_job(job: Job, parts: &[&str]) {
    check(|run| job.run(run), parts);
}

#[test]
fn another_seed_is_refused() {
    check_job(Job { seed: 8, ..Job::default() }, &["seed 7, not 8"]);
}

#[test]
fn other_data_is_refused() {
    check_job(Job { items: 15, ..Job::default() }, &["14 items", "15 items"]);
    check_job(Job { feed: Feed::Collection, ..Job::default() }, &["14 items", "a collection"]);
}

#[test]
fn another_batch_size_is_refused() {
    check_job(Job { batch_size: 5, ..Job::default() }, &["batches of 4", "batches of 5"]);
    check_job(Job { accumulate: 2, ..Job::default() }, &["over 3 batches, not 2"]);
}

#[test]
fn a_limit_that_does_not_fit_is_refused() {
    let limited = |limit| Job { limit, ..Job::default() };
    check_job(limited(Limit::epochs(2)), &["the limit is 2", "reached epoch 3"]);
    check_job(limited(Limit::iterations(99)), &["cannot switch"]);
    check_job(limited(Limit::epochs(9).epoch_length(3)), &["had 4 iterations", "have 3"]);
}

#[test]
fn another_kind_of_state_is_refused() {
    let attempt = |run: &Path| counter(Checkpoint::in_dir(run)).0.run([1], Limit::epochs(1));
    check(attempt, &["cannot resume from the checkpoint", "cannot load `user`"]);
}

#[test]
fn another_model_is_refused() {
    /// Saves itself as a line with one weight replaced.
    struct Other(&'static str, HostTensor);

    impl Persist for Other {
        fn save(&self) -> Result<Record> {
            let weights: Tensors<_> = line().read_weights()?;
            Ok(Record::new().with_tensors(weights).with_tensor(self.0, self.1.clone()))
        }

        fn load(&mut self, _: &Record) -> Result<()> {
            unreachable!("its folder is empty")
        }
    }

    fn line() -> LineModel {
        LineModel::new(firebox::Host::new(), 0.0, 0.0)
    }

    fn run_on(user: impl Persist, run: &Path) -> Result<Outcome> {
        let engine = firebox::Engine::new(firebox::Host::new(), user, |_, _: &u8| Ok(()));
        engine.with(Checkpoint::in_dir(run))?.run([1], Limit::epochs(1))
    }

    for other in [Other("slope", vec![1.0, 2.0].into()), Other("curvature", vec![1.0].into())] {
        let (run, name) = (folder(), other.0);
        run_on(other, run.path()).unwrap();
        let before = contents(run.path());
        assert_says(run_on(line(), run.path()).unwrap_err(), &["another model's", name]);
        assert_eq!(contents(run.path()), before);
    }
}

#[test]
fn a_newer_format_is_refused() {
    let run = folder();
    Job::default().run(run.path()).unwrap();
    let manifest = Saved::latest(&run).unwrap().path().join("manifest.json");
    fs::write(manifest, r#"{"format": 99}"#).unwrap();
    let before = contents(run.path());
    assert_says(Job::default().run(run.path()).unwrap_err(), &["format 99", "format 2"]);
    assert_eq!(contents(run.path()), before);
}

#[test]
fn an_engine_that_was_refused_leaves_the_folder_free() {
    let (run, wrong) = (folder(), Job { seed: 8, ..Job::default() });
    Job::default().run(run.path()).unwrap();
    let mut refused = wrong.trainer(run.path(), |_| Ok(())).unwrap();
    refused.run(wrong.data(), wrong.limit).unwrap_err();
    assert_eq!(Job::default().run(run.path()).unwrap(), Outcome::Finished);
    drop(refused);
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    let run = folder();
    let in_dir = || Checkpoint::in_dir(run.path());
    let (mut engine, handle) = counter(in_dir());
    assert_says(engine.attach(in_dir()).unwrap_err(), &["already has", "`checkpoint`"]);
    engine.detach(handle);
    assert_says(engine.attach(in_dir().every(0)).unwrap_err(), &["1 or more, not 0"]);

    for (checkpoint, complaint) in [
        (in_dir().keep_last(0), "1 or more, not 0"),
        (in_dir().keep_highest(0, "accuracy"), "1 or more, not 0"),
        (Checkpoint::in_dir(""), "empty name"),
    ] {
        assert_says(counter(checkpoint).0.run([1], Limit::epochs(1)).unwrap_err(), &[complaint]);
    }
}
